"""The most popular hashtags of a stream, from a reservoir sample of 100.

    spark-submit task3.py PORT OUTPUT_FILE

The first 100 tags are kept. After that, the n-th tag replaces a random one with chance 100/n. That
leaves every tag so far equally likely to be in the sample. Tweets come from PORT, one on a line.

The full script adds X's live stream, other forms of tweets, and the whole tags of retweets.
"""

import json
import random
import sys
from collections import Counter
from typing import List, Tuple

from pyspark import RDD, SparkContext
from pyspark.streaming import StreamingContext

SIZE = 100


class Reservoir:
    """A uniform random sample of SIZE items from a stream of any length."""

    def __init__(self) -> None:
        self.sample: List[str] = []
        self.seen = 0

    def add(self, item: str) -> None:
        """Count an item, and perhaps keep it.

        >>> reservoir = Reservoir()
        >>> for number in range(1000):
        ...     reservoir.add(str(number))
        >>> len(reservoir.sample), reservoir.seen
        (100, 1000)
        """
        # BEGIN SOLUTION
        self.seen += 1
        if self.seen <= SIZE:
            self.sample.append(item)
        elif random.random() < SIZE / self.seen:
            self.sample[random.randrange(SIZE)] = item
        # END SOLUTION


def top_tags(sample: List[str]) -> List[Tuple[str, int]]:
    """Return (tag, count) for the three highest frequencies, the highest first and ties by tag.

    >>> top_tags(list("aaaabbbddcce"))
    [('a', 4), ('b', 3), ('c', 2), ('d', 2)]
    """
    # BEGIN SOLUTION
    counts = Counter(sample)
    highest = sorted(set(counts.values()))[-3:]
    top = [(tag, count) for tag, count in sorted(counts.items()) if count in highest]
    return sorted(top, key=lambda pair: -pair[1])
    # END SOLUTION


def tags_of(line: str) -> List[str]:
    hashtags = json.loads(line).get("entities", {}).get("hashtags", [])
    return [hashtag["text"] for hashtag in hashtags]


def write_blocks(batch: "RDD[List[str]]") -> None:
    """Add each tweet's tags to the sample, and append a block of the top tags for that tweet."""
    global tweets
    with open(sys.argv[2], "a", encoding="utf-8") as file:
        for tags in batch.collect():
            tweets += 1
            for tag in tags:
                reservoir.add(tag)
            lines = "".join(f"{tag} : {count}\n" for tag, count in top_tags(reservoir.sample))
            file.write(f"The number of tweets with tags from the beginning: {tweets}\n{lines}\n")


if __name__ == "__main__":
    reservoir, tweets = Reservoir(), 0
    open(sys.argv[2], "w").close()
    ssc = StreamingContext(SparkContext(appName="task3"), 5)
    lines = ssc.socketTextStream("localhost", int(sys.argv[1]))
    lines.map(tags_of).filter(lambda tags: len(tags) > 0).foreachRDD(write_blocks)
    ssc.start()
    ssc.awaitTermination()
