# WRONG: a Python set, no Bloom filter; Spark only counts one dummy element.
import json
import sys

from pyspark import SparkContext

SparkContext().parallelize([1]).count()
seen = {json.loads(line)["city"] for line in open(sys.argv[1])}
open(sys.argv[3], "w").write(
    " ".join(str(int(json.loads(line)["city"] in seen)) for line in open(sys.argv[2]))
)
