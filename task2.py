#!/usr/bin/env python3
"""Flajolet-Martin: how many distinct cities are in a sliding window of a stream?

    python3 tools/stream_server.py data/yelp/first.json 9999 100 &
    spark-submit task2.py 9999 out/task2.csv --duration 60

A hash ends in r zeros with chance 2^-(r+1). So the textbook keeps R, the most zeros seen, and
answers 2^R (--estimator textbook). One lucky hash doubles that. By default we keep every count of
zeros, in 128 bitmaps, and answer with the number of cities that sets as many bits on average.
Either way, 16 hash functions' estimates are averaged in groups of 4, and the median is taken.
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
import unicodedata
import warnings
from contextlib import suppress
from datetime import datetime
from functools import reduce
from operator import or_
from pathlib import Path
from threading import Event
from typing import Any, Callable, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel
from pyspark.streaming import DStream, StreamingContext, StreamingListener

GROUPS, GROUP_SIZE = 4, 4
HASHES = GROUPS * GROUP_SIZE
BITMAPS, BITS = 128, 32  # for each hash function: 8 KiB in all
HEADER = "Time,Ground Truth,Estimation\n"

Sketch = List[int]  # for each hash function, its bitmaps side by side in one integer
Estimator = Callable[[int], float]  # from one hash function's bitmaps to a number of keys


class Summary(NamedTuple):
    """The sketch of some lines, their exact cities, and the lines that could not be read."""

    sketch: Sketch
    cities: Set[str]  # for the ground truth only
    skipped: List[str]


def hashes(key: str, count: int) -> Tuple[int, ...]:
    """Return `count` independent 64-bit hashes of a key. They are slices of one long digest.

    >>> [value % 100 for value in hashes("Tempe", 3)]
    [36, 50, 65]
    """
    digest = hashlib.shake_128(key.encode("utf-8", "surrogatepass")).digest(8 * count)
    return struct.unpack(f"<{count}Q", digest)


def trailing_zeros(value: int) -> int:
    """Count the zeros at the end of a number's binary form, up to 31. The number 0 has none.

    >>> [trailing_zeros(value) for value in (0b1, 0b1100, 0)]
    [0, 2, 0]
    """
    return min((value & -value).bit_length(), BITS) - 1 if value else 0


def build_sketch(keys: Iterable[str]) -> Sketch:
    """Return the sketch of some keys. Each hash picks a bitmap, and sets the bit for its zeros."""
    sketch = [0] * HASHES
    for key in keys:
        for i, value in enumerate(hashes(key, HASHES)):
            rest, bitmap = divmod(value, BITMAPS)
            sketch[i] |= 1 << bitmap * BITS + trailing_zeros(rest)
    return sketch


def merge_sketches(sketches: Iterable[Sketch]) -> Sketch:
    """Return the sketch of a union, which is the OR of its parts' sketches.

    >>> merge_sketches([build_sketch("ab"), build_sketch("bc")]) == build_sketch("abc")
    True
    """
    return [reduce(or_, bitmaps) for bitmaps in zip(build_sketch([]), *sketches)]


def textbook_estimate(bitmaps: int) -> float:
    """Return 2^R for one hash function, where R is the most trailing zeros that it gave.

    It undoes build_sketch: a bit's bitmap and place tell how the hash that set it ended.

    >>> textbook_estimate(1 << 0b1100 * BITS)  # a bit in this bitmap: the hash ended in 1100
    4
    """
    bits = [divmod(i, BITS) for i, bit in enumerate(reversed(f"{bitmaps:b}")) if bit == "1"]
    endings = [2**zeros * BITMAPS + bitmap for bitmap, zeros in bits]
    return max((2 ** trailing_zeros(ending) for ending in endings), default=0)


def expected_bits(keys: float) -> float:
    """Return how many bits this many distinct keys set, on average, under one hash function.

    >>> round(expected_bits(10)), round(expected_bits(1000))
    (10, 422)
    """
    probabilities = (2.0 ** -min(r + 1, BITS - 1) / BITMAPS for r in range(BITS))
    return BITMAPS * sum(1 - (1 - probability) ** keys for probability in probabilities)


def bitmap_estimate(bitmaps: int) -> float:
    """Return the number of keys that would set as many bits, by bisection on expected_bits."""
    bits, low, high = bin(bitmaps).count("1"), 0.0, 2.0**40
    while high - low > 0.001:
        middle = (low + high) / 2
        low, high = (middle, high) if expected_bits(middle) < bits else (low, middle)
    return low


def estimate(sketch: Sketch, estimator: Estimator = bitmap_estimate) -> int:
    """Estimate the number of distinct keys: the median of the groups' mean estimates.

    >>> estimate(build_sketch(["Tempe", "Mesa", "Tempe"]))
    2
    """
    estimates = [estimator(bitmaps) for bitmaps in sketch]
    means = [statistics.mean(estimates[i:i + GROUP_SIZE]) for i in range(0, HASHES, GROUP_SIZE)]
    return round(statistics.median(means))


def summarise(lines: Iterable[str]) -> Iterator[Summary]:
    """Yield one Summary for a partition's lines."""
    cities, skipped = set(), []
    for line in filter(str.strip, lines):
        try:
            cities.add(parse_city(line))
        except BadRecord:
            skipped.append(line[:80])
    named = {city for city in cities if city is not None}
    yield Summary(build_sketch(named), named, skipped)


