"""Judges a script's output. A check returns what it measured, or raises Wrong."""

import ast
import json
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import pairwise, zip_longest
from pathlib import Path

from tools.grading import oracles

# The courses published no thresholds. These are ours.
MAX_FALSE_POSITIVES = 0.05
MAX_ESTIMATE_FACTOR = 3  # the textbook's 2^R is usually within this
SLIDE, WINDOW = 10, 30  # seconds
RESERVOIR = 100

Sent = Sequence[tuple[float, bytes]]  # when the stream server sent each line
Cities = Sequence[str | None]  # one for each row
TagBlock = list[tuple[str, int]]


class Wrong(Exception):
    """An output is not right; the message says how."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Wrong(complaint)


def read(path: Path) -> str:
    """A file's text, or that of all the parts in a folder such as saveAsTextFile writes."""
    parts = sorted(path.glob("part-*")) if path.is_dir() else [path]
    require(parts and all(part.is_file() for part in parts), f"there is no {path.name}")
    return b"".join(part.read_bytes() for part in parts).decode("utf-8", "replace")


def whole_lines(path: Path) -> list[str]:
    """A stream's lines, less one that a kill cut short."""
    return [line.removesuffix("\r") for line in read(path).split("\n")[:-1]]


def no_dataframes(script: Path) -> None:
    try:
        nodes = list(ast.walk(ast.parse(script.read_bytes())))
    except (SyntaxError, ValueError) as error:
        raise Wrong(f"{script.name} is not valid Python: {error}") from error
    for node in nodes:
        names = []
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [module + alias.name for alias in node.names]
        elif isinstance(node, ast.Name | ast.Attribute):
            names = [ast.unparse(node)]
        for name in names:
            require(
                not re.search(r"^pyspark\.(sql|pandas)\b|\b(SparkSession|SQLContext|toDF)$", name),
                f"uses DataFrames: {name} on line {getattr(node, 'lineno', 0)}",
            )


# ---- Batch outputs ----


def same_lines(name: str, got: Iterable[object], expected: Iterable[object]) -> None:
    for number, (ours, right) in enumerate(zip_longest(got, expected), 1):
        require(ours == right, f"{name}, line {number}: expected {right!r:.120}, got {ours!r:.120}")


def loose(line: str, name: str) -> tuple[str, ...]:
    """A line's cells, less what assignments leave free: spellings, and the order of ties."""
    cells = re.split("[ \t]+" if name.startswith("part-") else "\t", line.strip(" \t\r"))
    for i in 0, -1:
        if re.fullmatch(r"\d{1,12}(\.\d*)?([eE][-+]?\d\d?)?|\.\d+", cells[i]):
            cells[i] = f"{float(cells[i]):.6f}".rstrip("0").rstrip(".")
    if "winery" in name:
        cells[0] = cells[0].lower()
    return (cells[0], *sorted(cells[1:-1]), cells[-1]) if "together" in name else tuple(cells)


def close(one: tuple[str, ...] | None, other: tuple[str, ...] | None) -> bool:
    """Whether two lines differ only by the rounding of a last number."""
    if not (one and other and one[:-1] == other[:-1]):
        return False
    numbers = all(re.fullmatch(r"\d+(\.\d+)?", line[-1]) for line in (one, other))
    return one == other or (numbers and abs(Decimal(one[-1]) - Decimal(other[-1])) < 1.5e-6)


def table(path: Path, expected: list[str], exact: bool, top: int | None = None) -> int:
    """Compare a file with its right lines. With `top`, ties at the cut may fall either way."""
    name = path.name
    text = read(path.parent if name.startswith("part-") and not exact else path)
    if exact:
        same_lines(name, text.split("\n"), [*expected[:top], ""])
        return len(expected[:top])
    got = sorted(loose(line, name) for line in text.split("\n") if line.strip())
    right = [loose(line, name) for line in expected]
    if top is not None and len(right) > top:
        score = 0 if name.startswith("part-") else -1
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
    return len(right)


def tables(folder: Path, expected: oracles.Files, exact: bool) -> str:
    count = sum(
        table(folder / name, lines, exact, 10 if name.startswith("top_") else None)
        for name, lines in expected.items()
    )
    return f"{count} lines right" + (f" in {len(expected)} files" if len(expected) > 1 else "")


def bloom_rates(path: Path, first: Cities, second: Cities) -> tuple[float, float]:
    """The false positive and negative rates, by city: a few cities hold most of the rows."""
    guesses, seen = read(path).split(), set(first) - {None}
    require(set(guesses) <= {"0", "1"}, "a prediction is neither 0 nor 1")
    require(len(guesses) == len(second), f"{len(guesses)} predictions for {len(second)} rows")
    pairs = set(zip(second, guesses, strict=True))
    wrong = {city for city, guess in pairs if (city in seen) != (guess == "1")}
    return (
        len(wrong - seen) / max(len(set(second) - seen), 1),
        len(wrong & seen) / max(len(set(second) & seen), 1),
    )


def bloom(path: Path, first: Cities, second: Cities, exact: bool = False) -> str:
    positives, negatives = bloom_rates(path, first, second)
    rates = f"false positives {positives:.2%}, false negatives {negatives:.2%}"
    require(positives <= (0 if exact else MAX_FALSE_POSITIVES) and negatives == 0, rates)
    return rates


# ---- Streams ----


