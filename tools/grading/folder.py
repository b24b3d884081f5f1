"""The --out folder: one run at a time, and nothing replaced without a copy."""

import fcntl
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.command import UserError

MARKER = ".run_all"  # in each folder of our own outputs
ADJUSTMENTS = "adjustments.csv"


def is_ours(out: Path) -> bool:
    return (out / MARKER).exists() or all(path.name == ADJUSTMENTS for path in out.glob("*"))


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Lock the folder against other runs. The lock ends with this process, however that ends."""
    out.mkdir(parents=True, exist_ok=True)
    with (out / MARKER).open("a") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another run is using {out}; wait, or give another --out") from None
        yield


def choose_seed(out: Path, seed: int | None, is_rerun: bool) -> int:
    """Choose the seed, and write it down. A class keeps the seed that it was started with."""
    file = out / "seed.txt"
    if seed is None:
        seed = int(file.read_text()) if is_rerun and file.exists() else secrets.randbelow(10**9)
    write_atomically(file, f"{seed}\n".encode())
    return seed


def move_to_previous(path: Path, out: Path) -> None:
    """Move a path into out/previous, which keeps one earlier version."""
    if path.exists():
        previous = out / "previous" / path.relative_to(out)
        previous.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(previous, ignore_errors=True)
        previous.unlink(missing_ok=True)
        path.replace(previous)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a stop leaves either the old one or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(".draft")
    draft.write_bytes(content)
    draft.replace(path)


def write_if_changed(path: Path, content: bytes, out: Path) -> None:
    """Replace a file if its content differs, and move the old one to previous/."""
    if not (path.exists() and path.read_bytes() == content):
        move_to_previous(path, out)
        write_atomically(path, content)
