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
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from itertools import chain, islice
from operator import add, iadd, itemgetter
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, NamedTuple, Sequence, Set, Tuple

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
    sc = create_context()
    files = input_files(sc, args.input, args.outputs.values())
    summaries = read_summaries(sc, files, args.input, args.skip_bad_rows)
    tasks = task_count(sc, files)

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

# ---- Numbers and dates, as spreadsheets and databases write them ----


class Fit(NamedTuple):
    """The styles that a number, a date or a file's order of columns fits."""

    hint: str  # how to make it clear; only Fits with the same hint are compared
    styles: Tuple[Any, ...]
    is_clear: bool  # whether it can have only one meaning


NUMBER = r"""
    ( \d{0,20} | [1-9]\d{0,2} (?:[GROUP\s]\d{3}){1,6} )     # the whole part, perhaps in groups
    (?: [POINT] (\d{1,20}) )?                               # decimals
    ( [eE][-+]?\d\d? )?                                     # an exponent
    """
NUMBER_STYLES = {point: re.compile(NUMBER.replace("POINT", point).replace("GROUP", group), re.X)
                 for point, group in [(".", ","), (",", ".")]}
ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")  # a long number, after a spreadsheet dropped its digits

MONTHS = "january february march april may june july august september october november december"
DAY, MONTH, YEAR = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<year>\d\d|[12]\d{3})"
DAY_STYLES = {
    "2020-01-31": rf"(?P<year>[12]\d\d\d)[-/.]{MONTH}[-/.]{DAY}",
    "31.01.2020": rf"{DAY}\.{MONTH}\.{YEAR}",
    "1/31/2020": rf"{MONTH}[-/]{DAY}[-/]{YEAR}",
    "31/1/2020": rf"{DAY}[-/]{MONTH}[-/]{YEAR}",
    "31 Jan 2020": rf"{DAY}[-/.\s]+(?P<month>[a-z]{{3,}})[-/.,\s]+{YEAR}",
    "Jan 31, 2020": rf"(?P<month>[a-z]{{3,}})[-/.\s]+{DAY}[-/.,\s]+{YEAR}",
}
DATE_TIME = re.compile(r"""
    (?: (?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s )? (?P<day> .{6,20}? )
    (?: (?: T | -(?=\d\d\.) | ,?\s+ | \s+at\s+ )
        (?P<hour> [01]?\d|2[0-3] ) [:.] (?P<minute> [0-5]\d )
        (?: [:.] (?P<second> [0-5]\d ) (?: [:.] (?P<fraction> \d+ ) )? )?
        (?: \s* (?P<half> [ap] ) \.?m\.? )?
        \s* (?:Z|UTC|GMT)? (?: (?P<zone> [-+](?:0?\d|1[0-4]) ) :? (?P<zone_minute> [0-5]\d )? )?
    )?""", re.IGNORECASE | re.VERBOSE)
SERIAL, SERIAL_ZERO = re.compile(r"\d{5}([.,]\d+)?"), datetime(1899, 12, 30)  # a count of days
# The course's form, on a day that every month has. Such a cell is right as it stands.
ISO = re.compile(r"(?a)[12]\d{3}-(0[1-9]|1[0-2])-(?!00|29)[012]\dT([01]\d|2[0-3])(:[0-5]\d){2}")
NUMBER_HINT, DATE_HINT = "give every number two decimals", "write every date like 2020-01-31"
ISO_FIT = Fit(DATE_HINT, (("2020-01-31", 0),), True)


def require_one_style(examples: Dict[Fit, str]) -> None:
    """Raise BadInput if a cell is ambiguous, and no one style fits all cells of its kind."""
    for fit, cell in examples.items():
        alike = [other for other in examples if other.hint == fit.hint]
        if not fit.is_clear and not set(fit.styles).intersection(*(one.styles for one in alike)):
            others = " and ".join(ascii(examples[other]) for other in alike if other != fit)
            raise BadInput(f"{cell!a} is ambiguous beside {others}; {fit.hint}")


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


def day_readings(text: str) -> Dict[str, datetime]:
    """Return the day that a lower-case text means in each of DAY_STYLES that it fits.

    >>> {style: f"{day:%Y-%m-%d}" for style, day in day_readings("1/2/20").items()}
    {'1/31/2020': '2020-01-02', '31/1/2020': '2020-02-01'}
    """
    days = {}
    for style, pattern in DAY_STYLES.items():
        match = re.fullmatch(pattern, text)
        if match:
            day, month, year = match.group("day", "month", "year")
            named = (i for i, name in enumerate(MONTHS.split(), 1) if name.startswith(month))
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as in C
            with suppress(ValueError):
                days[style] = datetime(century + int(year), int(next(named, month)), int(day))
    return days


