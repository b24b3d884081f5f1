"""A teaching assistant's job: a rubric, a class, and the two platforms."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest

from tests.support import DATA, PATIENCE, SMALL_YELP, text_of, until
from tools.grading import bundle, gradebook
from tools.grading.rubric import BadRubric, read_rubric
from tools.grading.verdicts import Mark, Result
from tools.spark.processes import ROOT, Job

RUNNER = [sys.executable, "-m", "tools.grading.runner"]


def test_the_example_rubric_has_the_handouts_points_and_states_our_defaults():
    tasks = read_rubric(ROOT / "docs/rubric.toml").tasks
    assert {task.name: task.points for task in tasks} == {"task1": 4.5, "task2": 4.5, "task3": 3.5}
    for task, default in zip(tasks, read_rubric(None).tasks, strict=False):
        assert (task.thresholds, task.time_limit) == (default.thresholds, default.time_limit)
        assert task.checks == default.checks


def test_the_default_rows_and_points():
    assert [(task.name, task.points) for task in read_rubric(None).tasks] == [
        *((f"task{i}", 15) for i in (1, 2, 3)),
        ("common_words", 10),
        *((name, 5) for name in ("wordcount", "lengths", "count", "rf")),
        *((f"wine_{name}", 5) for name in ("analysis", "wineries", "together")),
        ("tweet_analysis", 10),
    ]


def test_a_rubric_as_notepad_saves_it(save):
    text = "\ufeffdetails = false\r\n[tasks.rf]\r\npoints = 2\r\ninputs.text = 'a b/t.txt'\r\n"
    book = save("course/a b/t.txt", "words")
    [task] = read_rubric(save("course/rubric.toml", text)).tasks
    assert (task.points, task.details, task.files) == (2, False, {"text": book})


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "empty"),
        ("format = 2", "reads 1"),
        ("[tasks.task9]", "no 'task9'"),
        ("tasks.task1.point = 1", "no 'point'"),
        ("tasks.task1.points = '4.5'", "should be a number"),
        ("tasks.task1.points = 4,5", "not TOML"),
        ("tasks.task1.time_limit = 0", "above 0"),
        ("tasks.task1.thresholds.false_positives = 5", "a share"),
        ("tasks.task1.inputs.first = 'rubric.toml'", "needs all of first, second"),
        ("tasks.rf.inputs.text = 'gone.txt'", "gone.txt is missing"),
        ("visibility = 'later'", "after_due_date"),
        ("format = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_in_a_rubric_is_named(save, text, cause):
    with pytest.raises(BadRubric, match=f"rubric.toml: .*{cause}"):
        read_rubric(save("rubric.toml", text))


def test_students_see_only_what_the_rubric_shows(save, tmp_path):
    text = "tasks.task1.details = false\ntasks.task2.visibility = 'after_due_date'"
    marks = [Mark("a check", False, 1, 15, "the answer is 42")]
    tasks = read_rubric(save("rubric.toml", text)).tasks
    results = [Result(task, tmp_path, marks, ["suspect"]) for task in tasks]
    assert gradebook.feedback(results, 7) == (
        "task1: 1/15\nPART\n\ntask2: graded, and not shown here\n\n"
        "For the course staff to review: task1, task2\n\nseed: 7\n"
    )
    shown = gradebook.gradescope(results, 7)["tests"]
    assert [test["visibility"] for test in shown] == ["visible", "after_due_date", "hidden"]
    assert ["42" in test["output"] for test in shown] == [False, True, False]


def test_a_class_is_graded_once_and_goes_on_after_a_stop(save, tmp_path):
    ours = (ROOT / "task1.py").read_text()
    save("class/=Ann/hw5/ann_task1-1.py", ours)
    save("class/Cy/notes.txt", "")
    save("class/Di.zip", "not a zip")
    save("class/Bé/.DS_Store", "")
    with zipfile.ZipFile(tmp_path / "class/Bé/hw5.zip", "w") as archive:
        archive.writestr("hw5\\task1.py", ours)
        archive.writestr("__MACOSX/hw5/._task1.py", "")
    rubric, book = (
        save("r.toml", f"tasks.task1.inputs = {SMALL_YELP}"),
        tmp_path / "o/gradebook.csv",
    )
    command = [*RUNNER, "grade", "--class", tmp_path / "class", "--rubric", rubric]
    command += ["--out", book.parent]

    def rows():
        return list(csv.reader(book.read_text("utf-8-sig").splitlines()))

    def to_the_end():
        with Job(command, tmp_path / "log") as job:
            assert job.wait(PATIENCE) == 3, job.output()
        return job.output()

    with Job(command, tmp_path / "log") as job:
        until(lambda: "[1/4]" in job.output(), job)
        job.process.send_signal(signal.SIGINT)
        assert job.wait(60) == 130
    assert rows()[1:3] == [["'=Ann", "15", "15", ""], ["Bé", "", "", "not graded yet"]]
    seed, log = text_of(book.with_name("seed.txt")), book.parent / "students/=Ann/logs/task1.log"
    log.unlink()

    assert f"--seed {seed}" in to_the_end() and not log.exists()
    assert rows() == [
        ["student", "task1", "total", "flags"],
        ["'=Ann", "15", "15", ""],
        ["Bé", "15", "15", ""],
        ["Cy", "0", "0", ""],
        ["Di", "", "", "task1: grader error"],
    ]
    assert "there is no task1.py" in text_of(book.parent / "feedback/Cy.txt")

    save("class/Cy/task1.py", ours)
    to_the_end()
    assert rows()[3] == ["Cy", "15", "15", ""] and not log.exists()


@pytest.fixture
def unpack(save, tmp_path):
    """The bundle, in a folder. It borrows this .venv; CI runs its setup.sh too."""

    def into(folder):
        shutil.copy(DATA / "text/orchard.txt", tmp_path)
        rubric = (
            "[tasks]\nlengths = { points = 2, inputs.text = '../orchard.txt' }\ncommon_words = {}"
        )
        bundle.write_bundle(tmp_path / "b.zip", save("course/rubric.toml", rubric))
        (tmp_path / "orchard.txt").unlink()
        shutil.unpack_archive(tmp_path / "b.zip", folder)
        assert not list(folder.glob("*.py"))
        runner = f'PYTHONPATH="{folder}" exec "{sys.executable}" -P -m tools.grading.runner "$@"'
        (folder / "run_all.sh").write_text(runner)

    return into


def test_gradescopes_layout_with_a_failing_submission(unpack, save, tmp_path):
    unpack(tmp_path / "autograder/source")
    script = shutil.copy(tmp_path / "autograder/source/run_autograder", tmp_path / "autograder")
    save("autograder/submission/ngram_tasks.py", (ROOT / "ngram_tasks.py").read_text())
    save("autograder/submission/common_words.py", "1 / 0")
    stdout = save("autograder/results/stdout", "kept")
    subprocess.run(["bash", script], check=True, timeout=PATIENCE)
    results = json.loads(text_of(stdout.with_name("results.json")))
    assert [test["score"] for test in results["tests"]] == [2, 0]
    assert "ZeroDivisionError" in results["tests"][1]["output"] and text_of(stdout) == "kept"


def test_vocareums_layout(unpack, save, tmp_path, monkeypatch):
    unpack(tmp_path / "voc/scripts")
    save("voc/work/ngram_tasks.py", (ROOT / "ngram_tasks.py").read_text())
    monkeypatch.setenv("vocareumGradeFile", str(save("grade", "style,1\n")))
    monkeypatch.setenv("vocareumReportFile", str(save("report", "Style: fine\n")))
    assert subprocess.check_output(["bash", tmp_path / "voc/scripts/grade.sh"]) == b""
    assert text_of(tmp_path / "grade") == "style,1\nlengths,2\ncommon_words,0\n"
    assert text_of(tmp_path / "report").startswith("Style: fine\nlengths: 2/2\n")
