"""Flajolet-Martin: how many distinct cities are in a sliding window of a stream?

    spark-submit task2.py PORT OUTPUT_FILE

One hash in 2^r ends in r zeros. So if R is the most zeros that any city's hash ends in, there are
about 2^R cities. One lucky hash can double that, so the estimates of many hash functions are
averaged in groups, and the median of the groups is taken.

The full script adds an estimate within about 2%, reads each batch once, and skips bad lines.
"""

import binascii
import json
import random
import statistics
import sys
from datetime import datetime
from typing import List

from pyspark import RDD, SparkContext
from pyspark.streaming import StreamingContext

# BEGIN SOLUTION
GROUPS, GROUP_SIZE = 5, 5
PRIME, BUCKETS = 2**31 - 1, 2**12
rng = random.Random(553)
PARAMETERS = [(rng.randrange(1, PRIME), rng.randrange(PRIME)) for _ in range(GROUPS * GROUP_SIZE)]
# END SOLUTION


def trailing_zeros(value: int) -> int:
    """Count the zeros at the end of a number's binary form. The number 0 has none.

    >>> [trailing_zeros(value) for value in (0b1, 0b1100, 0)]
    [0, 2, 0]
    """
    # BEGIN SOLUTION
    return len(bin(value)) - len(bin(value).rstrip("0")) if value else 0
    # END SOLUTION


def estimate(cities: List[str]) -> float:
    """Estimate the number of distinct cities. Repeats change nothing.

    >>> estimate(["Tempe", "Mesa", "Tempe"]) == estimate(["Tempe", "Mesa"]), estimate([])
    (True, 0)
    """
    # BEGIN SOLUTION
    numbers = [int(binascii.hexlify(city.encode("utf8")) or b"0", 16) for city in cities]
    estimates = []
    for a, b in PARAMETERS:
        zeros = [trailing_zeros((a * x + b) % PRIME % BUCKETS) for x in numbers]
        estimates.append(2 ** max(zeros) if zeros else 0)
    return statistics.median(statistics.mean(estimates[i::GROUPS]) for i in range(GROUPS))
    # END SOLUTION


def write_row(end: datetime, window: "RDD[str]") -> None:
    """Append a window's time, its true number of distinct cities, and the estimate."""
    cities = window.collect()
    with open(sys.argv[2], "a") as file:
        file.write(f"{end:%Y-%m-%d %H:%M:%S},{len(set(cities))},{estimate(cities)}\n")


def start(sc: SparkContext, port: int) -> None:
    """Read batches of 5 s, and call write_row every 10 s with the cities of the last 30 s.

    Each line from the port on localhost is a business as JSON, with a "city".
    """
    # BEGIN SOLUTION
    ssc = StreamingContext(sc, 5)
    cities = ssc.socketTextStream("localhost", port).map(lambda line: json.loads(line)["city"])
    cities.window(30, 10).foreachRDD(write_row)
    ssc.start()
    ssc.awaitTermination()
    # END SOLUTION


if __name__ == "__main__":
    with open(sys.argv[2], "w") as file:
        file.write("Time,Ground Truth,Estimation\n")
    start(SparkContext(appName="task2"), int(sys.argv[1]))
