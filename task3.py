#!/usr/bin/env python3
"""The most popular hashtags of a stream, from a reservoir sample of 100.

    python3 tools/stream_server.py data/tweets.jsonl 9999 100 &
    spark-submit task3.py 9999 out/task3.txt --duration 30

The first 100 tags are kept. After that the n-th replaces a random one with chance 100/n, which
leaves every tag so far equally likely to be in the sample. Each tweet with a tag adds a block to
the output: the tags with the three highest frequencies. For live posts, set X_BEARER_TOKEN and add
--source x --rule QUERY; X charges for each post.
"""

import argparse
import json
import logging
import os
import random
import re
import signal
import socket
import sys
import unicodedata
import warnings
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import IO, Any, Callable, Dict, Iterable, List, Optional, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel
from pyspark.streaming import DStream, StreamingContext, StreamingListener

RESERVOIR_SIZE = 100
TOP_FREQUENCIES = 3
BATCH_SECONDS = 1
BLOCK_INTERVAL = "1s"  # one partition a batch
WANTED = "a tweet as one JSON object, in UTF-8; for live posts use --source x"

Json = Dict[str, Any]
Batch = Tuple[List[List[str]], int, str]  # each tweet's tags, how many were skipped, one of those


class Reservoir:
    """
    >>> reservoir = Reservoir(size=2, seed=1)
    >>> for tag in "abcdef":
    ...     reservoir.add(tag)
    >>> len(reservoir.sample), reservoir.seen
    (2, 6)
    """

    def __init__(self, size: int, seed: Optional[int]) -> None:
        self.size, self.random = size, random.Random(seed)
        self.sample: List[Any] = []
        self.seen = 0

    def add(self, item: Any) -> None:
        self.seen += 1
        if self.seen <= self.size:
            self.sample.append(item)
            return
        slot = self.random.randrange(self.seen)  # inside the sample with chance size / seen
        if slot < self.size:
            self.sample[slot] = item


def top_tags(sample: List[str]) -> List[Tuple[str, int]]:
    """The tags with the three highest frequencies.

    >>> top_tags(list("aaaabbbccdde"))
    [('a', 4), ('b', 3), ('c', 2), ('d', 2)]
    """
    counts = Counter(sample)
    least = sorted(set(counts.values()))[-TOP_FREQUENCIES:][0]
    top = [(tag, count) for tag, count in counts.items() if count >= least]
    return sorted(top, key=lambda item: (-item[1], item[0]))


class TagSample:
    """The one sample of a run. It lives on the driver, as it needs the tweets in order."""

    def __init__(self, seed: Optional[int]) -> None:
        self.reservoir, self.tweets = Reservoir(RESERVOIR_SIZE, seed), 0

    def next_block(self, tags: List[str]) -> str:
        self.tweets += 1
        for tag in tags:
            self.reservoir.add(tag)
        lines = "".join(f"{tag} : {count}\n" for tag, count in top_tags(self.reservoir.sample))
        return f"The number of tweets with tags from the beginning: {self.tweets}\n{lines}\n"


def parse_lines(lines: Iterable[str]) -> Batch:
    """
    >>> parse_lines(['{"text": "#tea #rain"}', '{"text": "cut', '{"text": "no tags"}'])
    ([['tea', 'rain'], []], 1, '{"text": "cut')
    """
    tweets, skipped = [], []
    for line in filter(str.strip, lines):
        found, faults = ([], ["damaged"]) if is_damaged(line, tags_of) else read_json(line, tags_of)
        tweets += found
        skipped += [line[:80]] * len(faults)
    return tweets, len(skipped), "".join(skipped[:1])


def sample_socket(args: argparse.Namespace, take: Callable[[Batch], None], enough: Event) -> None:
    """Executors parse the lines, and the driver takes their tags in order of arrival."""
    def take_all(batch: "RDD[str]") -> None:
        for parsed in batch.mapPartitions(lambda part: [parse_lines(part)]).collect():
            take(parsed)

    ssc = streaming_context(BATCH_SECONDS)
    socket_lines(ssc, args.host, args.port, BATCH_SECONDS).foreachRDD(take_all)
    run_stream(ssc, args.duration, enough.wait)


def sample_x(args: argparse.Namespace, take: Callable[[Batch], None], enough: Event) -> None:
    """Spark has no part in this, but the end of its Java is how a kill of spark-submit shows."""
    def until_java_ends() -> None:
        jvm: Any = SparkContext._jvm
        jvm.Thread.sleep(2**62)

    with closing(XStream(args.source, args.rule, take)) as stream:
        spark_conf()  # connects to Java
        wait_for_first([stream.follow, enough.wait, until_java_ends], args.duration)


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


