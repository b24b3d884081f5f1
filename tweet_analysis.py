#!/usr/bin/env python3
"""Hashtags, users and trends in an archive of tweets.

    spark-submit tweet_analysis.py data/tweets.jsonl out/tweets

INPUT is JSON Lines, a JSON array, or the unpacked folder of your own X archive. Each tweet counts
once, and each output is a small pipeline over those. A trend is a rise, not a large count: with o
authors in a window and e in the one before (at least 1), a tag scores (o - e)^2 / e, if o >= 5.
"""

import argparse
import calendar
import gc
import glob
import html
import json
import os
import re
import sys
import tempfile
import time
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from fractions import Fraction
from functools import partial
from itertools import chain, groupby, islice
from operator import add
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


class Tweet(NamedTuple):
    id: int
    tags: Tuple[str, ...]
    user: int
    handle: str
    window: int  # counted from 1970
    is_retweet: bool
    replaces: Tuple[int, ...]  # the ids of its earlier versions, if it was edited
    edited_at: str  # on Mastodon, where an edit keeps its id


def author_of(tweet: Tweet) -> Tuple[int, str]:
    """A user's id or, in a file without those, the handle."""
    return tweet.user, tweet.handle if tweet.user == UNKNOWN else ""


def rank(pair: Tuple[Any, Any]) -> Tuple[Any, Any]:
    """
    >>> sorted([("rain", 1), ("tea", 2), ("art", 1)], key=rank)
    [('tea', 2), ('art', 1), ('rain', 1)]
    """
    return -pair[1], pair[0]


def trend_score(now: int, before: int) -> Fraction:
    """
    >>> float(trend_score(7, 2)), float(trend_score(6, 0))
    (12.5, 25.0)
    """
    expected = max(before, 1)
    return Fraction((now - expected) ** 2, expected)


