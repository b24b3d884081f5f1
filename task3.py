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
import time
import unicodedata
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Tuple

from pyspark import SparkConf, SparkContext, StorageLevel
from pyspark.streaming import DStream, StreamingContext, StreamingListener

RESERVOIR_SIZE = 100
TOP_FREQUENCIES = 3
BATCH_SECONDS = 1

Json = Dict[str, Any]


class Parsed(NamedTuple):
    """The tags of each tweet in some lines, and the unreadable lines."""

    tweets: List[List[str]]
    skipped: List[str]


Consumer = Callable[[Parsed], None]


class Reservoir:
    """A uniform random sample of `size` items from a stream of any length.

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
        """Keep an item if there is room. If not, it replaces a random one with chance size/seen."""
        self.seen += 1
        if self.seen <= self.size:
            self.sample.append(item)
            return
        slot = self.random.randrange(self.seen)  # inside the sample with chance size / seen
        if slot < self.size:
            self.sample[slot] = item


def top_tags(sample: List[str]) -> List[Tuple[str, int]]:
    """Return (tag, count) for the tags with the three highest frequencies, the highest first.

    >>> top_tags(list("aaaabbbccdde"))
    [('a', 4), ('b', 3), ('c', 2), ('d', 2)]
    """
    counts = Counter(sample)
    least = sorted(set(counts.values()))[-TOP_FREQUENCIES:][0]
    top = [(tag, count) for tag, count in counts.items() if count >= least]
    return sorted(top, key=lambda item: (-item[1], item[0]))


class TagSample:
    """The reservoir of a run, and its count of tweets. It lives on the driver, to keep order."""

    def __init__(self, seed: Optional[int]) -> None:
        self.reservoir, self.tweets = Reservoir(RESERVOIR_SIZE, seed), 0

    def next_block(self, tags: List[str]) -> str:
        """Add one tweet's tags to the sample, and return the block of output for that tweet."""
        self.tweets += 1
        for tag in tags:
            self.reservoir.add(tag)
        lines = "".join(f"{tag} : {count}\n" for tag, count in top_tags(self.reservoir.sample))
        return f"The number of tweets with tags from the beginning: {self.tweets}\n{lines}\n"


def parse_lines(lines: Iterable[str]) -> Parsed:
    """Return each tweet's tags, and the unreadable lines. A retweet gives its original's tags.

    >>> parse_lines(['{"text": "#tea #rain"}', '{"text": "cut', '{"text": "no tags"}'])
    Parsed(tweets=[['tea', 'rain'], []], skipped=['{"text": "cut'])
    """
    tweets, skipped = [], []
    for line in filter(str.strip, lines):
        for found in read_json(line, lambda one, page: tags_of(original_of(one, page) or one)):
            if isinstance(found, BadRecord):
                skipped.append(line[:80])
            else:
                tweets.append(found)
    return Parsed(tweets, skipped)


def read_socket(args: argparse.Namespace, consume: Consumer, done: Event) -> None:
    """Read tweets from the socket. Executors parse them, and the driver gets them in order."""
    def consume_batch(batch: Any) -> None:
        for parsed in batch.collect():
            consume(parsed)

    lines = socket_lines(args.host, args.port, BATCH_SECONDS)
    lines.mapPartitions(lambda part: [parse_lines(part)]).foreachRDD(consume_batch)
    run_stream(lines.context(), args.duration, done.is_set)


# ---- The command ----


def main() -> None:
    args = parse_args()
    output, sample, done = Output(args.output), TagSample(args.seed), Event()

    def consume(parsed: Parsed) -> None:
        output.skip(parsed.skipped)
        tagged = [tags for tags in parsed.tweets if tags]
        if args.max_tweets:
            tagged = tagged[:args.max_tweets - sample.tweets]
        if tagged:
            output.write("".join(map(sample.next_block, tagged)))
        if sample.tweets == args.max_tweets:
            done.set()

    (read_socket if args.source == "socket" else read_x)(args, consume, done)
    output.close()


def parse_args() -> argparse.Namespace:
    sources = ("socket", "x", "x-sample")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("port", metavar="PORT", type=int,
                        help="where a server sends tweets as JSON Lines; unused for X")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets a block for each tagged tweet")
    parser.add_argument("--source", choices=sources, default=os.getenv("TASK3_SOURCE") or "socket",
                        help="x is X's filtered stream (default: $TASK3_SOURCE, or socket)")
    parser.add_argument("--host", default="localhost", help="the server (default: localhost)")
    parser.add_argument("--duration", metavar="SECONDS", type=float, default=math.inf,
                        help="stop after this long (default: when stopped)")
    parser.add_argument("--seed", type=int, help="makes the sample repeatable")
    parser.add_argument("--max-tweets", metavar="N", type=int, help="stop after N blocks")
    parser.add_argument("--rule", metavar="QUERY", help="for x: a stream rule, for this run only")
    args = parser.parse_args()
    if args.source not in sources:
        parser.error(f"TASK3_SOURCE is {args.source!r}, not one of {', '.join(sources)}")
    if args.rule is not None and args.source != "x":
        parser.error("--rule needs --source x")
    if args.source == "socket" and not 0 < args.port < 2**16:
        parser.error("PORT must be from 1 to 65535")
    if args.max_tweets is not None and args.max_tweets < 1:
        parser.error("--max-tweets must be at least 1")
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


