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
import math
import os
import random
import re
import signal
import socket
import sys
import threading
import time
import unicodedata
import warnings
from collections import Counter
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from queue import Empty, Queue
from typing import (
    Any,
    Callable,
    Dict,
    Generator,
    Iterable,
    Iterator,
    List,
    NoReturn,
    Optional,
    Tuple,
)

from pyspark import RDD, SparkConf, SparkContext, StorageLevel
from pyspark.streaming import DStream, StreamingContext, StreamingListener

RESERVOIR_SIZE = 100
TOP_FREQUENCIES = 3
BATCH_SECONDS = 1
BLOCK_INTERVAL = "1s"  # one partition a batch

Json = Dict[str, Any]
Batch = Tuple[List[List[str]], int, str]  # each tweet's tags, the lines skipped, one of those
Pipeline = Callable[["DStream[str]", Callable[[Any], None]], None]


class Reservoir:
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
    counts = Counter(sample)
    least = sorted(set(counts.values()))[-TOP_FREQUENCIES:][0]
    top = [(tag, count) for tag, count in counts.items() if count >= least]
    return sorted(top, key=lambda item: (-item[1], item[0]))


def blocks(tweets: Iterable[List[str]], seed: Optional[int]) -> Iterator[str]:
    """A block of output for each tweet that has tags."""
    reservoir = Reservoir(RESERVOIR_SIZE, seed)
    for number, tags in enumerate(filter(None, tweets), 1):
        for tag in tags:
            reservoir.add(tag)
        lines = "".join(f"{tag} : {count}\n" for tag, count in top_tags(reservoir.sample))
        yield f"The number of tweets with tags from the beginning: {number}\n{lines}\n"


def parse_lines(lines: Iterable[str]) -> Batch:
    tweets, skipped, example = [], 0, ""
    for line in filter(str.strip, lines):
        try:
            message = json_object(line)
            others = included(message, "tweets")
            tweets += [tags_of(retweeted(tweet, others) or tweet) for tweet in tweets_in(message)]
        except MALFORMED:
            skipped, example = skipped + 1, example or line[:80]
    return tweets, skipped, example


def extract_tags(lines: "DStream[str]", emit: Callable[[Batch], None]) -> None:
    """Executors parse; the driver gets the tags in order of arrival, and keeps the one sample."""
    def collect(batch: "RDD[str]") -> None:
        for parsed in batch.mapPartitions(lambda part: [parse_lines(part)]).collect():
            emit(parsed)

    lines.foreachRDD(collect)


# ---- Reading tweets ----

TWEET_KEYS = {"id_str", "text", "full_text", "entities", "extended_tweet", "retweeted_status"}
NOTICE_KEYS = {"delete", "limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect",
               "warning", "errors", "meta"}
NOT_A_NAME = re.compile('^"*[=+@-]|[\\s\x00-\x1f\x7f-\x9f\ud800-\udfff]')
MALFORMED = (ValueError, TypeError, AttributeError)  # what a line of the wrong shape raises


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


# ---- Reading X ----

X_FIELDS = {"tweet_fields": "entities,note_tweet,referenced_tweets",
            "expansions": "referenced_tweets.id"}
X_REFUSALS = {
    401: "the token is not valid; put your app's bearer token in X_BEARER_TOKEN",
    402: "the account has no credit; add some in X's developer console",
    403: "the app may not use this stream; check its access in X's developer console",
    409: "the account has no stream rule; give one with --rule QUERY",
}
FIRST_WAITS = {"dropped": 1.0, "failing": 5.0, "limited": 60.0}  # seconds, doubled at each try
LONGEST_WAIT = 320
RULES_TIMEOUT = 3  # seconds: removing our rule must not hold up a stop


