"""Runs one task with spark-submit: one of our scripts as a demonstration, or a student's."""

import os
import re
import shlex
import shutil
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

from tools.grading.folder import set_aside
from tools.grading.running import logs
from tools.grading.running.submission import Work, copy_folder, names_used
from tools.grading.running.twitter import TwitterReplay, needs_tweepy_3
from tools.grading.task import GraderError, Run, Wrong, require
from tools.paths import ROOT, short
from tools.spark.processes import Job, free_port, spark_submit
from tools.stream_server import StreamServer, read_lines

SECONDS_TO_CONNECT = 60
DEMO_TIME_LIMIT = 900  # only against a hang: a slow machine is no failure outside grading
LIBRARIES = Path(os.environ.get("GRADER_LIBRARIES") or sys.prefix)  # has tweepy3/ and tweepy4/
UTF_8 = {"LC_ALL": "C.UTF-8", "PYTHONIOENCODING": "utf-8"}
# With Spark's default of 200 ms, a window has 150 partitions, and sound scripts fall behind.
BLOCK_INTERVAL = "--conf=spark.streaming.blockInterval=2s"


@dataclass
class Plan:
    out: Path
    time_scale: float = 1
    spark_options: Sequence[str] = ()


@dataclass
class Launch:
    """All in which a demonstration and a graded run differ."""

    scratch: Path  # the script lies in its folder "work"
    arguments: list[str]
    output: Path
    seconds: float
    servers: Sequence[StreamServer]
    options: Sequence[object] = ()
    env: Mapping[str, str] = field(default_factory=dict)


