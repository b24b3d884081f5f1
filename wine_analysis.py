#!/usr/bin/env python3
"""Wine sales, and the wines most often bought together.

    spark-submit wine_analysis.py data/wine.csv out/wine
    spark-submit wine_analysis.py --input data/wine.csv --output out/malbec.csv \\
        --variety Malbec --dollars_sold

The first form writes bottles and dollars by wine and by winery, in all and for each variety, and
each wine's best partners. The second, the course template's, writes one of those files. The CSV
is parsed once. One shuffle feeds every total; two more gather transactions, then partners.
"""

import argparse
import bz2
import csv
import gzip
import io
import logging
import os
import re
import signal
import sys
import tempfile
import unicodedata
import zlib
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from functools import lru_cache, partial
from glob import iglob
from itertools import chain, filterfalse, islice
from operator import iadd
from pathlib import Path
from typing import IO, Any, Callable, Dict, Iterable, Iterator, List, NoReturn, Optional, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel

VARIETIES = ("Chardonnay", "Malbec", "Pinot Noir", "Riesling", "Sauvignon Blanc", "Zinfandel")
TOTALS = ("bottles_sold", "dollars_sold", "winery_bottles_sold", "winery_dollars_sold")
TOGETHER = "most_purchased_together"
ALL = ""  # in place of a variety
MAX_BASKET = 2000  # different wines in one transaction, whose pairs grow as the square
MAX_HELD = 500_000  # entries that one process holds before it hands them on to Spark
RECORD_END = re.compile(rb"[\r\n]")
TOO_LONG = "a line is longer than 128 MiB"

Block = Tuple[str, bool, bytes]  # a file's name, whether this is its start, some whole records
Sale = Tuple[int, str, str, str, str]  # wine, winery, variety, and price and quantity as decimals
Purchases = Tuple[List[str], List[Sale]]  # each row's transaction, and each row's sale
Line = Tuple[Tuple[str, str], str]  # (analysis, variety), and a line of its file


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def amount_text(amount: Fraction) -> str:
    """An exact amount: whole, or with at least two decimals."""
    whole, rest = divmod(amount, 1)
    decimals = str(int(rest * 10**40)).zfill(40).rstrip("0")
    return f"{whole}.{decimals.ljust(2, '0')}" if rest else str(whole)


def as_text(name: str) -> str:
    """A name that a spreadsheet will not take for a formula."""
    return "'" + name if re.match('"*[=+@-]', name) else name


def tally(batches: Iterable[Iterable[Any]]) -> Iterator[Tuple[Any, int]]:
    """In-mapper combining: count a partition in C, and start afresh when the table is large."""
    counts: "Counter[Any]" = Counter()
    for batch in batches:
        counts.update(batch)
        if len(counts) > MAX_HELD:
            yield from counts.items()
            counts = Counter()
    yield from counts.items()


def total_lines(purchases: "RDD[Purchases]", varieties: Set[str], reducers: int) -> Iterator[Line]:
    """The lines of every total, ranked within each."""
    def amounts(item: Tuple[Sale, int]) -> Iterator[Tuple[Any, Any]]:
        (wine, winery, variety, price, quantity), rows = item
        bottles = Fraction(quantity) * rows
        dollars = Fraction(price) * bottles
        scopes = {ALL} | (varieties & {variety})
        for key, name, kind in (wine, wine, ""), (folded(winery), winery, "winery_"):
            sums = {(kind + "bottles_sold", scope): bottles for scope in scopes}
            sums.update({(kind + "dollars_sold", scope): dollars for scope in scopes})
            yield key, ({name: rows}, sums)

    def combine(one: Any, other: Any) -> Any:
        for mine, theirs in zip(one, other):
            for key, value in theirs.items():
                mine[key] = mine.get(key, 0) + value
        return one

    def rows(totals: Any) -> List[Tuple[Any, ...]]:
        spellings, sums = totals
        name = min(spellings, key=lambda spelling: (-spellings[spelling], spelling))
        return [(file, -amount, name) for file, amount in sums.items()]

    sales = purchases.values().mapPartitions(tally)
    totals = sales.flatMap(amounts).reduceByKey(combine, reducers).values()
    for file, amount, name in in_order(totals.flatMap(rows)):
        yield file, f"{as_text(str(name))}\t{amount_text(-amount)}\n"


