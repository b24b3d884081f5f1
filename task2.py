#!/usr/bin/env python3
"""Flajolet-Martin: how many distinct cities are in a sliding window of a stream?

    python3 tools/stream_server.py data/yelp/first.json 9999 100 &
    spark-submit task2.py 9999 out/task2.csv --duration 60

A hash ends in r zeros with chance 2^-(r+1), so a bitmap with bit r set for each city's hash fills
up as the logarithm of their number. Each of 16 hash functions spreads the cities over 128 such
bitmaps, and estimates the number of cities that would be expected to set as many bits as are set.
Estimates are averaged in groups of 4, and the median of the averages is the answer.
"""

import argparse
import hashlib
import json
import logging
import os
import re
import signal
import socket
import statistics
import struct
import sys
import time
import warnings
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import datetime
from functools import reduce
from operator import or_
from pathlib import Path
from typing import (
    IO,
    Any,
    Callable,
    Dict,
    Iterable,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Set,
    Tuple,
)

from pyspark import RDD, SparkConf, SparkContext, StorageLevel
from pyspark.streaming import DStream, StreamingContext, StreamingListener

GROUPS, GROUP_SIZE = 4, 4
HASHES = GROUPS * GROUP_SIZE
BITMAPS, BITS = 128, 32  # for each hash function: 8 KiB in all
BLOCK_INTERVAL = "200ms"  # how long the receiver may hold a line
HEADER = "Time,Ground Truth,Estimation\n"
WANTED = "a business with a city, as one JSON object in UTF-8"
DAMAGED = re.compile("[\0\ufffd]")  # what Spark makes of bytes that are not UTF-8 text

Sketch = List[int]  # for each hash function, its bitmaps side by side in one integer


class Summary(NamedTuple):
    """What is kept of some lines."""

    sketch: Sketch
    cities: Set[str]  # for the ground truth only
    skipped: int
    first_skipped: str


def hashes(key: str, count: int) -> Tuple[int, ...]:
    """Independent 64-bit hash functions, the same in every run: slices of one long digest.

    >>> [value % 100 for value in hashes("Tempe", 3)]
    [36, 50, 65]
    """
    digest = hashlib.shake_128(key.encode("utf-8", "surrogatepass")).digest(8 * count)
    return struct.unpack(f"<{count}Q", digest)


def trailing_zeros(value: int) -> int:
    """
    >>> [trailing_zeros(value) for value in (0b1, 0b1100, 0)]
    [0, 2, 31]
    """
    value |= 1 << BITS - 1  # the last bit stands for all longer runs too
    return (value & -value).bit_length() - 1


def sketch_of(keys: Iterable[str]) -> Sketch:
    sketch = [0] * HASHES
    for key in keys:
        for i, value in enumerate(hashes(key, HASHES)):
            rest, bitmap = divmod(value, BITMAPS)
            sketch[i] |= 1 << bitmap * BITS + trailing_zeros(rest)
    return sketch


def merged(sketches: Iterable[Sketch]) -> Sketch:
    """The sketch of a union is the OR of its parts' sketches.

    >>> merged([sketch_of("ab"), sketch_of("bc")]) == sketch_of("abc")
    True
    """
    return [reduce(or_, bitmaps) for bitmaps in zip(sketch_of([]), *sketches)]


def expected_bits(keys: float) -> float:
    """How many bits this many distinct keys set, on average, under one hash function.

    >>> round(expected_bits(10)), round(expected_bits(1000))
    (10, 422)
    """
    chances = (2.0 ** -min(r + 1, BITS - 1) / BITMAPS for r in range(BITS))
    return BITMAPS * sum(1 - (1 - chance) ** keys for chance in chances)


def keys_for(bits: int) -> float:
    """The inverse of expected_bits, by bisection."""
    low, high = 0.0, 2.0**40
    while high - low > 0.001:
        middle = (low + high) / 2
        low, high = (middle, high) if expected_bits(middle) < bits else (low, middle)
    return low


