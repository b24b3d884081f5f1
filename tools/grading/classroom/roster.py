"""Remembers a class's students, so that a later download adds to them and drops nobody."""

import json
import re
from pathlib import Path

from tools.command import UserError
from tools.grading.classroom.adjustments import known
from tools.grading.classroom.downloads import Student
from tools.grading.folder import write_atomically

NOTE = "saved/student"
FIELDS = "canvas_id", "is_late", "title", "latest"


def save(student: Student, out: Path) -> None:
    facts = {name: getattr(student, name) for name in FIELDS}
    write_atomically(out / "students" / student.label / NOTE, json.dumps(facts).encode())


def from_gradebooks(label: str, out: Path) -> Student:
    """Return a student who has no note, as in a folder of release 4.0.0 or before."""

    def search(name: str, rest: str) -> re.Match[str] | None:
        rows = (out / name).read_text("utf-8", "replace") if (out / name).exists() else ""
        return re.search(rf"^\W*{re.escape(label)}{rest}", rows, re.MULTILINE)

    in_canvas = search("canvas.csv", r"\W+(\d+)")
    is_late = bool(search("gradebook.csv", r"\W.*handed in late"))
    return Student(label, in_canvas[1] if in_canvas else "", is_late)


def load(out: Path) -> list[Student]:
    """Return the students of earlier runs. They have no sources."""
    return [
        Student(folder.name, **json.loads((folder / NOTE).read_text()))
        if (folder / NOTE).exists()
        else from_gradebooks(folder.name, out)
        for folder in out.glob("students/*/")
    ]


def merged(earlier: list[Student], downloaded: list[Student], only: str | None) -> list[Student]:
    """Return all students. Those whose latest work is in this download have their sources.

    With `only`, the download counts for that student alone.
    """
    students = {student.label: student for student in earlier}
    labels = {student.canvas_id: student.label for student in earlier if student.canvas_id}
    current = {}
    for student in downloaded:
        student.label = labels.get(student.canvas_id, student.label)  # a name may have changed
        if not "" < student.latest < students.get(student.label, student).latest:
            current[student.label] = student
    if only is not None:
        try:
            label = known(only, students | current, "student")
        except ValueError as error:
            raise UserError(str(error)) from None
        if label not in current:
            raise UserError(f"the latest work of {label!r} is not in this download")
        current = {label: current[label]}
    return sorted((students | current).values(), key=lambda student: student.label)
