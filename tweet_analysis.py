#!/usr/bin/env python3
"""Hashtags, users and trends in an archive of tweets.

    spark-submit tweet_analysis.py data/tweets.jsonl out/tweets

Each tweet counts once. One shuffle gathers every use of a tag, from which come its count, its
count in each window and its trends. A trend is a rise, not a large count: with o authors in a
window and e in the one before (at least 1), a tag scores (o - e)^2 / e, if o >= 5 and o > e.
"""

import argparse
import bz2
import gc
import gzip
import heapq
import io
import json
import logging
import os
import re
import signal
import sys
import tempfile
import unicodedata
import zlib
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime, timedelta
from fractions import Fraction
from functools import lru_cache, partial
from glob import iglob
from itertools import chain, filterfalse, groupby, islice, takewhile
from operator import add, iadd, itemgetter
from pathlib import Path
from typing import IO, Any, Callable, Dict, Iterable, Iterator, List, NoReturn, Optional, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel

MIN_AUTHORS = 5
WINDOWS = {"day": (24, "%Y-%m-%d"), "hour": (1, "%Y-%m-%dT%H")}  # hours in one, and its label
EPOCH = datetime(1970, 1, 1)
UNKNOWN = -1  # in place of a user or a window
BUCKETS = 1021  # ids are shuffled in buckets; a prime, as the low bits of ids are far from even
MAX_HELD = 500_000  # entries that one process holds before it hands them on to Spark
RECORD_END = re.compile(rb"[\r\n]")
TOO_LONG = "a line is longer than 128 MiB; the input should be JSON Lines, one object a line"
OUTPUTS = ("tweet_hashtags.tsv", "hashtags.tsv", "top_hashtags.tsv", "top_users.tsv",
           "top_by_window.tsv", "trending.tsv")

Block = Tuple[str, bool, bytes]  # a file's name, whether this is its start, some whole records
Json = Dict[str, Any]
Tweet = Tuple[int, Tuple[str, ...], int, str, int, bool]  # id, tags, user, handle, window, retweet
id_of, tags_in, window_in = itemgetter(0), itemgetter(1), itemgetter(4)  # plain tuples shuffle best
Use = Tuple[int, int]  # a tag's use: the window, and the author (UNKNOWN for a retweet)


def each_once(copies: List[Tweet]) -> List[Tweet]:
    """For each id, the copy with the most tags."""
    by_id: Dict[int, Tweet] = {}
    for tweet in copies:
        known = by_id.setdefault(id_of(tweet), tweet)
        if known is not tweet:
            by_id[id_of(tweet)] = max(known, tweet, key=lambda copy: (len(tags_in(copy)), copy))
    return list(by_id.values())


def trends(uses: Set[Use], windows: Set[int]) -> Iterator[Tuple[int, int, int]]:
    """Each window in which a tag rose, with its authors then and in the window before."""
    if len(uses) < MIN_AUTHORS:  # most tags
        return
    authors = Counter(window for window, author in uses if author != UNKNOWN)
    for window, now in authors.items():
        if window - 1 in windows and now >= MIN_AUTHORS and now > authors[window - 1]:
            yield window, now, authors[window - 1]


def score(now: int, before: int) -> Fraction:
    expected = max(before, 1)
    return Fraction((now - expected) ** 2, expected)


def gathered(pairs: "RDD[Tuple[Any, Any]]") -> "RDD[Tuple[Any, List[Any]]]":
    """groupByKey, but with each key's values travelling as lists, which is faster."""
    def bundles(part: Iterable[Tuple[Any, Any]]) -> Iterator[Tuple[Any, List[Any]]]:
        gc.disable()  # it would scan these tuples over and over; Spark collects between tasks
        rest = iter(part)
        for first in rest:
            lists = defaultdict(list)
            for key, value in chain([first], islice(rest, MAX_HELD)):
                lists[key].append(value)
            yield from lists.items()

    reducers = min(pairs.getNumPartitions(), pairs.context.defaultParallelism)
    return pairs.mapPartitions(bundles).reduceByKey(iadd, reducers)


