"""The top 20 words that two texts have in common.

    spark-submit common_words.py INPUT1 INPUT2 STOPWORDS OUTPUT_DIR

A word in both texts scores the smaller of its two counts. Stop words do not score. Words are
separated by white space, and keep their case and punctuation.

The full script adds counting before the shuffle, folders of texts, and a check for bad encodings.
"""

import os
import sys
from operator import add
from typing import List, Tuple

from pyspark import RDD, SparkContext

TOP = 20


def rank(pair: Tuple[str, int]) -> Tuple[int, str]:
    """Return a sort key for (word, score) that puts the highest score first, and ties by word.

    >>> sorted([("rain", 1), ("tea", 2), ("art", 1)], key=rank)
    [('tea', 2), ('art', 1), ('rain', 1)]
    """
    # BEGIN SOLUTION
    word, score = pair
    return -score, word
    # END SOLUTION


def word_counts(lines: "RDD[str]") -> "RDD[Tuple[str, int]]":
    """Return (word, count) for each word of a text."""
    # BEGIN SOLUTION
    return lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)
    # END SOLUTION


def top_words(first: "RDD[str]", second: "RDD[str]", stop: "RDD[str]") -> List[Tuple[str, int]]:
    """Return the best (word, score) pairs, from the lines of the three files."""
    # BEGIN SOLUTION
    stop_words = set(stop.flatMap(str.split).collect())
    both = word_counts(first).join(word_counts(second))
    scores = both.filter(lambda pair: pair[0] not in stop_words).mapValues(min)
    return scores.takeOrdered(TOP, key=rank)
    # END SOLUTION


if __name__ == "__main__":
    first, second, stop, output = sys.argv[1:]
    sc = SparkContext(appName="common_words")
    best = top_words(sc.textFile(first), sc.textFile(second), sc.textFile(stop))
    os.makedirs(output, exist_ok=True)
    with open(os.path.join(output, "part-r-00000"), "w", encoding="utf-8") as file:
        file.writelines(f"{score}\t{word}\n" for word, score in best)
    sc.stop()
