"""run_all.sh, and the grading of one submission."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import (
    DATA,
    GRADE,
    LENGTHS,
    NO_SANDBOX,
    PATIENCE,
    SMALL_YELP,
    finished,
    gone,
    text_of,
    until,
)
from tools.generate import generate
from tools.grading import grade
from tools.paths import ROOT
from tools.spark.processes import Job

RUBRIC = f"""[tasks]
task1 = {{ time_limit = 2, inputs = {SMALL_YELP} }}
lengths = {{}}
wine_analysis = {{}}
tweet_analysis.inputs.tweets = '{DATA}/tweets.jsonl'
"""
HANGS = """import os, subprocess, time
child = subprocess.Popen(["sleep", "999"], start_new_session=True)
open({!r}, "w").write("%d %d" % (os.getpid(), child.pid))
time.sleep(999)
"""


def test_a_missing_crashing_or_hanging_script_fails_only_its_own_row(no_spark, save, tmp_path):
    save("hand in/task1.py", HANGS.format(str(tmp_path / "pids")))
    save("hand in/wine_analysis.py", "raise KeyError('<b>oops')")
    save("out/tweets/hashtags.tsv", "an earlier run's")
    save("out/.run_all", "")
    save("hand in/ngram_tasks.py", LENGTHS)
    command = [*NO_SANDBOX, tmp_path / "hand in", "--out", tmp_path / "out", "--seed", 77]
    command += ["--rubric", save("rubric.toml", RUBRIC)]
    save("g", "style,2")
    save("r", "An earlier step's report\n")
    env = {"vocareumGradeFile": str(tmp_path / "g"), "vocareumReportFile": str(tmp_path / "r")}
    with Job(command, tmp_path / "log", env=env) as job:
        assert job.wait(PATIENCE) == 1, job.output()
        assert gone(text_of(tmp_path / "pids").split())
    tests = json.loads(text_of(tmp_path / "out/results.json"))["tests"]
    assert [(t["name"], t["score"], t["max_score"], t["status"]) for t in tests] == [
        ("task1", 0, 15, "failed"),
        ("lengths", 5, 5, "passed"),
        ("wine_analysis", 0, 5, "failed"),
        ("tweet_analysis", 0, 10, "failed"),
    ]
    for test, cause in zip(tests, ["still running", "right", "KeyError", "is no"], strict=True):
        assert cause in test["output"]
        assert test["output"].replace("<", "‹").replace(">", "›") in text_of(tmp_path / "r")
    assert (
        text_of(tmp_path / "g")
        == "style,2\ntask1,0\nlengths,5\nwine_analysis,0\ntweet_analysis,0\n"
    )
    assert 'wine_analysis.py", line 1' in tests[2]["output"]
    assert text_of(tmp_path / "r").startswith("An earlier step's report\n")
    for name in "results.json", "report.txt", "report.html":
        assert re.search("seed:? 77", text_of(tmp_path / "out" / name))
    assert "&lt;b&gt;oops" in text_of(tmp_path / "out/report.html")
    assert text_of(tmp_path / "out/previous/tweets/hashtags.tsv") == "an earlier run's"


def test_an_out_folder_with_other_files_is_refused(save, typed, capsys):
    typed(grade, "--out", save("tweets/mine", "").parent.parent)
    with pytest.raises(SystemExit, match="2"):
        grade.parse_args()
    assert "holds other files" in capsys.readouterr().err


def test_ctrl_c_leaves_no_process(tmp_path):
    with Job([*GRADE, "--only", "task3", "--out", tmp_path / "out"], tmp_path / "log") as job:
        until(lambda: "beginning: 1" in text_of(tmp_path / "out/logs/task3.log"), job)
        started = [str(p.pid) for p in job.family()[0].children(recursive=True)]
        os.killpg(job.process.pid, signal.SIGINT)
        assert job.wait(60) == 130
        assert len(started) >= 2 and gone(started)


NO_PYTHON = {"java": "echo 'version \"21.0.1\"' >&2", "python3": "exit 1"}


@pytest.mark.parametrize(
    "release, programs, cause",
    [
        ("bookworm", {}, "apt install openjdk-17-jre-headless"),
        ("trixie", {}, "apt install openjdk-21-jre-headless"),
        ("bookworm", {"java": "echo 'version \"1.8.0\"' >&2"}, "(found: 8)"),
        ("noble", NO_PYTHON, "apt install python3 python3-venv"),
        ("jammy", NO_PYTHON, "apt install python3.11 python3.11-venv"),
    ],
)
def test_a_missing_java_or_python_gets_one_line(save, tmp_path, release, programs, cause):
    for name, body in {"dirname": f'exec {shutil.which("dirname")} "$@"', **programs}.items():
        save("bin/" + name, f"#!/bin/sh\n{body}\n").chmod(0o755)
    os_release = str(save("os-release", f"VERSION_CODENAME={release}\n"))
    text = (ROOT / "run_all.sh").read_text().replace("/etc/os-release", os_release)
    script = save("a b/run_all.sh", text)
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


def test_a_plain_run_shows_a_command_and_a_chart_whatever_hadoop_is_set_up(save, tmp_path):
    command = [sys.executable, "-m", "tools.demo", "lengths", "--out", tmp_path / "out"]
    setting = "<property><name>fs.defaultFS</name><value>nosuch://x</value></property>"
    site = save("hadoop/core-site.xml", f"<configuration>{setting}</configuration>")
    output = finished(Job(command, tmp_path / "log", env={"HADOOP_CONF_DIR": str(site.parent)}))
    assert "ngram_tasks.py lengths data/text/harbour.txt" in output and "\nPASS\n" in output
    assert "Word lengths" in text_of(tmp_path / "out/report.html")


FAKE_PYTHON = """#!/bin/bash
case $1$2 in
  -c*) exec {real} -c "import sys; sys.version_info = (3, {minor}, 0); $2" ;;
  -mvenv)
    mkdir -p "$3/bin" && cp "$0" "$3/bin/python" && echo {minor} >>"$3/made"
    [[ -z $STOP ]] && touch "$3/bin/activate" ;;
