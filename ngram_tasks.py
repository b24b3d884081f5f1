#!/usr/bin/env python3
"""Word counts, word lengths, and the initials of N consecutive words.

    spark-submit ngram_tasks.py wordcount data/text/harbour.txt out/wordcount
    spark-submit ngram_tasks.py lengths   data/text/harbour.txt out/lengths
    spark-submit ngram_tasks.py count     data/text/harbour.txt out/count 2
    spark-submit ngram_tasks.py rf        data/text/harbour.txt out/rf 2 0.05

`count` counts each sequence of N initials; `rf` divides that by the count of all sequences with
the same first initial, and keeps shares of at least THETA. The text comes in blocks of whole
words. The n-grams of each split of a file are counted where it lies. Its first and last initials
go to the driver, which finds the few n-grams that cross from one split to the next.
"""

import argparse
import glob
import math
import os
import re
import shutil
import socket
import string
import sys
import tempfile
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from contextlib import suppress
from fractions import Fraction
from functools import partial
from importlib.util import find_spec
from itertools import groupby, islice
from mmap import ACCESS_READ, mmap
from operator import add, attrgetter
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel
from pyspark.accumulators import AddingAccumulatorParam

MAX_N = 100

# Tables for bytes.translate.
SPACES = b" \t\n\r\f"
LETTERS = bytes(0 if b in SPACES else b if bytes([b]).isalpha() else ord("?") for b in range(256))
CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # all bytes of a character but its first


class Split(NamedTuple):
    """An input split: the range of a file's bytes that Hadoop gives to one task."""

    file: str
    start: int
    length: int


class Block(NamedTuple):
    """Some whole words. The blocks of a split follow each other in one partition."""

    split: Split
    text: bytes


class Edges(NamedTuple):
    """The first and the last n - 1 initials of a split."""

    split: Split
    first: bytes
    last: bytes


def words(text: bytes) -> List[bytes]:
    r"""Split text into words, as Java's StringTokenizer does. Unlike bytes.split(), not at \v.

    >>> words(b"his coffee,\tas")
    [b'his', b'coffee,', b'as']
    """
    return re.findall(rb"[^ \t\n\r\f]+", text) if b"\v" in text else text.split()


def count_items(batches: Iterable[Iterable[Any]]) -> Iterator[Tuple[Any, int]]:
    """Yield (item, count) for the items of all batches, so that little is left to shuffle.

    To bound memory, it starts again after 500,000 distinct items, so an item may come twice.

    >>> list(count_items(["aab", "a"]))
    [('a', 3), ('b', 1)]
    """
    counts: "Counter[Any]" = Counter()
    for batch in batches:
        counts.update(batch)
        del batch  # so that the next batch reuses this memory, which is in the CPU's cache
        if len(counts) > 500_000:
            yield from counts.items()
            counts = Counter()
    yield from counts.items()


def count_lengths(text: bytes) -> Dict[int, int]:
    r"""Count the words of each length in characters. UTF-8's continuation bytes do not count.

    Where NumPy is installed, count_lengths_with_numpy runs in its place: edit both, or has_numpy.

    >>> dict(count_lengths("a caf\xe9 or two ends".encode()))
    {1: 1, 4: 2, 2: 1, 3: 1}
    """
    return Counter(map(len, words(text.translate(None, CONTINUATION_BYTES))))


def initials(text: bytes) -> bytes:
    """Return each word's first character if it is an ASCII letter, and "?" if it is not.

    Where NumPy is installed, initials_with_numpy runs in its place: edit both, or has_numpy.

    >>> initials(b"The quick 'brown' fox")
    b'Tq?f'
    """
    return bytes([word[0] for word in words(text)]).translate(LETTERS)


def ngrams(letters: bytes, n: int) -> Iterable[Any]:
    """Return every sequence of n letters. zip is faster than slicing, but its tuples are large.

    >>> [bytes(ngram) for ngram in ngrams(b"Tqbf", 3)]
    [b'Tqb', b'qbf']
    """
    if n <= 4:
        return zip(*(letters[i:] for i in range(n)))
    return [letters[i:i + n] for i in range(len(letters) - n + 1)]


