"""Starts a submission as an unprivileged user, where the grader is root and has no bubblewrap."""

import os
import pwd
import secrets
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tools.command import UserError
from tools.grading.running.sandbox import NoSandbox, Started, allowed_environment

OPEN_TO_ALL = ["/tmp", "/var/tmp", "/dev/shm"]


class OtherUser(NoSandbox):
    """Runs a script as a user who owns nothing but that script's folder."""

    def __init__(self, name: str) -> None:
        super().__init__(allowed_environment() | {"USER": name})
        self.uid, self.gid = pwd.getpwnam(name).pw_uid, pwd.getpwnam(name).pw_gid
        assert self.uid != 0
        self.prefix = ["setpriv", f"--reuid={self.uid}", f"--regid={self.gid}", "--clear-groups"]
        self.prefix += ["--no-new-privs"]

    def can_read(self, path: Path) -> bool:
        return subprocess.call([*self.prefix, "test", "-r", path]) == 0

    def remove_traces(self, scratch: Path) -> None:
        """End all of this user's processes, and delete what they left outside their folder."""
        # This user exists only for our runs. One signal to all of them, as a fork outruns a list.
        quiet = subprocess.DEVNULL
        subprocess.call([*self.prefix, "sh", "-c", "kill -KILL -1"], stderr=quiet)
        places = [*filter(os.path.isdir, OPEN_TO_ALL), "-maxdepth", "1", "-uid", str(self.uid)]
        subprocess.call(["find", *places, "-exec", "rm", "-rf", "{}", "+"], stderr=quiet)
        # A hard link could make us read one of our own files as its output.
        subprocess.call(["find", scratch, "-type", "f", "!", "-uid", str(self.uid), "-delete"])

    @contextmanager
    def start(
        self,
        command: Sequence[object],
        log: Path | int,
        scratch: Path,
        env: Mapping[str, str],
        ports: Sequence[int],
    ) -> Iterator[Started]:
        for name in "home", "tmp":
            (scratch / name).mkdir()
        subprocess.check_call(["chown", "-R", f"{self.uid}:{self.gid}", scratch])
        os.chown(scratch, 0, self.gid)  # or the script could put a link in the folder's place
        scratch.chmod(0o770)
        env = {**env, "HOME": str(scratch / "home"), "TMPDIR": str(scratch / "tmp")}
        with ExitStack() as ending:
            started = ending.enter_context(
                super().start([*self.prefix, *command], log, scratch, env, ports)
            )
            ending.callback(self.remove_traces, scratch)
            ending.callback(started[0].interrupt)
            yield started


@contextmanager
def closed(path: Path) -> Iterator[None]:
    """Close a file or folder to all but its owner, for a while."""
    mode = stat.S_IMODE(path.stat().st_mode)
    with ExitStack() as reopening:
        if mode & 0o077:
            try:
                path.chmod(mode & ~0o077)
            except OSError as error:
                hint = f"run `chmod go= {path}` where it can be changed"
                raise UserError(f"{path} is open to submissions; {hint}") from error
            reopening.callback(path.chmod, mode)
        yield


@contextmanager
def other_user(libraries: Path, private: Iterable[Path]) -> Iterator[OtherUser]:
    """Make a user for this run, to whom the `private` paths are closed."""
    name = f"student{secrets.token_hex(4)}"
    path = os.environ | {"PATH": os.environ.get("PATH", "") + ":/usr/sbin:/sbin"}
    adding = ["useradd", "--system", "--user-group", "--home-dir", "/nonexistent", name]
    if subprocess.call(adding, env=path):
        raise UserError("useradd could not make a user for the submission")
    with ExitStack() as stack:
        stack.callback(subprocess.call, ["userdel", "--force", name], env=path)
        for secret in private:
            stack.enter_context(closed(secret))
        user = OtherUser(name)
        if not user.can_read(libraries):
            raise UserError(f"submissions need {libraries}; let all users read it")
        yield user
