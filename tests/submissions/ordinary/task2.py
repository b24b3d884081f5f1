"""The textbook's 2^R on Spark's default blocks, stamped by the clock, and never flushed."""

import json
import statistics
import sys
from datetime import datetime

from hashing import hash_functions, hashed
from pyspark import SparkContext
from pyspark.streaming import StreamingContext

functions = hash_functions(25, 2**12)


def zeros(value):
    return len(bin(value)) - len(bin(value).rstrip("0")) if value else 0


def write_row(rdd):
    cities = rdd.distinct().collect()
    most = [0] * 25
    for city in cities:
        most = list(map(max, most, map(zeros, hashed(city, functions))))
    means = [statistics.mean(2**r for r in most[i : i + 5]) for i in range(0, 25, 5)]
    file.write(f"{datetime.now():%Y-%m-%d %H:%M:%S},{len(cities)},{statistics.median(means)}\n")


ssc = StreamingContext(SparkContext("local[*]", "task2"), 5)
lines = ssc.socketTextStream("localhost", int(sys.argv[1]))
lines.window(30, 10).map(lambda line: json.loads(line)["city"]).foreachRDD(write_row)
file = open(sys.argv[2], "w")
file.write("Time,Gound Truth,Estimation\n")
ssc.start()
ssc.awaitTermination()
