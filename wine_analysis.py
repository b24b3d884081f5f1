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
import gc
import glob
import math
import os
import re
import shutil
import socket
import sys
import tempfile
import time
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
from pyspark.accumulators import AddingAccumulatorParam

VARIETIES = ("Chardonnay", "Malbec", "Pinot Noir", "Riesling", "Sauvignon Blanc", "Zinfandel")
TOTALS = ("bottles_sold", "dollars_sold", "winery_bottles_sold", "winery_dollars_sold")
TOGETHER = "most_purchased_together"
ALL = ""  # in place of a variety
MAX_BASKET = 2000  # different wines in one transaction, whose pairs grow as the square
ROWS_PER_BATCH = 50_000  # Spark moves one summary of this many rows much faster than the rows


class Sale(NamedTuple):
    """What one row sold."""

    wine: int
    winery: str
    variety: str
    price: Decimal
    quantity: Decimal


class Summary(NamedTuple):
    """The sales and the baskets of some rows."""

    sales: Dict[Sale, int]  # how many rows sold just that
    baskets: Dict[str, List[int]]  # the wines of each transaction


Purchase = Tuple[str, Sale]  # a row: its transaction, and what it sold
Outputs = Dict[Tuple[str, str], str]  # the path for each (analysis, variety)
Totals = Dict[Tuple[str, str], Dict[Any, Decimal]]  # by (analysis, variety), then by wine or winery


def fold_case(name: str) -> str:
    """Return a name normalised for a comparison that ignores case.

    >>> fold_case("Pinot NOIR")
    'pinot noir'
    """
    return unicodedata.normalize("NFC", name).casefold()


def format_amount(amount: Decimal) -> str:
    """Format an amount as a whole number, or with at least two decimals.

    >>> [format_amount(Decimal(text)) for text in ("14.00", "12.5", "0.125")]
    ['14', '12.50', '0.125']
    """
    whole, _, decimals = f"{amount.normalize():f}".partition(".")
    return f"{whole}.{decimals.ljust(2, '0')}" if decimals else whole


def ranked_lines(amounts: Dict[Any, Decimal]) -> Iterator[str]:
    r"""Yield a line for each name, the largest amount first.

    A name that starts like a formula, or with a double quote, gets a leading ' for spreadsheets.

    >>> list(ranked_lines({"=Hall": Decimal(1), "Alder": Decimal(2)}))
    ['Alder\t2\n', "'=Hall\t1\n"]
    """
    for name in sorted(amounts, key=lambda name: (-amounts[name], name)):
        quote = "'" if re.match('["=+@-]', str(name)) else ""
        yield f"{quote}{name}\t{format_amount(amounts[name])}\n"


def chunks(items: Iterable[Any], size: int) -> Iterator[List[Any]]:
    """Split items into lists of this size. The last may be shorter.

    >>> list(chunks("abc", 2))
    [['a', 'b'], ['c']]
    """
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def summarise_purchases(purchases: List[Purchase]) -> Summary:
    """Count each distinct sale, and gather the wines of each transaction."""
    baskets = defaultdict(list)
    for transaction, sale in purchases:
        baskets[transaction].append(sale.wine)
    return Summary(Counter(sale for _, sale in purchases), baskets)


def baskets_by_wine(baskets: List[Tuple[str, List[int]]]) -> Iterable[Tuple[int, List[Any]]]:
    """Return, for each wine, the baskets that hold it. A basket holds a wine once.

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
    r"""Return a wine's line of output: the wines most often in its baskets, and how often.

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
    """Map each winery's case-folded name to the spelling that most rows have."""
    def by_winery(pair: Tuple[Sale, int]) -> Tuple[str, int]:
        sale, rows = pair
        return sale.winery, rows

    rows = sales.map(by_winery).reduceByKeyLocally(add)
    best_last = sorted(rows, key=lambda name: (-rows[name], name), reverse=True)
    return {fold_case(name): name for name in best_last}


