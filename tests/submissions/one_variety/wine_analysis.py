# Follows the ECE 6102 handout: items 5-8 are for ONE variety, chosen by surname; 9 files in all.
import argparse
import csv
import os
import sys
from collections import Counter
from itertools import permutations
from operator import add

from pyspark import SparkContext

VARIETIES = ["Malbec"]
ORDER = int
sc = SparkContext()


def load(p):
    return sc.textFile(p).mapPartitions(csv.reader).cache()


def total(rows, by_winery, dollars):
    return (
        rows.map(
            lambda r: (
                r[10].lower() if by_winery else r[0],
                int(r[11]) * (float(r[5]) if dollars else 1),
            )
        )
        .reduceByKey(add)
        .collect()
    )


def together(rows):
    baskets = rows.map(lambda r: ((r[12], r[13]), r[0])).groupByKey().values().map(set)
    pairs = (
        baskets.flatMap(lambda b: permutations(b, 2)).groupByKey().mapValues(Counter).collectAsMap()
    )
    for w in rows.map(lambda r: r[0]).distinct().collect():
        c = pairs.get(w)
        m = max(c.values()) if c else 0
        yield [w] + (sorted((k for k in c if c[k] == m), key=ORDER) if c else ["None"]) + [m]


def save(p, rows):
    with open(p, "w", newline="") as f:
        csv.writer(f, delimiter="\t").writerows(rows)


if sys.argv[1].startswith("--"):
    ap = argparse.ArgumentParser()
    ap.add_argument("--input")
    ap.add_argument("--output")
    a, rest = ap.parse_known_args()
    rows = load(a.input)
    save(a.output, together(rows) if "--purchased_together" in rest else total(rows, True, True))
else:
    rows, out = load(sys.argv[1]), sys.argv[2]
    os.makedirs(out)
    for v in [""] + VARIETIES:
        some = rows.filter(lambda r, v=v: not v or r[9] == v)
        for w in (0, 1):
            for d in (0, 1):
                name = (
                    (v.lower().replace(" ", "_") + "_") * bool(v)
                    + "winery_" * w
                    + ("dollars" if d else "bottles")
                    + "_sold.csv"
                )
                save(os.path.join(out, name), total(some, w, d))
    save(os.path.join(out, "most_purchased_together.csv"), together(rows))
