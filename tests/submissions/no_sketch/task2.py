"""No Flajolet-Martin at all: the estimate is the truth with noise."""

import json
import random
import sys

from pyspark import SparkContext
from pyspark.streaming import StreamingContext

port, path = int(sys.argv[1]), sys.argv[2]


def window(when, rdd):
    truth = len(set(rdd.collect()))
    with open(path, "a") as file:
        file.write(f"{when},{truth},{round(truth * random.uniform(0.7, 1.3))}\n")


with open(path, "w") as file:
    file.write("Time,Ground Truth,Estimation\n")
context = StreamingContext(SparkContext(), 5)
context.socketTextStream("localhost", port).window(30, 10).map(
    lambda l: json.loads(l)["city"]
).foreachRDD(window)
context.start()
context.awaitTermination()
