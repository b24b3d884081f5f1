"""A student's work: gathering it in one folder, finding a script there, and reading its source."""

import ast
import hashlib
import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tools.grading.folder import MARKER
from tools.grading.task import CheckFailed, GraderError
from tools.paths import OUT

AGAIN = re.compile(r"((?:-\d+| ?\(\d+\))*)(\.\w+)$")  # as in task1-1-2.py
MAX_NESTING = 4  # zips in zips
BROKEN_DATA = (zipfile.BadZipFile, zlib.error, lzma.LZMAError)
BROKEN_ZIP = (OSError, EOFError, RuntimeError, ValueError, *BROKEN_DATA)


class Upload(NamedTuple):
    path: Path
    name: Path  # as its student called it
    order: str = ""  # the platform's number or time for it


def is_work(path: Path) -> bool:
    """Return False for an environment, our own outputs, and what a Mac or Python leaves behind."""
    if path.is_symlink() or path.is_file():
        return not path.name.startswith("._")
    left_behind = path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__")
    if left_behind or path == OUT or not path.is_dir():
        return False
    return not any((path / sign).exists() for sign in (MARKER, "pyvenv.cfg"))


def files_in(folder: Path) -> Iterator[Path]:
    """Yield the files and links of a student's folder, following no link."""
    for path in filter(is_work, sorted(folder.iterdir())):
        yield from files_in(path) if path.is_dir() and not path.is_symlink() else [path]


def uploads_in(folder: Path, order: str = "") -> Iterator[Upload]:
    return (Upload(path, path.relative_to(folder), order) for path in files_in(folder))


def digest(files: Iterable[Path], folder: Path | None = None) -> str:
    """Return a hash of the files' bytes, and of their paths in `folder` or else their names."""
    contents = []
    for path in files:
        with path.open("rb") as file:
            name = str(path.relative_to(folder or path.parent))
            contents.append((name, hashlib.file_digest(file, "sha256").digest()))
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def copy_folder(source: Path, target: Path) -> None:
    for path in files_in(source):
        copy(path, target / path.relative_to(source))


def unzip(path: Path, folder: Path, max_bytes: float = 2**30) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > max_bytes:
            raise zipfile.BadZipFile(f"it holds over {max_bytes / 2**30:g} GiB")
        for member in archive.infolist():
            member.filename = member.filename.replace("\\", "/")  # as Windows may write them
            archive.extract(member, folder)


def upload_order(upload: Upload) -> tuple[object, ...]:
    """Return a sort key that puts the latest upload last.

    >>> names = [Path(name) for name in ("a-1-2.py", "a-10.py", "a.py", "a-2.py")]
    >>> [upload.name.stem for upload in sorted((Upload(n, n) for n in names), key=upload_order)]
    ['a', 'a-2', 'a-10', 'a-1-2']
    """
    again = AGAIN.search(upload.name.name)
    numbers = [int(number) for number in re.findall(r"\d+", again[1] if again else "")]
    return len(upload.order), upload.order, len(numbers), numbers