def count_ngrams(runs: Iterable[bytes], n: int) -> Iterator[Tuple[bytes, int]]:
    """Count every sequence of n initials that lies within a run, and has no "?".

    Where NumPy is installed, count_ngrams_with_numpy replaces it up to n = 10: edit both.

    >>> list(count_ngrams([b"abab", b"c?d"], 2))
    [(b'ab', 2), (b'ba', 1)]
    """
    counts = count_items(ngrams(letters, n) for letters in runs)
    return ((bytes(ngram), count) for ngram, count in counts if ord("?") not in ngram)


def last_letters(letters: bytes, count: int) -> bytes:
    return letters[-count:] if count else b""


def overlapping_runs(blocks: Iterable[Block], n: int, report: Any) -> Iterator[bytes]:
    """Yield each block's initials, after the n - 1 before them, and report each split's Edges.

    So every n-gram of a split lies in exactly one of these runs.

    >>> list(overlapping_runs([Block("s", b"The quick brown"), Block("s", b"fox")], 3, print))
    Edges(split='s', first=b'Tq', last=b'bf')
    [b'Tqb', b'qbf']
    """
    find = initials_with_numpy if has_numpy() else initials
    for split, its_blocks in groupby(blocks, attrgetter("split")):
        first = run = b""
        for block in its_blocks:
            run = last_letters(run, n - 1) + find(block.text)
            if len(first) < n - 1:  # then this run still starts where the split does
                first = run[:n - 1]
            yield run
        report(Edges(split, first, last_letters(run, n - 1)))


def crossing_runs(edges: Iterable[Edges], n: int) -> Iterator[bytes]:
    """Yield the n - 1 initials on each side of a split's start. They hold the crossing n-grams.

    >>> one, two = Split("fox.txt", 0, 20), Split("fox.txt", 20, 24)
    >>> list(crossing_runs([Edges(one, b"Tq", b"bf"), Edges(two, b"jo", b"ld")], 3))
    [b'Tq', b'bfjo']
    """
    before: Dict[str, bytes] = defaultdict(bytes)  # the last n - 1 initials of each file so far
    for split, first, last in sorted(edges):
        yield before[split.file] + first
        before[split.file] = last_letters(before[split.file] + last, n - 1)


def ngram_counts(blocks: "RDD[Block]", n: int) -> "RDD[Tuple[bytes, int]]":
    """Count the n-grams within and across splits, leaving out any that has a "?"."""
    edges: Any = blocks.context.accumulator([], AddingAccumulatorParam([]))

    def count(part: Iterable[Block]) -> Iterator[Any]:
        counter = count_ngrams_with_numpy if has_numpy() and n * BITS < 64 else count_ngrams
        return counter(overlapping_runs(part, n, lambda found: edges.add([found])), n)

    inside = blocks.mapPartitions(count).persist(StorageLevel.DISK_ONLY)
    pairs = inside.count()  # this fills the accumulator; a task that ran twice adds its edges twice
    tasks = blocks.context.defaultParallelism + pairs // 1_000_000  # so that each fits in memory
    crossing = list(count_ngrams(crossing_runs(set(edges.value), n), n))
    counts = inside.coalesce(tasks).union(blocks.context.parallelize(crossing, 1))
    return counts.reduceByKey(add, tasks)


def relative_frequencies(counts: "RDD[Tuple[bytes, int]]", theta: Fraction) -> "RDD[Any]":
    """Return (n-gram, its relative frequency as text) for those at or above theta."""
    def by_first_initial(pair: Tuple[bytes, int]) -> Tuple[bytes, int]:
        ngram, count = pair
        return ngram[:1], count

    totals = counts.map(by_first_initial).reduceByKeyLocally(add)

    def with_frequency(pair: Tuple[bytes, int]) -> Iterator[Tuple[bytes, str]]:
        ngram, count = pair
        if count * theta.denominator >= theta.numerator * totals[ngram[:1]]:  # exact, and fast
            yield ngram, f"{count / totals[ngram[:1]]:.8f}".rstrip("0").rstrip(".")

    return counts.flatMap(with_frequency)


