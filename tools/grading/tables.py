"""Reading outputs, and comparing tables of lines with the right ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

from tools.grading.task import Wrong, require

Cells = tuple[str, ...]
Reading = Callable[[str], Cells]  # of a line, without what its assignment leaves free


def ranked(counts: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def tabbed(rows: Iterable[Iterable[object]]) -> list[str]:
    return ["\t".join(map(str, row)) for row in rows]


def words(path: Path) -> list[str]:
    return [word for word in re.split("[ \t\n\r\f]", path.read_text("utf-8-sig")) if word]


def read(path: Path) -> str:
    """A file's text, or that of all the parts in a folder such as saveAsTextFile writes."""
    parts = sorted(path.glob("part-*")) if path.is_dir() else [path]
    require(parts and all(part.is_file() for part in parts), f"there is no {path.name}")
    return b"".join(part.read_bytes() for part in parts).decode("utf-8-sig", "replace")


def whole_lines(path: Path) -> list[str]:
    """A stream's lines, less one that a kill cut short."""
    return [line.removesuffix("\r") for line in read(path).split("\n")[:-1]]


def cells(path: Path, separator: str = "\t") -> list[list[str]]:
    return [line.rstrip("\r").split(separator) for line in read(path).split("\n") if line.strip()]


def same_lines(name: str, got: Iterable[object], expected: Iterable[object]) -> None:
    for number, (ours, right) in enumerate(zip_longest(got, expected), 1):
        require(ours == right, f"{name}, line {number}: expected {right!r:.120}, got {ours!r:.120}")


def loose(line: str, separator: str = "\t") -> Cells:
    """A line's cells, less the spelling of numbers, which assignments leave free."""
    cells = re.split(separator, line.strip(" \t\r"))
    for i in 0, -1:
        if re.fullmatch(r"\d{1,12}(\.\d*)?([eE][-+]?\d\d?)?|\.\d+", cells[i]):
            cells[i] = f"{float(cells[i]):.6f}".rstrip("0").rstrip(".")
    return tuple(cells)


def spaced(line: str) -> Cells:
    return loose(line, "[ \t]+")


def close(one: Cells | None, other: Cells | None) -> bool:
    """Whether two lines differ only by the rounding of a last number."""
    if not (one and other and one[:-1] == other[:-1]):
        return False
    numbers = all(re.fullmatch(r"\d+(\.\d+)?", line[-1]) for line in (one, other))
    return one == other or (numbers and abs(Decimal(one[-1]) - Decimal(other[-1])) < 1.5e-6)


def table(
    path: Path,
    expected: list[str],
    exact: bool,
    top: int | None = None,
    reading: Reading = loose,
    score: int = -1,
) -> str:
    """Compare a file with its right lines. With `top`, ties in `score` fall either way."""
    name = path.name
    text = read(path.parent if name.startswith("part-") and not exact else path)
    if exact:
        same_lines(name, text.split("\n"), [*expected[:top], ""])
        return f"{len(expected[:top])} lines right"
    got = sorted(reading(line) for line in text.split("\n") if line.strip())
    right = [reading(line) for line in expected]
    if top is not None and len(right) > top:
        cut = right[top - 1][score]
        sure = [line for line in right[:top] if line[score] != cut]
        chosen = set(got)
        ties = sorted((line for line in right if line[score] == cut), key=lambda t: t not in chosen)
        right = (sure + ties)[:top]
    right.sort()
    if len(got) != len(right):
        odd = sorted(set(right) - set(got)) or sorted(Counter(got) - Counter(right))
        raise Wrong(
            f"{name} has {len(got)} lines, not {len(right)}; first at fault: {odd[0]!r:.120}"
        )
    same_lines(
        f"{name} (sorted)",
        [r if close(g, r) else g for g, r in zip(got, right, strict=True)],
        right,
    )
    return f"{len(right)} lines right"


def tables(
    folder: Path,
    expected: Mapping[str, list[str]],
    exact: bool,
    top: int | None = None,
    reading: Reading = loose,
) -> str:
    """Each file that is right earns its share."""
    faults = []
    for name, lines in expected.items():
        try:
            table(folder / name, lines, exact, top, reading)
        except Wrong as fault:
            faults.append(fault)
    if faults:
        complaint = f"{len(faults)} of {len(expected)} files are wrong; {faults[0]}"
        raise Wrong(complaint, 1 - len(faults) / len(expected))
    return f"{len(expected)} files right" if len(expected) > 1 else "right"


def highest_first(path: Path, column: int) -> str:
    """A top list's order. Ties may stand in any."""
    rows = [row for line in read(path).split("\n") if (row := line.split())]
    require(rows, f"{path.name} is empty")
    for row in rows:
        require(re.fullmatch(r"\d+(\.\d*)?", row[column]), f"no count in {' '.join(row)!r:.80}")
    for above, below in pairwise(rows):
        complaint = f"{path.name} has {' '.join(above)!r:.80} above {' '.join(below)!r:.80}"
        require(float(above[column]) >= float(below[column]), complaint)
    return "highest first"
