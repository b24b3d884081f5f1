#!/usr/bin/env python3
"""Hashtags, users and trends in an archive of tweets.

    spark-submit tweet_analysis.py data/tweets.jsonl out/tweets

INPUT is JSON Lines, a JSON array, or the tweets.js of your own X archive. Each tweet counts once,
and each output is one small pipeline over those. A trend is a rise, not a large count: with o
authors in a window and e in the one before (at least 1), a tag scores (o - e)^2 / e, if o >= 5.
"""

import argparse
import calendar
import glob
import json
import logging
import os
import re
import shutil
import signal
import sys
import tempfile
import time
import unicodedata
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from fractions import Fraction
from functools import partial
from itertools import chain, groupby, islice
from operator import add
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from pyspark import RDD, Accumulator, AccumulatorParam, SparkConf, SparkContext, StorageLevel

MIN_AUTHORS = 5
WINDOWS = {"day": (86400, "%Y-%m-%d"), "hour": (3600, "%Y-%m-%dT%H")}  # seconds, and the label
UNKNOWN = -1  # in place of a user or a window
NOBODY = (UNKNOWN, "")
MAX_ARRAY_BYTES = 2**27
OUTPUTS = ("top_hashtags", "hashtags", "tweet_hashtags", "top_users", "top_by_window", "trending")
NOT_TEXT = ("not UTF-8 text; unpack it if it is an archive or a workbook, or else convert it with "
            "iconv -f cp1252 (or utf-16) -t utf-8")

Json = Dict[str, Any]
Piece = Tuple[str, int, int]  # a file's name, and the start and length of a part of it, in bytes


class Tweet(NamedTuple):
    id: int
    tags: Tuple[str, ...]
    user: int
    handle: str
    window: int  # counted from 1970
    is_retweet: bool
    replaces: Tuple[int, ...]  # the ids of its earlier versions, if it was edited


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


def counted(keys: "RDD[Any]") -> "RDD[Tuple[Any, int]]":
    return keys.map(lambda key: (key, 1)).reduceByKey(add)


def each_once(copies: "RDD[Tweet]") -> "RDD[Tweet]":
    """For each id, the copy with the most tags. An edit cancels the versions before it."""
    def by_id(tweet: Tweet) -> List[Tuple[str, Any]]:
        return [(str(tweet.id), tweet), *((str(old), None) for old in tweet.replaces)]

    def fuller(one: Any, other: Any) -> Any:
        if one is None or other is None:  # cancelled
            return None
        return max(one, other, key=lambda copy: (len(copy.tags), copy))

    cores = copies.context.defaultParallelism
    return copies.flatMap(by_id).reduceByKey(fuller, cores).values().filter(bool)


def tags_by_tweet(tweets: "RDD[Tweet]") -> Iterator[Tuple[Any, ...]]:
    tagged = tweets.filter(lambda tweet: bool(tweet.tags)).map(lambda tweet: (tweet.id, tweet.tags))
    return ((number, *tags) for number, tags in in_order(tagged))


def ranked_tags(tweets: "RDD[Tweet]") -> Iterator[Tuple[str, int]]:
    counts = counted(tweets.flatMap(lambda tweet: tweet.tags))
    return (pair for _, pair in in_order(counts.keyBy(rank)))


def top_users(tweets: "RDD[Tweet]", top: int) -> List[Tuple[Any, str, int]]:
    """Each leader's id, the handle on their last tweet that has one, and their tweets."""
    authors = tweets.map(author_of).filter(lambda author: author != NOBODY)
    leaders = dict(counted(authors).takeOrdered(top, rank))
    last_named = (
        tweets.filter(lambda tweet: author_of(tweet) in leaders and tweet.handle != "")
        .map(lambda tweet: (author_of(tweet), (tweet.id, tweet.handle)))
        .reduceByKeyLocally(max)
    )
    handles = {author: handle for author, (_, handle) in last_named.items()}
    return [("" if author[0] == UNKNOWN else author[0], handles.get(author, ""), count)
            for author, count in leaders.items()]


def top_by_window(dated: "RDD[Tweet]", top: int) -> List[Tuple[int, str, int]]:
    uses = dated.flatMap(lambda tweet: [(tweet.window, tag) for tag in tweet.tags])
    return [(window, tag, count) for (window, tag), count in counted(uses).takeOrdered(top, rank)]


