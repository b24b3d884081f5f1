"""Right, and takes 20 ms a line: 6 s for the handout's window of 300 lines, 30 s for 1,500."""

import hashlib
import json
import statistics
import sys
import time

from pyspark import SparkContext
from pyspark.streaming import StreamingContext

port, path = int(sys.argv[1]), sys.argv[2]


def zeros(salt, city):
    value = int(hashlib.md5(f"{salt}{city}".encode()).hexdigest(), 16) | 2**40
    return (value & -value).bit_length() - 1


def window(rdd):
    stamp, cities = time.strftime("%Y-%m-%d %H:%M:%S"), rdd.collect()
    time.sleep(0.02 * len(cities))  # stands for thousands of hash functions
    guess = statistics.median(
        2 ** max((zeros(s, c) for c in set(cities)), default=0) for s in range(15)
    )
    with open(path, "a") as file:
        file.write(f"{stamp},{len(set(cities))},{guess}\n")


with open(path, "w") as file:
    file.write("Time,Ground Truth,Estimation\n")
context = StreamingContext(SparkContext(), 5)
context.socketTextStream("localhost", port).map(lambda x: json.loads(x)["city"]).window(
    30, 10
).foreachRDD(window)
context.start()
context.awaitTermination()
