"""Writes a class's scores: gradebook.csv for staff, and canvas.csv for Canvas."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tools.grading.classroom.downloads import Student
from tools.grading.marking.feedback import aligned, flags, total
from tools.grading.marking.verdicts import Result


class Row(NamedTuple):
    student: Student
    results: Mapping[str, Result]  # by task; one that is not graded yet is missing


def as_text(name: str) -> str:
    """Put a ' before a name that a spreadsheet would take for a formula, or would change.

    >>> [as_text(name) for name in ("Ann", "=1+1", "007", "1-2", "4711")]
    ['Ann', "'=1+1", "'007", "'1-2", '4711']
    """
    respelled = re.fullmatch(r"\d[\d.,:/eE+ -]*", name) and not re.fullmatch(r"[1-9]\d{0,10}", name)
    return "'" + name if respelled or re.match(r"\s*[=+@-]", name) else name


def csv_of(rows: Iterable[Sequence[str]]) -> bytes:
    """Return rows as CSV. It has a byte order mark if it has accents, for Excel."""
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue().encode("utf-8" if file.getvalue().isascii() else "utf-8-sig", "replace")


def scores_of(row: Row, tasks: Sequence[str]) -> list[str]:
    """Return each task's score and the total, which is empty if any score is missing."""
    scores = [row.results[task].score if task in row.results else None for task in tasks]
    scores.append(None if None in scores else total(row.results.values()))
    return ["" if score is None else f"{score:g}" for score in scores]


def gradebook(rows: Iterable[Row], tasks: Sequence[str]) -> bytes:
    lines = [["student", *tasks, "total", "flags", "comments"]]
    for row in rows:
        results = [row.results[task] for task in tasks if task in row.results]
        notes = flags(results)
        if len(results) < len(tasks):
            notes.append("not graded yet")
        if row.student.is_late:
            notes.append("handed in late")
        comments = [f"{one.task.name}: {one.staff_note}" for one in results if one.staff_note]
        name = as_text(row.student.label)
        lines.append([name, *scores_of(row, tasks), "; ".join(notes), "; ".join(comments)])
    return csv_of(lines)


def canvas(rows: Iterable[Row], tasks: Sequence[str]) -> bytes:
    """Return canvas.csv. A student with no total is left out, or Canvas would erase a score."""
    lines = [["Student", "ID", "Section", "Spark assignment"]]
    for row in rows:
        if row.student.canvas_id and (score := scores_of(row, tasks)[-1]):
            lines.append([as_text(row.student.label), row.student.canvas_id, "", score])
    return csv_of(lines)


def losses(rows: Sequence[Row], tasks: Sequence[str]) -> str:
    """Return a table of how many students lost marks on each check. A fault of ours hits many."""
    lines = [["task", "check", "students who lost marks"]]
    for task in tasks:
        graded = [row.results[task].marks for row in rows if task in row.results]
        lost = Counter(mark.check for marks in graded for mark in marks if not mark.passed)
        lines += [[task, check, f"{n} of {len(graded)}"] for check, n in lost.most_common()]
    return "\n" + "\n".join(aligned(lines)) if lines[1:] else "No check took any marks."
