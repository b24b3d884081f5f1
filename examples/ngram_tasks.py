"""Word counts, word lengths, and the initials of N consecutive words.

    spark-submit ngram_tasks.py wordcount|lengths|count|rf INPUT OUTPUT_DIR [N] [THETA]

`count` counts each sequence of N initials. `rf` divides that by the count of all sequences with the
same first initial, and keeps shares of at least THETA. OUTPUT_DIR must not exist yet.

The full script adds the n-grams between partitions, sorted output, and counting with NumPy.
"""

import sys
from collections import Counter, deque
from operator import add
from string import ascii_letters
from typing import Deque, Iterable, Iterator, Tuple

from pyspark import RDD, SparkContext


def word_counts(lines: "RDD[str]") -> "RDD[Tuple[str, int]]":
    """Return (word, count). Words lie between white space, and keep their case and punctuation."""
    # BEGIN SOLUTION
    return lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)
    # END SOLUTION


def count_lengths(lines: Iterable[str]) -> Iterable[Tuple[int, int]]:
    """Return (length, count) for one partition's words. This is in-mapper combining.

    >>> sorted(count_lengths(["over the", "lazy dog."]))
    [(3, 1), (4, 3)]
    """
    # BEGIN SOLUTION
    return Counter(len(word) for line in lines for word in line.split()).items()
    # END SOLUTION


def ngrams(lines: Iterable[str], n: int) -> Iterator[str]:
    """Yield the initials of every n words in a row that all start with a letter, across lines.

    >>> list(ngrams(["The 'quick' brown fox", "jumps"], 2))
    ['b f', 'f j']
    """
    # BEGIN SOLUTION
    last: Deque[str] = deque(maxlen=n)
    for line in lines:
        for word in line.split():
            last.append(word[0])
            if word[0] not in ascii_letters:
                last.clear()
            elif len(last) == n:
                yield " ".join(last)
    # END SOLUTION


def ngram_counts(lines: "RDD[str]", n: int) -> "RDD[Tuple[str, int]]":
    """Return (initials, count) for the n-grams of each partition."""
    # BEGIN SOLUTION
    found = lines.mapPartitions(lambda partition: ngrams(partition, n))
    return found.map(lambda ngram: (ngram, 1)).reduceByKey(add)
    # END SOLUTION


def frequencies(counts: "RDD[Tuple[str, int]]", theta: float) -> "RDD[Tuple[str, float]]":
    """Return each n-gram's share of those with its first initial, if that is at least theta."""
    # BEGIN SOLUTION
    def by_first_initial(pair: Tuple[str, int]) -> Tuple[str, int]:
        ngram, count = pair
        return ngram[0], count

    def with_share(pair: Tuple[str, int]) -> Tuple[str, float]:
        ngram, count = pair
        return ngram, count / totals[ngram[0]]

    totals = counts.map(by_first_initial).reduceByKey(add).collectAsMap()
    return counts.map(with_share).filter(lambda pair: pair[1] >= theta)
    # END SOLUTION


if __name__ == "__main__":
    job, text, output, *numbers = sys.argv[1:]
    sc = SparkContext(appName=job)
    lines = sc.textFile(text)
    if job == "wordcount":
        rows = word_counts(lines).map(lambda pair: "%s\t%d" % pair)
    elif job == "lengths":
        rows = lines.mapPartitions(count_lengths).reduceByKey(add).map(lambda pair: "%d %d" % pair)
    elif job == "count":
        rows = ngram_counts(lines, int(numbers[0])).map(lambda pair: "%s %d" % pair)
    else:
        shares = frequencies(ngram_counts(lines, int(numbers[0])), float(numbers[1]))
        rows = shares.map(lambda pair: "%s %.8f" % pair)
    rows.saveAsTextFile(output)
    sc.stop()
