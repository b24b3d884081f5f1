"""Starts a submission in bubblewrap, where it sees only the system, Spark and its own folder."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tools.command import UserError
from tools.grading.running import limits
from tools.grading.running.scratch import scratch_folder
from tools.paths import ROOT
from tools.spark.processes import Job, free_port, spark_environment, spark_submit

ALLOWED_VARIABLES = (
    "PATH HOME USER TZ LD_LIBRARY_PATH JAVA_HOME SPARK_HOME SPARK_LOCAL_IP PYSPARK_PYTHON".split()
)
# Of /etc, only what Java and Python need: the rest may hold passwords.
SYSTEM = """usr bin sbin lib lib32 lib64 sys etc/alternatives etc/ld.so.* etc/localtime etc/timezone
    etc/os-release etc/java* etc/crypto-policies etc/python3* etc/protocols etc/services""".split()
SYSTEM += [f"home/linuxbrew/.linuxbrew/{name}" for name in ("bin", "lib", "opt", "Cellar")]
OWN_FOLDERS = {"tmp": "/tmp", "var_tmp": "/var/tmp", "shm": "/dev/shm"}
# With a cgroup namespace too, as in --unshare-all, Java 17 crashes.
NAMESPACES = """--unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts
    --hostname localhost --die-with-parent --cap-drop ALL""".split()
ADVICE = (
    "Submissions run in bubblewrap, which needs Linux: sudo apt install bubblewrap. It cannot "
    "start in an ordinary Docker container, and Ubuntu 24.04 needs the AppArmor profile in "
    "docs/grading.md. --no-sandbox is for a throwaway container, or for your own code."
)
SPARK_ADVICE = "Set JAVA_HOME and PYSPARK_PYTHON to the real paths of Java and Python."

Started = tuple[Job, list[socket.socket]]  # a job, and a listening socket for each of its ports


def allowed_environment() -> dict[str, str]:
    return {name: value for name, value in spark_environment().items() if name in ALLOWED_VARIABLES}


class NoSandbox:
    """Runs a script with the user's own rights."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment = environment

    def ports(self) -> tuple[int, int]:
        """Return a port for the stream, and one for the replay of Twitter."""
        with socket.create_server(("127.0.0.1", 0)) as taken:
            return taken.getsockname()[1], free_port()

    def excess_use(self, job: Job, scratch: Path, jobs: int) -> str:
        return ""

    @contextmanager
    def start(
        self,
        command: Sequence[object],
        log: Path | int,
        scratch: Path,
        env: Mapping[str, str],
        ports: Sequence[int],
    ) -> Iterator[Started]:
        listeners = [socket.create_server(("127.0.0.1", port)) for port in ports]
        with Job(
            command, log, scratch / "work", env, self.environment or allowed_environment()
        ) as job:
            yield job, listeners