def tag_rows(tweets: "RDD[Tweet]", windows: Set[int], top: int) -> "RDD[Any]":
    """The rows of all three tables about tags, each under its name and ready to be sorted."""
    def uses(part: Iterable[Tweet]) -> Iterator[Tuple[str, Use]]:
        for _, tags, user, _, window, is_retweet in part:
            for tag in tags:
                yield tag, (window, UNKNOWN if is_retweet else user)

    def rows(part: Iterable[Tuple[str, List[Use]]]) -> Iterator[Tuple[str, Any]]:
        busiest: List[Tuple[int, int, str]] = []
        for tag, tag_uses in part:
            yield "count", (-len(tag_uses), tag)
            for window, now, before in trends(set(tag_uses), windows):
                yield "trend", (window, -score(now, before), tag, now, before)
            by_window = Counter([window for window, _ in tag_uses if window != UNKNOWN])
            busiest += [(-count, window, tag) for window, count in by_window.items()]
            if len(busiest) > top + MAX_HELD:
                busiest = heapq.nsmallest(top, busiest)
        yield from (("window", row) for row in heapq.nsmallest(top, busiest))

    return gathered(tweets.mapPartitions(uses)).mapPartitions(rows)


def top_users(tweets: "RDD[Tweet]", top: int) -> List[Tuple[int, str, int]]:
    def posts(part: Iterable[Tweet]) -> Iterator[Tuple[int, Tuple[int, int, str]]]:
        return ((user % BUCKETS, (tweet_id, user, handle))
                for tweet_id, _, user, handle, _, _ in part if user != UNKNOWN)

    def best(bucket: List[Tuple[int, int, str]]) -> List[Tuple[int, int, str]]:
        counts = Counter([user for _, user, _ in bucket])
        ranked = heapq.nsmallest(top, [(-count, user) for user, count in counts.items()])
        latest = {user: handle for _, user, handle in sorted(bucket) if handle}
        return [(count, user, latest.get(user, "")) for count, user in ranked]

    leaders = gathered(tweets.mapPartitions(posts)).values().flatMap(best).takeOrdered(top)
    return [(user, handle, -count) for count, user, handle in leaders]


def write_results(
    files: Dict[str, IO[str]], tweets: "RDD[Tweet]", windows: Set[int], top: int, unit: str
) -> None:
    def write(name: str, *cells: Any) -> None:
        files[name].write("\t".join(map(str, cells)) + "\n")

    def tagged(part: Iterable[Tweet]) -> Iterator[Tuple[int, str]]:
        return ((tweet_id, "\t".join(tags)) for tweet_id, tags, _, _, _, _ in part if tags)

    def label(window: int) -> str:
        hours, pattern = WINDOWS[unit]
        return (EPOCH + timedelta(hours=window * hours)).strftime(pattern)

    by_id = in_order(tweets.mapPartitions(tagged))
    files["tweet_hashtags.tsv"].writelines(f"{tweet_id}\t{tags}\n" for tweet_id, tags in by_id)
    for user in top_users(tweets, top):
        write("top_users.tsv", *user)
    for table, named in groupby(in_order(tag_rows(tweets, windows, top)), key=itemgetter(0)):
        rows = (row for _, row in named)
        if table == "count":
            for rank, (count, tag) in enumerate(rows):
                write("hashtags.tsv", tag, -count)
                if rank < top:
                    write("top_hashtags.tsv", tag, -count)
        elif table == "window":
            for count, window, tag in islice(rows, top):
                write("top_by_window.tsv", label(window), tag, -count)
        else:
            for window, ranked in groupby(rows, key=itemgetter(0)):
                for _, rise, tag, now, before in islice(ranked, top):
                    write("trending.tsv", label(window), tag, now, before, f"{float(-rise):.2f}")


# ---- Reading tweets ----