# ---- Reading X ----

X_FIELDS = {"tweet_fields": "entities,note_tweet,referenced_tweets",
            "expansions": "referenced_tweets.id"}
X_REFUSALS = {
    401: "the token is not valid; put your app's bearer token in X_BEARER_TOKEN",
    402: "the account has no credit; add some in X's developer console",
    403: "the app may not use this stream; check its access in X's developer console",
    409: "the account has no stream rule; give one with --rule QUERY",
}
RULES_TIMEOUT = 3  # seconds: removing our rule must not hold up a stop


def seconds_to_wait(status: int, failures: int) -> float:
    """X's own rules, after this many failures in a row. A status of 0 is a network error.

    >>> [[seconds_to_wait(status, n) for n in (1, 2, 99)] for status in (0, 503, 429)]
    [[0.25, 0.5, 16], [5, 10, 320], [60, 120, 320]]
    """
    if not status:
        return min(0.25 * failures, 16)
    return min((60 if status in (420, 429) else 5) * 2 ** (failures - 1), 320)


def reason_in(answer: Any) -> str:
    """
    >>> reason_in({"errors": [{"title": "operational-disconnect", "detail": "Restarting."}]})
    'operational-disconnect: Restarting.'
    """
    error = (field(answer, ["errors"]) or [answer])[0]
    parts = [field(error, [key]) for key in ("title", "connection_issue", "detail", "details")]
    return ": ".join(str(part) for part in parts if part)


class XStream:
    """One tweepy client. Its own retries spin or never end, so it gets one connection at a time."""

    def __init__(self, source: str, rule: Optional[str], take: Callable[[Batch], None]) -> None:
        self.token = os.environ.get("X_BEARER_TOKEN", "").strip()
        if not re.fullmatch("[!-~]+", self.token):
            raise BadInput("reading X needs your app's bearer token, alone, in X_BEARER_TOKEN")
        self.source, self.rule, self.take = source, rule, take
        self.tag = f"task3.py {os.urandom(6).hex()}"  # marks the one rule that is ours to remove
        self.rule_id, self.rule_sent = "", False
        self.rules_lock, self.closed = Lock(), Event()
        self.failures, self.status, self.reason = 0, 0, ""
        self.crash: Optional[Exception] = None
        self.client = self.new_client()

    def new_client(self) -> Any:
        try:
            import tweepy
        except ImportError as error:
            raise BadInput("reading X needs tweepy: pip install tweepy") from error
        client = tweepy.StreamingClient(self.token, return_type=dict)
        client.session.request = partial(client.session.request, timeout=RULES_TIMEOUT)
        client.session.hooks["response"].append(self.on_response)
        client.on_data = self.on_data
        client.on_keep_alive = lambda: setattr(self, "failures", 0)
        for hook in "on_closed", "on_connection_error", "on_request_error", "on_exception":
            setattr(client, hook, lambda *_: client.disconnect())  # and follow() goes on
        return client

    def on_response(self, response: Any, **_: Any) -> None:
        if not response.ok:
            self.status = response.status_code
            with suppress(*MALFORMED):
                self.reason = reason_in(response.json())

    def on_data(self, data: bytes) -> None:
        line = data.decode(errors="replace")
        with suppress(*MALFORMED):
            message = json.loads(line)
            if "data" in message:
                self.failures = 0
            elif "errors" in message:
                self.reason = reason_in(message)
            if not self.matches(message):
                return
        try:
            self.take(parse_lines([line]))
        except Exception as error:  # tweepy would take a full disk for a network error
            self.crash = error
            raise

    def matches(self, message: Json) -> bool:
        """The stream holds the matches of all the account's rules, not only of --rule."""
        rules = message.get("matching_rules")
        if not (self.rule and rules):
            return True
        return any(rule.get("tag") == self.tag or str(rule.get("id")) == self.rule_id
                   for rule in rules)

    def ensure_rule(self) -> None:
        import tweepy

        if self.rule is None:
            if not self.client.get_rules().get("data"):
                raise BadInput(X_REFUSALS[409])
            return
        self.rule_sent = True
        answer = self.client.add_rules(tweepy.StreamRule(self.rule, self.tag))
        for rule in answer.get("data", []) + answer.get("errors", []):
            if rule.get("title") not in (None, "DuplicateRule"):  # a duplicate is the user's own
                raise BadInput(f"X refused the rule {self.rule!r}: {reason_in(rule)}")
            self.rule_id = str(rule.get("id"))

    def follow(self) -> None:
        """Read until closed or refused."""
        import tweepy

        ready = self.source == "x-sample"
        while not self.closed.is_set():
            self.status, self.reason = 0, ""
            with suppress(OSError, tweepy.TweepyException):  # see on_response
                with self.rules_lock:
                    if not ready and not self.closed.is_set():
                        self.ensure_rule()
                ready = True
                (self.client.filter if self.source == "x" else self.client.sample)(**X_FIELDS)
            if self.crash:
                raise self.crash
            self.back_off()

    def back_off(self) -> None:
        cause = f"X answered {self.status}" if self.status else "no connection to X"
        cause += f" ({self.reason.replace(self.token, '...')[:300]})" if self.reason else ""
        if 400 <= self.status < 500 and self.status not in (408, 420, 429):
            remedy = X_REFUSALS.get(self.status, "it does not accept the request; check --rule")
            self.rule_sent = self.rule_sent and bool(self.rule_id)
            raise BadInput(f"{cause}: {remedy}")
        self.failures += 1
        seconds = seconds_to_wait(self.status, self.failures)
        if not self.closed.is_set():
            say(f"{cause}; trying again in {seconds:g} s")
        self.closed.wait(seconds)

    def close(self) -> None:
        self.closed.set()
        self.client.disconnect()
        with self.rules_lock:
            if not self.rule_sent:
                return
            try:
                client = self.new_client()
                rules = client.get_rules().get("data", [])
                ours = [rule["id"] for rule in rules if rule.get("tag") == self.tag]
                if ours:
                    client.delete_rules(ours)
            except Exception:
                say(f"could not reach X to remove the rule tagged {self.tag!r}; remove it there")


