"""Writes a seeded set of inputs for every script.

python -m tools.generate data                    # the samples in the repository
python -m tools.generate out/big --size course   # as large as the courses' inputs
"""

import argparse
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from random import Random
from typing import NamedTuple

from tools.inputs import synthetic


class Size(NamedTuple):
    businesses: int
    text_lines: int
    purchases: int
    tweets: int


SIZES = {"sample": Size(600, 2500, 1200, 700), "course": Size(94_000, 80_000, 10_000, 10_000)}
CITIES = 860


def write(path: Path, lines: Iterable[str]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(lines)
    return path


def generate(folder: Path, size: str, seed: int) -> None:
    rng, counts = Random(seed), SIZES[size]
    cities = synthetic.city_names(rng, 2 * CITIES)
    seen, unseen = cities[:CITIES], cities[CITIES:]
    mixed = [pair[i % 3 == 1] for i, pair in enumerate(zip(seen, unseen, strict=True))]
    for name, pool in ("first", seen), ("second", mixed):
        rows = islice(synthetic.business_lines(rng, pool), counts.businesses)
        write(folder / f"yelp/{name}.json", rows)
    for name, share in ("harbour", 1), ("orchard", 3):
        lines = islice(synthetic.text_lines(rng), counts.text_lines // share)
        write(folder / f"text/{name}.txt", lines)
    write(folder / "text/stopwords.txt", (word + "\n" for word in sorted(synthetic.STOP_WORDS)))
    purchases = synthetic.wine_lines(rng, line_breaks=size == "sample")
    write(folder / "wine.csv", islice(purchases, counts.purchases))
    write(folder / "tweets.jsonl", synthetic.tweet_lines(rng, counts.tweets))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=SIZES, default="sample")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    generate(args.folder, args.size, args.seed)


if __name__ == "__main__":
    main()
