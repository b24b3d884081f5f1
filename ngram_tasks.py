#!/usr/bin/env python3
"""Word counts, word lengths, and the initials of N consecutive words.

    spark-submit ngram_tasks.py wordcount data/text/harbour.txt out/wordcount
    spark-submit ngram_tasks.py lengths   data/text/harbour.txt out/lengths
    spark-submit ngram_tasks.py count     data/text/harbour.txt out/count 2
    spark-submit ngram_tasks.py rf        data/text/harbour.txt out/rf 2 0.05

`count` counts each sequence of N initials; `rf` divides that by the count of all sequences with
the same first initial, and keeps shares of at least THETA. The text comes in blocks of whole
words. Each block's n-grams are counted where it lies, and its first and last initials go to the
driver, which finds the few n-grams that cross from one block to the next.
"""

import argparse
import glob
import os
import re
import string
import sys
import tempfile
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import compress, islice
from mmap import ACCESS_READ, mmap
from operator import add
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel

MAX_N = 100
BLOCK_BYTES = 2**16

# Tables for bytes.translate.
SPACES = b" \t\n\r\f"
LETTERS = bytes(0 if b in SPACES else b if bytes([b]).isalpha() else ord("?") for b in range(256))
SPACE_MASK = bytes(0xFF if b in SPACES else 0 for b in range(256))
INITIALS = b"?" + string.ascii_letters.encode()
DIGITS = bytes(max(INITIALS.find(b), 0) for b in range(256))  # an initial's place in INITIALS
UTF8_TAILS = bytes(range(0x80, 0xC0))  # all bytes of a character but its first

Piece = Tuple[str, int, int]  # a file's name, and the start and length of a part of it, in bytes
Block = Tuple[Piece, int, bytes]  # a piece, a block's number in it, and that block's whole words
Edges = Tuple[Piece, int, bytes, bytes]  # the same, with only its first and its last initials


def words(text: bytes) -> List[bytes]:
    r"""Split as Java's StringTokenizer does. bytes.split() is faster, but also splits at \v.

    >>> words(b"his coffee,\tas")
    [b'his', b'coffee,', b'as']
    """
    return re.findall(rb"[^ \t\n\r\f]+", text) if b"\v" in text else text.split()


def tally(batches: Iterable[Iterable[Any]]) -> Iterator[Tuple[Any, int]]:
    """Count within a partition, so that little is left to shuffle. A full table is handed on.

    >>> list(tally(["aab", "a"]))
    [('a', 3), ('b', 1)]
    """
    counts: "Counter[Any]" = Counter()
    for batch in batches:
        counts.update(batch)
        if len(counts) > 500_000:
            yield from counts.items()
            counts = Counter()
    yield from counts.items()


def joined(lines: Iterable[str]) -> Iterator[str]:
    """Many lines at a time, as one long text is split much faster than many short ones.

    >>> list(joined(["to be", "or not"]))
    ['to be or not']
    """
    some, size = [], 0
    for line in lines:
        some.append(line)
        size += len(line) + 1
        if size > 2**16:
            yield " ".join(some)
            some, size = [], 0
    yield " ".join(some)


def word_lengths(text: bytes) -> List[int]:
    r"""A faster [len(word.decode()) for word in words(text)].

    >>> word_lengths("a caf\xe9".encode())
    [1, 4]
    """
    return list(map(len, words(text.translate(None, UTF8_TAILS))))


def initials(text: bytes) -> bytes:
    """A faster b"".join(word[:1] if word[:1].isalpha() else b"?" for word in words(text)).

    An initial is a byte that follows a space. Read as huge integers, the text ANDed with its own
    spaces, moved one byte along, keeps just those, and Python never loops over the words.

    >>> initials(b"The quick 'brown' fox")
    b'Tq?f'
    """
    letters = int.from_bytes(text.translate(LETTERS), "little")
    after_space = int.from_bytes((b" " + text).translate(SPACE_MASK), "little")
    return (letters & after_space).to_bytes(len(text), "little").translate(None, b"\0")


def ngrams(letters: bytes, n: int) -> List[bytes]:
    """
    >>> ngrams(b"Tqbf", 3)
    [b'Tqb', b'qbf']
    """
    return [letters[i:i + n] for i in range(len(letters) - n + 1)]


def ngram_tally(runs: Iterable[bytes], n: int) -> Iterator[Tuple[bytes, int]]:
    """A faster tally(ngrams(letters, n) for letters in runs).

    Up to n = 3, an n-gram is a number in base 64, and a list counts those faster than a hash
    table. With an initial in every 32 bits of a huge integer, one product adds to each the n - 1
    before it, shifted into place, and so works out all the numbers at once.

    >>> list(ngram_tally([b"abab", b"c"], 2))
    [(b'ab', 2), (b'ba', 1)]
    """
    if n > 3:
        return tally(ngrams(letters, n) for letters in runs)
    table, shifts = [0] * 64**n, sum(1 << (32 + 6) * i for i in range(n))
    for letters in runs:
        digits = int.from_bytes(letters.translate(DIGITS).decode().encode("utf-32-le"), "little")
        numbers = (digits * shifts).to_bytes(4 * (len(letters) + n), "little")
        for number in memoryview(numbers).cast("I")[n - 1:len(letters)]:
            table[number] += 1
    return ((bytes(INITIALS[number >> 6 * i & 63] for i in reversed(range(n))), table[number])
            for number in compress(range(len(table)), table))


