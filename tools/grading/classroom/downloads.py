"""Finds each student's files in a download from a learning platform."""

import os
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tools.command import UserError
from tools.grading.folder import MARKER
from tools.grading.running.submission import Upload, uploads_in

CANVAS_FILE = r"((?P<order>\d+)_(?P<file>.+)|(text|link)\.html)"
# A student is told by `id`, or else by `name`. `file` is the student's own name for the file.
LAYOUTS = {
    "Moodle": r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_[a-z]+(_(?P<file>.*))?",
    # Its `name` starts with the assignment's title, and `word` is "attempt" in some language.
    "Blackboard": r"(?P<name>[^_]+_.+?)_(?P<word>[^\d_]+)_(?P<order>\d{4}(-\d\d){5})"
    r"(_(?P<file>.+)|\.txt)",
    "anonymous Canvas": r"(?P<late>LATE_)?(?P<name>anon)_(?P<id>[A-Za-z\d]+)_" + CANVAS_FILE,
    "Canvas": r"(?P<name>.*?)_(?P<late>LATE_)?(?P<id>\d+)_" + CANVAS_FILE,
}
# Where a platform has its ids, a name such as ann_2026_03_01.zip has a date.
DATE = re.compile(r"20\d\d_\d\d?_|\d\d?_\d\d?_20\d\d(?!\d)")
RECEIPT = re.compile(r"\d{4}(-\d\d){5}\.txt$")
STAFF_FILES = (".txt", ".md", ".csv", ".xlsx", ".toml", ".json", ".html")  # if in no layout


@dataclass
class Student:
    label: str  # in the gradebook, in adjustments.csv and in the names of files
    canvas_id: str = ""
    is_late: bool = False
    title: str = ""  # of the assignment, with which Blackboard starts each name
    latest: str = ""  # the platform's number or time for the last upload
    sources: list[Upload] = field(default_factory=list)  # files and folders, in this download

    def uploads(self) -> Iterator[Upload]:
        for source in self.sources:
            is_folder = source.path.is_dir() and not source.path.is_symlink()
            yield from uploads_in(source.path, source.order) if is_folder else [source]


def layout_of(path: Path, likeliest: str = "") -> tuple[str, dict[str, str]]:
    """Return the platform that a name comes from, and the name's parts.

    >>> layout_of(Path("leeann_LATE_4711_90_task1-1.py"))[1]["file"], layout_of(Path("Ann.zip"))
    ('task1-1.py', ('', {}))
    """
    for platform in sorted(LAYOUTS, key=lambda platform: platform != likeliest):
        found = re.fullmatch(LAYOUTS[platform], path.name)
        if not found or (found["file"] and path.is_dir()):
            continue
        if not ("id" in found.groupdict() and DATE.match(path.name, found.start("id"))):
            return platform, found.groupdict("")
    return "", {}


def entries_in(folder: Path) -> list[Path]:
    entries = [path for path in folder.glob("[!.]*") if path.name != "__MACOSX"]
    return [path for path in entries if not (path / MARKER).exists()]


def class_in(unzipped: Path) -> Path:
    """Return the folder that holds the students. A zip may have one more folder around them."""
    entries = entries_in(unzipped)
    is_wrapped = len(entries) == 1 and entries[0].is_dir() and not layout_of(entries[0])[0]
    return entries[0] if is_wrapped else unzipped


def blackboard_title(names: dict[Path, str], earlier: list[Student]) -> str:
    """Return the part of these names before the user name. Both parts may have a _.

    >>> blackboard_title({Path("a"): "Wk_3_alee", Path("b"): "Wk_3_a_kim"}, [])
    'Wk_3_'
    """
    titles = [student.title for student in earlier if student.title]
    for path, name in names.items():
        if RECEIPT.search(path.name) and not path.is_symlink():
            with path.open(encoding="utf-8", errors="replace") as receipt:
                user = re.search(r"\(([^()]+)\)$", receipt.readline().strip())  # Name: Ann (alee)
            if user and name.endswith(f"_{user[1]}"):
                titles.insert(0, name.removesuffix(user[1]))
    labels = {student.label for student in earlier if not student.title}  # of release 4.0.0
    parts = [name.partition("_") for name in names.values()]
    titles[:0] = [first + "_" for first, _, rest in parts if rest in labels and "_" in rest]
    shared = os.path.commonprefix(list(names.values()))
    fitting = [title for title in titles if shared.startswith(title)]
    return fitting[0] if fitting else shared[: shared.rfind("_") + 1]


def students_in(folder: Path, earlier: list[Student]) -> tuple[list[Student], list[Path]]:
    """Return the students, and the files that are nobody's.

    Outside a platform's layout, each file or folder is one student.
    """
    students: dict[str, Student] = {}
    left_out = []
    paths = sorted(entries_in(folder), key=lambda path: (path.is_file(), path))
    # A student chooses the end of a name, and so can make it fit a second layout.
    likeliest = statistics.mode([layout_of(path)[0] for path in paths] or [""])
    layouts = {path: layout_of(path, likeliest) for path in paths}
    words = {path: parts["word"] for path, (_, parts) in layouts.items() if "word" in parts}
    # Without a receipt, another word before the time may be a student's name.
    known = {"attempt", "poging", *(words[path] for path in words if RECEIPT.search(path.name))}
    layouts |= {path: ("", {}) for path, word in words.items() if word not in known}
    names = {path: parts["name"] for path, (_, parts) in layouts.items() if "word" in parts}
    title = blackboard_title(names, earlier)
    for path, (platform, parts) in layouts.items():
        if platform == "Blackboard":
            label = parts["name"].removeprefix(title)
        elif platform:
            label = "_".join(filter(None, [parts["name"], parts.get("id")]))
        elif path.is_file() and path.suffix.lower() in STAFF_FILES:
            left_out.append(path)
            continue
        else:
            label = path.name if path.is_dir() or path.stem in students else path.stem
        student = students.setdefault(
            parts.get("id") or label,
            Student(label, title=title if platform == "Blackboard" else ""),
        )
        if student.label != label:
            both = f"{student.sources[0].path.name!r} and {path.name!r}"
            raise UserError(f"{both} seem to have one {platform} id, but two names; rename them")
        student.canvas_id = parts["id"] if platform == "Canvas" else ""
        student.is_late |= bool(parts.get("late"))
        student.latest = max(student.latest, parts["order"].zfill(20) if parts.get("order") else "")
        name = Path(parts.get("file") or path.name)
        student.sources.append(Upload(path, name, parts.get("order", "")))
    return sorted(students.values(), key=lambda student: student.label), left_out
