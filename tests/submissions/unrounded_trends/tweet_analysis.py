# Written from docs/tweets.md.
import json
import os
import sys
from datetime import datetime

from pyspark import SparkContext


def parse(line):
    t = json.loads(line)
    if "data" in t:
        d = t["data"]
        return [
            (
                int(d["id"]),
                (
                    d["author_id"],
                    t["includes"]["users"][0]["username"],
                    d["created_at"][:10],
                    False,
                    [h["tag"].lower() for h in d["entities"]["hashtags"]],
                ),
            )
        ]
    if "user" not in t:
        return []
    s = t.get("retweeted_status", t)
    e = s.get("extended_tweet", s)["entities"]
    day = datetime.strptime(t["created_at"], "%a %b %d %H:%M:%S +0000 %Y").strftime("%Y-%m-%d")
    return [
        (
            t["id"],
            (
                t["user"]["id_str"],
                t["user"]["screen_name"],
                day,
                s is not t,
                [h["text"].lower() for h in e["hashtags"]],
            ),
        )
    ]


sc = SparkContext()
out = sys.argv[2]
os.makedirs(out)
tw = sc.textFile(sys.argv[1]).flatMap(parse).reduceByKey(lambda a, b: a).cache()


def save(n, rows):
    with open(os.path.join(out, n), "w") as f:
        for r in rows:
            print(*r, sep="\t", file=f)


def ranked(rdd):
    return sorted(rdd.countByValue().items(), key=lambda x: (-x[1], x[0]))


save("tweet_hashtags.tsv", [(i, *v[4]) for i, v in tw.sortByKey().collect() if v[4]])
v = tw.values()
tags = ranked(v.flatMap(lambda t: t[4]))
save("hashtags.tsv", tags)
save("top_hashtags.tsv", tags[:10])
save("top_users.tsv", [(*k, n) for k, n in ranked(v.map(lambda t: t[:2]))[:10]])
save(
    "top_by_window.tsv",
    [(*k, n) for k, n in ranked(v.flatMap(lambda t: [(t[2], g) for g in t[4]]))[:10]],
)
au = (
    v.filter(lambda t: not t[3])
    .flatMap(lambda t: [((t[2], g), t[0]) for g in t[4]])
    .distinct()
    .countByKey()
)
days = sorted(v.map(lambda t: t[2]).distinct().collect())
rows = []
for a, b in zip(days, days[1:]):
    r = [(g, o, au.get((a, g), 0)) for (d, g), o in au.items() if d == b and o >= 5]
    r = [(b, g, o, e, (o - max(e, 1)) ** 2 / max(e, 1)) for g, o, e in r if o > max(e, 1)]
    rows += sorted(r, key=lambda x: (-x[4], x[1]))[:10]
save("trending.tsv", rows)
