"""The short examples, and the starter that is cut from them."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import DATA, LENGTHS, PATIENCE, SCRIPTS, run_many, text_of
from tools.command import UserError
from tools.grading import starter, tables
from tools.grading.assignments.wine import in_any_case
from tools.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_example_is_short_plain_and_true_to_its_doctests(script):
    source = (EXAMPLES / script).read_text()
    docstring = ast.get_docstring(ast.parse(source, feature_version=(3, 6)))
    assert docstring.splitlines()[-1].startswith("The full script adds ")
    assert source.count("\n") <= 110 and not re.search(r"\._[a-z]", source)
    subprocess.run([sys.executable, "-m", "doctest", script], cwd=EXAMPLES, check=True)


@pytest.mark.stack
def test_the_examples_on_our_samples_and_the_courses_real_data(tmp_path):
    commands = [
        ["examples/wine_analysis.py", DATA / "wine.csv", "sample-wine"],
        ["examples/tweet_analysis.py", DATA / "tweets.jsonl", "sample-tweets"],
    ]
    answers = {}
    if real := os.environ.get("REAL_DATA") and Path(os.environ["REAL_DATA"]):
        names = "task1-input1", "task1-input2", "stopwords"
        commands += [
            ["examples/common_words.py", *(real / f"common_words/{n}.txt" for n in names), "words"],
            ["examples/ngram_tasks.py", "lengths", real / "ngrams/kjv.txt", "lengths"],
            ["examples/wine_analysis.py", real / "wine/purchases.csv", "wine"],
        ]
        answers = {f"wine/{path.name}": path for path in (real / "wine/expected").iterdir()}
        answers["words/part-r-00000"] = real / "common_words/answer.txt"
        answers["lengths/part-r-00000"] = real / "ngrams/expected/lengths.txt"
    codes, output = run_many(tmp_path, commands)
    assert codes == [0] * len(commands), output
    assert len(list((tmp_path / "sample-wine").iterdir())) == 9
    for name, answer in answers.items():
        reading = in_any_case if name.endswith(".csv") else tables.spaced
        tables.table(tmp_path / name, answer.read_text().splitlines(), False, reading=reading)


@pytest.fixture
def kit(save, tmp_path):
    """The files of a rubric's starter, by name."""

    def make(rubric=None):
        starter.write_starter(tmp_path / "s.zip", rubric and save("course/rubric.toml", rubric))
        with zipfile.ZipFile(tmp_path / "s.zip") as archive:
            return {name: archive.read(name).decode() for name in archive.namelist()}

    return make


def test_a_skeleton_keeps_its_docstrings_and_no_file_has_a_solution(kit):
    files = kit()
    assert [name for name in files if name.endswith(".py") and "/" not in name] == [
        "stream_server.py",
        *SCRIPTS,
    ]
    for script in SCRIPTS:
        example = (EXAMPLES / script).read_text()
        assert re.findall(">>> .*", files[script]) == re.findall(">>> .*", example)
        assert ast.parse(files[script]) and "NotImplementedError" in files[script]
        for solution in re.findall("BEGIN SOLUTION\n(.*?) *# END", example, re.DOTALL):
            assert not any(solution in text for text in files.values())
    assert not any("# ---- Spark and files" in text for text in files.values())
    assert set(re.findall(r" (data/\S+)", files["README.md"])) == {
        name for name in files if name.startswith("data/")
    }


def test_the_starter_has_no_hidden_task_and_no_private_input(kit, save):
    save("course/exam.txt", "the exam's own words")
    files = kit(
        """[tasks]
        lengths = { script = "Lengths.py", points = 2, inputs.text = "exam.txt" }
        count = { visibility = "hidden", arguments = "count {text} {output} 7" }
        task1.visibility = "hidden"
        """
    )
    assert [name for name in files if "/" not in name and "py" in name] == [
        "stream_server.py",
        "Lengths.py",
    ]
    assert not any(re.search(r"exam\.txt|exam's own|output} 7", text) for text in files.values())
    assert not re.search("count|task1", files["grader/rubric.toml"] + files["README.md"])
    modules = [Path(name).stem for name in files if "/assignments/" in name]
    assert modules == ["__init__", "common_words", "ngrams"]  # the last imports the second
    with pytest.raises(UserError, match="every task of the rubric is hidden"):
        kit('visibility = "hidden"')


def test_check_sh_grades_by_the_rubric_without_bubblewrap(kit, no_spark, save, tmp_path):
    kit("[tasks]\nlengths.points = 2\nwordcount = {}\ncommon_words = {}")
    shutil.unpack_archive(tmp_path / "s.zip", folder := tmp_path / "my work")
    grade = (
        f'PYTHONPATH="{folder}/grader" exec "{sys.executable}" -P -m tools.grading.grade "${{@:2}}"'
    )
    save("my work/grader/run_all.sh", grade)  # it borrows this .venv; .ci/bundle has it set up
    save("my work/ngram_tasks.py", LENGTHS)
    for tasks, scores in (["lengths"], [2]), ([], [2, 0, 0]):
        subprocess.run(["bash", folder / "check.sh", *tasks], timeout=PATIENCE)
        results = json.loads(text_of(folder / "out/checked/results.json"))
        assert [test["score"] for test in results["tests"]] == scores
        assert "several versions" not in str(results["extra_data"])