def estimate(sketch: Sketch) -> int:
    """
    >>> estimate(sketch_of(["Tempe", "Mesa", "Tempe"]))
    2
    """
    each = [keys_for(bin(bitmaps).count("1")) for bitmaps in sketch]
    means = [statistics.mean(each[i:i + GROUP_SIZE]) for i in range(0, HASHES, GROUP_SIZE)]
    return round(statistics.median(means))


def summarise(lines: Iterable[str]) -> Iterator[Summary]:
    cities, skipped = [], []
    for line in filter(str.strip, lines):
        try:
            cities.append(business_in(line)["city"])
        except (ValueError, KeyError):
            skipped.append(line[:80])
    named = [city for city in cities if city is not None]
    yield Summary(sketch_of(named), set(named), len(skipped), "".join(skipped[:1]))


def summaries_of(batch: "RDD[str]") -> "RDD[Summary]":
    free_cores = max(batch.context.defaultParallelism - 1, 1)  # the receiver holds one
    return batch.coalesce(free_cores).mapPartitions(summarise)


def window_row(end: datetime, window: "RDD[Summary]") -> str:
    parts = window.collect()
    truth = len({city for part in parts for city in part.cities})
    return f"{end:%Y-%m-%d %H:%M:%S},{truth},{estimate(merged(part.sketch for part in parts))}\n"


# ---- Reading businesses ----


def business_in(line: str) -> Dict[str, Any]:
    """A line's business, if its city is a whole string or null. If not, a ValueError.

    >>> business_in('{"name": "Ice & Co", "city": "Tempe"}')["city"]
    'Tempe'
    """
    try:
        business = json.loads(line.lstrip("\ufeff"))
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    if not isinstance(business, dict):
        raise ValueError("not an object")
    city = business.get("city")
    if city is not None and not isinstance(city, str):
        raise ValueError("its city is not a string")
    if city and DAMAGED.search(city) and DAMAGED.search(line):  # so not written as a JSON escape
        raise ValueError("its city is damaged")
    return business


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
    seconds = between(int, 1, 86400)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("port", metavar="PORT", type=between(int, 1, 65535),
                        help="where a server sends businesses as JSON Lines")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets one CSV row a slide")
    parser.add_argument("--host", type=known_host, default="localhost",
                        help="the server (default: localhost)")
    parser.add_argument("--duration", metavar="SECONDS", type=between(float, 1, 10**9),
                        help="stop after this long (default: when stopped)")
    parser.add_argument("--batch", type=seconds, default=5, help="seconds (default: 5)")
    parser.add_argument("--window", type=seconds, default=30, help="seconds (default: 30)")
    parser.add_argument("--slide", type=seconds, default=10, help="seconds (default: 10)")
    args = parser.parse_args()
    if args.window % args.batch or args.slide % args.batch:
        parser.error("--window and --slide must be multiples of --batch")
    return args


def main() -> None:
    args = parse_args()
    output = Output(args.output, HEADER)

    def take_note(batch: "RDD[Summary]") -> None:
        for part in batch.collect():
            output.note(len(part.cities), part.skipped, part.first_skipped)

    def write_row(end: datetime, window: "RDD[Summary]") -> None:
        output.write(window_row(end, window))
        late = time.time() - end.timestamp()
        if late > args.slide:
            say(f"the row for {end:%H:%M:%S} is {late:.0f} s late")

    # Each batch is summarised once, as it arrives. A window only merges its batches' summaries.
    ssc = streaming_context(args.batch)
    summaries = socket_lines(ssc, args.host, args.port, args.batch).transform(summaries_of).cache()
    summaries.foreachRDD(take_note)
    summaries.window(args.window, args.slide).foreachRDD(write_row)
    run_stream(ssc, args.duration)
    output.close()


if __name__ == "__main__":
    os._exit(run(main))  # sys.exit would wait for the threads that are still reading
