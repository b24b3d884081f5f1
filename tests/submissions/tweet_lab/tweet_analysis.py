# The lab's five questions, by the lab's rules, in our file names.
import json
import os
import sys
from datetime import datetime
from operator import add

from pyspark import SparkContext

sc = SparkContext()
out = sys.argv[2]
os.makedirs(out, exist_ok=True)


def load(l):
    try:
        return [json.loads(l)]
    except ValueError:
        return []


tw = sc.textFile(sys.argv[1]).flatMap(load).filter(lambda t: "user" in t).cache()
tags = lambda t: [h["text"].lower() for h in t["entities"]["hashtags"]]
day = lambda t: datetime.strptime(t["created_at"], "%a %b %d %H:%M:%S %z %Y").date().isoformat()
count = lambda r: sorted(
    r.map(lambda k: (k, 1)).reduceByKey(add).collect(), key=lambda p: (-p[1], p[0])
)


def w(n, rows):
    open(os.path.join(out, n), "w").write("".join("\t".join(map(str, r)) + "\n" for r in rows))


w("tweet_hashtags.tsv", sorted(tw.filter(tags).map(lambda t: (t["id"], *tags(t))).collect()))
c = count(tw.flatMap(tags))
w("hashtags.tsv", c)
w("top_hashtags.tsv", c[:10])
w(
    "top_users.tsv",
    [(*k, n) for k, n in count(tw.map(lambda t: (t["user"]["id"], t["user"]["screen_name"])))[:10]],
)
w(
    "top_by_window.tsv",
    [(*k, n) for k, n in count(tw.flatMap(lambda t: [(day(t), g) for g in tags(t)]))[:10]],
)
