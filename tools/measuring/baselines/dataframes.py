"""The text jobs with DataFrames and built-in functions only, so that no row enters Python.

spark-submit dataframes.py JOB OUTPUT_DIR INPUT...
"""

import sys
from collections import Counter
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F


def word_counts(spark: SparkSession, path: str, name: str) -> DataFrame:
    words = spark.read.text(path).select(F.explode(F.split("value", " ")).alias("word"))
    return words.where("word != ''").groupBy("word").agg(F.count("*").alias(name))


def common_words(spark: SparkSession, first: str, second: str, stop: str) -> list[str]:
    both = word_counts(spark, first, "a").join(word_counts(spark, second, "b"), "word")
    kept = both.join(F.broadcast(spark.read.text(stop).toDF("word")), "word", "left_anti")
    scores = kept.select(F.least("a", "b").alias("n"), "word")
    return [f"{n}\t{word}" for n, word in scores.orderBy(F.desc("n"), "word").take(20)]


def rf(spark: SparkSession, path: str) -> list[str]:
    """N = 3 and THETA = 0, within lines only: crossing them needs a far slower window sort."""
    initials = F.expr("array_join(transform(split(value, ' '), w -> substr(w, 1, 1)), '')")
    lines = spark.read.text(path).select(F.explode(F.array(initials)).alias("s"))
    starts = lines.where("length(s) >= 3").selectExpr("s", "explode(sequence(1, length(s) - 2)) i")
    counts = starts.groupBy(F.expr("substr(s, i, 3)").alias("gram")).count()
    rows = sorted(counts.collect())
    grams = [(gram, n) for gram, n in rows if gram.isascii() and gram.isalpha()]
    totals: Counter[str] = Counter()
    for gram, n in grams:
        totals[gram[0]] += n
    return [f"{' '.join(gram)} {n / totals[gram[0]]:.8f}" for gram, n in grams]


if __name__ == "__main__":
    job, output, *inputs = sys.argv[1:]
    settings = {
        "spark.ui.enabled": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "2",
    }
    session = SparkSession.builder.config(map=dict(settings)).getOrCreate()
    Path(output).mkdir(parents=True, exist_ok=True)
    text = "".join(line + "\n" for line in globals()[job](session, *inputs))
    Path(output, "part-r-00000").write_text(text, encoding="utf-8")
