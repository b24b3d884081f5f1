"""task1.py: a Bloom filter over cities."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random

from tools.grading.tables import read, shown
from tools.grading.task import (
    USES_SPARK,
    Check,
    CheckFailed,
    Input,
    Run,
    Task,
    names_a_hash,
    require,
)
from tools.inputs import synthetic

ROWS, SEEN = 94_000, 860  # as in the course's files
UNSEEN = 10_000  # so many that a filter's measured rate is nearly its true one
FILTER_HINT = "predict 1 if all of a city's bits are set, and keep most of the array's bits at 0"
PRIME_HINT = "take a * x + b modulo a large prime p first, and then modulo m"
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
    """Return the second file's cities: those of the first, the same in capitals, and others."""
    rng = Random(seed)
    seen = seen_cities(rng)
    rows = synthetic.city_names(rng, UNSEEN - SEEN) + [city.upper() for city in seen]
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
    """Raise CheckFailed if a constant, or a coin, could have made these predictions."""
    (seen, rows), missed, false = run.answer, mistakes(run, True)[0], mistakes(run, False)[0]
    zeros = [city for city, guess in zip(rows, guesses(run), strict=True) if city and guess == "0"]
    luck = (sum(city not in seen for city in rows) / len(rows)) ** len(zeros)  # to miss all seen
    rates = f"{missed:.2%} false negatives, {false:.2%} false positives"
    message = f"the predictions do not tell seen cities from others: {rates}"
    require(missed + false <= 0.9 or (not missed and luck < 0.001), message, FILTER_HINT)


def cause_of_false_positives(run: Run, rate: float, wrong: set[str]) -> str | None:
    """Name a mistake that the false positives show. A name's number is that of hexlify."""
    seen, rows = run.answer
    unseen, folded = set(filter(None, rows)) - seen, {city.lower() for city in seen if city}
    seen_numbers = [int.from_bytes(city.encode()) for city in seen if city]
    numbers = {city: int.from_bytes(city.encode()) for city in unseen}
    cleared = [numbers[city] for city in unseen - wrong]

    def is_explained(suspects: Iterable[str]) -> bool:
        """Return whether all of these are false positives, and too many for chance."""
        hits = [city in wrong for city in suspects]
        return all(hits) and rate ** len(hits) < 1e-9

    def collide(modulus: int) -> bool:
        taken = {number % modulus for number in seen_numbers}
        if any(number % modulus in taken for number in cleared):  # the quick way out
            return False
        return is_explained(city for city in unseen if numbers[city] % modulus in taken)

    if is_explained(city for city in unseen if city.lower() in folded):
        return "cities that differ only in case get 1: hash the exact name"
    if any(collide(2**bits) for bits in range(8, 41)):
        return f"modulo a power of two, a hash sees only a name's ending; {PRIME_HINT}"
    if rate < 1 and any(map(collide, range(len(seen), min(int(3 * len(seen) / rate), 30_000)))):
        return f"your hashes all collide together, for names that are equal modulo m; {PRIME_HINT}"
    return None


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
    if not wrong and not names_a_hash(run):
        run.flags.append("it has no false positive and names no hash function; is it a set?")
    if rate > limit:
        raise CheckFailed(
            f"{rate:.2%} of unseen cities get 1, such as {wrong[0]!r}; the limit is {limit:.2%}",
            (worst - rate) / (worst - limit) if rate < worst else 0,
            hint=cause_of_false_positives(run, rate, set(wrong)),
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
                "use about 10 bits for each city and 7 hash functions, all of which must agree",
            ),
        ],
        points=15,
        oracle=oracle,
        weakness=too_few_cities,
        thresholds={"false_positives": 0.05, "false_positives_for_nothing": 0.3},
        time_limit=60,
        writes="A 0 or a 1 for each row of the second file, with spaces between them. The "
        "check's first file has 860 cities, and few of the unseen ones may get a 1",
    )
]