TWEET_KEYS = {"id_str", "text", "full_text", "entities", "extended_tweet", "retweeted_status"}
NOTICE_KEYS = {"delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect",
               "warning", "errors", "meta"}
NOT_A_NAME = re.compile('^"*[=+@-]|[\\s\x00-\x1f\x7f-\x9f\ud800-\udfff]')
MALFORMED = (ValueError, TypeError, AttributeError)  # what a line of the wrong shape raises
TIME_FORMATS = ("%a %b %d %H:%M %z %Y", "%Y-%m-%dT%H:%M%z", "%Y-%m-%d %H:%M%z",
                "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M")


def json_lines(block: Block) -> List[bytes]:
    file, first, data = block
    if first and re.match(rb"\s*(\[\s*[]{]|{\s*[\r\n])", data):
        cause = "not JSON Lines (one object a line); convert it with jq -c '.[]' or jq -c ."
        raise bad_record(file, cause, data)
    return list(filter(bytes.strip, data.splitlines()))


def json_object(line: str) -> Dict[str, Any]:
    try:
        record = json.loads(line.lstrip("\ufeff"))
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    if not isinstance(record, dict):
        raise ValueError("not an object")
    return record


def tweets_in(message: Json) -> List[Json]:
    """The tweets of one line: a v1.1 or flattened tweet, a v2 stream message or a v2 page."""
    if "data" in message:
        return message["data"] if isinstance(message["data"], list) else [message["data"]]
    if not TWEET_KEYS.isdisjoint(message):
        return [message]
    if NOTICE_KEYS.isdisjoint(message):
        raise ValueError("not a tweet")
    return []


def included(message: Json, kind: str) -> Dict[str, Json]:
    """The tweets or users that a v2 message carries beside its data, by id."""
    includes = message.get("includes")
    return {item.get("id"): item for item in includes.get(kind) or ()} if includes else {}


def retweeted(tweet: Json, others: Dict[str, Json]) -> Optional[Json]:
    """A retweet's original, or the retweet itself if its line lacks that; else None."""
    for link in tweet.get("referenced_tweets") or ():
        if link.get("type") == "retweeted":
            inline = "text" in link or "entities" in link
            return link if inline else others.get(link.get("id"), tweet)
    return tweet.get("retweeted_status")


def is_name(text: str) -> bool:
    """Whether a tag or handle is safe in a line of output: one cell, and no formula."""
    return str.isalnum(text) or not NOT_A_NAME.search(text)


def tags_of(tweet: Json) -> List[str]:
    long_form = tweet.get("extended_tweet") or tweet.get("note_tweet") or tweet.get("note_post")
    place = long_form or tweet
    if place.get("entities") is None:
        return tags_in_text(place.get("full_text") or place.get("text") or "")
    tags = []
    for entity in place["entities"].get("hashtags") or ():
        tag = entity.get("text") or entity.get("tag")
        if tag and is_name(tag):
            tags.append(tag)
    return tags


def tags_in_text(text: str) -> List[str]:
    def in_word(char: str) -> bool:
        return char == "_" or unicodedata.category(char).startswith(("L", "M", "Nd"))

    text, tags = re.sub(r"https?://\S+|&#\w+;", " ", text), []
    for match in re.finditer(r"#([^#\s]+)", text):
        tag = "".join(takewhile(in_word, match.group(1)))
        starts_word = match.start() == 0 or not in_word(text[match.start() - 1])
        if starts_word and re.search(r"[^\W\d]", tag):  # not digits alone, nor the keycap emoji
            tags.append(tag)
    return tags


