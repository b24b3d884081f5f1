"""The grader's packages depend one way."""

import re

import pytest

from tools.paths import ROOT

ALLOWED = {
    "task.py": [],
    "running": ["task", "folder"],
    "marking": ["task", "folder"],
    "tables.py": ["task", "marking"],
    "attempt.py": ["task", "folder", "running", "marking"],
    "classroom": ["task", "folder", "running", "marking", "attempt"],
}


@pytest.mark.parametrize("name", ALLOWED)
def test_a_package_imports_only_those_below_it(name):
    path = ROOT / "tools/grading" / name
    source = "".join(file.read_text() for file in [path, *path.glob("*.py")] if file.is_file())
    assert set(re.findall(r"from tools\.grading(?:\.| import )(\w+)", source)) <= {
        name,
        *ALLOWED[name],
    }
