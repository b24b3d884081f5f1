"""Wine sales, and the wines most often bought together.

    spark-submit wine_analysis.py --input FILE --output FILE [--variety NAME] --ANALYSIS
    spark-submit wine_analysis.py INPUT OUTPUT_DIR

The first form runs one analysis, as the course's template does. The second writes all nine files.
A row has 14 cells: the wine's index first, its price sixth, and at the end its variety, winery,
quantity, buyer and date-time. A transaction is the rows with one buyer and one date-time.

The full script adds headers, files as spreadsheets save them, exact dollars, and all six varieties.
"""

import argparse
import csv
import os
from itertools import permutations
from operator import add, itemgetter
from typing import Any, Iterable, List, Tuple

from pyspark import RDD, SparkContext

Row = Tuple[Any, ...]
WINE, WINERY, VARIETY, BOTTLES, DOLLARS, TRANSACTION = range(6)  # the fields of a purchase
TOTALS = {"bottles_sold": (WINE, BOTTLES), "winery_bottles_sold": (WINERY, BOTTLES),
          "dollars_sold": (WINE, DOLLARS), "winery_dollars_sold": (WINERY, DOLLARS)}


def read_purchases(lines: "RDD[str]") -> "RDD[Row]":
    """Return a tuple of the six fields above for each row, with the winery in lower case."""
    # BEGIN SOLUTION
    def purchase(cells: List[str]) -> Row:
        variety, winery, quantity, user, time = cells[9:]
        dollars = float(cells[5]) * int(quantity)
        return int(cells[0]), winery.lower(), variety, int(quantity), dollars, (user, time)

    return lines.mapPartitions(csv.reader).map(purchase)
    # END SOLUTION


def totals(purchases: "RDD[Row]", key: int, amount: int, variety: str) -> List[Row]:
    """Return the sum of the field `amount` for each `key`, for one variety or, with "", all."""
    # BEGIN SOLUTION
    if variety:
        purchases = purchases.filter(lambda purchase: purchase[VARIETY] == variety)
    sums = purchases.map(itemgetter(key, amount)).reduceByKey(add)
    return sorted((name, round(total, 2)) for name, total in sums.collect())
    # END SOLUTION


def best_partners(wine: int, partners: Iterable[Tuple[int, int]]) -> Row:
    """Return a wine, the partners that it was bought with most often, and how often.

    >>> best_partners(1, [(10, 2), (3, 1), (9, 2)]), best_partners(7, [])
    ((1, 9, 10, 2), (7, None, 0))
    """
    # BEGIN SOLUTION
    most = max((times for _, times in partners), default=0)
    best: List[Any] = sorted(other for other, times in partners if times == most)
    return (wine, *(best or [None]), most)
    # END SOLUTION


def bought_together(purchases: "RDD[Row]") -> List[Row]:
    """Return best_partners for every wine that was bought."""
    # BEGIN SOLUTION
    baskets = purchases.map(itemgetter(TRANSACTION, WINE)).groupByKey().values().map(set)
    pairs = baskets.flatMap(lambda wines: permutations(wines, 2)).map(lambda pair: (pair, 1))
    partners: Any = {wine: [] for wine in purchases.map(itemgetter(WINE)).countByValue()}
    for (wine, other), times in pairs.reduceByKey(add).collect():
        partners[wine].append((other, times))
    return [best_partners(wine, partners[wine]) for wine in sorted(partners)]
    # END SOLUTION


def write(path: str, rows: List[Row]) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.writelines("\t".join(map(str, row)) + "\n" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("paths", nargs="*")
    for option in "--input", "--output", "--variety", "--runner":  # the last is only for Beam
        parser.add_argument(option, default="")
    for name in [*TOTALS, "purchased_together"]:
        parser.add_argument("--" + name, dest="analysis", action="store_const", const=name)
    args = parser.parse_args()
    sc = SparkContext(appName="wine_analysis")
    purchases = read_purchases(sc.textFile(args.input or args.paths[0])).cache()
    if args.analysis in TOTALS:
        write(args.output, totals(purchases, *TOTALS[args.analysis], args.variety))
    elif args.analysis:
        write(args.output, bought_together(purchases))
    else:
        for prefix, variety in ("", ""), ("chardonnay_", "Chardonnay"):
            for name, fields in TOTALS.items():
                write(f"{args.paths[1]}/{prefix}{name}.csv", totals(purchases, *fields, variety))
        write(f"{args.paths[1]}/most_purchased_together.csv", bought_together(purchases))
    sc.stop()
