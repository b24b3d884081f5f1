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
import os
import re
import sys
import tempfile
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from operator import add, iadd, itemgetter
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Set, Tuple

from pyspark import RDD, SparkConf, SparkContext, StorageLevel

VARIETIES = ("Chardonnay", "Malbec", "Pinot Noir", "Riesling", "Sauvignon Blanc", "Zinfandel")
TOTALS = ("bottles_sold", "dollars_sold", "winery_bottles_sold", "winery_dollars_sold")
TOGETHER = "most_purchased_together"
ALL = ""  # in place of a variety
MAX_BASKET = 2000  # different wines in one transaction, whose pairs grow as the square
AT_ONCE = 50_000  # Spark moves one summary of this many rows much faster than the rows


class Sale(NamedTuple):
    wine: int
    winery: str
    variety: str
    price: Decimal
    quantity: Decimal


class Summary(NamedTuple):
    """What is kept of some rows."""

    sales: Dict[Sale, int]  # how many rows sold just that
    baskets: Dict[str, List[int]]  # the wines of each transaction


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
    whole, _, decimals = f"{amount.normalize():f}".partition(".")
    return f"{whole}.{decimals.ljust(2, '0')}" if decimals else whole


def ranked_lines(amounts: Dict[Any, Decimal]) -> Iterator[str]:
    r"""The largest first. A name that a spreadsheet would take for a formula gets a quote.

    >>> list(ranked_lines({"=Hall": Decimal(1), "Alder": Decimal(2)}))
    ['Alder\t2\n', "'=Hall\t1\n"]
    """
    for name in sorted(amounts, key=lambda name: (-amounts[name], name)):
        quote = "'" if re.match('"*[=+@-]', str(name)) else ""
        yield f"{quote}{name}\t{amount_text(amounts[name])}\n"


def chunks(items: Iterable[Any], size: int) -> Iterator[List[Any]]:
    """
    >>> list(chunks("abc", 2))
    [['a', 'b'], ['c']]
    """
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def summary_of(purchases: List[Purchase]) -> Summary:
    baskets = defaultdict(list)
    for transaction, sale in purchases:
        baskets[transaction].append(sale.wine)
    return Summary(Counter(sale for _, sale in purchases), baskets)


def baskets_by_wine(baskets: List[Tuple[str, List[int]]]) -> Iterable[Tuple[int, List[Any]]]:
    """
    >>> dict(baskets_by_wine([("Ann at noon", [1, 2, 1]), ("Bob at noon", [2])]))
    {1: [(1, 2)], 2: [(1, 2), (2,)]}
    """
    by_wine = defaultdict(list)
    for transaction, wines in baskets:
        basket = tuple(set(wines))
        if len(basket) > MAX_BASKET:
            raise BadInput(f"the transaction {transaction!a} has over {MAX_BASKET} wines")
        for wine in basket:
            by_wine[wine].append(basket)
    return by_wine.items()


def best_partners(wine: int, baskets: Iterable[Iterable[int]]) -> str:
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


def totals(summaries: "RDD[Summary]", varieties: Set[str]) -> Totals:
    """Like rows are counted first, so that the arithmetic is done once for all of them."""
    cores = summaries.context.defaultParallelism
    sales = summaries.flatMap(lambda summary: summary.sales.items()).reduceByKey(add, cores)
    spelling = winery_spellings(sales)

    def amounts(pair: Tuple[Sale, int]) -> Iterator[Tuple[Tuple[str, str, Any], Decimal]]:
        sale, rows = pair
        bottles, winery = sale.quantity * rows, spelling[folded(sale.winery)]
        for variety in {ALL, sale.variety} & varieties:
            yield ("bottles_sold", variety, sale.wine), bottles
            yield ("dollars_sold", variety, sale.wine), bottles * sale.price
            yield ("winery_bottles_sold", variety, winery), bottles
            yield ("winery_dollars_sold", variety, winery), bottles * sale.price

    tables: Totals = defaultdict(dict)
    for (analysis, variety, name), amount in sales.flatMap(amounts).reduceByKeyLocally(add).items():
        tables[analysis, variety][name] = amount
    return tables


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