def window_rows(path: Path) -> list[tuple[float, int, float]]:
    header, *lines = whole_lines(path) or [""]
    require(
        re.fullmatch("Time, ?Gr?ound Truth, ?Estimation", header), f"the header is {header!r:.80}"
    )
    rows = []
    for line in lines:
        try:
            when, truth, estimate = line.split(",")
            rows.append(
                (datetime.fromisoformat(when).timestamp(), round(float(truth)), float(estimate))
            )
        except (ValueError, OverflowError) as error:
            raise Wrong(f"not a row: {line!r:.80}") from error
    return rows


def windows(path: Path, sent: Sent, least_rows: int, exact: bool = False, slack: float = 1) -> str:
    """A window's edges may be `slack` seconds off. Others may stamp a row as they write it."""
    rows = window_rows(path)
    require(len(rows) >= least_rows, f"{len(rows)} rows, not {least_rows} or more")
    gaps = [round(later[0] - row[0]) for row, later in pairwise(rows)]
    steady = all(abs(gap - SLIDE) <= (0 if exact else 4 * slack) for gap in gaps)
    require(steady, f"rows should be {SLIDE} s apart, not {gaps[:12]}")
    city = {line: json.loads(line)["city"] for line in {line for _, line in sent}}

    def distinct(start: float, end: float) -> int:
        return len({city[line] for when, line in sent if start < when <= end})

    def fits(truth: int, end: float) -> bool:
        return distinct(end - WINDOW, end - slack) <= truth <= distinct(end - WINDOW - slack, end)

    delays = [step * slack / 2 for step in range(-2, 1 if exact else 2 * SLIDE + 1)]
    for stamp, truth, _ in rows:
        require(
            any(fits(truth, stamp - delay) for delay in delays),
            f"the ground truth at {datetime.fromtimestamp(stamp):%X} is {truth}, but the window "
            f"was sent {distinct(stamp - WINDOW, stamp)} cities",
        )
    error = estimates([(truth, guess) for _, truth, guess in rows], exact)
    return f"{len(rows)} rows, {SLIDE} s apart; truth as sent; estimate {error:.1%} off on average"


def estimates(pairs: list[tuple[int, float]], exact: bool) -> float:
    """The mean relative error of estimates that follow the truth."""
    (least, low), (most, high) = min(pairs), max(pairs)
    require(most, "every window is empty")
    ratios = [max(guess, 1) / max(truth, 1) for truth, guess in pairs]
    factor = math.exp(statistics.fmean(abs(math.log(ratio)) for ratio in ratios))
    limit = 1.05 if exact else MAX_ESTIMATE_FACTOR
    require(factor <= limit, f"the estimate is off by a factor of {factor:.2f} on average")
    require(most < 8 * least or high >= 2 * low, "the estimate does not rise with the truth")
    return statistics.fmean(abs(ratio - 1) for ratio in ratios)


def tag_blocks(path: Path) -> list[TagBlock]:
    blocks: list[TagBlock] = []
    lines = whole_lines(path)
    while lines and lines[-1]:  # a block that a kill cut short
        lines.pop()
    for line in filter(None, lines):
        if heading := re.fullmatch(
            r"The number of tweets with tags from the beginning: ?(\d+)", line
        ):
            require(
                int(heading[1]) == len(blocks) + 1, f"block {len(blocks) + 1} says {heading[1]}"
            )
            blocks.append([])
        elif blocks and (entry := re.fullmatch(r"(\S+) ?: ?(\d+)", line)):
            blocks[-1].append((entry[1], int(entry[2])))
        else:
            raise Wrong(f"not a line of a block: {line!r:.80}")
    return blocks


def tags_sent(sent: Sent) -> list[list[str]]:
    facts = {line: oracles.tweet_facts(json.loads(line)) for line in {line for _, line in sent}}
    return [fact["tags"] for _, line in sent if (fact := facts[line]) and fact["tags"]]


def reservoir(path: Path, sent: Sent, least_blocks: int) -> str:
    blocks, tweets = tag_blocks(path), tags_sent(sent)
    require(
        max(least_blocks, 1) <= len(blocks) <= len(tweets),
        f"{len(blocks)} blocks for {len(tweets)} tagged tweets sent",
    )
    seen: Counter[str] = Counter()
    total, sampled = 0, []
    for number, (block, tags) in enumerate(zip(blocks, tweets, strict=False), 1):
        seen.update(tags)
        total += len(tags)
        require(block and block == oracles.ranked(dict(block)), f"block {number} is not ranked")
        require(len({count for _, count in block}) <= 3, f"block {number} has over 3 frequencies")
        require(
            sum(count for _, count in block) <= RESERVOIR and all(seen[t] >= n for t, n in block),
            f"block {number} is not from a sample of {RESERVOIR} of the tags sent",
        )
        if total <= RESERVOIR:  # nothing has been dropped yet, so there is one right answer
            top = sorted(set(seen.values()))[-3:]
            same_lines(f"block {number}", block, [i for i in oracles.ranked(seen) if i[1] in top])
        else:
            whole = len({n for _, n in block}) == 3 or sum(n for _, n in block) == RESERVOIR
            require(whole, f"block {number} leaves out some of the three highest frequencies")
            sampled.append(block)
    require(
        len(sampled) < 100 or any(block != sampled[0] for block in sampled),
        "the sample never changes once it is full",
    )
    return f"{len(blocks)} blocks in sequence, ranked, from the {total} tags sent"
