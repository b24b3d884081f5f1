"""Starts Spark's processes, and makes sure that none outlives its run."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil

from tools.paths import ROOT

MARK = "SPARK_ASSIGNMENTS_RUN"
# Its input ends when we do, even by SIGKILL. It then ends the process group that it was given.
WATCHDOG = 'read -r _; kill -TERM "-$0" && sleep 3 && kill -KILL "-$0"'


def spark_submit() -> Path:
    """Return $SPARK_SUBMIT, or the spark-submit beside this Python."""
    given = os.environ.get("SPARK_SUBMIT")
    return Path(shutil.which(given) or given).absolute() if given else own_program("spark-submit")


def own_program(name: str) -> Path:
    return Path(sys.executable).absolute().with_name(name)


def spark_environment() -> dict[str, str]:
    """Return an environment for Spark on loopback, with one Python for all of it."""
    stale = [
        "PYSPARK_DRIVER_PYTHON",
        "PYSPARK_DRIVER_PYTHON_OPTS",
        "PYTHONPATH",
        "PYSPARK_GATEWAY_PORT",
        "TASK3_SOURCE",
        "X_BEARER_TOKEN",
        "HADOOP_CONF_DIR",
        "YARN_CONF_DIR",
    ]
    if not os.environ.get("SPARK_SUBMIT"):
        stale += ["SPARK_HOME"]
    env = {name: value for name, value in os.environ.items() if name not in stale}
    env["PATH"] = f"{spark_submit().parent}{os.pathsep}{env.get('PATH', os.defpath)}"
    env.setdefault("PYSPARK_PYTHON", "python3")
    return env | {"SPARK_LOCAL_IP": "127.0.0.1"}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Job:
    """A command in a session of its own. Leaving the `with` block ends all that it started."""

    def __init__(
        self,
        command: Sequence[object],
        log: Path | int | None,  # a file, a file descriptor, or our own terminal
        cwd: Path = ROOT,
        env: Mapping[str, str] | None = None,
        base_env: Mapping[str, str] | None = None,  # in place of spark_environment()
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.log, self.mark, self.started = log, uuid.uuid4().hex, time.monotonic()
        if isinstance(log, Path):
            log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") if isinstance(log, Path) else nullcontext(log) as file:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                pass_fds=pass_fds,
                env={**(base_env or spark_environment()), **(env or {}), MARK: self.mark},
            )
        self.watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, str(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.interrupt()
        finally:  # also after a second Ctrl-C
            while left := self.family():
                for process in left:
                    with suppress(psutil.Error):
                        process.kill()
                time.sleep(0.05)
        self.watchdog.kill()
        self.watchdog.communicate()
        self.process.wait()

    def interrupt(self) -> None:
        """Stop it as Ctrl-C would, so that scripts close their files and Spark removes its own."""
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGINT)
        self.process.terminate()
        deadline = time.monotonic() + 3
        while self.family() and time.monotonic() < deadline:
            time.sleep(0.05)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def wait(self, seconds: float | None = None) -> int | None:
        """Return the exit code, or None if the command is still running after that long."""
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(seconds)
        return None

    def family(self) -> list[psutil.Process]:
        """Return its live processes: those in its session, and those with its mark."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError, SystemError):  # the last on macOS, as one ends
                ours = (
                    os.getsid(process.pid) == self.process.pid
                    or process.environ().get(MARK) == self.mark
                )
                if ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def descendants(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def memory(self) -> int:
        """Return the resident bytes of the JVM and its Pythons."""
        with suppress(psutil.Error):
            top = psutil.Process(self.process.pid)
            # A child of the JVM that has not yet run its program shows the JVM's memory again.
            pythons = [p for p in self.descendants() if p.name().startswith("python")]
            return sum(process.memory_info().rss for process in [top, *pythons])
        return 0

    def output(self) -> str:
        return self.log.read_text("utf-8", "replace") if isinstance(self.log, Path) else ""