esac
"""


@pytest.fixture
def set_up(save, tmp_path):
    """run_all.sh, with Pythons that only pretend to make an environment."""

    def run(pythons, **env):
        for name in "python3", "python3.11", "python3.12", "python3.13", "python3.14":
            text = FAKE_PYTHON.format(real=f'"{sys.executable}"', minor=pythons.get(name, 6))
            save(f"bin/{name}", text).chmod(0o755)
        save("project/tools/requirements.txt", "")
        script = save("project/run_all.sh", (ROOT / "run_all.sh").read_bytes())
        env |= {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "SPARK_SUBMIT": shutil.which("true")}
        subprocess.run(["bash", script, "report"], env=env, capture_output=True)
        return tmp_path / "project/.venv"

    return run


def test_a_set_up_that_was_stopped_starts_afresh(set_up):
    assert not (set_up({"python3": 11}, STOP="1") / "bin/activate").exists()
    venv = set_up({"python3": 11})
    assert (venv / "bin/activate").exists() and text_of(venv / "made") == "11\n"
    assert text_of(set_up({"python3": 12}) / "made") == "11\n"


@pytest.mark.parametrize("others, chosen", [({"python3.12": 12}, "12\n"), ({}, "")])
def test_a_python_that_pyspark_does_not_list_is_never_used(set_up, others, chosen):
    assert text_of(set_up({"python3": 15} | others) / "made") == chosen


def test_an_environment_of_ours_with_such_a_python_is_made_again(set_up):
    python = set_up({"python3": 11}) / "bin/python"
    python.write_text(python.read_text().replace("(3, 11, 0)", "(3, 15, 0)"))
    assert text_of(set_up({"python3": 12}) / "made") == "12\n"


def test_help_needs_no_java_and_installs_nothing(save, tmp_path):
    script = save("project/run_all.sh", (ROOT / "run_all.sh").read_bytes())
    env = {"PATH": "/usr/bin:/bin", "JAVA_HOME": str(tmp_path)}
    assert b"run_all.sh grade" in subprocess.check_output(["bash", script, "--help"], env=env)
    assert list(script.parent.iterdir()) == [script]