def summarise_batch(batch: "RDD[str]") -> "RDD[Summary]":
    """Summarise each partition of a batch, after merging them to at most one per free core."""
    free_cores = max(batch.context.defaultParallelism - 1, 1)  # the receiver holds one
    return batch.coalesce(free_cores).mapPartitions(summarise)


def window_row(end: datetime, parts: List[Summary], estimator: Estimator) -> str:
    """Return the CSV row of a window: its end, the exact count and the estimate."""
    truth = len({city for part in parts for city in part.cities})
    sketch = merge_sketches(part.sketch for part in parts)
    return f"{end:%Y-%m-%d %H:%M:%S},{truth},{estimate(sketch, estimator)}\n"


# ---- The command ----


def main() -> None:
    args = parse_args()
    output, has_cities = Output(args.output, HEADER), Event()
    estimator = textbook_estimate if args.estimator == "textbook" else bitmap_estimate

    def note_batch(batch: "RDD[Summary]") -> None:
        """Count the skipped lines, and note whether a city has arrived."""
        parts = batch.collect()
        output.skip([line for part in parts for line in part.skipped])
        if any(part.cities for part in parts):
            has_cities.set()

    def write_row(end: datetime, window: "RDD[Summary]") -> None:
        if has_cities.is_set():
            output.write(window_row(end, window.collect(), estimator))

    # Each batch is summarised once, as it arrives. A window only merges its batches' summaries.
    lines = socket_lines(args.host, args.port, args.batch)
    summaries = lines.transform(summarise_batch).cache()
    summaries.foreachRDD(note_batch)
    summaries.window(args.window, args.slide).foreachRDD(write_row)
    run_stream(lines.context(), args.duration)
    output.close()


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("port", metavar="PORT", type=int,
                        help="where a server sends businesses as JSON Lines")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets one CSV row a slide")
    parser.add_argument("--host", default="localhost", help="the server (default: localhost)")
    parser.add_argument("--duration", metavar="SECONDS", type=float, default=math.inf,
                        help="stop after this long (default: when stopped)")
    parser.add_argument("--estimator", choices=["bitmaps", "textbook"], default="bitmaps",
                        help="textbook is the lecture's 2^R (default: bitmaps)")
    parser.add_argument("--batch", type=int, default=5, help="seconds (default: 5)")
    parser.add_argument("--window", type=int, default=30, help="seconds (default: 30)")
    parser.add_argument("--slide", type=int, default=10, help="seconds (default: 10)")
    args = parser.parse_args()
    if not 0 < args.port < 2**16:
        parser.error("PORT must be from 1 to 65535")
    if args.batch < 1 or any(span < 1 or span % args.batch for span in (args.window, args.slide)):
        parser.error("--window and --slide must be multiples of a positive --batch")
    return args


# ==== You may stop reading here. The rest reads the input and writes the output. ====


class BadRecord(Exception):
    """A line that is not a business with a readable city."""


def parse_city(line: str) -> Optional[str]:
    """Return the city of a business in Unicode's NFC form, or None if it is null.

    Raise BadRecord if the line has no readable city field.

    >>> parse_city('{"name": "Ice & Co", "city": "Tempe"}')
    'Tempe'
    """
    try:
        business = json.loads(line.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise BadRecord("it is not JSON") from error
    if not isinstance(business, dict) or "city" not in business:
        raise BadRecord("it has no city")
    city = business["city"]
    if not isinstance(city, (str, type(None))):
        raise BadRecord("its city is not text")
    if city and "\ufffd" in city and "\ufffd" in line:  # Spark's mark for a bad byte
        raise BadRecord("its city is not UTF-8")
    return city and unicodedata.normalize("NFC", city)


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