class XStream:
    """One tweepy client. Its own retries spin or never end, so it gets one connection at a time."""

    def __init__(self, source: str, rule: Optional[str]) -> None:
        self.token = os.environ.get("X_BEARER_TOKEN", "").strip()
        if not re.fullmatch("[!-~]+", self.token):
            raise BadInput("reading X needs your app's bearer token, alone, in X_BEARER_TOKEN")
        self.source, self.rule, self.refusal = source, rule, ""
        self.inbox: "Queue[Optional[Batch]]" = Queue()
        self.tag = f"{SCRIPT} {os.urandom(6).hex()}"  # marks the one rule that is ours to remove
        self.rules_lock, self.closed = threading.Lock(), threading.Event()
        self.rule_sent, self.failures, self.status = False, 0, 0
        self.client = self.new_client()

    def new_client(self) -> Any:
        try:
            import tweepy
        except ImportError as error:
            raise BadInput("reading X needs tweepy: pip install tweepy") from error
        client = tweepy.StreamingClient(self.token, return_type=dict)
        client.session.request = partial(client.session.request, timeout=RULES_TIMEOUT)
        client.on_data, client.on_request_error = self.on_data, self.on_request_error
        client.on_keep_alive = lambda: setattr(self, "failures", 0)
        client.on_closed = client.on_connection_error = lambda *_: client.disconnect()
        client.on_exception = lambda _: None  # the connection ends, and follow() goes on
        return client

    def on_data(self, line: bytes) -> None:
        batch = parse_lines([line.decode("utf-8", "replace")])
        if batch[0]:
            self.failures = 0
        self.inbox.put(batch)

    def on_request_error(self, status: int) -> None:
        self.status = status
        self.client.disconnect()

    def ensure_rule(self) -> None:
        import tweepy

        if self.rule is None:
            if not self.client.get_rules().get("data"):
                raise BadInput(X_REFUSALS[409])
            return
        self.rule_sent = True
        answer = self.client.add_rules(tweepy.StreamRule(self.rule, self.tag))
        for error in answer.get("errors", ()):
            if error.get("title") != "DuplicateRule":  # then it is the user's own, and stays
                raise BadInput(f"X refused the rule {self.rule!r}: "
                               f"{error.get('details') or error.get('title')}")

    def follow(self) -> None:
        """Read until closed or refused, waiting longer after each failure in a row."""
        ready = self.source == "x-sample"
        while not self.closed.is_set():
            self.status = 0
            try:
                with self.rules_lock:
                    if not ready and not self.closed.is_set():
                        self.ensure_rule()
                ready = True
                (self.client.filter if self.source == "x" else self.client.sample)(**X_FIELDS)
            except BadInput:
                raise
            except Exception as error:  # its text stays unsaid, as it may hold the token
                self.status = getattr(getattr(error, "response", None), "status_code", 0)
                self.rule_sent = self.rule_sent and self.status not in X_REFUSALS
            self.back_off()

    def back_off(self) -> None:
        status = self.status
        if 400 <= status < 500 and status not in (408, 420, 429):
            remedy = X_REFUSALS.get(status, "it does not accept the request; check --rule")
            raise BadInput(f"X answered {status}: {remedy}")
        trouble = "limited" if status in (420, 429) else "failing" if status else "dropped"
        wait = min(FIRST_WAITS[trouble] * 2 ** min(self.failures, 10), LONGEST_WAIT)
        self.failures += 1
        if not self.closed.is_set():
            cause = f"X answered {status}" if status else "no connection to X"
            say(f"{cause}; trying again in {wait:g} s")
        self.closed.wait(wait)

    def close(self) -> None:
        self.closed.set()
        self.client.disconnect()
        with self.rules_lock:
            if not self.rule_sent:
                return
            try:
                client = self.new_client()
                rules = client.get_rules().get("data", ())
                ours = [rule["id"] for rule in rules if rule.get("tag") == self.tag]
                if ours:
                    client.delete_rules(ours)
            except Exception:
                say(f"could not reach X to remove the rule tagged {self.tag!r}; remove it there")

    def batches(self, duration: float) -> Generator[Batch, None, None]:
        def follow_to_the_end() -> None:
            try:
                self.follow()
            except BadInput as error:
                self.refusal = str(error)
            self.inbox.put(None)

        def watch_the_clock() -> None:
            if time.monotonic() > deadline:
                self.inbox.put(None)

        spark_conf()  # connects to the JVM, whose end is the sign to stop
        deadline = time.monotonic() + duration
        with closing(self):
            threading.Thread(target=follow_to_the_end, daemon=True).start()
            yield from until_stopped(self.inbox, watch_the_clock)
        if self.refusal:
            raise BadInput(self.refusal)


# ---- Plumbing: the same, to the letter, in each script that needs it ----