def compute_totals(summaries: "RDD[Summary]", varieties: Set[str], tasks: int) -> Totals:
    """Add up bottles and dollars by wine and by winery, for each of these varieties.

    Equal rows are counted first, so that the arithmetic is done once for all of them.
    """
    sales = summaries.flatMap(lambda summary: summary.sales.items()).reduceByKey(add, tasks)
    spelling = winery_spellings(sales)

    def amounts(pair: Tuple[Sale, int]) -> Iterator[Tuple[Tuple[str, str, Any], Decimal]]:
        sale, rows = pair
        bottles, winery = sale.quantity * rows, spelling[fold_case(sale.winery)]
        for variety in {ALL, sale.variety} & varieties:
            yield ("bottles_sold", variety, sale.wine), bottles
            yield ("dollars_sold", variety, sale.wine), bottles * sale.price
            yield ("winery_bottles_sold", variety, winery), bottles
            yield ("winery_dollars_sold", variety, winery), bottles * sale.price

    tables: Totals = defaultdict(dict)
    for (analysis, variety, name), amount in sales.flatMap(amounts).reduceByKeyLocally(add).items():
        tables[analysis, variety][name] = amount
    return tables


def collect_sorted(pairs: "RDD[Any]", at_once: int = 1_000_000) -> Iterable[Any]:
    """Return sorted(pairs.collect()). A large result is sorted by Spark and fetched in parts."""
    limit = at_once // pairs.persist(StorageLevel.DISK_ONLY).getNumPartitions() + 1
    heads = pairs.mapPartitions(lambda part: [list(islice(part, limit))]).collect()
    if all(len(head) < limit for head in heads):
        return sorted(pair for head in heads for pair in head)
    ordered: Any = pairs.sortByKey(numPartitions=pairs.count() // at_once + 1)
    # This is toLocalIterator, which on Spark 2.3 would end in silence if a task failed.
    parts = range(ordered.getNumPartitions())
    return (pair for part in parts for pair in ordered.context.runJob(ordered, iter, [part]))


def together_lines(summaries: "RDD[Summary]", tasks: int) -> Iterator[str]:
    """Yield the lines of most_purchased_together.csv, in order of wine."""
    lines = (
        summaries.flatMap(lambda summary: summary.baskets.items())
        .reduceByKey(iadd, tasks)
        .mapPartitions(lambda baskets: chunks(baskets, ROWS_PER_BATCH))
        .flatMap(baskets_by_wine)
        .reduceByKey(iadd, tasks)
        .map(lambda pair: (pair[0], best_partners(*pair)))
    )
    return (line for _, line in collect_sorted(lines, at_once=10_000))  # a line may be long


# ---- The command ----


def main() -> None:
    args = parse_args()
    sc: Any = create_context()
    # A quoted cell may hold line breaks, so each file must be one partition.
    settings = sc._jsc.hadoopConfiguration()
    settings.setLong("mapreduce.input.fileinputformat.split.minsize", sys.maxsize)
    files = input_files(sc, args.input, args.outputs.values())
    files = {name: size for name, size in files.items() if size} or files  # Spark skips empty ones
    names, tasks = list(files), task_count(sc, files)

    skipped = sc.accumulator(0) if args.skip_bad_rows else None
    reports = sc.accumulator([], AddingAccumulatorParam([]))

    def summarise(index: int, file: Iterable[bytes]) -> Iterator[Summary]:
        gc.set_threshold(100_000)  # or Python keeps searching a batch of rows for garbage
        text = map(bytes.decode, file)  # faster than Spark's own decoding
        purchases = read_file(text, names[index], skipped, lambda one: reports.add([(index, one)]))
        return map(summarise_purchases, chunks(purchases, ROWS_PER_BATCH))

    lines = read_lines(sc, files, use_unicode=False)
    # With coalesce, small files share a task, and each is still read on its own.
    summaries = lines.mapPartitionsWithIndex(summarise).coalesce(tasks)
    summaries.persist(StorageLevel.DISK_ONLY)
    is_empty = summaries.count() == 0
    require_agreement([one for _, one in sorted(reports.value, key=itemgetter(0))], args.input)
    if is_empty:
        why = "; run without --skip-bad-rows to see why" if skipped and skipped.value else ""
        raise BadInput(f"{args.input} holds no purchase{why}")
    if skipped:
        print(f"bad rows skipped: {skipped.value}", file=sys.stderr)

    results: Dict[Tuple[str, str], Iterable[str]] = defaultdict(list)
    if (TOGETHER, ALL) in args.outputs:
        results[TOGETHER, ALL] = together_lines(summaries, tasks)
    varieties = {variety for analysis, variety in args.outputs if analysis in TOTALS}
    if varieties:
        tables = compute_totals(summaries, varieties, tasks)
        results.update((key, ranked_lines(amounts)) for key, amounts in tables.items())
    for variety in args.variety:
        if ("bottles_sold", fold_case(variety)) not in results:
            raise BadInput(f"{args.input}: no row has the variety {variety!r}")
    write_files(sc, {path: results[key] for key, path in args.outputs.items()})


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
    template.add_argument("--project", "--temp_location", "--num_workers", metavar="X",
                          help="accepted, and unused")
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
        args.input, folder = paths
        args.outputs = folder_form_outputs(parser, folder, args.variety or VARIETIES)
    elif args.input and args.output and len(args.analyses or ()) == 1 and not paths:
        args.outputs = template_form_outputs(parser, args)
    else:
        parser.error("give INPUT OUTPUT_DIR, or --input FILE --output FILE and one analysis")
    return args


def folder_form_outputs(parser: argparse.ArgumentParser, folder: str,
                        varieties: Iterable[str]) -> Outputs:
    """Return the path of every result, for the form INPUT OUTPUT_DIR."""
    prefixes = {fold_case(name): re.sub(r"[\W_]+", "_", name.lower()) + "_" for name in varieties}
    names = {(total, variety): prefix + total
             for variety, prefix in [(ALL, ""), *prefixes.items()] for total in reversed(TOTALS)}
    names[TOGETHER, ALL] = TOGETHER
    if len(set(names.values())) < len(names):
        parser.error("a variety's files would have the same names as others; use --output")
    return {key: os.path.join(folder, f"{name}.csv") for key, name in names.items()}


def template_form_outputs(parser: argparse.ArgumentParser, args: argparse.Namespace) -> Outputs:
    """Return the path of the one result, for the course template's form."""
    [analysis] = args.analyses
    if len(args.variety) > (0 if analysis == TOGETHER else 1):
        parser.error("this form takes one --variety for a total, and none for bought-together")
    return {(analysis, fold_case("".join(args.variety))): args.output}


# ==== You may stop reading here. The rest reads the input and writes the output. ====

# ---- Reading purchases, as spreadsheets save them ----

COLUMNS = ["index", "country", "description", "designation", "points", "price", "province",
           "region1", "region2", "variety", "winery", "quantity", "user", "datetime"]
SALE, TRANSACTION = ["index", "winery", "variety", "price", "quantity"], ["user", "datetime"]
MAX_CELL = 4_000_000  # characters
MAX_TITLE = 5  # non-empty cells in a row above the header; a purchase has more
DAY_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y",
               "%m/%d/%y", "%d/%m/%y", "%m-%d-%Y", "%d-%m-%Y")
