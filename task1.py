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
import math
import os
import re
import struct
import sys
import tempfile
from itertools import islice
from operator import or_
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from pyspark import RDD, SparkConf, SparkContext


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


def filled_filter(keys: "RDD[Any]", size: int, k: int) -> BloomFilter:
    """Each partition fills a filter of its own, and their bits are ORed."""
    def fill(part: Iterable[str]) -> Iterator[int]:
        bloom = BloomFilter(size, k)
        for key in part:
            bloom.add(key)
        yield int.from_bytes(bloom.bits, "little")

    bits = keys.mapPartitions(fill).reduce(or_)
    return BloomFilter(size, k, bits.to_bytes((size + 7) // 8, "little"))


def predictions(cities: "RDD[Optional[str]]", bloom: BloomFilter) -> "RDD[str]":
    """A 0 or a 1 for each row. Cities repeat, so each partition asks once about each."""
    size, k, bits = bloom.size, bloom.k, cities.context.broadcast(bytes(bloom.bits))

    def predict(part: Iterable[Optional[str]]) -> Iterator[str]:
        seen, rows = BloomFilter(size, k, bits.value), list(part)
        verdict = {city: "1" if city is not None and city in seen else "0" for city in set(rows)}
        return (verdict[city] for city in rows)

    return cities.mapPartitions(predict)


def city_in(line: str, source: str) -> Optional[str]:
    """
    >>> city_in('{"name": "Ice & Co", "city": "Tempe"}', "first.json")
    'Tempe'
    """
    try:
        city = json.loads(line.lstrip("\ufeff")).get("city")
        if city is None or isinstance(city, str):
            return clean(city, source) if city and "\ufffd" in line else city
    except (ValueError, AttributeError, RecursionError):
        clean(line, source)
    raise BadInput(f"{source} is not JSON Lines, one business a line: {line[:80]!a}")


def is_named(city: Optional[str]) -> bool:
    return city is not None


def read_cities(sc: SparkContext, path: str, output: str) -> "RDD[Optional[str]]":
    lines = read_lines(sc, input_files(sc, path, [output]))
    return lines.filter(lambda line: line.strip() != "").map(lambda line: city_in(line, path))


# ---- Spark and files: the same in each batch script, since each must run alone ----


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def clean(text: str, source: str) -> str:
    """Spark reads bytes that are not UTF-8 as U+FFFD. UTF-16 and archives bring NULs too."""
    if "\ufffd" in text or "\0" in text:
        cure = "unpack it, or convert it with iconv"
        raise BadInput(f"{source} is not UTF-8 text; {cure}: {text[:40]!a}")
    return text


def spark_context() -> SparkContext:
    """What spark-submit was told, then our defaults: no UI, no log, and loopback when local."""
    SparkContext._ensure_initialized()  # or SparkConf cannot see spark-submit's options
    conf = SparkConf().setIfMissing("spark.ui.enabled", "false")
    if conf.get("spark.master", "local").startswith("local"):
        conf.setIfMissing("spark.driver.host", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    sc = SparkContext.getOrCreate(conf)
    sc.setLogLevel(conf.get("spark.log.level", "OFF"))
    return sc


def locate(sc: Any, path: str) -> Tuple[Any, Any]:
    """A path's Hadoop file system, and its full name there."""
    where = sc._jvm.org.apache.hadoop.fs.Path(path if re.match(r"/|\w+:/", path) else "./" + path)
    fs = where.getFileSystem(sc._jsc.hadoopConfiguration())
    return fs, fs.makeQualified(where)


def full_name(sc: SparkContext, path: str) -> str:
    """From the root, if the path is on this machine. On HDFS or in a bucket, a URI."""
    uri = locate(sc, path)[1].toString()
    return os.path.abspath(re.sub("^file:/+", "/", path)) if uri.startswith("file:") else uri


def is_data(path: str) -> bool:
    """Not hidden, and no mark such as _SUCCESS."""
    return not os.path.basename(path).startswith((".", "_"))


def local_files(path: str) -> List[str]:
    """The files of a folder or glob, in order. Hadoop would pass over some without a word."""
    if re.search("[\udc80-\udcff]", path):  # how Python keeps a name that it cannot decode
        raise BadInput(f"{path!a} is no name in this locale; set LC_ALL=C.UTF-8, or rename it")
    if os.path.isfile(path) and is_data(path):
        return [path]
    if os.path.isdir(path):
        names = [os.path.join(path, name) for name in os.listdir(path)]
    elif os.path.lexists(path):
        raise BadInput(f"{path}: Spark cannot read a pipe, a broken link or a name like _a or .a")
    else:
        pattern = os.path.relpath(path).replace("[^", "[!")  # our own folder's name is no pattern
        names = [os.path.abspath(name) for name in glob.glob(pattern, recursive=True)]
    return sorted({file for name in filter(is_data, names) for file in local_files(name)})


def hadoop_files(fs: Any, found: Iterable[Any]) -> Iterator[str]:
    for status in found:
        name = re.sub("^file:", "", status.getPath().toString())
        if is_data(name) and status.isDirectory():
            yield from hadoop_files(fs, fs.listStatus(status.getPath()))
        elif is_data(name):
            yield name


def input_files(sc: SparkContext, path: str, outputs: Iterable[str]) -> List[str]:
    """What a file, folder, glob or Hadoop URI holds. No output may replace or lie in it."""
    source, (fs, where) = full_name(sc, path), locate(sc, path)
    files = local_files(source) or sorted(
        hadoop_files(fs, fs.listStatus(where) if fs.exists(where) else fs.globStatus(where) or [])
    )
    if not files:
        raise BadInput(f"{path} holds no file")
    inputs = tuple(os.path.realpath(name) + "/" for name in [source, *files])
    for output in outputs:
        if (os.path.realpath(full_name(sc, output)) + "/").startswith(inputs):
            raise BadInput(f"{output} would replace or lie inside the input {path}")
    return files


def read_lines(sc: SparkContext, files: List[str]) -> "RDD[str]":
    # To Hadoop, brackets in a name are a pattern, and a comma starts the next name.
    names = [re.sub(r"[][{}*?\\]", r"\\\g<0>", file).replace(",", r"{\,}") for file in files]
    uris = ",".join(re.sub("^/", "file:/", name) for name in names)
    return sc.textFile(uris, sc.defaultParallelism)


def write_files(sc: SparkContext, files: Dict[str, Iterable[str]]) -> None:
    """Draft every file before replacing any, and show the head of the first."""
    first = next(iter(files))
    folder = os.path.dirname(full_name(sc, first))
    beside = folder if os.path.isabs(folder) else None  # a rename cannot leave its disk
    if beside:
        os.makedirs(beside, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=beside) as scratch:
        drafts = {path: Path(scratch, str(number)) for number, path in enumerate(files)}
        for path, draft in drafts.items():
            fs, target = locate(sc, path)
            is_folder = path.endswith("/") or fs.isDirectory(target)
            if is_folder or (os.path.exists(path) and not os.path.isfile(path)):
                raise BadInput(f"{path} is not a regular file")
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.writelines(files[path])
        with drafts[first].open("rb") as result:
            head = [line.rstrip()[:100] for line in islice(result, 10)]
        for path, draft in drafts.items():
            if beside:
                draft.replace(os.path.realpath(full_name(sc, path)))
            else:
                fs, target = locate(sc, path)
                fs.copyFromLocalFile(locate(sc, f"file:{draft}")[1], target)
    others = f" and {len(files) - 1} more beside it" if len(files) > 1 else ""
    sys.stdout.buffer.write(b"\n".join([*head, os.fsencode(f"Wrote {first}{others}\n")]))


def run(job: Callable[[], None]) -> None:
    """Bad input, found here or on an executor, takes one line. A bug keeps its traceback."""
    try:
        job()
    except Exception as error:
        ours = re.search(r"BadInput: (.+)", str(error))
        hadoops = re.search(r"(?:java\.io\.\w+|hadoop\.[\w.]+Exception): (.+)", str(error))
        if not (ours or hadoops or isinstance(error, (BadInput, OSError))):
            raise
        typed = " ".join(sys.argv[1:])  # Hadoop does not always say which file
        cause = ours[1] if ours else f"{hadoops[1]} (given {typed})" if hadoops else error
        sys.exit(f"{os.path.basename(__file__)}: error: {cause}")


# ---- The command ----


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("first", metavar="FIRST_JSON", help="businesses that fill the filter")
    parser.add_argument("second", metavar="SECOND_JSON", help="businesses to predict for")
    parser.add_argument("output", metavar="OUTPUT_FILE", help="gets a 0 or 1 for each of those")
    parser.add_argument("--fpr", type=float, default=1e-6,
                        help="the false positive rate to size the filter for (default: 1e-6)")
    args = parser.parse_args()
    if not 1e-30 <= args.fpr <= 0.99:
        parser.error("--fpr must be from 1e-30 to 0.99")
    return args


def main() -> None:
    args = parse_args()
    sc = spark_context()
    first, second = (read_cities(sc, path, args.output) for path in (args.first, args.second))

    keys = first.filter(is_named).distinct(sc.defaultParallelism).cache()
    key_count = keys.count()
    bloom = filled_filter(keys, *filter_shape(key_count, args.fpr))
    answer = predictions(second, bloom).collect()

    if "1" not in answer:  # one seen city shows that both files have cities
        for path, cities in (args.first, first), (args.second, second):
            if cities.filter(is_named).isEmpty() and not cities.isEmpty():
                raise BadInput(f'no row of {path} has a "city"; is it a file of businesses?')
    print(f"{key_count} keys, {bloom.size} bits, {bloom.k} hash functions, "
          f"expected false positive rate {bloom.expected_rate():.2g}", file=sys.stderr)
    write_files(sc, {args.output: [" ".join(answer)]})


if __name__ == "__main__":
    run(main)