class Work:
    """One student's files under their original names, with their zips opened."""

    def __init__(self, uploads: Iterable[Upload], folder: Path) -> None:
        self.folder, self.fault = folder, ""
        self.orders: dict[Path, str] = {}
        self.notes: dict[Path, str] = {}  # for staff
        self.broken_zips: list[Path] = []
        self.links: list[str] = []
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            self.gather(uploads, folder)
        except OSError as error:
            self.fault = f"the submission cannot be read: {error}"
        files = list(files_in(folder))
        self.candidates = [path for path in files if not path.name.startswith((".", "test_"))]
        self.scripts = [path for path in self.candidates if path.suffix.lower() == ".py"]
        if self.broken_zips and not self.scripts:
            self.fault = self.notes[self.broken_zips[0]]

    def gather(self, uploads: Iterable[Upload], folder: Path, nesting: int = 0) -> None:
        versions = defaultdict(list)
        for upload in sorted(uploads, key=upload_order):
            if upload.path.is_symlink():
                self.links.append(f"{upload.name} is a link, and was left out")
                continue
            copy(upload.path, folder / upload.name)
            versions[Path(AGAIN.sub(r"\2", str(upload.name)))].append(upload)
        scripts = {name: found[-1] for name, found in versions.items() if name.suffix == ".py"}
        has_renamed_script = any(name != latest.name for name, latest in scripts.items())
        for name, (*earlier, latest) in versions.items():
            if name.suffix.lower() not in (".py", ".zip"):
                # data-1.csv may go with data.csv or data-2.csv, and only a platform renames.
                if nesting or name.parent.name or not (latest.order or has_renamed_script):
                    continue
                if earlier:
                    self.notes[folder / name] = f"{latest.name} may be a newer {earlier[0].name}"
                    continue
            if name != latest.name:
                copy(latest.path, folder / name)
            self.orders[folder / name] = latest.order
            if earlier:
                count = len(earlier) + 1
                self.notes[folder / name] = (
                    f"of {count} uploads, the latest counts: {latest.path.name}"
                )
            if name.suffix.lower() == ".zip" and nesting < MAX_NESTING:
                with tempfile.TemporaryDirectory() as opened:
                    try:
                        unzip(latest.path, Path(opened))
                    except BROKEN_ZIP as error:
                        self.notes[folder / name] = f"{name.name} does not open: {error}"
                        self.broken_zips.append(folder / name)
                    inside = folder / name.parent / "unzipped" / name.stem
                    self.gather(uploads_in(Path(opened), latest.order), inside, nesting + 1)

    def named(self, name: str) -> list[Path]:
        """Return the scripts of that name, or of one such as ann_lee_task1.py."""
        pattern = re.compile(rf"(.*[-_ \\])?{re.escape(name)}", re.IGNORECASE)
        return [path for path in self.scripts if pattern.fullmatch(path.name)]

    def script(self, name: str, flags: list[str]) -> Path:
        """Return the script to grade. The exact name wins, then the latest, then the nearest."""
        if self.fault:
            raise GraderError(self.fault)
        flags += self.links[:1]
        if not (found := self.named(name)):
            stem = re.sub(r"[\W_]", "", Path(name).stem.lower())
            packed = rf"{stem}|\.(zip|gz|tgz|tar|rar|7z|ipynb)$"
            files = [path.name for path in self.candidates]
            alike = [file for file in files if re.search(packed, re.sub("[-_ ]", "", file.lower()))]
            raise CheckFailed(f"there is no {name}", flag=f"see {alike[0]}" if alike else "")

        def rank(path: Path) -> tuple[object, ...]:
            order = self.orders.get(path, "")
            return path.name == name, len(order), order, -len(path.parts)

        best = max(found, key=rank)
        ties = [path for path in found if rank(path) == rank(best)]
        if len({path.read_bytes() for path in ties}) > 1:
            listed = ", ".join(os.path.relpath(path, self.folder) for path in ties)
            raise CheckFailed(
                f"{name} could be any of {listed}", flag="which script counts is unclear"
            )
        if len({path.read_bytes() for path in found}) > 1:
            flags.append(f"of several versions, {os.path.relpath(best, self.folder)} counts")
        used = {best, *(best.with_name(word.split(".")[0] + ".py") for word in names_used(best))}
        flags += [note for file, note in self.notes.items() if file in used or file.suffix != ".py"]
        return best


def names_used(script: Path) -> set[str]:
    """Return each import, name and .attribute in a script and in the helpers it imports."""
    names, files = set(), [script]
    for file in files:
        nodes = []
        with suppress(SyntaxError, ValueError, RecursionError):  # running it will say so
            nodes = (
                list(ast.walk(ast.parse(file.read_bytes()))) if file.stat().st_size < 1e6 else []
            )
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (module + alias.name for alias in node.names):
                    names.add(name)
                    helper = script.with_name(name.partition(".")[0] + ".py")
                    if helper not in files and helper.is_file():
                        files.append(helper)
            elif isinstance(node, ast.Name | ast.Attribute):
                names.add(node.id if isinstance(node, ast.Name) else f".{node.attr}")
    return names