# The course's form, on a day that every month has. Such a date needs no slow strptime.
ISO = re.compile(r"""
    \d{4} - (?:0[1-9]|1[0-2]) - (?:0[1-9]|1\d|2[0-8])
    T \d\d:\d\d:\d\d
    """, re.VERBOSE)
DATE_TIME = re.compile(r"""
    ( \d+ [-/.] \d+ [-/.] \d+                           # the day, in any order,
    | \d+ [-/.\s]+ [A-Z]{3,} [-/.,\s]+ \d+              # or as 2 Jan 2020,
    | [A-Z]{3,} [-/.\s]+ \d+ [-/.,\s]+ \d+ )            # or as Jan 2, 2020
    (?: (?:T|,?\s+)
        (\d\d?) : (\d\d) (?::(\d\d))? (\.\d+)?          # hour, minute, second, fraction
        \s* ([AP]M)?
        (?: Z | \+00(?::?00)? | ([-+]\d\d):?(\d\d)? )?  # UTC, or an offset's hours and minutes
    )?""", re.IGNORECASE | re.VERBOSE)
MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?")
ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")  # a long number, after a spreadsheet dropped its digits
NO_DATE = re.compile(r"""
      \D*                       # no digits
    | \d{1,4}                   # only a year
    | \d+:[\d:. APM]*           # only a time
    | \d{4}-[-\dT: ]* | .*:     # cut short
    | \#.* | Err:.*             # a spreadsheet's error
    """, re.VERBOSE)
NUMBER = r"""
    ( \d{0,20} | [1-9]\d{0,2} (?:[GROUP\s]\d{3}){1,6} )     # the whole part, perhaps in groups
    (?: [POINT] (\d{1,20}) )?                               # decimals
    ( [eE][-+]?\d\d? )?                                     # an exponent
    """
NUMBER_STYLES = {point: re.compile(NUMBER.replace("POINT", point).replace("GROUP", group), re.X)
                 for point, group in [(".", ","), (",", ".")]}


