#!/usr/bin/env python3
"""A Bloom filter over the cities of Yelp businesses.

    spark-submit task1.py data/yelp/first.json data/yelp/second.json out/task1.txt

Each city of FIRST_JSON sets k bits of an array, chosen by k hash functions. A row of SECOND_JSON
is predicted 1 (seen) if all k of its city's bits are set. That is never wrong for a city that was
seen, and the array is sized so that it is wrong for at most --fpr of the others.
"""

import argparse
import glob
import hashlib
import json
import logging
import math
import os
import re
import shutil
import signal
import struct
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from itertools import islice
from operator import or_
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Set, Tuple

from pyspark import RDD, Accumulator, AccumulatorParam, SparkConf, SparkContext

DAMAGED = re.compile("[\0\ufffd]")  # what Spark makes of bytes that are not UTF-8 text
NOT_TEXT = ("not UTF-8 text; unpack it if it is an archive or a workbook, or else convert it with "
            "iconv -f cp1252 (or utf-16) -t utf-8")

Piece = Tuple[str, int, int]  # a file's name, and the start and length of a part of it, in bytes
Rows = Tuple[Piece, List[Optional[str]]]  # a piece of a file, and the city of each row in it


def hashes(key: str, count: int) -> Tuple[int, ...]:
    """Independent 64-bit hash functions, the same in every run: slices of one long digest.

    >>> [value % 100 for value in hashes("Tempe", 3)]
    [36, 50, 65]
    """
    digest = hashlib.shake_128(key.encode("utf-8", "surrogatepass")).digest(8 * count)
    return struct.unpack(f"<{count}Q", digest)


def filter_shape(keys: int, fpr: float) -> Tuple[int, int]:
    """How many bits and hash functions hold the false positive rate of a filter below fpr.

    >>> filter_shape(1000, 0.01)
    (9888, 7)
    """
    k = max(round(-math.log2(fpr)), 1)
    size = -k * keys / math.log(1 - fpr ** (1 / k))
    # That size meets the rate on average. The margin, 3 standard deviations of how full a filter
    # gets, makes this one filter meet it too, which matters most when there are few keys.
    return math.ceil(size + 3 * math.sqrt(size)) + 1, k


class BloomFilter:
    """
    >>> bloom = BloomFilter(size=100, k=3)
    >>> bloom.add("Tempe")
    >>> "Tempe" in bloom, "Mesa" in bloom
    (True, False)
    """

    def __init__(self, size: int, k: int, bits: bytes = b"") -> None:
        self.size, self.k = size, k
        self.bits = bytearray(bits or (size + 7) // 8)

    def positions(self, key: str) -> List[int]:
        return [value % self.size for value in hashes(key, self.k)]

    def add(self, key: str) -> None:
        for position in self.positions(key):
            self.bits[position // 8] |= 1 << position % 8

    def __contains__(self, key: str) -> bool:
        return all(self.bits[position // 8] >> position % 8 & 1 for position in self.positions(key))

    def expected_rate(self) -> float:
        """The chance that k random bits are all set."""
        return (bin(int.from_bytes(self.bits, "little")).count("1") / self.size) ** self.k


def distinct_cities(rows: "RDD[Rows]") -> "RDD[str]":
    cities = rows.values().flatMap(lambda some: {city for city in some if city is not None})
    return cities.distinct(rows.context.defaultParallelism)


def filled_filter(keys: "RDD[str]", size: int, k: int) -> BloomFilter:
    """Each partition fills a filter of its own, and their bits are ORed."""
    def fill(part: Iterable[str]) -> Iterator[int]:
        bloom = BloomFilter(size, k)
        for key in part:
            bloom.add(key)
        yield int.from_bytes(bloom.bits, "little")

    bits = keys.mapPartitions(fill).reduce(or_)
    return BloomFilter(size, k, bits.to_bytes((size + 7) // 8, "little"))


def predictions(rows: "RDD[Rows]", bloom: BloomFilter) -> str:
    """A 0 or a 1 for each row, in the order of the files, with spaces between them."""
    size, k, bits = bloom.size, bloom.k, rows.context.broadcast(bytes(bloom.bits))

    def predict(cities: List[Optional[str]]) -> str:
        seen = BloomFilter(size, k, bits.value)
        verdict = {city: "1" if city is not None and city in seen else "0" for city in set(cities)}
        return " ".join(verdict[city] for city in cities)

    return " ".join(text for _, text in sorted(rows.mapValues(predict).collect()) if text)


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


def read_rows(lines: "RDD[str]", has_city: "Accumulator[Any]") -> "RDD[Rows]":
    """Also notes (file, True) for a row with a city field, and (file, False) for one without."""
    def read(piece: Piece, part: Iterator[str]) -> Iterator[Rows]:
        file, cities, notes = piece[0], [], set()
        for line in filter(str.strip, part):
            try:
                business = business_in(line)
            except ValueError as error:
                cause = f"not a business in JSON Lines, one object a line ({error})"
                cause = NOT_TEXT if DAMAGED.search(line) else cause
                raise BadInput(f"{file}: {cause}: {line[:80]!r}") from error
            cities.append(business.get("city"))
            notes.add((file, "city" in business))
        has_city.add(notes)
        yield piece, cities

    return map_pieces(lines, read)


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
    parser.add_argument("first", metavar="FIRST_JSON", help="businesses that fill the filter")
    parser.add_argument("second", metavar="SECOND_JSON", help="businesses to predict for")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets a 0 or 1 for each of those")
    parser.add_argument("--fpr", type=between(float, 1e-30, 0.99), default=1e-6,
                        help="the false positive rate to size the filter for (default: 1e-6)")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    sc = spark_context(spark_conf())
    has_city: "Accumulator[Any]" = sc.accumulator(set(), Notes())
    first, second = (read_rows(read_lines(sc, path, [args.output]), has_city)
                     for path in (args.first, args.second))
    check_outputs(sc, [args.output])

    cities = distinct_cities(first).cache()
    keys = cities.count()
    bloom = filled_filter(cities, *filter_shape(keys, args.fpr))
    answer = predictions(second, bloom)
    for file, _ in sorted(has_city.value):
        if (file, True) not in has_city.value:
            raise BadInput(f'{file}: no row has a "city"; is this a file of businesses?')
    say(f"{keys} keys, {bloom.size} bits, {bloom.k} hash functions, "
        f"expected false positive rate {bloom.expected_rate():.2g}")
    write_files(sc, {args.output: [answer]})


if __name__ == "__main__":
    sys.exit(run(main))
