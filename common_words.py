#!/usr/bin/env python3
"""The top words that two texts have in common.

    spark-submit common_words.py data/text/harbour.txt data/text/orchard.txt \\
        data/text/stopwords.txt out/common_words

A word in both texts scores the smaller of its two counts; stop words do not score. Each partition
counts its own words, and one shuffle brings a word's counts from all three inputs together.
OUTPUT_DIR/part-r-00000 gets the top scores as COUNT<tab>WORD.
"""

import argparse
import bz2
import gzip
import io
import logging
import os
import re
import signal
import sys
import tempfile
import zlib
from codecs import BOM_UTF8
from collections import Counter
from contextlib import closing, contextmanager, suppress
from glob import iglob
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, Any, Callable, Dict, Iterable, Iterator, List, NoReturn, Optional, Tuple

from pyspark import RDD, SparkConf, SparkContext

MAX_HELD = 500_000  # entries that one process holds before it hands them on to Spark
RECORD_END = re.compile(rb"[ \t\n\r\f]")  # a block may end after any word
TOO_LONG = "a word is longer than 128 MiB"

Block = Tuple[str, bool, bytes]  # a file's name, whether this is its start, some whole records


def words(text: bytes) -> List[bytes]:
    """bytes.split() is the fast way, but it also splits at a vertical tab."""
    return re.findall(rb"[^ \t\n\r\f]+", text) if b"\v" in text else text.split()


def tally(batches: Iterable[Iterable[Any]]) -> Iterator[Tuple[Any, int]]:
    """In-mapper combining: count a partition in C, and start afresh when the table is large."""
    counts: "Counter[Any]" = Counter()
    for batch in batches:
        counts.update(batch)
        if len(counts) > MAX_HELD:
            yield from counts.items()
            counts = Counter()
    yield from counts.items()


def common_words(
    first: "RDD[bytes]", second: "RDD[bytes]", stop: "RDD[bytes]", top: int, min_length: int
) -> List[Tuple[int, str]]:
    """The best (score, word) pairs, by score and then by word."""
    def scored(item: Tuple[bytes, Any]) -> Iterator[Tuple[int, str]]:
        word, (in_first, in_second, in_stop) = item
        if in_first and in_second and not in_stop and len(word.decode()) >= min_length:
            yield -min(sum(in_first), sum(in_second)), word.decode()

    counts = [text.map(words).mapPartitions(tally) for text in (first, second, stop)]
    best = counts[0].groupWith(counts[1], counts[2]).flatMap(scored).takeOrdered(top)
    return [(-score, word) for score, word in best]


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
    parser.add_argument("input1", metavar="INPUT1", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("input2", metavar="INPUT2", help="the other text")
    parser.add_argument("stopwords", metavar="STOPWORDS", help="words to leave out")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets part-r-00000 and _SUCCESS")
    parser.add_argument("--top", type=between(int, 1, 10**9), default=20,
                        help="how many words to write (default: 20)")
    parser.add_argument("--min-length", type=between(int, 0, 10**9), default=1,
                        help="leave out words of fewer characters (default: 1)")
    return parser.parse_args(argv)


def main(sc: SparkContext, args: argparse.Namespace) -> None:
    outputs = [os.path.join(args.output, name) for name in ("_SUCCESS", "part-r-00000")]
    first, second, stop = (read_blocks(sc, path, outputs).map(utf8_text)
                           for path in (args.input1, args.input2, args.stopwords))
    with output_file(sc, outputs[0]), output_file(sc, outputs[1]) as file:
        for score, word in common_words(first, second, stop, args.top, args.min_length):
            file.write(f"{score}\t{word}\n")


if __name__ == "__main__":
    arguments = parse_args(sys.argv[1:])
    run(lambda: main(batch_context(), arguments))
