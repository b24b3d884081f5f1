#!/usr/bin/env python3
"""Hashtags, users and trends in an archive of tweets.

    spark-submit tweet_analysis.py data/tweets.jsonl out/tweets

INPUT is JSON Lines, a JSON array, or the unpacked folder of your own X archive. Each tweet counts
once, and each output is a small pipeline over those. A trend is a rise, not a large count: with o
authors in a window and e in the one before (at least 1), a tag scores (o - e)^2 / e, if o >= 5.
"""

import argparse
import gc
import glob
import html
import json
import math
import os
import re
import shutil
import socket
import sys
import tempfile
import time
import unicodedata
from collections import Counter, defaultdict
from contextlib import closing, suppress
from datetime import datetime
from fractions import Fraction
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel
from pyspark.accumulators import AddingAccumulatorParam

MIN_AUTHORS = 5
WINDOWS = {"day": (86400, "%Y-%m-%d"), "hour": (3600, "%Y-%m-%dT%H")}  # seconds, and the label
UNKNOWN = -1  # in place of a user or a window
NOBODY = (UNKNOWN, "")
OUTPUTS = ("top_hashtags", "hashtags", "tweet_hashtags", "top_users", "top_by_window", "trending")

Json = Dict[str, Any]
Author = Tuple[int, str]  # a user's id or, in a file without those, UNKNOWN and the handle


class Tweet(NamedTuple):
    """The fields of a tweet that the outputs need."""

    id: int
    tags: Tuple[str, ...]
    user: int
    handle: str
    window: int  # counted from 1970
    is_retweet: bool
    replaces: Tuple[int, ...]  # the ids of its earlier versions, if it was edited
    edited_at: str  # on Mastodon, where an edit keeps its id


class TagReport(NamedTuple):
    """A tag's uses, and its authors without retweets, in each window."""

    tag: str
    uses: Dict[int, int]
    authors: Dict[int, int]


def author_of(tweet: Tweet) -> Author:
    """Return a key for the author: the user's id alone, or the handle if the id is unknown."""
    return tweet.user, tweet.handle if tweet.user == UNKNOWN else ""


def rank(pair: Tuple[Any, Any]) -> Tuple[Any, Any]:
    """Return a sort key for (name, count) that puts the highest count first, and ties by name.

    >>> sorted([("rain", 1), ("tea", 2), ("art", 1)], key=rank)
    [('tea', 2), ('art', 1), ('rain', 1)]
    """
    name, count = pair
    return -count, name


def trend_score(now: int, before: int) -> Fraction:
    """Score a rise from `before` authors to `now`.

    >>> float(trend_score(7, 2)), float(trend_score(6, 0))
    (12.5, 25.0)
    """
    expected = max(before, 1)
    return Fraction((now - expected) ** 2, expected)


def tsv_line(row: Iterable[Any]) -> str:
    r"""Join cells with tabs. A cell that starts with a double quote gets a ', for spreadsheets.

    >>> print(tsv_line(['"tea']), end="")
    '"tea
    """
    line = "\t".join(map(str, row)) + "\n"
    return re.sub('(^|\t)"', "\\1'\"", line) if '"' in line else line


