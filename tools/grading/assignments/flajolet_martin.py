"""task2.py: distinct cities in a sliding window."""

import json
import re
import statistics
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import dropwhile, pairwise
from pathlib import Path
from random import Random
from typing import NamedTuple

from tools.grading.tables import read, shown
from tools.grading.task import (
    USES_STREAMING,
    Check,
    CheckFailed,
    Input,
    Overloaded,
    Run,
    Stream,
    Task,
    names_a_hash,
    require,
    require_in_time,
)
from tools.inputs import synthetic
from tools.stream_server import read_lines

SLIDE, WINDOW = 10, 30  # seconds
MILLISECONDS = 100  # as in the handout
ENOUGH_CITIES = 100  # in a window, to tell an estimate from a count
EDGE = 2.5  # seconds for which Spark's receiver may hold a line
ROW_HINT = "write TIME,TRUTH,ESTIMATE for each window"
TOO_HIGH_HINT = "R counts the zeros at the end of a hash; look for hashes that are 0, or padded"
TOO_LOW_HINT = "the estimate is 2^R, not R; or look for a range of hashes that is too small"
TRUTH, ESTIMATE = r"(\d{1,15})(?:\.0)?", r"(\d{1,30}(?:\.\d*)?)"
ROW = re.compile(rf"([^,]*), *{TRUTH}, *{ESTIMATE} *")
# Rows in other formats: with brackets, further columns, other separators, or only spaces.
LOOSE_ROWS = [
    re.compile(r"[(\[]?\w+\.datetime(\(.*?\)), " + rf"{TRUTH}, {ESTIMATE}\b.*"),
    re.compile(rf"\W*(.*?\d.*?)\W*[,;|\t]\W*{TRUTH}\W*[,;|\t]\W*{ESTIMATE}\b.*"),
    re.compile(rf"(.*?\d:\d\d\S*) +{TRUTH} +{ESTIMATE}\b.*"),
]
HEADER = re.compile(r"Time, *Gr?ound Truth, *Estimation *", re.IGNORECASE)


class Row(NamedTuple):
    stamp: str
    truth: int
    estimate: float


