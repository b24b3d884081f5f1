"""tweet_analysis.py: hashtags, users and trends."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from tools.grading.causes import has, ratio_of_totals
from tools.grading.tables import (
    Cells,
    all_of,
    any_of,
    highest_first,
    loose,
    ranked,
    tabbed,
    table,
    tables,
)
from tools.grading.task import USES_SPARK, Check, Input, Run, Task
from tools.inputs import synthetic

TOP = 10
RETWEET = re.compile(r"RT @\w+:")
TRENDS = "top_by_window.tsv"
TOP_LISTS = ["top_hashtags.tsv", "top_users.tsv", TRENDS]

Answer = dict[str, list[str]]  # each file's right lines


class Fact(NamedTuple):
    id: int
    user: int
    handle: str
    tags: list[str]
    is_retweet: bool
    day: date
    listed: list[str]  # its own entities.hashtags
    is_v1: bool


def v1_fact(tweet: dict[str, Any]) -> Fact:
    source = tweet.get("retweeted_status", tweet)
    entities = source.get("extended_tweet", source)["entities"]
    tags = [tag["text"] for tag in entities["hashtags"]]
    day = datetime.strptime(tweet["created_at"], "%a %b %d %H:%M:%S %z %Y").astimezone(UTC).date()
    user = tweet["user"]
    listed = [tag["text"] for tag in tweet.get("entities", {}).get("hashtags", [])]
    is_retweet = source is not tweet or bool(RETWEET.match(tweet.get("text", "")))
    return Fact(tweet["id"], user["id"], user["screen_name"], tags, is_retweet, day, listed, True)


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
    listed = [tag["tag"] for tag in tweet.get("entities", {}).get("hashtags", [])]
    is_retweet = bool(links or RETWEET.match(tweet.get("text", "")))
    ids = int(tweet["id"]), int(tweet["author_id"])
    return Fact(*ids, handle, tags, is_retweet, day, listed, False)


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


def read_facts(tweets: Path) -> list[Fact]:
    facts = [fact for line in tweets.read_bytes().splitlines() for fact in facts_in(line)]
    if not facts:
        raise ValueError(f"{tweets} has no line from the Twitter API v1.1 or v2")
    return facts


def deduplicate(copies: list[Fact]) -> list[Fact]:
    ordered = sorted(copies, key=lambda fact: (fact.id, len(fact.tags)))
    return list({fact.id: fact for fact in ordered}.values())


def oracle(tweets: Path, top: int | None = None) -> Answer:
    """Return the right lines by our own rules."""
    return answer_for(deduplicate(read_facts(tweets)), top)


def answer_for(facts: list[Fact], top: int | None = None) -> Answer:
    """Return each file's right lines. Without `top`, the top lists are whole, with all ties."""
    facts = [fact._replace(tags=list(map(lower_case, fact.tags))) for fact in facts]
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


def right_answers(tweets: Path) -> list[Answer]:
    """Return the answer by our rules, and then each other one that the lab's rules allow.

    The lab reads a tweet's own list, counts every line, and takes a whole list for a topic. To its
    code, a tweet with no tags has one empty tag.
    """
    copies = read_facts(tweets)
    listed = [fact._replace(tags=fact.listed) for fact in copies]
    lab = [fact for fact in listed if fact.is_v1] or listed
    answers = []
    for facts in deduplicate(copies), copies, deduplicate(listed), lab:
        topics = [fact._replace(tags=[",".join(fact.tags)] if fact.tags else []) for fact in facts]
        for changed in facts, [fact._replace(tags=fact.tags or [""]) for fact in facts]:
            answers.append(answer_for(changed))
        for changed in topics, [fact._replace(tags=fact.tags or [""]) for fact in topics]:
            answers.append({TRENDS: answer_for(changed)[TRENDS]})
    return answers


def tweet_lines(seed: int) -> Iterator[str]:
    """Yield v1.1 tweets that each come once and list all their tags, so that all rules agree."""
    rng, start = Random(seed), datetime(2024, 4, 6)
    prose, user = synthetic.text_lines(rng, 2000), synthetic.skewed(rng, range(1000, 6000), 0.6)
    draw = synthetic.skewed(rng, synthetic.TAGS + synthetic.made_up_words(rng, 2000))
    for i in range(10_000):
        tags = list({tag.lower(): tag for tag in draw(rng.choice([0, 0, 1, 1, 2, 3]))}.values())
        when, words = start + timedelta(seconds=i * 34), next(prose).strip()
        tweet = synthetic.plain_tweet(1776 * 10**15 + 4099 * i, when, user(1)[0], words, tags)
        yield json.dumps(tweet | {"text": tweet["text"] + rng.choice(["", "!"])}) + "\n"