def in_order(pairs: "RDD[Any]", at_once: int = 1_000_000) -> Iterable[Any]:
    """sorted(pairs.collect()), but a large result is sorted by Spark and fetched in parts."""
    share = at_once // pairs.persist(StorageLevel.DISK_ONLY).getNumPartitions() + 1
    few = pairs.mapPartitions(lambda part: islice(part, share)).collect()
    if len(few) < share:
        return sorted(few)
    ordered: Any = pairs.sortByKey(numPartitions=pairs.count() // at_once + 1)
    # This is toLocalIterator, which on Spark 2.3 would end in silence if a task failed.
    parts = range(ordered.getNumPartitions())
    return (pair for part in parts for pair in ordered.context.runJob(ordered, iter, [part]))


def each_once(copies: "RDD[Tweet]") -> "RDD[Tweet]":
    """For each id, the last edit's copy with the most tags. An edit cancels earlier ids."""
    def by_id(tweet: Tweet) -> Iterator[Tuple[str, Any]]:
        yield str(tweet.id), tweet  # as text: ids end alike, so as numbers they would hash alike
        for old in tweet.replaces:
            yield str(old), None

    def fuller(one: Any, other: Any) -> Any:
        if one is None or other is None:  # cancelled
            return None
        return max(one, other, key=lambda copy: (copy.edited_at, len(copy.tags), copy))

    cores = copies.context.defaultParallelism
    return copies.flatMap(by_id).reduceByKey(fuller, cores).values().filter(bool)


def tags_by_tweet(tweets: "RDD[Tweet]") -> Iterator[Tuple[Any, ...]]:
    tagged = tweets.filter(lambda tweet: bool(tweet.tags)).map(lambda tweet: (tweet.id, tweet.tags))
    return ((number, *tags) for number, tags in in_order(tagged))


def top_users(tweets: "RDD[Tweet]", top: int) -> List[Tuple[Any, str, int]]:
    """Each leader's id, the handle on their last tweet that has one, and their tweets."""
    leaders = (
        tweets.keyBy(author_of)
        .mapValues(lambda tweet: (1, (tweet.handle != "", tweet.id, tweet.handle)))
        .reduceByKey(lambda one, other: (one[0] + other[0], max(one[1], other[1])))
        .filter(lambda pair: pair[0] != NOBODY)
        .takeOrdered(top, key=lambda pair: (-pair[1][0], pair[0]))
    )
    return [("" if user == UNKNOWN else user, handle, count)
            for (user, _), (count, (_, _, handle)) in leaders]


def tag_uses(tweets: "RDD[Tweet]") -> "RDD[Tuple[Tuple[int, str], int]]":
    """How often each tag is used in each window."""
    uses = tweets.flatMap(lambda tweet: [((tweet.window, tag), 1) for tag in tweet.tags])
    return uses.reduceByKey(add)


def ranked_tags(uses: "RDD[Tuple[Tuple[int, str], int]]") -> Iterator[Tuple[str, int]]:
    counts = uses.map(lambda pair: (pair[0][1], pair[1])).reduceByKey(add)
    return (pair for _, pair in in_order(counts.keyBy(rank)))


def top_by_window(uses: "RDD[Tuple[Tuple[int, str], int]]", top: int) -> List[Tuple[int, str, int]]:
    best = uses.filter(lambda pair: pair[0][0] != UNKNOWN).takeOrdered(top, rank)
    return [(window, tag, count) for (window, tag), count in best]


def trends(tweets: "RDD[Tweet]", windows: Set[int], top: int) -> Iterator[Tuple[Any, ...]]:
    """For each window, the tags whose authors rose most: tag, authors, authors before, score."""
    def rises(pair: Tuple[str, Iterable[Tuple[int, Any]]]) -> Iterator[Tuple[Any, ...]]:
        tag, uses = pair
        authors = Counter(window for window, _ in set(uses))
        for window, now in authors.items():
            before = authors[window - 1]
            if window - 1 in windows and now >= MIN_AUTHORS and now > before:
                yield window, -trend_score(now, before), tag, now, before

    found = (
        tweets.filter(lambda tweet: not tweet.is_retweet and author_of(tweet) != NOBODY)
        .flatMap(lambda tweet: [(tag, (tweet.window, author_of(tweet))) for tag in tweet.tags])
        .groupByKey()
        .flatMap(rises)
        .collect()
    )
    for _, in_window in groupby(sorted(found), key=lambda rise: rise[0]):
        for window, score, tag, now, before in islice(in_window, top):
            yield window, tag, now, before, f"{float(-score):.2f}"


# ---- Tweets and their tags ----

NOTICES = ("delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect",
           "warning", "errors", "meta")
BAD_BYTE = "\uffff"  # stands for a byte that is not UTF-8; no text has this character
URL = re.compile(r"(?:https?://|(?<![#\w.-])(?:[a-z0-9-]+\.)+[a-z]{2,}/)[!-~\xc0-\u052f]*",
                 re.ASCII | re.IGNORECASE)
# Joiners, and the punctuation that Catalan, Hebrew, Tibetan, Cyrillic and Japanese put in words.
IN_WORDS = "_\u200c\u200d\xb7\u05be\u05f3\u05f4\u0f0b\u0f0c\ua67e〃〜゛゜゠・～"
EMOJI_MARKS = "\ufe0e\ufe0f\u20e3"
NOT_A_NAME = re.compile('^"*[=+@-]|[\\s\x00-\x1f\x7f-\x9f\ud800-\udfff]')
MALFORMED = (ValueError, TypeError, AttributeError, RecursionError)  # from JSON of the wrong shape


def field(record: Any, *names: str) -> Any:
    """The first that a record has of the names that X's APIs, its archive and others give a thing.

    >>> field({"id": 7}, "id_str", "id"), field({"id": 7}, "text"), field(None, "id")
    (7, None, None)
    """
    if isinstance(record, dict):
        for name in names:
            if name in record and record[name] is not None:
                return record[name]
    return None


def kind_of(char: str) -> str:
    """In a tag, "a" stands for a letter and "0" for what may stand beside letters."""
    category = unicodedata.category(char)
    if category[0] in "LM" and char not in EMOJI_MARKS:
        return "a"
    if category == "Nd" or char in IN_WORDS:
        return "0"
    return {"#": "#", "＃": "#", "&": "&", BAD_BYTE: "?"}.get(char, " ")


def tags_in_text(text: str) -> List[str]:
    """Twitter's rule: a # that starts a word, and then a word with a letter, outside a URL.

    >>> tags_in_text("#tea (#1st) #12 a#b example.com/#part")
    ['tea', '1st']
    """
    text = URL.sub(" ", text)
    kinds = "".join(map(kind_of, text))
    if re.search("[?]#|#[a0]*[?]", kinds):  # that byte may or may not have been a letter
        raise UnicodeError(text)
    found = re.finditer("(?<![a0&])#(0*a[a0]*)(?![a0#])", kinds)
    return [text[match.start(1):match.end(1)] for match in found]


def is_name(text: str) -> bool:
    """Whether a tag or handle is safe in a line of output: one cell, and no formula."""
    if text and BAD_BYTE in text:
        raise UnicodeError(text)
    return bool(text) and not NOT_A_NAME.search(text)


def text_of(tweet: Any) -> Optional[str]:
    return field(tweet, "full_text", "text", "rawContent", "content")


def long_form(tweet: Any) -> Optional[Json]:
    return field(tweet, "extended_tweet", "note_tweet", "note_post")


def original_of(tweet: Json, message: Json) -> Optional[Json]:
    """For a retweet: its original, or itself if the message lacks that. For any other: None."""
    for link in field(tweet, "referenced_tweets", "referenced_posts") or []:
        if link.get("type") == "retweeted":
            if "text" in link or "entities" in link:
                return link
            linked = field(message.get("includes"), "tweets", "posts") or []
            return next((other for other in linked if other.get("id") == link.get("id")), tweet)
    return field(tweet, "retweeted_status", "retweetedTweet", "reblog")


def tags_of(tweet: Json) -> List[str]:
    """A tweet's own tags. A long post has them all only in its long form."""
    source = long_form(tweet) or tweet
    listed = field(source.get("entities"), "hashtags")
    if listed is None:
        listed = field(source, "tags" if "account" in source else "hashtags")
    if listed is None and source.get("entities") is None:
        listed = tags_in_text(text_of(source) or "")
    if not listed:
        return []
    if not isinstance(listed, list):
        raise ValueError("its tags are not a list")
    tags = (field(tag, "text", "tag", "name") if isinstance(tag, dict) else tag for tag in listed)
    return [unicodedata.normalize("NFC", tag) for tag in tags if is_name(tag)]


def is_tweet(record: Json, message: Json) -> bool:
    """Users and lists have an id and entities too, but a name in place of a text."""
    if text_of(record) is not None:
        return not str(record.get("_type")).endswith("Tombstone")  # snscrape's deleted tweet
    parts = field(record, "id_str", "entities", "author_id"), long_form(record)
    return "name" not in record and (parts != (None, None) or bool(original_of(record, message)))


def as_list(value: Any) -> List[Any]:
    return value if isinstance(value, list) else [value]


def read_json(text: str, read: Callable[[Json, Json], Any]) -> Iterator[Any]:
    """For each record of a JSON text, what `read` makes of it, or else the error that it has.

    >>> list(read_json('{"data": [{"text": "#tea"}, {"name": "Ann"}]}', lambda t, _: tags_of(t)))
    [['tea'], ValueError('it is not a tweet')]
    """
    try:  # Spark reads a bad byte as U+FFFD, which a JSON escape may stand for too
        messages = as_list(json.loads(text.lstrip("\ufeff").replace("\ufffd", BAD_BYTE)))
    except MALFORMED as error:
        yield error
        return
    for message in messages:  # a tweet, a page of tweets, or a notice
        inside = field(message, "data", "statuses", "results", "tweet")
        for record in [message] if inside is None else as_list(inside):
            try:
                if is_tweet(record, message):
                    yield read(record, message)
                elif field(record, *NOTICES) is None:
                    yield ValueError("it is not a tweet")
            except MALFORMED as error:
                yield error


# ---- Who wrote a tweet, and when ----

CLOCK = re.compile(r"(.*?[T ])([01]?\d|2[0-3]):([0-5]\d)(?::(\d\d)[\d.]*)?(.*)")
ISO_DAY = re.compile(r"(\d{4}-\d\d-\d\d)[T ]00:00:00(?:Z| ?([+-]\d\d):?(\d\d))?")
MIDNIGHTS: Dict[str, Optional[int]] = {}  # reading a date is slow, so each is read once


def midnight(text: str) -> Optional[int]:
    """
    >>> midnight("1970-01-02T00:00:00+01:00"), midnight("Fri Jan 02 00:00:00 +0000 1970")
    (82800, 86400)
    """
    iso = ISO_DAY.fullmatch(text)
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        if iso:
            day = datetime.strptime(iso[1] + (iso[2] or "+00") + (iso[3] or "00"), "%Y-%m-%d%z")
        else:
            day = parsedate_to_datetime(text)
        return calendar.timegm(day.utctimetuple())
    return None


def seconds_of(when: Any) -> Optional[float]:
    """A time as seconds since 1970.

    >>> [seconds_of(when) for when in ("1970-01-01T02:01:00+01:00", 1579687200000, "soon")]
    [3660, 1579687200.0, None]
    """
    parts = CLOCK.fullmatch(str(when))
    if parts:
        before, hour, minute, second, after = parts.groups("0")
        day = f"{before}00:00:00{after}"
        start = MIDNIGHTS.get(day) or MIDNIGHTS.setdefault(day, midnight(day))
        return None if start is None else start + int(hour) * 3600 + int(minute) * 60 + int(second)
    if re.fullmatch(r"\d{9,19}(\.\d+)?", str(when)):  # seconds, or thousandths of them, and so on
        scaled = (float(when) / 1000**i for i in range(4))
        return next((seconds for seconds in scaled if 1e9 < seconds < 4e9), None)  # 2001 to 2096
    return None


def id_number(value: Any) -> int:
    number = int(value) if type(value) in (str, int) else -1  # a float has lost its last digits
    if number < 0:
        raise ValueError(f"its id is {value}")
    return number


def lower_case(tag: str) -> str:
    r"""Python keeps the dot of a Turkish capital I as a mark of its own, which cannot be seen.

    >>> lower_case("\u0130zmir")
    'izmir'
    """
    return unicodedata.normalize("NFC", tag.lower().replace("i\u0307", "i"))


def user_of(tweet: Json, message: Json) -> Tuple[int, str]:
    """An id and a handle."""
    user, number = field(tweet, "user", "author", "account"), tweet.get("author_id")
    if not user:
        linked = field(message.get("includes"), "users") or []
        user = next((one for one in linked if one.get("id") == number), None)
    own_number = field(user, "id_str", "id")
    number = number if own_number is None else own_number
    names = "screen_name", "acct", "username"
    handle = field(user, *names) or field(tweet, *names)
    return UNKNOWN if number is None else id_number(number), handle if is_name(handle) else ""


def versions_before(number: int, tweet: Json) -> Tuple[int, ...]:
    """
    >>> versions_before(7, {"editState": {"editTweetIds": [6, 7]}})
    (6,)
    """
    edits = field(tweet, "edit_history_tweet_ids", "edit_history_post_ids", "edit_history",
                  "edit_info", "editState")
    while isinstance(edits, dict):
        edits = field(edits, "edit_tweet_ids", "editTweetIds", "initial", "edit",
                      "editControlInitial")
    return tuple(old for old in map(id_number, edits) if old < number) if edits else ()


def tweet_of(window_seconds: int, notes: "Notes", record: Json, message: Json) -> Tweet:
    number = id_number(field(record, "id_str", "id"))
    seconds = seconds_of(field(record, "created_at", "date"))
    original = original_of(record, message)
    whole = note_for(record, notes[seconds]) if seconds in notes else original or record
    window = UNKNOWN if seconds is None or seconds < 0 else int(seconds // window_seconds)
    return Tweet(number, tuple(map(lower_case, tags_of(whole))), *user_of(record, message), window,
                 bool(original), versions_before(number, record), str(whole.get("edited_at") or ""))


# ---- Arrays, and X's archive ----

Notes = Dict[Optional[float], List[Json]]  # the archive's long posts, by the second of posting
MAX_ARRAY_BYTES = 2**27
TO_JSON_LINES = "sed '1s/^[^[{]*//' FILE | jq -c '.[]'"
# An array, or one object over many lines. The archive puts a name before its arrays.
ARRAY_START = re.compile(r"\s*([\w.]+ *=\s*(?=\[|$)|(?=\[\s*($|{)|{\s*$))")
STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
ARCHIVE_SIGN = re.compile(r"(.*/)data/(account|note-tweet|tweet-headers|js/tweet_index)\.js")
TWEETS_FILE = re.compile(r"(/data/tweets?(-part\d+)?\.js|/\d{4}_\d\d\.js|\.jsonl?(\.gz|\.bz2)?)$")


def depth_of(line: str) -> int:
    """
    >>> depth_of('[ {"text": "]"')
    2
    """
    bare = STRING.sub("", line)
    return bare.count("[") + bare.count("{") - bare.count("]") - bare.count("}")


def whole_array(lines: Iterable[str], source: str) -> str:
    """Takes lines until their brackets are closed."""
    some, depth, size = [], 0, 0
    for line in lines:
        some.append(line)
        depth, size = depth + depth_of(line), size + len(line) + 1
        if size >= MAX_ARRAY_BYTES:
            break
        if depth <= 0:
            return "\n".join(some)
    start = "".join(some[:1])[:40]
    raise BadInput(f"{source} has an array or page, from {start!a}, that is cut off or is over "
                   f"128 MiB; for a large one, save and give the output of: {TO_JSON_LINES}")


def json_texts(lines: Iterable[str], source: str) -> Iterator[str]:
    r"""Each line is a JSON text, unless it starts an array.

    >>> list(json_texts(['{"id": 1}', "window.YTD.tweets.part0 = [", '{"id": 2}', "]"], "in"))
    ['{"id": 1}', '[\n{"id": 2}\n]']
    """
    rest = filter(str.strip, lines)
    for line in rest:
        start = ARRAY_START.match(line)
        first = [line[start.end():]] if start else []
        yield whole_array(chain(filter(None, first), rest), source) if start else line


def keep_arrays_whole(sc: Any, files: List[str]) -> None:
    """A file that may hold an array must be one partition."""
    lines = read_lines(sc, files).filter(lambda line: line.strip() != "")
    if len(files) > 1 or any(map(ARRAY_START.match, lines.take(1))):
        settings = sc._jsc.hadoopConfiguration()
        settings.setLong("mapreduce.input.fileinputformat.split.minsize", MAX_ARRAY_BYTES)


def without_the_rest_of_an_archive(files: List[str]) -> List[str]:
    """An archive has pictures, pages and many other scripts beside its tweets.

    >>> without_the_rest_of_an_archive(["/x/data/account.js", "/x/data/tweets.js", "/more.txt"])
    ['/x/data/tweets.js', '/more.txt']
    """
    archives = tuple({sign[1] for sign in map(ARCHIVE_SIGN.fullmatch, files) if sign})
    kept = [file for file in files if TWEETS_FILE.search(file) or not file.startswith(archives)]
    return kept or files


def notes_beside(sc: SparkContext, files: List[str], source: str) -> Notes:
    """The archive cuts a long post short, and keeps all of it in note-tweet.js."""
    paths = []
    for path in sorted({os.path.join(os.path.dirname(file), "note-tweet.js") for file in files}):
        fs, where = locate(sc, re.sub("^/", "file:/", path))
        paths += [path] if fs.exists(where) else []
    notes: Notes = defaultdict(list)
    for text in json_texts(read_lines(sc, paths).collect() if paths else [], source):
        for note in json.loads(text.replace("\ufffd", BAD_BYTE)):
            notes[seconds_of(note["noteTweet"]["createdAt"])].append(note["noteTweet"]["core"])
    return dict(notes)


def note_for(tweet: Json, notes: List[Json]) -> Json:
    """A note has no tweet id. It is from the same second, and starts with the same words."""
    def words_of(post: Any) -> str:
        return re.sub(r"^(@\w+\s+)+", "", html.unescape(text_of(post) or ""))

    def shared(note: Any) -> int:
        return len(os.path.commonprefix([words_of(note), words_of(tweet)]))

    best = max(notes, key=shared)
    uncut = re.split("…|https?://", words_of(tweet))[0].rstrip()
    return best if shared(best) >= max(min(len(uncut), 100), 20) else tweet


def refuse_if_grave(fault: Exception, text: str, source: str) -> None:
    """A bad record is only skipped. To skip these would change a tag, or lose a whole file."""
    is_broken = isinstance(fault, json.JSONDecodeError)
    is_cut = text.lstrip("\0")[:2] in ('{"', "")  # a crash may leave NULs around a cut line
    if isinstance(fault, UnicodeError) or (is_broken and "\0" in text and not is_cut):
        clean(text[max(text.find("\ufffd") - 20, 0):], source)
    if is_broken and ("\n" in text or re.match(r"\s*\[\s*{", text)):
        raise BadInput(f"{source} has an array that is not JSON: {fault}")


def read_tweets(lines: "RDD[str]", read: Callable[[Json, Json], Tweet], source: str,
                skips: Any) -> "RDD[Tweet]":
    """Each partition that skips records adds its number, its first and their count to `skips`."""
    def read_part(index: int, part: Iterable[str]) -> Iterator[Tweet]:
        gc.set_threshold(100_000)  # or Python keeps searching the shuffle's tweets for garbage
        skipped, first = 0, ""
        for text in json_texts(part, source):
            for found in read_json(text, read):
                if isinstance(found, Tweet):
                    yield found
                else:
                    refuse_if_grave(found, text, source)
                    skipped, first = skipped + 1, first or f"{text[:80]!a}: {found}"
        skips.add([(index, first, skipped)] if skipped else [])

    # A task for each of many small files would be slow.
    return lines.coalesce(2 * lines.context.defaultParallelism).mapPartitionsWithIndex(read_part)


# ---- Spark and files: the same in each batch script, since each must run alone ----


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def clean(text: str, source: str) -> str:
    """Spark reads bytes that are not UTF-8 as U+FFFD. UTF-16 and archives bring NULs too."""
    if "\ufffd" in text or "\0" in text:
        cure = "unpack it, or convert it with iconv"
        raise BadInput(f"{source} is not UTF-8 text; {cure}: {text[:40]!a}")
    return text


def spark_context() -> SparkContext:
    """What spark-submit was told, then our defaults: no UI, no log, and loopback when local."""
    SparkContext._ensure_initialized()  # or SparkConf cannot see spark-submit's options
    conf = SparkConf().setIfMissing("spark.ui.enabled", "false")
    if conf.get("spark.master", "local").startswith("local"):
        conf.setIfMissing("spark.driver.host", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    sc = SparkContext.getOrCreate(conf)
    sc.setLogLevel(conf.get("spark.log.level", "OFF"))
    return sc


def locate(sc: Any, path: str) -> Tuple[Any, Any]:
    """A path's Hadoop file system, and its full name there."""
    where = sc._jvm.org.apache.hadoop.fs.Path(path if re.match(r"/|\w+:/", path) else "./" + path)
    fs = where.getFileSystem(sc._jsc.hadoopConfiguration())
    return fs, fs.makeQualified(where)


def full_name(sc: SparkContext, path: str) -> str:
    """From the root, if the path is on this machine. On HDFS or in a bucket, a URI."""
    uri = locate(sc, path)[1].toString()
    return os.path.abspath(re.sub("^file:/+", "/", path)) if uri.startswith("file:") else uri


def is_data(path: str) -> bool:
    """Not hidden, and no mark such as _SUCCESS."""
    return not os.path.basename(path).startswith((".", "_"))


def local_files(path: str) -> List[str]:
    """The files of a folder or glob, in order. Hadoop would pass over some without a word."""
    if re.search("[\udc80-\udcff]", path):  # how Python keeps a name that it cannot decode
        raise BadInput(f"{path!a} is no name in this locale; set LC_ALL=C.UTF-8, or rename it")
    if os.path.isfile(path) and is_data(path):
        return [path]
    if os.path.isdir(path):
        names = [os.path.join(path, name) for name in os.listdir(path)]
    elif os.path.lexists(path):
        raise BadInput(f"{path}: Spark cannot read a pipe, a broken link or a name like _a or .a")
    else:
        pattern = os.path.relpath(path).replace("[^", "[!")  # our own folder's name is no pattern
        names = [os.path.abspath(name) for name in glob.glob(pattern, recursive=True)]
    return sorted({file for name in filter(is_data, names) for file in local_files(name)})


def hadoop_files(fs: Any, found: Iterable[Any]) -> Iterator[str]:
    for status in found:
        name = re.sub("^file:", "", status.getPath().toString())
        if is_data(name) and status.isDirectory():
            yield from hadoop_files(fs, fs.listStatus(status.getPath()))
        elif is_data(name):
            yield name


def input_files(sc: SparkContext, path: str, outputs: Iterable[str]) -> List[str]:
    """What a file, folder, glob or Hadoop URI holds. No output may replace or lie in it."""
    source, (fs, where) = full_name(sc, path), locate(sc, path)
    files = local_files(source) or sorted(
        hadoop_files(fs, fs.listStatus(where) if fs.exists(where) else fs.globStatus(where) or [])
    )
    if not files:
        raise BadInput(f"{path} holds no file")
    inputs = tuple(os.path.realpath(name) + "/" for name in [source, *files])
    for output in outputs:
        if (os.path.realpath(full_name(sc, output)) + "/").startswith(inputs):
            raise BadInput(f"{output} would replace or lie inside the input {path}")
    return files


def read_lines(sc: SparkContext, files: List[str]) -> "RDD[str]":
    # To Hadoop, brackets in a name are a pattern, and a comma starts the next name.
    names = [re.sub(r"[][{}*?\\]", r"\\\g<0>", file).replace(",", r"{\,}") for file in files]
    uris = ",".join(re.sub("^/", "file:/", name) for name in names)
    return sc.textFile(uris, sc.defaultParallelism)


def write_files(sc: SparkContext, files: Dict[str, Iterable[str]]) -> None:
    """Draft every file before replacing any, and show the head of the first."""
    first = next(iter(files))
    folder = os.path.dirname(full_name(sc, first))
    beside = folder if os.path.isabs(folder) else None  # a rename cannot leave its disk
    if beside:
        os.makedirs(beside, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=beside) as scratch:
        drafts = {path: Path(scratch, str(number)) for number, path in enumerate(files)}
        for path, draft in drafts.items():
            fs, target = locate(sc, path)
            is_folder = path.endswith("/") or fs.isDirectory(target)
            if is_folder or (os.path.exists(path) and not os.path.isfile(path)):
                raise BadInput(f"{path} is not a regular file")
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.writelines(files[path])
        with drafts[first].open("rb") as result:
            head = [line.rstrip()[:100] for line in islice(result, 10)]
        for path, draft in drafts.items():
            if beside:
                draft.replace(os.path.realpath(full_name(sc, path)))
            else:
                fs, target = locate(sc, path)
                fs.copyFromLocalFile(locate(sc, f"file:{draft}")[1], target)
    others = f" and {len(files) - 1} more beside it" if len(files) > 1 else ""
    sys.stdout.buffer.write(b"\n".join([*head, os.fsencode(f"Wrote {first}{others}\n")]))


def run(job: Callable[[], None]) -> None:
    """Bad input, found here or on an executor, takes one line. A bug keeps its traceback."""
    try:
        job()
    except Exception as error:
        ours = re.search(r"BadInput: (.+)", str(error))
        hadoops = re.search(r"(?:java\.io\.\w+|hadoop\.[\w.]+Exception): (.+)", str(error))
        if not (ours or hadoops or isinstance(error, (BadInput, OSError))):
            raise
        typed = " ".join(sys.argv[1:])  # Hadoop does not always say which file
        cause = ours[1] if ours else f"{hadoops[1]} (given {typed})" if hadoops else error
        sys.exit(f"{os.path.basename(__file__)}: error: {cause}")


# ---- The command ----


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
    args = parser.parse_args()
    if args.top < 1:
        parser.error("--top must be at least 1")
    return args


def main() -> None:
    args = parse_args()
    sc = spark_context()
    paths = {name: os.path.join(args.output, f"{name}.tsv") for name in OUTPUTS}
    files = without_the_rest_of_an_archive(input_files(sc, args.input, paths.values()))
    keep_arrays_whole(sc, files)

    window_seconds, label = WINDOWS[args.window]
    read = partial(tweet_of, window_seconds, notes_beside(sc, files, args.input))
    skips: Any = sc.accumulator([], AddingAccumulatorParam([]))
    copies = read_tweets(read_lines(sc, files), read, args.input, skips)
    tweets = each_once(copies).persist(StorageLevel.DISK_ONLY)
    in_window = tweets.map(lambda tweet: tweet.window).countByValue()
    skipped = f"unreadable lines skipped: {sum(count for _, _, count in set(skips.value))}"
    skipped += f"; the first is {min(skips.value)[1]}" if skips.value else ""
    if not in_window:
        raise BadInput(f"{args.input} holds no tweet; {skipped}")
    windows = set(in_window) - {UNKNOWN}

    def labelled(rows: Iterable[Tuple[Any, ...]]) -> Iterator[Tuple[Any, ...]]:
        for window, *cells in rows:
            yield (time.strftime(label, time.gmtime(window * window_seconds)), *cells)

    uses = tag_uses(tweets)
    tags = ranked_tags(uses)
    top_tags = list(islice(tags, args.top))
    tables: Dict[str, Iterable[Tuple[Any, ...]]] = {
        "top_hashtags": top_tags,
        "hashtags": chain(top_tags, tags),
        "tweet_hashtags": tags_by_tweet(tweets),
        "top_users": top_users(tweets, args.top),
        "top_by_window": labelled(top_by_window(uses, args.top)),
        "trending": labelled(trends(tweets, windows, args.top)),
    }
    write_files(sc, {paths[name]: ("\t".join(map(str, row)) + "\n" for row in rows)
                     for name, rows in tables.items()})

    say = partial(print, file=sys.stderr)
    say(f"tweets: {sum(in_window.values())}; {skipped}")
    if in_window.get(UNKNOWN):
        say(f"tweets in no window, for want of a readable created_at: {in_window[UNKNOWN]}")
    if not tables["top_users"]:
        say("no top users and no trends: these tweets do not say who wrote them")
    elif windows and not any(window - 1 in windows for window in windows):
        hint = "; try --window hour" if args.window == "day" else ""
        say(f"no trends: no {args.window} has tweets in the one before it as a baseline{hint}")


if __name__ == "__main__":
    run(main)
