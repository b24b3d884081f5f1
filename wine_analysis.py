#!/usr/bin/env python3
"""Wine sales, and the wines most often bought together.

    spark-submit wine_analysis.py data/wine.csv out/wine
    spark-submit wine_analysis.py --input data/wine.csv --output out/malbec.csv \\
        --variety Malbec --dollars_sold

The first form writes bottles and dollars by wine and by winery, in all and for each variety, and
each wine's best partners. The second, the course template's, writes one of those files. Totals
are sums by key. For partners, rows are gathered into baskets, and baskets are gathered by wine.
"""

import argparse
import csv
import glob
import logging
import os
import re
import shutil
import signal
import sys
import tempfile
import unicodedata
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from decimal import Context, Decimal
from functools import lru_cache, partial
from itertools import chain, islice
from operator import add, ior, itemgetter
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel

VARIETIES = ("Chardonnay", "Malbec", "Pinot Noir", "Riesling", "Sauvignon Blanc", "Zinfandel")
TOTALS = ("bottles_sold", "dollars_sold", "winery_bottles_sold", "winery_dollars_sold")
TOGETHER = "most_purchased_together"
ALL = ""  # in place of a variety
MAX_BASKET = 2000  # different wines in one transaction, whose pairs grow as the square
EXACT = Context(prec=300)  # Decimal's own arithmetic rounds to 28 digits
DAMAGED = re.compile("[\0\ufffd]")  # what Spark makes of bytes that are not UTF-8 text
NOT_TEXT = ("not UTF-8 text; unpack it if it is an archive or a workbook, or else convert it with "
            "iconv -f cp1252 (or utf-16) -t utf-8")


class Sale(NamedTuple):
    wine: int
    winery: str
    variety: str
    price: Decimal
    quantity: Decimal


Piece = Tuple[str, int, int]  # a file's name, and the start and length of a part of it, in bytes
Purchase = Tuple[str, Sale]  # a row: its transaction, and what it sold
Totals = Dict[Tuple[str, str], Dict[Any, Decimal]]  # by (analysis, variety), then by wine or winery


def folded(name: str) -> str:
    """
    >>> folded("Pinot NOIR")
    'pinot noir'
    """
    return unicodedata.normalize("NFC", name).casefold()


def amount_text(amount: Decimal) -> str:
    """Whole, or with at least two decimals.

    >>> [amount_text(Decimal(text)) for text in ("14.00", "12.5", "0.125")]
    ['14', '12.50', '0.125']
    """
    whole, _, decimals = f"{amount.normalize(EXACT):f}".partition(".")
    return f"{whole}.{decimals.ljust(2, '0')}" if decimals else whole


def ranked_lines(amounts: Dict[Any, Decimal]) -> Iterator[str]:
    r"""The largest first. A name that a spreadsheet would take for a formula gets a quote.

    >>> list(ranked_lines({"=Hall": Decimal(1), "Alder": Decimal(2)}))
    ['Alder\t2\n', "'=Hall\t1\n"]
    """
    for name in sorted(amounts, key=lambda name: (EXACT.minus(amounts[name]), name)):
        quote = "'" if re.match('"*[=+@-]', str(name)) else ""
        yield f"{quote}{name}\t{amount_text(amounts[name])}\n"


def best_partners(wine: int, baskets: Iterable[Set[int]]) -> str:
    r"""A wine's line, from the baskets that it is in.

    >>> best_partners(1, [{1, 2, 3}, {1, 2, 3, 4}]), best_partners(9, [{9}])
    ('1\t2\t3\t2\n', '9\tNone\t0\n')
    """
    times = Counter(chain.from_iterable(baskets))
    del times[wine]
    most = max(times.values(), default=0)
    partners = sorted(other for other in times if times[other] == most)
    listed = "\t".join(map(str, partners)) or "None"
    return f"{wine}\t{listed}\t{most}\n"


def winery_spellings(sales: "RDD[Tuple[Sale, int]]") -> Dict[str, str]:
    """For each winery's folded name, the spelling of most rows."""
    rows = sales.map(lambda pair: (pair[0].winery, pair[1])).reduceByKeyLocally(add)
    best_last = sorted(rows, key=lambda name: (-rows[name], name), reverse=True)
    return {folded(name): name for name in best_last}


