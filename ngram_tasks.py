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
import logging
import os
import re
import shutil
import signal
import string
import sys
import tempfile
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, suppress
from decimal import Decimal
from fractions import Fraction
from itertools import compress, islice
from mmap import ACCESS_READ, mmap
from operator import add
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Set, Tuple

from pyspark import RDD, Accumulator, AccumulatorParam, SparkConf, SparkContext, StorageLevel

MAX_N = 100
BLOCK_BYTES = 2**16
NOT_TEXT = ("not UTF-8 text; unpack it if it is an archive or a workbook, or else convert it with "
            "iconv -f cp1252 (or utf-16) -t utf-8")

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


def ngram_counts(blocks: "RDD[Block]", n: int) -> "RDD[Tuple[bytes, int]]":
    sc = blocks.context
    edges: "Accumulator[Any]" = sc.accumulator(set(), Notes())

    def initials_of(block: Block) -> bytes:
        piece, number, text = block
        letters = initials(text)
        edges.add({(piece, number, letters[:n - 1], last_letters(letters, n - 1))})
        return letters

    inside = blocks.map(initials_of).mapPartitions(lambda runs: ngram_tally(runs, n))
    inside.persist(StorageLevel.DISK_ONLY).count()  # an action, which fills the accumulator
    crossing = sc.parallelize(list(tally(crossing_ngrams(edges.value, n))), 1)
    return summed(inside.union(crossing).filter(lambda pair: b"?" not in pair[0]))


def frequencies(counts: "RDD[Tuple[bytes, int]]", theta: Decimal) -> "RDD[Tuple[bytes, str]]":
    """Each n-gram's share among those with its first initial, if that is at least theta."""
    by_initial = counts.map(lambda pair: (pair[0][:1], pair[1]))
    totals = by_initial.reduceByKeyLocally(add)

    def share(pair: Tuple[bytes, int]) -> Iterator[Tuple[bytes, str]]:
        ngram, count = pair
        if theta <= Fraction(count, totals[ngram[:1]]):
            yield ngram, f"{count / totals[ngram[:1]]:.8f}".rstrip("0").rstrip(".")

    return counts.flatMap(share)


def result_lines(blocks: "RDD[Block]", job: str, n: int, theta: Decimal) -> Iterable[str]:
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
            raise BadInput(f"{piece[0]}: {NOT_TEXT}")
        yield piece, number, text


def blocks_of_lines(piece: Piece, lines: Iterator[str]) -> Iterator[Block]:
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


def read_blocks(lines: "RDD[str]") -> "RDD[Block]":
    pieces, sc = pieces_of(lines), lines.context
    if any(re.search(r"^\w+:|\.(gz|bz2|deflate|lz4|snappy|zst)$", file) for file, _, _ in pieces):
        return map_pieces(lines, blocks_of_lines)
    filled = [(file, start, length) for file, start, length in pieces if length]
    return sc.parallelize(filled, min(len(pieces), sc.defaultParallelism)).flatMap(blocks_on_disk)


def utf8_text(block: Block) -> bytes:
    (file, _, _), _, text = block
    try:
        text.decode()
    except UnicodeDecodeError as error:
        near = text[max(error.start - 20, 0):error.end + 20].decode(errors="replace")
        raise BadInput(f"{file}: {NOT_TEXT}: {near!r}") from error
    return text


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
    takes = {"wordcount": [], "lengths": [], "count": ["N"], "rf": ["N", "THETA"]}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", metavar="JOB", choices=list(takes), help=", ".join(takes))
    parser.add_argument("input", metavar="INPUT", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets part-r-00000 and _SUCCESS")
    parser.add_argument("n", metavar="N", nargs="?", type=between(int, 1, MAX_N),
                        help=f"for count and rf: words in a sequence, 1 to {MAX_N}")
    parser.add_argument("theta", metavar="THETA", nargs="?", type=between(Decimal, 0, 1),
                        help="for rf: the least frequency to keep, 0 to 1")
    args = parser.parse_args()
    if (args.n is not None) + (args.theta is not None) != len(takes[args.job]):
        parser.error(" ".join([args.job, "takes INPUT OUTPUT_DIR", *takes[args.job]]))
    return args


def main() -> None:
    args = parse_args()
    sc = spark_context(spark_conf())
    part, success = (os.path.join(args.output, name) for name in ("part-r-00000", "_SUCCESS"))
    blocks = read_blocks(read_lines(sc, args.input, [part, success]))
    check_outputs(sc, [part, success])
    write_files(sc, {part: result_lines(blocks, args.job, args.n, args.theta), success: []})


if __name__ == "__main__":
    sys.exit(run(main))