def stream_cities(seed: int) -> Iterator[str]:
    """Yield many cities for 12 s and then two for 38 s, so that the truth rises and falls."""
    rng = Random(seed)
    cities = synthetic.city_names(rng, 860)
    for _ in range(15):
        crowd = rng.sample(cities, 12_000 // MILLISECONDS)
        yield from crowd + rng.choices(crowd[:2], k=38_000 // MILLISECONDS)


def stream_lines(seed: int) -> Iterator[str]:
    rng = Random(seed)
    return (synthetic.business(rng, city) for city in stream_cities(seed))


def uncut_lines(path: Path) -> list[str]:
    """Return the filled lines, less a last one that a kill cut short."""
    *lines, last = read(path).replace("\r\n", "\n").split("\n")
    return list(filter(str.strip, [*lines, last] if parse_row(last) else lines))


def parse_row(line: str) -> Row | None:
    for pattern in [ROW, *LOOSE_ROWS] if len(line) < 200 else []:
        if row := pattern.fullmatch(line):
            return Row(row[1].strip(), int(row[2]), float(row[3]))
    return None


def rows_in(path: Path) -> list[Row]:
    """Return the rows in any format, less the empty windows before the receiver has connected."""
    rows = list(filter(None, map(parse_row, uncut_lines(path))))
    require_in_time(rows, "there is no row", ROW_HINT)
    return list(dropwhile(lambda row: not row.truth, rows)) or rows


def follows_the_stream(run: Run) -> str:
    """Raise CheckFailed if no number ever changes, although the stream's cities came and went."""
    rows = (
        list(filter(None, map(parse_row, uncut_lines(run.output)))) if run.output.exists() else []
    )
    is_constant = len(rows) > 3 and len({(row.truth, row.estimate) for row in rows}) == 1
    if is_constant and not run.task.files and not run.exact:
        raise Overloaded("every row has the same numbers, so they are not the stream's")
    return "its numbers are not constants"


def seconds_of(row: Row) -> float:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(row.stamp).timestamp()
    raise CheckFailed(f"the time {shown(row.stamp)} is not like 2019-04-04 18:03:20", hint=ROW_HINT)


def well_formed(run: Run) -> str:
    rows, (header, *lines) = rows_in(run.output), uncut_lines(run.output)
    require(HEADER.fullmatch(header), f"the header is {shown(header)}")
    for line in lines:
        message = f"expected the likes of `2019-04-04 18:03:20,24,26`, you wrote {shown(line)}"
        require(ROW.fullmatch(line), message, ROW_HINT)
    return f"a header and {len(list(map(seconds_of, rows)))} rows"


def on_time(run: Run) -> str:
    """Check the number of rows and their gaps. A time in another format costs nothing here."""
    rows, gaps = rows_in(run.output), []
    with suppress(CheckFailed):
        gaps = [round(seconds_of(later) - seconds_of(row)) for row, later in pairwise(rows)]
    slack = 0 if run.exact else run.task.thresholds["seconds_off"] * run.time_scale
    due = int(run.seconds / run.time_scale - SLIDE) // SLIDE  # a slow machine gets a longer run
    said = f"{len(rows)} rows in {run.seconds:.0f} s, {gaps[:8]} s apart"
    if len(rows) < due or any(gap > SLIDE + slack for gap in gaps):
        raise Overloaded(f"rows are late: {said}; {due} are due, {SLIDE} ± {slack:g} s apart")
    steady = all(gap >= SLIDE - slack for gap in gaps) and len(rows) <= run.seconds / SLIDE + 2
    message = f"rows come too often: {said}; they should be {SLIDE} ± {slack:g} s apart"
    require_in_time(steady, message)  # late rows come in a burst
    return f"{len(rows)} rows, {SLIDE} s apart"


def truth_as_sent(run: Run) -> str:
    """Check the ground truth. Rows are matched by their times or, if late, by their order."""
    rows, times = rows_in(run.output), [when for when, _ in run.sent]
    city = {line: json.loads(line).get("city") for line in {line for _, line in run.sent}}
    cities = [city[line] for _, line in run.sent]
    edge = (1 if run.exact else EDGE) * run.time_scale

    def fitting(end: float) -> range:
        sure = set(cities[bisect(times, end - WINDOW) : bisect(times, end - edge)])
        possible = set(cities[bisect(times, end - WINDOW - edge) : bisect(times, end)])
        return range(len(sure - {None, ""}), len(possible) + 1)

    def misfits(ends: list[float]) -> list[tuple[Row, float]]:
        pairs = zip(rows, ends, strict=True)
        return [(row, end) for row, end in pairs if row.truth not in fitting(end)]

    schedules = []
    with suppress(CheckFailed):
        delays = [half / 2 for half in range(-2, 1 if run.exact else 2 * SLIDE)]
        schedules = [[seconds_of(row) - delay for row in rows] for delay in delays]
    if not (run.exact and schedules):
        firsts = [times[0] + half / 2 for half in range(2 * (WINDOW + 2 * SLIDE))]
        schedules += [[first + SLIDE * i for i in range(len(rows))] for first in firsts]
    require_in_time(sum(row.truth > 0 for row in rows) > 1, "fewer than two windows have cities")
    if any(not misfits(ends) for ends in schedules):
        return "as sent"
    row, end = min(map(misfits, schedules), key=len)[0]
    right = fitting(end)
    raise Overloaded(f"at {row.stamp} it is {row.truth}, but {right[0]} to {right[-1]} were sent")


def estimate_follows(run: Run) -> str:
    """Check the estimate. It fails only if it is far off in every large window.

    The textbook's 2^R is 2 or 3 times too high, far more where one hash is lucky, and too low
    if its hashes have few bits.
    """
    rows = sorted((row for row in rows_in(run.output) if row.truth), key=lambda row: row.truth)
    require_in_time(len(rows) > 1, "fewer than two windows have cities")
    most, factor = rows[-1].truth, rows[-1].estimate / rows[-1].truth
    rounding = 1 if abs(factor - 1) > 0.05 else 0  # a good sketch comes within 1 by chance
    is_multiple = all(abs(row.estimate - factor * row.truth) <= rounding for row in rows)
    if (
        is_multiple
        and rows[-2].truth >= ENOUGH_CITIES / 2
        and (factor == 1 or rows[0].truth < most * 0.9)
    ):
        relation = "equals" if factor == 1 else f"is {factor:.3g} times"
        run.flags.append(f"every estimate {relation} the truth")
    if not names_a_hash(run):
        run.flags.append("it names no hash function; is its estimate a sketch?")
    ratios = [row.estimate / row.truth for row in rows if row.truth >= most / 10]
    ratio, limits = statistics.median(ratios), run.task.thresholds
    over, under = (1.05, 1.05) if run.exact else (limits["times_too_high"], limits["times_too_low"])
    fullest = [row.estimate / row.truth for row in rows if row.truth >= 0.75 * most]
    low, high = (ratio, ratio) if run.exact else (min(ratios), max(fullest))
    require(
        low <= over and high >= 1 / under,
        f"the estimate is {ratio:.2g} times the truth, as in {rows[-1].estimate:g} for {most}; "
        f"the limits are 1/{under:g} and {over:g}",
        TOO_HIGH_HINT if ratio > 1 else TOO_LOW_HINT,
    )
    peak = max(row.estimate for row in rows)
    for row in rows:
        require(
            row.truth > most / 20 or row.estimate <= peak / 1.5,
            f"the estimate does not follow the truth: {row.estimate:g} for {row.truth} cities, "
            f"and at most {peak:g} for up to {most}",
        )
    return f"{ratio:.2f} times the truth"


def too_few_cities(run: Run) -> str:
    sent = read_lines(run.inputs["stream"])[: int(run.task.time_limit * 1000 / MILLISECONDS)]
    count = len({json.loads(line).get("city") for line in sent})
    warning = f"{count} cities are too few to show a poor estimate; that takes {ENOUGH_CITIES}"
    return warning if count < ENOUGH_CITIES else ""


PLACE = 2
TASKS = [
    Task(
        "task2",
        "task2.py",
        "{port} {output}",
        {"stream": Input("yelp/first.json", stream_lines)},
        "task2.csv",
        [
            USES_STREAMING,
            Check("uses the stream", 0, follows_the_stream, "count the cities of each window"),
            Check("format", 2, well_formed, "start with the line Time,Ground Truth,Estimation"),
            Check("timing", 3, on_time, "write one row every 10 s, and run few Spark jobs for it"),
            Check("ground truth", 5, truth_as_sent, "count the distinct cities of the last 30 s"),
            Check(
                "estimate",
                5,
                estimate_follows,
                "work out each window's estimate from that window's cities alone",
            ),
        ],
        points=15,
        weakness=too_few_cities,
        stream=Stream(MILLISECONDS, MILLISECONDS, ["--duration", "30"]),
        thresholds={"seconds_off": 4, "times_too_high": 16, "times_too_low": 8},
        time_limit=55,
        writes="The header `Time,Ground Truth,Estimation`, and then a row like "
        "`2019-04-04 18:03:20,24,26` every 10 s, until it is stopped",
    )
]