# ---- Reading X ----

X_FIELDS = {"tweet_fields": "entities,note_tweet,referenced_tweets",
            "expansions": "referenced_tweets.id"}
X_REFUSALS = {
    401: "the token is not valid; put your app's bearer token in X_BEARER_TOKEN",
    402: "the account has no credit; add some in X's developer console",
    403: "the app may not use this stream; check its access in X's developer console",
    409: "the account has no stream rule; give one with --rule QUERY",
}
PARENT = os.getppid()
RULES_TIMEOUT = 3  # seconds: removing our rule must not hold up a stop


def seconds_to_wait(status: int, failures: int) -> float:
    """Return the backoff delay after this many failures. A status of 0 is a network error.

    >>> [[seconds_to_wait(status, n) for n in (1, 2, 99)] for status in (0, 503, 429)]
    [[0.25, 0.5, 16], [5, 10, 320], [60, 120, 320]]
    """
    if not status:
        return min(0.25 * failures, 16)
    return min((60 if status in (420, 429) else 5) * 2 ** (failures - 1), 320)


def error_reason(answer: Any) -> str:
    """Return the title and details of the first error in an answer from X.

    >>> error_reason({"errors": [{"title": "operational-disconnect", "detail": "Restarting."}]})
    'operational-disconnect: Restarting.'
    """
    error = as_list(field(answer, "errors") or answer)[0]
    parts = [field(error, key) for key in ("title", "connection_issue", "detail", "details")]
    return ": ".join(str(part) for part in parts if part)


def new_client(token: str) -> Any:
    """Return a tweepy client whose requests about rules time out."""
    try:
        import tweepy
    except ImportError as error:
        raise BadInput("reading X needs tweepy: pip install tweepy") from error
    client = tweepy.StreamingClient(token, return_type=dict)
    client.session.request = partial(client.session.request, timeout=RULES_TIMEOUT)
    return client


class XRule:
    """The stream rule of one run. Without a query, the account's own rules are used."""

    def __init__(self, query: Optional[str]) -> None:
        self.query, self.id = query, ""
        self.tag = f"task3.py {os.urandom(6).hex()}"  # marks the one rule that is ours to remove
        self.attempts = 0  # the requests that may have added it
        self.is_removed, self.lock = False, Lock()

    def add(self, client: Any) -> None:
        """Add the rule to the account. Without a query, require that the account has one."""
        import tweepy

        if self.query is None:
            if not client.get_rules().get("data"):
                raise BadInput(X_REFUSALS[409])
            return
        with self.lock:
            if self.is_removed:
                return
            self.attempts += 1
            try:
                answer = client.add_rules(tweepy.StreamRule(self.query, self.tag))
            except tweepy.HTTPException as error:
                if error.response.status_code < 500:  # X refused, so it has added nothing
                    self.attempts -= 1
                raise
        for rule in answer.get("data", []) + answer.get("errors", []):
            if rule.get("title") not in (None, "DuplicateRule"):  # a duplicate is the user's own
                raise BadInput(f"X refused the rule {self.query!r}: {error_reason(rule)}")
            self.id = str(rule.get("id"))

    def matches(self, message: Any) -> bool:
        """Return False if a message matched only the account's other rules. X sends those too."""
        rules = expect(list, field(message, "matching_rules"))
        if not (self.query and rules):
            return True
        return any(field(rule, "tag") == self.tag or str(field(rule, "id")) == self.id
                   for rule in rules)

    def remove(self, client: Any) -> None:
        """Remove the rule from the account, if this run added it."""
        import tweepy

        with self.lock:
            self.is_removed = True
        try:
            rules = client.get_rules().get("data", []) if self.attempts else []
            ours = [rule["id"] for rule in rules if rule.get("tag") == self.tag]
            if ours:
                client.delete_rules(ours)
        except (OSError, tweepy.TweepyException):
            warn(f"could not reach X to remove the rule tagged {self.tag!r}; remove it there")


