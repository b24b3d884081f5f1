import os
import sys
import tempfile

from pyspark import SparkContext

split = str.split
sc = SparkContext()
rows = (
    sc.textFile(sys.argv[2])
    .flatMap(split)
    .map(lambda w: (w, 1))
    .reduceByKey(lambda a, b: a + b)
    .map(lambda p: "%s\t%d" % p)
)

draft = os.path.join(tempfile.mkdtemp(), "out")
rows.saveAsTextFile(draft)
os.rename(draft, sys.argv[3])