def parse_date_time(cell: str, read_day: Callable[[str], Dict[str, datetime]]) -> Tuple[str, Fit]:
    """Return a cell's moment, in UTC and in the course's form, and its Fit. Or raise BadRow.

    1/2/2020 is read with its month first. If all dates share one such style and one offset, the
    other order would give the same transactions.

    >>> parse_date_time("13 July 1983 11:23 PM +01:00", day_readings)[0]
    '1983-07-13T22:23:00'
    """
    if SERIAL.fullmatch(cell):
        moment = SERIAL_ZERO + timedelta(seconds=round(float(cell.replace(",", ".")) * 86400))
        return moment.isoformat(), ISO_FIT
    match = DATE_TIME.fullmatch(cell.lower())
    days = match and read_day(match["day"])
    if not match or not days or (match["half"] == "a" and int(match["hour"]) > 12):
        raise bad_cell(cell, "date-time", " like 2020-01-31T22:15:00")
    _, hour, minute, second, fraction, _, zone, zone_minute = match.groups("0")
    hours = int(hour) % 12 + {"a": 0, "p": 12}[match["half"]] if match["half"] else int(hour)
    offset = int(zone) * 60 + (-int(zone_minute) if "-" in zone else int(zone_minute))
    clock = timedelta(hours=hours, minutes=int(minute) - offset, seconds=int(second))
    moment = next(iter(days.values())) + clock
    fit = Fit(DATE_HINT, tuple((style, offset) for style in days), len(set(days.values())) == 1)
    return moment.isoformat() + f".{fraction}".rstrip(".0"), fit


# ---- Rows and files ----

COLUMNS = ["index", "country", "description", "designation", "points", "price", "province",
           "region1", "region2", "variety", "winery", "quantity", "user", "datetime"]
SALE, TRANSACTION = ["index", "winery", "variety", "price", "quantity"], ["user", "datetime"]
MAX_CELL = 4_000_000  # characters
HEAD_LINES = 100  # these tell a file's layout
MIN_SPLIT_BYTES = 2**23  # a smaller file is read sooner than it is shared
MIN_SPLIT_SETTING = "mapreduce.input.fileinputformat.split.minsize"
MAX_TITLE = 5  # non-empty cells in a row above the header; a purchase has more
# Between tabs, a cell such as: "Lovely" says the maker. Databases do not quote such a cell.
QUOTES_AS_TEXT = re.compile(r'(?<![^\t]) *"[^"\t\n]+" *[^"\s][^\t\n]*')


class BadRow(Exception):
    """A row that --skip-bad-rows may drop. Its last argument is the reason that is counted."""


class FileReport(NamedTuple):
    """The styles that a file has, and its number of bad rows for each reason."""

    examples: Dict[Fit, str]
    skipped: Dict[str, int]


def bad_cell(cell: str, what: str, hint: str = "") -> BadRow:
    """Return the error for a cell that should have held `what`."""
    fault = f"{cell[:40]!a} for a {what}{hint}"
    return BadRow(fault, f"a bad {what}") if cell else BadRow(f"no {what}")


def cell_text(cell: str) -> str:
    r"""Return a cell's text, stripped, or "" for a database's \N. A bad byte is an error."""
    text = cell.strip()
    return "" if text == r"\N" else require_utf8(text, "a cell")


def column_names(row: List[str]) -> List[str]:
    """Return a header's cells in the form of COLUMNS.

    >>> column_names(["Region_1", "Date Time"])
    ['region1', 'datetime']
    """
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in row]


def is_header(row: List[str]) -> bool:
    return len(set(column_names(row)) & set(COLUMNS)) >= 4


def detect_layout(head: List[str]) -> Tuple[str, int, List[str]]:
    """Return a file's delimiter, its number of title lines and the row after those."""
    layouts = {}
    for delimiter in "\t;,":  # in a tie, the last one wins
        rows, title_lines, purchases = csv.reader(head, delimiter=delimiter), 0, 0
        top: List[str] = []
        with suppress(csv.Error):
            for row in rows:
                if not top and (is_header(row) or sum(map(bool, row)) > MAX_TITLE):
                    top = row
                title_lines = title_lines if top else rows.line_num
                purchases += len(row) >= len(COLUMNS) and bool(number_readings(row[0].strip()))
        title_lines = title_lines if is_header(top) else 0
        layouts[is_header(top), purchases, len(top)] = delimiter, title_lines, top
    return layouts[max(layouts)]


