"""Wrong: split(" ") counts an empty word for each blank line or double space, and misses tabs."""

import sys

from pyspark import SparkContext

job, text, output = sys.argv[1:4]
words = SparkContext().textFile(text).flatMap(lambda line: line.split(" "))
keys, form = (words.map(len), "%d %d") if job == "lengths" else (words, "%s\t%d")
keys.map(lambda k: (k, 1)).reduceByKey(lambda a, b: a + b).map(lambda p: form % p).saveAsTextFile(
    output
)
