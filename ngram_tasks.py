#!/usr/bin/env python3
"""Word counts, word lengths, and the initials of N consecutive words.

    spark-submit ngram_tasks.py wordcount data/text/harbour.txt out/wordcount
    spark-submit ngram_tasks.py lengths   data/text/harbour.txt out/lengths
    spark-submit ngram_tasks.py count     data/text/harbour.txt out/count 2
    spark-submit ngram_tasks.py rf        data/text/harbour.txt out/rf 2 0.05

`count` counts each sequence of N initials; `rf` divides that by the count of all sequences with
the same first initial, and keeps shares of at least THETA. A text is first boiled down to one
byte a word. Each partition counts its own n-grams and reports its first and last initials,
from which come the n-grams that cross from one partition to the next.
"""

import argparse
import bz2
import gzip
import io
import logging
import os
import re
import signal
import string
import sys
import tempfile
import zlib
from codecs import BOM_UTF8
from collections import Counter
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from fractions import Fraction
from functools import partial
from glob import iglob
from itertools import chain, compress, filterfalse, islice
from operator import add, itemgetter
from pathlib import Path
from typing import IO, Any, Callable, Dict, Iterable, Iterator, List, NoReturn, Optional, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel

MAX_N = 100
MAX_DENSE_N = 3
MAX_HELD = 500_000  # entries that one process holds before it hands them on to Spark
RECORD_END = re.compile(rb"[ \t\n\r\f]")  # a block may end after any word
TOO_LONG = "a word is longer than 128 MiB"

# Tables for bytes.translate. A space becomes 0, a letter stays, and anything else becomes "?".
SPACES = b" \t\n\r\f"
LETTERS = bytes(0 if b in SPACES else b if bytes([b]).isalpha() else ord("?") for b in range(256))
SPACE_MASK = bytes(0xFF if b in SPACES else 0 for b in range(256))
INITIALS = b"?" + string.ascii_letters.encode()
DIGITS = bytes(max(INITIALS.find(b), 0) for b in range(256))  # an initial's place in INITIALS
UTF8_TAILS = bytes(range(0x80, 0xC0))  # all bytes of a character but its first

Block = Tuple[str, bool, bytes]  # a file's name, whether this is its start, some whole records
Run = Tuple[str, bytes]  # a file's name and the initials of consecutive words in it
NO_RUN = ("", b"")


def words(text: bytes) -> List[bytes]:
    """bytes.split() is the fast way, but it also splits at a vertical tab."""
    return re.findall(rb"[^ \t\n\r\f]+", text) if b"\v" in text else text.split()


def word_lengths(text: bytes) -> Iterable[int]:
    return map(len, words(text.translate(None, UTF8_TAILS)))


def tally(batches: Iterable[Iterable[Any]]) -> Iterator[Tuple[Any, int]]:
    """In-mapper combining: count a partition in C, and start afresh when the table is large."""
    counts: "Counter[Any]" = Counter()
    for batch in batches:
        counts.update(batch)
        if len(counts) > MAX_HELD:
            yield from counts.items()
            counts = Counter()
    yield from counts.items()


def initials(text: bytes) -> bytes:
    """One byte a word: its initial, or "?" if that is not a letter.

    An initial is a byte that follows a space. Read as huge integers, the text ANDed with its own
    spaces, moved one byte along, keeps just those, and Python never loops over the words.
    """
    letters = int.from_bytes(text.translate(LETTERS), "little")
    after_space = int.from_bytes((b" " + text).translate(SPACE_MASK), "little")
    return (letters & after_space).to_bytes(len(text), "little").translate(None, b"\0")


def ngrams(run: bytes, n: int) -> List[bytes]:
    return [run[i:i + n] for i in range(len(run) - n + 1)]


def ngram_tally(runs: Iterable[bytes], n: int) -> Iterator[Tuple[bytes, int]]:
    """Count every n consecutive initials of each run."""
    if n > MAX_DENSE_N:
        return tally(ngrams(run, n) for run in runs)
    # A short n-gram is a number in base 64, and a list counts those faster than a hash table.
    # With an initial in every 32 bits of a huge integer, one product adds to each the n - 1 before
    # it, shifted into place, and so works out all the numbers at once.
    table, shifts = [0] * 64**n, sum(1 << (32 + 6) * i for i in range(n))
    for run in runs:
        digits = int.from_bytes(run.translate(DIGITS).decode().encode("utf-32-le"), "little")
        numbers = (digits * shifts).to_bytes(4 * (len(run) + n), "little")
        for number in memoryview(numbers).cast("I")[n - 1:len(run)]:
            table[number] += 1
    return ((bytes(INITIALS[number >> 6 * i & 63] for i in reversed(range(n))), table[number])
            for number in compress(range(len(table)), table))


def continued(before: Run, run: Run, n: int) -> Run:
    """A run with the n - 1 initials before it in front, unless those are another file's."""
    (file_before, earlier), (file, letters) = before, run
    return file, (earlier[1 - n:] if file == file_before and n > 1 else b"") + letters


def summed(counts: "RDD[Tuple[Any, int]]") -> "RDD[Tuple[Any, int]]":
    reducers = min(counts.getNumPartitions(), counts.context.defaultParallelism)
    return counts.reduceByKey(add, reducers)


