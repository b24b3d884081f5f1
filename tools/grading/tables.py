"""Reading outputs, and comparing tables of lines with the right ones."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

from tools.grading.marking.forms import wrong_forms
from tools.grading.task import CheckFailed, require

Cells = tuple[str, ...]
Reading = Callable[[str], Cells]  # of a line, without what its assignment leaves free
Cause = Callable[[list[Cells], list[Cells]], str | None]  # a hint, from written and right lines
NEAR_MISS = 0.95  # the most that is earned with a line wrong
WRONG_FORMAT = 0.8  # what is left of a right line's marks in another format
COUNT = re.compile(r"(?<![\w.'\"-])\d{1,20}(?:\.\d*)?(?![\w'\"-])")


def ranked(counts: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def tabbed(rows: Iterable[Iterable[object]]) -> list[str]:
    return ["\t".join(map(str, row)) for row in rows]


def words(path: Path) -> list[str]:
    return [word for word in re.split("[ \t\n\r\f]", path.read_text("utf-8-sig")) if word]


def read(path: Path) -> str:
    """Return a file's text, or that of all the part files in a folder."""
    parts = [part for part in [path, *sorted(path.rglob("part-*"))] if part.is_file()]
    wanted = f"part-r-00000 in {path.name}" if path.is_dir() else path.name
    require(parts, f"there is no {wanted}", "write that file in the folder that is your output")
    return b"".join(part.read_bytes() for part in parts).decode("utf-8-sig", "replace")


def shown(line: str | None) -> str:
    r"""Quote a line for a message, with its tabs made visible.

    >>> shown("10\tthings"), shown(None)
    ('`10<TAB>things`', 'nothing')
    """
    if not line:
        return "nothing"
    return "`" + line.rstrip("\r")[:100].replace("\t", "<TAB>") + "`"


def whole_lines(path: Path) -> list[str]:
    """Return a stream's lines, less a last one that a kill cut short."""
    return [line.removesuffix("\r") for line in read(path).split("\n")[:-1]]


def loose(line: str, separator: str = "\t") -> Cells:
    """Return a line's cells, with numbers in one spelling."""
    cells = re.split(separator, line.strip(" \t\r"))
    for i in 0, -1:
        if re.fullmatch(r"\d{1,12}(\.\d*)?([eE][-+]?\d\d?)?|\.\d+", cells[i]):
            cells[i] = f"{float(cells[i]):.6f}".rstrip("0").rstrip(".")
    return tuple(cells)


def spaced(line: str) -> Cells:
    return loose(line, "[ \t]+")


def close(one: Cells | None, other: Cells | None) -> bool:
    """Return whether two lines differ only by the rounding of a last number."""
    if not (one and other and one[:-1] == other[:-1]):
        return False
    numbers = all(re.fullmatch(r"\d+(\.\d+)?", line[-1]) for line in (one, other))
    return one == other or (numbers and abs(Decimal(one[-1]) - Decimal(other[-1])) < 1.5e-6)


def same_lines(name: str, got: list[str], expected: list[str]) -> None:
    for number, (ours, right) in enumerate(zip_longest(got, expected), 1):
        message = f"{name}, line {number}: expected {shown(right)}, you wrote {shown(ours)}"
        require(ours == right, message)


def due(right: list[Cells], got: set[Cells], top: int | None, score: int) -> list[int]:
    """Return which of the right lines a list must have.

    At the cut, its own choice of ties holds.
    """
    if top is None or len(right) <= top:
        return list(range(len(right)))
    cut = right[top - 1][score]
    sure = [i for i in range(top) if right[i][score] != cut]
    ties = [i for i, line in enumerate(right) if line[score] == cut]
    return (sure + sorted(ties, key=lambda i: right[i] not in got))[:top]


def unmatched(
    right: list[Cells], wanted: list[int], got: list[Cells]
) -> tuple[list[int], list[int]]:
    """Return the places of the wanted lines that are missing, and of the extra ones."""
    written, missing = defaultdict(list), []
    for place, line in enumerate(got):
        written[line].append(place)
    for place in wanted:
        if written[right[place]]:
            written[right[place]].pop()
        else:
            missing.append(place)
    extra = sorted(place for places in written.values() for place in places)
    by_key = {got[place][:-1]: place for place in extra}
    rounded = {}
    for place in missing:
        twin = by_key.pop(right[place][:-1], None)
        if twin is not None and close(got[twin], right[place]):
            rounded[twin] = place
    missing = sorted(set(missing) - set(rounded.values()))
    return missing, [place for place in extra if place not in rounded]


def best_reading(lines: list[str], right: list[Cells], reading: Reading) -> Reading:
    """Return `reading`, unless more of the first lines are right in some other format."""
    known = set(right)
    by_key = {line[:-1]: line for line in right}

    def hits(candidate: Reading) -> int:
        read_lines = map(candidate, lines[:200])
        return sum(line in known or close(line, by_key.get(line[:-1])) for line in read_lines)

    def through(form: Callable[[str], list[str]]) -> Reading:
        return lambda line: reading("\t".join(cell.strip() for cell in form(line.strip())))

    if hits(reading) > len(lines[:200]) / 2:
        return reading
    best = max([reading, *map(through, wrong_forms())], key=hits)
    return best if hits(best) >= len(lines[:200]) / 20 else reading  # a few may fit by chance


