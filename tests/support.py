"""Helpers for tests that run the real spark-submit."""

import json
import shutil
import subprocess
import sys
import time
from configparser import ConfigParser

import task3
from tools.grading.running.sandbox import NAMESPACES
from tools.paths import ROOT
from tools.spark.processes import Job, spark_submit

DATA, CASES = ROOT / "data", ROOT / "tests/cases"
(SETUP := ConfigParser()).read(ROOT / "setup.cfg")
SCRIPTS = SETUP["options"]["scripts"].split()
SMALL_YELP = f"{{ first = '{DATA}/yelp/first.json', second = '{DATA}/yelp/second.json' }}"
STORED = ROOT / "tests/stored"  # what users have from a release
BWRAP = ["bwrap", *NAMESPACES, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
HAS_SANDBOX = shutil.which("bwrap") and not subprocess.run(BWRAP, capture_output=True).returncode
BY_DEFAULT = [sys.executable, "-m", "tools.grading.grade", "--no-charts"]
NO_SANDBOX = [*BY_DEFAULT, "--no-sandbox"]
GRADE = BY_DEFAULT if HAS_SANDBOX else NO_SANDBOX
# A right ngram_tasks.py for the row "lengths", under the fixture no_spark.
LENGTHS = """import collections, sys
counts = collections.Counter(map(len, open(sys.argv[2]).read().split()))
open(sys.argv[3], "w").writelines("%d %d\\n" % pair for pair in counts.items())
"""
PATIENCE = 400  # seconds; only against a hang, as an emulated Spark is slow


def lone_copy(folder, script, *arguments, options=(), env=None):
    """Start a copy of the script, alone in an empty folder."""
    home = folder / "alone"
    home.mkdir(exist_ok=True)
    shutil.copy(ROOT / script, home)
    return Job([spark_submit(), *options, script, *arguments], folder / "log", home, env)


def finished(job, code=0):
    """What a job printed, once it has ended with that code and no trace."""
    with job:
        assert job.wait(PATIENCE) == code, job.output()
    assert "Traceback" not in job.output() and "\tat " not in job.output(), job.output()
    return job.output()


def until(condition, job=None, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, job and job.output()
        assert not job or job.process.poll() is None or condition(), job.output()
        time.sleep(0.05)


def text_of(path):
    return path.read_bytes().decode() if path.exists() else ""


def lines_of(path):
    *lines, last = path.read_bytes().decode().split("\n")
    assert last == ""
    return lines


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def tweet(number, *tags, user=1, when="Thu Nov 20 09:15:00 +0000 2014", **more):
    return {
        "id": number,
        "created_at": when,
        "user": {"id": user, "screen_name": f"u{user}"},
        "entities": {"hashtags": [{"text": tag} for tag in tags]},
        **more,
    }


def run_many(folder, commands, options=(), env=None):
    """Run batch commands in one spark-submit, to pay for one start. Gives each one's exit code."""
    plan = folder / "commands.json"
    plan.write_text(
        json.dumps([[str(ROOT / script), *map(str, rest)] for script, *rest in commands])
    )
    driver = shutil.copy(ROOT / "tests/many_jobs.py", folder)  # Spark 2.3 fails on a path's spaces
    command = [spark_submit(), *options, driver, plan]
    with Job(command, folder / "log", folder, env) as job:
        assert job.wait(3 * PATIENCE) == 0, job.output()
    return json.loads(plan.read_text()), job.output()


def blocks_of(tweets, seed):
    """What task3.py writes for tweets with these tags."""
    return map(task3.TagSample(seed).next_block, filter(None, tweets))


def gone(pids):
    return all(
        b"Z" in state or not state
        for state in (
            subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout
            for pid in pids
        )
    )
