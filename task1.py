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
import shutil
import socket
import struct
import sys
import tempfile
import unicodedata
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import or_
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from pyspark import RDD, SparkConf, SparkContext


def hashes(key: str, count: int) -> Tuple[int, ...]:
    """Return `count` independent 64-bit hashes of a key. They are slices of one long digest.

    >>> [value % 100 for value in hashes("Tempe", 3)]
    [36, 50, 65]
    """
    digest = hashlib.shake_128(key.encode("utf-8", "surrogatepass")).digest(8 * count)
    return struct.unpack(f"<{count}Q", digest)


def choose_size(keys: int, fpr: float) -> Tuple[int, int]:
    """Return the numbers of bits and of hash functions that keep false positives below fpr.

    >>> choose_size(1000, 0.01)
    (9888, 7)
    """
    k = max(round(-math.log2(fpr)), 1)
    size = -k * keys / math.log(1 - fpr ** (1 / k))
    # That size meets the rate on average. The margin, 3 standard deviations of how full a filter
    # gets, makes this one filter meet it too, which matters most when there are few keys.
    return math.ceil(size + 3 * math.sqrt(size)) + 1, k


class BloomFilter:
    """A set that may wrongly say that it holds a key, but never wrongly that it does not.

    >>> bloom = BloomFilter(size=100, k=3)
    >>> bloom.add("Tempe")
    >>> "Tempe" in bloom, "Mesa" in bloom
    (True, False)
    """

    def __init__(self, size: int, k: int, bits: bytes = b"") -> None:
        self.size, self.k = size, k
        self.bits = bytearray(bits or (size + 7) // 8)

    def positions(self, key: str) -> List[int]:
        """Return the k bit positions of a key."""
        return [value % self.size for value in hashes(key, self.k)]

    def add(self, key: str) -> None:
        for position in self.positions(key):
            self.bits[position // 8] |= 1 << position % 8

    def __contains__(self, key: str) -> bool:
        return all(self.bits[position // 8] >> position % 8 & 1 for position in self.positions(key))

    def expected_rate(self) -> float:
        """Return the expected false positive rate: the chance that k random bits are all set."""
        return (bin(int.from_bytes(self.bits, "little")).count("1") / self.size) ** self.k


def build_filter(keys: "RDD[Any]", size: int, k: int) -> BloomFilter:
    """Build a filter from an RDD of keys. Each partition fills its own, and they are ORed."""
    def fill(part: Iterable[str]) -> Iterator[int]:
        bloom = BloomFilter(size, k)
        for key in part:
            bloom.add(key)
        yield int.from_bytes(bloom.bits, "little")

    bits = keys.mapPartitions(fill).reduce(or_)
    return BloomFilter(size, k, bits.to_bytes((size + 7) // 8, "little"))


def predict(cities: "RDD[Optional[str]]", bloom: BloomFilter) -> "RDD[str]":
    """Return "1" for each row whose city is in the filter, and "0" for any other.

    Cities repeat, so each partition looks each one up once.
    """
    size, k, bits = bloom.size, bloom.k, cities.context.broadcast(bytes(bloom.bits))

    def predict_partition(part: Iterable[Optional[str]]) -> Iterator[str]:
        seen, rows = BloomFilter(size, k, bits.value), list(part)
        verdict = {city: "1" if city is not None and city in seen else "0" for city in set(rows)}
        return (verdict[city] for city in rows)

    return cities.mapPartitions(predict_partition)


# ---- The command ----


def main() -> None:
    args = parse_args()
    sc = create_context()
    first_files, second_files = (input_files(sc, path, [args.output])
                                 for path in (args.first, args.second))
    # coalesce lets small files share a task. It may reorder them, so the second input has none.
    tasks = task_count(sc, first_files)
    first = parse_cities(read_lines(sc, first_files).coalesce(tasks), args.first)
    second = parse_cities(read_lines(sc, second_files), args.second)

    keys = first.filter(lambda city: city is not None).distinct(tasks).cache()
    key_count = keys.count()
    if not key_count:
        raise BadInput(NO_CITY.format(args.first))
    bloom = build_filter(keys, *choose_size(key_count, args.fpr))
    answer = predict(second, bloom).collect()

    if answer and "1" not in answer and second.filter(lambda city: city is not None).isEmpty():
        raise BadInput(NO_CITY.format(args.second))
    print(f"{key_count} keys, {bloom.size} bits, {bloom.k} hash functions, "
          f"expected false positive rate {bloom.expected_rate():.2g}", file=sys.stderr)
    write_files(sc, {args.output: [" ".join(answer)]})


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


# ==== You may stop reading here. The rest reads the input and writes the output. ====

NO_CITY = 'no row of {} has a "city"; is it a file of businesses?'


def parse_city(line: str, source: str) -> Optional[str]:
    """Return the city of a business in Unicode's NFC form, or None if it has none.

    >>> parse_city('{"name": "Ice & Co", "city": "Tempe"}', "first.json")
    'Tempe'
    """
    try:
        business = json.loads(line.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        business = None
    if not isinstance(business, dict) or not isinstance(business.get("city"), (str, type(None))):
        require_utf8(line, source)
        raise BadInput(f"{source} is not JSON Lines, one business a line: {line[:80]!a}")
    city = business.get("city")
    if city and "\ufffd" in line:  # a JSON escape for it is fine
        require_utf8(city, source)
    return city and unicodedata.normalize("NFC", city)


def parse_cities(lines: "RDD[str]", source: str) -> "RDD[Optional[str]]":
    """Return the city of each line that is not blank."""
    return lines.filter(lambda line: line.strip() != "").map(lambda line: parse_city(line, source))


# ---- Spark and files: the same in each batch script, since each must run alone ----

Files = Dict[str, int]  # each file's full name, and its size in bytes
BYTES_PER_TASK, BYTES_PER_SPLIT = 128 * 2**20, 32 * 2**20  # Hadoop's blocks, on HDFS and locally
NOT_DATA = re.compile(r"\..*|~\$.*|Thumbs\.db|desktop\.ini|.*Zone\.Identifier|__MACOSX|__pycache__|"
                      r"_(SUCCESS|temporary|logs|(started|committed)_\d+|\w*metadata)", re.I)
BZIP2_BLOCK, BZIP2_END = 0x314159265359, 0x177245385090  # the format's two markers


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def require_utf8(text: str, source: str) -> str:
    """Return text. Raise BadInput if it has a NUL or U+FFFD, Spark's mark for a bad byte."""
    if "\ufffd" in text or "\0" in text:
        raise BadInput(f"{source} is not UTF-8 text; unpack it, or run iconv on it: {text[:40]!a}")
    return text


def create_context() -> SparkContext:
    """Create the SparkContext. Options given to spark-submit override our defaults."""
    try:
        socket.getaddrinfo(socket.gethostname(), None)
    except OSError:  # Spark needs an address, and this machine's name has none
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    SparkContext._ensure_initialized()  # or SparkConf cannot see spark-submit's options
    conf = SparkConf().setIfMissing("spark.ui.enabled", "false")
    if conf.get("spark.master", "local").startswith("local"):
        conf.setIfMissing("spark.driver.host", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    sc = SparkContext.getOrCreate(conf)
    sc.setLogLevel(conf.get("spark.log.level", "OFF"))
    return sc


def hadoop_path(sc: Any, path: str) -> Tuple[Any, Any]:
    """Return Hadoop's FileSystem and Path objects for a path."""
    where = sc._jvm.org.apache.hadoop.fs.Path(path if re.match(r"/|\w+:/", path) else "./" + path)
    fs = where.getFileSystem(sc._jsc.hadoopConfiguration())
    return fs, fs.makeQualified(where)


def full_name(sc: SparkContext, path: str) -> str:
    """Return the absolute path of a local file, or the URI of any other."""
    uri = hadoop_path(sc, path)[1].toString()
    return os.path.abspath(re.sub("^file:/+", "/", path)) if uri.startswith("file:") else uri


def to_uri(name: str) -> str:
    """Return a full name as a URI. Without "file:", Hadoop may look for it on HDFS."""
    return re.sub("^/", "file:/", name)


def escape_glob(name: str) -> str:
    """Escape a name for Hadoop. A comma needs braces, and the ./ spares a listing of its folder."""
    escape = partial(re.sub, r"[][{}*?,\\]", r"\\\g<0>")
    return re.sub("[^/]*,[^/]*", lambda part: "{./" + escape(part[0]) + "}", escape(name))


def is_data(path: str) -> bool:
    """Return False for hidden files and markers such as _SUCCESS. Refuse other names with a _."""
    name = os.path.basename(path)
    if name.startswith("_") and not NOT_DATA.fullmatch(name):
        raise BadInput(f"{path}: Spark skips a name that starts with _; rename it, or move it away")
    return not NOT_DATA.fullmatch(name)


def local_files(path: str) -> Iterator[Tuple[str, int]]:
    """Yield the name and size of each data file at or below a path. Hadoop would miss some."""
    if re.search("[\udc80-\udcff]", path):  # how Python keeps a name that it cannot decode
        raise BadInput(f"{path!a} cannot be decoded in this locale; set LC_ALL=C.UTF-8")
    if os.path.isdir(path):
        for inside in filter(is_data, (os.path.join(path, name) for name in os.listdir(path))):
            yield from local_files(inside)
    elif os.path.isfile(path) and is_data(path):
        yield path, os.path.getsize(path)
    else:
        raise BadInput(f"{path}: Spark cannot read a pipe, a broken link or a hidden file")


def hadoop_files(fs: Any, statuses: Iterable[Any]) -> Iterator[Tuple[str, int]]:
    """Yield the name and size of each data file at or below the entries of a Hadoop listing."""
    for status in statuses:
        name = re.sub("^file:", "", status.getPath().toString())
        if is_data(name) and status.isDirectory():
            yield from hadoop_files(fs, fs.listStatus(status.getPath()))
        elif is_data(name):
            yield name, status.getLen()


def find_files(sc: SparkContext, source: str) -> Files:
    """Return {name: size} for a path or a glob. In a name that exists, * and [ are no pattern."""
    (fs, where), start = hadoop_path(sc, to_uri(source)), source
    while re.search("[*?[{]", start) and not (
            os.path.lexists(start) or fs.exists(hadoop_path(sc, to_uri(start))[1])):
        start = os.path.dirname(start)
    pattern = source[len(start):]
    if os.path.isabs(source) and "{" not in pattern:  # Python's glob has no {a,b}
        names = glob.glob(glob.escape(start) + pattern.replace("[^", "[!"), recursive=True)
        names = [name for name in names if not pattern or is_data(name)]
        return dict(file for name in names for file in local_files(name))
    if "**" in pattern:
        raise BadInput(f"{source}: Hadoop's globs have no **; give the folder instead")
    if not pattern:
        return dict(hadoop_files(fs, fs.listStatus(where) if fs.exists(where) else []))
    matches = fs.globStatus(hadoop_path(sc, to_uri(escape_glob(start) + pattern))[1])
    return dict(hadoop_files(fs, matches or []))


def is_whole_bzip2(sc: Any, name: str, size: int) -> bool:
    """Return whether a file starts and ends as bzip2 does. Hadoop would skip what is missing."""
    fs, where = hadoop_path(sc, to_uri(name))
    stream, read = fs.open(where), sc._jvm.org.apache.commons.io.IOUtils.toByteArray
    first_marker = int.from_bytes(read(stream, min(size, 10))[4:], "big")
    stream.seek(max(size - 11, 0))
    tail = "".join(f"{byte:08b}" for byte in read(stream))[:-32]  # less the checksum
    stream.close()
    return first_marker in (BZIP2_BLOCK, BZIP2_END) and f"{BZIP2_END:048b}" in tail


def input_files(sc: SparkContext, path: str, outputs: Iterable[str]) -> Files:
    """Return the files of a file, folder, glob or URI, in order. No output may lie among them."""
    source = full_name(sc, path)
    files = dict(sorted(find_files(sc, source).items()))
    if not files:
        raise BadInput(f"{path} holds no file")
    for name, size in files.items():
        if ":" in re.sub(r"^\w+:(//[^/]*)?", "", name):
            raise BadInput(f"{name}: Spark cannot read a path with a colon; rename it")
        if name.endswith(".bz2") and not is_whole_bzip2(sc, name, size):
            raise BadInput(f"{name} is cut off, or was not compressed with bzip2")
    inputs = tuple(os.path.realpath(name) + "/" for name in [source, *files])
    for output in outputs:
        if (os.path.realpath(full_name(sc, output)) + "/").startswith(inputs):
            raise BadInput(f"{output} would replace or lie inside the input {path}")
    return files


def task_count(sc: SparkContext, files: Files) -> int:
    """Return enough tasks for these files. Cores would not do: a starting cluster counts only 2."""
    text_bytes = sum(size * (4 if name.endswith((".gz", ".bz2")) else 1)
                     for name, size in files.items())
    rounds = math.ceil(text_bytes / BYTES_PER_TASK / sc.defaultParallelism)
    return max(rounds, 1) * sc.defaultParallelism


def read_lines(sc: SparkContext, files: Files, use_unicode: bool = True) -> "RDD[Any]":
    """Return the lines of these files, in splits that the tasks can share evenly."""
    uris, tasks = ",".join(escape_glob(to_uri(name)) for name in files), task_count(sc, files)
    if uris.startswith("file:"):  # its blocks are small, so each task gets several
        tasks *= math.ceil(sum(files.values()) / tasks / BYTES_PER_SPLIT)
    return sc.textFile(uris, tasks, use_unicode)


def replace_locally(draft: Path, name: str) -> None:
    """Rename a draft to its name, with the owners and permissions of the file that it replaces."""
    target = os.path.realpath(name)
    if os.path.exists(target):
        with suppress(PermissionError):
            os.chown(draft, -1, os.stat(target).st_gid)
            os.chown(draft, os.stat(target).st_uid, -1)  # only root may give a file away
        shutil.copystat(target, draft)
        draft.touch()
    draft.replace(target)


def replace_at_uri(sc: Any, draft: Path, uri: str) -> None:
    """Upload a draft under a hidden name, with the old file's permissions, and then rename it."""
    fs, target = hadoop_path(sc, uri)
    hidden = hadoop_path(sc, f"{os.path.dirname(uri)}/{draft.parent.name}-{draft.name}")[1]
    upload, exists = fs.create(hidden), fs.exists(target)
    if exists:
        fs.setPermission(hidden, fs.getFileStatus(target).getPermission())
    content = sc._jvm.java.io.FileInputStream(str(draft))
    sc._jvm.org.apache.hadoop.io.IOUtils.copyBytes(content, upload, fs.getConf())
    if (exists and not fs.delete(target, False)) or not fs.rename(hidden, target):
        raise OSError(f"could not rename {hidden} to {uri}")


def preview(file: Iterable[bytes]) -> List[bytes]:
    """Return the first 10 lines of an open file, shortened, and say how many lines follow."""
    lines = [line.rstrip() for line in islice(file, 10)]
    head = [line[:100] + b" ..." if len(line) > 100 else line for line in lines]
    more = sum(1 for _ in file)
    return [*head, b"... (lines that follow: %d)" % more] if more else head


def write_files(sc: SparkContext, files: Dict[str, Iterable[str]]) -> None:
    """Write every file as a draft before replacing any, and print the head of the first."""
    first = next(iter(files))
    folder = os.path.dirname(full_name(sc, first))
    local_folder = folder if os.path.isabs(folder) else None  # a rename cannot leave its disk
    if local_folder:
        os.makedirs(local_folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=local_folder) as scratch:
        drafts = {path: Path(scratch, str(number)) for number, path in enumerate(files)}
        for path, draft in drafts.items():
            fs, target = hadoop_path(sc, path)
            is_folder = path.endswith("/") or fs.isDirectory(target)
            if is_folder or (os.path.exists(path) and not os.path.isfile(path)):
                raise BadInput(f"{path} is not a regular file")
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.writelines(files[path])
        with drafts[first].open("rb") as result:
            head = preview(result)
        replace = replace_locally if local_folder else partial(replace_at_uri, sc)
        for path, draft in drafts.items():
            replace(draft, full_name(sc, path))
    more = len([path for path in files if path != first and not path.endswith("_SUCCESS")])
    others = f" and {more} more files beside it" if more else ""
    text = b"\n".join([*head, os.fsencode(f"Wrote {first}{others}\n")])
    if hasattr(sys.stdout, "buffer"):  # print would fail on an accent in an ASCII locale
        sys.stdout.buffer.write(text)
    else:  # a notebook
        sys.stdout.write(text.decode(errors="replace"))


def describe_error(error: Exception) -> str:
    """Return one line for bad input or trouble with a file, here or on an executor; else ""."""
    trace = str(error)
    if isinstance(error, (BadInput, OSError)):
        return trace
    if "Traceback" in trace:  # from Python on an executor
        ours = re.search(r"^\S*(?:BadInput|OSError|PermissionError): (.+)", trace, re.MULTILINE)
        return ours[1] if ours else ""
    given = f"(given {' '.join(sys.argv[1:])})"  # Hadoop does not always say which file
    if "org.apache.hadoop.io.compress" in trace:
        return f"a compressed file is damaged, or is not .gz or .bz2; unpack it {given}"
    if re.search(r"ClassNotFoundException: Class \S+FileSystem", trace):
        return f"Spark has no connector for this kind of URI; add one with --packages {given}"
    if "Relative path in absolute URI" in trace:
        return f"Spark cannot match a glob among names with a colon; rename them {given}"
    hadoops = re.search(r"(?:java\.io\.\w+|hadoop\.[\w.]+Exception): (.+)", trace)
    return f"{hadoops[1]} {given}" if hadoops else ""


def run(job: Callable[[], None]) -> None:
    """Run the job. Print an input error as one line, and let a bug show its traceback."""
    try:
        job()
    except Exception as error:
        if not describe_error(error):
            raise
        sys.exit(f"{os.path.basename(__file__)}: error: {describe_error(error)}")


if __name__ == "__main__":
    run(main)
