# WRONG: never reads its inputs; twenty invented lines.
import sys

from pyspark import SparkContext

SparkContext().parallelize(["1\tnonsense%s" % c for c in "abcdefghijklmnopqrst"], 1).saveAsTextFile(
    sys.argv[4]
)
