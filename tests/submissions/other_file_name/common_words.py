import argparse
import os

from helpers import tokens
from pyspark.sql import SparkSession


def main():
    ap = argparse.ArgumentParser()
    for n in "a b stop out".split():
        ap.add_argument(n)
    a = ap.parse_args()
    spark = (
        SparkSession.builder.master("local[4]").config("spark.driver.memory", "4g").getOrCreate()
    )
    sc = spark.sparkContext
    stop = sc.textFile(a.stop).flatMap(tokens).map(lambda w: (w, 0))
    x, y = (
        sc.textFile(p).flatMap(tokens).map(lambda w: (w, 1)).subtractByKey(stop) for p in (a.a, a.b)
    )
    best = x.cogroup(y).map(lambda kv: (min(len(kv[1][0]), len(kv[1][1])), kv[0])).top(20)
    os.makedirs(a.out, exist_ok=True)
    with open(os.path.join(a.out, "result.txt"), "w") as f:
        f.write("\n".join(f"{c}\t{w}" for c, w in best))
    spark.stop()


main()