class XStream:
    """Reads X's stream, and reconnects as X asks. tweepy's own retries spin or never end."""

    def __init__(self, source: str, query: Optional[str], consume: Consumer) -> None:
        self.token = os.environ.get("X_BEARER_TOKEN", "").strip()
        if not re.fullmatch("[!-~]+", self.token):
            raise BadInput("reading X needs your app's bearer token, alone, in X_BEARER_TOKEN")
        self.source, self.rule, self.consume, self.closed = source, XRule(query), consume, Event()
        self.failures, self.status, self.reason = 0, 0, ""
        self.crash: Optional[Exception] = None

        self.client = client = new_client(self.token)
        client.session.hooks["response"].append(self.on_response)
        client.on_data, client.on_exception = self.on_data, self.on_exception
        client.on_keep_alive = lambda: setattr(self, "failures", 0)
        for hook in "on_closed", "on_connection_error", "on_request_error":
            setattr(client, hook, lambda *_: client.disconnect())  # and follow() goes on

    def on_response(self, response: Any, **_: Any) -> None:
        """Remember the status and the reason of a request that failed."""
        if not response.ok:
            self.status = response.status_code
            with suppress(NotJson):
                self.reason = error_reason(next(json_values(response.text), None))

    def on_exception(self, error: Exception) -> None:
        """Keep a bug for follow() to raise, as tweepy would only log it."""
        if not isinstance(error, OSError):
            self.crash = error
        self.client.disconnect()

    def on_data(self, data: bytes) -> None:
        """Pass on the tags of one line of the stream, if it matches our rule."""
        line = data.decode(errors="replace")
        with suppress(BadRecord):  # parse_lines counts it
            message = next(json_values(line), None)
            if field(message, "data") is not None:
                self.failures = 0
            elif field(message, "errors"):
                self.reason = error_reason(message)
            if not self.rule.matches(message):
                return
        try:
            self.consume(parse_lines([line]))
        except OSError as error:  # a full disk is no network error
            self.crash = error
            raise

    def follow(self) -> None:
        """Read the stream, reconnecting as needed, until it is closed or X refuses it."""
        import tweepy

        ready = self.source == "x-sample"
        while not self.closed.is_set():
            self.status, self.reason = 0, ""
            with suppress(OSError, tweepy.TweepyException):  # see on_response
                if not ready:
                    self.rule.add(self.client)
                ready = True
                (self.client.filter if self.source == "x" else self.client.sample)(**X_FIELDS)
            if self.crash:
                raise self.crash
            self.back_off()

    def back_off(self) -> None:
        """Say why the connection ended, and wait. Raise BadInput if to retry cannot help."""
        cause = f"X answered {self.status}" if self.status else "no connection to X"
        cause += f" ({self.reason.replace(self.token, '...')[:300]})" if self.reason else ""
        if 400 <= self.status < 500 and self.status not in (408, 420, 429):
            hint = X_REFUSALS.get(self.status, "it does not accept the request; check --rule")
            raise BadInput(f"{cause}: {hint}")
        self.failures += 1
        seconds = seconds_to_wait(self.status, self.failures)
        if not self.closed.is_set():
            warn(f"{cause}; trying again in {seconds:g} s")
        self.closed.wait(seconds)

    def close(self) -> None:
        """End the stream, and remove our rule."""
        self.closed.set()
        self.client.disconnect()
        self.rule.remove(new_client(self.token))


def read_x(args: argparse.Namespace, consume: Consumer, done: Event) -> None:
    """Read tweets from X until the time is up, the job is done or a signal comes."""
    with closing(XStream(args.source, args.rule, consume)) as stream, suppress(KeyboardInterrupt):
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
                signal.signal(number, signal.default_int_handler)
        following = ThreadPoolExecutor(1).submit(stream.follow)
        deadline = time.monotonic() + args.duration
        while time.monotonic() < deadline and not done.wait(0.2) and not is_orphan():
            if following.done():
                following.result()


def is_orphan() -> bool:
    """Return whether spark-submit was killed. That ends its Java, and leaves this Python."""
    return "PYSPARK_GATEWAY_PORT" in os.environ and os.getppid() != PARENT


# ---- Spark and files: the same in both streaming scripts, since each must run alone ----

IN_NOTEBOOK = not hasattr(sys.stdout, "buffer")


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def warn(message: str) -> None:
    """Print a message on standard error, after the script's name."""
    print(f"{os.path.basename(__file__)}: {message}", file=sys.stderr, flush=True)


