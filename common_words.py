#!/usr/bin/env python3
"""The top words that two texts have in common.

    spark-submit common_words.py data/text/harbour.txt data/text/orchard.txt \\
        data/text/stopwords.txt out/common_words

A word in both texts scores the smaller of its two counts; stop words do not score.
OUTPUT_DIR/part-r-00000 gets the top scores as COUNT<tab>WORD.
"""

import argparse
import glob
import logging
import os
import re
import shutil
import signal
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, closing, suppress
from itertools import islice
from operator import add
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext

NOT_TEXT = ("not UTF-8 text; unpack it if it is an archive or a workbook, or else convert it with "
            "iconv -f cp1252 (or utf-16) -t utf-8")

Piece = Tuple[str, int, int]  # a file's name, and the start and length of a part of it, in bytes
Counts = Tuple[int, int]  # a word's count in the first text, and in the second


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


def word_counts(lines: "RDD[str]", path: str) -> "RDD[Tuple[str, int]]":
    def words_of(text: str) -> List[bytes]:
        if "\0" in text:  # UTF-16, or an archive
            raise BadInput(f"{path}: {NOT_TEXT}")
        return words(text.encode())

    cores = lines.context.defaultParallelism
    return (
        lines.coalesce(2 * cores)  # or every small file would be a task of its own
        .mapPartitions(lambda part: tally(map(words_of, joined(part))))
        .map(lambda pair: (pair[0].decode(), pair[1]))
        .reduceByKey(add, cores)
    )


def side_by_side(first: "RDD[Any]", second: "RDD[Any]") -> "RDD[Tuple[str, Counts]]":
    both = first.fullOuterJoin(second, first.getNumPartitions())
    return both.mapValues(lambda counts: (counts[0] or 0, counts[1] or 0))


def top_words(
    counts: "RDD[Tuple[str, Counts]]", stop: Set[str], top: int, min_length: int
) -> List[Tuple[str, int]]:
    """The best (word, score) pairs, by score and then by word."""
    return (
        counts.mapValues(min)
        .filter(lambda pair: pair[1] > 0 and pair[0] not in stop and len(pair[0]) >= min_length)
        .takeOrdered(top, key=lambda pair: (-pair[1], pair[0]))
    )


# ---- Bytes that are not UTF-8 ----


def outline(word: str) -> str:
    r"""What is left of a word in any encoding. textFile turns each bad byte into U+FFFD.

    >>> outline("caf\xe9"), outline("caf\ufffd")
    ('caf?', 'caf?')
    """
    return re.sub(r"[^\0-\x7f]+", "?", word)


def doubtful(counts: "RDD[Tuple[str, Counts]]", least: int) -> List[Tuple[str, Counts]]:
    """Damaged words that would score at least this much, were they one with their look-alikes."""
    def damaged(alike: Iterable[Tuple[str, Counts]]) -> List[Tuple[str, Counts]]:
        best = min(sum(pair[side] for _, pair in alike) for side in (0, 1))
        return [(word, pair) for word, pair in alike if "\ufffd" in word and best >= least]

    accented = counts.filter(lambda item: outline(item[0]) != item[0])
    return accented.groupBy(lambda item: outline(item[0])).values().flatMap(damaged).collect()


def refuse_damage(
    args: argparse.Namespace, counts: "RDD[Any]", stop: Set[str], best: List[Tuple[str, int]]
) -> None:
    """A damaged word is an error only if it could change the top list."""
    outlines = {outline(word) for word, _ in best}
    if any("\0" in word or ("\ufffd" in word and outline(word) in outlines) for word in stop):
        raise BadInput(f"{args.stopwords}: {NOT_TEXT}")
    words_in_doubt = doubtful(counts, best[-1][1] if len(best) == args.top else 1)
    if words_in_doubt:
        word, (in_first, _) = min(words_in_doubt)
        raise BadInput(f"{args.input1 if in_first else args.input2}: {NOT_TEXT}: {word[:80]!r}")


# ---- Spark and files ----


class BadInput(Exception):
    """A user's mistake, reported in one line."""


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
    parser.add_argument("input1", metavar="INPUT1", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("input2", metavar="INPUT2", help="the other text")
    parser.add_argument("stopwords", metavar="STOPWORDS", help="words to leave out")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets part-r-00000 and _SUCCESS")
    parser.add_argument("--top", type=between(int, 1, 10**9), default=20,
                        help="how many words to write (default: 20)")
    parser.add_argument("--min-length", type=between(int, 0, 10**9), default=1,
                        help="leave out words of fewer characters (default: 1)")
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    sc = spark_context(spark_conf())
    part, success = (os.path.join(args.output, name) for name in ("part-r-00000", "_SUCCESS"))
    first, second, stop_lines = (read_lines(sc, path, [part, success])
                                 for path in (args.input1, args.input2, args.stopwords))
    check_outputs(sc, [part, success])

    stop = {word.decode() for word in words(" ".join(stop_lines.collect()).encode())}
    counts = side_by_side(word_counts(first, args.input1), word_counts(second, args.input2))
    best = top_words(counts.cache(), stop, args.top, args.min_length)
    refuse_damage(args, counts, stop, best)
    write_files(sc, {part: (f"{score}\t{word}\n" for word, score in best), success: []})


if __name__ == "__main__":
    sys.exit(run(main))
