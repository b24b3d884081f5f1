"""Seeded trials of the three sketches, printed as the tables of docs/sketches.md.

./run_all.sh accuracy [flajolet-martin] [bloom] [reservoir] [--cities BUSINESS_JSON]
"""

import argparse
import hashlib
import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from random import Random
from typing import Any

import datasketches
import numpy as np

import task1
import task2
import task3
from tools.grading.assignments.bloom import cities as cities_in
from tools.inputs import synthetic
from tools.measuring.markdown import print_table

TRIALS = {
    10: 1000,
    30: 1000,
    70: 1000,
    100: 1000,
    300: 1000,
    1000: 400,
    10_000: 400,
    100_000: 200,
    1_000_000: 200,
}
KEY_COUNTS, RATES = [10, 100, 1000, 10_000, 1_000_000], [1e-2, 1e-3, 1e-4, 1e-5, 1e-6]
PROBES, CHUNK = 50_000_000, 250_000


def hash_table(keys: Sequence[str], count: int) -> Any:
    """Return the scripts' hashes() for many keys at once. Tests hold the two equal."""
    digests = b"".join([hashlib.shake_128(key.encode()).digest(8 * count) for key in keys])
    return np.frombuffer(digests, "<u8").reshape(-1, count)


# ---- Flajolet-Martin ----


def lowest_bit(values: Any) -> Any:
    return np.bitwise_count(~values & (values - np.uint64(1)))


