"""Right answers, from files that a DataFrame reads."""

import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
first, second = (
    spark.read.json(path, "city string").rdd.map(lambda row: row.city) for path in sys.argv[1:3]
)
seen = set(first.distinct().collect())
with open(sys.argv[3], "w") as out:
    out.write(" ".join(str(int(city in seen)) for city in second.collect()))
