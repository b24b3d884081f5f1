"""The floor: start Spark as the scripts do, run one trivial task on each core, and stop."""

from pyspark import SparkConf, SparkContext

if __name__ == "__main__":
    conf = SparkConf().set("spark.ui.enabled", "false").set("spark.log.level", "OFF")
    sc = SparkContext(conf=conf)
    sc.parallelize(range(sc.defaultParallelism)).count()
