"""A Bloom filter: has the city of each business in SECOND_JSON been seen in FIRST_JSON?

    spark-submit task1.py FIRST_JSON SECOND_JSON OUTPUT_FILE

Each city of the first file sets a few bits of an array, one for each hash function. A city whose
bits are all set has probably been seen. A city with a bit that is not set certainly has not.

The full script adds a filter that is sized for its input, stronger hashes, and checks of its input.
"""

import binascii
import json
import random
import sys
from typing import List

from pyspark import SparkContext

# BEGIN SOLUTION
BITS, HASH_COUNT = 10_000, 7  # over 10 bits for each of the course's 860 cities
PRIME = 2**31 - 1
rng = random.Random(553)
PARAMETERS = [(rng.randrange(1, PRIME), rng.randrange(PRIME)) for _ in range(HASH_COUNT)]
# END SOLUTION


def positions(city: str) -> List[int]:
    """Return a city's place in the array under each hash function, such as (a * x + b) % p % m.

    binascii.hexlify turns a name into a number x. The functions must be the same in every call.

    >>> positions("Tempe") == positions("Tempe"), positions("Tempe") == positions("Mesa")
    (True, False)
    """
    # BEGIN SOLUTION
    x = int(binascii.hexlify(city.encode("utf8")) or b"0", 16)
    return [(a * x + b) % PRIME % BITS for a, b in PARAMETERS]
    # END SOLUTION


def city_of(line: str) -> str:
    return json.loads(line)["city"]


def predict(sc: SparkContext, first: str, second: str) -> List[bool]:
    """Fill a filter from the first file, and look up each row of the second, in order."""
    # BEGIN SOLUTION
    bits = [False] * BITS
    for position in sc.textFile(first).map(city_of).distinct().flatMap(positions).collect():
        bits[position] = True
    cities = sc.textFile(second).map(city_of)
    return cities.map(lambda city: all(bits[position] for position in positions(city))).collect()
    # END SOLUTION


if __name__ == "__main__":
    first, second, output = sys.argv[1:]
    sc = SparkContext(appName="task1")
    predictions = predict(sc, first, second)
    with open(output, "w") as file:
        file.write(" ".join("1" if seen else "0" for seen in predictions))
    sc.stop()