def together_lines(purchases: "RDD[Purchases]", reducers: int) -> Iterator[Line]:
    """For each wine, the partners that it shares the most transactions with."""
    def pieces(block: Purchases) -> Iterable[Tuple[str, List[int]]]:
        baskets = defaultdict(list)
        for transaction, (wine, _, _, _, _) in zip(*block):
            baskets[transaction].append(wine)
        return baskets.items()

    def companions(baskets: Iterable[Tuple[str, List[int]]]) -> Iterator[Tuple[int, Any]]:
        """For each wine, how often each wine, itself included, is in a basket with it."""
        seen: Dict[int, List[int]] = defaultdict(list)
        held = 0
        for transaction, listed in baskets:
            wines = set(listed)
            if len(wines) > MAX_BASKET:
                raise BadInput(f"the transaction {transaction!r} has over {MAX_BASKET} wines")
            for wine in wines:
                seen[wine] += wines
            held += len(wines) ** 2
            if held > 4 * MAX_HELD:
                yield from ((wine, Counter(others)) for wine, others in seen.items())
                seen, held = defaultdict(list), 0
        yield from ((wine, Counter(others)) for wine, others in seen.items())

    def best(item: Tuple[int, "Counter[int]"]) -> Tuple[int, str]:
        wine, counts = item
        del counts[wine]
        most = max(counts.values(), default=0)
        partners = sorted(other for other, count in counts.items() if count == most)
        listed = "\t".join(map(str, partners)) or "None"
        return wine, f"{wine}\t{listed}\t{most}\n"

    baskets = purchases.flatMap(pieces).reduceByKey(iadd, reducers)
    partners = baskets.mapPartitions(companions).reduceByKey(iadd, reducers)
    for _, line in in_order(partners.map(best)):
        yield (TOGETHER, ALL), line


# ---- Reading purchases, as spreadsheets save them ----

COLUMNS = ("index", "country", "description", "designation", "points", "price", "province",
           "region1", "region2", "variety", "winery", "quantity", "user", "datetime")
USED = ("index", "winery", "variety", "price", "quantity", "user", "datetime")
MAX_CELL = 4_000_000  # characters
MAX_TITLE = 5  # filled cells in a row above the header; a record has more
UNDECODED = re.compile("[\udc80-\udcff]")  # a byte that is not UTF-8, after "surrogateescape"
NUMBERS = {point: re.compile(rf"([0-9]{{0,20}}|[1-9][0-9]{{0,2}}(?:[{group}\s][0-9]{{3}}){{1,6}})"
                             rf"(?:[{point}]([0-9]{{1,20}}))?") for point, group in (".,", ",.")}
ISO = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
MOMENT = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:(?:T|,?\s+)(\d\d?):(\d\d)(?::(\d\d))?"
                    r"(\.\d+)?\s*([AP]M)?(?:Z|\+00:?00|([-+]\d\d:?\d\d))?)?", re.IGNORECASE)
ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")  # a long number, after a spreadsheet dropped its digits
NO_DATE = re.compile(r"\D*|\d{1,4}|\d+:[\d:. APM]*|\d{4}-[-\dT: ]*")  # also a time alone, or a cut

Layout = Tuple[str, Tuple[str, ...]]  # the delimiter, and the columns' names
Cursor = Tuple[Layout, str, str]  # a layout; and the file and text of a record left unfinished


class BadRow(ValueError):
    """A row that --skip-bad-rows may drop. Any other ValueError stops the job regardless."""


def column_names(row: List[str]) -> Tuple[str, ...]:
    return tuple(re.sub(r"[\W_]", "", cell.lower()) for cell in row)


def is_header(row: List[str]) -> bool:
    return len(set(USED).intersection(column_names(row))) > len(USED) / 2


def opening(text: str) -> Tuple[Layout, str]:
    """A file's layout, from its first rows, and its text less any title above the header."""
    text = re.sub(r"^sep=.[\r\n]+", "", text)  # a hint for Excel
    lines, records = list(islice(io.StringIO(text, newline=""), 100)), dict.fromkeys(",;\t", 0)
    for delimiter in records:
        rows, title, only_titles = csv.reader(lines, delimiter=delimiter), 0, True
        with suppress(csv.Error):
            for row in rows:
                if only_titles and is_header(row):
                    return (delimiter, column_names(row)), text[len("".join(lines[:title])):]
                title, only_titles = rows.line_num, only_titles and sum(map(bool, row)) <= MAX_TITLE
                if len(row) >= len(COLUMNS) and re.fullmatch(r"[\d\s.,]+", row[0]):
                    records[delimiter] += 1
    return (max(records, key=lambda delimiter: records[delimiter]), COLUMNS), text


