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
from itertools import islice
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Tuple

from pyspark import RDD, SparkConf, SparkContext

LINES_PER_BATCH = 1000  # one long text is split much faster than many short ones


def words(text: bytes) -> List[bytes]:
    r"""Split text into words, as Java's StringTokenizer does. Unlike bytes.split(), not at \v.

    >>> words(b"his coffee,\tas")
    [b'his', b'coffee,', b'as']
    """
    return re.findall(rb"[^ \t\n\r\f]+", text) if b"\v" in text else text.split()


def chunks(items: Iterable[Any], size: int) -> Iterator[List[Any]]:
    """Split items into lists of this size. The last may be shorter.

    >>> list(chunks("abc", 2))
    [['a', 'b'], ['c']]
    """
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def word_counts(lines: "RDD[str]", damage: Any) -> "RDD[Tuple[str, int]]":
    """Count each partition's words. The accumulator `damage` counts text that is not UTF-8."""
    def count(part: Iterable[str]) -> Iterator[Tuple[str, int]]:
        counts: "Counter[bytes]" = Counter()
        for batch in chunks(part, LINES_PER_BATCH):
            text = " ".join(batch)
            damage.add(int(is_damaged(text)))
            counts.update(words(text.encode()))
        return ((word.decode(), times) for word, times in counts.items())

    return lines.mapPartitions(count)


def add_pairs(one: Tuple[int, int], other: Tuple[int, int]) -> Tuple[int, int]:
    """Add two pairs of counts, place by place."""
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
    stop_text = require_utf8(" ".join(read_lines(sc, stop_files).collect()), args.stopwords)
    stop = {word.decode() for word in words(stop_text.encode())}

    damage = sc.accumulator(0)
    # Each file is at least one partition, so coalesce lets small files share a task.
    texts = [read_lines(sc, files).coalesce(task_count(sc, files)) for files in (first, second)]
    in_first, in_second = (word_counts(lines, damage) for lines in texts)
    counts = counts_side_by_side(in_first, in_second, task_count(sc, {**first, **second}))
    counts = counts.filter(lambda pair: pair[0] not in stop and len(pair[0]) >= args.min_length)
    best = top_words(counts, args.top)

    if damage.value:
        lowest_score = best[-1][1] if len(best) == args.top else 1
        for word in find_harmful_damage(counts, lowest_score):
            raise_for_damaged_word(sc, word, {**first, **second})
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

# ---- Text that is not UTF-8 ----


def is_damaged(text: str) -> bool:
    """Return whether text has a NUL, as UTF-16 does, or U+FFFD, Spark's mark for a bad byte."""
    return "\0" in text or "\ufffd" in text


def find_harmful_damage(counts: "RDD[Any]", lowest_score: int) -> List[str]:
    """Return a list of at most one mis-encoded word that could change the top words."""
    # With accents masked, a word and its copies in Latin-1 share a key.
    masked = counts.map(lambda pair: (re.sub("[^\0-\x7f]+", "\ufffd", pair[0]), pair[1]))
    totals = masked.reduceByKey(add_pairs).mapValues(min)
    candidates = set(totals.filter(lambda pair: pair[1] >= lowest_score).keys().collect())

    def is_harmful(pair: Any) -> bool:
        word, both = pair
        could_be_a_candidate = re.sub("\ufffd+", "\ufffd", word) in candidates
        return "\0" in word or could_be_a_candidate or max(both) >= lowest_score

    return counts.filter(lambda pair: is_damaged(pair[0]) and is_harmful(pair)).keys().take(1)


def raise_for_damaged_word(sc: SparkContext, word: str, files: "Files") -> None:
    """Raise BadInput with the name of the first file that has this damaged word."""
    for name, size in files.items():
        if not read_lines(sc, {name: size}).filter(lambda line: word in line).isEmpty():
            require_utf8(word, name)


# ---- Spark and files: the same in each batch script, since each must run alone ----