def id_and_tags(line: str) -> Cells:
    """Return a tweet's id and tags. The lab lists them in their own case."""
    return tuple(re.split(r"[\s,]+", lower_case(line).strip()))


def id_and_count(line: str) -> Cells:
    """Return a user's id and count. The lab asks for no handle."""
    return loose(line)[:1] + loose(line)[1:][-1:]


def day_and_topic(line: str) -> Cells:
    """Return a day as the lab writes it, such as Apr 06, the tags with commas, and the count."""
    day, *rest = loose(line)
    with suppress(ValueError):
        day = f"{date.fromisoformat(day):%b %d}"
    return day.strip(), ",".join(" ".join(rest[:-1]).replace(",", " ").split()), *rest[-1:]


def cause(got: list[Cells], right: list[Cells]) -> str | None:
    if any(len(line) == 2 and line[0] != line[0].lower() for line in got):
        return "a tag has capitals: put tags in lower case before you count them"
    if has("^#|!$", got) and not has("^#|!$", right):
        return "a tag has # or punctuation: take tags from entities.hashtags, not from the text"
    if max(map(len, got)) == 2 < max(map(len, right)) and got[0][0].isdigit():
        return "no tweet has a second tag: count all of them"
    if len(got[0]) == 3 and ratio_of_totals(got, right) > 2:
        return "the counts are too high: count each day on its own"
    return None


READINGS = {"tweet_hashtags.tsv": id_and_tags, "top_users.tsv": id_and_count, TRENDS: day_and_topic}


def file_right(run: Run, name: str) -> str:
    """Check one file against each answer. A plain run holds our script to our own."""
    top = TOP if name in TOP_LISTS else None
    answers = [answer[name] for answer in run.answer[: 1 if run.exact else None] if name in answer]
    reading = READINGS.get(name, loose)
    if reading is id_and_count and not run.exact:  # or feedback would seem to ask for handles
        answers = [tabbed(map(reading, lines)) for lines in answers]
    check = partial(
        table, run.output / name, exact=run.exact, top=top, reading=reading, cause=cause
    )
    return any_of(partial(check, list(lines)) for lines in dict.fromkeys(map(tuple, answers)))


def files_right(names: list[str], run: Run) -> str:
    return all_of([partial(file_right, run, name) for name in names])


def trends_right(run: Run) -> str:
    if run.exact:
        tables(run.output, {"trending.tsv": run.answer[0]["trending.tsv"]}, exact=True)
    return file_right(run, TRENDS)


def tops_in_order(run: Run) -> str:
    for name in TOP_LISTS:
        if run.answer[0][name]:
            highest_first(run.output / name, run.answer[0][name], -1)
    return "highest first"


PLACE = 7
TASKS = [
    Task(
        "tweet_analysis",
        "tweet_analysis.py",
        "{tweets} {output}",
        {"tweets": Input("tweets.jsonl", tweet_lines)},
        "tweets",
        [
            USES_SPARK,
            Check(
                "tags",
                4,
                partial(files_right, ["tweet_hashtags.tsv", "hashtags.tsv"]),
                "take each tweet's tags from entities.hashtags, and count them in lower case",
            ),
            Check(
                "top lists",
                3,
                partial(files_right, TOP_LISTS[:2]),
                "keep the 10 highest; count users by user.id, with or without tags",
            ),
            Check("order", 1, tops_in_order, "sort each top list by count, descending"),
            Check("trends", 2, trends_right, "count all of a tweet's tags, by its own created_at"),
        ],
        points=10,
        oracle=right_answers,
        writes="A folder of five files, with tabs between cells: `tweet_hashtags.tsv` (id, tags), "
        "`hashtags.tsv` (tag, count), and the top 10 in `top_hashtags.tsv` (tag, count), "
        "`top_users.tsv` (user id, count) and `top_by_window.tsv` (day, topic, count), for all "
        "days together. Ties may fall either way, and tweets with no tag may be left out of the "
        "tags and topics",
    )
]