class Output:
    """A stream's output file. An earlier result stays in it until the first write."""

    def __init__(self, path: str, header: str = "") -> None:
        self.path, self.header = Path(re.sub("^file:/+", "/", path)), header
        self.started, self.skipped = False, 0
        if re.search(r"^(?!file:)\w+:/|/$", path) or self.path.is_dir():
            raise BadInput(f"{path}: a stream's output must be a local file")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path if self.path.exists() else self.path.parent, os.W_OK):
            raise BadInput(f"{path} cannot be written")

    def write(self, text: str) -> None:
        """Append text to the file, and print it. The first call replaces the file, header first."""
        data = (text if self.started else self.header + text).encode()
        with self.path.open("ab" if self.started else "wb") as file:
            file.write(data)  # in one piece, so that a kill never splits it
        self.started = True
        if IN_NOTEBOOK:
            sys.stdout.write(data.decode())
        else:  # print would fail on an accent in an ASCII locale
            os.write(1, data)

    def skip(self, lines: List[str]) -> None:
        """Count lines that could not be read, and quote the first one of the run."""
        if lines and not self.skipped:
            warn(f"skipping lines that cannot be read, such as {lines[0]!a}")
        self.skipped += len(lines)

    def close(self) -> None:
        """Report the skipped lines. Raise BadInput if nothing was written."""
        if self.skipped:
            warn(f"unreadable lines skipped: {self.skipped}")
        if not self.started:
            raise BadInput("the run ended before it had a result to write")


class ConnectionListener(StreamingListener):
    """Tells the user when the connection fails or ends. Spark itself reconnects in silence."""

    last_message = ""

    def onReceiverStopped(self, receiverStopped: Any) -> None:
        cause = receiverStopped.receiverInfo().lastErrorMessage()
        message = "the connection ended; lines that are sent again will count again"
        if "Error connecting" in cause:
            message = "nothing is listening at that host and port; still trying"
        if "Restarting" in cause and message != self.last_message:
            warn(message)
        self.last_message = message


def socket_lines(host: str, port: int, batch: int) -> "DStream[str]":
    """Create the StreamingContext, and return a DStream of the socket's lines.

    Options given to spark-submit override our defaults.
    """
    try:
        socket.getaddrinfo(socket.gethostname(), None)
    except OSError:  # Spark needs an address, and this machine's name has none
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    SparkContext._ensure_initialized()  # or SparkConf cannot see spark-submit's options
    conf = SparkConf().setIfMissing("spark.ui.enabled", "false")
    conf.setIfMissing("spark.streaming.backpressure.enabled", "true")
    conf.setIfMissing("spark.streaming.backpressure.initialRate", "20000")
    master = conf.get("spark.master", "local[*]")
    if master.startswith("local"):
        conf.setIfMissing("spark.driver.host", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if master in ("local", "local[1]", "local[*]"):  # the receiver keeps one thread to itself
        conf.setMaster(f"local[{max(os.cpu_count() or 1, 2) if '*' in master else 2}]")
    sc = SparkContext.getOrCreate(conf)
    sc.setLogLevel(conf.get("spark.log.level", "OFF"))
    warnings.filterwarnings("ignore", "DStream is deprecated")
    ssc = StreamingContext(sc, batch)
    ssc.addStreamingListener(ConnectionListener())
    return ssc.socketTextStream(host, port, StorageLevel.DISK_ONLY)


def run_stream(
    ssc: StreamingContext, seconds: float, is_done: Callable[[], bool] = lambda: False
) -> None:
    """Run the stream until `seconds` have passed, is_done() is true, or Ctrl-C is pressed."""
    logging.disable(logging.CRITICAL)  # py4j logs a trace for each call that a stop cuts short
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    ssc.start()
    deadline = time.monotonic() + seconds
    with suppress(KeyboardInterrupt):
        while time.monotonic() < deadline and not is_done():
            ssc.awaitTerminationOrTimeout(0)  # raises if a batch has failed, or Java is gone
            time.sleep(0.2)
        ssc.stop()  # a batch that has begun may finish
    if IN_NOTEBOOK:  # its Python goes on, and Ctrl-C has not stopped its Java
        ssc.stop()
        logging.disable(logging.NOTSET)


def run(job: Callable[[], None]) -> None:
    """Run the job, and end the process. Print an input error as one line, and a bug in full."""
    status = 1
    try:
        job()
        status = 0
    except Exception as error:
        # An OSError in foreachRDD, such as a full disk, comes back from Java as text.
        in_batch = re.search(r"^\w+Error: (\[Errno .+)", str(error), re.MULTILINE)
        if in_batch or isinstance(error, (BadInput, OSError)):
            with suppress(OSError):  # after a kill, nobody reads what we say
                warn(f"error: {in_batch[1] if in_batch else error}")
        else:
            sys.excepthook(*sys.exc_info())
    if not IN_NOTEBOOK:
        os._exit(status)  # sys.exit would wait for py4j's threads


if __name__ == "__main__":
    run(main)
