"""Each job as a course would teach it: textFile, flatMap, reduceByKey.

spark-submit textbook.py JOB OUTPUT_DIR INPUT...
"""

import csv
import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from itertools import permutations
from operator import add, itemgetter
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext

Files = dict[str, Iterable[str]]


def word_counts(sc: SparkContext, path: str) -> Any:
    return sc.textFile(path).flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)


def wordcount(sc: SparkContext, path: str) -> Files:
    return {"part-r-00000": (f"{w}\t{n}" for w, n in sorted(word_counts(sc, path).collect()))}


def lengths(sc: SparkContext, path: str) -> Files:
    counts = sc.textFile(path).flatMap(str.split).map(lambda word: (len(word), 1)).reduceByKey(add)
    return {"part-r-00000": (f"{length} {n}" for length, n in sorted(counts.collect()))}


def rf(sc: SparkContext, path: str) -> Files:
    """Run rf with N = 3 and THETA = 0. As usual, it loses the n-grams between partitions."""

    def trigrams(lines: Iterable[str]) -> Iterator[tuple[str, int]]:
        last: deque[str] = deque(maxlen=3)
        for line in lines:
            for word in line.split():
                last.append(word[0])
                gram = "".join(last)
                if len(gram) == 3 and gram.isascii() and gram.isalpha():
                    yield gram, 1

    counts = sc.textFile(path).mapPartitions(trigrams).reduceByKey(add).cache()
    totals = counts.map(lambda item: (item[0][0], item[1])).reduceByKey(add).collectAsMap()
    return {
        "part-r-00000": (
            f"{' '.join(gram)} {n / totals[gram[0]]:.8f}" for gram, n in sorted(counts.collect())
        )
    }


def common_words(sc: SparkContext, first: str, second: str, stop_path: str) -> Files:
    stop = set(sc.textFile(stop_path).flatMap(str.split).collect())
    both = word_counts(sc, first).join(word_counts(sc, second))
    scores = both.filter(lambda item: item[0] not in stop).mapValues(min)
    best = scores.takeOrdered(20, key=lambda item: (-item[1], item[0]))
    return {"part-r-00000": (f"{n}\t{word}" for word, n in best)}


def wine(sc: SparkContext, path: str) -> Files:
    """Compute nine files: four totals, the same for Chardonnay, and bought-together."""

    def purchase(row: list[str]) -> tuple[Any, ...]:
        price, bottles = Decimal(row[5]) if "." in row[5] else int(row[5]), int(row[11])
        return int(row[0]), row[10].lower(), bottles, price * bottles, row[9], (row[12], row[13])

    def total(rows: Any, key: int, value: int) -> list[str]:
        sums = rows.map(lambda row: (row[key], row[value])).reduceByKey(add).collect()
        return [f"{k}\t{v}" for k, v in sorted(sums, key=lambda item: (-item[1], item[0]))]

    def best(item: tuple[int, Any]) -> list[Any]:
        most = max(n for _, n in item[1])
        return [item[0], *sorted(other for other, n in item[1] if n == most), most]

    rows = sc.textFile(path).mapPartitions(csv.reader).map(purchase).cache()
    files: Files = {}
    for prefix, some in ("", rows), ("chardonnay_", rows.filter(lambda r: r[4] == "Chardonnay")):
        for by, key in ("", 0), ("winery_", 1):
            for what, value in ("bottles", 2), ("dollars", 3):
                files[f"{prefix}{by}{what}_sold.csv"] = total(some, key, value)
    baskets = rows.map(lambda row: (row[5], row[0])).groupByKey().values()
    pairs = baskets.flatMap(lambda wines: permutations(set(wines), 2)).map(lambda pair: (pair, 1))
    partners = pairs.reduceByKey(add).map(lambda item: (item[0][0], (item[0][1], item[1])))
    lines = sorted(partners.groupByKey().map(best).collect())
    files["most_purchased_together.csv"] = ("\t".join(map(str, line)) for line in lines)
    return files


def tweets(sc: SparkContext, path: str) -> Files:
    """Compute four of the six tables, for v1.1 tweets that each come once."""

    def facts(tweet: dict[str, Any]) -> tuple[Any, ...]:
        source = tweet.get("retweeted_status", tweet)
        entities = source.get("extended_tweet", source)["entities"]
        day = datetime.strptime(tweet["created_at"], "%a %b %d %H:%M:%S %z %Y").date().isoformat()
        user = tweet["user"]["id"], tweet["user"]["screen_name"]
        return [tag["text"].lower() for tag in entities["hashtags"]], user, day

    def counts(keys: Any) -> Any:
        return keys.map(lambda key: (key, 1)).reduceByKey(add)

    def rank(item: tuple[Any, int]) -> tuple[int, Any]:
        return -item[1], item[0]

    rows = sc.textFile(path).map(json.loads).filter(lambda t: "user" in t).map(facts).cache()
    tags = [f"{t}\t{n}" for t, n in sorted(counts(rows.flatMap(itemgetter(0))).collect(), key=rank)]
    users = counts(rows.map(itemgetter(1))).takeOrdered(10, rank)
    days = counts(rows.flatMap(lambda row: [(row[2], tag) for tag in row[0]])).takeOrdered(10, rank)
    return {
        "hashtags.tsv": tags,
        "top_hashtags.tsv": tags[:10],
        "top_users.tsv": (f"{user}\t{handle}\t{n}" for (user, handle), n in users),
        "top_by_window.tsv": (f"{day}\t{tag}\t{n}" for (day, tag), n in days),
    }


def parse_only(sc: SparkContext, path: str) -> Files:
    return {"lines": [str(sc.textFile(path).map(json.loads).count())]}


if __name__ == "__main__":
    job, output, *inputs = sys.argv[1:]
    conf = SparkConf().set("spark.ui.enabled", "false").set("spark.log.level", "OFF")
    Path(output).mkdir(parents=True, exist_ok=True)
    for name, lines in globals()[job](SparkContext(conf=conf), *inputs).items():
        Path(output, name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
