"""The common mistakes that an output shows. Each function returns a hint, or None."""

import re

from tools.grading.tables import Cells


def amount(cell: str) -> float:
    return float(cell) if re.fullmatch(r"\d{1,15}(\.\d*)?", cell) else 0


def ratio_of_totals(got: list[Cells], right: list[Cells]) -> float:
    written, due = (sum(amount(line[-1]) for line in lines) for lines in (got, right))
    return written / (due or 1)


def has(pattern: str, lines: list[Cells]) -> bool:
    return any(re.search(pattern, cell) for line in lines for cell in line)


def split_wrongly(got: list[Cells], right: list[Cells]) -> str | None:
    """Name a mistake in splitting a text, from lines that hold words or initials."""
    if any(len(line) == 1 or "" in line or "''" in line for line in got) and has(r"\D", got):
        return 'an empty word is counted: split(" ") gives those, and split() does not'
    if has("[A-Z]", right) and has("[a-z]", got) and not has("[A-Z]", got):
        return "your output has no capitals: keep the case of each word"
    if has(r"\D[.,;]$", right) and has("[a-z]", got) and not has(r"\D[.,;]$", got):
        return "your output has no punctuation: it is part of a word"
    return None