def sketch_of(table: Any) -> list[int]:
    """Return task2.build_sketch of the keys in a hash_table."""
    zeros = np.minimum(lowest_bit(table // task2.BITMAPS), task2.BITS - 1)
    places = table % task2.BITMAPS * task2.BITS + zeros
    return [
        sum(1 << int(place) for place in np.flatnonzero(np.bincount(column)))
        for column in places.astype(np.int64).T
    ]


def estimates(cities: list[str], count: int, seed: int) -> tuple[float, float, float]:
    """Return our estimate, the textbook's and CPC's. Without cities, the keys look alike."""
    if not cities:
        keys = [f"City {number}" for number in range(seed * count, (seed + 1) * count)]
    elif count <= min(300, len(cities) // 2):
        keys = Random(seed).sample(cities, count)
    else:  # too few names for trials that do not overlap
        keys = [f"{cities[i % len(cities)]} {seed}/{i // len(cities)}" for i in range(count)]
    table, cpc = hash_table(keys, task2.HASHES), datasketches.cpc_sketch(11)
    for key in keys:
        cpc.update(key)
    sketch = sketch_of(table)
    textbook = task2.estimate(sketch, task2.textbook_estimate)
    return task2.estimate(sketch), textbook, round(cpc.get_estimate())


def flajolet_martin(cities: list[str], seed: int) -> None:
    def errors(pool: Any, names: list[str], count: int) -> list[tuple[str, str]]:
        seeds = range(seed * 10_000, seed * 10_000 + TRIALS[count])
        relative = np.array(pool.map(partial(estimates, names, count), seeds)) / count - 1
        return [(f"{np.sqrt((e**2).mean()):.2%}", f"{e.mean():+.2%}") for e in relative.T]

    with Pool() as pool:
        for title, names in ("Distinct cities", cities), ("Look-alike keys", []):
            print_table(
                [
                    title,
                    "Trials",
                    "Our RMSE",
                    "Our bias",
                    "Textbook RMSE",
                    "Textbook bias",
                    "CPC RMSE",
                    "CPC bias",
                ],
                [
                    [f"{n:,}", f"{trials:,}", *sum(errors(pool, names, n), ())]
                    for n, trials in TRIALS.items()
                ],
            )


# ---- Bloom filter ----


def filled(seed: int, shape: tuple[int, float]) -> task1.BloomFilter:
    bloom = task1.BloomFilter(*task1.choose_size(*shape))
    keys = [f"Seen {seed} {i}ville" for i in range(shape[0])]
    for key in keys:
        bloom.add(key)
    if not all(key in bloom for key in keys):
        raise SystemExit(f"a false negative with {shape}")
    return bloom


def false_positives(blooms: list[task1.BloomFilter], start: int, count: int = CHUNK) -> list[int]:
    """Return how many of the unseen keys each filter lets through."""
    table = hash_table(
        [f"Unseen {i}ville" for i in range(start, start + count)], max(bloom.k for bloom in blooms)
    )
    hits = []
    for bloom in blooms:
        bits, alive = np.frombuffer(bloom.bits, np.uint8), np.arange(count)
        for i in range(bloom.k):
            places = table[alive, i] % bloom.size
            alive = alive[bits[places // 8] >> places % 8 & 1 == 1]
        hits.append(len(alive))
    return hits


def bloom_filter(seed: int) -> None:
    shapes = [(keys, rate) for keys in KEY_COUNTS for rate in RATES]
    with Pool() as pool:
        blooms = pool.map(partial(filled, seed), shapes, 1)
        counts = pool.map(partial(false_positives, blooms), range(0, PROBES, CHUNK))
    hits = dict(zip(shapes, np.sum(counts, axis=0), strict=True))
    print(
        f"No false negative. Measured rate over --fpr, from {PROBES:,} probes, ± 2 standard errors"
    )
    print_table(
        ["Keys", *(f"{rate:.0e}" for rate in RATES)],
        [
            [
                f"{keys:,}",
                *(
                    f"{hits[keys, rate] / PROBES / rate:.2f} ± "
                    f"{2 * math.sqrt(max(hits[keys, rate], 1)) / PROBES / rate:.2f}"
                    for rate in RATES
                ),
            ]
            for keys in KEY_COUNTS
        ],
    )


# ---- Reservoir ----


class AlwaysReplaces(task3.Reservoir):
    """A reservoir with the usual mistake, which favours the latest tags."""

    def add(self, item: Any) -> None:
        if len(self.sample) < self.size:
            self.sample.append(item)
        else:
            self.sample[self.random.randrange(self.size)] = item


def uniformity(
    kind: Callable[[int, int], task3.Reservoir], length: int, trials: int, seed: int
) -> tuple[float, float]:
    """Return chi-square and its p-value, for every position being kept equally often."""
    kept: Counter[int] = Counter()
    for trial in range(trials):
        reservoir = kind(task3.RESERVOIR_SIZE, seed * trials + trial)
        for position in range(length):
            reservoir.add(position)
        kept.update(reservoir.sample)
    share, freedom = task3.RESERVOIR_SIZE / length, length - 1
    variance = trials * share * (1 - share) * length / freedom  # a sample has no repeats
    chi_square = sum((kept[i] - trials * share) ** 2 for i in range(length)) / variance
    spread = 2 / (9 * freedom)  # Wilson and Hilferty's approximation
    normal = statistics.NormalDist(1 - spread, math.sqrt(spread))
    return chi_square, 1 - normal.cdf((chi_square / freedom) ** (1 / 3))


def reservoir(seed: int) -> None:
    rows = []
    for name, kind in ("Ours", task3.Reservoir), ("Always replaces", AlwaysReplaces):
        for length in 150, 1000, 5000:
            chi_square, p = uniformity(kind, length, 2000, seed)
            rows.append([name, f"{length:,}", f"{chi_square:,.0f}", f"{p:.3f}"])
    print_table(["Sampler, 2,000 trials", "Tags", "Chi-square", "p"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        "run_all.sh accuracy", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sketches", nargs="*", metavar="SKETCH", help="(default: all three)")
    parser.add_argument(
        "--cities",
        metavar="BUSINESS_JSON",
        type=Path,
        help="Yelp businesses to take city names from (default: made-up names)",
    )
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    try:
        cities = (
            sorted(set(filter(None, cities_in(args.cities))))
            if args.cities
            else synthetic.city_names(Random(args.seed), 1500)
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{args.cities} is not a file of businesses: {error}")
    sketches: dict[str, Callable[[int], None]] = {
        "flajolet-martin": partial(flajolet_martin, cities),
        "bloom": bloom_filter,
        "reservoir": reservoir,
    }
    if set(args.sketches) - set(sketches):
        parser.error(f"choose from {', '.join(sketches)}")
    for name in args.sketches or sketches:
        sketches[name](args.seed)


if __name__ == "__main__":
    main()
