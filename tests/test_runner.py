"""run_all.sh, and the grading of one submission."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import DATA, PATIENCE, SMALL_YELP, text_of, until
from tools.generate import generate
from tools.grading import runner
from tools.spark.processes import ROOT, Job

RUNNER = [sys.executable, "-m", "tools.grading.runner"]
RUBRIC = (
    "[tasks]\ntask1.time_limit = 12\ncommon_words = {}\nwine_analysis = {}\ntweet_analysis = {}"
)
HANGS = """import os, subprocess, time
child = subprocess.Popen(["sleep", "999"], start_new_session=True)
open({!r}, "w").write("%d %d" % (os.getpid(), child.pid))
time.sleep(999)
"""


def gone(pids):
    return all(
        b"Z" in state or not state
        for state in (
            subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout
            for pid in pids
        )
    )


def test_a_missing_crashing_or_hanging_script_fails_only_its_own_row(save, tmp_path):
    save("hand in/task1.py", HANGS.format(str(tmp_path / "pids")))
    save("hand in/wine_analysis.py", "raise KeyError('<b>oops')")
    save("out/tweets/hashtags.tsv", "an earlier run's")
    save("out/.run_all", "")
    shutil.copy(ROOT / "common_words.py", tmp_path / "hand in")
    slow = 10 if os.environ.get("SPARK_SUBMIT") else 1
    command = [
        *RUNNER,
        "grade",
        tmp_path / "hand in",
        "--out",
        tmp_path / "out",
        "--time-scale",
        slow,
        "--rubric",
        save("rubric.toml", RUBRIC),
        "--seed",
        77,
        "--only",
        "task1",
        "common_words",
        "wine_analysis",
        "tweet_analysis",
    ]
    save("g", "style,2")
    save("r", "An earlier step's report\n")
    env = {"vocareumGradeFile": str(tmp_path / "g"), "vocareumReportFile": str(tmp_path / "r")}
    with Job(command, tmp_path / "log", env=env) as job:
        assert job.wait(PATIENCE) == 1, job.output()
        assert gone(text_of(tmp_path / "pids").split())
    tests = json.loads(text_of(tmp_path / "out/results.json"))["tests"]
    assert [(t["name"], t["score"], t["max_score"], t["status"]) for t in tests] == [
        ("task1", 0, 15, "failed"),
        ("common_words", 10, 10, "passed"),
        ("wine_analysis", 0, 5, "failed"),
        ("tweet_analysis", 0, 10, "failed"),
    ]
    for test, cause in zip(tests, ["still running", "right", "KeyError", "is no"], strict=True):
        assert cause in test["output"] and test["output"] in text_of(tmp_path / "r")
    assert (
        text_of(tmp_path / "g")
        == "style,2\ntask1,0\ncommon_words,10\nwine_analysis,0\ntweet_analysis,0\n"
    )
    assert 'wine_analysis.py", line 1' in tests[2]["output"]
    assert text_of(tmp_path / "r").startswith("An earlier step's report\n")
    for name in "results.json", "report.txt", "report.html":
        assert re.search("seed:? 77", text_of(tmp_path / "out" / name))
    assert "&lt;b&gt;oops" in text_of(tmp_path / "out/report.html")
    assert text_of(tmp_path / "out/previous/tweets/hashtags.tsv") == "an earlier run's"


def test_a_folder_of_the_users_own_files_is_no_place_for_outputs(save, capsys):
    with pytest.raises(SystemExit, match="2"):
        runner.parse_args(["--out", str(save("tweets/mine", "").parent.parent)])
    assert "holds other files" in capsys.readouterr().err


def test_ctrl_c_leaves_no_process(tmp_path):
    with Job(
        [*RUNNER, "grade", "--only", "task3", "--out", tmp_path / "out"], tmp_path / "log"
    ) as job:
        until(lambda: text_of(tmp_path / "out/task3.txt"), job)
        started = [str(p.pid) for p in job.family()[0].children(recursive=True)]
        os.killpg(job.process.pid, signal.SIGINT)
        assert job.wait(60) == 130
        assert len(started) >= 2 and gone(started)


@pytest.mark.parametrize(
    "programs, cause",
    [
        ({}, "apt install openjdk-17"),
        ({"java": "echo 'version \"1.8.0\"' >&2"}, "(found: 8)"),
        ({"java": "echo 'version \"21.0.1\"' >&2", "python3": "exit 1"}, "apt install python3"),
    ],
)
def test_a_missing_java_or_python_gets_one_line(save, tmp_path, programs, cause):
    for name, body in {"dirname": f'exec {shutil.which("dirname")} "$@"', **programs}.items():
        save("bin/" + name, f"#!/bin/sh\n{body}\n").chmod(0o755)
    script = save("a b/run_all.sh", (ROOT / "run_all.sh").read_bytes())
    done = subprocess.run(
        [shutil.which("bash"), script],
        capture_output=True,
        text=True,
        env={"PATH": str(tmp_path / "bin"), "OSTYPE": "linux"},
    )
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith("run_all.sh: error: ") and cause in line


def test_the_samples_are_small_and_come_from_the_generator(tmp_path):
    generate(tmp_path, "sample", 1)
    made = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(made) == 7 and sum(path.stat().st_size for path in made) < 3_000_000
    for path in made:
        assert path.read_bytes() == (DATA / path.relative_to(tmp_path)).read_bytes(), path


def grades(tmp_path, folder, rubric):
    (tmp_path / "rubric.toml").write_text(rubric)
    options = ["--rubric", tmp_path / "rubric.toml", "--out", tmp_path / "out"]
    with Job([*RUNNER, "grade", folder, *options], tmp_path / "log") as job:
        assert job.wait(PATIENCE) in (0, 1, 3), job.output()
    return json.loads(text_of(tmp_path / "out/results.json"))["tests"]


@pytest.mark.parametrize("task, seconds", [("task1", 60), ("task2", 35), ("task3", 22)])
def test_ordinary_student_work_gets_full_marks(tmp_path, task, seconds):
    rubric = f"tasks.{task} = {{ points = 4.5, time_limit = {seconds} }}"
    [test] = grades(tmp_path, ROOT / "tests/submissions/ordinary", rubric)
    assert (test["score"], test["status"]) == (4.5, "passed"), test["output"]


def test_work_without_spark_gets_none(tmp_path):
    rubric = f"[tasks]\ntask1.inputs = {SMALL_YELP}\ntask2.time_limit = 1"
    one, two = grades(tmp_path, ROOT / "tests/submissions/cheating", rubric)
    assert one["score"] == 0 and "Spark ran no job" in one["output"]
    assert two["score"] == 0 and "Spark Streaming ran no job" in two["output"]


def test_a_spark_that_cannot_start_costs_the_student_nothing(save, tmp_path, monkeypatch):
    (broken := save("spark-submit", "#!/bin/sh\necho no Java\nexit 1\n")).chmod(0o755)
    monkeypatch.setenv("SPARK_SUBMIT", str(broken))
    test, review = grades(tmp_path, ROOT, f"tasks.task1.inputs = {SMALL_YELP}")
    assert "score" not in test and "no Java" in test["output"]
    assert (review["output"], review["visibility"]) == ("task1: grader error", "hidden")