def crossing_ngrams(edges: Iterable[Edges], n: int) -> Iterator[List[bytes]]:
    """For each block, the n-grams that start in an earlier block of its file and end in this one.

    >>> piece = ("fox.txt", 0, 99)
    >>> list(crossing_ngrams([(piece, 0, b"Tq", b"bf"), (piece, 1, b"jo", b"ld")], 3))
    [[], [b'bfj', b'fjo']]
    """
    before: Dict[str, bytes] = defaultdict(bytes)  # the last n - 1 initials of each file so far
    for (file, _, _), _, first, last in sorted(edges):
        yield ngrams(before[file] + first, n)
        before[file] = last_letters(before[file] + last, n - 1)


def last_letters(letters: bytes, count: int) -> bytes:
    return letters[-count:] if count else b""


def summed(counts: "RDD[Tuple[Any, int]]") -> "RDD[Tuple[Any, int]]":
    return counts.reduceByKey(add, counts.context.defaultParallelism)


def counts_and_edges(blocks: Iterable[Block], n: int) -> Iterator[Tuple[Any, Any]]:
    """The counts of the n-grams inside a partition's blocks, and then all those blocks' edges.

    >>> list(counts_and_edges([(("fox.txt", 0, 9), 0, b"The quick")], 2))
    [(b'Tq', 1), ('edges', [(('fox.txt', 0, 9), 0, b'T', b'q')])]
    """
    edges: List[Edges] = []

    def initials_of(block: Block) -> bytes:
        piece, number, text = block
        letters = initials(text)
        edges.append((piece, number, letters[:n - 1], last_letters(letters, n - 1)))
        return letters

    yield from ngram_tally(map(initials_of, blocks), n)
    yield "edges", edges


def ngram_counts(blocks: "RDD[Block]", n: int) -> "RDD[Tuple[bytes, int]]":
    both = blocks.mapPartitions(lambda part: counts_and_edges(part, n))
    both.persist(StorageLevel.DISK_ONLY)
    edges = both.flatMap(lambda pair: pair[1] if pair[0] == "edges" else []).collect()
    inside = both.filter(lambda pair: pair[0] != "edges")
    crossing = blocks.context.parallelize(list(tally(crossing_ngrams(edges, n))), 1)
    return summed(inside.union(crossing).filter(lambda pair: b"?" not in pair[0]))


def frequencies(counts: "RDD[Tuple[bytes, int]]", theta: Fraction) -> "RDD[Tuple[bytes, str]]":
    """Each n-gram's share among those with its first initial, if that is at least theta."""
    by_initial = counts.map(lambda pair: (pair[0][:1], pair[1]))
    totals = by_initial.reduceByKeyLocally(add)

    def share(pair: Tuple[bytes, int]) -> Iterator[Tuple[bytes, str]]:
        ngram, count = pair
        if theta <= Fraction(count, totals[ngram[:1]]):
            yield ngram, f"{count / totals[ngram[:1]]:.8f}".rstrip("0").rstrip(".")

    return counts.flatMap(share)