def totals(purchases: "RDD[Purchase]", varieties: Set[str]) -> Totals:
    """Like rows are counted first, so that the arithmetic is done once for all of them."""
    cores = purchases.context.defaultParallelism
    sales = purchases.values().map(lambda sale: (sale, 1)).reduceByKey(add, cores)
    spelling = winery_spellings(sales)

    def amounts(pair: Tuple[Sale, int]) -> Iterator[Tuple[Tuple[str, str, Any], Decimal]]:
        sale, rows = pair
        bottles = EXACT.multiply(sale.quantity, rows)
        dollars = EXACT.multiply(sale.price, bottles)
        for variety in {ALL, sale.variety} & varieties:
            yield ("bottles_sold", variety, sale.wine), bottles
            yield ("dollars_sold", variety, sale.wine), dollars
            yield ("winery_bottles_sold", variety, spelling[folded(sale.winery)]), bottles
            yield ("winery_dollars_sold", variety, spelling[folded(sale.winery)]), dollars

    sums = sales.flatMap(amounts).reduceByKey(lambda one, other: EXACT.add(one, other))
    tables: Totals = defaultdict(dict)
    for (analysis, variety, name), amount in sums.collect():
        tables[analysis, variety][name] = amount
    return tables


def together_lines(purchases: "RDD[Purchase]") -> Iterator[str]:
    cores = purchases.context.defaultParallelism
    baskets = purchases.mapValues(lambda sale: {sale.wine}).reduceByKey(ior, cores)
    transaction, largest = baskets.mapValues(len).max(key=lambda pair: pair[1])
    if largest > MAX_BASKET:
        raise BadInput(f"the transaction {transaction!r} has over {MAX_BASKET} wines")
    lines = (
        baskets.values()
        .flatMap(lambda basket: [(wine, basket) for wine in basket])
        .groupByKey()
        .map(lambda pair: (pair[0], best_partners(*pair)))
    )
    return (line for _, line in in_order(lines, 1_000_000 // largest))  # large baskets, long lines


# ---- Reading purchases, as spreadsheets save them ----

COLUMNS = ["index", "country", "description", "designation", "points", "price", "province",
           "region1", "region2", "variety", "winery", "quantity", "user", "datetime"]
USED = ["index", "winery", "variety", "price", "quantity", "user", "datetime"]
MAX_CELL = 4_000_000  # characters
MAX_TITLE = 5  # filled cells in a row above the header; a purchase has more
DAY_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y",
               "%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y")
ISO = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
MOMENT = re.compile(r"(\d+[-/.]\d+[-/.]\d+)(?:(?:T|,?\s+)(\d\d?):(\d\d)(?::(\d\d))?(\.\d+)?"
                    r"\s*([AP]M)?(?:Z|\+00:?00|([-+]\d\d:?\d\d))?)?", re.IGNORECASE)
ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")  # a long number, after a spreadsheet dropped its digits
# No digits, a year or a time alone, a cut, or a spreadsheet's error.
NO_DATE = re.compile(r"\D*|\d{1,4}|\d+:[\d:. APM]*|\d{4}-[-\dT: ]*|#.*|Err:.*")


class BadRow(ValueError):
    """A row that --skip-bad-rows may drop. Any other ValueError stops the job regardless."""


def readings(cell: str) -> List[Decimal]:
    """What a cell means with a decimal point, and then what else with a decimal comma.

    >>> readings("1.200,50"), readings("1,200")
    ([Decimal('1200.50')], [Decimal('1200'), Decimal('1.200')])
    """
    found = []
    for point, group in ".,", ",.":
        whole = rf"\d{{0,20}}|[1-9]\d{{0,2}}(?:[{group}\s]\d{{3}}){{1,6}}"
        match = re.fullmatch(rf"({whole})(?:[{point}](\d{{1,20}}))?([eE][-+]?\d\d?)?", cell)
        if match and (match[1] or match[2]):
            digits, decimals, exponent = match.groups("")
            found.append(Decimal(re.sub(r"\D", "", digits) + "." + decimals + exponent))
    return list(dict.fromkeys(found))


def number(cell: str, what: str, fits: Callable[[Decimal], bool], delimiter: str) -> Decimal:
    """Between commas, a decimal point is the rule. Between semicolons or tabs there is none."""
    values = [value for value in readings(cell) if fits(value)]
    if not values:
        raise BadRow(f"{cell[:30]!a} for a {what}" if cell else f"no {what}")
    if len(values) > 1 and delimiter != ",":
        one, other = (f"{value.normalize():f}" for value in values)
        raise ValueError(f"{cell} may be {one} or {other}; use two decimals")
    return values[0]


def sale_of(delimiter: str, *cells: str) -> Sale:
    index, winery, variety, price, quantity = (cell.strip() for cell in cells)
    if not winery:
        raise BadRow("no winery")
    if DAMAGED.search(winery + variety):
        raise ValueError(NOT_TEXT)
    wine = number(index.lstrip("\ufeff"), "whole-number index",
                  lambda value: value == int(value) and "E" not in index.upper(), delimiter)
    return Sale(int(wine), re.sub(r"\n+|\t", " ", winery), folded(variety),
                number(price.strip("$").strip(), "price", lambda value: True, delimiter),
                number(quantity, "positive quantity", lambda value: value > 0, delimiter))


def day_of(text: str) -> str:
    """A date in ISO form if it is clear. If not, it matches only dates written in the same order.

    >>> day_of("7/13/1983"), day_of("13.07.1983"), day_of("01/02/2020")
    ('1983-07-13', '1983-07-13', '1/2/2020')
    """
    days = set()
    for pattern in DAY_FORMATS:
        with suppress(ValueError):
            days.add(datetime.strptime(text, pattern).date().isoformat())
    return days.pop() if len(days) == 1 else re.sub(r"\b0(?=\d)", "", text)


def moment_of(cell: str, day_of: Callable[[str], str] = day_of) -> str:
    """
    >>> moment_of("7/13/1983 11:23 PM")
    '1983-07-13T23:23:00'
    """
    if ISO.fullmatch(cell):
        return cell
    if DAMAGED.search(cell):
        raise ValueError(NOT_TEXT)
    match = MOMENT.fullmatch(cell)
    if not match:
        if NO_DATE.fullmatch(cell) or ROUNDED.fullmatch(cell) or min(cell) < " ":
            raise BadRow(f"{cell[:30]!a} for a date-time" if cell else "no date-time")
        return cell  # it matches only those that are written the same
    day, hour, minute, second, fraction, noon, zone = match.groups("")
    hours = int(hour) % 12 + 12 * (noon.upper() == "PM") if noon else int(hour or 0)
    clock = f"{hours:02}:{minute or '00'}:{second or '00'}{fraction.rstrip('0').rstrip('.')}"
    return f"{day_of(day)}T{clock}{zone.replace(':', '')}"


def buyer_of(cell: str) -> str:
    if not cell or ROUNDED.fullmatch(cell):
        raise BadRow(f"{cell!a}, a rounded number, for a user" if cell else "no user")
    if DAMAGED.search(cell):
        raise ValueError(NOT_TEXT)
    return cell


def header_in(row: List[str]) -> List[str]:
    """The columns' names, if this row is a header.

    >>> header_in(["Index", "Region_1", "Price", "Date Time"]), header_in(["1", "US"])
    (['index', 'region1', 'price', 'datetime'], [])
    """
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
    return names if len(set(names) & set(COLUMNS)) >= 4 else []


def layout_of(head: List[str]) -> Tuple[str, int]:
    """From a file's first lines: its delimiter, and the lines of title above its header."""
    purchases = Counter({",": 0})
    for delimiter in ",;\t":
        rows, title, only_title = csv.reader(head, delimiter=delimiter), 0, True
        with suppress(csv.Error):
            for row in rows:
                if only_title and header_in(row):
                    return delimiter, title
                title, only_title = rows.line_num, only_title and sum(map(bool, row)) <= MAX_TITLE
                if len(row) >= len(COLUMNS) and readings(row[0].strip()):
                    purchases[delimiter] += 1
    return max(purchases, key=lambda delimiter: purchases[delimiter]), 0


class RowReader:
    """Turns the rows of one file into purchases. A header says where later rows keep each cell."""

    def __init__(self, delimiter: str) -> None:
        self.sale_of = lru_cache(2**16)(partial(sale_of, delimiter))
        self.day_of = lru_cache(2**16)(day_of)
        self.use(COLUMNS)

    def use(self, names: List[str]) -> None:
        missing = [name for name in USED if names.count(name) != 1]
        if missing:
            raise ValueError(f"the header needs one column named {', one named '.join(missing)}")
        self.used_cells = itemgetter(*map(names.index, USED))
        self.width = max(place for place, name in enumerate(names, 1) if name)

    def purchases_in(self, row: List[str]) -> List[Purchase]:
        try:
            if len(row) < self.width or any(row[self.width:]):
                raise BadRow(f"{len(row)} cells, not {self.width}")
            *sold, user, when = self.used_cells(row)
            sale = self.sale_of(*sold)
            return [(f"{moment_of(when.strip(), self.day_of)} {buyer_of(user.strip())}", sale)]
        except BadRow:
            if header_in(row):
                self.use(header_in(row))
            elif "".join(row).strip():
                raise
            return []


def read_file(skipped: Any, piece: Piece, lines: Iterator[str]) -> Iterator[Purchase]:
    """A whole file's purchases. With an accumulator for `skipped`, bad rows are only counted."""
    csv.field_size_limit(MAX_CELL)
    ended = (line + "\n" for line in lines)  # a quoted cell may go on in the next line
    head = ["\n" if re.fullmatch("sep=.\n", line) else line for line in islice(ended, 100)]
    if "\0" in "".join(head[:1]):
        raise BadInput(f"{piece[0]}: {NOT_TEXT}")
    delimiter, title = layout_of(head)
    texts = (line.replace("\0", "\ufffd") for line in chain(head[title:], ended))  # csv rejects NUL
    rows = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    reader = RowReader(delimiter)
    try:
        for row in rows:
            try:
                yield from reader.purchases_in(row)
            except BadRow as error:
                if skipped is None:
                    raise ValueError(f"a row has {error} (--skip-bad-rows drops it)") from None
                skipped.add(1)
    except csv.Error as error:
        cause = "a quote is out of place or never closed, or a cell is too long"
        raise BadInput(f"{piece[0]}: {cause} ({error}), by line {title + rows.line_num}") from error
    except ValueError as error:
        place = f"line {title + rows.line_num}, {delimiter.join(row)[:80]!r}"
        raise BadInput(f"{piece[0]}: {error}: {place}") from error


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


# ---- The command ----


def output_paths(folder: str, varieties: Iterable[str]) -> Dict[Tuple[str, str], str]:
    """The path for each (analysis, variety)."""
    prefixes = {folded(name): re.sub(r"[\W_]+", "_", name.lower()) + "_" for name in varieties}
    names = {(total, variety): prefix + total
             for variety, prefix in [(ALL, ""), *prefixes.items()] for total in reversed(TOTALS)}
    names[TOGETHER, ALL] = TOGETHER
    return {key: os.path.join(folder, f"{name}.csv") for key, name in names.items()}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        usage="%(prog)s INPUT OUTPUT_DIR [--variety NAME]... [--skip-bad-rows]",
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", metavar="INPUT OUTPUT_DIR", nargs="*",
                        help="a file, folder, glob or Hadoop URI, and a folder for every result")
    parser.add_argument("--variety", metavar="NAME", action="append", default=[], type=str.strip,
                        help=f"may be repeated (default: {', '.join(VARIETIES)})")
    parser.add_argument("--skip-bad-rows", action="store_true", help="drop and count bad rows")
    template = parser.add_argument_group("the course template's form, which writes one file")
    template.add_argument("--input", metavar="FILE")
    template.add_argument("--output", metavar="FILE")
    template.add_argument("--runner", metavar="Direct", default="Direct")
    template.add_argument("--project", "--temp_location", metavar="X", help="accepted, and unused")
    for name, analysis in [*zip(TOTALS, TOTALS), ("purchased_together", TOGETHER)]:
        template.add_argument("--" + name, dest="analyses", action="append_const", const=analysis)

    args, rest = parser.parse_known_args()  # an option may stand between the two paths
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
        if len(args.variety) > (0 if args.analyses == [TOGETHER] else 1):
            parser.error("this form takes one --variety for a total, and none for bought-together")
        args.outputs = {(args.analyses[0], folded("".join(args.variety))): args.output}
    else:
        parser.error("give INPUT OUTPUT_DIR, or --input FILE --output FILE and one analysis")
    return args