def collect_sorted(pairs: "RDD[Any]", at_once: int = 1_000_000) -> Iterable[Any]:
    """Return sorted(pairs.collect()). A large result is sorted by Spark and fetched in parts."""
    limit = at_once // pairs.persist(StorageLevel.DISK_ONLY).getNumPartitions() + 1
    heads = pairs.mapPartitions(lambda part: [list(islice(part, limit))]).collect()
    if all(len(head) < limit for head in heads):
        return sorted(pair for head in heads for pair in head)
    ordered: Any = pairs.sortByKey(numPartitions=pairs.count() // at_once + 1)
    # This is toLocalIterator, which on Spark 2.3 would end in silence if a task failed.
    parts = range(ordered.getNumPartitions())
    return (pair for part in parts for pair in ordered.context.runJob(ordered, iter, [part]))


def deduplicate(copies: "RDD[Tweet]", tasks: int) -> "RDD[Tweet]":
    """Keep one copy of each id (the last edit, then the most tags), and drop older versions.

    The result is persisted. Spark moves and stores plain tuples much faster than named ones.
    """
    def by_id(tweet: Tweet) -> Iterator[Tuple[int, Any]]:
        yield tweet.id, tuple(tweet)
        for old in tweet.replaces:
            yield old, None

    def quality(fields: Any) -> Any:
        tweet = Tweet(*fields)
        return tweet.edited_at, len(tweet.tags), tweet

    def better_copy(one: Any, other: Any) -> Any:
        is_replaced = one is None or other is None
        return None if is_replaced else max(one, other, key=quality)

    def spread(tweet_id: int) -> int:
        return tweet_id % 1_000_003  # a prime: ids end in the same bits, and would share a task

    kept = copies.flatMap(by_id).reduceByKey(better_copy, tasks, spread).values().filter(bool)
    return kept.persist(StorageLevel.DISK_ONLY).map(Tweet._make)


def tags_by_tweet(tagged: "RDD[Tweet]") -> Iterator[Tuple[Any, ...]]:
    """Yield a row (id, tag, tag, ...) for each tweet, in order of id."""
    rows = collect_sorted(tagged.map(lambda tweet: (tweet.id, tweet.tags)))
    return ((tweet_id, *tags) for tweet_id, tags in rows)


def top_users(tweets: "RDD[Tweet]", top: int) -> List[Tuple[Any, str, int]]:
    """Return the id, latest handle and number of tweets of the users with the most."""
    def by_author(tweet: Tweet) -> Any:
        id_and_handle = tweet.id if tweet.handle else UNKNOWN, tweet.handle
        return author_of(tweet), (1, id_and_handle)

    def merge(one: Any, other: Any) -> Any:
        (count, latest), (other_count, other_latest) = one, other
        return count + other_count, max(latest, other_latest)

    def most_tweets_first(pair: Any) -> Any:
        author, (count, _) = pair
        return -count, author

    users = tweets.map(by_author).reduceByKey(merge, tweets.getNumPartitions())
    leaders = users.filter(lambda pair: pair[0] != NOBODY).takeOrdered(top, most_tweets_first)
    return [("" if user == UNKNOWN else user, handle, count)
            for (user, _), (count, (_, handle)) in leaders]


def tag_reports(tagged: "RDD[Tweet]") -> "RDD[TagReport]":
    """Gather each tag's uses, and count them by window. A retweet adds a use, but no author."""
    def uses_in(tweet: Tweet) -> Any:
        author = NOBODY if tweet.is_retweet else author_of(tweet)
        return [(tag, (tweet.window, author)) for tag in tweet.tags]

    def report(pair: Any) -> TagReport:
        tag, uses = pair
        authors = Counter(window for window, author in set(uses) if author != NOBODY)
        return TagReport(tag, dict(Counter(window for window, _ in uses)), dict(authors))

    return tagged.flatMap(uses_in).groupByKey(tagged.getNumPartitions()).map(report)


def tag_counts(reports: "RDD[TagReport]") -> "RDD[Tuple[str, int]]":
    """Return each tag and its uses in all windows."""
    return reports.map(lambda report: (report.tag, sum(report.uses.values())))


def top_window_tag_pairs(reports: "RDD[TagReport]", top: int) -> List[Tuple[int, str, int]]:
    """Return the highest counts of any tag in any window, as (window, tag, count)."""
    def counts(report: TagReport) -> Any:
        return [((window, report.tag), n) for window, n in report.uses.items() if window != UNKNOWN]

    best = reports.flatMap(counts).takeOrdered(top, rank)
    return [(window, tag, count) for (window, tag), count in best]


def trends(reports: "RDD[TagReport]", windows: Set[int], top: int) -> Iterator[Tuple[Any, ...]]:
    """Yield each window's steepest rises, as (window, tag, authors, authors before, score).

    `windows` are those that have tweets. A window needs the one before it to be among them.
    """
    def rises(report: TagReport) -> Iterator[Tuple[Any, ...]]:
        for window, now in report.authors.items():
            before = report.authors.get(window - 1, 0)
            if window - 1 in windows and now >= MIN_AUTHORS and now > before:
                yield window, -trend_score(now, before), report.tag, now, before

    found = reports.flatMap(rises).collect()
    for _, in_window in groupby(sorted(found), key=lambda rise: rise[0]):
        for window, score, tag, now, before in islice(in_window, top):
            yield window, tag, now, before, f"{float(-score):.2f}"


# ---- The command ----


def main() -> None:
    args = parse_args()
    sc = create_context()
    paths = {name: os.path.join(args.output, f"{name}.tsv") for name in OUTPUTS}
    files = tweet_files(input_files(sc, args.input, paths.values()))

    window_seconds, label = WINDOWS[args.window]
    read = partial(parse_tweet, window_seconds, read_notes(sc, files),
                   only_listed=args.tags == "listed")
    copies, describe_skipped = read_tweets(read_with_whole_arrays(sc, files), read, args.input)
    tweets = deduplicate(copies, task_count(sc, files))
    in_window = tweets.map(lambda tweet: tweet.window).countByValue()
    if not in_window:
        raise BadInput(f"{args.input} holds no tweet; {FORMATS}; {describe_skipped()}")
    windows = set(in_window) - {UNKNOWN}

    def with_window_labels(rows: Iterable[Tuple[Any, ...]]) -> Iterator[Tuple[Any, ...]]:
        for window, *cells in rows:
            yield (time.strftime(label, time.gmtime(window * window_seconds)), *cells)

    tagged = tweets.filter(lambda tweet: bool(tweet.tags))
    reports = tag_reports(tagged).persist(StorageLevel.DISK_ONLY)
    counts = tag_counts(reports)
    tables: Dict[str, Iterable[Tuple[Any, ...]]] = {
        "top_hashtags": counts.takeOrdered(args.top, rank),
        "hashtags": (pair for _, pair in collect_sorted(counts.keyBy(rank))),
        "tweet_hashtags": tags_by_tweet(tagged),
        "top_users": top_users(tweets, args.top),
        "top_by_window": with_window_labels(top_window_tag_pairs(reports, args.top)),
        "trending": with_window_labels(trends(reports, windows, args.top)),
    }
    write_files(sc, {paths[name]: map(tsv_line, rows) for name, rows in tables.items()})

    warn = partial(print, file=sys.stderr)
    warn(f"tweets: {sum(in_window.values())}; {describe_skipped()}")
    if in_window.get(UNKNOWN):
        warn(f"tweets in no window, as they have no readable created_at: {in_window[UNKNOWN]}")
    if not tables["top_users"]:
        warn("no top users and no trends: these tweets do not say who wrote them")
    elif windows and not any(window - 1 in windows for window in windows):
        hint = "; try --window hour" if args.window == "day" else ""
        warn(f"no trends: no {args.window} has tweets in the one before it as a baseline{hint}")


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("input", metavar="INPUT", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets six tab-separated files")
    parser.add_argument("--top", type=int, default=10,
                        help="the length of each top list (default: 10)")
    parser.add_argument("--window", choices=list(WINDOWS), default="day",
                        help="the span that trends compare (default: day)")
    parser.add_argument("--tags", choices=["all", "listed"], default="all",
                        help="listed is only a tweet's own entities.hashtags (default: all)")
    args = parser.parse_args()
    if args.top < 1:
        parser.error("--top must be at least 1")
    return args


# ==== You may stop reading here. The rest reads the input and writes the output. ====

# ---- Tweets and their tags: the same in both scripts that read tweets ----

NOTICES = ("delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect",
           "warning", "errors", "meta")
BAD_BYTE = "\uffff"  # stands for a byte that is not UTF-8; no text has this character
URL = re.compile(r"""
    (?: https?:// | pic\.(?:twitter|x)\.com/          # these may be glued to a tag
      | (?<![#\w.-]) (?:[a-z0-9-]+\.)+ [a-z]{2,}/ )   # any other name.xx/ starts a word
    [!-~\xc0-\u052f]*""", re.ASCII | re.IGNORECASE | re.VERBOSE)
# Joiners, and the punctuation that Catalan, Hebrew, Tibetan, Cyrillic and Japanese put in words.
IN_WORDS = "_\u200c\u200d\xb7\u05be\u05f3\u05f4\u0f0b\u0f0c\ua67e〃〜゛゜゠・～"
EMOJI_MARKS = "\ufe0e\ufe0f\u20e3"
UNSAFE_NAME = re.compile('^"*[=+@-]|[\\s\x00-\x1f\x7f-\x9f\ud800-\udfff]')
RETWEET = re.compile(r"RT @\w+:")  # the only mark of a retweet in some files
CUT_LENGTH = 139  # X cuts a retweet's text at about this many characters, and adds "…"
NEXT_VALUE = re.compile(r"\s*(?=[\[{]|\Z)")


class BadRecord(Exception):
    """A line or record that cannot be read as a tweet."""


class NotJson(BadRecord):
    """A text that is cut off, or is no JSON at all."""


class NotUtf8(BadRecord):
    """A record with a bad byte in a tag or handle."""


def field(record: Any, *names: str) -> Any:
    """Return the first non-null field among `names`.

    >>> field({"id": 7}, "id_str", "id"), field({"id": 7}, "text"), field(None, "id")
    (7, None, None)
    """
    if isinstance(record, dict):
        for name in names:
            if name in record and record[name] is not None:
                return record[name]
    return None


def expect(kind: type, value: Any) -> Any:
    """Return value. Raise BadRecord if it is neither empty nor of this type."""
    if value and not isinstance(value, kind):
        raise BadRecord(f"it has {value!a:.40} in place of a {kind.__name__}")
    return value


def char_class(char: str) -> str:
    """Classify a character for tags_in_text: "a" for a letter, "0" for a digit or joiner.

    "#" and "&" stand for themselves, "?" for a bad byte, and " " for anything else.
    """
    category = unicodedata.category(char)
    if category[0] in "LM" and char not in EMOJI_MARKS:
        return "a"
    if category == "Nd" or char in IN_WORDS:
        return "0"
    return {"#": "#", "＃": "#", "&": "&", BAD_BYTE: "?"}.get(char, " ")


def tags_in_text(text: str) -> List[str]:
    """Find hashtags by Twitter's rule: a # before a word that has a letter, outside a URL.

    >>> tags_in_text("#tea (#1st) #12 a#b example.com/#part")
    ['tea', '1st']
    """
    text = URL.sub(" ", text.replace("#<span>", " #"))  # Mastodon's tags are HTML
    kinds = "".join(map(char_class, text))
    if re.search("[?]#|#[a0]*[?]", kinds):  # that byte may or may not have been a letter
        raise NotUtf8("a tag is not UTF-8")
    found = re.finditer("(?<![a0&])#(0*a[a0]*)(?![a0#])", kinds)
    return [text[match.start(1):match.end(1)] for match in found]


def is_safe_name(text: Any) -> bool:
    """Return whether a tag or handle is one word, and no formula. Raise NotUtf8 if damaged."""
    if not text:
        return False
    if BAD_BYTE in expect(str, text):
        raise NotUtf8("a tag or handle is not UTF-8")
    return not UNSAFE_NAME.search(text)


def text_of(tweet: Any) -> Optional[str]:
    return expect(str, field(tweet, "full_text", "text", "rawContent", "content"))


def extended_form(tweet: Any) -> Optional[Json]:
    """Return the part of a long post that holds its whole text and tags, or None."""
    return expect(dict, field(tweet, "extended_tweet", "note_tweet", "note_post"))


def original_of(tweet: Json, message: Json) -> Optional[Json]:
    """Return a retweet's original (itself, if that is not included); None for other tweets."""
    for link in expect(list, field(tweet, "referenced_tweets", "referenced_posts")) or []:
        if field(link, "type") == "retweeted":
            if "text" in link or "entities" in link:
                return link
            linked = expect(list, field(message.get("includes"), "tweets", "posts")) or []
            return next((one for one in linked if field(one, "id") == link.get("id")), tweet)
    original = expect(dict, field(tweet, "retweeted_status", "retweetedTweet", "reblog"))
    return original or (tweet if RETWEET.match(text_of(tweet) or "") else None)


def tag_names(listed: List[Any]) -> List[str]:
    """Return the names in a list of tags, each of which is a text or an object."""
    tags = (field(tag, "text", "tag", "name") if isinstance(tag, dict) else tag for tag in listed)
    return [unicodedata.normalize("NFC", tag) for tag in tags if is_safe_name(tag)]


def tags_of(tweet: Json) -> List[str]:
    """Return a tweet's own tags. A long post has them all only in its long form."""
    source = extended_form(tweet) or tweet
    entities = expect(dict, field(source, "entities"))
    listed = expect(list, field(entities, "hashtags"))
    if listed is None:
        listed = expect(list, field(source, "hashtags"))
    if listed is None and field(source, "account", "content") is not None:  # Mastodon
        listed = expect(list, field(source, "tags"))
    if listed is None and entities is None:
        listed = tags_in_text(text_of(source) or "")
    if not listed:
        return []
    tags, text = tag_names(listed), text_of(source) or ""
    is_cut = tags and len(text) >= CUT_LENGTH and RETWEET.match(text)
    return tags[:-1] if is_cut and text.endswith((f"#{tags[-1]}…", f"＃{tags[-1]}…")) else tags


def is_tweet(record: Any, message: Json) -> bool:
    """Return whether a record is a tweet. Users and lists have a name in place of a text."""
    if not isinstance(record, dict):
        return False
    if text_of(record) is not None:
        return not str(record.get("_type")).endswith("Tombstone")  # snscrape's deleted tweet
    parts = field(record, "id_str", "entities", "author_id"), extended_form(record)
    return "name" not in record and (parts != (None, None) or bool(original_of(record, message)))


def as_list(value: Any) -> List[Any]:
    """Return a list as it is, and any other value in a list of its own."""
    return value if isinstance(value, list) else [value]


def json_values(text: str, decoder: Optional[json.JSONDecoder] = None) -> Iterator[Any]:
    """Yield the JSON values that stand back to back in a text, and each item of an array.

    >>> list(json_values('{"id": 1}{"id": 2} [{"id": 3}]'))
    [{'id': 1}, {'id': 2}, {'id': 3}]
    """
    # Spark reads a bad byte as U+FFFD, which a JSON escape may stand for too.
    text, position = text.lstrip("\ufeff \t\r\n").replace("\ufffd", BAD_BYTE), 0
    while position < len(text):
        try:
            value, end = (decoder or json.JSONDecoder()).raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise NotJson(error) from error
        gap = NEXT_VALUE.match(text, end)
        if not gap:
            raise NotJson(json.JSONDecodeError("Extra data", text, end))
        yield from as_list(value)
        position = gap.end()


def read_json(text: str, read: Callable[[Json, Json], Any],
              decoder: Optional[json.JSONDecoder] = None) -> Iterator[Any]:
    """Yield read(tweet, message) for each tweet of a JSON text, and a BadRecord for each fault.

    >>> list(read_json('{"data": [{"text": "#tea"}, {"name": "Ann"}]}', lambda t, _: tags_of(t)))
    [['tea'], BadRecord('it is not a tweet')]
    """
    try:
        for message in json_values(text, decoder):  # a tweet, a page of tweets, or a notice
            inside = field(message, "data", "statuses", "results", "tweet")
            for record in [message] if inside is None else as_list(inside):
                try:
                    if is_tweet(record, message):
                        yield read(record, message)
                    elif field(record, *NOTICES) is None:
                        yield BadRecord("it is not a tweet")
                except BadRecord as fault:
                    yield fault
    except NotJson as fault:
        yield fault


# ---- Who wrote a tweet, and when ----

CLOCK = re.compile(r"""
    (.*?) [T ]                                          # the day
    ([01]?\d|2[0-3]) : ([0-5]\d) (?::(\d\d)[\d.]*)?     # hour, minute, second
    ([ ]?(?:Z|UTC?|GMT)? (?:[+-]\d\d(?::?\d\d)?)?)      # an offset; names like CST are ambiguous
    ((?:[ ]\d{4})?)                                     # Twitter puts the year last
    """, re.VERBOSE)
DATE_FORMATS = ("%a %b %d %Y", "%Y-%m-%d", "%a, %d %b %Y", "%d %b %Y")
MIDNIGHTS: Dict[Tuple[str, str], Optional[float]] = {}  # reading a date is slow, so each is kept


def midnight(day: str, zone: str) -> Optional[float]:
    """Return the start of a day in a time zone as seconds since 1970, or None if it is invalid.

    >>> midnight("1970-01-02", "+01:00"), midnight("Fri Jan 02 1970", "Z")
    (82800.0, 86400.0)
    """
    offset = (re.sub(r"[^-+\d]", "", zone) or "+").ljust(5, "0")
    for day_format in DATE_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(f"{day} {offset}", f"{day_format} %z").timestamp()
    return None


def parse_time(when: Any) -> Optional[float]:
    """Return a time as seconds since 1970, or None if it cannot be read exactly.

    >>> [parse_time(when) for when in ("1970-01-01T02:01:00+01:00", 1579687200000, "soon")]
    [3660.0, 1579687200.0, None]
    """
    parts = CLOCK.fullmatch(str(when))
    if parts:
        day, hour, minute, second, zone, year = parts.groups("0")
        key = day + year, zone
        start = MIDNIGHTS.get(key) or MIDNIGHTS.setdefault(key, midnight(*key))
        return None if start is None else start + int(hour) * 3600 + int(minute) * 60 + int(second)
    if re.fullmatch(r"\d{9,19}(\.\d+)?", str(when)):  # seconds, or thousandths of them, and so on
        scaled = (float(when) / 1000**i for i in range(4))
        return next((seconds for seconds in scaled if 1e9 < seconds < 4e9), None)  # 2001 to 2096
    return None


def parse_id(value: Any) -> int:
    """Return an id as a number. A float is refused, as it has lost its last digits."""
    if type(value) is int and value >= 0:
        return value
    if type(value) is str and value.isdecimal() and len(value) < 100:
        return int(value)
    raise BadRecord(f"its id is {value!a:.40}")


def lower_case(tag: str) -> str:
    r"""Return a tag in lower case, without the invisible dot that a Turkish capital I leaves.

    >>> lower_case("\u0130zmir")
    'izmir'
    """
    return unicodedata.normalize("NFC", tag.lower().replace("i\u0307", "i"))


def user_of(tweet: Json, message: Json) -> Tuple[int, str]:
    """Return the id and the handle of a tweet's author: UNKNOWN and "" where they are missing."""
    user, user_id = field(tweet, "user", "author", "account"), tweet.get("author_id")
    if not user:
        linked = expect(list, field(message.get("includes"), "users")) or []
        user = next((one for one in linked if field(one, "id") == user_id), None)
    own_id = field(user, "id_str", "id")
    user_id = user_id if own_id is None else own_id
    names = "screen_name", "acct", "username"
    handle = field(user, *names) or field(tweet, *names)
    handle = handle if is_safe_name(handle) else ""
    return UNKNOWN if user_id is None else parse_id(user_id), handle


def earlier_ids(tweet_id: int, tweet: Json) -> Tuple[int, ...]:
    """Return the ids of an edited tweet's earlier versions.

    >>> earlier_ids(7, {"editState": {"editTweetIds": [6, 7]}})
    (6,)
    """
    edits = field(tweet, "edit_history_tweet_ids", "edit_history_post_ids", "edit_history",
                  "edit_info", "editState")
    while isinstance(edits, dict):
        edits = field(edits, "edit_tweet_ids", "editTweetIds", "initial", "edit",
                      "editControlInitial")
    return tuple(old for old in map(parse_id, as_list(edits)) if old < tweet_id) if edits else ()


def parse_tweet(window_seconds: int, notes: "Notes", record: Json, message: Json,
                only_listed: bool = False) -> Tweet:
    """Return a record's Tweet, with lower-case tags. `message` is the line that holds the record.

    A retweet gets its original's tags. With `only_listed`, a tweet gets just its entities.hashtags.
    """
    tweet_id = parse_id(field(record, "id_str", "id"))
    seconds = parse_time(field(record, "created_at", "date"))
    original = original_of(record, message)
    whole = original or (match_note(record, notes[seconds]) if seconds in notes else record)
    window = UNKNOWN if seconds is None or seconds < 0 else int(seconds // window_seconds)
    if only_listed:
        tags = tag_names(expect(list, field(field(record, "entities"), "hashtags")) or [])
    else:
        tags = tags_of(whole)
    return Tweet(tweet_id, tuple(map(lower_case, tags)), *user_of(record, message), window,
                 bool(original), earlier_ids(tweet_id, record), str(whole.get("edited_at") or ""))


# ---- Arrays, and X's archive ----

Notes = Dict[Optional[float], List[Json]]  # the archive's long posts, by the second of posting
MIB = 2**20
MAX_ARRAY_BYTES, MAX_LINE_BYTES = 128 * MIB, 64 * MIB  # Java holds several copies of a line
TO_JSON_LINES = (  # Python keeps every digit of an id, where jq may round it
    r"""sed '1s/^[^[{]*//' FILE | python3 -c 'import json, re, sys; s = re.sub(rb"([]}])\s*"""
    r"""(?=\[?\s*{\s*\"\w)", rb"\1,", sys.stdin.buffer.read()); [print(json.dumps(t)) """
    r"""for v in json.loads(b"[%s]" % s) for t in (v if type(v) is list else [v])]'""")
FORMATS = ("it reads JSON from X's API (v1.1 or v2), X's archive, snscrape, Mastodon's API "
           "and `run_all.sh live`")
# An array, or one object over many lines. The archive puts a name before its arrays.
ARRAY_START = re.compile(r"""\s* ( [\w.]+ [ ]*= \s* (?=\[|$)
    | (?= \[\s*($|{) | {\s*$ | {\s*"(data|statuses|results)"\s*:\s*\[[\s{]*$ ))""", re.VERBOSE)
ARRAY_ROW = re.compile(r"\s*(,\s*{.*}|{.*}\s*,)\s*")
STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
ARCHIVE_MARKER = re.compile(r"(.*?/)(data/)?(account|note-tweet|tweet-headers|js/tweet_index)\.js")
TWEETS_FILE = re.compile(r"""
    ( /(community-|twitter-circle-)?tweets?(-part\d+)?\.js
    | /\d{4}_\d\d\.js                                       # a month, before 2019
    | \.(nd)?jsonl?(\.gz|\.bz2)? )$""", re.VERBOSE)


def bracket_balance(line: str) -> int:
    """Return how many more brackets a line opens than it closes, outside strings.

    >>> bracket_balance('[ {"text": "]"')
    2
    """
    bare = STRING.sub("", line)
    return bare.count("[") + bare.count("{") - bare.count("]") - bare.count("}")


def join_array_lines(lines: Iterable[str], source: str) -> str:
    """Take lines until their brackets are closed, and return them as one text."""
    taken, depth, size = [], 0, 0
    for line in lines:
        taken.append(line)
        depth, size = depth + bracket_balance(line), size + len(line) + 1
        if size >= MAX_ARRAY_BYTES:
            break
        if depth <= 0:
            return "\n".join(taken)
    start = "".join(taken[:1])[:40]
    raise BadInput(f"{source} has an array or page, from {start!a}, that is cut off or is over "
                   f"128 MiB; for a large one, save and give the output of: {TO_JSON_LINES}")


def json_texts(lines: Iterable[str], source: str) -> Iterator[str]:
    r"""Yield each line as a JSON text, but the lines of an array or a response as one text.

    >>> list(json_texts(['{"id": 1}', "window.YTD.tweets.part0 = [", '{"id": 2}', "]"], "in"))
    ['{"id": 1}', '[\n{"id": 2}\n]']
    """
    rest = filter(str.strip, lines)
    for line in rest:
        start = ARRAY_START.match(line)
        first = [line[start.end():]] if start else []
        yield join_array_lines(chain(filter(None, first), rest), source) if start else line


def first_lines(sc: Any, name: str) -> List[Tuple[str, int]]:
    """Return (first 100 bytes, length) for each of a file's first two non-blank lines."""
    hadoop, (fs, where) = sc._jvm.org.apache.hadoop, hadoop_path(sc, to_uri(name))
    codec = hadoop.io.compress.CompressionCodecFactory(fs.getConf()).getCodec(where)
    stream = codec.createInputStream(fs.open(where)) if codec else fs.open(where)
    reader, line = hadoop.util.LineReader(stream), hadoop.io.Text()
    lengths = iter(lambda: reader.readLine(line, 100, MAX_LINE_BYTES + 1), 0)
    lines = ((line.toString().strip("\ufeff \t"), length) for length in lengths)
    with closing(reader):
        return list(islice(((start, length) for start, length in lines if start), 2))


def read_with_whole_arrays(sc: Any, files: "Files") -> "RDD[str]":
    """Return the lines of these files, raising Hadoop's split size so that no array is cut."""
    unsplit_bytes, longest_line = MIB, 0
    for name, size in files.items():
        for start, length in first_lines(sc, name) if size > MIB else []:
            if length > MAX_LINE_BYTES:
                raise BadInput(f"{name} has a line of over 64 MiB; "
                               f"save and give the output of: {TO_JSON_LINES}")
            longest_line = max(longest_line, length)
            if ARRAY_START.match(start):
                unsplit_bytes = max(unsplit_bytes, size)
    settings = sc._jsc.hadoopConfiguration()
    settings.setLong("mapreduce.input.fileinputformat.split.minsize", unsplit_bytes)
    tasks = 1 if longest_line > 8 * MIB else task_count(sc, files)  # the heap has room for one
    return read_lines(sc, files).coalesce(tasks)


def tweet_files(files: "Files") -> "Files":
    """Leave out the pictures, pages and other scripts that lie beside an archive's tweets.

    >>> tweet_files({"/x/data/account.js": 1, "/x/data/tweets.js": 2, "/more.txt": 3})
    {'/x/data/tweets.js': 2, '/more.txt': 3}
    """
    archives = tuple({marker[1] for marker in map(ARCHIVE_MARKER.fullmatch, files) if marker})
    kept = {name: size for name, size in files.items()
            if TWEETS_FILE.search(name) or not name.startswith(archives)}
    return kept or files


def read_notes(sc: SparkContext, files: "Files") -> Notes:
    """Read each note-tweet.js beside these files. It has the whole text of the long posts."""
    notes: Notes = defaultdict(list)
    for name in sorted({os.path.join(os.path.dirname(file), "note-tweet.js") for file in files}):
        fs, where = hadoop_path(sc, to_uri(name))
        if not fs.exists(where):
            continue
        lines = read_lines(sc, find_files(sc, name)).collect()
        try:
            for entry in chain.from_iterable(map(json_values, json_texts(lines, name))):
                note = field(entry, "noteTweet")
                core = expect(dict, field(note, "core"))
                notes[parse_time(field(note, "createdAt"))].append(core)
        except BadRecord as fault:
            raise BadInput(f"{name} cannot be read: {fault}") from None
    return dict(notes)


def match_note(tweet: Json, notes: List[Json]) -> Json:
    """Return the note that holds a long tweet's whole text, or the tweet if none does.

    A note has no tweet id. It is from the same second, and starts with the same words.
    """
    def comparable_text(post: Any) -> str:
        return re.sub(r"^(@\w+\s+)+", "", html.unescape(text_of(post) or ""))

    def common_prefix_length(note: Any) -> int:
        return len(os.path.commonprefix([comparable_text(note), comparable_text(tweet)]))

    best = max(notes, key=common_prefix_length)
    uncut = re.split("…|https?://", comparable_text(tweet))[0].rstrip()
    return best if common_prefix_length(best) >= max(min(len(uncut), 100), 20) else tweet


def raise_if_fatal(fault: BadRecord, text: str, source: str) -> None:
    """Raise BadInput if to skip this fault would change a tag, or lose many tweets."""
    is_broken = isinstance(fault, NotJson)
    is_cut = text.lstrip("\0")[:2] in ('{"', "")  # a crash may leave NULs around a cut line
    if isinstance(fault, NotUtf8) or (is_broken and "\0" in text and not is_cut):
        require_utf8(text[max(text.find("\ufffd") - 20, 0):], source)
    if is_broken and ("\n" in text or re.match(r"\s*\[\s*{", text)):
        raise BadInput(f"{source} has an array that is not JSON: {fault}")
    if is_broken and ARRAY_ROW.fullmatch(text) and bracket_balance(text) == 0:
        raise BadInput(f"{source} has rows of an array whose first line is not [ or {{\"data\": [")
    if is_broken and len(re.findall(r'}\s*{"', text)) > 1:
        raise BadInput(f"{source} has a line of many objects, and one is not JSON: {fault}")


def read_tweets(lines: "RDD[str]", read: Callable[[Json, Json], Tweet],
                source: str) -> Tuple["RDD[Tweet]", Callable[[], str]]:
    """Return the tweets of some lines, and a function that tells what a job on them has skipped."""
    skips: Any = lines.context.accumulator([], AddingAccumulatorParam([]))

    def read_part(index: int, part: Iterable[str]) -> Iterator[Tweet]:
        gc.set_threshold(100_000)  # or Python keeps searching the shuffle's tweets for garbage
        decoder = json.JSONDecoder()  # slow to make for each line, and Spark 2.3 cannot send one
        skipped, first = 0, ""
        for text in json_texts(part, source):
            for found in read_json(text, read, decoder):
                if isinstance(found, Tweet):
                    yield found
                else:
                    raise_if_fatal(found, text, source)
                    skipped, first = skipped + 1, first or f"{text[:80]!a}: {found}"
        skips.add([(index, first, skipped)] if skipped else [])

    def describe_skipped() -> str:
        parts = sorted(set(skips.value))  # a task may have run twice
        example = "".join(f"; the first is {first}" for _, first, _ in parts[:1])
        return f"unreadable lines skipped: {sum(count for _, _, count in parts)}{example}"

    return lines.mapPartitionsWithIndex(read_part), describe_skipped


# ---- Spark and files: the same in each batch script, since each must run alone ----

Files = Dict[str, int]  # each file's full name, and its size in bytes
BYTES_PER_TASK, BYTES_PER_SPLIT = 128 * 2**20, 32 * 2**20  # Hadoop's blocks, on HDFS and locally
NOT_DATA = re.compile(r"\..*|~\$.*|Thumbs\.db|desktop\.ini|.*Zone\.Identifier|__MACOSX|__pycache__|"
                      r"_(SUCCESS|temporary|logs|(started|committed)_\d+|\w*metadata)", re.I)
BZIP2_BLOCK, BZIP2_END = 0x314159265359, 0x177245385090  # the format's two markers


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def require_utf8(text: str, source: str) -> str:
    """Return text. Raise BadInput if it has a NUL or U+FFFD, Spark's mark for a bad byte."""
    if "\ufffd" in text or "\0" in text:
        raise BadInput(f"{source} is not UTF-8 text; unpack it, or run iconv on it: {text[:40]!a}")
    return text


def create_context() -> SparkContext:
    """Create the SparkContext. Options given to spark-submit override our defaults."""
    try:
        socket.getaddrinfo(socket.gethostname(), None)
    except OSError:  # Spark needs an address, and this machine's name has none
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    SparkContext._ensure_initialized()  # or SparkConf cannot see spark-submit's options
    conf = SparkConf().setIfMissing("spark.ui.enabled", "false")
    if conf.get("spark.master", "local").startswith("local"):
        conf.setIfMissing("spark.driver.host", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    sc = SparkContext.getOrCreate(conf)
    sc.setLogLevel(conf.get("spark.log.level", "OFF"))
    return sc


def hadoop_path(sc: Any, path: str) -> Tuple[Any, Any]:
    """Return Hadoop's FileSystem and Path objects for a path."""
    where = sc._jvm.org.apache.hadoop.fs.Path(path if re.match(r"/|\w+:/", path) else "./" + path)
    fs = where.getFileSystem(sc._jsc.hadoopConfiguration())
    return fs, fs.makeQualified(where)


def full_name(sc: SparkContext, path: str) -> str:
    """Return the absolute path of a local file, or the URI of any other."""
    uri = hadoop_path(sc, path)[1].toString()
    return os.path.abspath(re.sub("^file:/+", "/", path)) if uri.startswith("file:") else uri


def to_uri(name: str) -> str:
    """Return a full name as a URI. Without "file:", Hadoop may look for it on HDFS."""
    return re.sub("^/", "file:/", name)


def escape_glob(name: str) -> str:
    """Escape a name for Hadoop. A comma needs braces, and the ./ spares a listing of its folder."""
    escape = partial(re.sub, r"[][{}*?,\\]", r"\\\g<0>")
    return re.sub("[^/]*,[^/]*", lambda part: "{./" + escape(part[0]) + "}", escape(name))


def is_data(path: str) -> bool:
    """Return False for hidden files and markers such as _SUCCESS. Refuse other names with a _."""
    name = os.path.basename(path)
    if name.startswith("_") and not NOT_DATA.fullmatch(name):
        raise BadInput(f"{path}: Spark skips a name that starts with _; rename it, or move it away")
    return not NOT_DATA.fullmatch(name)


def local_files(path: str) -> Iterator[Tuple[str, int]]:
    """Yield the name and size of each data file at or below a path. Hadoop would miss some."""
    if re.search("[\udc80-\udcff]", path):  # how Python keeps a name that it cannot decode
        raise BadInput(f"{path!a} cannot be decoded in this locale; set LC_ALL=C.UTF-8")
    if os.path.isdir(path):
        for inside in filter(is_data, (os.path.join(path, name) for name in os.listdir(path))):
            yield from local_files(inside)
    elif os.path.isfile(path) and is_data(path):
        yield path, os.path.getsize(path)
    else:
        raise BadInput(f"{path}: Spark cannot read a pipe, a broken link or a hidden file")


def hadoop_files(fs: Any, statuses: Iterable[Any]) -> Iterator[Tuple[str, int]]:
    """Yield the name and size of each data file at or below the entries of a Hadoop listing."""
    for status in statuses:
        name = re.sub("^file:", "", status.getPath().toString())
        if is_data(name) and status.isDirectory():
            yield from hadoop_files(fs, fs.listStatus(status.getPath()))
        elif is_data(name):
            yield name, status.getLen()


def find_files(sc: SparkContext, source: str) -> Files:
    """Return {name: size} for a path or a glob. In a name that exists, * and [ are no pattern."""
    (fs, where), start = hadoop_path(sc, to_uri(source)), source
    while re.search("[*?[{]", start) and not (
            os.path.lexists(start) or fs.exists(hadoop_path(sc, to_uri(start))[1])):
        start = os.path.dirname(start)
    pattern = source[len(start):]
    if os.path.isabs(source) and "{" not in pattern:  # Python's glob has no {a,b}
        names = glob.glob(glob.escape(start) + pattern.replace("[^", "[!"), recursive=True)
        names = [name for name in names if not pattern or is_data(name)]
        return dict(file for name in names for file in local_files(name))
    if "**" in pattern:
        raise BadInput(f"{source}: Hadoop's globs have no **; give the folder instead")
    if not pattern:
        return dict(hadoop_files(fs, fs.listStatus(where) if fs.exists(where) else []))
    matches = fs.globStatus(hadoop_path(sc, to_uri(escape_glob(start) + pattern))[1])
    return dict(hadoop_files(fs, matches or []))


def is_whole_bzip2(sc: Any, name: str, size: int) -> bool:
    """Return whether a file starts and ends as bzip2 does. Hadoop would skip what is missing."""
    fs, where = hadoop_path(sc, to_uri(name))
    stream, read = fs.open(where), sc._jvm.org.apache.commons.io.IOUtils.toByteArray
    first_marker = int.from_bytes(read(stream, min(size, 10))[4:], "big")
    stream.seek(max(size - 11, 0))
    tail = "".join(f"{byte:08b}" for byte in read(stream))[:-32]  # less the checksum
    stream.close()
    return first_marker in (BZIP2_BLOCK, BZIP2_END) and f"{BZIP2_END:048b}" in tail


def input_files(sc: SparkContext, path: str, outputs: Iterable[str]) -> Files:
    """Return the files of a file, folder, glob or URI, in order. No output may lie among them."""
    source = full_name(sc, path)
    files = dict(sorted(find_files(sc, source).items()))
    if not files:
        raise BadInput(f"{path} holds no file")
    for name, size in files.items():
        if ":" in re.sub(r"^\w+:(//[^/]*)?", "", name):
            raise BadInput(f"{name}: Spark cannot read a path with a colon; rename it")
        if name.endswith(".bz2") and not is_whole_bzip2(sc, name, size):
            raise BadInput(f"{name} is cut off, or was not compressed with bzip2")
    inputs = tuple(os.path.realpath(name) + "/" for name in [source, *files])
    for output in outputs:
        if (os.path.realpath(full_name(sc, output)) + "/").startswith(inputs):
            raise BadInput(f"{output} would replace or lie inside the input {path}")
    return files


def task_count(sc: SparkContext, files: Files) -> int:
    """Return enough tasks for these files. Cores would not do: a starting cluster counts only 2."""
    text_bytes = sum(size * (4 if name.endswith((".gz", ".bz2")) else 1)
                     for name, size in files.items())
    rounds = math.ceil(text_bytes / BYTES_PER_TASK / sc.defaultParallelism)
    return max(rounds, 1) * sc.defaultParallelism


def read_lines(sc: SparkContext, files: Files, use_unicode: bool = True) -> "RDD[Any]":
    """Return the lines of these files, in splits that the tasks can share evenly."""
    uris, tasks = ",".join(escape_glob(to_uri(name)) for name in files), task_count(sc, files)
    if uris.startswith("file:"):  # its blocks are small, so each task gets several
        tasks *= math.ceil(sum(files.values()) / tasks / BYTES_PER_SPLIT)
    return sc.textFile(uris, tasks, use_unicode)


def replace_locally(draft: Path, name: str) -> None:
    """Rename a draft to its name, with the owners and permissions of the file that it replaces."""
    target = os.path.realpath(name)
    if os.path.exists(target):
        with suppress(PermissionError):
            os.chown(draft, -1, os.stat(target).st_gid)
            os.chown(draft, os.stat(target).st_uid, -1)  # only root may give a file away
        shutil.copystat(target, draft)
        draft.touch()
    draft.replace(target)


def replace_at_uri(sc: Any, draft: Path, uri: str) -> None:
    """Upload a draft under a hidden name, with the old file's permissions, and then rename it."""
    fs, target = hadoop_path(sc, uri)
    hidden = hadoop_path(sc, f"{os.path.dirname(uri)}/{draft.parent.name}-{draft.name}")[1]
    upload, exists = fs.create(hidden), fs.exists(target)
    if exists:
        fs.setPermission(hidden, fs.getFileStatus(target).getPermission())
    content = sc._jvm.java.io.FileInputStream(str(draft))
    sc._jvm.org.apache.hadoop.io.IOUtils.copyBytes(content, upload, fs.getConf())
    if (exists and not fs.delete(target, False)) or not fs.rename(hidden, target):
        raise OSError(f"could not rename {hidden} to {uri}")


def preview(file: Iterable[bytes]) -> List[bytes]:
    """Return the first 10 lines of an open file, shortened, and say how many lines follow."""
    lines = [line.rstrip() for line in islice(file, 10)]
    head = [line[:100] + b" ..." if len(line) > 100 else line for line in lines]
    more = sum(1 for _ in file)
    return [*head, b"... (lines that follow: %d)" % more] if more else head


def write_files(sc: SparkContext, files: Dict[str, Iterable[str]]) -> None:
    """Write every file as a draft before replacing any, and print the head of the first."""
    first = next(iter(files))
    folder = os.path.dirname(full_name(sc, first))
    local_folder = folder if os.path.isabs(folder) else None  # a rename cannot leave its disk
    if local_folder:
        os.makedirs(local_folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=local_folder) as scratch:
        drafts = {path: Path(scratch, str(number)) for number, path in enumerate(files)}
        for path, draft in drafts.items():
            fs, target = hadoop_path(sc, path)
            is_folder = path.endswith("/") or fs.isDirectory(target)
            if is_folder or (os.path.exists(path) and not os.path.isfile(path)):
                raise BadInput(f"{path} is not a regular file")
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.writelines(files[path])
        with drafts[first].open("rb") as result:
            head = preview(result)
        replace = replace_locally if local_folder else partial(replace_at_uri, sc)
        for path, draft in drafts.items():
            replace(draft, full_name(sc, path))
    more = len([path for path in files if path != first and not path.endswith("_SUCCESS")])
    others = f" and {more} more files beside it" if more else ""
    text = b"\n".join([*head, os.fsencode(f"Wrote {first}{others}\n")])
    if hasattr(sys.stdout, "buffer"):  # print would fail on an accent in an ASCII locale
        sys.stdout.buffer.write(text)
    else:  # a notebook
        sys.stdout.write(text.decode(errors="replace"))


def describe_error(error: Exception) -> str:
    """Return one line for bad input or trouble with a file, here or on an executor; else ""."""
    trace = str(error)
    if isinstance(error, (BadInput, OSError)):
        return trace
    if "Traceback" in trace:  # from Python on an executor
        ours = re.search(r"^\S*(?:BadInput|OSError|PermissionError): (.+)", trace, re.MULTILINE)
        return ours[1] if ours else ""
    given = f"(given {' '.join(sys.argv[1:])})"  # Hadoop does not always say which file
    if "org.apache.hadoop.io.compress" in trace:
        return f"a compressed file is damaged, or is not .gz or .bz2; unpack it {given}"
    if re.search(r"ClassNotFoundException: Class \S+FileSystem", trace):
        return f"Spark has no connector for this kind of URI; add one with --packages {given}"
    if "Relative path in absolute URI" in trace:
        return f"Spark cannot match a glob among names with a colon; rename them {given}"
    hadoops = re.search(r"(?:java\.io\.\w+|hadoop\.[\w.]+Exception): (.+)", trace)
    return f"{hadoops[1]} {given}" if hadoops else ""


def run(job: Callable[[], None]) -> None:
    """Run the job. Print an input error as one line, and let a bug show its traceback."""
    try:
        job()
    except Exception as error:
        if not describe_error(error):
            raise
        sys.exit(f"{os.path.basename(__file__)}: error: {describe_error(error)}")


if __name__ == "__main__":
    run(main)