def show(command: Sequence[object], suffix: str = "") -> None:
    print("$", shlex.join(map(short, command)) + suffix, flush=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Java respells accents in some locales, and Spark 2.3 fails on a space."""
    parent = None if re.fullmatch(r"[\w/.-]+", tempfile.gettempdir(), re.ASCII) else "/tmp"
    with tempfile.TemporaryDirectory(prefix="run-", dir=parent, ignore_cleanup_errors=True) as path:
        Path(path, "work").mkdir()
        yield Path(path).resolve()


def server_for(run: Run, kind: type[StreamServer], milliseconds: float) -> StreamServer:
    assert run.task.stream
    count = (run.task.time_limit * run.time_scale + 60) * 1000 / milliseconds
    lines = read_lines(run.inputs["stream"])
    lines = run.task.stream.adapt(lines) if run.task.files else lines
    return kind(list(islice(cycle(lines), int(count))), 0, milliseconds, in_order=True, record=True)


def size_of(output: Path) -> int:
    size = 0
    for path in [output, *output.rglob("*")] if output.is_dir() else [output]:
        with suppress(OSError):  # it may be gone again
            size += path.stat().st_size
    return size


def watch(job: Job, run: Run, launch: Launch, most_bytes: float) -> None:
    """Until the script ends, its time is up or it floods. A stream's time counts from line one."""
    deadline = SECONDS_TO_CONNECT * run.time_scale if launch.servers else launch.seconds
    size, grown = 0, 0.0
    while job.wait(0.2) is None and job.seconds < deadline and size <= most_bytes:
        if not run.sent and (started := [server for server in launch.servers if server.sent]):
            run.sent, deadline = started[0].sent, job.seconds + launch.seconds
        if (new_size := size_of(launch.output)) != size:
            size, grown = new_size, job.seconds
    run.sent = max((server.sent for server in launch.servers), key=len, default=())
    run.seconds = time.time() - run.sent[0][0] if run.sent else 0
    run.quiet_seconds = job.seconds - grown


def submit(run: Run, plan: Plan, launch: Launch) -> tuple[int | None, str]:
    """The exit code, or None if the script had to be stopped; and its log."""
    events, log = launch.scratch / "events", plan.out / f"logs/{run.task.name}.log"
    options = [*plan.spark_options, *logs.event_options(events), *launch.options]
    command = [spark_submit(), *options, run.task.script, *launch.arguments]
    set_aside(log, plan.out)
    most_bytes = run.most_bytes  # this runs the oracle, which must not take the script's time
    with logs.capped(log) as pipe, Job(command, pipe, launch.scratch / "work", launch.env) as job:
        watch(job, run, launch, most_bytes)
        code = job.process.poll()
    run.events = logs.signs_in(events)
    text = log.read_text("utf-8", "replace")
    return code, re.sub(rf"(file:/*)?{re.escape(str(launch.scratch))}/\w+/", "", text)


def require_a_good_end(run: Run, launch: Launch, code: int | None, log: str) -> None:
    cause = logs.cause_in(log, run.task.script)
    if code:
        killed = code < 0 or code == 137
        short_of = re.search("ModuleNotFoundError|ImportError|MemoryError", log)
        flag = "it may have failed for want of a module, or of memory" if killed or short_of else ""
        hint = "read the paths from sys.argv" if "Input path does not exist" in cause else ""
        raise Wrong(f"exit code {code}\n{cause}", flag=flag, hint=hint)
    if launch.servers:
        require(run.sent, f"it never read the stream\n{cause}")
    else:
        require(code == 0, f"still running after the limit of {launch.seconds:g} s")


def demonstrate(run: Run, plan: Plan) -> None:
    """Our own script, alone in a folder, with a command that a reader could type."""
    task, servers, port, options = run.task, [], 0, []
    with scratch_folder() as scratch, ExitStack() as stack:
        shutil.copy(ROOT / task.script, scratch / "work")
        if task.stream:
            pace, options = task.stream.demo_milliseconds, list(task.stream.demo_options)
            servers = [stack.enter_context(server_for(run, StreamServer, pace))]
            port, program = servers[0].port, ROOT / "tools/stream_server.py"
            show(["python3", program, run.inputs["stream"], port, pace, "--in-order"], " &")
        places = {"port": port, "output": run.output, **run.inputs}
        typed = task.arguments_with({name: short(place) for name, place in places.items()})
        show([spark_submit(), *plan.spark_options, ROOT / task.script, *typed, *options])
        arguments = task.arguments_with(places) + options
        launch = Launch(scratch, arguments, run.output, DEMO_TIME_LIMIT, servers)
        require_a_good_end(run, launch, *submit(run, plan, launch))


def guard_options(scratch: Path) -> list[object]:
    """A zip in --py-files is on the driver's path as Python starts, whatever wraps spark-submit."""
    with zipfile.ZipFile(scratch / "guards.zip", "w") as archive:
        archive.writestr("sitecustomize.py", Path(__file__).with_name("guards.py").read_bytes())
    helpers = f"--conf=spark.executorEnv.PYTHONPATH={scratch / 'work'}"
    # With one thread, a stream on local[*] would only receive.
    threads = f"-XX:ActiveProcessorCount={min(max(os.cpu_count() or 0, 2), 4)}"
    options = ["--py-files", scratch / "guards.zip", "--driver-java-options", threads]
    return [*options, helpers, BLOCK_INTERVAL]


def serve(
    run: Run, script: Path, stack: ExitStack
) -> tuple[list[StreamServer], int, dict[str, str]]:
    """The servers for a student's script, its PORT, and what guards.py must know."""
    stream, servers, env, names = run.task.stream, [], {}, names_used(script)
    on_tweepy_3 = needs_tweepy_3(names)
    if stream and stream.is_twitter:
        servers.append(stack.enter_context(server_for(run, TwitterReplay, stream.milliseconds)))
        folders = ["tweepy3"] if on_tweepy_3 else ["tweepy4", "tweepy3"]
        env["GRADER_REPLAY_PORT"] = str(servers[0].port)
        env["GRADER_PATH"] = os.pathsep.join(str(LIBRARIES / folder) for folder in folders)
    # Such a script may pass the tweets on to its own Spark, through PORT.
    owns_port = servers and (on_tweepy_3 or any(name.endswith(".bind") for name in names))
    if not stream or owns_port:
        return servers, free_port(), env
    servers.append(stack.enter_context(server_for(run, StreamServer, stream.milliseconds)))
    return servers, servers[-1].port, env


def examine(run: Run, plan: Plan, work: Work) -> None:
    """A student's script sees only copies, in a folder that no later run will use."""
    task, script = run.task, work.script(run.task.script, run.flags)
    with scratch_folder() as scratch, ExitStack() as stack:
        copy_folder(script.parent, scratch / "work")
        shutil.copyfile(script, scratch / "work" / task.script)
        (files := scratch / "files").mkdir()
        places: dict[str, object] = {"output": (output := files / task.output)}
        for name, path in {} if task.stream else run.inputs.items():
            suffix = path.suffix if path.suffix[1:].isascii() and path.suffix[1:].isalnum() else ""
            places[name] = shutil.copyfile(path, files / f"{name}{suffix}")
        servers, places["port"], env = serve(run, script, stack)
        env |= UTF_8 | {"GRADER_STARTED": str(started := scratch / "started")}
        env |= {"GRADER_STREAM_OUTPUT": str(output)} if task.stream else {}
        arguments, seconds = task.arguments_with(places), task.time_limit * plan.time_scale
        run.command = shlex.join(["spark-submit", task.script, *arguments]).replace(f"{files}/", "")
        launch = Launch(scratch, arguments, output, seconds, servers, guard_options(scratch), env)
        code, log = submit(run, plan, launch)
        if not started.exists():
            raise GraderError(f"Spark did not start\n{logs.cause_in(log, '')}")
        if size_of(output) > run.most_bytes:
            complaint = f"its output passed {run.most_bytes / 1e6:.0f} MB, far more than is right"
            raise Wrong(complaint, hint="look for a loop that writes the same lines again")
        if output.exists():
            shutil.move(output, run.output)
    require_a_good_end(run, launch, code, log)
    early = servers and code == 0 and run.seconds < 0.75 * task.time_limit
    complaint = f"it ended after {run.seconds:.0f} s, and should run until it is stopped"
    require(not early, f"{complaint}\n{logs.cause_in(log, task.script)}")