class CsvReader:
    """Reads one partition from a given cursor. It keeps its first problem, and reads on."""

    def __init__(self, cursor: Cursor, skip_bad_rows: bool) -> None:
        layout, self.file, self.unfinished = cursor
        self.skip_bad_rows, self.skipped, self.problem = skip_bad_rows, 0, ""
        self.styles: Dict[Tuple[str, str], str] = {}  # an example of each (topic, way to write it)
        self.use(layout)
        self.new_layout = False

    def use(self, layout: Layout) -> None:
        self.layout, self.new_layout = layout, True
        names = layout[1]
        self.width = max(i for i, name in enumerate(names, 1) if name)
        self.places = [names.index(name) if name in names else 0 for name in USED]
        self.sale = lru_cache(2**16)(self.parse_sale)

    def read(self, block: Block) -> Purchases:
        file, first, data = block
        text = data.decode("utf-8", "surrogateescape")
        if first:
            if self.unfinished:
                self.reject(ValueError("a quote is never closed"), self.unfinished)
            layout, text = opening(text)
            self.use(layout)
        self.file = file
        lines = io.StringIO(text if first else self.unfinished + text, newline="").readlines()
        rows = csv.reader(lines, delimiter=self.layout[0], skipinitialspace=True, strict=True)
        purchases: Purchases = ([], [])
        self.unfinished, done = "", 0
        while done < len(lines):
            try:
                for row in rows:
                    self.add(row, purchases)
                    done = rows.line_num
            except (csv.Error, ValueError) as error:
                record, done = "".join(lines[done:rows.line_num]), rows.line_num
                if str(error) == "unexpected end of data":
                    self.unfinished = record
                else:
                    self.reject(error, record)
        return purchases

    def reject(self, error: Exception, record: str) -> None:
        if self.skip_bad_rows and isinstance(error, BadRow):
            self.skipped += 1
        elif not self.problem:
            cause = str(error)
            if isinstance(error, BadRow):
                cause = f"a row has {error} (--skip-bad-rows drops such rows)"
            elif isinstance(error, csv.Error):
                cause = f"a quote is out of place, or a cell is too long ({error})"
            self.problem = str(bad_record(self.file, cause, record.encode("utf-8", "replace")))

    def add(self, row: List[str], purchases: Purchases) -> None:
        index, winery, variety, price, quantity, user, when = self.places
        try:
            if len(row) != self.width and (len(row) < self.width or any(row[self.width:])):
                raise BadRow(f"{len(row)} cells, not {self.width}")
            sale = self.sale(row[index], row[winery], row[variety], row[price], row[quantity])
            transaction = self.transaction(row[user], row[when])
        except BadRow:
            if is_header(row):
                self.use_header(column_names(row))
            elif "".join(row).strip():
                raise
        else:
            purchases[0].append(transaction)
            purchases[1].append(sale)

    def use_header(self, names: Tuple[str, ...]) -> None:
        for name in USED:
            if names.count(name) != 1:
                raise ValueError(f"the header needs one column named {name}")
        self.use((self.layout[0], names))

    def parse_sale(self, *cells: str) -> Sale:
        index, winery, variety, price, quantity = (cell.strip() for cell in cells)
        wine = self.number(index.lstrip("\ufeff"), "whole-number index", lambda n: "." not in n)
        price = self.number(price.strip("$").strip(), "price", lambda n: True)
        quantity = self.number(quantity, "positive quantity", lambda n: n != "0")
        if not winery:
            raise BadRow("no winery")
        if UNDECODED.search(winery + variety):
            raise ValueError(NOT_UTF8)
        return int(wine), re.sub(r"\r*\n|[\t\r]", " ", winery), folded(variety), price, quantity

    def number(self, cell: str, what: str, fits: Callable[[str], bool]) -> str:
        """A cell as a plain decimal, whether it has a decimal point or a decimal comma."""
        readings = {}
        for point, pattern in NUMBERS.items():
            match = pattern.fullmatch(cell) if cell else None
            if match:
                whole = int(re.sub(r"\D", "", match.group(1)) or 0)
                text = f"{whole}.{match.group(2) or ''}".rstrip("0").rstrip(".")
                if fits(text):
                    readings[point] = text
        if not readings:
            raise BadRow(f"{cell[:30]!a} for a {what}" if cell else f"no {what}")
        unsure = len(set(readings.values())) > 1  # 1,200 or 1.200
        if unsure and self.layout[0] != ",":
            raise ValueError(f"{cell} may be {readings['.']} or {readings[',']}; use two decimals")
        point = "." if "." in readings else ","
        if self.layout[0] == "," and (unsure or len(readings) == 1):
            self.note("numbers", point, cell, unsure)
        return readings[point]

    def transaction(self, user: str, when: str) -> str:
        user, when = user.strip(), when.strip()
        if not user:
            raise BadRow("no user")
        if "+" in user and ROUNDED.fullmatch(user):
            raise BadRow(f"{user!a}, a rounded number, for a user")
        if UNDECODED.search(user):
            raise ValueError(NOT_UTF8)
        if ISO.fullmatch(when):
            self.styles["date-times", "year first"] = when
            return f"{when}\t{user}"
        return f"{self.moment(when)}\t{user}"

    def moment(self, cell: str) -> str:
        """A date-time in ISO form. One like 1/2/2020 matches only those written the same way."""
        match = MOMENT.fullmatch(cell)
        if not match:
            if NO_DATE.fullmatch(cell) or ROUNDED.fullmatch(cell):
                raise BadRow(f"{cell[:30]!a} for a date-time" if cell else "no date-time")
            self.note("date-times", "other", cell, True)
            return cell
        a, mark, b, c, hour, minute, second, fraction, noon, zone = match.groups("")
        hours = int(hour) % 12 + 12 * (noon.upper() == "PM") if noon else int(hour or 0)
        clock = f"T{hours:02}:{minute or '00'}:{second or '00'}{fraction.rstrip('0').rstrip('.')}"
        clock += zone.replace(":", "")
        if len(a) == 4:
            style, year, month, day, known = "year first", a, int(b), int(c), True
        else:
            month, day = (int(b), int(a)) if mark == "." else sorted([int(a), int(b)])
            style, year = f"{mark} and a year of {len(c)}", c
            known = len(c) == 4 and (mark == "." or day > 12 or day == month)
        self.note("date-times", style if second else f"{style} and no seconds", cell,
                  unsure=not (known and second))
        return f"{year}-{month:02}-{day:02}{clock}" if known else f"{int(a)}/{int(b)}/{c}{clock}"

    def note(self, topic: str, style: str, cell: str, unsure: bool) -> None:
        self.styles[topic, style] = cell
        if unsure:
            self.styles[topic, "?"] = cell


