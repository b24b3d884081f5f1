import json
import os
import sys

from hashing import bits
from pyspark import SparkContext

sc = SparkContext()
sc.addPyFile(os.path.dirname(__file__) + "/hashing.py")
sc.setLogLevel("ERROR")
first, second = (
    sc.textFile(path).map(lambda line: json.loads(line)["city"]) for path in sys.argv[1:3]
)
ones = set(first.distinct().flatMap(bits).collect())
guesses = second.map(lambda city: "1" if bits(city) <= ones else "0").collect()
with open(sys.argv[3], "w") as out:
    out.write(" ".join(guesses))
