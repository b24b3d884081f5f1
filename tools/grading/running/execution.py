"""Runs one task with spark-submit: starts it, serves its stream, and watches it."""

import os
import re
import shlex
import shutil
import socket
import sys
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from threading import Event

from tools.grading.folder import move_to_previous
from tools.grading.running import logs
from tools.grading.running.sandbox import NoSandbox
from tools.grading.running.scratch import copy_output, scratch_folder, size_of
from tools.grading.running.submission import Work, copy_folder, names_used
from tools.grading.running.twitter import TwitterReplay, needs_tweepy_3
from tools.grading.task import CheckFailed, GraderError, Overloaded, Run
from tools.spark.processes import Job, spark_submit
from tools.stream_server import StreamServer, read_lines

SECONDS_TO_CONNECT = 60
LIBRARIES = Path(os.environ.get("GRADER_LIBRARIES") or sys.prefix)  # has tweepy3/ and tweepy4/
UTF_8 = {"LC_ALL": "C.UTF-8", "PYTHONIOENCODING": "utf-8"}
# With Spark's default of 200 ms, a window has 150 partitions, and sound scripts fall behind.
BLOCK_INTERVAL = "--conf=spark.streaming.blockInterval=2s"
# An exported HADOOP_CONF_DIR, or a cluster's own Spark, would look for our files on HDFS.
LOCAL_FILES = "--conf=spark.hadoop.fs.defaultFS=file:///"
SERVES = re.compile(r"(\.bind|create_server|TCPServer|start_server)$")
RESOURCE_ERRORS = (
    "ModuleNotFoundError|ImportError|MemoryError|new thread|native thread|No space left"
    "|Too many open files|File too large|Resource temporarily unavailable"
)

Servers = dict[int, Callable[[socket.socket], StreamServer]]  # how to serve each port


@dataclass
class Plan:
    """The settings that all runs of a command share."""

    out: Path
    time_scale: float = 1
    spark_options: Sequence[str] = ()
    sandbox: NoSandbox = field(default_factory=NoSandbox)
    jobs: int = 1  # how many scripts share the machine
    stop: Event = field(default_factory=Event)  # passes Ctrl-C on to a thread


@dataclass
class Launch:
    """The settings of one run."""

    scratch: Path  # the script lies in its folder "work"
    arguments: list[str]
    output: Path
    seconds: float
    servers: Servers
    options: Sequence[object] = ()
    env: Mapping[str, str] = field(default_factory=dict)


def server_for(
    run: Run, kind: type[StreamServer], milliseconds: float
) -> Callable[[socket.socket], StreamServer]:
    assert run.task.stream
    count = (run.task.time_limit * run.time_scale + 60) * 1000 / milliseconds
    lines = read_lines(run.inputs["stream"])
    lines = run.task.stream.adapt(lines) if run.task.files else lines
    lines = list(islice(cycle(lines), int(count)))
    return partial(kind, lines, milliseconds=milliseconds, in_order=True, record=True)


def watch(job: Job, run: Run, plan: Plan, launch: Launch, servers: list[StreamServer]) -> None:
    """Wait until the script ends, its time is up or it floods. A stream is timed from line one."""
    deadline = SECONDS_TO_CONNECT * run.time_scale if servers else launch.seconds
    size, grown = 0, 0.0
    while job.wait(0.3) is None and job.seconds < deadline and size <= run.max_bytes:
        if plan.stop.is_set():
            raise KeyboardInterrupt
        if limit := plan.sandbox.excess_use(job, launch.scratch, plan.jobs):
            raise Overloaded(f"it passed the limit of {limit}", flag=f"it passed {limit}")
        if not run.sent and (started := [server for server in servers if server.sent]):
            run.sent, deadline = started[0].sent, job.seconds + launch.seconds
        if (new_size := size_of(launch.output)) != size:
            size, grown = new_size, job.seconds
    run.sent = max((server.sent for server in servers), key=len, default=())
    run.seconds = time.time() - run.sent[0][0] if run.sent else 0
    run.quiet_seconds = job.seconds - grown


def submit(run: Run, plan: Plan, launch: Launch) -> tuple[int | None, str]:
    """Run the script. Return its exit code, or None if it had to be stopped, and its log."""
    events, log = launch.scratch / "events", plan.out / f"logs/{run.task.name}.log"
    options = [*plan.spark_options, LOCAL_FILES, *logs.event_options(events), *launch.options]
    command = [spark_submit(), *options, run.task.script, *launch.arguments]
    move_to_previous(log, plan.out)
    _ = run.max_bytes  # this runs the oracle, which must not take the script's time
    with ExitStack() as serving, logs.capped(log) as pipe:
        started = plan.sandbox.start(command, pipe, launch.scratch, launch.env, [*launch.servers])
        with started as (job, listeners):
            makers = zip(launch.servers.values(), listeners, strict=False)
            servers = [serving.enter_context(make(listener)) for make, listener in makers]
            watch(job, run, plan, launch, servers)
            code = job.process.poll()
    run.events = logs.event_markers(events)
    text = log.read_text("utf-8", "replace")
    return code, re.sub(rf"(file:/*)?{re.escape(str(launch.scratch))}/\w+/", "", text)


