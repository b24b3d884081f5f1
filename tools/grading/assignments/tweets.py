"""tweet_analysis.py: hashtags, users and trends."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from tools.grading.tables import Cells, highest_first, loose, ranked, tabbed, table, tables
from tools.grading.task import USES_SPARK, Check, Input, Run, Task
from tools.inputs import synthetic

TOP = 10
TOP_LISTS = ["top_hashtags.tsv", "top_users.tsv", "top_by_window.tsv"]


class Fact(NamedTuple):
    id: int
    user: int
    handle: str
    tags: list[str]
    is_retweet: bool
    day: date


def v1_fact(tweet: dict[str, Any]) -> Fact:
    source = tweet.get("retweeted_status", tweet)
    entities = source.get("extended_tweet", source)["entities"]
    tags = [tag["text"] for tag in entities["hashtags"]]
    day = datetime.strptime(tweet["created_at"], "%a %b %d %H:%M:%S %z %Y").astimezone(UTC).date()
    user = tweet["user"]
    return Fact(tweet["id"], user["id"], user["screen_name"], tags, source is not tweet, day)


def v2_fact(tweet: dict[str, Any], includes: dict[str, Any]) -> Fact:
    links = [link for link in tweet.get("referenced_tweets", []) if link["type"] == "retweeted"]
    whole = [link for link in links + includes.get("tweets", []) if "text" in link]
    source = next((one for one in whole for link in links if one["id"] == link["id"]), tweet)
    source = source.get("note_tweet", source)
    if "entities" in source:
        tags = [tag["tag"] for tag in source["entities"].get("hashtags", [])]
    else:
        tags = re.findall(r"(?<![\w/&])#(\w*[^\W\d_]\w*)", source["text"])
    users = [tweet["author"]] if "author" in tweet else includes.get("users", [])
    handle = {user["id"]: user["username"] for user in users}.get(tweet["author_id"], "")
    day = datetime.fromisoformat(tweet["created_at"]).date()
    return Fact(int(tweet["id"]), int(tweet["author_id"]), handle, tags, bool(links), day)


def facts_in(line: bytes) -> list[Fact]:
    """Return the tweets of a line from the API v1.1 or v2. A notice or a cut line has none."""
    with suppress(json.JSONDecodeError, UnicodeDecodeError):
        message = json.loads(line)
        if "user" in message:
            return [v1_fact(message)]
        data = message.get("data", message if "id" in message else [])
        tweets = data if isinstance(data, list) else [data]
        return [v2_fact(tweet, message.get("includes", {})) for tweet in tweets]
    return []


def lower_case(tag: str) -> str:
    return unicodedata.normalize("NFC", tag).replace("İ", "i").lower()


def oracle(tweets: Path, top: int | None = None) -> dict[str, list[str]]:
    """Return each file's right lines. Without `top`, the top lists are whole, with all ties."""
    copies = [fact for line in tweets.read_bytes().splitlines() for fact in facts_in(line)]
    by_id = {fact.id: fact for fact in sorted(copies, key=lambda fact: (fact.id, len(fact.tags)))}
    if not by_id:
        raise ValueError(f"{tweets} has no line from the Twitter API v1.1 or v2")
    facts = [fact._replace(tags=list(map(lower_case, fact.tags))) for fact in by_id.values()]
    tags = Counter(tag for fact in facts for tag in fact.tags)
    by_day = Counter((fact.day, tag) for fact in facts for tag in fact.tags)
    authors, days, trending = defaultdict(set), {fact.day for fact in facts}, []
    for fact in facts:
        for tag in [] if fact.is_retweet else fact.tags:
            authors[fact.day, tag].add(fact.user)
    for day in sorted(day for day in days if day - timedelta(1) in days):
        rises = {t: (len(authors[day, t]), len(authors[day - timedelta(1), t])) for t in tags}
        scores = {
            tag: (o - max(b, 1)) ** 2 / max(b, 1)
            for tag, (o, b) in rises.items()
            if o >= 5 and o > max(b, 1)
        }
        trending += [(day, tag, *rises[tag], f"{score:.2f}") for tag, score in ranked(scores)[:TOP]]
    handles = {fact.user: fact.handle for fact in facts if fact.handle}
    users = ranked(Counter(fact.user for fact in facts))
    return {
        "tweet_hashtags.tsv": tabbed((fact.id, *fact.tags) for fact in facts if fact.tags),
        "hashtags.tsv": tabbed(ranked(tags)),
        "top_hashtags.tsv": tabbed(ranked(tags)[:top]),
        "top_users.tsv": tabbed((user, handles.get(user, ""), n) for user, n in users[:top]),
        "top_by_window.tsv": tabbed((*key, count) for key, count in ranked(by_day)[:top]),
        "trending.tsv": tabbed(trending),
    }


def files_check(name: str, weight: int, files: list[str], top: int | None, hint: str) -> Check:
    def judge(run: Run) -> str:
        return tables(run.output, {file: run.answer[file] for file in files}, run.exact, top)

    return Check(name, weight, judge, hint)


def with_rounded_score(line: str) -> Cells:
    """Return a line's cells, with the last one at two decimals. A script need not round it."""
    cells, score = loose(line)[:-1], line.strip().rpartition("\t")[2]
    return (*cells, f"{float(score):.2f}" if re.fullmatch(r"\d{1,12}(\.\d+)?", score) else score)


def trends_right(run: Run) -> str:
    name = "trending.tsv"
    return table(run.output / name, run.answer[name], run.exact, reading=with_rounded_score)


def tops_in_order(run: Run) -> str:
    for name in TOP_LISTS:
        if run.answer[name]:
            highest_first(run.output / name, run.answer[name], -1)
    return "highest first"


def no_trends(run: Run) -> str:
    return "" if run.answer["trending.tsv"] else "no tag trends, so an empty file passes that check"


PLACE = 7
TASKS = [
    Task(
        "tweet_analysis",
        "tweet_analysis.py",
        "{tweets} {output}",
        {"tweets": Input("tweets.jsonl", lambda seed: synthetic.tweet_lines(Random(seed), 10_000))},
        "tweets",
        [
            USES_SPARK,
            files_check(
                "tags",
                4,
                ["tweet_hashtags.tsv", "hashtags.tsv"],
                None,
                "count each id once; take tags from a retweet's original and from extended_tweet",
            ),
            files_check("top lists", 3, TOP_LISTS, TOP, "keep the 10 highest; days are in UTC"),
            Check("order", 1, tops_in_order, "sort each top list by count, descending"),
            Check("trends", 2, trends_right, "count authors, without retweets"),
        ],
        points=10,
        oracle=oracle,
        weakness=no_trends,
    )
]