def together_lines(summaries: "RDD[Summary]") -> Iterator[str]:
    lines = (
        summaries.flatMap(lambda summary: summary.baskets.items())
        .reduceByKey(iadd, summaries.context.defaultParallelism)
        .mapPartitions(lambda baskets: chunks(baskets, AT_ONCE))
        .flatMap(baskets_by_wine)
        .reduceByKey(iadd)
        .map(lambda pair: (pair[0], best_partners(*pair)))
    )
    return (line for _, line in in_order(lines, at_once=10_000))  # a line may list many partners


# ---- Reading purchases, as spreadsheets save them ----

COLUMNS = ["index", "country", "description", "designation", "points", "price", "province",
           "region1", "region2", "variety", "winery", "quantity", "user", "datetime"]
SALE, TRANSACTION = ["index", "winery", "variety", "price", "quantity"], ["user", "datetime"]
MAX_CELL = 4_000_000  # characters
MAX_TITLE = 5  # filled cells in a row above the header; a purchase has more
DAY_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y",
               "%m/%d/%y", "%d/%m/%y", "%m-%d-%Y", "%d-%m-%Y")
# The course's form, on a day that every month has. Such a date needs no slow strptime.
ISO = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])T\d\d:\d\d:\d\d")
MOMENT = re.compile(r"(\d+[-/.]\d+[-/.]\d+)(?:(?:T|,?\s+)(\d\d?):(\d\d)(?::(\d\d))?(\.\d+)?"
                    r"\s*([AP]M)?(?:Z|\+00(?::?00)?|([-+]\d\d):?(\d\d)?)?)?", re.IGNORECASE)
ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")  # a long number, after a spreadsheet dropped its digits
# No digits, a year or a time alone, a cut, or a spreadsheet's error.
NO_DATE = re.compile(r"\D*|\d{1,4}|\d+:[\d:. APM]*|\d{4}-[-\dT: ]*|.*:|#.*|Err:.*")


class BadRow(Exception):
    """A row that --skip-bad-rows may drop. BadInput stops the job regardless."""


class Styles:
    """An unclear cell may stand only in a file whose cells all fit one style.

    >>> numbers = Styles("write every number with a decimal point")
    >>> numbers.note("15", (".", ","))
    >>> numbers.note("1.200", (".",), is_clear=False)
    """

    def __init__(self, cure: str) -> None:
        self.cure, self.unclear = cure, ""
        self.examples: Dict[Tuple[str, ...], str] = {}

    def note(self, cell: str, styles: Tuple[str, ...], is_clear: bool = True) -> None:
        self.examples.setdefault(styles, cell)
        self.unclear = self.unclear or ("" if is_clear else cell)
        if self.unclear and not set(styles).intersection(*self.examples):
            others = " and ".join(ascii(c) for c in self.examples.values() if c != self.unclear)
            raise BadInput(f"{self.unclear!a} is unclear in a file that has {others}; {self.cure}")


def readings(cell: str) -> Dict[str, Decimal]:
    """What a cell means with a decimal point, and what with a decimal comma.

    >>> readings("1.200,50"), readings("1,200")
    ({',': Decimal('1200.50')}, {'.': Decimal('1200'), ',': Decimal('1.200')})
    """
    found = {}
    for point, group in ".,", ",.":
        whole = rf"\d{{0,20}}|[1-9]\d{{0,2}}(?:[{group}\s]\d{{3}}){{1,6}}"
        match = re.fullmatch(rf"({whole})(?:[{point}](\d{{1,20}}))?([eE][-+]?\d\d?)?", cell)
        if match and (match[1] or match[2]):
            digits, decimals, exponent = match.groups("")
            found[point] = Decimal(re.sub(r"\D", "", digits) + "." + decimals + exponent)
    return found


def days_meant(text: str) -> Dict[str, str]:
    """
    >>> days_meant("1/2/2020")
    {'%m/%d/%Y': '2020-01-02', '%d/%m/%Y': '2020-02-01'}
    """
    days = {}
    for style in (style for style in DAY_FORMATS if style[2] in text):  # its separator
        with suppress(ValueError):
            days[style] = datetime.strptime(text, style).date().isoformat()
    return days


def shape_of(date: str) -> str:
    """The style of a date that fits none of our formats, from its first three parts.

    >>> shape_of("02-Jan-2020 10:15"), shape_of("Jan. 2, 2020"), shape_of("43831.5")
    ('9-a-99', 'a 9, 99', 'number')
    """
    shape = re.sub(r"\d\d?", "9", re.sub(r"[^\W\d]+\.?", "a", " ".join(date.split())))
    return "number" if readings(date) else "".join(re.findall(r"\W*\w+", shape)[:3])