def require_clean_exit(run: Run, launch: Launch, code: int | None, log: str) -> None:
    """Raise Overloaded after a crash or a time-out. Even a crash may come from a full machine."""
    cause = logs.cause_in(log, run.task.script)
    if code:
        lacks_something = code < 0 or code == 137 or re.search(RESOURCE_ERRORS, log)
        lack = "it may have lacked a module, or run out of memory, disk or threads"
        flag = lack if lacks_something else ""
        if "Address already in use" in log:
            flag = "it may serve PORT itself, which the grader took"
        if "Invalid cross-device link" in cause:
            flag = "it renamed a file out of /tmp, which is another disk only here"
        hint = "read the paths from sys.argv" if "Input path does not exist" in cause else ""
        raise Overloaded(f"exit code {code}\n{cause}", flag=flag, hint=hint)
    if launch.servers and not run.sent:
        raise Overloaded(f"it never read the stream\n{cause}")
    if not launch.servers and code is None:
        raise Overloaded(f"still running after the limit of {launch.seconds:g} s")


def guard_options(scratch: Path) -> list[object]:
    """Return the options that load guards.py as the driver's Python starts."""
    with zipfile.ZipFile(scratch / "guards.zip", "w") as archive:
        archive.writestr("sitecustomize.py", Path(__file__).with_name("guards.py").read_bytes())
    helpers = f"--conf=spark.executorEnv.PYTHONPATH={scratch / 'work'}"
    # With one thread, a stream on local[*] would only receive.
    threads = f"-XX:ActiveProcessorCount={min(max(os.cpu_count() or 0, 2), 4)}"
    options = ["--py-files", scratch / "guards.zip", "--driver-java-options", threads]
    return [*options, helpers, BLOCK_INTERVAL]


def serve(run: Run, port: int, replay_port: int) -> tuple[Servers, dict[str, str]]:
    """Return the servers for a student's script, and the variables that tell guards.py of them."""
    stream, servers, env = run.task.stream, {}, {}
    on_tweepy_3 = needs_tweepy_3(run.names)
    if stream and stream.is_twitter:
        servers[replay_port] = server_for(run, TwitterReplay, stream.milliseconds)
        folders = ["tweepy3"] if on_tweepy_3 else ["tweepy4", "tweepy3"]
        env["GRADER_REPLAY_PORT"] = str(replay_port)
        env["GRADER_PATH"] = os.pathsep.join(str(LIBRARIES / folder) for folder in folders)
    # Such a script may pass the tweets on to its own Spark, through PORT.
    owns_port = servers and (on_tweepy_3 or any(map(SERVES.search, run.names)))
    if stream and not owns_port:
        servers[port] = server_for(run, StreamServer, stream.milliseconds)
    return servers, env


def run_submission(run: Run, plan: Plan, work: Work) -> None:
    """Run a student's script on copies, in a folder that no later run will use."""
    task, script = run.task, work.script(run.task.script, run.flags)
    run.names = names_used(script)
    with scratch_folder() as scratch:
        copy_folder(script.parent, scratch / "work")
        shutil.copyfile(script, scratch / "work" / task.script)
        (files := scratch / "files").mkdir()
        places: dict[str, object] = {"output": (output := files / task.output)}
        for name, path in {} if task.stream else run.inputs.items():
            suffix = path.suffix if path.suffix[1:].isascii() and path.suffix[1:].isalnum() else ""
            places[name] = shutil.copyfile(path, files / f"{name}{suffix}")
        places["port"], _ = ports = plan.sandbox.ports()
        servers, env = serve(run, *ports)
        env |= UTF_8 | {"GRADER_STARTED": str(started := scratch / "started")}
        env |= {"GRADER_STREAM_OUTPUT": str(output)} if task.stream else {}
        arguments, seconds = task.arguments_with(places), task.time_limit * plan.time_scale
        run.command = shlex.join(["spark-submit", task.script, *arguments]).replace(f"{files}/", "")
        launch = Launch(scratch, arguments, output, seconds, servers, guard_options(scratch), env)
        code, log = submit(run, plan, launch)
        if not os.path.lexists(started):
            raise GraderError(f"Spark did not start\n{logs.cause_in(log, '')}")
        if size_of(output) > run.max_bytes:
            message = f"its output passed {run.max_bytes / 1e6:.0f} MB, far more than is right"
            hint = "look for a loop that writes the same lines again"
            raise CheckFailed(message, flag="it passed the limit on an output's size", hint=hint)
        copy_output(output, run.output)
    require_clean_exit(run, launch, code, log)
    early = servers and code == 0 and run.seconds < 0.75 * task.time_limit
    if early:
        message = f"it ended after {run.seconds:.0f} s, and should run until it is stopped"
        raise Overloaded(f"{message}\n{logs.cause_in(log, task.script)}", flag=message)