class BadRow(Exception):
    """A row that --skip-bad-rows may drop. BadInput stops the job regardless."""


class StylesSeen(NamedTuple):
    """The state of a Styles, in a form that Spark can send to the driver."""

    examples: Dict[Tuple[str, ...], str]  # for each set of styles, a cell that fits just those
    ambiguous: str  # a cell with more than one meaning, or ""


class Styles:
    """Tracks the formats of numbers or dates, and rejects an ambiguous cell if they are mixed.

    >>> numbers = Styles("write every number with a decimal point")
    >>> numbers.note("15", (".", ","))
    >>> numbers.note("1.200", (".",), is_clear=False)
    """

    def __init__(self, hint: str) -> None:
        self.hint, self.ambiguous = hint, ""
        self.examples: Dict[Tuple[str, ...], str] = {}

    def note(self, cell: str, styles: Tuple[str, ...], is_clear: bool = True) -> None:
        """Record the styles that a cell fits. Raise BadInput if that leaves a cell in doubt."""
        self.examples.setdefault(styles, cell)
        self.ambiguous = self.ambiguous or ("" if is_clear else cell)
        self.require_one_style()

    def seen(self) -> StylesSeen:
        """Return what has been noted."""
        return StylesSeen(self.examples, self.ambiguous)

    def merge(self, other: StylesSeen) -> None:
        """Add what was noted in another file. Raise BadInput if that leaves a cell in doubt."""
        self.examples = {**other.examples, **self.examples}
        self.ambiguous = self.ambiguous or other.ambiguous
        self.require_one_style()

    def require_one_style(self) -> None:
        """Raise BadInput if a cell is ambiguous, and no one style fits all cells."""
        if self.ambiguous and not set.intersection(*map(set, self.examples)):
            others = " and ".join(ascii(c) for c in self.examples.values() if c != self.ambiguous)
            raise BadInput(f"{self.ambiguous!a} is ambiguous beside {others}; {self.hint}")


class FileReport(NamedTuple):
    """A file's formats, delimiter and header, for checking that the files agree."""

    numbers: StylesSeen
    dates: StylesSeen
    delimiter: str
    first_row: str  # "" if the file starts with a header
    header: List[str]  # its last one, if it has any


def number_readings(cell: str) -> Dict[str, Decimal]:
    """Return a cell's value with a decimal point and with a decimal comma, where it has one.

    >>> number_readings("1.200,50"), number_readings("1,200")
    ({',': Decimal('1200.50')}, {'.': Decimal('1200'), ',': Decimal('1.200')})
    """
    found = {}
    for point, pattern in NUMBER_STYLES.items():
        match = pattern.fullmatch(cell)
        if match and (match[1] or match[2]):
            digits, decimals, exponent = match.groups("")
            found[point] = Decimal(re.sub(r"\D", "", digits) + "." + decimals + exponent)
    return found


def day_readings(text: str) -> Dict[str, str]:
    """Return the ISO day that a text means in each format that it fits.

    >>> day_readings("1/2/2020")
    {'%m/%d/%Y': '2020-01-02', '%d/%m/%Y': '2020-02-01'}
    """
    days = {}
    for style in (style for style in DAY_FORMATS if style[2] in text):  # its separator
        with suppress(ValueError):
            days[style] = datetime.strptime(text, style).date().isoformat()
    return days


def shortest_spelling(day: str) -> str:
    """Return a day in lower case, with no leading zeros, and an English month in three letters.

    >>> shortest_spelling("02 January 2020"), shortest_spelling("01/02/2020")
    ('2 jan 2020', '1/2/2020')
    """
    unpadded = re.sub(r"\b0(?=\d)", "", " ".join(day.lower().split()))
    return MONTH.sub(r"\1", unpadded)


def to_utc(day: str, clock: str, offset: str) -> Tuple[str, str]:
    """Return a day and clock in UTC. If they are ambiguous, the offset stays in the clock.

    >>> to_utc("2020-01-02", "00:30", "+0100")
    ('2020-01-01', '23:30')
    """
    try:
        moment = datetime.strptime(day + clock + offset, "%Y-%m-%d%H:%M%z")
    except ValueError:
        return day, clock + offset
    utc = time.gmtime(moment.timestamp())
    return time.strftime("%Y-%m-%d", utc), time.strftime("%H:%M", utc)


