# Loses the n-grams between two blocks, which the CSCI 4180 handout allows.
import sys
from collections import Counter, deque
from operator import add

from pyspark import SparkContext

job, src, out = sys.argv[1:4]
sc = SparkContext()
lines = sc.textFile(src)


def grams(part):
    n = int(sys_n)
    last, seen = deque(maxlen=n), Counter()
    for line in part:
        for w in line.split():
            last.append(w[0])
            if len(last) == n and all(c.isalpha() for c in last):
                seen[" ".join(last)] += 1
    return seen.items()


sys_n = sys.argv[4] if len(sys.argv) > 4 else 0
if job == "wordcount":
    res = (
        lines.flatMap(str.split).map(lambda w: (w, 1)).reduceByKey(add).map(lambda x: "%s\t%d" % x)
    )
elif job == "lengths":
    res = (
        lines.flatMap(str.split)
        .map(lambda w: (len(w), 1))
        .reduceByKey(add)
        .map(lambda x: "%d %d" % x)
    )
else:
    c = lines.mapPartitions(grams).reduceByKey(add)
    if job == "count":
        res = c.map(lambda x: "%s %d" % x)
    else:
        theta = float(sys.argv[5])
        tot = c.map(lambda x: (x[0][0], x[1])).reduceByKey(add).collectAsMap()
        res = (
            c.map(lambda x: (x[0], x[1] / tot[x[0][0]]))
            .filter(lambda x: x[1] >= theta)
            .map(lambda x: "%s %s" % x)
        )
res.saveAsTextFile(out)