def trends(dated: "RDD[Tweet]", windows: Set[int], top: int) -> Iterator[Tuple[Any, ...]]:
    """For each window, the tags whose authors rose most: tag, authors, authors before, score."""
    def rises(pair: Tuple[str, Iterable[Tuple[int, Any]]]) -> Iterator[Tuple[Any, ...]]:
        tag, uses = pair
        authors = Counter(window for window, _ in set(uses))
        for window, now in authors.items():
            before = authors[window - 1]
            if window - 1 in windows and now >= MIN_AUTHORS and now > before:
                yield window, -trend_score(now, before), tag, now, before

    found = (
        dated.filter(lambda tweet: not tweet.is_retweet and author_of(tweet) != NOBODY)
        .flatMap(lambda tweet: [(tag, (tweet.window, author_of(tweet))) for tag in tweet.tags])
        .groupByKey()
        .flatMap(rises)
        .collect()
    )
    for _, in_window in groupby(sorted(found), key=lambda rise: rise[0]):
        for window, score, tag, now, before in islice(in_window, top):
            yield window, tag, now, before, f"{float(-score):.2f}"


# ---- Tweets and their tags ----

# Where the Twitter API v1.1, the X API v2, X's archive and snscrape keep each thing.
FIELDS = {
    "tweets": ["data", "statuses", "results", "tweet"],
    "notice": ["delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect",
               "warning", "errors", "meta"],
    "text": ["full_text", "text", "rawContent", "content"],
    "long form": ["extended_tweet", "note_tweet", "note_post"],
    "tags": ["entities.hashtags", "hashtags"],
    "tag": ["text", "tag"],
    "original": ["retweeted_status", "retweetedTweet"],
    "links": ["referenced_tweets", "referenced_posts"],
    "linked tweets": ["includes.tweets", "includes.posts"],
}
URL = re.compile(r"(?:https?://|(?<![#\w.-])(?:[a-z0-9-]+\.)+[a-z]{2,}/)[!-~\xc0-\u052f]*",
                 re.ASCII | re.IGNORECASE)
# Joiners, and the punctuation that Catalan, Hebrew, Tibetan, Cyrillic and Japanese put in words.
IN_WORDS = "_\u200c\u200d\xb7\u05be\u05f3\u05f4\u0f0b\u0f0c\ua67e〃〜゛゜゠・～"
EMOJI_MARKS = "\ufe0e\ufe0f\u20e3"
NOT_A_NAME = re.compile('^"*[=+@-]|[\\s\x00-\x1f\x7f-\x9f\ud800-\udfff]')
MALFORMED = (ValueError, TypeError, AttributeError, RecursionError)  # from JSON of the wrong shape


def field(record: Any, paths: List[str]) -> Any:
    """The first of these that a record has, or None.

    >>> field({"user": {"id": 7}}, ["author_id", "user.id"])
    7
    """
    for path in paths if isinstance(record, dict) else []:
        value = record.get(path)
        if "." in path:
            key, _, rest = path.partition(".")
            value = field(record[key], [rest]) if key in record else None
        if value is not None:
            return value
    return None


def kind_of(char: str) -> str:
    """In a tag, "a" stands for a letter and "0" for what may stand beside letters."""
    category = unicodedata.category(char)
    if category[0] in "LM" and char not in EMOJI_MARKS:
        return "a"
    if category == "Nd" or char in IN_WORDS:
        return "0"
    return {"#": "#", "＃": "#", "&": "&"}.get(char, " ")


def tags_in_text(text: str) -> List[str]:
    """Twitter's rule: a # that starts a word, and then a word with a letter, outside a URL.

    >>> tags_in_text("#tea (#1st) #12 a#b example.com/#part")
    ['tea', '1st']
    """
    text = URL.sub(" ", text)
    kinds = "".join(map(kind_of, text))
    found = re.finditer("(?<![a0&])#(0*a[a0]*)(?![a0#])", kinds)
    return [text[match.start(1):match.end(1)] for match in found]


def is_name(text: str) -> bool:
    """Whether a tag or handle is safe in a line of output: one cell, and no formula."""
    return bool(text) and not NOT_A_NAME.search(text)