def date_style(date: str) -> str:
    """Name the style of a date that fits none of our formats, by its first three parts.

    >>> date_style("02-Jan-2020 10:15"), date_style("Jan. 2, 2020"), date_style("43831.5")
    ('9-a-99', 'a 9, 99', 'number')
    """
    shape = re.sub(r"\d\d?", "9", re.sub(r"[^\W\d]+\.?", "a", " ".join(date.split())))
    return "number" if number_readings(date) else "".join(re.findall(r"\W*\w+", shape)[:3])


def cell_text(cell: str) -> str:
    r"""Return a cell's text, stripped, or "" for a database's \N. A bad byte is an error."""
    text = cell.strip()
    return "" if text == r"\N" else require_utf8(text, "a cell")


def header_names(row: List[str]) -> List[str]:
    """Return the columns' names if this row is a header, and an empty list if not.

    >>> header_names(["Index", "Region_1", "Price", "Date Time"]), header_names(["1", "US"])
    (['index', 'region1', 'price', 'datetime'], [])
    """
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
    return names if len(set(names) & set(COLUMNS)) >= 4 else []


def is_default_order(header: List[str]) -> bool:
    """Return whether rows under this header could be read without it."""
    names = header_names(header)
    in_place = all(names.index(name) == COLUMNS.index(name) for name in SALE + TRANSACTION)
    return in_place and not any(names[len(COLUMNS):])


def detect_layout(head: List[str]) -> Tuple[str, int]:
    """Return a file's delimiter and the number of title lines, judging by its first lines."""
    purchases = Counter({",": 0})
    for delimiter in ",;\t":
        rows, title_lines, only_title = csv.reader(head, delimiter=delimiter), 0, True
        with suppress(csv.Error):
            for row in rows:
                if only_title and header_names(row):
                    return delimiter, title_lines
                title_lines = rows.line_num
                only_title = only_title and sum(map(bool, row)) <= MAX_TITLE
                if len(row) >= len(COLUMNS) and number_readings(row[0].strip()):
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
        self.set_columns(COLUMNS)
        self.header: List[str] = []

    def set_columns(self, names: List[str]) -> None:
        """Read later rows by these column names."""
        missing = [name for name in SALE + TRANSACTION if names.count(name) != 1]
        if missing:
            raise BadInput(f"the header needs one column named {', one named '.join(missing)}")
        self.sale_cells = itemgetter(*map(names.index, SALE))
        self.transaction_cells = itemgetter(*map(names.index, TRANSACTION))
        self.width = max(place for place, name in enumerate(names, 1) if name)

    def read_number(self, cell: str, what: str, fits: Callable[[Decimal], bool]) -> Decimal:
        """Parse a number, with a decimal point or comma, that passes `fits`.

        If both readings pass, 1,200 is 1200 in a comma-separated file, and an error in any other.
        """
        values = {point: value for point, value in number_readings(cell).items() if fits(value)}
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
        """Parse the cells of a sale. Raise BadRow if one is missing or impossible."""
        index, winery, variety, price, quantity = (cell.strip() for cell in cells)
        if not cell_text(winery):
            raise BadRow("no winery")
        wine = self.read_number(index.lstrip("\ufeff"), "whole-number index",
                                lambda value: value == int(value) and "E" not in index.upper())
        winery = unicodedata.normalize("NFC", re.sub(r"\n+|\t", " ", winery))
        return Sale(int(wine), winery, fold_case(cell_text(variety)),
                    self.read_number(price.strip("$").strip(), "price", lambda value: True),
                    self.read_number(quantity, "positive quantity", lambda value: value > 0))

    def read_day(self, text: str) -> str:
        """Return a day in ISO form. If it is ambiguous, return its shortest spelling."""
        days = day_readings(text)
        if not days and re.fullmatch(r"\d{4}-\d\d-\d\d|\d\d?[-/]\d\d?[-/]\d{4}", text):
            raise BadRow(f"{text!a} for a date")
        is_clear = len(set(days.values())) == 1
        self.dates.note(text, tuple(days) or (date_style(text),), is_clear)
        return min(days.values()) if is_clear else shortest_spelling(text)

    def read_date_time(self, cell: str) -> str:
        """Return a date-time in ISO form, leaving unclear parts as written, or raise BadRow.

        >>> RowReader(",").read_date_time("7/13/1983 11:23 PM")
        '1983-07-13T23:23:00'
        """
        if ISO.fullmatch(cell):
            self.dates.note(cell, ("%Y-%m-%d",))
            return cell
        match = DATE_TIME.fullmatch(cell_text(cell))
        if not match:
            if NO_DATE.fullmatch(cell) or ROUNDED.fullmatch(cell) or min(cell) < " ":
                fault = f"{cell[:30]!a} for a date-time" if cell_text(cell) else "no date-time"
                raise BadRow(fault)
            self.dates.note(cell, (date_style(cell),), is_clear=False)
            return cell  # it matches only those that are written the same
        day, hour, minute, second, fraction, am_pm, zone_hour, zone_minute = match.groups("")
        hours = int(hour or 0)
        if am_pm and hours <= 12:
            hours = hours % 12 + (12 if am_pm.upper() == "PM" else 0)
        day, clock = self.day_of(day), f"{hours:02}:{minute or '00'}"
        if zone_hour:
            day, clock = to_utc(day, clock, zone_hour + (zone_minute or "00"))
        return f"{day}T{clock}:{second or '00'}{fraction.rstrip('0').rstrip('.')}"

    def read_transaction(self, cells: Tuple[str, str]) -> str:
        """Return the key of a transaction: its date-time and its user."""
        user = cell_text(cells[0])
        if not user or ROUNDED.fullmatch(user):
            raise BadRow(f"{user!a}, a rounded number, for a user" if user else "no user")
        return f"{self.read_date_time(cells[1].strip())} {user}"

    def read_rows(self, rows: Iterable[List[str]], skipped: Any) -> Iterator[Purchase]:
        """Yield the purchase of each row. A header sets the columns for the rows after it.

        A bad row is counted in the accumulator `skipped`. If that is None, it raises BadInput.
        """
        for row in rows:
            try:
                if len(row) != self.width and (len(row) < self.width or any(row[self.width:])):
                    raise BadRow(f"{len(row)} cells, not {self.width}")
                sale = self.sale_of(self.sale_cells(row))
                yield self.transaction_of(self.transaction_cells(row)), sale
            except BadRow as fault:
                if header_names(row):
                    self.set_columns(header_names(row))
                    self.header = row
                elif any(cell.strip() not in ("", r"\N") for cell in row):
                    if skipped is None:
                        quoted = ascii(self.delimiter.join(row)[:80])
                        raise BadInput(f"{quoted} has {fault} (--skip-bad-rows drops it)") from None
                    skipped.add(1)