def text_in(cell: str) -> str:
    """A database writes an empty cell as \\N."""
    return "" if cell.strip() == r"\N" else clean(cell.strip(), "a cell")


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
        rows, title_lines, only_title = csv.reader(head, delimiter=delimiter), 0, True
        with suppress(csv.Error):
            for row in rows:
                if only_title and header_in(row):
                    return delimiter, title_lines
                title_lines = rows.line_num
                only_title = only_title and sum(map(bool, row)) <= MAX_TITLE
                if len(row) >= len(COLUMNS) and readings(row[0].strip()):
                    purchases[delimiter] += 1
    return max(purchases, key=lambda delimiter: purchases[delimiter]), 0


class RowReader:
    """Turns the rows of one file into purchases. A header says where later rows keep each cell."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self.numbers = Styles("give every number two decimals")
        self.dates = Styles("write every date in one way")
        # Cells repeat, so each is read once.
        self.sale_of = lru_cache(2**16)(self.read_sale)
        self.day_of = lru_cache(2**16)(self.read_day)
        self.transaction_of = lru_cache(2**8)(self.read_transaction)
        self.use(COLUMNS)

    def use(self, names: List[str]) -> None:
        missing = [name for name in SALE + TRANSACTION if names.count(name) != 1]
        if missing:
            raise BadInput(f"the header needs one column named {', one named '.join(missing)}")
        self.sale_cells = itemgetter(*map(names.index, SALE))
        self.transaction_cells = itemgetter(*map(names.index, TRANSACTION))
        self.width = max(place for place, name in enumerate(names, 1) if name)

    def number(self, cell: str, what: str, fits: Callable[[Decimal], bool]) -> Decimal:
        """Between commas, a decimal point is the rule. Between semicolons or tabs there is none."""
        values = {point: value for point, value in readings(cell).items() if fits(value)}
        if not values:
            raise BadRow(f"{cell[:30]!a} for a {what}" if cell else f"no {what}")
        is_clear = len(set(values.values())) == 1
        if not is_clear and self.delimiter != ",":
            one, other = (f"{value.normalize():f}" for value in values.values())
            raise BadInput(f"{cell} may be {one} or {other}; use two decimals")
        if not cell.isdigit():
            self.numbers.note(cell, tuple(values) if is_clear else (".",), is_clear)
        return values["." if "." in values else ","]

    def read_sale(self, cells: Tuple[str, ...]) -> Sale:
        index, winery, variety, price, quantity = (cell.strip() for cell in cells)
        if not text_in(winery):
            raise BadRow("no winery")
        wine = self.number(index.lstrip("\ufeff"), "whole-number index",
                           lambda value: value == int(value) and "E" not in index.upper())
        return Sale(int(wine), re.sub(r"\n+|\t", " ", winery), folded(text_in(variety)),
                    self.number(price.strip("$").strip(), "price", lambda value: True),
                    self.number(quantity, "positive quantity", lambda value: value > 0))

    def read_day(self, text: str) -> str:
        """In ISO form if it is clear. If not, it matches only dates written in the same order."""
        days = days_meant(text)
        if not days and re.fullmatch(r"\d{4}-\d\d-\d\d|\d\d?[-/]\d\d?[-/]\d{4}", text):
            raise BadRow(f"{text!a} for a date")
        is_clear = len(set(days.values())) == 1
        self.dates.note(text, tuple(days) or (shape_of(text),), is_clear)
        return min(days.values()) if is_clear else re.sub(r"\b0(?=\d)", "", text)

    def moment_of(self, cell: str) -> str:
        """
        >>> RowReader(",").moment_of("7/13/1983 11:23 PM")
        '1983-07-13T23:23:00'
        """
        if ISO.fullmatch(cell):
            self.dates.note(cell, ("%Y-%m-%d",))
            return cell
        match = MOMENT.fullmatch(text_in(cell))
        if not match:
            if NO_DATE.fullmatch(cell) or ROUNDED.fullmatch(cell) or min(cell) < " ":
                raise BadRow(f"{cell[:30]!a} for a date-time" if text_in(cell) else "no date-time")
            self.dates.note(cell, (shape_of(cell),), is_clear=False)
            return cell  # it matches only those that are written the same
        day, hour, minute, second, fraction, noon, zone_hour, zone_minute = match.groups("")
        hours = int(hour) % 12 + 12 * (noon.upper() == "PM") if noon else int(hour or 0)
        clock = f"{hours:02}:{minute or '00'}:{second or '00'}{fraction.rstrip('0').rstrip('.')}"
        zone = zone_hour + (zone_minute or "00") if zone_hour else ""
        return f"{self.day_of(day)}T{clock}{zone}"

    def read_transaction(self, cells: Tuple[str, str]) -> str:
        user = text_in(cells[0])
        if not user or ROUNDED.fullmatch(user):
            raise BadRow(f"{user!a}, a rounded number, for a user" if user else "no user")
        return f"{self.moment_of(cells[1].strip())} {user}"

    def purchases_in(self, rows: Iterable[List[str]], skipped: Any) -> Iterator[Purchase]:
        """With an accumulator for `skipped`, bad rows are only counted."""
        for row in rows:
            try:
                if len(row) != self.width and (len(row) < self.width or any(row[self.width:])):
                    raise BadRow(f"{len(row)} cells, not {self.width}")
                sale = self.sale_of(self.sale_cells(row))
                yield self.transaction_of(self.transaction_cells(row)), sale
            except BadRow as fault:
                if header_in(row):
                    self.use(header_in(row))
                elif any(cell.strip() not in ("", r"\N") for cell in row):
                    if skipped is None:
                        quoted = ascii(self.delimiter.join(row)[:80])
                        raise BadInput(f"{quoted} has {fault} (--skip-bad-rows drops it)") from None
                    skipped.add(1)


def read_file(lines: Iterable[str], source: str, skipped: Any) -> Iterator[Purchase]:
    csv.field_size_limit(MAX_CELL)
    lines = iter(lines)
    first = next(lines, "")
    if "\0" in first:  # UTF-16, or an archive
        clean(first, source)
    # A quoted cell may go on in the next line, and csv takes no NUL.
    ended = (line.replace("\0", "\ufffd") + "\n" for line in chain([first], lines))
    head = ["\n" if re.fullmatch("sep=.\n", line) else line for line in islice(ended, 100)]
    delimiter, title = layout_of(head)
    rows = csv.reader(chain(head[title:], ended), delimiter=delimiter, skipinitialspace=True,
                      strict=True)
    try:
        yield from RowReader(delimiter).purchases_in(rows, skipped)
    except csv.Error as error:
        cause = "a quote is out of place or never closed, or a cell is too long"
        raise BadInput(f"{source}, by line {title + rows.line_num}: {cause} ({error})") from None
    except BadInput as error:
        raise BadInput(f"{source}, line {title + rows.line_num}: {error}") from None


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
    sc: Any = spark_context()
    # A quoted cell may hold line breaks, so each file must be one partition.
    settings = sc._jsc.hadoopConfiguration()
    settings.setLong("mapreduce.input.fileinputformat.split.minsize", sys.maxsize)
    lines = read_lines(sc, input_files(sc, args.input, args.outputs.values()))

    skipped = sc.accumulator(0) if args.skip_bad_rows else None
    summaries = (
        lines.mapPartitions(lambda file: chunks(read_file(file, args.input, skipped), AT_ONCE))
        .map(summary_of)
        .persist(StorageLevel.DISK_ONLY)
    )
    if not summaries.count():
        why = "; run without --skip-bad-rows to see why" if skipped and skipped.value else ""
        raise BadInput(f"{args.input} holds no purchase{why}")
    if skipped:
        print(f"bad rows skipped: {skipped.value}", file=sys.stderr)

    results: Dict[Tuple[str, str], Iterable[str]] = defaultdict(list)
    if (TOGETHER, ALL) in args.outputs:
        results[TOGETHER, ALL] = together_lines(summaries)
    varieties = {variety for analysis, variety in args.outputs if analysis in TOTALS}
    if varieties:
        tables = totals(summaries, varieties)
        results.update((key, ranked_lines(amounts)) for key, amounts in tables.items())
    for variety in args.variety:
        if ("bottles_sold", folded(variety)) not in results:
            raise BadInput(f"{args.input}: no row has the variety {variety!r}")
    write_files(sc, {path: results[key] for key, path in args.outputs.items()})


if __name__ == "__main__":
    run(main)