def original_of(tweet: Json, message: Json) -> Optional[Json]:
    """For a retweet: its original, or itself if the message lacks that. For any other: None."""
    for link in field(tweet, FIELDS["links"]) or []:
        if link.get("type") == "retweeted":
            if "text" in link or "entities" in link:
                return link
            linked = field(message, FIELDS["linked tweets"]) or []
            return next((other for other in linked if other.get("id") == link.get("id")), tweet)
    return field(tweet, FIELDS["original"])


def tags_of(tweet: Json, message: Json) -> List[str]:
    """A tweet's tags, from where they are whole: in a retweet's original, in its long form."""
    source = original_of(tweet, message) or tweet
    source = field(source, FIELDS["long form"]) or source
    listed = field(source, FIELDS["tags"])
    if listed is None and source.get("entities") is None:
        listed = tags_in_text(field(source, FIELDS["text"]) or "")
    if not isinstance(listed or [], list):
        raise ValueError("its tags are not a list")
    tags = [field(tag, FIELDS["tag"]) if isinstance(tag, dict) else tag for tag in listed or []]
    return [unicodedata.normalize("NFC", tag) for tag in tags if is_name(tag)]


def is_tweet(record: Any) -> bool:
    """Users and lists have an id and entities too, but a name in place of a text."""
    if field(record, FIELDS["text"]) is not None:
        return True
    parts = ["id_str", "entities", "author_id", *FIELDS["long form"], *FIELDS["original"]]
    return field(record, parts) is not None and "name" not in record


def read_json(text: str, read: Callable[[Json, Json], Any]) -> Tuple[List[Any], List[str]]:
    """What `read` makes of each tweet in a JSON text, and the fault of each that it cannot read."""
    def as_list(value: Any) -> List[Any]:
        return value if isinstance(value, list) else [value]

    try:
        messages = as_list(json.loads(text.lstrip("\ufeff")))
    except MALFORMED as error:
        return [], [f"not whole JSON ({error})"]
    found, faults = [], []
    for message in messages:  # a tweet, a page of tweets, or a notice
        inside = field(message, FIELDS["tweets"])
        for record in [message] if inside is None else as_list(inside):
            try:
                if is_tweet(record):
                    found.append(read(record, message))
                elif field(record, FIELDS["notice"]) is None:
                    faults.append("not a tweet, as it has no text")
            except MALFORMED as error:
                faults.append(f"a tweet that cannot be read ({error})")
    return found, faults


def is_damaged(text: str, read: Callable[[Json, Json], Any]) -> bool:
    """Whether it matters what letters stood where Spark found bytes that are not UTF-8."""
    if "\ufffd" not in text:
        return False
    return read_json(text, read)[0] != read_json(text.replace("\ufffd", "x"), read)[0]


# ---- Who wrote a tweet, and when ----

DETAILS = {
    "id": ["id_str", "id"],
    "user": ["user", "author"],
    "linked users": ["includes.users"],
    "handle": ["screen_name", "username"],
    "time": ["created_at", "date"],
    "versions": ["edit_history_tweet_ids", "edit_history_post_ids", "edit_history.edit_tweet_ids",
                 "edit_info.initial.editTweetIds",
                 "edit_info.edit.editControlInitial.editTweetIds"],
}
ISO_TIME = re.compile(r"(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d)(?::[\d.]+)?"
                      r"(?:Z| ?([+-])(\d\d):?(\d\d))?")
# An array, perhaps with a name, or one object over many lines.
DOCUMENT_START = re.compile(r"\s*(?:[\w.]+ *=\s*)?(?=\[\s*(?:$|[]{])|{\s*$)")


def seconds_of(when: Any) -> Optional[float]:
    """A time as seconds since 1970, to the minute at least.

    >>> [seconds_of(when) for when in ("1970-01-01T02:01:00+01:00", 1579687200000, "soon")]
    [3660, 1579687200.0, None]
    """
    text = str(when)
    if re.fullmatch(r"\d{9,19}(\.\d+)?", text):  # seconds, or thousandths of them, and so on
        scaled = (float(text) / 1000**i for i in range(4))
        return next((seconds for seconds in scaled if 1e9 < seconds < 4e9), None)  # 2001 to 2096
    iso = ISO_TIME.fullmatch(text)
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        if iso:
            year, month, day, hour, minute = map(int, iso.groups()[:5])
            sign, hours, minutes = iso.groups("0")[5:]
            offset = int(sign + hours) * 3600 + int(sign + minutes) * 60
            return calendar.timegm(datetime(year, month, day, hour, minute).timetuple()) - offset
        moment = parsedate_to_datetime(text)  # Twitter's "Wed Jan 22 10:00:00 +0000 2020"
        return calendar.timegm(moment.utctimetuple())
    return None