class RowReader:
    """Turns the rows of one file into purchases. A header says where later rows keep each cell."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self.examples: Dict[Fit, str] = {}
        self.skipped: "Counter[str]" = Counter()
        # Cells repeat, so each is read once.
        self.sale_of = lru_cache(2**16)(self.read_sale)
        self.day_of = lru_cache(2**16)(day_readings)
        self.transaction_of = lru_cache(2**8)(self.read_transaction)
        self.set_header([])

    def set_header(self, header: List[str]) -> None:
        """Read later rows by this header, or by COLUMNS if it is empty."""
        names = column_names(header) or COLUMNS
        missing = [name for name in SALE + TRANSACTION if names.count(name) != 1]
        if missing:
            raise BadInput(f"the header needs one column named {', one named '.join(missing)}")
        self.sale_cells = itemgetter(*map(names.index, SALE))
        self.transaction_cells = itemgetter(*map(names.index, TRANSACTION))
        self.width = max(place for place, name in enumerate(names, 1) if name)
        self.order = (self.width, *map(names.index, SALE + TRANSACTION))

    def note(self, cell: str, fit: Fit) -> None:
        """Keep one example of each Fit. Raise BadInput if that leaves a cell in doubt."""
        if fit not in self.examples:
            self.examples[fit] = cell
            require_one_style(self.examples)

    def read_number(self, cell: str, what: str, fits: Callable[[Decimal], bool]) -> Decimal:
        """Parse a number, with a decimal point or comma, that passes `fits`.

        If both readings pass, 1,200 is 1200 in a comma-separated file, and an error in any other.
        """
        values = {point: value for point, value in number_readings(cell).items() if fits(value)}
        if not values:
            raise bad_cell(cell, what)
        is_clear = len(set(values.values())) == 1
        if not is_clear and self.delimiter != ",":
            one, other = (f"{value.normalize():f}" for value in values.values())
            raise BadInput(f"{cell} may be {one} or {other}; use two decimals")
        if not cell.isdigit():
            self.note(cell, Fit(NUMBER_HINT, tuple(values) if is_clear else (".",), is_clear))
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

    def read_transaction(self, cells: Tuple[str, str]) -> str:
        """Return the key of a transaction: its date-time and its user."""
        user, when = map(cell_text, cells)
        if not user or ROUNDED.fullmatch(user):
            raise BadRow("a rounded number for a user" if user else "no user")
        moment, fit = (when, ISO_FIT) if ISO.fullmatch(when) else parse_date_time(when, self.day_of)
        self.note(when, fit)
        return f"{moment} {user}"

    def require_one_row(self, row: List[str]) -> None:
        """Raise BadInput if a quote that was meant as text has swallowed other rows."""
        for cell in row:  # prose has commas too, but no line that starts as a purchase does
            is_prose = self.delimiter == "," and not re.search(r"\n\d+,.*\Z", cell)
            if cell.count(self.delimiter) >= self.width - 1 and not is_prose:
                raise BadInput("a quote has joined several rows; export with every cell in quotes")

    def read_rows(self, rows: Any, skip_bad_rows: bool) -> Iterator[Purchase]:
        """Yield the purchase of each row of a csv.reader. A bad row is counted, or raises."""
        line = 0
        for row in rows:
            if rows.line_num > line + 1:
                self.require_one_row(row)
            line = rows.line_num
            try:
                if len(row) != self.width and (len(row) < self.width or any(row[self.width:])):
                    raise BadRow(f"{len(row)} cells, not {self.width}")
                sale = self.sale_of(self.sale_cells(row))
                yield self.transaction_of(self.transaction_cells(row)), sale
            except BadRow as bad:
                if is_header(row):
                    self.set_header(row)
                elif any(cell.strip() not in ("", r"\N") for cell in row):
                    if not skip_bad_rows:
                        fault = f"{self.delimiter.join(row)[:80]!a} has {bad.args[0]}"
                        raise BadInput(f"{fault} (--skip-bad-rows drops it)") from None
                    self.skipped[bad.args[-1]] += 1


def csv_lines(lines: Iterable[str]) -> Iterator[str]:
    """End each line, as a quoted cell may go on in the next. csv takes no NUL."""
    return (line.replace("\0", "\ufffd") + "\n" for line in lines)


def read_file(lines: Iterable[str], source: str, skip_bad_rows: bool,
              report: Callable[[FileReport], None], file_head: Sequence[str] = (),
              is_first: bool = True) -> Iterator[Purchase]:
    """Yield the purchases of one file, and then call `report`.

    To read one split of a file, give the file's first lines. It raises if the cut could matter.
    """
    csv.field_size_limit(MAX_CELL)
    rest = iter(lines)
    head = list(islice(rest, HEAD_LINES) if is_first else file_head)
    if head and "\0" in head[0]:  # UTF-16, or an archive
        require_utf8(head[0], source)
    head = ["\n" if re.fullmatch("sep=.\n", line) else line for line in csv_lines(head)]
    delimiter, title, top = detect_layout(head)
    body: Iterable[str] = chain(head[title:] if is_first else [], csv_lines(rest))
    if delimiter == "\t":
        body = map(partial(QUOTES_AS_TEXT.sub, lambda m: '"%s"' % m[0].replace('"', '""')), body)
    rows = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    reader = RowReader(delimiter)
    try:
        has_header = any(map(is_header, csv.reader(head, delimiter=delimiter)))
        if is_header(top) or not (has_header or any(map(number_readings, map(str.strip, top)))):
            reader.set_header(top)  # for a header of other names, this says which ones it lacks
        first_order = reader.order
        yield from reader.read_rows(rows, skip_bad_rows)
        if file_head and (len(head) < len(file_head) or reader.order != first_order):
            raise BadInput("the next split cannot know its columns")
    except csv.Error as error:
        cause = "a quote is out of place or never closed, or a cell is too long"
        raise BadInput(f"{source}, by line {title + rows.line_num}: {cause} ({error})") from None
    except BadInput as error:
        raise BadInput(f"{source}, line {title + (rows.line_num or 1)}: {error}") from None
    if top:  # without a header, it may be a piece of a file that had another order
        order = Fit(f"give every file a header, if {delimiter!a} separates its cells",
                    (reader.order,), is_header(top))
        reader.note(delimiter.join(top)[:80], order)
    report(FileReport(reader.examples, reader.skipped))


def read_in_splits(sc: Any, files: "Files", skip_bad_rows: bool,
                   split_bytes: int) -> Tuple["RDD[Summary]", List[FileReport]]:
    """Summarise and check all purchases. Only files above `split_bytes` are shared among tasks."""
    settings, found = sc._jsc.hadoopConfiguration(), sc.accumulator([], AddingAccumulatorParam([]))

    def read(names: List[str], is_split: bool) -> "RDD[Summary]":
        lines = read_lines(sc, {name: files[name] for name in names}, use_unicode=False)
        head = list(map(bytes.decode, lines.take(HEAD_LINES))) if is_split else []

        def summarise(index: int, split: Iterable[bytes]) -> Iterator[Summary]:
            gc.set_threshold(100_000)  # or Python keeps searching a batch of rows for garbage
            name, start = (names[0], index) if is_split else (names[index], 0)
            rows = read_file(map(bytes.decode, split), name, skip_bad_rows,
                             lambda report: found.add([((name, start), report)]), head, start == 0)
            return map(summarise_purchases, chunks(rows, ROWS_PER_BATCH))

        return lines.mapPartitionsWithIndex(summarise)

    settings.setLong(MIN_SPLIT_SETTING, split_bytes)
    parts = [read([name], True) for name, size in files.items() if size > split_bytes]
    small = [name for name, size in files.items() if 0 < size <= split_bytes]
    # With coalesce, small files share a task, and each is still read on its own.
    summaries = sc.union(parts + [read(small, False)] if small else parts or [sc.emptyRDD()])
    summaries = summaries.coalesce(task_count(sc, files)).persist(StorageLevel.DISK_ONLY)
    summaries.count()
    settings.unset(MIN_SPLIT_SETTING)
    reports = [one for _, one in sorted(dict(found.value).items())]  # a task may have run twice
    require_one_style({fit: cell for report in reports for fit, cell in report.examples.items()})
    return summaries, reports


def read_summaries(sc: Any, files: "Files", source: str, skip_bad_rows: bool) -> "RDD[Summary]":
    """Return summaries of all purchases. If reading in splits fails, read each file in one task.

    A split may end inside a quoted cell, which csv refuses. Nor does a split know its line numbers.
    """
    split_bytes = max(math.ceil(sum(files.values()) / task_count(sc, files)), MIN_SPLIT_BYTES)
    try:
        summaries, reports = read_in_splits(sc, files, skip_bad_rows, split_bytes)
    except Exception as error:
        if not describe_error(error) or max(files.values()) <= split_bytes:
            raise
        summaries, reports = read_in_splits(sc, files, skip_bad_rows, sys.maxsize)
    skipped: "Counter[str]" = sum((Counter(report.skipped) for report in reports), Counter())
    # Each purchase leaves the example of a date.
    if not any(fit.hint == DATE_HINT for report in reports for fit in report.examples):
        why = "; run without --skip-bad-rows to see why" if skipped else ""
        raise BadInput(f"{source} holds no purchase{why}")
    if skip_bad_rows:
        reasons = "".join(f"\n  {count} with {reason}" for reason, count in skipped.most_common())
        print(f"bad rows skipped: {sum(skipped.values())}{reasons}", file=sys.stderr)
    return summaries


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
