"""Remembers a class's students, so that a later download adds to them and drops nobody."""

import json
import re
from pathlib import Path

from tools.grading.classroom.downloads import Student
from tools.grading.folder import write_atomically

NOTE = "saved/student"
FIELDS = "canvas_id", "is_late", "title"


def save(student: Student, out: Path) -> None:
    facts = {name: getattr(student, name) for name in FIELDS}
    write_atomically(out / "students" / student.label / NOTE, json.dumps(facts).encode())


def from_gradebooks(label: str, out: Path) -> Student:
    """Return a student who has no note, as in a folder of release 4.0.0 or before."""
    book = out / "gradebook.csv"
    rows = book.read_text("utf-8", "replace") if book.exists() else ""
    late = re.search(rf"^\W*{re.escape(label)}\W.*handed in late", rows, re.MULTILINE)
    number = re.search(r"_(\d+)$", label) if (out / "canvas.csv").exists() else None
    return Student(label, number[1] if number else "", bool(late))


def load(out: Path) -> list[Student]:
    """Return the students of earlier runs. They have no sources."""
    return [
        Student(folder.name, **json.loads((folder / NOTE).read_text()))
        if (folder / NOTE).exists()
        else from_gradebooks(folder.name, out)
        for folder in out.glob("students/*/")
    ]


def merged(earlier: list[Student], downloaded: list[Student]) -> list[Student]:
    """Return the downloaded students, and those earlier ones whom the download does not hold."""
    by_label = {student.label: student for student in [*earlier, *downloaded]}
    ids = {student.canvas_id: student.label for student in downloaded if student.canvas_id}
    for student in by_label.values():  # a student whose name has changed gets one row in Canvas
        if ids.get(student.canvas_id, student.label) != student.label:
            student.canvas_id = ""
    return [by_label[label] for label in sorted(by_label)]
