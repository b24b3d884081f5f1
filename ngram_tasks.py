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
import shutil
import socket
import string
import sys
import tempfile
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from contextlib import suppress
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
            require_utf8(text.decode(errors="replace"), piece[0])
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
        require_utf8(text[max(error.start - 20, 0):].decode(errors="replace"), file)
    return text


# ---- Spark and files: the same in each batch script, since each must run alone ----

Files = Dict[str, int]  # each file's full name, and its size in bytes
NOT_DATA = re.compile(r"[._].*|~\$.*|Thumbs\.db|desktop\.ini|.*Zone\.Identifier", re.IGNORECASE)
BZIP2_BLOCK, BZIP2_END = 0x314159265359, 0x177245385090  # the format's two markers


class BadInput(Exception):
    """A user's mistake, reported in one line."""


def require_utf8(text: str, source: str) -> str:
    """Return text, unless it has a NUL, as UTF-16 does, or U+FFFD, Spark's mark for a bad byte."""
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


def locate(sc: Any, path: str) -> Tuple[Any, Any]:
    """Return Hadoop's FileSystem and Path objects for a path."""
    where = sc._jvm.org.apache.hadoop.fs.Path(path if re.match(r"/|\w+:/", path) else "./" + path)
    fs = where.getFileSystem(sc._jsc.hadoopConfiguration())
    return fs, fs.makeQualified(where)


def full_name(sc: SparkContext, path: str) -> str:
    """Return the absolute path of a local file, or the URI of any other."""
    uri = locate(sc, path)[1].toString()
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
    """Yield the name and size of each file at or below a path. Hadoop would miss some."""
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
    """Yield the name and size of each file at or below the entries of a Hadoop listing."""
    for status in statuses:
        name = re.sub("^file:", "", status.getPath().toString())
        if is_data(name) and status.isDirectory():
            yield from hadoop_files(fs, fs.listStatus(status.getPath()))
        elif is_data(name):
            yield name, status.getLen()


def find_files(sc: SparkContext, source: str) -> Files:
    """Return the files of a full name or glob. The part of it that exists is never a pattern."""
    fs, start = locate(sc, to_uri(source))[0], source
    while not (os.path.lexists(start) or fs.exists(locate(sc, to_uri(start) + "/")[1])):
        start = os.path.dirname(start)
    pattern = source[len(start):]
    if os.path.isabs(source) and "{" not in pattern:  # Python's glob has no {a,b}
        names = glob.glob(glob.escape(start) + pattern.replace("[^", "[!"), recursive=True)
        names = [name for name in names if is_data(name) or not pattern]
        return dict(file for name in names for file in local_files(name))
    if "**" in pattern:
        raise BadInput(f"{source}: Hadoop's globs have no **; give the folder instead")
    if not pattern:
        return dict(hadoop_files(fs, fs.listStatus(locate(sc, source)[1])))
    matches = fs.globStatus(locate(sc, to_uri(escape_glob(start) + pattern))[1])
    return dict(hadoop_files(fs, matches or []))


def is_whole_bzip2(sc: Any, name: str, size: int) -> bool:
    """Return whether a file starts and ends as bzip2 does. Hadoop would skip what is missing."""
    fs, where = locate(sc, to_uri(name))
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


def read_lines(sc: SparkContext, files: Files) -> "RDD[str]":
    """Return the lines of these files. To textFile, a bare comma would start the next name."""
    uris = [escape_glob(to_uri(name)).replace(",", r"{\,}") for name in files]
    return sc.textFile(",".join(uris), sc.defaultParallelism)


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
    fs, target = locate(sc, uri)
    hidden = locate(sc, f"{os.path.dirname(uri)}/{draft.parent.name}")[1]
    upload, exists = fs.create(hidden), fs.exists(target)
    if exists:
        fs.setPermission(hidden, fs.getFileStatus(target).getPermission())
    content = sc._jvm.java.io.FileInputStream(str(draft))
    sc._jvm.org.apache.hadoop.io.IOUtils.copyBytes(content, upload, fs.getConf())
    if (exists and not fs.delete(target, False)) or not fs.rename(hidden, target):
        raise OSError(f"could not rename {hidden} to {uri}")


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
            fs, target = locate(sc, path)
            is_folder = path.endswith("/") or fs.isDirectory(target)
            if is_folder or (os.path.exists(path) and not os.path.isfile(path)):
                raise BadInput(f"{path} is not a regular file")
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.writelines(files[path])
        with drafts[first].open("rb") as result:
            head = [line.rstrip()[:100] for line in islice(result, 10)]
        for path, draft in drafts.items():
            if local_folder:
                replace_locally(draft, full_name(sc, path))
            else:
                replace_at_uri(sc, draft, full_name(sc, path))
    others = f" and {len(files) - 1} more beside it" if len(files) > 1 else ""
    sys.stdout.buffer.write(b"\n".join([*head, os.fsencode(f"Wrote {first}{others}\n")]))


def describe(error: Exception) -> str:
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
    """Run the job. A user's trouble takes one line, and a bug keeps its traceback."""
    try:
        job()
    except Exception as error:
        if not describe(error):
            raise
        sys.exit(f"{os.path.basename(__file__)}: error: {describe(error)}")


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
    sc = create_context()
    part, success = (os.path.join(args.output, name) for name in ("part-r-00000", "_SUCCESS"))
    blocks = read_blocks(read_lines(sc, input_files(sc, args.input, [part, success])))
    write_files(sc, {part: result_lines(blocks, args.job, args.n, args.theta), success: []})


if __name__ == "__main__":
    run(main)