def main() -> None:
    args = parse_args()
    sc = spark_context(spark_conf())
    # A quoted cell may hold line breaks, so each file must be one piece.
    lines = read_lines(sc, args.input, args.outputs.values(), least_piece=sys.maxsize)
    check_outputs(sc, args.outputs.values())

    skipped = sc.accumulator(0)
    purchases = map_pieces(lines, partial(read_file, skipped if args.skip_bad_rows else None))
    if not purchases.persist(StorageLevel.DISK_ONLY).count():
        why = "every row is bad; run without --skip-bad-rows to see why"
        raise BadInput(f"{args.input}: {why if skipped.value else 'holds no purchase'}")
    if args.skip_bad_rows:
        say(f"bad rows skipped: {skipped.value}")

    results: Dict[Tuple[str, str], Iterable[str]] = defaultdict(list)
    if (TOGETHER, ALL) in args.outputs:
        results[TOGETHER, ALL] = together_lines(purchases)
    varieties = {variety for analysis, variety in args.outputs if analysis in TOTALS}
    if varieties:
        tables = totals(purchases, varieties)
        results.update((key, ranked_lines(amounts)) for key, amounts in tables.items())
    for variety in args.variety:
        if ("bottles_sold", folded(variety)) not in results:
            raise BadInput(f"{args.input}: no row has the variety {variety!r}")
    write_files(sc, {path: results[key] for key, path in args.outputs.items()})


if __name__ == "__main__":
    sys.exit(run(main))