Files = Dict[str, int]  # each file's full name, and its size in bytes
BYTES_PER_TASK, BYTES_PER_SPLIT = 128 * 2**20, 32 * 2**20  # Hadoop's blocks, on HDFS and locally
NOT_DATA = re.compile(r"[._].*|~\$.*|Thumbs\.db|desktop\.ini|.*Zone\.Identifier", re.IGNORECASE)
BZIP2_BLOCK, BZIP2_END = 0x314159265359, 0x177245385090  # the format's two markers


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def require_utf8(text: str, source: str) -> str:
    """Return text. Raise BadInput if it has a NUL or U+FFFD, Spark's mark for a bad byte."""
    if "\ufffd" in text or "\0" in text:
        hint = "unpack it, or convert it with iconv"
        raise BadInput(f"{source} is not UTF-8 text; {hint}: {text[:40]!a}")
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
    """Escape the characters that Hadoop would take for a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", name)


def is_data(path: str) -> bool:
    """Return False for hidden files, markers such as _SUCCESS, and Windows's side files."""
    return not NOT_DATA.fullmatch(os.path.basename(path))


def local_files(path: str) -> Iterator[Tuple[str, int]]:
    """Yield the name and size of each data file at or below a path. Hadoop would miss some."""
    if re.search("[\udc80-\udcff]", path):  # how Python keeps a name that it cannot decode
        raise BadInput(f"{path!a} cannot be decoded in this locale; set LC_ALL=C.UTF-8")
    if os.path.isdir(path):
        for name in filter(is_data, os.listdir(path)):
            yield from local_files(os.path.join(path, name))
    elif os.path.isfile(path) and is_data(path):
        yield path, os.path.getsize(path)
    else:
        raise BadInput(f"{path}: Spark cannot read a pipe, a broken link or a name like _a or .a")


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
    fs, start = hadoop_path(sc, to_uri(source))[0], source
    while not (os.path.lexists(start) or fs.exists(hadoop_path(sc, to_uri(start) + "/")[1])):
        start = os.path.dirname(start)
    pattern = source[len(start):]
    if os.path.isabs(source) and "{" not in pattern:  # Python's glob has no {a,b}
        names = glob.glob(glob.escape(start) + pattern.replace("[^", "[!"), recursive=True)
        names = [name for name in names if is_data(name) or not pattern]
        return dict(file for name in names for file in local_files(name))
    if "**" in pattern:
        raise BadInput(f"{source}: Hadoop's globs have no **; give the folder instead")
    if not pattern:
        return dict(hadoop_files(fs, fs.listStatus(hadoop_path(sc, source)[1])))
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
    """Return enough tasks for the size of these files, rounded up to a multiple of the cores.

    The cores alone would not do. On a cluster, Spark counts 2 until its executors have started.
    """
    text_bytes = sum(size * (4 if name.endswith((".gz", ".bz2")) else 1)
                     for name, size in files.items())
    rounds = math.ceil(text_bytes / BYTES_PER_TASK / sc.defaultParallelism)
    return max(rounds, 1) * sc.defaultParallelism


def read_lines(sc: SparkContext, files: Files, use_unicode: bool = True) -> "RDD[Any]":
    """Return the lines of these files. To textFile, a bare comma would start the next name."""
    uris = [escape_glob(to_uri(name)).replace(",", r"{\,}") for name in files]
    tasks = task_count(sc, files)
    splits_per_task = math.ceil(sum(files.values()) / tasks / BYTES_PER_SPLIT)  # the same for all
    return sc.textFile(",".join(uris), tasks * splits_per_task, use_unicode)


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
    hidden = hadoop_path(sc, f"{os.path.dirname(uri)}/{draft.parent.name}")[1]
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
        for path, draft in drafts.items():
            if local_folder:
                replace_locally(draft, full_name(sc, path))
            else:
                replace_at_uri(sc, draft, full_name(sc, path))
    more = len([path for path in files if path != first and not path.endswith("_SUCCESS")])
    others = f" and {more} more files beside it" if more else ""
    sys.stdout.buffer.write(b"\n".join([*head, os.fsencode(f"Wrote {first}{others}\n")]))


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