def check_styles(path: str, styles: Dict[Tuple[str, str], str]) -> None:
    """A cell that is clear only by its neighbours' habit needs them all to have the same one."""
    for topic in "numbers", "date-times":
        cells = [styles[key] for key in sorted(styles) if key[0] == topic and key[1] != "?"]
        if (topic, "?") in styles and len(cells) > 1:
            raise BadInput(f"{path}: {topic} are written in several ways, such as {cells[0]!r} and "
                           f"{cells[1]!r}, so {styles[topic, '?']!r} is unclear; use one way")


def read_purchases(blocks: "RDD[Block]", path: str, skip_bad_rows: bool) -> "RDD[Purchases]":
    """Parse all partitions at once, although each depends on where the one before it ends.

    Each guesses that it starts at a record, in the first file's layout. If one turns out to follow
    an open quote or another header, they are parsed again from where their predecessors ended.
    """
    def parse(starts: List[Cursor], index: int, part: Iterable[Block]) -> Iterator[Any]:
        csv.field_size_limit(MAX_CELL)
        reader = CsvReader(starts[index], skip_bad_rows)
        yield from map(reader.read, part)
        yield None, (reader.new_layout and reader.layout, reader.unfinished and reader.file,
                     reader.unfinished, reader.problem, reader.skipped, reader.styles)

    count = blocks.getNumPartitions()
    head = b"".join(data for _, _, data in blocks.take(1)) if count > 1 else b""
    starts = [(opening(head.decode("utf-8", "replace"))[0], "", "")] * count
    while True:
        parsed = blocks.mapPartitionsWithIndex(partial(parse, starts))
        parsed.persist(StorageLevel.DISK_ONLY)
        reports = parsed.filter(lambda item: item[0] is None).values().collect()
        ends, styles, skipped = starts[:1], {}, 0
        for layout, file, unfinished, problem, bad_rows, seen in reports:
            if problem and ends == starts[:len(ends)]:
                raise BadInput(problem)
            ends.append((layout or ends[-1][0], file, unfinished))
            styles.update(seen)
            skipped += bad_rows
        if ends[:-1] == starts:
            break
        parsed.unpersist()
        starts = ends[:-1]
    _, file, unfinished = ends[-1]
    if unfinished:
        raise bad_record(file, "a quote is never closed", unfinished.encode("utf-8", "replace"))
    check_styles(path, styles)
    purchases = parsed.filter(lambda item: item[0])  # neither the reports nor blocks without rows
    if skipped and purchases.isEmpty():
        raise BadInput(f"{path}: every row is bad; run without --skip-bad-rows to see why")
    if skip_bad_rows:
        say(f"bad rows skipped: {skipped}")
    return purchases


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