# ---- Spark and files ----


class BadInput(Exception):
    """A user's mistake, reported in one line."""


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


class Output:
    """A stream's file. An earlier result stays in it until the first usable record arrives."""

    def __init__(self, path: str, header: str = "") -> None:
        self.path, self.header = Path(re.sub("^file:/+", "/", path)), header
        self.file: Optional[IO[str]] = None
        self.skipped = 0
        if re.search(r"^(?!file:)\w+:/|/$|\?\?", path) or self.path.is_dir():
            raise BadInput(f"{path}: a stream's output must be a local file")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path if self.path.exists() else self.path.parent, os.W_OK):
            raise BadInput(f"{path}: cannot be written")

    def note(self, usable: int, skipped: int, example: str) -> None:
        if skipped and not self.skipped:
            say(f"skipping lines such as {example[:80]!r}: each should be {WANTED}")
        self.skipped += skipped
        if usable and not self.file:
            self.file = self.path.open("w", encoding="utf-8", newline="")
            self.write(self.header)

    def write(self, text: str) -> None:
        if self.file:
            self.file.write(text)
            self.file.flush()  # in one piece, so that a kill never splits it
            show(text)

    def close(self) -> None:
        if self.skipped:
            say(f"unreadable lines skipped: {self.skipped}")
        if not self.file:
            raise BadInput("the stream ended without one usable record")


class Progress(StreamingListener):
    """Says when a connection starts and ends, and when lines come too fast."""

    def __init__(self, address: str, batch: int) -> None:
        self.address, self.batch = address, batch
        self.last_news, self.receiving, self.warned = "", False, False

    def tell(self, news: str) -> None:
        if news != self.last_news:
            say(news.format(self.address))
        self.last_news = news

    def onReceiverStarted(self, receiverStarted: Any) -> None:
        self.receiving = True

    def onBatchSubmitted(self, batchSubmitted: Any) -> None:
        if self.receiving and batchSubmitted.batchInfo().numRecords():
            self.tell("connected to {}")

    def onReceiverStopped(self, receiverStopped: Any) -> None:
        self.receiving, cause = False, receiverStopped.receiverInfo().lastErrorMessage()
        if "Error connecting" in cause:
            self.tell("nothing is listening on {}; still trying")
        elif "Restarting" in cause:
            self.tell("connected to {}")
            self.tell("the connection to {} ended; lines that are sent again will count again")

    def onBatchCompleted(self, batchCompleted: Any) -> None:
        batch = batchCompleted.batchInfo()
        busy = batch.totalDelay() > 800 * self.batch and batch.numRecords() > 1000 * self.batch
        if busy and not self.warned:
            self.warned = True
            say("lines come too fast, so Spark slows the server: they will be counted late")


