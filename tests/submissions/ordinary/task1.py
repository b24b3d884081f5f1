"""A small filter, on the course's Python, with a helper that the workers import."""

import json
import os
import sys

from hashing import hash_functions, hashed
from pyspark import SparkContext

os.environ["PYSPARK_PYTHON"] = "/usr/local/bin/python3.6"
os.environ["PYSPARK_DRIVER_PYTHON"] = "/usr/local/bin/python3.6"

sc = SparkContext("local[*]", "task1")
functions = hash_functions(4, 8000)
first, second = (sc.textFile(path).map(lambda x: json.loads(x)["city"]) for path in sys.argv[1:3])
bits = set(first.distinct().flatMap(lambda city: hashed(city, functions)).collect())
answers = second.map(lambda city: int(bits.issuperset(hashed(city, functions)))).collect()
with open(sys.argv[3], "w") as file:
    file.write(" ".join(map(str, answers)))