def read_file(lines: Iterable[str], source: str, skipped: Any,
              report: Callable[[FileReport], None]) -> Iterator[Purchase]:
    """Yield the purchases of one file, and then call `report`."""
    csv.field_size_limit(MAX_CELL)
    lines = iter(lines)
    first = next(lines, "")
    if "\0" in first:  # UTF-16, or an archive
        require_utf8(first, source)
    # A quoted cell may go on in the next line, and csv takes no NUL.
    ended = (line.replace("\0", "\ufffd") + "\n" for line in chain([first], lines))
    head = ["\n" if re.fullmatch("sep=.\n", line) else line for line in islice(ended, 100)]
    delimiter, title = detect_layout(head)
    rows = csv.reader(chain(head[title:], ended), delimiter=delimiter, skipinitialspace=True,
                      strict=True)
    reader = RowReader(delimiter)
    try:
        yield from reader.read_rows(rows, skipped)
    except csv.Error as error:
        cause = "a quote is out of place or never closed, or a cell is too long"
        raise BadInput(f"{source}, by line {title + rows.line_num}: {cause} ({error})") from None
    except BadInput as error:
        raise BadInput(f"{source}, line {title + rows.line_num}: {error}") from None
    first_row = next(filter(str.strip, head[title:]), "").strip()
    report(FileReport(reader.numbers.seen(), reader.dates.seen(), delimiter,
                      "" if header_names(first_row.split(delimiter)) else first_row, reader.header))


def require_agreement(reports: List[FileReport], source: str) -> None:
    """Raise BadInput if one file makes another's numbers, dates or missing header ambiguous."""
    joined = RowReader(",")
    reordered = [one for one in reports if one.header and not is_default_order(one.header)][:2]
    for report in reports:
        try:
            joined.numbers.merge(report.numbers)
            joined.dates.merge(report.dates)
        except BadInput as error:
            raise BadInput(f"{source}: {error}") from None
        for other in reordered:
            if other is not report and other.delimiter in report.first_row:
                raise BadInput(f"{source}: the file that starts with {report.first_row[:80]!a} has "
                               f"no header, and another has {other.delimiter.join(other.header)!a}"
                               "; give every file a header")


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