def streaming_context(batch: int) -> StreamingContext:
    conf = spark_conf()
    jvm: Any = SparkContext._jvm
    cores = jvm.Runtime.getRuntime().availableProcessors()
    master = conf.get("spark.master", "local[*]").replace("*", str(cores))
    if re.match(r"local$|local\[1\b", master):
        conf.setMaster("local[2]")  # the receiver keeps one thread to itself
    conf.setIfMissing("spark.streaming.blockInterval", BLOCK_INTERVAL)
    conf.setIfMissing("spark.streaming.backpressure.enabled", "true")
    conf.setIfMissing("spark.streaming.backpressure.initialRate", "20000")
    warnings.filterwarnings("ignore", "DStream is deprecated")
    return StreamingContext(spark_context(conf), batch)


def socket_lines(ssc: StreamingContext, host: str, port: int, batch: int) -> "DStream[str]":
    ssc.addStreamingListener(Progress(f"{host}:{port}", batch))
    return ssc.socketTextStream(host, port, StorageLevel.DISK_ONLY)


def run_stream(ssc: StreamingContext, seconds: Optional[float], *ends: Callable[[], Any]) -> None:
    ssc.start()
    wait_for_first([ssc.awaitTermination, *ends], seconds)
    with suppress(Exception):  # Java may be gone
        ssc.stop()  # a batch that has begun may finish


def wait_for_first(jobs: List[Callable[[], Any]], seconds: Optional[float]) -> None:
    """Run jobs side by side until one ends, the time is up, or the user stops the script."""
    threads = ThreadPoolExecutor(len(jobs))
    with suppress(KeyboardInterrupt):
        done, _ = wait([threads.submit(job) for job in jobs], seconds, FIRST_COMPLETED)
        for job in done:
            if job.exception() and spark_is_up():
                job.result()


def spark_is_up() -> bool:
    """A kill of spark-submit ends only Java. The errors that follow here are no news."""
    jvm: Any = SparkContext._jvm
    with suppress(Exception):
        return not jvm.org.apache.spark.util.ShutdownHookManager.inShutdown()
    return False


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


def known_host(name: str) -> str:
    try:
        socket.getaddrinfo(name, None)
    except (OSError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known host") from error
    return name


# ---- The command ----


def parse_args() -> argparse.Namespace:
    sources = ("socket", "x", "x-sample")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("port", metavar="PORT", type=between(int, 0, 65535),
                        help="where a server sends tweets as JSON Lines; unused for X")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets a block for each tagged tweet")
    parser.add_argument("--source", choices=sources, default=os.getenv("TASK3_SOURCE") or "socket",
                        help="x is X's filtered stream (default: $TASK3_SOURCE, or socket)")
    parser.add_argument("--host", type=known_host, default="localhost",
                        help="the server (default: localhost)")
    parser.add_argument("--duration", metavar="SECONDS", type=between(float, 1, 10**9),
                        help="stop after this long (default: when stopped)")
    parser.add_argument("--seed", type=int, help="makes the sample repeatable")
    parser.add_argument("--max-tweets", metavar="N", type=between(int, 1, 10**15),
                        help="stop after N blocks")
    parser.add_argument("--rule", metavar="QUERY", help="for x: a stream rule, for this run only")
    args = parser.parse_args()
    if args.source not in sources:
        parser.error(f"TASK3_SOURCE is {args.source!r}, not one of {', '.join(sources)}")
    if args.rule is not None and args.source != "x":
        parser.error("--rule needs --source x")
    if "??" in (args.rule or ""):
        parser.error("Java has turned the accents in --rule into ??; set LC_ALL=C.UTF-8")
    return args


def main() -> None:
    args = parse_args()
    output, sample, enough = Output(args.output), TagSample(args.seed), Event()

    def take(batch: Batch) -> None:
        tweets, skipped, example = batch
        output.note(len(tweets), skipped, example)
        for tags in tweets:
            if tags and not enough.is_set():
                output.write(sample.next_block(tags))
                if sample.tweets == args.max_tweets:
                    enough.set()

    (sample_socket if args.source == "socket" else sample_x)(args, take, enough)
    output.close()


if __name__ == "__main__":
    os._exit(run(main))  # sys.exit would wait for the threads that are still reading