def in_order(pairs: "RDD[Any]", at_once: int = 1_000_000) -> Iterable[Any]:
    """sorted(pairs.collect()), but a large result is sorted by Spark and fetched in parts."""
    share = at_once // pairs.persist(StorageLevel.DISK_ONLY).getNumPartitions() + 1
    few = pairs.mapPartitions(lambda part: islice(part, share)).collect()
    if len(few) < share:
        return sorted(few)
    ordered: Any = pairs.sortByKey(numPartitions=pairs.count() // at_once + 1)
    # This is toLocalIterator, which on Spark 2.3 would end in silence if a task failed.
    parts = range(ordered.getNumPartitions())
    return (pair for part in parts for pair in ordered.context.runJob(ordered, iter, [part]))


def result_lines(blocks: "RDD[Block]", job: str, n: int, theta: Fraction) -> Iterable[str]:
    if job == "wordcount":
        counts = summed(blocks.map(utf8_text).map(words).mapPartitions(tally))
        return (f"{word.decode()}\t{count}\n" for word, count in in_order(counts))
    if job == "lengths":
        counts = summed(blocks.map(utf8_text).map(word_lengths).mapPartitions(tally))
        return (f"{length} {count}\n" for length, count in in_order(counts))
    counts = ngram_counts(blocks, n)  # an initial that is not UTF-8 is no letter in any encoding
    rows = in_order(frequencies(counts, theta) if job == "rf" else counts)
    return (f"{' '.join(ngram.decode())} {value}\n" for ngram, value in rows)


# ---- Reading text in blocks ----


def cut(text: Any, start: int, stop: int) -> Iterator[bytes]:
    """text[start:stop] in blocks. A word belongs to the block in which it starts.

    >>> list(cut(b"one two three", 0, 5)), list(cut(b"one two three", 5, 13))
    ([b'one two'], [b' three'])
    """
    def word_end(place: int) -> int:
        space = re.compile(rb"[ \t\n\r\f]").search(text, place)
        return space.start() if space else len(text)

    start = word_end(start) if start else 0
    while start < stop:
        end = word_end(min(start + BLOCK_BYTES, stop))
        yield text[start:end]
        start = end


def numbered(piece: Piece, texts: Iterable[bytes]) -> Iterator[Block]:
    for number, text in enumerate(texts):
        if b"\0" in text:  # UTF-16, or an archive
            clean(text.decode(errors="replace"), piece[0])
        yield piece, number, text


def blocks_of_lines(piece: Piece, lines: Iterable[str]) -> Iterator[Block]:
    """textFile has turned each bad byte into U+FFFD, so that becomes a bad byte again."""
    texts = (text.encode().replace("\ufffd".encode(), b"\xff") for text in joined(lines))
    return numbered(piece, (block for text in texts for block in cut(text, 0, len(text))))


def blocks_on_disk(piece: Piece) -> Iterator[Block]:
    """A faster blocks_of_lines for a plain local file: the lines never pass through Java."""
    file, start, length = piece
    with open(file, "rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as text:
        for _, number, block in numbered(piece, cut(text, start, start + length)):
            has_mark = start == number == 0 and block.startswith(BOM_UTF8)
            yield piece, number, block[len(BOM_UTF8):] if has_mark else block


def pieces_of(lines: Any) -> List[Piece]:
    """The part of a file that each partition of a textFile holds."""
    pieces = []
    for partition in lines._jrdd.partitions():
        file, _, span = partition.inputSplit().toString().rpartition(":")  # NAME:START+LENGTH
        start, length = map(int, span.split("+"))
        pieces.append((re.sub("^file:", "", file), start, length))
    return pieces


def blocks_of_file(named: Tuple[str, str]) -> Iterator[Block]:
    file, text = named
    return blocks_of_lines((file, 0, len(text)), [text.lstrip("\ufeff")])


def read_blocks(lines: "RDD[str]") -> "RDD[Block]":
    pieces, sc = pieces_of(lines), lines.context
    if not any(re.search(r"^\w+:|\.(gz|bz2|deflate|lz4|snappy|zst)$", file) for file, *_ in pieces):
        filled = [(file, start, length) for file, start, length in pieces if length]
        tasks = min(len(filled) or 1, sc.defaultParallelism)
        return sc.parallelize(filled, tasks).flatMap(blocks_on_disk)
    if len(pieces) > 100 and all(length < 2**20 for _, _, length in pieces):
        # A task for each of many small files is slow, and wholeTextFiles packs them together.
        return sc.wholeTextFiles(str(lines.name()), sc.defaultParallelism).flatMap(blocks_of_file)
    return lines.mapPartitionsWithIndex(lambda index, part: blocks_of_lines(pieces[index], part))


def utf8_text(block: Block) -> bytes:
    (file, _, _), _, text = block
    try:
        text.decode()
    except UnicodeDecodeError as error:
        clean(text[max(error.start - 20, 0):].decode(errors="replace"), file)
    return text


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
    takes = {"wordcount": [], "lengths": [], "count": ["N"], "rf": ["N", "THETA"]}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", metavar="JOB", choices=list(takes), help=", ".join(takes))
    parser.add_argument("input", metavar="INPUT", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets part-r-00000 and _SUCCESS")
    parser.add_argument("n", metavar="N", nargs="?", type=int,
                        help=f"for count and rf: words in a sequence, 1 to {MAX_N}")
    parser.add_argument("theta", metavar="THETA", nargs="?", type=Fraction,
                        help="for rf: the least frequency to keep, 0 to 1")
    args = parser.parse_args()
    if (args.n is not None) + (args.theta is not None) != len(takes[args.job]):
        parser.error(" ".join([args.job, "takes INPUT OUTPUT_DIR", *takes[args.job]]))
    if args.n is not None and not 1 <= args.n <= MAX_N:
        parser.error(f"N must be from 1 to {MAX_N}")
    if args.theta is not None and not 0 <= args.theta <= 1:
        parser.error("THETA must be from 0 to 1")
    return args


def main() -> None:
    args = parse_args()
    sc = spark_context()
    part, success = (os.path.join(args.output, name) for name in ("part-r-00000", "_SUCCESS"))
    blocks = read_blocks(read_lines(sc, input_files(sc, args.input, [part, success])))
    write_files(sc, {part: result_lines(blocks, args.job, args.n, args.theta), success: []})


if __name__ == "__main__":
    run(main)