def window_of(minute: str, hours: int) -> int:
    """The number of the UTC window that holds a v1.1 or ISO time, given without its seconds."""
    text = re.sub(r"([+-]\d\d):(\d\d)$", r"\1\2", minute.replace("Z", "+0000"))
    for pattern in TIME_FORMATS:
        with suppress(ValueError, OverflowError):
            moment = datetime.strptime(text, pattern)
            utc = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
            return max((utc - EPOCH) // timedelta(hours=hours), UNKNOWN)
    return UNKNOWN


def id_number(value: Any) -> int:
    if type(value) not in (str, int) or int(value) < 0:  # a float has lost an id's last digits
        raise ValueError("not an id")
    return int(value)


def parse_line(line: str, window_at: Callable[[str], int]) -> List[Tweet]:
    message, tweets = json_object(line), []
    others, users = included(message, "tweets"), included(message, "users")
    for tweet in tweets_in(message):
        original = retweeted(tweet, others)
        tags = tuple(map(str.lower, tags_of(original or tweet)))
        user = tweet.get("user") or tweet.get("author") or users.get(tweet.get("author_id", ""), {})
        user_id = user.get("id_str") or user.get("id", tweet.get("author_id"))
        handle = user.get("screen_name") or user.get("username") or ""
        when = str(tweet.get("created_at"))  # in both formats, the seconds start at character 16
        tweets.append((id_number(tweet.get("id_str") or tweet.get("id")), tags,
                       UNKNOWN if user_id is None else id_number(user_id),
                       handle if is_name(handle) else "",
                       window_at(when[:16] + when[19:].lstrip(".0123456789")), bool(original)))
    return tweets


def parse_damaged(file: str, line: bytes, window_at: Callable[[str], int]) -> List[Tweet]:
    """A line that is not UTF-8 is read only if its stray bytes make no difference."""
    tweets = parse_line(line.decode("utf-8", "ignore"), window_at)
    as_letters = re.sub("[\udc80-\udcff]", "x", line.decode("utf-8", "surrogateescape"))
    if tweets != parse_line(as_letters, window_at):
        raise bad_record(file, NOT_UTF8, line)
    return tweets


def parse_blocks(blocks: Iterable[Block], hours: int) -> Iterator[Tuple[int, Any]]:
    """Each tweet under its id's bucket; then the number of unreadable lines, under UNKNOWN."""
    window_at, skipped = lru_cache(2**16)(partial(window_of, hours=hours)), 0
    for block in blocks:
        for line in json_lines(block):
            try:
                try:
                    tweets = parse_line(line.decode("utf-8"), window_at)
                except UnicodeDecodeError:
                    tweets = parse_damaged(block[0], line, window_at)
            except MALFORMED:
                tweets, skipped = [], skipped + 1
            for tweet in tweets:
                yield id_of(tweet) % BUCKETS, tweet
    yield UNKNOWN, skipped


def read_tweets(blocks: "RDD[Block]", unit: str) -> Tuple["RDD[Tweet]", "Counter[Any]"]:
    """Each tweet once; and their number in each window, with the unreadable lines under None."""
    def settled(item: Tuple[int, List[Any]]) -> Tuple[List[Tweet], int]:
        bucket, values = item
        return ([], sum(values)) if bucket == UNKNOWN else (each_once(values), 0)

    def census(part: Iterable[Tuple[List[Tweet], int]]) -> Iterator["Counter[Any]"]:
        counts: "Counter[Any]" = Counter()
        for tweets, skipped in part:
            counts.update(map(window_in, tweets))
            counts[None] += skipped
        yield counts

    parsed = blocks.mapPartitions(partial(parse_blocks, hours=WINDOWS[unit][0]))
    buckets = gathered(parsed).map(settled).persist(StorageLevel.DISK_ONLY)
    return buckets.flatMap(itemgetter(0)), buckets.mapPartitions(census).reduce(add)


# ---- Plumbing: the same, to the letter, in each script that needs it ----
# read_blocks is textFile without its silent mistakes, output_file is an all-or-nothing write, and
# run turns any failure into one line. The job above needs to know no more than that.

SCRIPT = os.path.basename(__file__)
BLOCK_BYTES, SPAN_BYTES, PARTITION_BYTES = 2**16, 2**22, 2**27  # each holds many of the one before
MAX_RECORD_BYTES = 2**27
HIDDEN = re.compile(r"(^|/)[._][^/]*$")
ARCHIVE = re.compile(rb"PK\x03\x04|\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd")  # zip to zstd
NOT_UTF8 = "not UTF-8 text; convert it with iconv -f cp1252 (or utf-16) -t utf-8"


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def bad_record(file: str, cause: str, record: bytes) -> BadInput:
    name = file.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
    return BadInput(f"{name}: {cause}: {record[:80].decode('utf-8', 'replace')!r}")


def say(message: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        os.write(2, f"{SCRIPT}: {message}\n".encode("utf-8", "surrogateescape"))


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Report a failure of Python's or Hadoop's file handling as a fault of this path."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        name = getattr(error, "filename", None)  # a folder's fault may lie with one of its files
        raise BadInput(f"{name if str(name).startswith(path) else path}: {cause}") from error
    except Exception as error:
        java = getattr(error, "java_exception", None)
        if java is None or java.toString().startswith("org.apache.spark."):  # a job's own failure
            raise
        raise BadInput(f"{path}: {java.toString().splitlines()[0]}") from error


def locate(sc: Any, path: str) -> Tuple[Any, str]:
    """The Hadoop file system of a path (None for the local disk), and the path's name there."""
    conf = sc._jsc.hadoopConfiguration()
    if (path if re.match(r"\w+:/", path) else conf.get("fs.defaultFS")).startswith("file:"):
        return None, re.sub("^file:/+", "/", path)
    where = sc._jvm.org.apache.hadoop.fs.Path(path)
    fs = where.getFileSystem(conf)
    return fs, fs.makeQualified(where).toString()


def opener(file: str) -> Any:
    return {".gz": gzip.open, ".bz2": bz2.open}.get(Path(file).suffix.lower(), open)


def local_tree(paths: Iterable[str]) -> Iterator[Tuple[str, Optional[int]]]:
    """Each path and all that is visible below it, with its size (None for a folder)."""
    for path in map(Path, paths):
        if path.is_fifo():
            raise BadInput(f"{path}: Spark cannot read a pipe; save it as a file")
        yield str(path.absolute()), None if path.is_dir() else path.stat().st_size
        if path.is_dir():
            yield from local_tree(str(p) for p in path.iterdir() if not HIDDEN.search(p.name))


def is_visible(status: Any) -> bool:
    return not HIDDEN.search(status.getPath().getName())


def hadoop_tree(fs: Any, statuses: Any) -> Iterator[Tuple[str, Optional[int]]]:
    for status in statuses:
        yield status.getPath().toString(), None if status.isDirectory() else status.getLen()
        if status.isDirectory():
            yield from hadoop_tree(fs, filter(is_visible, fs.listStatus(status.getPath())))


def input_files(sc: Any, path: str, outputs: Iterable[str]) -> Dict[str, int]:
    """The size of each file that a path stands for, in order of name."""
    with blaming(path):
        fs, name = locate(sc, path)
        if fs is None:
            matches = filterfalse(HIDDEN.search, iglob(name.replace("[^", "[!")))
            tree = dict(local_tree([name] if os.path.exists(name) else matches))
        else:
            where = sc._jvm.org.apache.hadoop.fs.Path(name)
            tree = dict(hadoop_tree(fs, [fs.getFileStatus(where)] if fs.exists(where)
                                    else filter(is_visible, fs.globStatus(where) or [])))
    if "**" in path and not any("**" in entry for entry in tree):
        raise BadInput(f"{path}: Hadoop's globs have no **; name the folder, which is read in full")
    files = {n: size for n, size in tree.items() if size is not None}
    if not files:
        raise BadInput(f"{path}: {'holds no file to read' if tree else 'no such file or folder'}")
    for file, size in files.items():
        if HIDDEN.search(file) or ":" in os.path.basename(file):
            raise BadInput(f"{file}: Hadoop cannot open a name with a ':' or a leading '.' or '_'")
        if size == 0 and opener(file) is not open:
            raise BadInput(f"{file}: the compressed file is cut off")
    taken = {Path(os.path.realpath(entry)) for entry in tree}
    for output in outputs:
        with blaming(output):
            target = Path(os.path.realpath(locate(sc, output)[1]))
        if taken.intersection([target, *target.parents]):
            raise BadInput(f"{output}: the output would replace or lie inside the input {path}")
    return {file: files[file] for file in sorted(files, key=os.fsencode)}


def rest_of_record(file: str, stream: Any) -> bytes:
    rest = bytearray()
    for ahead in iter(lambda: stream.peek(1), b""):
        end = RECORD_END.search(ahead)
        rest += stream.read(end.end() if end else len(ahead))
        if len(rest) > MAX_RECORD_BYTES:
            raise bad_record(file, TOO_LONG, bytes(rest[:80]))
        if end:
            break
    return bytes(rest)


def cut_blocks(file: str, stream: Any, first: bool, stop: int) -> Iterator[Block]:
    """Blocks of whole records, up to the record that runs past the offset `stop`."""
    while stream.tell() <= stop and stream.peek(1):
        data = stream.read(min(BLOCK_BYTES, stop - stream.tell())) + rest_of_record(file, stream)
        if first and ARCHIVE.match(data):
            raise BadInput(f"{file}: is an archive or a workbook; only .gz and .bz2 are unpacked")
        if first and (b"\0" in data[:4] or data.count(b"\0", 0, 200) > 2):
            raise bad_record(file, NOT_UTF8, data[:20])
        yield file, first, data[3:] if first and data.startswith(BOM_UTF8) else data
        first = False


def local_blocks(sc: SparkContext, files: Dict[str, int]) -> "RDD[Block]":
    """Executors read byte ranges themselves: far faster than taking lines from the JVM."""
    def read(span: Tuple[str, int, int]) -> Iterator[Block]:
        file, start, stop = span
        with blaming(file), opener(file)(file, "rb") as stream:
            if start:
                stream.seek(start)
                rest_of_record(file, stream)  # the range before this one reads it
            yield from cut_blocks(file, stream, start == 0, stop)

    spans = []
    for file, size in files.items():
        step = SPAN_BYTES if opener(file) is open else sys.maxsize
        spans += [(file, start, start + step) for start in range(0, size, step)]
    waves = sum(files.values()) // (PARTITION_BYTES * sc.defaultParallelism) + 1
    n = min(waves * sc.defaultParallelism, len(spans)) or 1
    shares = [spans[len(spans) * i // n:len(spans) * (i + 1) // n] for i in range(n)]
    return sc.parallelize(shares, n).flatMap(iter).flatMap(read)


def is_utf8(sc: Any, file: str) -> bool:
    """Stream a Hadoop file through the JVM's strict decoder, which also finds a cut archive."""
    java, apache, fs = sc._jvm.java, sc._jvm.org.apache, locate(sc, file)[0]
    codecs = apache.hadoop.io.compress.CompressionCodecFactory(sc._jsc.hadoopConfiguration())
    where = apache.hadoop.fs.Path(file)
    with blaming(file), closing(fs.open(where)) as stream:
        if opener(file) is bz2.open:  # Hadoop's own codec misses a cut between blocks
            bzip2 = apache.commons.compress.compressors.bzip2.BZip2CompressorInputStream
            stream = bzip2(java.io.BufferedInputStream(stream), True)
        elif codecs.getCodec(where):
            stream = codecs.getCodec(where).createInputStream(stream)
        strict = java.nio.charset.Charset.forName("UTF-8").newDecoder()
        text = java.io.InputStreamReader(stream, strict)
        try:
            text.skip(sys.maxsize)
        except Exception as error:
            if "MalformedInputException" not in str(error):
                raise
            return False
    return True


def hadoop_blocks(sc: SparkContext, files: Dict[str, int]) -> "RDD[Block]":
    """textFile hides bad bytes as U+FFFD; in a file that has any, turn those back to bad bytes."""
    rdds, owners = [], []
    for file in files:
        valid = is_utf8(sc, file)
        literal = re.sub(r"[][{}*?\\]", r"\\\g<0>", file).replace(",", r"{\,}")
        rdds.append(sc.textFile(literal, 1, use_unicode=False))
        owners += [(file, valid, i == 0) for i in range(rdds[-1].getNumPartitions())]

    def read(index: int, lines: Iterable[Any]) -> Iterator[Block]:
        file, valid, first = owners[index]
        for batch in iter(lambda: list(islice(lines, 1000)), []):
            data = b"\n".join([*batch, b""])
            data = data if valid else data.replace("\ufffd".encode(), b"\xff")
            yield from cut_blocks(file, io.BufferedReader(io.BytesIO(data)), first, len(data))
            first = False

    return sc.union(rdds).mapPartitionsWithIndex(read) if owners else sc.parallelize([], 1)


def read_blocks(sc: SparkContext, path: str, outputs: Iterable[str]) -> "RDD[Block]":
    """An input's bytes, in order, as blocks of whole records."""
    files = input_files(sc, path, outputs)
    return hadoop_blocks(sc, files) if locate(sc, path)[0] else local_blocks(sc, files)


def local_draft(name: str) -> Iterator[IO[str]]:
    target = Path(os.path.realpath(name))
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise BadInput(f"{name}: exists, and is not a file that can be written")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def hadoop_draft(sc: Any, fs: Any, name: str) -> Iterator[IO[str]]:
    hadoop_path = sc._jvm.org.apache.hadoop.fs.Path
    target = hadoop_path(name)
    draft = hadoop_path(target.getParent(), f".draft-{os.urandom(8).hex()}")
    if fs.isDirectory(target):
        raise BadInput(f"{name}: exists, and is not a file that can be written")
    fs.create(draft).close()
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            fs.copyFromLocalFile(hadoop_path("file:" + file.name), draft)
        moved = fs.rename(draft, target)  # HDFS will not rename over a file
        if not (moved or (fs.delete(target, False) and fs.rename(draft, target))):
            raise BadInput(f"{name}: cannot be replaced")
    finally:
        fs.delete(draft, False)


@contextmanager
def output_file(sc: SparkContext, path: str) -> Iterator[IO[str]]:
    """A draft, opened before the work, that replaces the path only if the work succeeds."""
    with blaming(path):
        fs, name = locate(sc, path)
        yield from hadoop_draft(sc, fs, name) if fs else local_draft(name)


def in_turn(rdd: "RDD[Any]") -> Iterator[Any]:
    """toLocalIterator, two partitions at a time, without Spark 2.3's silence when a task fails."""
    partitions = list(range(rdd.getNumPartitions()))
    if min(len(partitions), rdd.context.defaultParallelism) > 2:
        rdd.persist(StorageLevel.DISK_ONLY).count()  # do the work on every core first
    for start in partitions[::2]:
        yield from rdd.context.runJob(rdd, iter, partitions[start:start + 2])


def in_order(rows: "RDD[Any]") -> Iterable[Any]:
    """The rows, sorted: a few on the driver, many by Spark and then fetched piece by piece."""
    share = MAX_HELD // rows.getNumPartitions()
    heads = rows.mapPartitions(lambda part: [list(islice(part, share + 1))]).collect()
    if all(len(head) <= share for head in heads):
        return sorted(chain.from_iterable(heads))
    pieces = rows.persist(StorageLevel.DISK_ONLY).count() // MAX_HELD + 1
    return in_turn(rows.sortBy(lambda row: row, numPartitions=pieces))


def spark_conf() -> SparkConf:
    """What spark-submit was told, then our defaults: quiet, no UI, loopback when local."""
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # started without spark-submit
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    if "??" in " ".join(sys.argv) and jvm.System.getProperty("sun.jnu.encoding") != "UTF-8":
        raise BadInput("this locale turns an argument's accents into '??'; set LC_ALL=C.UTF-8")
    conf = SparkConf().setIfMissing("spark.ui.enabled", "false")
    if conf.get("spark.master", "local").startswith("local"):
        conf.setIfMissing("spark.driver.host", "127.0.0.1")
    conf.setIfMissing("spark.log.level", "OFF")
    log4j = jvm.org.apache.log4j
    log4j.LogManager.getRootLogger().setLevel(log4j.Level.toLevel(conf.get("spark.log.level")))
    return conf


def batch_context() -> SparkContext:
    conf = spark_conf()
    jvm: Any = SparkContext._jvm
    conf.setIfMissing("spark.ui.showConsoleProgress", str(jvm.System.console() is not None))
    sc = SparkContext(conf=conf)
    for number in signal.SIGINT, signal.SIGTERM:  # unwind, so that drafts are removed
        signal.signal(number, signal.default_int_handler)
    return sc


def run(job: Callable[[], None]) -> None:
    """Run a job, and turn a failure, on the driver or on an executor, into one line."""
    logging.disable(logging.CRITICAL)  # py4j logs a trace for each call that a stop interrupts
    try:
        return job()
    except KeyboardInterrupt:
        sys.exit(130)
    except BadInput as error:
        cause = str(error)
    except Exception as error:
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        ours = re.findall(r"BadInput: (.+)", str(error))
        others = re.findall(r"\w+(?:Error|Exception): (?!Traceback).+|^\[.+", str(error))
        cause = ours[0] if ours else f"Spark failed: {others[-1] if others else 'it has stopped'}"
    say(f"error: {cause}")
    sys.exit(1)


class Parser(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(SCRIPT, None, __doc__, formatter_class=argparse.RawTextHelpFormatter)

    def error(self, message: str) -> "NoReturn":
        say(f"error: {message} (see --help)")
        sys.exit(2)


def between(kind: Any, low: Any, high: Any) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        with suppress(ValueError, ArithmeticError):
            if low <= kind(text) <= high:
                return kind(text)
        noun = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"{text!r} is not {noun} from {low} to {high}")
    return convert


# ---- The command ----


def parse_args(argv: List[str]) -> argparse.Namespace:
    parser = Parser()
    parser.add_argument("input", metavar="INPUT", help="JSON Lines: a file, folder, glob or URI")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets six tab-separated files")
    parser.add_argument("--top", type=between(int, 1, 10**9), default=10,
                        help="the length of each top list (default: 10)")
    parser.add_argument("--window", choices=list(WINDOWS), default="day",
                        help="the span that trends compare (default: day)")
    return parser.parse_args(argv)


def main(sc: SparkContext, args: argparse.Namespace) -> None:
    paths = {name: os.path.join(args.output, name) for name in OUTPUTS}
    blocks = read_blocks(sc, args.input, paths.values())
    with ExitStack() as stack:
        files = {name: stack.enter_context(output_file(sc, path)) for name, path in paths.items()}
        tweets, census = read_tweets(blocks, args.window)
        skipped = census.pop(None, 0)
        if not census:
            raise BadInput(f"{args.input}: holds no tweet; it should be JSON Lines, one tweet a "
                           f"line (unreadable lines: {skipped})")
        windows = set(census) - {UNKNOWN}
        write_results(files, tweets, windows, args.top, args.window)
    say(f"tweets: {sum(census.values())}; unreadable lines skipped: {skipped}")
    if census[UNKNOWN]:
        say(f"tweets in no window, for want of a readable created_at: {census[UNKNOWN]}")
    if not any(window - 1 in windows for window in windows):
        hint = "try --window hour" if args.window == "day" else "--window hour needs two in a row"
        say(f"no trends: no {args.window} has tweets in the one before it as a baseline; {hint}")


if __name__ == "__main__":
    arguments = parse_args(sys.argv[1:])
    run(lambda: main(batch_context(), arguments))
