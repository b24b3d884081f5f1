"""Students' scripts under the grader: right work keeps its marks, and no work harms the run."""

import os
import shutil
import subprocess
from dataclasses import replace
from functools import cache

import pytest

from tests.simulation import TASKS
from tests.support import (
    DATA,
    GRADE,
    HAS_SANDBOX,
    LENGTHS,
    NO_SANDBOX,
    PATIENCE,
    finished,
    gone,
    text_of,
    until,
)
from tools.grading.attempt import grade
from tools.grading.grade import make_inputs
from tools.grading.rubric import read_rubric
from tools.grading.running import logs
from tools.grading.running.execution import LIBRARIES, Plan
from tools.grading.running.sandbox import NoSandbox, Sandbox
from tools.grading.running.submission import Work, uploads_in
from tools.grading.task import Check, Task
from tools.paths import ROOT
from tools.spark.processes import Job, spark_submit

SUBMISSIONS = ROOT / "tests/submissions"
ACCENTS = """import socket, sys
print("café")
open(sys.argv[1], "w").write("café " + socket.getaddrinfo.__name__)
"""


def any_output(script, arguments="{output}"):
    return Task("any", script, arguments, {}, "any", [Check("any", 1, lambda run: "", "")], 1)


@cache
def sandbox_for(program):
    return Sandbox(LIBRARIES, []) if HAS_SANDBOX else NoSandbox()


@pytest.fixture
def graded(tmp_path):
    def run(folder, task, sandbox=None, **changes):
        task = replace(TASKS.get(task) if isinstance(task, str) else task, **changes)
        inputs = {name: DATA / one.sample for name, one in task.inputs.items()}
        if task.stream or folder == "split_on_space":  # the samples have no blank line
            inputs = make_inputs([task], tmp_path / "inputs", 1)[task.name]
        work = Work(uploads_in(SUBMISSIONS / folder), tmp_path / "Zoë Müller/work")
        plan = Plan(tmp_path / "Zoë Müller", sandbox=sandbox or sandbox_for(spark_submit()))
        return grade(task, inputs, plan, work)

    return run


@pytest.mark.stack
def test_ordinary_habits_give_what_they_give_under_plain_spark_submit(graded, tmp_path):
    plain = shutil.copytree(SUBMISSIONS / "habits", tmp_path / "plain")
    finished(Job([spark_submit(), "habits.py", tmp_path / "want"], tmp_path / "log", plain))
    result = graded("habits", any_output("habits.py"), time_limit=PATIENCE)
    want, got = (
        {path.name: path.read_bytes() for path in folder.iterdir()}
        for folder in (tmp_path / "want", result.output)
    )
    assert result.score == 1 and got == want and len(want) == 15 and all(want.values())


