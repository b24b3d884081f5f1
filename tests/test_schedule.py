"""Several students at once: the load costs no mark, and a stop loses no result."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from tests.simulation import TASKS
from tests.support import DATA, GRADE, LENGTHS, gone, text_of, until
from tools.grading.classroom.schedule import Attempt, Schedule
from tools.grading.marking.verdicts import Result
from tools.grading.running import limits
from tools.grading.running.execution import LIBRARIES, Plan
from tools.grading.running.sandbox import Sandbox
from tools.grading.running.submission import Work, uploads_in
from tools.paths import ROOT
from tools.spark.processes import Job

RUBRIC = f"[tasks]\nlengths.inputs.text = '{DATA}/text/orchard.txt'\n"
FLOODS = {
    "memory": "hoard = b'x' * 2**28",
    "processes": "for _ in range(60): subprocess.Popen(['sleep', '99'])",
    "files": "import tempfile; hoard = tempfile.TemporaryFile(); hoard.write(b'x' * 2**25)",
    "500 files": "for number in range(600): open(str(number), 'w').close()",
    "disk": "open('/tmp/hoard', 'wb').write(b'x' * 2**25)",
}


def test_only_a_result_that_the_load_may_have_cost_marks_runs_again_alone(tmp_path):
    all_started, runs, counted = threading.Barrier(3, timeout=60), [], {}

    class Scripted(Attempt):
        def run(self, plan):
            runs.append((self.student, plan.jobs))
            if plan.jobs > 1:
                all_started.wait()
            return Result(self.task, self.out, seconds=plan.jobs, may_be_load=self.student == "Bo")

    attempts = [Scripted(name, TASKS["task2"], {}, None, tmp_path) for name in ("Al", "Bo", "Cy")]
    schedule = Schedule(attempts, Plan(tmp_path), 3)
    assert schedule.progress() == "[0/3, about 1 min left]"
    schedule.run(lambda attempt, result: counted.update({attempt.student: result.seconds}))
    assert sorted(runs[:3]) == [("Al", 3), ("Bo", 3), ("Cy", 3)] and runs[3:] == [("Bo", 1)]
    assert counted == {"Al": 3, "Bo": 1, "Cy": 3} and schedule.progress() == "[3/3]"


def test_a_grader_error_runs_again_alone(tmp_path):
    class Scripted(Attempt):
        def run(self, plan):
            return Result(self.task, self.out, error="Spark did not start" if plan.jobs > 1 else "")

    errors = []
    attempts = [Scripted(name, TASKS["task1"], {}, None, tmp_path) for name in ("Al", "Bo")]
    Schedule(attempts, Plan(tmp_path), 2).run(lambda _, result: errors.append(result.error))
    assert errors == ["", ""]


def test_batch_jobs_wait_for_a_free_core(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "cores", lambda: 1)
    two_at_once, met = threading.Barrier(2), []

    class Scripted(Attempt):
        def run(self, plan):
            with suppress(threading.BrokenBarrierError):
                met.append(two_at_once.wait(1))
            return Result(self.task, self.out)

    attempts = [Scripted(name, TASKS["task1"], {}, None, tmp_path) for name in ("Al", "Bo")]
    Schedule(attempts, Plan(tmp_path), 2).run(lambda *_: None)
    assert met == []


@pytest.mark.parametrize(
    "line, file", [("0::/a/b", "a/memory.max"), ("4:memory:/a", "memory/memory.limit_in_bytes")]
)
def test_the_default_jobs_fit_a_cgroups_memory(save, tmp_path, monkeypatch, line, file):
    save("proc/self/cgroup", f"1:cpu:/\n{line}\n")
    save("sys/fs/cgroup/a/b/memory.max", "max\n")
    save(f"sys/fs/cgroup/{file}", f"{2 * limits.GIB}\n")
    assert limits.cgroup_memory(tmp_path) == 2 * limits.GIB
    monkeypatch.setattr(limits, "cgroup_memory", partial(limits.cgroup_memory, tmp_path))
    assert limits.default_jobs() == 1


def test_where_linux_counts_all_of_a_users_threads_each_job_adds_its_own_limit(monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release="5.4.0-42-generic"))
    assert limits.max_processes(24) > 24 * limits.MAX_THREADS
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release="5.15.0"))
    assert limits.max_processes(24) == limits.max_processes(1)


@pytest.fixture
def scores(no_spark, save, tmp_path, monkeypatch):
    """Grade these scripts together on a machine of 400 MiB, with limits that are quick to reach."""
    memory = psutil.virtual_memory()._replace(total=400 * 2**20)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(limits, "MAX_THREADS", 50)
    monkeypatch.setattr(limits, "MAX_DISK", 2**24)
    monkeypatch.setattr(limits, "MAX_FILES", 500)

    def run(**sources):
        attempts, results, inputs = [], {}, {"text": DATA / "text/orchard.txt"}
        for name, source in sources.items():
            folder = save(f"class/{name}/ngram_tasks.py", source).parent
            work = Work(uploads_in(folder), tmp_path / name / "work")
            attempts.append(Attempt(name, TASKS["lengths"], inputs, work, tmp_path / name))
        schedule = Schedule(attempts, Plan(tmp_path, sandbox=Sandbox(LIBRARIES, [])), 2)
        schedule.run(lambda attempt, result: results.update({attempt.student: result}))
        return results

    return run


@pytest.mark.sandbox
@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_is_ended_and_costs_only_its_own_marks(scores, kind):
    flood = f"import subprocess, time\n{FLOODS[kind]}\nmore = b'x' * 2**26\ntime.sleep(999)"
    results = scores(Ann=f"import time; time.sleep(1)\n{LENGTHS}", Eve=flood)
    assert (results["Ann"].score, results["Eve"].score) == (5, 0)
    assert "passed the limit" in results["Eve"].detail and kind in results["Eve"].flags[0]


@pytest.mark.sandbox
def test_work_that_needs_more_than_its_share_of_memory_gets_it_alone(scores, save, capsys):
    earlier = save("Bob/logs/lengths.log", "earlier")
    hungry = f"import time; hoard = b'x' * 200 * 2**20; time.sleep(3)\n{LENGTHS}"
    assert [result.score for result in scores(Ann=LENGTHS, Bob=hungry).values()] == [5, 5]
    assert "'Bob' lengths: will run again alone" in capsys.readouterr().out
    assert text_of(earlier.parents[1] / "previous/logs/lengths.log") == "earlier"


@pytest.mark.parametrize("stop, code", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stop_leaves_no_process_and_a_rerun_goes_on(no_spark, save, tmp_path, stop, code):
    save("class/Ann/ngram_tasks.py", LENGTHS)
    for name in "Bob", "Cy":
        save(
            f"class/{name}/ngram_tasks.py", "import time; print('on', flush=True); time.sleep(999)"
        )
    command = [*GRADE, "--class", tmp_path / "class", "--out", tmp_path / "out"]
    command += ["--rubric", save("rubric.toml", RUBRIC)]
    with Job(command, tmp_path / "log") as job:
        until(lambda: "[1/3, about 1 min left] 'Ann'" in job.output(), job)
        until(lambda: text_of(tmp_path / "out/students/Bob/logs/lengths.log"), job)
        started = [str(process.pid) for process in job.descendants()]
        job.process.send_signal(stop)
        assert job.wait(60) == code
        until(lambda: gone(started), seconds=10)
    rows = text_of(tmp_path / "out/gradebook.csv").splitlines()[1:]
    assert rows == ["Ann,5,5,,", "Bob,,,not graded yet,", "Cy,,,not graded yet,"]
    seed = text_of(tmp_path / "out/seed.txt")
    for name in "Bob", "Cy":
        save(f"class/{name}/ngram_tasks.py", LENGTHS)
    said = subprocess.check_output(command, cwd=ROOT, text=True)
    assert f"--seed {seed}" in said and "'Ann' lengths: PASS, 5/5, as saved" in said
    assert text_of(tmp_path / "out/gradebook.csv").count(",5,5,,") == 3