class Sandbox(NoSandbox):
    """Raises UserError, before any submission has run, if Spark cannot start in it."""

    def __init__(self, libraries: Path, private: Iterable[Path], jobs: int = 1) -> None:
        """The `private` paths stay hidden even if they lie in a folder such as /usr."""
        if not (bwrap := shutil.which("bwrap")):
            raise UserError(f"bwrap was not found. {ADVICE}")
        trial = [bwrap, *NAMESPACES, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
        if (done := subprocess.run(trial, capture_output=True, text=True)).returncode:
            raise UserError(f"bwrap does not start ({done.stderr.strip()}). {ADVICE}")
        self.bwrap, self.max_processes = bwrap, limits.max_processes(jobs)
        # With the user's own variables, from which a shim such as asdf's picks its Java.
        found = json.loads(probe(NoSandbox(spark_environment()), "Spark does not start"))
        java, python = Path(found["env"]["JAVA_HOME"]), Path(found["env"]["PYSPARK_PYTHON"])
        path = f"{python.parent}:{java}/bin:/usr/local/bin:/usr/bin:/bin"
        self.environment = allowed_environment() | found["env"] | {"PATH": path, "USER": "student"}

        prefixes = {*map(Path, [*found["prefixes"], sys.prefix, sys.base_prefix])}
        system = [path for pattern in SYSTEM for path in Path("/").glob(pattern)]
        needed = [*prefixes, *map(Path, found["env"].values()), spark_submit(), libraries]
        ours = ["__pycache__", *(script.name for script in ROOT.glob("*.py"))]  # after pip install
        installed = [prefix / "bin" / name for prefix in prefixes for name in ours]
        hidden = [*private, ROOT, Path.home(), *installed]
        links = [link for start in (python, Path(sys.executable)) for link in links_from(start)]
        visible = [*system, *needed, *(path.resolve() for path in needed)]
        self.mounts = mounts_for(visible, hidden, links)
        probe(self, "Spark does not start in the sandbox", SPARK_ADVICE)

    def ports(self) -> tuple[int, int]:
        """Return the course's own port, as each sandbox has a network to itself."""
        return 9999, 19443

    def excess_use(self, job: Job, scratch: Path, jobs: int) -> str:
        return limits.excess_use(job, scratch, jobs)

    def options(self, scratch: Path) -> list[object]:
        """Return bwrap's options. Only the scratch folder is writable, so its size is the total."""
        words: list[object] = [*NAMESPACES, "--proc", "/proc", "--dev", "/dev"]
        for name, place in OWN_FOLDERS.items():
            (scratch / name).mkdir()
            words += ["--bind", scratch / name, place]
        words += [word for mount in self.mounts for word in mount]
        (scratch / "home").mkdir()
        for name, text in {
            "passwd": f"student:x:{os.getuid()}:{os.getgid()}::{scratch}/home:/bin/sh\n",
            "group": f"student:x:{os.getgid()}:\n",
            "hosts": "127.0.0.1 localhost\n",
        }.items():
            (scratch / name).write_text(text)
            words += ["--ro-bind", scratch / name, f"/etc/{name}"]
        words += ["--bind", scratch, scratch, "--chdir", scratch / "work"]
        in_memory = ["/", "/dev", *(mount[1] for mount in self.mounts if mount[0] == "--tmpfs")]
        return words + [word for place in in_memory for word in ("--remount-ro", place)]

    @contextmanager
    def start(
        self,
        command: Sequence[object],
        log: Path | int,
        scratch: Path,
        env: Mapping[str, str],
        ports: Sequence[int],
    ) -> Iterator[Started]:
        ours, theirs = socket.socketpair()
        launcher = shutil.copy(Path(__file__).with_name("launcher.py"), scratch)
        launch = [sys.executable, "-I", "-S", launcher, theirs.fileno(), self.max_processes]
        launch.append(" ".join(map(str, ports)))
        command = [self.bwrap, *self.options(scratch), *launch, *command]
        # /tmp shows the same folder, but as another mount, from which os.rename reaches no output.
        env = {**env, "HOME": str(scratch / "home"), "TMPDIR": str(scratch / "tmp")}
        with (
            ours,
            theirs,
            Job(command, log, scratch, env, self.environment, [theirs.fileno()]) as job,
        ):
            theirs.close()  # so that the next line ends if the sandbox does not start
            _, descriptors, _, _ = socket.recv_fds(ours, 16, len(ports))
            try:
                yield job, [socket.socket(fileno=descriptor) for descriptor in descriptors]
            finally:
                interrupt(job)


def interrupt(job: Job) -> None:
    """Stop a script as Ctrl-C would. A signal to bwrap itself would kill it at once."""
    for process in job.descendants():
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == job.process.pid and process.ppid() != job.process.pid:
                process.send_signal(signal.SIGINT)
    job.wait(3)


def links_from(path: Path) -> list[Path]:
    """Return each name that a chain of links passes through. uv installs Python as such a chain."""
    if not path.is_symlink():
        return [] if path == path.resolve() else [path]
    return [path, *links_from(Path(os.path.normpath(path.parent / path.readlink())))]


def mounts_for(
    visible: Iterable[Path], hidden: Iterable[Path], links: Collection[Path] = ()
) -> list[tuple[object, ...]]:
    """Return bwrap's options to show some paths and to cover others. The deeper path wins."""
    covered = {path.resolve() for path in hidden if path.exists()}
    mounts: dict[Path, tuple[object, ...]] = {}
    for path in sorted({path for path in [*visible, *links] if path.exists()}):
        above = [mounts[parent] for parent in path.parents if parent in mounts]
        if path in mounts or (above and above[0][0] == "--ro-bind"):
            continue
        is_link = path in links
        mounts[path] = ("--symlink", path.resolve(), path) if is_link else ("--ro-bind", path, path)
        for secret in (secret for secret in covered if secret.is_relative_to(path.resolve())):
            place = path / secret.relative_to(path.resolve())
            mounts[place] = (
                ("--tmpfs", place) if secret.is_dir() else ("--ro-bind", os.devnull, place)
            )
    return [mounts[path] for path in sorted(mounts)]


def probe(sandbox: NoSandbox, message: str, advice: str = "") -> str:
    """Run probe.py with spark-submit, and return what it found as JSON."""
    with scratch_folder() as scratch:
        shutil.copy(Path(__file__).with_name("probe.py"), scratch / "work")
        with sandbox.start([spark_submit(), "probe.py"], scratch / "log", scratch, {}, []) as (
            job,
            _,
        ):
            job.wait(600)
        if not (found := re.search("^found: (.+)", job.output(), re.MULTILINE)):
            last_line = job.output().strip().rpartition("\n")[2]
            raise UserError(f"{message} ({last_line}). {advice}".strip())
    return found[1]
