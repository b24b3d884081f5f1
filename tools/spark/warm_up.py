"""A small job that loads the classes that most jobs need, for tune.py's archive."""

from operator import add

from pyspark import SparkContext, StorageLevel
from pyspark.streaming import StreamingContext

if __name__ == "__main__":
    sc = SparkContext()
    sc.setLogLevel("OFF")
    words = sc.textFile(__file__).coalesce(2).flatMap(str.split).persist(StorageLevel.DISK_ONLY)
    counts = words.union(sc.parallelize(["a"])).map(lambda word: (word, 1)).reduceByKey(add).cache()
    counts.join(counts).takeOrdered(1)
    StreamingContext(sc, 1)