def id_number(value: Any) -> int:
    if type(value) not in (str, int) or int(value) < 0:  # a float has lost an id's last digits
        raise ValueError(f"its id is {value}")
    return int(value)


def lower_case(tag: str) -> str:
    r"""Python keeps the dot of a Turkish capital I as a mark of its own, which cannot be seen.

    >>> lower_case("\u0130zmir")
    'izmir'
    """
    return unicodedata.normalize("NFC", tag.lower().replace("i\u0307", "i"))


def tweet_of(window_seconds: int, record: Json, message: Json) -> Tweet:
    number, user_id = id_number(field(record, DETAILS["id"])), record.get("author_id")
    users = field(message, DETAILS["linked users"]) or []
    linked = next((user for user in users if user.get("id") == user_id), None)
    user = field(record, DETAILS["user"]) or linked
    user_id = user_id if field(user, DETAILS["id"]) is None else field(user, DETAILS["id"])
    handle = field(user, DETAILS["handle"]) or field(record, DETAILS["handle"])
    seconds = seconds_of(field(record, DETAILS["time"]))
    versions = map(id_number, field(record, DETAILS["versions"]) or [])
    return Tweet(
        id=number,
        tags=tuple(map(lower_case, tags_of(record, message))),
        user=UNKNOWN if user_id is None else id_number(user_id),
        handle=handle if is_name(handle) else "",
        window=UNKNOWN if seconds is None or seconds < 0 else int(seconds // window_seconds),
        is_retweet=bool(original_of(record, message)),
        replaces=tuple(version for version in versions if version < number),
    )


def whole_document(piece: Piece, first_line: str, rest: Iterator[str]) -> str:
    r"""An array as one JSON text, without the name that X's archive puts before it.

    >>> whole_document(("tweets.js", 0, 30), "window.YTD.tweets.part0 = [", iter(["]"]))
    '[\n]'
    """
    file, _, length = piece
    text = "\n".join([DOCUMENT_START.sub("", first_line, count=1), *rest])
    if max(length, len(text)) >= MAX_ARRAY_BYTES:
        raise BadInput(f"{file}: an array must be under 128 MiB; jq -c '.[]' makes JSON Lines")
    return text


def read_tweets(lines: "RDD[str]", window_seconds: int, skips: "Accumulator[Any]") -> "RDD[Tweet]":
    """Also notes, for each piece, how much it skipped and the first reason."""
    read = partial(tweet_of, window_seconds)

    def read_piece(piece: Piece, part: Iterator[str]) -> Iterator[Tweet]:
        file, start, _ = piece
        rest = filter(str.strip, part)
        first = next(rest, "[]")
        if start == 0 and "\0" in first:
            raise BadInput(f"{file}: {NOT_TEXT}")
        is_document = start == 0 and DOCUMENT_START.match(first)
        skipped, reason = 0, ""
        for text in [whole_document(piece, first, rest)] if is_document else chain([first], rest):
            tweets, faults = read_json(text, read)
            if is_damaged(text, read):
                near = text[max(text.index("\ufffd") - 40, 0):][:80]
                raise BadInput(f"{file}: {NOT_TEXT}: {near!r}")
            if faults and not reason:
                reason = f"{file}: {(first if is_document else text)[:80]!r} is {faults[0]}"
                reason += "; jq -c . gives each its own line" if "Extra data" in faults[0] else ""
            if faults and is_document and not tweets:
                raise BadInput(reason)
            skipped += len(faults)
            yield from tweets
        if skipped:
            skips.add({(piece, skipped, reason)})

    return map_pieces(lines, read_piece)


# ---- Spark and files ----


class BadInput(Exception):
    """A user's mistake, reported in one line."""


class Notes(AccumulatorParam):
    """An accumulator of sets. Unlike a sum, it stays right if Spark runs a task twice."""

    def zero(self, value: Set[Any]) -> Set[Any]:
        return set()

    def addInPlace(self, notes: Set[Any], more: Set[Any]) -> Set[Any]:
        notes.update(more)
        return notes


def show(text: str, stream: int = 1) -> None:
    """Print in UTF-8 whatever the locale, and without codes that a terminal would obey."""
    with suppress(OSError):  # the terminal may be gone
        os.write(stream, re.sub(r"[\0-\b\v-\x1f\x7f-\x9f]", "?", text).encode(errors="replace"))


def say(message: str) -> None:
    show(f"{os.path.basename(__file__)}: {message}\n", stream=2)


def spark_conf() -> SparkConf:
    """What spark-submit was told, then our defaults: no UI, and loopback when local."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # started without spark-submit
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    SparkContext._ensure_initialized()  # or SparkConf cannot see spark-submit's options
    conf = SparkConf().setIfMissing("spark.ui.enabled", "false")
    conf.set("spark.hadoopRDD.ignoreEmptySplits", "false")  # so that an empty file is seen
    if conf.get("spark.master", "local").startswith("local"):
        conf.setIfMissing("spark.driver.host", "127.0.0.1")
    return conf


def spark_context(conf: SparkConf) -> SparkContext:
    sc = SparkContext.getOrCreate(conf)
    sc.setLogLevel(conf.get("spark.log.level", "OFF"))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Spark's own fails if Java is gone
    return sc


def locate(sc: Any, path: str) -> Tuple[Any, Any, str]:
    """A path's file system, its Hadoop path, and its real name: a URI, or local from the root."""
    where = sc._jvm.org.apache.hadoop.fs.Path("./" + path if re.match("[^/]*:[^/]", path) else path)
    fs = where.getFileSystem(sc._jsc.hadoopConfiguration())
    uri = fs.makeQualified(where).toString()
    return fs, where, os.path.realpath(uri[len("file:"):]) if uri.startswith("file:") else uri


def literal(name: str) -> str:
    """To Hadoop, brackets in a name are a pattern, and a comma starts the next name."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", name).replace(",", r"{\,}")


def local_names(sc: Any, path: str) -> Iterator[str]:
    """What a path holds on the local disk. Hadoop would pass over some of it without a word."""
    path = re.sub("^file:/+", "/", path)
    pattern = glob.escape(path) if os.path.exists(path) else path.replace("[^", "[!")
    for name in glob.glob(pattern) + glob.glob(pattern + "/**/[!_]*", recursive=True):
        if not (os.path.isfile(name) or os.path.isdir(name)):
            raise BadInput(f"{name}: Spark cannot read a pipe or a broken link")
        text = os.fsencode(name).decode(errors="replace")
        if max(text) > "~" and not sc._jvm.java.io.File(text).exists():
            raise BadInput(f"{name}: Java cannot open this name; set LC_ALL=C.UTF-8, or rename it")
        yield os.path.realpath(name)


def pieces_of(lines: Any) -> List[Piece]:
    """The part of a file that each partition of a textFile holds."""
    pieces = []
    for partition in lines._jrdd.partitions():
        file, _, span = partition.inputSplit().toString().rpartition(":")  # NAME:START+LENGTH
        start, length = map(int, span.split("+"))
        pieces.append((re.sub("^file:", "", file), start, length))
    return pieces


def names_in(sc: Any, path: str, outputs: Iterable[str]) -> List[str]:
    """What a file, folder, glob or URI stands for. No output may touch any of it."""
    fs, where, real = locate(sc, path)
    if "**" in path and not fs.exists(where):
        raise BadInput(f"{path}: Hadoop's globs have no **; name the folder, which is read in full")
    if real.startswith("/"):
        fs.setVerifyChecksum(False)  # or a file that Spark wrote could never be edited
    pattern = sc._jvm.org.apache.hadoop.fs.Path(literal(fs.getWorkingDirectory().toString()), where)
    found = fs.listStatus(where) if fs.exists(where) else fs.globStatus(pattern) or []
    names = [status.getPath().toString() for status in found]
    names = [name for name in names if not os.path.basename(name).startswith((".", "_"))]
    inputs = {real, *(re.sub("^file:", "", name) for name in names), *local_names(sc, path)}
    for output in outputs:
        if (locate(sc, output)[2] + "/").startswith(tuple(name + "/" for name in inputs)):
            raise BadInput(f"{output}: the output would replace or lie inside the input {path}")
    return names


def read_lines(sc: Any, path: str, outputs: Iterable[str], least_piece: int = 1) -> "RDD[str]":
    names, settings = names_in(sc, path, outputs), sc._jsc.hadoopConfiguration()
    settings.set("mapreduce.input.fileinputformat.input.dir.recursive", "true")
    settings.set("mapreduce.input.fileinputformat.split.minsize", str(least_piece))
    lines = sc.textFile(",".join(map(literal, names)), sc.defaultParallelism)
    if not names or not lines.getNumPartitions():
        raise BadInput(f"{path}: no such file to read (Hadoop skips names that start with . or _)")
    for file, start, _ in pieces_of(lines):
        if file.endswith(".bz2") and start == 0:  # Hadoop takes any other file for an empty one
            fs, where, _ = locate(sc, file if re.match(r"\w+:", file) else "file:" + file)
            with closing(fs.open(where)) as stream:
                head = bytes(max(stream.read(), 0) for _ in range(10))
            if not re.fullmatch(rb"BZh\d(1AY&SY|\x17rE8P\x90)", head):
                raise BadInput(f"{file}: not a whole bzip2 file")
    return lines


def map_pieces(lines: Any, read: Callable[[Piece, Iterator[str]], Iterable[Any]]) -> "RDD[Any]":
    """mapPartitions over a textFile, for a function that must know which piece it reads."""
    def read_whole(named: Tuple[str, str]) -> Iterable[Any]:
        file, text = re.sub("^file:", "", named[0]), named[1].lstrip("\ufeff")
        return read((file, 0, len(text)), iter(re.split("\r\n|\r|\n", text)))

    pieces, sc = pieces_of(lines), lines.context
    if len(pieces) > 100 and all(length < 2**20 for _, _, length in pieces):
        # A task for each of many small files is slow, and wholeTextFiles packs them together.
        return sc.wholeTextFiles(lines.name(), sc.defaultParallelism).flatMap(read_whole)
    return lines.mapPartitionsWithIndex(lambda index, part: read(pieces[index], part))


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


def check_outputs(sc: SparkContext, outputs: Iterable[str]) -> None:
    """Find what cannot be written before the work is done, and make missing folders."""
    for output in outputs:
        fs, where, real = locate(sc, output)
        irregular = os.path.exists(real) and not (os.path.isfile(real) and os.access(real, os.W_OK))
        if irregular or fs.isDirectory(where) or output.endswith("/") or "??" in output:
            raise BadInput(f"{output}: not a regular file that can be written")
        made = fs.mkdirs(fs.makeQualified(where).getParent())
        if not made or (real.startswith("/") and not os.access(os.path.dirname(real), os.W_OK)):
            raise BadInput(f"{output}: its folder cannot be written")


def replacer(sc: Any, draft: Path, real: str) -> Callable[[], Any]:
    """Bring a draft beside its file, and give the quick last step, which puts it in its place."""
    if real.startswith("/"):
        with suppress(FileNotFoundError):
            shutil.copymode(real, draft)
        return lambda: draft.replace(real)
    fs, where, _ = locate(sc, real)
    upload = locate(sc, f"{os.path.dirname(real)}/{draft.parent.name}")[1]
    fs.createNewFile(upload)
    fs.deleteOnExit(upload)
    fs.copyFromLocalFile(locate(sc, f"file:{draft}")[1], upload)

    def rename() -> None:
        fs.delete(where, False)  # HDFS does not rename over a file
        if not fs.rename(upload, where):
            raise BadInput(f"{real}: cannot be replaced")

    return rename


def write_files(sc: Any, files: Dict[str, Iterable[str]]) -> None:
    """Finish every draft before replacing any file, and show the head of the first."""
    with ExitStack() as cleanup:
        drafts = {}
        for output, lines in files.items():
            real = locate(sc, output)[2]
            beside = os.path.dirname(real) if real.startswith("/") else None
            folder = cleanup.enter_context(tempfile.TemporaryDirectory("", ".draft-", beside))
            drafts[real] = Path(folder, "draft")
            with drafts[real].open("w", encoding="utf-8", newline="") as file:
                file.writelines(lines)
        with next(iter(drafts.values())).open(encoding="utf-8") as first:
            head = [line.rstrip("\n")[:100] for line in islice(first, 10)]
        for replace in [replacer(sc, draft, real) for real, draft in drafts.items()]:
            replace()
    others = f" and {len(files) - 1} more beside it" if len(files) > 1 else ""
    show("\n".join([*head, f"Wrote {next(iter(files))}{others}\n"]))


def run(job: Callable[[], None]) -> int:
    """Run a job, and give its exit code. A failure, here or on an executor, takes one line."""
    logging.disable(logging.CRITICAL)  # py4j logs a trace for each call that a stop cuts short
    for number in signal.SIGTERM, signal.SIGHUP:  # clean up after these as after Ctrl-C
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        job()
        return 0
    except KeyboardInterrupt:
        return 130
    except (BadInput, OSError) as error:
        cause = str(error)
    except Exception as error:
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        ours = re.findall(r"BadInput: (.+)", str(error))
        others = re.findall(r"\w+(?:Error|Exception): (?!Traceback).+", str(error)) or [error]
        cause = ours[0] if ours else f"Spark failed on {' '.join(sys.argv[1:])}: {others[-1]}"
    if any(word in cause for word in sys.argv if "??" in word):
        cause += " (Java turns accents into ?? unless LC_ALL=C.UTF-8)"
    say(f"error: {cause}")
    return 1


def between(kind: Any, low: Any, high: Any) -> Callable[[str], Any]:
    """An argparse type: a number from low to high."""
    def convert(text: str) -> Any:
        with suppress(ValueError, ArithmeticError):
            if low <= kind(text) <= high:
                return kind(text)
        noun = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"{text!r} is not {noun} from {low} to {high}")

    return convert


# ---- The command ----


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("input", metavar="INPUT", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets six tab-separated files")
    parser.add_argument("--top", type=between(int, 1, 10**9), default=10,
                        help="the length of each top list (default: 10)")
    parser.add_argument("--window", choices=list(WINDOWS), default="day",
                        help="the span that trends compare (default: day)")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    sc = spark_context(spark_conf())
    paths = {name: os.path.join(args.output, f"{name}.tsv") for name in OUTPUTS}
    # An array is read whole, so a file that may be one must be one piece.
    lines = read_lines(sc, args.input, paths.values(), least_piece=MAX_ARRAY_BYTES)
    check_outputs(sc, paths.values())

    window_seconds, label = WINDOWS[args.window]
    skips: "Accumulator[Any]" = sc.accumulator(set(), Notes())
    tweets = each_once(read_tweets(lines, window_seconds, skips)).persist(StorageLevel.DISK_ONLY)
    in_window = tweets.map(lambda tweet: tweet.window).countByValue()
    reasons = [reason for _, _, reason in sorted(skips.value)]
    if not in_window:
        raise BadInput(f"{args.input}: holds no tweet" + "".join(f"; {r}" for r in reasons[:1]))
    windows = set(in_window) - {UNKNOWN}
    dated = tweets.filter(lambda tweet: tweet.window != UNKNOWN)

    def labelled(rows: Iterable[Tuple[Any, ...]]) -> Iterator[Tuple[Any, ...]]:
        for window, *cells in rows:
            yield (time.strftime(label, time.gmtime(window * window_seconds)), *cells)

    tags = ranked_tags(tweets)
    top_tags = list(islice(tags, args.top))
    tables: Dict[str, Iterable[Tuple[Any, ...]]] = {
        "top_hashtags": top_tags,
        "hashtags": chain(top_tags, tags),
        "tweet_hashtags": tags_by_tweet(tweets),
        "top_users": top_users(tweets, args.top),
        "top_by_window": labelled(top_by_window(dated, args.top)),
        "trending": labelled(trends(dated, windows, args.top)),
    }
    write_files(sc, {paths[name]: ("\t".join(map(str, row)) + "\n" for row in rows)
                     for name, rows in tables.items()})

    skipped = sum(count for _, count, _ in skips.value)
    say(f"tweets: {sum(in_window.values())}; unreadable lines skipped: {skipped}")
    if skipped:
        say(f"the first skipped: {reasons[0]}")
    if in_window.get(UNKNOWN):
        say(f"tweets in no window, for want of a readable created_at: {in_window[UNKNOWN]}")
    if not tables["top_users"]:
        say("no top users and no trends: these tweets do not say who wrote them")
    elif windows and not any(window - 1 in windows for window in windows):
        hint = "; try --window hour" if args.window == "day" else ""
        say(f"no trends: no {args.window} has tweets in the one before it as a baseline{hint}")


if __name__ == "__main__":
    sys.exit(run(main))
