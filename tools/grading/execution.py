"""Runs one task with spark-submit, and gives its verdict."""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tools.grading import checks
from tools.grading.tasks import OUTPUT, PORT, Outcome, Task
from tools.spark.processes import ROOT, Job, spark_submit
from tools.stream_server import StreamServer, read_lines

COURSE_MILLISECONDS = 100
DEMO_TIME_LIMIT = 900  # only against a hang: a slow machine is no failure outside grading


@dataclass
class Plan:
    scripts: Path
    out: Path
    grading: bool = False
    stream_seconds: float = 50
    time_scale: float = 1
    spark_options: Sequence[str] = ()


@dataclass
class Result:
    task: Task
    passed: bool
    detail: str
    seconds: float
    output: Path


def short(word: object) -> str:
    """A path as the user would type it in the current folder."""
    inside = isinstance(word, Path) and word.is_relative_to(Path.cwd())
    return os.path.relpath(str(word)) if inside else str(word)


def show(command: Sequence[object], suffix: str = "") -> None:
    print("$", shlex.join(map(short, command)) + suffix, flush=True)


def lines_that_matter(log: str) -> str:
    lines = [line.strip()[:300] for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r": error: |^[\w.]+(Error|Exception)\b", line)]
    return "\n".join(list(dict.fromkeys(errors))[-3:] or lines[-3:])


def start_server(task: Task, stream: Path, plan: Plan) -> StreamServer:
    in_order = plan.grading or task.name == "task3"
    pace = COURSE_MILLISECONDS if plan.grading or task.name == "task2" else 5
    server = StreamServer(read_lines(stream), 0, pace, in_order, record=True)
    options = ["--in-order"] * in_order
    show(["python3", ROOT / "tools/stream_server.py", stream, server.port, pace, *options], " &")
    return server


def submit(task: Task, plan: Plan, outcome: Outcome) -> None:
    """Run a lone copy of the script until it ends or its time is up."""
    script = plan.scripts / task.script
    checks.require(script.is_file(), f"there is no {task.script} in {short(plan.scripts)}")
    checks.no_dataframes(script)
    with ExitStack() as stack:
        server = task.stream and stack.enter_context(start_server(task, task.stream, plan))
        places: dict[object, object] = {PORT: server and server.port, OUTPUT: outcome.output}
        arguments = [places.get(argument, argument) for argument in task.arguments]
        arguments += [] if plan.grading else task.demo_options
        show([spark_submit(), *plan.spark_options, script, *arguments])
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        (folder := Path(scratch, "script")).mkdir()
        shutil.copy(script, folder)
        if plan.grading:  # a script that writes over an input spoils only its own copy
            for i, argument in enumerate(task.arguments):
                if isinstance(argument, Path):
                    arguments[i] = shutil.copy(argument, scratch)
        command = [spark_submit(), *plan.spark_options, task.script, *arguments]
        job = stack.enter_context(Job(command, plan.out / f"logs/{task.name}.log", folder))
        limit = plan.stream_seconds if server else task.time_limit
        limit = (limit if plan.grading else DEMO_TIME_LIMIT) * plan.time_scale
        code = job.wait(limit)
        outcome.sent, outcome.ended = server.sent if server else (), time.time()
    if server and plan.grading and code == 0:
        raise checks.Wrong("ended by itself; it should run until it is stopped")
    checks.require(
        code is not None or (server and plan.grading), f"still running after {limit:g} s"
    )
    checks.require(not code, f"exit code {code}\n{lines_that_matter(job.output())}")


def set_aside(path: Path) -> None:
    """An earlier run's output must not pass for this one's. One generation is kept."""
    if path.exists():
        previous = path.parent / "previous" / path.name
        previous.parent.mkdir(exist_ok=True)
        shutil.rmtree(previous, ignore_errors=True)
        previous.unlink(missing_ok=True)
        path.replace(previous)


def execute(task: Task, plan: Plan) -> Result:
    output, start = plan.out / task.output, time.monotonic()
    set_aside(output)
    outcome, seconds = Outcome(output, not plan.grading, time_scale=plan.time_scale), 0.0
    try:
        try:
            submit(task, plan, outcome)
        finally:
            seconds = time.monotonic() - start
        return Result(task, True, task.check(outcome), seconds, output)
    except Exception as fault:  # whatever an output does to a check fails that row alone
        printable = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(fault))  # no terminal codes
        return Result(task, False, printable, seconds, output)
