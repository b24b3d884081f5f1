"""Reads adjustments.csv, in which staff change a score or add a comment. It is never written."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from tools.command import UserError
from tools.grading.marking.verdicts import Adjustment

COLUMNS = ["student", "task", "score", "comment"]


def normalise(name: str) -> str:
    """Return a name without the changes that a person or a spreadsheet may make to it."""
    return unicodedata.normalize("NFC", " ".join(name.split())).removeprefix("'").casefold()


def rows_in(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each filled row's line number, and its cells in the order of COLUMNS."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    for title, line in enumerate(lines):
        for delimiter in ",;\t":
            names = [normalise(cell) for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if any(names.count(column) != 1 for column in COLUMNS):
                continue
            rows = csv.reader(lines[title:], delimiter=delimiter, strict=True)
            width = max(place for place, name in enumerate(names, 1) if name)
            try:
                for row in rows:
                    cells = [cell.strip() for cell in row] + [""] * width
                    if any(cells[width:]):
                        raise csv.Error(f"too many cells; put quotes round one with {delimiter!r}")
                    if any(cells) and list(map(normalise, cells[:width])) != names[:width]:
                        yield title + rows.line_num, [cells[names.index(c)] for c in COLUMNS]
            except csv.Error as error:
                raise UserError(f"{path}, line {title + rows.line_num}: {error}") from None
            return
    if "".join(lines).strip():
        raise UserError(f"{path} needs a header in UTF-8 with the columns {','.join(COLUMNS)}")


def known(name: str, names: Collection[str], what: str) -> str:
    found = [name] if name in names else [one for one in names if normalise(one) == normalise(name)]
    if len(found) != 1:
        raise ValueError(f"there is no {what} {name!r}; copy the name from gradebook.csv")
    return found[0]


def score_in(cell: str, points: float) -> float | None:
    """Parse a score, which may have a decimal comma. An empty cell gives None.

    >>> score_in("4,5", 15), score_in("", 15)
    (4.5, None)
    """
    if not cell:
        return None
    if not re.fullmatch(r"\d*[.,]?\d+", cell) or float(cell.replace(",", ".")) > points:
        raise ValueError(f"the score {cell!r} should be the task's new score, from 0 to {points:g}")
    return float(cell.replace(",", "."))


def read_adjustments(
    path: Path, students: Collection[str], points: Mapping[str, float]
) -> dict[tuple[str, str], Adjustment]:
    """Return the adjustments by student and task. Only one row may give a score."""
    found: dict[tuple[str, str], Adjustment] = {}
    for line, (student, task, cell, comment) in rows_in(path) if path.exists() else []:
        try:
            key = known(student, students, "student"), known(task, points, "task")
            score, earlier = score_in(cell, points[key[1]]), found.get(key, Adjustment())
            if None not in (score, earlier.score) and score != earlier.score:
                raise ValueError(f"an earlier line gives {student} another score for {task}")
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}") from None
        comments = " ".join(f"{earlier.comment} {comment}".split())
        found[key] = Adjustment(earlier.score if score is None else score, comments)
    return found
