import hashlib
import json
import sys

from pyspark import SparkContext


def bits(city):
    digest = hashlib.sha256(city.encode()).digest()
    return {int.from_bytes(digest[i : i + 4], "big") % 20011 for i in range(0, 28, 4)}


sc = SparkContext()
sc.setLogLevel("ERROR")
first, second = (
    sc.textFile(path).map(lambda line: json.loads(line)["city"])
    for path in ("one.json", "two.json")
)
ones = set(first.distinct().flatMap(bits).collect())
guesses = second.map(lambda city: "1" if bits(city) <= ones else "0").collect()
with open(sys.argv[3], "w") as out:
    out.write(" ".join(guesses))