def partition_tally(runs: Iterable[Run], n: int) -> Iterator[Tuple[Optional[bytes], Any]]:
    """The counts of a partition's own n-grams; then, under None, its first and last initials."""
    head = tail = NO_RUN

    def overlapping() -> Iterator[bytes]:
        nonlocal head, tail
        for run in filter(itemgetter(1), runs):
            file, letters = tail = continued(tail, run, n)
            if head == NO_RUN or (head[0] == file and len(head[1]) < n - 1):
                head = file, letters[:n - 1]
            yield letters

    yield from ngram_tally(overlapping(), n)
    yield None, (head, (tail[0], tail[1][-n:]))


def ngram_counts(blocks: "RDD[Block]", n: int) -> "RDD[Tuple[bytes, int]]":
    runs = blocks.map(lambda block: (block[0], initials(utf8_text(block))))
    tallies = runs.mapPartitions(partial(partition_tally, n=n)).persist(StorageLevel.DISK_ONLY)
    seams, before = [], NO_RUN  # a seam: the initials on both sides of a partition's start
    for head, tail in tallies.filter(lambda item: item[0] is None).values().collect():
        seams.append(continued(before, head, n)[1])
        before = before if tail == NO_RUN else continued(before, tail, n)

    def completed(index: int, part: Iterable[Any]) -> Iterator[Tuple[bytes, int]]:
        counts = chain(part, tally([ngrams(seams[index], n)]))
        return ((ngram, count) for ngram, count in counts if ngram and b"?" not in ngram)

    return summed(tallies.mapPartitionsWithIndex(completed))


def frequencies(counts: "RDD[Tuple[bytes, int]]", theta: Decimal) -> "RDD[Tuple[bytes, str]]":
    """Each n-gram's share among those with its first initial, if that is at least theta."""
    def add_up(part: Iterable[Tuple[bytes, int]]) -> Iterator["Counter[int]"]:
        totals: "Counter[int]" = Counter()
        for ngram, count in part:
            totals[ngram[0]] += count
        yield totals

    totals = counts.mapPartitions(add_up).reduce(add)

    def share(item: Tuple[bytes, int]) -> Iterator[Tuple[bytes, str]]:
        ngram, count = item
        if theta <= Fraction(count, totals[ngram[0]]):
            yield ngram, f"{count / totals[ngram[0]]:.8f}".rstrip("0").rstrip(".")

    return counts.flatMap(share)


def result_lines(blocks: "RDD[Block]", job: str, n: int, theta: Decimal) -> Iterable[str]:
    if job == "wordcount":
        counts = summed(blocks.map(utf8_text).map(words).mapPartitions(tally))
        return (f"{word.decode()}\t{count}\n" for word, count in in_order(counts))
    if job == "lengths":
        counts = summed(blocks.map(utf8_text).map(word_lengths).mapPartitions(tally))
        return (f"{length} {count}\n" for length, count in in_order(counts))
    counts = ngram_counts(blocks, n)
    rows = in_order(frequencies(counts, theta) if job == "rf" else counts)
    return (f"{' '.join(ngram.decode())} {value}\n" for ngram, value in rows)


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


def utf8_text(block: Block) -> bytes:
    file, _, data = block
    try:
        data.decode("utf-8")
    except UnicodeDecodeError as error:
        raise bad_record(file, NOT_UTF8, data[max(error.start - 20, 0):]) from error
    return data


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


def in_order(rows: "RDD[Any]") -> Iterable[Any]:
    """The rows, sorted: a few on the driver, many by Spark and then fetched piece by piece."""
    share = MAX_HELD // rows.getNumPartitions()
    heads = rows.mapPartitions(lambda part: [list(islice(part, share + 1))]).collect()
    if all(len(head) <= share for head in heads):
        return sorted(chain.from_iterable(heads))
    pieces = rows.persist(StorageLevel.DISK_ONLY).count() // MAX_HELD + 1
    return in_turn(rows.sortBy(lambda row: row, numPartitions=pieces))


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
    takes = {"wordcount": [], "lengths": [], "count": ["N"], "rf": ["N", "THETA"]}
    parser = Parser()
    parser.add_argument("job", metavar="JOB", choices=list(takes), help=", ".join(takes))
    parser.add_argument("input", metavar="INPUT", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets part-r-00000 and _SUCCESS")
    parser.add_argument("n", metavar="N", nargs="?", type=between(int, 1, MAX_N),
                        help=f"for count and rf: words in a sequence, 1 to {MAX_N}")
    parser.add_argument("theta", metavar="THETA", nargs="?", type=between(Decimal, 0, 1),
                        help="for rf: the least frequency to keep, 0 to 1")
    args = parser.parse_args(argv)
    if (args.n is not None) + (args.theta is not None) != len(takes[args.job]):
        parser.error(" ".join([args.job, "takes INPUT OUTPUT_DIR", *takes[args.job]]))
    return args


def main(sc: SparkContext, args: argparse.Namespace) -> None:
    outputs = [os.path.join(args.output, name) for name in ("_SUCCESS", "part-r-00000")]
    blocks = read_blocks(sc, args.input, outputs)
    with output_file(sc, outputs[0]), output_file(sc, outputs[1]) as file:
        file.writelines(result_lines(blocks, args.job, args.n, args.theta))


if __name__ == "__main__":
    arguments = parse_args(sys.argv[1:])
    run(lambda: main(batch_context(), arguments))
