"""task1.py: a Bloom filter over cities."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from random import Random

from tools.grading.tables import read, shown
from tools.grading.task import USES_SPARK, Check, CheckFailed, Input, Run, Task, require
from tools.inputs import synthetic

ROWS, SEEN = 94_000, 860  # as in the course's files
UNSEEN = 10_000  # so many that a filter's measured rate is nearly its true one
HASHING = re.compile("hash|hex|crc|digest|mmh|murmur|md5|sha\\d|bytes|^ord$", re.IGNORECASE)
FILTER_HINT = "predict 1 if all of a city's bits are set, and keep most of the array's bits at 0"
FORMAT_HINT = "write a 0 or a 1 for each row of the second file, with spaces between them"


def seen_cities(rng: Random) -> list[str]:
    """Return exactly as many cities as the course's file has. A script may rely on that number."""
    return list(dict.fromkeys(synthetic.city_names(rng, 2 * SEEN)))[:SEEN]


def first_lines(seed: int) -> Iterator[str]:
    rng = Random(seed)
    seen = seen_cities(rng)
    rows = seen + synthetic.skewed(rng, seen, 1.3)(ROWS - SEEN)
    return (synthetic.business(rng, city) for city in rng.sample(rows, ROWS))


def city_rows(seed: int) -> list[str]:
    """Return the second file's cities: those of the first, and many others."""
    rng = Random(seed)
    seen = seen_cities(rng)
    rows = synthetic.city_names(rng, UNSEEN)
    rows += synthetic.skewed(rng, seen, 1.3)(ROWS - UNSEEN)
    return rng.sample(rows, ROWS)


def second_lines(seed: int) -> Iterator[str]:
    rng = Random(seed + 1)
    return (synthetic.business(rng, city) for city in city_rows(seed))


def cities(path: Path) -> list[str | None]:
    return [json.loads(line).get("city") for line in path.read_bytes().splitlines() if line.strip()]


def oracle(first: Path, second: Path) -> tuple[set[str | None], list[str | None]]:
    return set(cities(first)), cities(second)


def guesses(run: Run) -> list[str]:
    """Return the predictions, whatever separates them. True and False count as 1 and 0."""
    text = read(run.output).replace("True", "1").replace("False", "0")
    if other := re.search(r"[^\W01]", text):
        near = shown(text[max(other.start() - 10, 0) : other.end() + 20].strip())
        raise CheckFailed(f"a prediction is neither 0 nor 1: {near}", hint=FORMAT_HINT)
    found, rows = re.findall("[01]", text), len(run.answer[1])
    require(len(found) == rows, f"{len(found)} predictions for {rows} rows", FORMAT_HINT)
    return found


def well_formed(run: Run) -> str:
    require_a_filter(run)
    text = read(run.output)
    message = f"expected the likes of `1 0 0 1`, you wrote {shown(' '.join(text[:30].split()))}"
    require(not re.search(r"[^01\s]|[01]{2}", text), message)
    return f"{len(guesses(run))} predictions"


def mistakes(run: Run, was_seen: bool) -> tuple[float, list[str]]:
    """Return the rate of wrong predictions among seen or unseen cities, and those cities.

    Rates are by city, as a few cities hold most rows. Readings differ on "", so it is left out.
    """
    seen, rows = run.answer
    pairs = {pair for pair in zip(rows, guesses(run), strict=True) if pair[0]}
    pairs = {(city, guess) for city, guess in pairs if (city in seen) == was_seen}
    wrong = sorted({city for city, guess in pairs if (guess == "1") != was_seen})
    return len(wrong) / max(len({city for city, _ in pairs}), 1), wrong


def require_a_filter(run: Run) -> None:
    chance_level = mistakes(run, True)[0] + mistakes(run, False)[0] > 0.9
    require(not chance_level, "the predictions do not tell seen cities from others", FILTER_HINT)


def no_false_negatives(run: Run) -> str:
    require_a_filter(run)
    _, wrong = mistakes(run, was_seen=True)
    if wrong:
        raise CheckFailed(
            f"{len(wrong)} seen cities get 0, such as {wrong[0]!r}; the limit is none"
        )
    return "none"


def few_false_positives(run: Run) -> str:
    """Check the rate. Marks fall evenly past the limit, so that no seed tips a filter over."""
    require_a_filter(run)
    rate, wrong = mistakes(run, was_seen=False)
    limit = 0 if run.exact else run.task.thresholds["false_positives"]
    worst = run.task.thresholds["false_positives_for_nothing"]
    if not wrong and run.names and not any(map(HASHING.search, run.names)):
        run.flags.append("it has no false positive and names no hash function; is it a set?")
    if rate > limit:
        raise CheckFailed(
            f"{rate:.2%} of unseen cities get 1, such as {wrong[0]!r}; the limit is {limit:.2%}",
            (worst - rate) / (worst - limit) if rate < worst else 0,
        )
    return f"{rate:.2%}"


def too_few_cities(run: Run) -> str:
    """Return a warning if the limit allows under 20 mistakes, as luck would then decide."""
    (seen, rows), limit = run.answer, run.task.thresholds["false_positives"]
    unseen, needed = len(set(rows) - seen - {None, ""}), math.ceil(20 / limit)
    said = f"{unseen} unseen cities are too few to judge a limit of {limit:.2%} false positives"
    return f"{said}; that takes about {needed}" if unseen < needed else ""


PLACE = 1
TASKS = [
    Task(
        "task1",
        "task1.py",
        "{first} {second} {output}",
        {
            "first": Input("yelp/first.json", first_lines),
            "second": Input("yelp/second.json", second_lines),
        },
        "task1.txt",
        [
            USES_SPARK,
            Check("format", 2, well_formed, FORMAT_HINT),
            Check(
                "false negatives",
                6,
                no_false_negatives,
                "add and look up with the same hash functions, and keep the rows in order",
            ),
            Check(
                "false positives",
                7,
                few_false_positives,
                "use about 10 bits for each city, and hash functions that see the whole name",
            ),
        ],
        points=15,
        oracle=oracle,
        weakness=too_few_cities,
        thresholds={"false_positives": 0.05, "false_positives_for_nothing": 0.3},
        time_limit=60,
    )
]