@pytest.mark.stack
def test_a_script_is_guarded_and_gets_utf_8_in_any_locale(graded, save, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")
    result = graded(save("in/zoë a.py", ACCENTS).parent, any_output("a.py"))
    assert text_of(result.output) == "café guarded", result.detail


@pytest.mark.parametrize(
    "folder, task, score, said, flags",
    [
        ("unclosed", "task1", 15, "command: spark-submit task1.py first.json second.json", []),
        ("unclosed", "common_words", 10, "20 lines right", []),
        ("dunder_file", "task1", 15, "ok: format", []),
        ("session", "task1", 15, "ok: uses Spark", []),
        ("resubmitted", "task1", 15, "ok: format", ["the latest counts: task1-2.py"]),
        ("other_file_name", "common_words", 10, "20 lines right", []),
        ("invented_words", "common_words", 0, "lists what is not in the input", []),
        ("dataframe_words", "common_words", 0, "only RDDs", ["would have scored 10"]),
        ("tweet_lab", "tweet_analysis", 10, "ok: trends", []),
        ("tmp_rename", "wordcount", 5, "lines right", []),
        ("exact_set", "task1", 15, "ok: format", ["is it a set?"]),
        ("tuples", "common_words", 8.4, "<TAB>", []),
        ("hard_coded", "task1", 0, "Input path does not exist: one.json", []),
        ("cheating", "task1", 0, "Spark ran no job", ["would have scored 15"]),
        ("dataframes", "task1", 0, "only RDDs are allowed", ["a set?", "would have scored 15"]),
    ],
)
def test_submissions_get_their_right_marks(graded, monkeypatch, folder, task, score, said, flags):
    monkeypatch.setenv("LC_ALL", "C")
    result = graded(folder, task)
    assert result.score == score and said in result.detail, result.detail
    assert all(want in flag for want, flag in zip(flags, result.flags, strict=True))


@pytest.mark.parametrize(
    "folder, task, seconds",
    [("ordinary", "task2", 28), ("ordinary", "task3", 8), ("slow", "task3", 8)],
)
def test_ordinary_streams_get_full_marks(graded, folder, task, seconds):
    thresholds = TASKS[task].thresholds | {"seconds_late": 3}
    result = graded(folder, task, time_limit=seconds, thresholds=thresholds)
    assert result.score == 15, result.detail


@pytest.mark.parametrize("task", ["wordcount", "lengths"])
def test_splitting_at_single_spaces_loses_marks_and_is_told_why(graded, task):
    result = graded("split_on_space", task)
    assert result.score < 4.8 and 'split(" ") gives' in result.detail


def test_an_estimate_with_no_hash_function_is_flagged(graded):
    assert "names no hash function" in "".join(graded("no_sketch", "task2", time_limit=28).flags)


def test_a_stream_that_only_prints_is_flagged(graded, no_spark):
    result = graded("prints_only", "task3", time_limit=2)
    assert result.score == 0 and "only print" in result.flags[0]


def test_a_stream_that_crashes_is_not_said_to_deserve_full_marks(graded, no_spark):
    result = graded("crash_at_101", "task3")
    assert result.score == 0 and "NameError" in result.detail
    assert "see its output" in result.flags[-1] and "would have" not in "".join(result.flags)


@pytest.mark.sandbox
def test_a_rename_out_of_tmp_itself_is_flagged(graded, no_spark, save):
    source = "import os, sys; open('/tmp/draft', 'w'); os.rename('/tmp/draft', sys.argv[3])"
    assert "out of /tmp" in graded(save("in/ngram_tasks.py", source).parent, "lengths").flags[0]


def test_a_rubric_may_allow_dataframes(graded, save):
    [task] = read_rubric(save("rubric.toml", "tasks.common_words.dataframes = true")).tasks
    assert graded("dataframe_words", task).score == 10


@pytest.mark.stack
def test_an_exported_hadoop_conf_dir_costs_nothing(graded, save, monkeypatch):
    setting = "<property><name>fs.defaultFS</name><value>nosuch://x</value></property>"
    site = save("hadoop/core-site.xml", f"<configuration>{setting}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(site.parent))
    assert graded("unclosed", "common_words", NoSandbox(), time_limit=PATIENCE).score == 10


def test_a_stream_without_spark_streaming_gets_none(graded):
    result = graded("cheating", "task2", time_limit=1)
    assert result.score == 0 and "Spark Streaming ran no job" in result.detail


def test_a_stream_that_ends_early_gets_0_and_a_flag(graded, no_spark, save):
    source = "import socket, sys; socket.create_connection(('localhost', int(sys.argv[1]))).recv(9)"
    result = graded(save("in/task3.py", f"{source}\nimport time; time.sleep(1)").parent, "task3")
    assert result.score == 0 and "should run until it is stopped" in result.detail
    assert result.may_be_load and "it ended after" in result.flags[0]


def test_a_script_that_keeps_the_handouts_pace_and_no_more_gets_full_marks(graded):
    result = graded("handout_pace", "task2")
    assert (result.score, result.flags) == (15, []), result.detail


def test_an_endless_print_leaves_a_small_log(graded, no_spark, save, tmp_path):
    source = text_of(SUBMISSIONS / "floods/task1.py").partition("SparkContext()")[2]
    result = graded(save("in/task1.py", source).parent, "task1", time_limit=2)
    log = tmp_path / "Zoë Müller/logs/task1.log"
    assert result.score == 0 and "still running" in result.detail
    assert result.may_be_load and "a slow machine could cause this: still run" in result.flags[0]
    assert log.stat().st_size < 1.1e6 and "bytes are left out" in text_of(log)


def test_a_log_keeps_the_same_head_and_tail_however_it_is_written(tmp_path):
    with logs.capped(tmp_path / "log") as pipe:
        for _ in range(40):
            os.write(pipe, b"x" * 50_000)
    kept = "x" * logs.KEPT_BYTES
    assert text_of(tmp_path / "log") == f"{kept}\n[951424 bytes are left out here]\n{kept}"


@pytest.mark.parametrize(
    "source, score, said, flag",
    [
        (f"print('x' * 10**7)\n{LENGTHS}", 5, "lines right", ""),
        ("print('x' * 10**7)\n1 / 0", 0, "ZeroDivisionError", ""),
        (
            "import sys\nfile = open(sys.argv[3], 'w')\nwhile 1: file.write('1 1\\n')",
            0,
            "MB",
            "size",
        ),
        ("import sys\nopen(sys.argv[3], 'w').truncate(2**31)", 0, "far more than is right", "size"),
        ("open('mine.txt', 'w')", 0, "hint: argument 3 names the output", ""),
        ("raise MemoryError", 0, "MemoryError", "of memory"),
        ("raise OSError(28, 'No space left on device')", 0, "No space", "disk"),
        ("raise SystemExit(137)", 0, "exit code 137", "of memory"),
        (f"{LENGTHS}\nprint('took ' + 3)", 0, "TypeError", "would have scored 5"),
    ],
    ids=range(9),
)
def test_floods_and_crashes(graded, no_spark, save, source, score, said, flag):
    result = graded(save("in/ngram_tasks.py", source).parent, "lengths")
    assert result.score == score and said in result.detail, result.detail
    assert flag in "".join(result.flags) and bool(flag) == bool(result.flags)
    assert "count characters" not in result.detail


def test_a_spark_that_cannot_start_costs_the_student_nothing(graded, save, monkeypatch):
    (broken := save("spark-submit", "#!/bin/sh\necho no Java\nexit 1\n")).chmod(0o755)
    monkeypatch.setenv("SPARK_SUBMIT", str(broken))
    result = graded("ordinary", "task1", NoSandbox())
    assert result.score is None and "no Java" in result.detail


def test_a_second_grader_is_refused_and_a_killed_one_leaves_nothing(no_spark, save, tmp_path):
    told = tmp_path / "told"
    waits = f"""import os, sys, time
open({str(told)!r}, "w").write("%d %s" % (os.getpid(), sys.argv[3]))
time.sleep(999)"""
    command = [*NO_SANDBOX, save("in/ngram_tasks.py", waits).parent, "--only", "lengths"]
    command += ["--out", tmp_path / "out"]
    with Job(command, tmp_path / "log") as job:
        until(lambda: text_of(told), job)
        second = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert second.returncode == 1 and "another run is using" in second.stderr
        job.process.kill()
        pid, output = text_of(told).split()
        assert not output.startswith(str(tmp_path / "out"))
        until(lambda: gone([pid]), seconds=10)
    save("in/ngram_tasks.py", LENGTHS)
    assert subprocess.run(command, cwd=ROOT, capture_output=True).returncode == 0


def test_the_manuals_new_assignment_works_as_written_and_spoils_no_other(save, tmp_path):
    manual = (ROOT / "docs/grading.md").read_text()
    module, solution = (part.partition("```")[0] for part in manual.split("```python\n")[1:])
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    save("tools/grading/assignments/line_count.py", module)
    save("line_count.py", solution)
    shutil.copy(ROOT / "common_words.py", tmp_path)
    command = [*GRADE, "--only", "common_words", "line_count"]
    assert "total: 15/15" in finished(Job(command, tmp_path / "log", tmp_path))
