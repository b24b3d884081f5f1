#!/usr/bin/env python3
"""The top words that two texts have in common.

    spark-submit common_words.py data/text/harbour.txt data/text/orchard.txt \\
        data/text/stopwords.txt out/common_words

A word in both texts scores the smaller of its two counts; stop words do not score.
OUTPUT_DIR/part-r-00000 gets the top scores as COUNT<tab>WORD.
"""

import argparse
import glob
import math
import os
import re
import shutil
import socket
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext


def words(text: bytes) -> List[bytes]:
    r"""Split text into words, as Java's StringTokenizer does. Unlike bytes.split(), not at \v.

    >>> words(b"his coffee,\tas")
    [b'his', b'coffee,', b'as']
    """
    return re.findall(rb"[^ \t\n\r\f]+", text) if b"\v" in text else text.split()


def word_counts(texts: "RDD[bytes]") -> "RDD[Tuple[str, int]]":
    """Count each partition's words, so that little is left to shuffle."""
    def count(part: Iterable[bytes]) -> Iterator[Tuple[str, int]]:
        counts = Counter(chain.from_iterable(map(words, part)))
        return ((word.decode(), times) for word, times in counts.items())

    return texts.mapPartitions(count)


def add_pairs(one: Tuple[int, int], other: Tuple[int, int]) -> Tuple[int, int]:
    return one[0] + other[0], one[1] + other[1]


def counts_side_by_side(first: "RDD[Any]", second: "RDD[Any]", tasks: int) -> "RDD[Any]":
    """Add up each word's counts, to give (word, (count in first, count in second))."""
    in_first = first.mapValues(lambda count: (count, 0))
    in_second = second.mapValues(lambda count: (0, count))
    return in_first.union(in_second).reduceByKey(add_pairs, tasks)


def rank(pair: Tuple[Any, Any]) -> Tuple[Any, Any]:
    """Return a sort key for (name, count) that puts the highest count first, and ties by name.

    >>> sorted([("rain", 1), ("tea", 2), ("art", 1)], key=rank)
    [('tea', 2), ('art', 1), ('rain', 1)]
    """
    name, count = pair
    return -count, name


def top_words(counts: "RDD[Any]", top: int) -> List[Tuple[str, int]]:
    """Return the best (word, score) pairs. A word's score is the smaller of its two counts."""
    scores = counts.mapValues(min).filter(lambda pair: pair[1] > 0)
    return scores.takeOrdered(top, key=rank)


# ---- The command ----


def main() -> None:
    args = parse_args()
    sc = create_context()
    part, success = (os.path.join(args.output, name) for name in ("part-r-00000", "_SUCCESS"))
    first, second, stop_files = (input_files(sc, path, [part, success])
                                 for path in (args.input1, args.input2, args.stopwords))
    both, damage = {**first, **second}, sc.accumulator(0)
    stop = read_stop_words(sc, stop_files, args.stopwords)

    in_first, in_second = (word_counts(read_texts(sc, files, damage)) for files in (first, second))
    counts = counts_side_by_side(in_first, in_second, task_count(sc, both))
    counts = counts.filter(lambda pair: pair[0] not in stop and len(pair[0]) >= args.min_length)
    best = top_words(counts, args.top)

    if damage.value:
        raise_if_damage_matters(counts, best[-1][1] if len(best) == args.top else 1, both)
    write_files(sc, {part: [f"{score}\t{word}\n" for word, score in best], success: []})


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


# ==== You may stop reading here. The rest reads the input and writes the output. ====

LINES_PER_TEXT = 1000  # one long text is split much faster than many short ones


def is_damaged(text: str) -> bool:
    """Return whether text has a NUL, as UTF-16 does, or U+FFFD, Spark's mark for a bad byte."""
    return "\0" in text or "\ufffd" in text


def read_stop_words(sc: SparkContext, files: "Files", source: str) -> Set[str]:
    """Return the words of these files. Any damage is an error."""
    text = require_utf8(" ".join(read_lines(sc, files).collect()), source)
    return {word.decode() for word in words(text.encode())}


def read_texts(sc: SparkContext, files: "Files", damage: Any) -> "RDD[bytes]":
    """Return texts of many lines each. The accumulator `damage` counts the damaged ones."""
    def join_lines(lines: Iterable[bytes]) -> Iterator[bytes]:
        rest = iter(lines)
        for first in rest:
            text = b" ".join([first, *islice(rest, LINES_PER_TEXT)])
            damage.add(int(is_damaged(text.decode())))
            yield text

    # Each file is at least one partition, so coalesce lets small files share a task.
    lines = read_lines(sc, files, use_unicode=False).coalesce(task_count(sc, files))
    return lines.mapPartitions(join_lines)


def raise_if_damage_matters(counts: "RDD[Any]", lowest_score: int, files: "Files") -> None:
    """Raise BadInput, naming the file, if a mis-encoded word could change the top words."""
    # With accents masked, a word and its copies in Latin-1 share a key.
    masked = counts.map(lambda pair: (re.sub("[^\0-\x7f]+", "\ufffd", pair[0]), pair[1]))
    totals = masked.reduceByKey(add_pairs).mapValues(min)
    candidates = set(totals.filter(lambda pair: pair[1] >= lowest_score).keys().collect())

    def is_harmful(pair: Any) -> bool:
        word, both = pair
        could_be_a_candidate = re.sub("\ufffd+", "\ufffd", word) in candidates
        return "\0" in word or could_be_a_candidate or max(both) >= lowest_score

    harmful = counts.filter(lambda pair: is_damaged(pair[0]) and is_harmful(pair)).keys().take(1)
    for name, size in files.items() if harmful else []:
        if read_lines(counts.context, {name: size}).filter(lambda line: harmful[0] in line).take(1):
            require_utf8(harmful[0], name)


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
