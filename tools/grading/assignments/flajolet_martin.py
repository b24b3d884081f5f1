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
from tools.grading.task import USES_STREAMING, Check, Input, Run, Stream, Task, Wrong, require
from tools.inputs import synthetic
from tools.stream_server import read_lines

SLIDE, WINDOW = 10, 30  # seconds
MILLISECONDS = 20
EDGE = 2.5  # seconds for which Spark's receiver may hold a line
ROW_HINT = "write and flush TIME,TRUTH,ESTIMATE for each window"
ROW = re.compile(r"(.*), *(\d{1,15})(?:\.0)?, *(\d{1,30}(?:\.\d*)?) *")
HEADER = re.compile(r"Time, *Gr?ound Truth, *Estimation *", re.IGNORECASE)


class Row(NamedTuple):
    stamp: str
    truth: int
    estimate: float


def stream_cities(seed: int) -> Iterator[str]:
    """A crowd for 12 s and then a few for 38 s, so that the truth rises, and falls again."""
    chance = Random(seed)
    cities = synthetic.city_names(chance, 860)
    for _ in range(15):
        crowd = chance.sample(cities, 12_000 // MILLISECONDS)
        yield from crowd + chance.choices(crowd[:5], k=38_000 // MILLISECONDS)


def stream_lines(seed: int) -> Iterator[str]:
    chance = Random(seed)
    return (synthetic.business(chance, city) for city in stream_cities(seed))


def rows_in(path: Path) -> list[Row]:
    """Without the empty windows that end before a slow receiver has connected."""
    *lines, last = read(path).replace("\r\n", "\n").split("\n")
    if ROW.fullmatch(last):  # some write the newline before a row; a kill may also cut one short
        lines.append(last)
    rows = []
    for line in filter(str.strip, lines):
        if row := ROW.fullmatch(line):
            rows.append(Row(row[1].strip(), int(row[2]), float(row[3])))
        else:
            complaint = (
                f"expected the likes of `2019-04-04 18:03:20,24,26`, you wrote {shown(line)}"
            )
            require(not rows and not line[0].isdigit(), complaint, ROW_HINT)
    require(rows, "there is no row", ROW_HINT)
    return list(dropwhile(lambda row: not row.truth, rows)) or rows


def seconds_of(row: Row) -> float:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(row.stamp).timestamp()
    raise Wrong(f"the time {shown(row.stamp)} is not like 2019-04-04 18:03:20", hint=ROW_HINT)


def well_formed(run: Run) -> str:
    header = read(run.output).partition("\n")[0].removesuffix("\r")
    require(HEADER.fullmatch(header), f"the header is {shown(header)}")
    return f"a header and {len(list(map(seconds_of, rows_in(run.output))))} rows"


def on_time(run: Run) -> str:
    """A longer run gives a slow machine more time for the same rows."""
    rows = rows_in(run.output)
    gaps = [round(seconds_of(later) - seconds_of(row)) for row, later in pairwise(rows)]
    slack = 0 if run.exact else run.task.thresholds["seconds_off"] * run.time_scale
    due = int(run.seconds / run.time_scale - SLIDE) // SLIDE
    said = f"{len(rows)} rows in {run.seconds:.0f} s, {gaps[:8]} s apart"
    if len(rows) < due or any(gap > SLIDE + slack for gap in gaps):
        raise Wrong(f"rows are late: {said}; {due} are due, {SLIDE} ± {slack:g} s apart")
    steady = all(gap >= SLIDE - slack for gap in gaps) and len(rows) <= run.seconds / SLIDE + 2
    require(steady, f"rows come too often: {said}; they should be {SLIDE} ± {slack:g} s apart")
    return f"{len(rows)} rows, {SLIDE} s apart"


def truth_as_sent(run: Run) -> str:
    """Rows fit the stream by their stamps or, if those are late, as one slide after another."""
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
    with suppress(Wrong):
        delays = [half / 2 for half in range(-2, 1 if run.exact else 2 * SLIDE)]
        schedules = [[seconds_of(row) - delay for row in rows] for delay in delays]
    if not (run.exact and schedules):
        firsts = [times[0] + half / 2 for half in range(2 * (WINDOW + 2 * SLIDE))]
        schedules += [[first + SLIDE * i for i in range(len(rows))] for first in firsts]
    require(sum(row.truth > 0 for row in rows) > 1, "fewer than two windows have cities")
    if any(not misfits(ends) for ends in schedules):
        return "as sent"
    row, end = min(map(misfits, schedules), key=len)[0]
    right = fitting(end)
    raise Wrong(f"at {row.stamp} it is {row.truth}, but {right[0]} to {right[-1]} were sent")


def estimate_follows(run: Run) -> str:
    """An estimate is too high or too low only if it is so in every large window.

    The textbook's 2^R is 2 or 3 times too high, far more where one hash is lucky, and too low in
    the largest windows if its hashes have few bits.
    """
    rows = sorted((row for row in rows_in(run.output) if row.truth), key=lambda row: row.truth)
    require(len(rows) > 1, "fewer than two windows have cities")
    if rows[-2].truth >= 200 and all(row.estimate == row.truth for row in rows):
        run.flags.append("every estimate equals the truth")
    most = rows[-1].truth
    ratios = [row.estimate / row.truth for row in rows if row.truth >= most / 10]
    ratio, limits = statistics.median(ratios), run.task.thresholds
    over, under = (1.05, 1.05) if run.exact else (limits["times_too_high"], limits["times_too_low"])
    low, high = (ratio, ratio) if run.exact else (min(ratios), max(ratios))
    require(
        low <= over and high >= 1 / under,
        f"the estimate is {ratio:.2g} times the truth, as in {rows[-1].estimate:g} for {most}; "
        f"the limits are 1/{under:g} and {over:g}",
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
    return f"{count} cities are too few to show a poor estimate; that takes 200" * (count < 200)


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
            Check("format", 2, well_formed, "start with the line Time,Ground Truth,Estimation"),
            Check("timing", 3, on_time, "slide by 10 s, flush each row, and run few jobs for it"),
            Check("ground truth", 5, truth_as_sent, "count the distinct cities of the last 30 s"),
            Check(
                "estimate",
                5,
                estimate_follows,
                "start each window afresh; average 2^R in groups, and take the groups' median",
            ),
        ],
        points=15,
        weakness=too_few_cities,
        stream=Stream(MILLISECONDS, 100, ["--duration", "30"]),
        thresholds={"seconds_off": 4, "times_too_high": 16, "times_too_low": 8},
        time_limit=55,
    )
]
