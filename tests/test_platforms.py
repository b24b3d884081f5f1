"""The bundle, in the layouts of Gradescope and Vocareum. .ci/bundle runs their set-up too."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.support import DATA, LENGTHS, PATIENCE, SMALL_YELP, text_of
from tools.command import UserError
from tools.grading import bundle


@pytest.fixture
def unpack(save, tmp_path, no_spark):
    """The bundle, in a folder. It borrows this .venv."""

    def into(folder):
        shutil.copy(DATA / "text/orchard.txt", tmp_path)
        rubric = "[tasks]\nlengths = { points = 2, inputs.text = '../orchard.txt' }\n"
        rubric += f"task1.inputs = {SMALL_YELP}"
        bundle.write_bundle(tmp_path / "b.zip", save("course/rubric.toml", rubric))
        (tmp_path / "orchard.txt").unlink()
        shutil.unpack_archive(tmp_path / "b.zip", folder)
        assert not list(folder.glob("*.py"))
        grade = (
            f'PYTHONPATH="{folder}" exec "{sys.executable}" -P -m tools.grading.grade "${{@:2}}"'
        )
        (folder / "run_all.sh").write_text(grade)
        (folder / "libraries").symlink_to(sysconfig.get_path("purelib"))
        save(folder / "python/bin/python3", f'#!/bin/sh\nexec "{sys.executable}" "$@"').chmod(0o755)

    return into


def test_gradescopes_layout_with_a_flagged_submission(unpack, save, tmp_path):
    unpack(tmp_path / "autograder/source")
    script = shutil.copy(tmp_path / "autograder/source/run_autograder", tmp_path / "autograder")
    save("autograder/submission/ngram_tasks.py", LENGTHS)
    save("autograder/submission/task1.py", "import nothing_like_it")
    stdout = save("autograder/results/stdout", "kept")
    subprocess.run(["bash", script], check=True, timeout=PATIENCE)
    results = json.loads(text_of(stdout.with_name("results.json")))
    assert [(t["score"], t["visibility"]) for t in results["tests"]] == [
        (2, "visible"),
        (0, "visible"),
    ]
    assert "ModuleNotFoundError" in results["tests"][1]["output"] and text_of(stdout) == "kept"
    assert "lacked a module" in results["extra_data"]["flags"][0]


def test_vocareum_grades_the_folder_that_it_starts_in(unpack, save, tmp_path, monkeypatch):
    unpack(tmp_path / "resource/scripts")
    work = save("home/student/ngram_tasks.py", LENGTHS).parent
    monkeypatch.setenv("vocareumGradeFile", str(save("grade", "style,1\n")))
    monkeypatch.setenv("vocareumReportFile", str(save("report", "Style: fine\n")))
    assert (
        subprocess.check_output(["bash", tmp_path / "resource/scripts/grade.sh"], cwd=work) == b""
    )
    assert text_of(tmp_path / "grade") == "style,1\nlengths,2\ntask1,0\n"
    assert text_of(tmp_path / "report").startswith("Style: fine\nlengths: 2/2\n")


def test_anyone_may_read_every_file_of_the_bundle(tmp_path):
    bundle.write_bundle(tmp_path / "b.zip", None)
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        modes = {one.filename: one.external_attr >> 16 & 0o777 for one in archive.infolist()}
    assert set(modes.values()) == {0o644, 0o755} and modes["grade.sh"] == 0o755


def test_a_rubric_that_gradescope_would_cut_short_is_refused(save, tmp_path):
    with pytest.raises(UserError, match=r"stops at 40; .* The longest are rf \(40.0 minutes\)"):
        bundle.write_bundle(tmp_path / "b.zip", save("r.toml", "tasks.rf.time_limit = 2400"))
    assert not (tmp_path / "b.zip").exists()
