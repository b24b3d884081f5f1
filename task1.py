#!/usr/bin/env python3
"""A Bloom filter over the cities of Yelp businesses.

    spark-submit task1.py data/yelp/first.json data/yelp/second.json out/task1.txt

Each city of FIRST_JSON sets k bits of an array, chosen by k hash functions. A row of SECOND_JSON
is predicted 1 (seen) if all k of its city's bits are set. That is never wrong for a city that was
seen, and the array is sized so that it is wrong for at most --fpr of the others.
"""

import argparse
import bz2
import gzip
import hashlib
import io
import json
import logging
import math
import os
import re
import signal
import struct
import sys
import tempfile
import zlib
from codecs import BOM_UTF8
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from glob import iglob
from itertools import filterfalse, islice
from operator import or_
from pathlib import Path
from typing import IO, Any, Callable, Dict, Iterable, Iterator, List, NoReturn, Optional, Tuple

from pyspark import RDD, Accumulator, AccumulatorParam, SparkConf, SparkContext, StorageLevel

RECORD_END = re.compile(rb"[\r\n]")
TOO_LONG = "a line is longer than 128 MiB; the input should be JSON Lines, one object a line"
UNDECODED = re.compile("[\udc80-\udcff]")  # a byte that is not UTF-8, after "surrogateescape"

Block = Tuple[str, bool, bytes]  # a file's name, whether this is its start, some whole records
Cities = List[Optional[str]]  # one for each row of a block


def hashes(key: str, count: int) -> Tuple[int, ...]:
    """Independent 64-bit hash functions, the same in every run: slices of one long digest."""
    digest = hashlib.shake_128(key.encode("utf-8", "surrogatepass")).digest(8 * count)
    return struct.unpack(f"<{count}Q", digest)


def filter_shape(keys: int, fpr: float) -> Tuple[int, int]:
    """How many bits and hash functions hold the false positive rate of a filter below fpr."""
    k = max(round(-math.log2(fpr)), 1)
    size = -k * keys / math.log(1 - fpr ** (1 / k))
    # That size meets the rate on average. The margin, 3 standard deviations of how full a filter
    # gets, makes this one filter meet it too, which matters most when there are few keys.
    return math.ceil(size + 3 * math.sqrt(size)) + 1, k


class BloomFilter:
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


def filled_filter(cities: "RDD[Cities]", fpr: float) -> Tuple[BloomFilter, int]:
    """A filter of the cities, and their number. Partitions fill arrays, which are then ORed."""
    named = cities.flatMap(lambda block: {city for city in block if city is not None})
    keys = named.distinct(min(cities.getNumPartitions(), cities.context.defaultParallelism))
    count = keys.count()
    size, k = filter_shape(count, fpr)

    def fill(part: Iterable[str]) -> Iterator[int]:
        bloom = BloomFilter(size, k)
        for key in part:
            bloom.add(key)
        yield int.from_bytes(bloom.bits, "little")

    bits = keys.mapPartitions(fill).reduce(or_)
    return BloomFilter(size, k, bits.to_bytes((size + 7) // 8, "little")), count


def predictions(cities: "RDD[Cities]", bloom: BloomFilter) -> "RDD[str]":
    """For each block, its rows' predictions with spaces between them."""
    def predict(part: Iterable[Cities]) -> Iterator[str]:
        verdict = lru_cache(2**16)(lambda city: "1" if city is not None and city in bloom else "0")
        return (" ".join(map(verdict, block)) for block in part if block)

    return cities.mapPartitions(predict)


# ---- Reading businesses ----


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


def city_of(business: Dict[str, Any]) -> Optional[str]:
    city = business.get("city")
    if city is not None and not isinstance(city, str):
        raise ValueError("its city is not a string")
    return city


class CityFields(AccumulatorParam):
    """For each file with rows: has any of them a city field? A task's retry changes nothing."""

    def zero(self, _: Dict[str, bool]) -> Dict[str, bool]:
        return {}

    def addInPlace(self, known: Dict[str, bool], more: Dict[str, bool]) -> Dict[str, bool]:
        known.update({file: found or known.get(file, False) for file, found in more.items()})
        return known


def parse_block(block: Block, fields: "Accumulator[Dict[str, bool]]") -> Cities:
    file, _, _ = block
    cities, has_field = [], False
    for line in json_lines(block):
        try:
            business = json_object(line.decode("utf-8", "surrogateescape"))
            cities.append(city_of(business))
        except ValueError as error:
            cause = f"not a business in JSON Lines, one object a line ({error})"
            raise bad_record(file, cause, line) from error
        has_field = has_field or "city" in business
    for city in filter(UNDECODED.search, filter(None, cities)):
        raise bad_record(file, NOT_UTF8, city.encode("utf-8", "replace"))
    fields.add({file: has_field} if cities else {})
    return cities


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
    parser.add_argument("first", metavar="FIRST_JSON", help="businesses that fill the filter")
    parser.add_argument("second", metavar="SECOND_JSON", help="businesses to predict for")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets a 0 or 1 for each of those")
    parser.add_argument("--fpr", type=between(float, 1e-30, 0.99), default=1e-6,
                        help="the false positive rate to size the filter for (default: 1e-6)")
    return parser.parse_args(argv)


def main(sc: SparkContext, args: argparse.Namespace) -> None:
    fields: "Accumulator[Dict[str, bool]]" = sc.accumulator({}, CityFields())
    first, second = (read_blocks(sc, path, [args.output]).map(partial(parse_block, fields=fields))
                     for path in (args.first, args.second))
    with output_file(sc, args.output) as file:
        bloom, keys = filled_filter(first, args.fpr)
        for i, text in enumerate(in_turn(predictions(second, bloom))):
            file.write(" " + text if i else text)
        for name, has_field in sorted(fields.value.items()):
            if not has_field:
                raise BadInput(f'{name}: no row has a "city"; is this a file of businesses?')
    say(f"{keys} keys, {bloom.size} bits, {bloom.k} hash functions, "
        f"expected false positive rate {bloom.expected_rate():.2g}")


if __name__ == "__main__":
    arguments = parse_args(sys.argv[1:])
    run(lambda: main(batch_context(), arguments))
