"""Runs one task with spark-submit."""

import os
import re
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from tools.grading import submission
from tools.grading.task import Run, Stream, Wrong, require
from tools.grading.twitter import TwitterReplay
from tools.spark.processes import ROOT, Job, free_port, spark_submit
from tools.stream_server import StreamServer, read_lines

SECONDS_TO_CONNECT = 60
DEMO_TIME_LIMIT = 900  # only against a hang: a slow machine is no failure outside grading
TWEEPY_3 = Path(sys.prefix, "tweepy3")
# With Spark's default of 200 ms, a window has 150 partitions, and sound scripts fall behind.
BLOCK_INTERVAL = "spark.streaming.blockInterval=2s"


@dataclass
class Plan:
    scripts: Path
    out: Path
    grading: bool = False
    time_scale: float = 1
    spark_options: Sequence[str] = ()
    quiet: bool = False


def short(word: object) -> str:
    """A path as the user would type it in the current folder."""
    inside = isinstance(word, Path) and word.is_relative_to(Path.cwd())
    return os.path.relpath(str(word)) if inside else str(word)


def show(command: Sequence[object], suffix: str = "") -> None:
    print("$", shlex.join(map(short, command)) + suffix, flush=True)


def lines_that_matter(log: str, script: str) -> str:
    """The script's own last place in a trace, and the last errors."""
    lines = [line.strip()[:300] for line in log.splitlines() if line.strip()]
    places = [line for line in lines if re.match(rf'File "(.*/)?{re.escape(script)}"', line)]
    errors = [line for line in lines if re.search(r": error: |^[\w.]+(Error|Exception)\b", line)]
    return "\n".join(places[-1:] + (list(dict.fromkeys(errors))[-3:] or lines[-3:]))


def event_options(folder: Path) -> list[str]:
    """Spark's own record of its jobs tells whether a script used it."""
    folder.mkdir()
    settings = {"enabled": "true", "dir": folder, "compress": "false", "rolling.enabled": "false"}
    return [f"--conf=spark.eventLog.{key}={value}" for key, value in settings.items()]


def start_server(kind: type[StreamServer], run: Run, stream: Stream, plan: Plan) -> StreamServer:
    pace = stream.milliseconds if plan.grading else stream.demo_milliseconds
    count = (run.task.time_limit * plan.time_scale + 60) * 1000 / pace
    lines = read_lines(run.inputs["stream"])
    lines = list(islice(cycle(stream.adapt(lines) if run.task.files else lines), int(count)))
    server = kind(lines, 0, pace, in_order=True, record=True)
    if kind is StreamServer and not plan.quiet:
        program = ROOT / "tools/stream_server.py"
        show(["python3", program, run.inputs["stream"], server.port, pace, "--in-order"], " &")
    return server


def await_stream(job: Job, servers: list[StreamServer], run: Run, plan: Plan) -> int | None:
    """A stream's time counts from its first line, so a slow start costs nothing."""
    patience = SECONDS_TO_CONNECT * plan.time_scale
    while job.wait(0.1) is None and job.seconds < patience:
        if any(server.sent for server in servers):
            break
    if any(server.sent for server in servers):
        job.wait(run.task.time_limit * plan.time_scale if plan.grading else DEMO_TIME_LIMIT)
        run.sent = max(servers, key=lambda server: len(server.sent)).sent  # may grow until the end
        run.seconds = time.time() - run.sent[0][0]
    return job.process.poll()


def submit(run: Run, plan: Plan) -> None:
    """Run the script in a scratch folder until it ends or its time is up."""
    task, script = run.task, submission.find_script(plan.scripts, run.task.script)
    names = submission.names_used(script)
    submission.require_rdds(names)
    on_tweepy_3 = any(name.endswith("StreamListener") for name in names)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        servers, port, replay_port = [], free_port(), 0
        if task.stream and task.stream.is_twitter and plan.grading:
            servers.append(stack.enter_context(start_server(TwitterReplay, run, task.stream, plan)))
            replay_port = servers[-1].port
        if task.stream and not (replay_port and on_tweepy_3):  # then PORT is the script's to use
            servers.append(stack.enter_context(start_server(StreamServer, run, task.stream, plan)))
            port = servers[-1].port

        places = {"{port}": port, "{output}": run.output}
        places |= {f"{{{name}}}": path for name, path in run.inputs.items()}
        arguments = [places.get(word, word) for word in task.arguments.split()]
        arguments += task.stream.demo_options if task.stream and not plan.grading else []
        if not plan.quiet:
            show([spark_submit(), *plan.spark_options, script, *arguments])

        folder, launcher = scratch / "work", scratch / "launch.py"
        command = [spark_submit(), *plan.spark_options, *event_options(scratch / "events")]
        if plan.grading:
            submission.copy_folder(script.parent, folder)
            shutil.copy(Path(__file__).with_name("launch.py"), launcher)
            for name, path in run.inputs.items():  # one that writes over an input spoils a copy
                if path in arguments:
                    (scratch / name).mkdir()
                    arguments[arguments.index(path)] = shutil.copy(path, scratch / name)
            command += [
                "--conf",
                BLOCK_INTERVAL,
                "--conf",
                f"spark.executorEnv.PYTHONPATH={folder}",
            ]
            if task.stream:  # with one thread, local[*] would only receive
                cores = min(max(os.cpu_count() or 0, 2), 4)
                command += ["--driver-java-options", f"-XX:ActiveProcessorCount={cores}"]
            command += [launcher, replay_port, TWEEPY_3 if on_tweepy_3 else ""]
        else:  # our own scripts must run alone
            folder.mkdir()
            shutil.copy(script, folder)

        limit = task.time_limit * plan.time_scale if plan.grading else DEMO_TIME_LIMIT
        log = plan.out / f"logs/{task.name}.log"
        with Job([*command, script.name, *arguments], log, folder) as job:
            code = await_stream(job, servers, run, plan) if servers else job.wait(limit)
        run.events = "".join(log.read_text(errors="replace") for log in scratch.glob("events/*"))
        if plan.grading and not launcher.with_suffix(".py.started").exists():
            raise RuntimeError(f"Spark did not start\n{lines_that_matter(job.output(), '')}")
    last_lines = lines_that_matter(job.output(), script.name)
    if code:
        machine = code < 0 or re.search("ModuleNotFound|ImportError|OutOfMemory", last_lines)
        flag = "it may have failed for want of a module, or of memory" if machine else ""
        raise Wrong(f"exit code {code}\n{last_lines}", flag=flag)
    if servers and not run.sent:
        raise Wrong(f"it never read the stream\n{last_lines}")
    if servers and plan.grading:
        complaint = f"it ended after {run.seconds:.0f} s, and should run until it is stopped"
        require(code is None or run.seconds > 0.75 * task.time_limit, f"{complaint}\n{last_lines}")
    else:
        require(code == 0, f"still running after the limit of {limit:g} s")
