#!/usr/bin/env python3
"""The top words that two texts have in common.

    spark-submit common_words.py data/text/harbour.txt data/text/orchard.txt \\
        data/text/stopwords.txt out/common_words

A word in both texts scores the smaller of its two counts; stop words do not score.
OUTPUT_DIR/part-r-00000 gets the top scores as COUNT<tab>WORD.
"""

import argparse
import glob
import os
import re
import sys
import tempfile
from collections import Counter
from itertools import islice
from operator import add
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext

LINES_AT_ONCE = 1000  # one long text is split much faster than many short ones


def words(text: bytes) -> List[bytes]:
    r"""Split as Java's StringTokenizer does. bytes.split() is faster, but also splits at \v.

    >>> words(b"his coffee,\tas")
    [b'his', b'coffee,', b'as']
    """
    return re.findall(rb"[^ \t\n\r\f]+", text) if b"\v" in text else text.split()


def chunks(items: Iterable[Any], size: int) -> Iterator[List[Any]]:
    """
    >>> list(chunks("abc", 2))
    [['a', 'b'], ['c']]
    """
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def word_counts(lines: "RDD[str]") -> "RDD[Tuple[str, int]]":
    """Each partition counts its own words first, so that little is left to shuffle."""
    def count(part: Iterable[str]) -> Iterator[Tuple[str, int]]:
        counts: "Counter[bytes]" = Counter()
        for some in chunks(part, LINES_AT_ONCE):
            counts.update(words(" ".join(some).encode()))
        return ((word.decode(), times) for word, times in counts.items())

    cores = lines.context.defaultParallelism
    return lines.coalesce(2 * cores).mapPartitions(count).reduceByKey(add, cores)


def score(word: str, in_first: int, in_second: int) -> int:
    """A damaged word might be any word of the other text, so it gets the most that it could."""
    return max(in_first, in_second) if re.search("[\0\ufffd]", word) else min(in_first, in_second)


def common_words(
    first: "RDD[str]", second: "RDD[str]", stop: Set[str], top: int, min_length: int
) -> List[Tuple[str, int]]:
    """The best (word, score) pairs, by score and then by word."""
    return (
        word_counts(first).cogroup(word_counts(second), first.context.defaultParallelism)
        .map(lambda pair: (pair[0], score(pair[0], *map(sum, pair[1]))))
        .filter(lambda pair: pair[1] > 0 and pair[0] not in stop and len(pair[0]) >= min_length)
        .takeOrdered(top, key=lambda pair: (-pair[1], pair[0]))
    )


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
    parser.add_argument("input1", metavar="INPUT1", help="a file, folder, glob or Hadoop URI")
    parser.add_argument("input2", metavar="INPUT2", help="the other text")
    parser.add_argument("stopwords", metavar="STOPWORDS", help="words to leave out")
    parser.add_argument("output", metavar="OUTPUT_DIR", help="gets part-r-00000 and _SUCCESS")
    parser.add_argument("--top", type=int, default=20, help="how many words (default: 20)")
    parser.add_argument("--min-length", type=int, default=1, help="in characters (default: 1)")
    args = parser.parse_args()
    if args.top < 1:
        parser.error("--top must be at least 1")
    return args


def main() -> None:
    args = parse_args()
    sc = spark_context()
    part, success = (os.path.join(args.output, name) for name in ("part-r-00000", "_SUCCESS"))
    first, second, stop_lines = (read_lines(sc, input_files(sc, path, [part, success]))
                                 for path in (args.input1, args.input2, args.stopwords))
    stop_text = clean(" ".join(stop_lines.collect()), args.stopwords)
    stop = {word.decode() for word in words(stop_text.encode())}
    best = common_words(first, second, stop, args.top, args.min_length)
    texts = f"{args.input1} or {args.input2}"
    write_files(sc, {part: [f"{points}\t{clean(word, texts)}\n" for word, points in best],
                     success: []})


if __name__ == "__main__":
    run(main)