SCRIPT = os.path.basename(__file__)


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def say(message: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        os.write(2, f"{SCRIPT}: {message}\n".encode("utf-8", "surrogateescape"))


class Intake:
    """Counts a stream's usable records and skipped lines, and tells the user of them."""

    def __init__(self, wanted: str) -> None:
        self.wanted, self.usable, self.skipped = wanted, 0, 0

    def add(self, usable: int, skipped: int, example: str) -> None:
        if skipped and not self.skipped:
            say(f"skipping lines such as {example!r}: each should be {self.wanted}")
        self.usable += usable
        self.skipped += skipped

    def close(self) -> None:
        if self.skipped:
            say(f"unreadable lines skipped: {self.skipped}")
        if not self.usable:
            raise BadInput("the stream ended without one usable record")


@contextmanager
def output_stream(path: str) -> Iterator[Callable[[str], object]]:
    """Start a file afresh. Each text is one unbuffered write, so a kill never splits it."""
    if re.match(r"(?!file:)\w+:/", path):
        raise BadInput(f"{path}: a stream's output must be a local file")
    target = Path(re.sub("^file:/+", "/", path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb", buffering=0) as file:
            yield lambda text: file.write(text.encode("utf-8"))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error


def spark_is_up() -> bool:
    """Killing spark-submit ends only the JVM, so the Python driver has to look."""
    jvm: Any = SparkContext._jvm
    try:
        return not jvm.org.apache.spark.util.ShutdownHookManager.inShutdown()
    except Exception:
        return False


def until_stopped(inbox: "Queue[Any]", check: Callable[[], object]) -> Iterator[Any]:
    """What other threads put in the inbox, until a None, a signal or the end of the JVM."""
    signals: List[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup asks
            signal.signal(number, lambda received, _: signals.append(received))
    while not signals and spark_is_up():
        pause = time.monotonic() + 0.5
        with suppress(Empty):
            while time.monotonic() < pause:
                item = inbox.get(timeout=0.5)
                if item is None:
                    return
                yield item
        try:
            check()
        except Exception:
            if spark_is_up():
                raise


class Outages(StreamingListener):
    """Says once, for each outage, that nothing listens. Spark's receiver keeps trying."""

    def __init__(self, address: str) -> None:
        self.address, self.refused = address, False

    def onReceiverStopped(self, receiverStopped: Any) -> None:
        refused = "Error connecting" in receiverStopped.receiverInfo().lastErrorMessage()
        if refused and not self.refused:
            say(f"nothing is listening on {self.address}; still trying")
        self.refused = refused


def known_host(name: str) -> str:
    try:
        socket.getaddrinfo(name, None)
    except (OSError, UnicodeError) as error:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known host") from error
    return name


def streaming_context(batch: int) -> StreamingContext:
    conf = spark_conf()
    jvm: Any = SparkContext._jvm
    cores = jvm.Runtime.getRuntime().availableProcessors()
    master = conf.get("spark.master", "local[*]").replace("*", str(cores))
    if master == "local" or re.match(r"local\[1\b", master):
        conf.setMaster("local[2]")  # the receiver keeps one thread to itself
    conf.setIfMissing("spark.streaming.blockInterval", BLOCK_INTERVAL)
    warnings.filterwarnings("ignore", "DStream is deprecated")
    return StreamingContext(SparkContext(conf=conf), batch)


def from_socket(
    args: argparse.Namespace, batch: int, pipeline: Pipeline
) -> Generator[Any, None, None]:
    """Run a pipeline over the socket's lines, and yield what it emits."""
    ssc = streaming_context(batch)
    inbox: "Queue[Any]" = Queue()

    def end_with_last_batch(end: datetime, _: "RDD[str]") -> None:
        if end.timestamp() + batch > deadline:
            time.sleep(max(deadline - time.time(), 0))
            inbox.put(None)

    lines = ssc.socketTextStream(args.host, args.port, StorageLevel.MEMORY_AND_DISK)
    pipeline(lines, inbox.put)
    lines.foreachRDD(end_with_last_batch)
    ssc.addStreamingListener(Outages(f"{args.host}:{args.port}"))
    deadline = math.inf
    ssc.start()
    deadline = time.time() + args.duration
    try:
        yield from until_stopped(inbox, lambda: ssc.awaitTerminationOrTimeout(0))
    finally:
        if spark_is_up():
            with suppress(Exception):  # the JVM may go at any moment
                ssc.stop()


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
    sources = ("socket", "x", "x-sample")
    parser = Parser()
    parser.add_argument("port", metavar="PORT", type=between(int, 0, 65535),
                        help="where a server sends tweets as JSON Lines; unused for X")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets a block for each tagged tweet")
    parser.add_argument("--source", choices=sources, default=os.getenv("TASK3_SOURCE") or "socket",
                        help="x is X's filtered stream (default: $TASK3_SOURCE, or socket)")
    parser.add_argument("--host", type=known_host, default="localhost",
                        help="the server (default: localhost)")
    parser.add_argument("--duration", metavar="SECONDS", type=between(float, 1, 10**9),
                        default=math.inf, help="stop after this long (default: when stopped)")
    parser.add_argument("--seed", type=int, help="makes the sample repeatable")
    parser.add_argument("--max-tweets", metavar="N", type=between(int, 1, 10**15),
                        help="stop after N blocks")
    parser.add_argument("--rule", metavar="QUERY", help="for x: a stream rule, for this run only")
    args = parser.parse_args(argv)
    if args.source not in sources:
        parser.error(f"TASK3_SOURCE is {args.source!r}, not one of {', '.join(sources)}")
    if args.rule is not None and args.source != "x":
        parser.error("--rule needs --source x")
    return args


def main(args: argparse.Namespace) -> None:
    if args.source == "socket":
        intake = Intake("a tweet as one JSON object; for live posts use --source x")
        batches = from_socket(args, BATCH_SECONDS, extract_tags)
    else:
        intake = Intake("a post as one JSON object")
        batches = XStream(args.source, args.rule).batches(args.duration)

    def tweets() -> Iterator[List[str]]:
        for found, skipped, example in batches:
            intake.add(len(found), skipped, example)
            yield from found

    with output_stream(args.output) as write, closing(batches):
        for block in islice(blocks(tweets(), args.seed), args.max_tweets):
            write(block)
            with suppress(OSError):  # the terminal may be gone
                os.write(1, block.encode("utf-8"))
    intake.close()


if __name__ == "__main__":
    run(partial(main, parse_args(sys.argv[1:])))
