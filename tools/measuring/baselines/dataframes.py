"""Common words and wine with DataFrames and built-in functions only, so that no row enters Python.

spark-submit dataframes.py JOB OUTPUT_DIR INPUT...
"""

import sys
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

Files = dict[str, list[str]]


def word_counts(spark: SparkSession, path: str, name: str) -> DataFrame:
    words = spark.read.text(path).select(F.explode(F.split("value", " ")).alias("word"))
    return words.where("word != ''").groupBy("word").agg(F.count("*").alias(name))


def common_words(spark: SparkSession, first: str, second: str, stop: str) -> Files:
    both = word_counts(spark, first, "a").join(word_counts(spark, second, "b"), "word")
    kept = both.join(F.broadcast(spark.read.text(stop).toDF("word")), "word", "left_anti")
    scores = kept.select(F.least("a", "b").alias("n"), "word")
    best = scores.orderBy(F.desc("n"), "word").take(20)
    return {"part-r-00000": [f"{n}\t{word}" for n, word in best]}


def wine(spark: SparkSession, path: str) -> Files:
    """Compute the textbook's nine files. To use every core, it allows no line break in a cell."""
    columns = ",".join(f"c{i} string" for i in range(14))
    table = spark.read.csv(path, columns, escape='"')
    rows = table.selectExpr(
        "int(c0) wine",
        "lower(c10) winery",
        "c9 variety",
        "int(c11) bottles",
        "cast(c5 as decimal(12, 2)) * int(c11) dollars",
        "c12 buyer",
        "c13 moment",
    ).cache()
    files = {}
    for prefix, some in ("", rows), ("chardonnay_", rows.where("variety = 'Chardonnay'")):
        for by, key in ("", "wine"), ("winery_", "winery"):
            sums = some.groupBy(key).agg(F.sum("bottles"), F.sum("dollars")).collect()
            for what, i in ("bottles", 1), ("dollars", 2):
                ranked = sorted((-row[i], row[0]) for row in sums)
                files[f"{prefix}{by}{what}_sold.csv"] = [f"{name}\t{-n}" for n, name in ranked]
    baskets = rows.groupBy("buyer", "moment").agg(F.collect_set("wine").alias("wines"))
    pairs = baskets.selectExpr("explode(wines) a", "wines").selectExpr("a", "explode(wines) b")
    counts = pairs.where("a != b").groupBy("a", "b").count()
    most = counts.withColumn("most", F.expr("max(count) over (partition by a)"))
    best = most.where("count = most").groupBy("a", "most").agg(F.sort_array(F.collect_list("b")))
    lines = ["\t".join(map(str, [a, *others, n])) for a, n, others in sorted(best.collect())]
    return files | {"most_purchased_together.csv": lines}


if __name__ == "__main__":
    job, output, *inputs = sys.argv[1:]
    settings = {
        "spark.ui.enabled": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "2",
    }
    session = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    Path(output).mkdir(parents=True, exist_ok=True)
    for name, lines in globals()[job](session, *inputs).items():
        Path(output, name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