# ---- The command ----


def output_paths(folder: str, varieties: Iterable[str]) -> Dict[Tuple[str, str], str]:
    prefixes = {folded(name): re.sub(r"[\W_]+", "_", name.lower()) + "_" for name in varieties}
    names = {(total, variety): prefix + total
             for variety, prefix in [(ALL, ""), *prefixes.items()] for total in TOTALS}
    names[TOGETHER, ALL] = TOGETHER
    return {key: os.path.join(folder, f"{name}.csv") for key, name in names.items()}


def parse_args(argv: List[str]) -> argparse.Namespace:
    """The arguments, with `outputs`: the path for each (analysis, variety) to write."""
    parser = Parser()
    parser.usage = "%(prog)s INPUT OUTPUT_DIR [--variety NAME]... [--skip-bad-rows]"
    parser.add_argument("paths", metavar="INPUT OUTPUT_DIR", nargs="*",
                        help="a file, folder, glob or Hadoop URI, and a folder for every result")
    parser.add_argument("--variety", metavar="NAME", action="append", default=[], type=str.strip,
                        help=f"may be repeated (default: {', '.join(VARIETIES)})")
    parser.add_argument("--skip-bad-rows", action="store_true", help="drop and count bad rows")
    template = parser.add_argument_group("the course template's form, which writes one file")
    template.add_argument("--input", metavar="FILE")
    template.add_argument("--output", metavar="FILE")
    template.add_argument("--runner", metavar="Direct", default="Direct")
    for name, analysis in [*zip(TOTALS, TOTALS), ("purchased_together", TOGETHER)]:
        template.add_argument("--" + name, dest="analyses", action="append_const", const=analysis)
    args, rest = parser.parse_known_args(argv)  # an option may stand between the two paths
    paths = args.paths + rest
    if any(word.startswith("-") for word in rest):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if args.runner.lower() not in ("direct", "directrunner"):
        parser.error(f"no runner {args.runner!r}: choose a cluster with spark-submit --master")
    if ALL in args.variety:
        parser.error("--variety needs a name")
    if len(paths) == 2 and not (args.input or args.output or args.analyses):
        args.input, args.outputs = paths[0], output_paths(paths[1], args.variety or VARIETIES)
        if len(set(args.outputs.values())) < len(args.outputs):
            parser.error("a variety's files would have the same names as others; use --output")
    elif args.input and args.output and len(args.analyses or ()) == 1 and not paths:
        if len(args.variety) > (args.analyses != [TOGETHER]):
            parser.error("this form takes one --variety for a total, and none for bought-together")
        args.outputs = {(args.analyses[0], folded("".join(args.variety))): args.output}
    else:
        parser.error("give INPUT OUTPUT_DIR, or --input FILE --output FILE and one analysis")
    return args


def main(sc: SparkContext, args: argparse.Namespace) -> None:
    blocks = read_blocks(sc, args.input, args.outputs.values())
    reducers = min(blocks.getNumPartitions(), sc.defaultParallelism)
    with ExitStack() as stack:
        files = {key: stack.enter_context(output_file(sc, path))
                 for key, path in args.outputs.items()}
        purchases = read_purchases(blocks, args.input, args.skip_bad_rows)
        jobs = []
        if any(analysis in TOTALS for analysis, _ in files):
            jobs.append(total_lines(purchases, {variety for _, variety in files}, reducers))
        if (TOGETHER, ALL) in files:
            jobs.append(together_lines(purchases, reducers))
        sold = set()
        for key, line in chain(*jobs):
            sold.add(key[1])
            if key in files:
                files[key].write(line)
        for variety in args.variety:
            if folded(variety) not in sold:
                raise BadInput(f"{args.input}: no row has the variety {variety!r}")


if __name__ == "__main__":
    arguments = parse_args(sys.argv[1:])
    run(lambda: main(batch_context(), arguments))
