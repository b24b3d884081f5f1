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
import math
import os
import re
import signal
import socket
import statistics
import struct
import sys
import time
import warnings
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import partial, reduce
from operator import or_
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

Sketch = List[int]  # for each hash function, its bitmaps side by side in one integer
Pipeline = Callable[["DStream[str]", Callable[[Any], None]], None]


def hashes(key: str, count: int) -> Tuple[int, ...]:
    """Independent 64-bit hash functions, the same in every run: slices of one long digest."""
    digest = hashlib.shake_128(key.encode("utf-8", "surrogatepass")).digest(8 * count)
    return struct.unpack(f"<{count}Q", digest)


def trailing_zeros(value: int) -> int:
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
    """The sketch of a union is the OR of its parts' sketches."""
    return [reduce(or_, bitmaps) for bitmaps in zip([0] * HASHES, *sketches)]


def expected_bits(keys: float) -> float:
    """How many bits this many distinct keys set, on average, under one hash function."""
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
    each = [keys_for(bin(bitmaps).count("1")) for bitmaps in sketch]
    means = [statistics.mean(each[i:i + GROUP_SIZE]) for i in range(0, HASHES, GROUP_SIZE)]
    return round(statistics.median(means))


def summarise(lines: Iterable[str]) -> Iterator[Tuple[Set[str], Sketch, Tuple[int, int, str]]]:
    """A partition's exact cities, for the ground truth only; its sketch; and its intake."""
    cities, skipped, example = [], 0, ""
    for line in filter(str.strip, lines):
        try:
            city = city_of(json_object(line))
        except ValueError:
            skipped, example = skipped + 1, example or line[:80]
            continue
        if city is not None:
            cities.append(city)
    yield set(cities), sketch_of(cities), (len(cities), skipped, example)


def window_row(end: datetime, window: "RDD[Any]") -> str:
    parts = window.collect()
    truth = len({city for cities, _, _ in parts for city in cities})
    return f"{end:%Y-%m-%d %H:%M:%S},{truth},{estimate(merged(s for _, s, _ in parts))}\n"


def count_windows(
    args: argparse.Namespace, intake: "Intake", lines: "DStream[str]", emit: Callable[[str], None]
) -> None:
    """Each batch is summarised once, as it arrives; a window only merges its batches' summaries."""
    def summaries_of(batch: "RDD[str]") -> "RDD[Any]":
        free_cores = max(batch.context.defaultParallelism - 1, 1)  # the receiver holds one
        return batch.coalesce(free_cores).mapPartitions(summarise)

    def count_lines(batch: "RDD[Any]") -> None:
        for _, _, counts in batch.collect():
            intake.add(*counts)

    summaries = lines.transform(summaries_of).cache()
    summaries.foreachRDD(count_lines)
    windows: "DStream[Any]" = summaries.window(args.window, args.slide)
    windows.foreachRDD(lambda end, window: emit(window_row(end, window)))


# ---- Plumbing: the same, to the letter, in each script that needs it ----

SCRIPT = os.path.basename(__file__)


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def say(message: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        os.write(2, f"{SCRIPT}: {message}\n".encode("utf-8", "surrogateescape"))


def json_object(line: str) -> Dict[str, Any]:
    try:
        record = json.loads(line.lstrip("\ufeff"))
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    if not isinstance(record, dict):
        raise ValueError("not an object")
    return record


def city_of(business: Dict[str, Any]) -> Optional[str]:
    city = business.get("city")
    if city is not None and not isinstance(city, str):
        raise ValueError("its city is not a string")
    return city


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
    seconds = between(int, 1, 86400)
    parser = Parser()
    parser.add_argument("port", metavar="PORT", type=between(int, 1, 65535),
                        help="where a server sends businesses as JSON Lines")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets one CSV row a slide")
    parser.add_argument("--host", type=known_host, default="localhost",
                        help="the server (default: localhost)")
    parser.add_argument("--duration", metavar="SECONDS", type=between(float, 1, 10**9),
                        default=math.inf, help="stop after this long (default: when stopped)")
    parser.add_argument("--batch", type=seconds, default=5, help="seconds (default: 5)")
    parser.add_argument("--window", type=seconds, default=30, help="seconds (default: 30)")
    parser.add_argument("--slide", type=seconds, default=10, help="seconds (default: 10)")
    args = parser.parse_args(argv)
    if args.window % args.batch or args.slide % args.batch:
        parser.error("--window and --slide must be multiples of --batch")
    return args


def main(args: argparse.Namespace) -> None:
    intake = Intake("a business as one JSON object")
    rows = from_socket(args, args.batch, partial(count_windows, args, intake))
    with output_stream(args.output) as write, closing(rows):
        write(HEADER)
        for row in rows:
            write(row)
    intake.close()


if __name__ == "__main__":
    run(partial(main, parse_args(sys.argv[1:])))
