"""Five questions on a file of tweets: their hashtags, the counts, the top tags, users and trends.

    spark-submit tweet_analysis.py INPUT OUTPUT_DIR

INPUT has a tweet of Twitter's API v1.1 on each line. A tweet's tags are its entities.hashtags, in
lower case. A trending topic is a tweet's whole list of tags, joined by commas, on one day.

The full script adds other forms of tweets, the tags that retweets lose, and trends as rises.
"""

import json
import os
import sys
from datetime import datetime
from operator import add
from typing import Any, Dict, Iterable, Tuple

from pyspark import RDD, SparkContext

TOP = 10
Tweet = Tuple[Any, ...]
ID, USER, DAY, TAGS = range(4)  # the fields of a Tweet


def parse(tweet: Dict[str, Any]) -> Tweet:
    """Return a tweet's id, its user's id, its day and its tags.

    >>> parse({"id": 7, "user": {"id": 1}, "created_at": "Thu Nov 20 09:15:00 +0000 2014",
    ...        "entities": {"hashtags": [{"text": "Tea"}]}})
    (7, 1, '2014-11-20', ['tea'])
    """
    # BEGIN SOLUTION
    day = datetime.strptime(tweet["created_at"], "%a %b %d %H:%M:%S %z %Y").date().isoformat()
    tags = [hashtag["text"].lower() for hashtag in tweet["entities"]["hashtags"]]
    return tweet["id"], tweet["user"]["id"], day, tags
    # END SOLUTION


def answers(tweets: "RDD[Tweet]") -> Dict[str, Iterable[Tuple[Any, ...]]]:
    """Return the rows of each output file, by the file's name."""
    # BEGIN SOLUTION
    def count(keys: "RDD[Any]") -> "RDD[Tuple[Any, int]]":
        return keys.map(lambda key: (key, 1)).reduceByKey(add)

    def rank(pair: Tuple[Any, int]) -> Tuple[int, Any]:
        return -pair[1], pair[0]

    tagged = tweets.filter(lambda tweet: len(tweet[TAGS]) > 0)
    tags = sorted(count(tagged.flatMap(lambda tweet: tweet[TAGS])).collect(), key=rank)
    users = count(tweets.map(lambda tweet: tweet[USER]))
    topics = count(tagged.map(lambda tweet: (tweet[DAY], ",".join(tweet[TAGS]))))
    return {
        "tweet_hashtags.tsv": tagged.map(lambda tweet: (tweet[ID], *tweet[TAGS])).collect(),
        "hashtags.tsv": tags,
        "top_hashtags.tsv": tags[:TOP],
        "top_users.tsv": users.takeOrdered(TOP, rank),
        "top_by_window.tsv": [(day, topic, n) for (day, topic), n in topics.takeOrdered(TOP, rank)],
    }
    # END SOLUTION


if __name__ == "__main__":
    source, output = sys.argv[1:]
    sc = SparkContext(appName="tweet_analysis")
    messages = sc.textFile(source).map(json.loads)
    tweets = messages.filter(lambda message: "user" in message).map(parse).cache()
    os.makedirs(output, exist_ok=True)
    for name, rows in answers(tweets).items():
        with open(os.path.join(output, name), "w", encoding="utf-8") as file:
            file.writelines("\t".join(map(str, row)) + "\n" for row in rows)
    sc.stop()