def collect_sorted(pairs: "RDD[Any]", at_once: int = 1_000_000) -> Iterable[Any]:
    """Return sorted(pairs.collect()). A large result is sorted by Spark and fetched in parts."""
    limit = at_once // pairs.persist(StorageLevel.DISK_ONLY).getNumPartitions() + 1
    heads = pairs.mapPartitions(lambda part: [list(islice(part, limit))]).collect()
    if all(len(head) < limit for head in heads):
        return sorted(pair for head in heads for pair in head)
    ordered: Any = pairs.sortByKey(numPartitions=pairs.count() // at_once + 1)
    # This is toLocalIterator, which on Spark 2.3 would end in silence if a task failed.
    parts = range(ordered.getNumPartitions())
    return (pair for part in parts for pair in ordered.context.runJob(ordered, iter, [part]))


def result_lines(blocks: "RDD[Block]", job: str, n: int, theta: Fraction,
                 tasks: int) -> Iterable[str]:
    """Run one of the four jobs, and return the lines of its output."""
    if job == "wordcount":
        counts = blocks.map(utf8_text).map(words).mapPartitions(count_items).reduceByKey(add, tasks)
        return (f"{word.decode()}\t{count}\n" for word, count in collect_sorted(counts))
    if job == "lengths":
        lengths = blocks.map(utf8_text).mapPartitions(lambda texts: count_items(
            map(count_lengths_with_numpy if has_numpy() else count_lengths, texts)))
        totals = lengths.reduceByKeyLocally(add)  # too few to shuffle
        return (f"{length} {count}\n" for length, count in sorted(totals.items()))
    counts = ngram_counts(blocks, n)  # a bad byte is no letter in any encoding
    rows = collect_sorted(relative_frequencies(counts, theta) if job == "rf" else counts)
    return (f"{' '.join(ngram.decode())} {value}\n" for ngram, value in rows)


# ---- The command ----


def main() -> None:
    args = parse_args()
    sc = create_context()
    part, success = (os.path.join(args.output, name) for name in ("part-r-00000", "_SUCCESS"))
    files = input_files(sc, args.input, [part, success])
    blocks, tasks = read_blocks(sc, files), task_count(sc, files)
    write_files(sc, {part: result_lines(blocks, args.job, args.n, args.theta, tasks), success: []})


def parse_args() -> argparse.Namespace:
    takes = {"wordcount": [], "lengths": [], "count": ["N"], "rf": ["N", "THETA"]}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", metavar="JOB", choices=list(takes), help=", ".join(takes))
    parser.add_argument("input", metavar="INPUT", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets part-r-00000 and _SUCCESS")
    parser.add_argument("n", metavar="N", nargs="?", type=int,
                        help=f"for count and rf: words in a sequence, 1 to {MAX_N}")
    parser.add_argument("theta", metavar="THETA", nargs="?", type=fraction,
                        help="for rf: the least frequency to keep, 0 to 1")
    args = parser.parse_args()
    if (args.n is not None) + (args.theta is not None) != len(takes[args.job]):
        parser.error(" ".join([args.job, "takes INPUT OUTPUT_DIR", *takes[args.job]]))
    if args.n is not None and not 1 <= args.n <= MAX_N:
        parser.error(f"N must be from 1 to {MAX_N}")
    if args.theta is not None and not 0 <= args.theta <= 1:
        parser.error("THETA must be from 0 to 1")
    return args


def fraction(text: str) -> Fraction:
    """Parse THETA exactly. argparse reports a ValueError, but not a ZeroDivisionError."""
    try:
        return Fraction(text)
    except ZeroDivisionError:
        raise ValueError(text) from None


# ==== You may stop reading here. The rest reads the input and writes the output. ====

BLOCK_BYTES = 2**17
NEEDS_HADOOP = re.compile(r"^\w+:|\.(gz|bz2|deflate|lz4|snappy|zst)$")  # a URI, or compressed


def chunks(items: Iterable[Any], size: int) -> Iterator[List[Any]]:
    """Split items into lists of this size. The last may be shorter.

    >>> list(chunks("abc", 2))
    [['a', 'b'], ['c']]
    """
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def split_into_blocks(text: Any, start: int, stop: int) -> Iterator[bytes]:
    """Yield text[start:stop] in blocks. A cut inside a word moves on to that word's end.

    >>> [list(split_into_blocks(b"one two three", *span)) for span in [(0, 5), (5, 13)]]
    [[b'one two'], [b' three']]
    """
    def word_end(place: int) -> int:
        space = re.compile(rb"[ \t\n\r\f]").search(text, place)
        return space.start() if space else len(text)

    start = word_end(start) if start else 0
    while start < stop:
        end = word_end(min(start + BLOCK_BYTES, stop))
        yield text[start:end]
        start = end


def make_block(split: Split, text: bytes) -> Block:
    """Return a Block. Raise BadInput if its text has a NUL, as UTF-16 and archives do."""
    if b"\0" in text:
        require_utf8(text.decode(errors="replace"), split.file)
    return Block(split, text)


def blocks_from_lines(split: Split, lines: Iterable[bytes]) -> Iterator[Block]:
    """Yield the blocks of a split's lines, turning U+FFFD back into an invalid byte."""
    for batch in chunks(lines, 3000):  # one long text is split much faster than many short ones
        data = b" ".join(batch)
        if b"\xef" in data:  # the first byte of U+FFFD, which is found much faster than all three
            data = data.replace("\ufffd".encode(), b"\xff")
        yield from (make_block(split, text) for text in split_into_blocks(data, 0, len(data)))


def blocks_from_disk(split: Split) -> Iterator[Block]:
    """Yield the blocks of a split of a plain local file. Its lines never pass through Java."""
    with open(split.file, "rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        texts = split_into_blocks(data, split.start, split.start + split.length)
        for number, text in enumerate(texts):
            has_bom = split.start == number == 0 and text.startswith(BOM_UTF8)
            yield make_block(split, text[len(BOM_UTF8):] if has_bom else text)


def blocks_from_file(name_and_text: Tuple[str, str]) -> Iterator[Block]:
    """Yield the blocks of a file that wholeTextFiles has read."""
    name, text = name_and_text
    return blocks_from_lines(Split(name, 0, len(text)), [text.lstrip("\ufeff").encode()])


def splits_of(lines: Any) -> List[Split]:
    """Return the split that each partition of a textFile holds."""
    splits = []
    for partition in lines._jrdd.partitions():
        file, _, span = partition.inputSplit().toString().rpartition(":")  # NAME:START+LENGTH
        start, length = map(int, span.split("+"))
        splits.append(Split(re.sub("^file:", "", file), start, length))
    return splits


def read_blocks(sc: SparkContext, files: "Files") -> "RDD[Block]":
    """Return the blocks of these files, read in the fastest way that they allow."""
    lines, tasks = read_lines(sc, files, use_unicode=False), task_count(sc, files)
    splits = splits_of(lines)
    if not any(NEEDS_HADOOP.search(split.file) for split in splits):
        filled = [split for split in splits if split.length]
        # Each task sends all its distinct items on, so where the cores are known, one each is best.
        tasks = sc.defaultParallelism if str(sc.master).startswith("local") else tasks
        # coalesce shares the splits more evenly than parallelize would.
        return sc.parallelize(filled, len(filled) or 1).coalesce(tasks).flatMap(blocks_from_disk)
    if len(splits) > 100 and all(split.length < 2**20 for split in splits):
        # A task for each of many small files is slow, and wholeTextFiles packs them together.
        return sc.wholeTextFiles(str(lines.name()), tasks).flatMap(blocks_from_file)
    return lines.mapPartitionsWithIndex(lambda index, part: blocks_from_lines(splits[index], part))


def utf8_text(block: Block) -> bytes:
    """Return a block's text. Raise BadInput if it is not UTF-8."""
    try:
        block.text.decode()
    except UnicodeDecodeError as error:
        near = block.text[max(error.start - 20, 0):]
        require_utf8(near.decode(errors="replace"), block.split.file)
    return block.text


# ---- The slow steps again, with NumPy, for the executors that have it ----

INITIALS = b"?" + string.ascii_letters.encode()
DIGITS = bytes(max(INITIALS.find(b), 0) for b in range(256))  # an initial's place in INITIALS
BITS = 6  # for one digit, so that 10 fit a 64-bit number


def has_numpy() -> bool:
    """Return whether this process can import NumPy. An executor may differ from the driver."""
    return find_spec("numpy") is not None


def initials_with_numpy(text: bytes) -> bytes:
    """Return initials(text) without a Python loop. LETTERS turns white space into 0."""
    import numpy

    chars = numpy.frombuffer((b" " + text).translate(LETTERS), numpy.uint8)
    starts_a_word = (chars[:-1] == 0) & (chars[1:] != 0)
    return chars[1:].compress(starts_a_word).tobytes()


def count_lengths_with_numpy(text: bytes) -> Dict[int, int]:
    """Return count_lengths(text), from the distances between white space."""
    import numpy

    chars = numpy.frombuffer((b" %s " % text).translate(LETTERS, CONTINUATION_BYTES), numpy.uint8)
    counts = numpy.bincount(numpy.diff(numpy.flatnonzero(chars == 0)) - 1)
    return {n: int(counts[n]) for n in numpy.flatnonzero(counts).tolist() if n}


def count_ngrams_with_numpy(runs: Iterable[bytes], n: int) -> Iterator[Tuple[bytes, int]]:
    """Return count_ngrams(runs, n), by sorting. An n-gram's code has its initials as digits."""
    import numpy

    def encode(letters: bytes) -> Any:
        digits = numpy.frombuffer(letters.ljust(n, b"?").translate(DIGITS), numpy.uint8)
        codes = numpy.zeros(len(digits) - n + 1, "int32" if n * BITS < 32 else "int64")
        for i in range(n):
            codes <<= BITS
            codes |= digits[i:i + len(codes)]
        return codes

    def decode(codes: Any, counts: Any) -> Iterator[Tuple[bytes, int]]:
        shifts = numpy.arange(n)[::-1] * BITS  # the first initial is the highest digit
        for start in range(0, len(codes), 50_000):  # in parts, to bound memory
            part = slice(start, start + 50_000)
            digits = (codes[part, None] >> shifts) & (2**BITS - 1)  # a row for each n-gram
            kept = digits.all(axis=1)  # the digit of "?" is 0
            letters = numpy.frombuffer(INITIALS, numpy.uint8)[digits[kept]]
            yield from zip(letters.view(f"S{n}").ravel().tolist(), counts[part][kept].tolist())

    codes = counts = nothing = numpy.zeros(0, numpy.int64)
    for batch in chunks(runs, 100):
        new_codes, new_counts = numpy.unique(encode(b"?".join(batch)), return_counts=True)
        both = numpy.append(codes, new_codes)  # return_index picks a sort that merges these fast
        codes, _, places = numpy.unique(both, return_index=True, return_inverse=True)
        counts = numpy.bincount(places, numpy.append(counts, new_counts)).astype(numpy.int64)
        if len(codes) > 1_000_000:  # to bound memory
            yield from decode(codes, counts)
            codes = counts = nothing
    yield from decode(codes, counts)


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