def lines_in(path: Path, most: int) -> list[str]:
    """Return an output's filled lines. In place of part files, its folder's one file will do."""
    if path.name.startswith("part-"):
        files = list(path.parent.glob("[!._]*"))
        text = read(files[0] if len(files) == 1 else path.parent)
    else:
        text = read(path)
    count = text.count("\n")
    require(count <= most, f"{path.name} has {count} lines, far more than are right")
    return [line for line in text.split("\n") if line.strip()]


def first_difference(
    missing: list[tuple[Cells, str]], extra: list[tuple[Cells, str]], score: int
) -> str:
    """Describe the first wrong line. Each line comes as its cells and its text."""

    def subject(line: Cells) -> Cells:
        return line[1:] if score == 0 else line[:1] if line[0].isdigit() else line[:-1]

    if not missing:
        return f"This line is not due: {shown(extra[0][1])}"
    (cells, text), written = missing[0], {subject(line): text for line, text in extra}
    if subject(cells) in written:
        return f"We expected {shown(text)}, you wrote {shown(written[subject(cells)])}"
    how_many = "A line is missing:" if len(missing) == 1 else "Lines are missing, such as"
    return f"{how_many} {shown(text)}" + (f", and {shown(extra[0][1])} is not due" if extra else "")


def table(
    path: Path,
    expected: list[str],
    exact: bool,
    top: int | None = None,
    reading: Reading = loose,
    score: int = -1,
    is_allowed: Callable[[list[Cells]], bool] = lambda lines: False,
    cause: Cause = lambda got, right: None,
) -> str:
    """Compare a file with the right lines. Each right line earns its share.

    With `top`, ties in the cell `score` fall either way. `is_allowed` may accept lines that differ.
    """
    if exact:
        same_lines(path.name, read(path).split("\n"), [*expected[:top], ""])
        return f"{len(expected[:top])} lines right"
    lines = lines_in(path, 10 * len(expected) + 1000)
    right = list(map(reading, expected))
    own_reading = best_reading(lines, right, reading)
    got = list(map(own_reading, lines))
    wanted = due(right, set(got), top, score)
    missing, extra = unmatched(right, wanted, got)
    if (missing or extra) and is_allowed(got):
        missing, extra = [], []
    matched = len(wanted) - len(missing)
    share, faults, hint = 1.0, [], None
    if missing or extra:
        share = min(matched / max(len(wanted), len(got)), NEAR_MISS)
        lacking = [(right[place], expected[place]) for place in missing]
        difference = first_difference(lacking, [(got[i], lines[i]) for i in extra], score)
        faults.append(
            f"{matched} of {len(wanted)} lines are right, in {len(got)} lines. {difference}"
        )
        hint = cause(got, [right[place] for place in wanted]) if got else None
    if own_reading is not reading:
        meant = dict(zip(right, expected, strict=True))
        place = next((place for place, line in enumerate(got) if line in meant), 0)
        wanted_line = shown(meant.get(got[place], expected[0]))
        faults.append(f"wrong format: expected {wanted_line}, you wrote {shown(lines[place])}")
        share *= WRONG_FORMAT
        hint = hint if missing or extra else "the values are right; write them just as expected"
    if faults:
        raise CheckFailed(f"{path.name}: " + "; ".join(faults), share, hint=hint)
    return f"{len(wanted)} lines right"


def tables(
    folder: Path,
    expected: Mapping[str, list[str]],
    exact: bool,
    top: int | None = None,
    reading: Reading = loose,
) -> str:
    """Compare several files with their right lines. Each file earns an equal share."""
    files = expected.items()
    return all_of(
        [partial(table, folder / name, lines, exact, top, reading) for name, lines in files]
    )


def any_of(checks: Iterable[Callable[[], str]]) -> str:
    """Pass if one of these checks does, or else raise the fault that earns the most."""
    faults = []
    for check in checks:
        try:
            return check()
        except CheckFailed as fault:
            faults.append(fault)
    raise max(faults, key=lambda fault: fault.share)


def all_of(checks: Sequence[Callable[[], str]]) -> str:
    """Run a check of each file. Each file earns an equal share."""
    faults = []
    for check in checks:
        try:
            check()
        except CheckFailed as fault:
            faults.append((str(fault), fault.share, fault.hint))
    if faults:
        first, _, hint = faults[0]
        lost = sum(1 - share for _, share, _ in faults) / len(checks)
        raise CheckFailed(
            f"{len(faults)} of {len(checks)} files are wrong; {first}", 1 - lost, hint=hint
        )
    return f"{len(checks)} files right" if len(checks) > 1 else "right"


def names_in(line: str, count: str) -> set[str]:
    return set(re.findall(r"\w+", line.lower())) - {count}


def highest_first(path: Path, expected: list[str], column: int) -> str:
    """Check a top list's order, in any format. A list of invented names earns nothing."""
    lines = lines_in(path, 100_000)
    rows = [(line, counts[column]) for line in lines if (counts := COUNT.findall(line))]
    require(len(rows) > len(lines) / 2, f"{path.name} has no counts to be in order", "")
    names = {name for line in expected for name in names_in(line, line.split("\t")[column])}
    real = [line for line, count in rows if names & names_in(line, count)]
    require(len(real) > len(rows) / 2, f"{path.name} lists what is not in the input", "")
    for (above, more), (below, less) in pairwise(rows):
        require(float(more) >= float(less), f"{path.name} has {shown(above)} above {shown(below)}")
    return "highest first"
