"""The folder in which a script runs. Nothing here follows a link that the script left in it."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MAX_DEPTH = 20  # folders in an output; Python's own tools recurse on them


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a temporary folder with a subfolder "work".

    Its path is plain, as Java respells accents in some locales and Spark 2.3 fails on a space.
    """
    parent = None if re.fullmatch(r"[\w/.-]+", tempfile.gettempdir(), re.ASCII) else "/tmp"
    scratch = Path(tempfile.mkdtemp(prefix="run-", dir=parent)).resolve()
    try:
        (scratch / "work").mkdir()
        yield scratch
    finally:  # TemporaryDirectory's own chmod follows links before Python 3.11.8
        for command in ["chmod", "-R", "u+rwx"], ["rm", "-rf"]:
            subprocess.run([*command, scratch], stderr=subprocess.DEVNULL)


def walk(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield each regular file and folder at or below a path, a folder before what it holds."""
    waiting = [path] if os.path.realpath(path) == str(path) else []
    while waiting:
        with suppress(OSError):  # it may be gone again, or be unreadable
            status = (entry := waiting.pop()).lstat()
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                yield entry, status
            if stat.S_ISDIR(status.st_mode):
                waiting += entry.iterdir()


def regular_files(path: Path) -> list[Path]:
    return [entry for entry, status in walk(path) if stat.S_ISREG(status.st_mode)]


def size_of(path: Path) -> int:
    return sum(status.st_size for _, status in walk(path) if stat.S_ISREG(status.st_mode))


def copy_output(output: Path, target: Path) -> None:
    """Copy the regular files and folders of an output, once its script has ended."""
    for entry, status in walk(output):
        name = entry.relative_to(output)
        if len(name.parts) > MAX_DEPTH:
            continue
        if stat.S_ISDIR(status.st_mode):
            (target / name).mkdir(parents=True)
        else:
            shutil.copyfile(entry, target / name)
