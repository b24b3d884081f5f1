"""wine_analysis.py: sales, and wines bought together."""

import csv
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import islice, permutations
from pathlib import Path
from random import Random
from typing import Any

from tools.grading.tables import Cells, loose, ranked, tabbed, table, tables
from tools.grading.task import USES_SPARK, Check, Input, Run, Task
from tools.inputs import synthetic

VARIETIES = ["Chardonnay", "Malbec", "Pinot Noir", "Riesling", "Sauvignon Blanc", "Zinfandel"]
TOGETHER = "most_purchased_together.csv"
PURCHASES = Input("wine.csv", lambda seed: islice(synthetic.wine_lines(Random(seed)), 10_000))
TOTALS_HINT = "parse with csv, as cells hold commas; wineries match in any case"
TOGETHER_HINT = "a pair counts once for each user and date-time; list every best partner"


def oracle(purchases: Path) -> dict[str, list[str]]:
    """For a file in the course's own layout, with or without a header."""
    with purchases.open(encoding="utf-8-sig", newline="") as file:
        rows = [[cell.strip() for cell in row] for row in csv.reader(file) if any(row)]
    rows = [row for row in rows if row[5].lower() != "price"]
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    baskets = defaultdict(set)
    for row in rows:
        spellings[row[10].lower()][row[10]] += 1
        baskets[row[12], row[13]].add(int(row[0]))
    spelling = {key: ranked(counts)[0][0] for key, counts in spellings.items()}
    files = {}
    for variety in ["", *VARIETIES]:
        totals: dict[str, Any] = {
            f"{by}{what}": defaultdict(Decimal)
            for by in ("", "winery_")
            for what in ("bottles", "dollars")
        }
        for row in (row for row in rows if variety.lower() in ("", row[9].lower())):
            for by, key in ("", int(row[0])), ("winery_", spelling[row[10].lower()]):
                totals[by + "bottles"][key] += int(row[11])
                totals[by + "dollars"][key] += int(row[11]) * Decimal(row[5])
        prefix = variety and variety.lower().replace(" ", "_") + "_"
        for name, sums in totals.items():
            files[f"{prefix}{name}_sold.csv"] = tabbed(
                (key, f"{total:.2f}".removesuffix(".00")) for key, total in ranked(sums)
            )
    partners: dict[int, Counter[int]] = {int(row[0]): Counter() for row in rows}
    for basket in baskets.values():
        for one, other in permutations(basket, 2):
            partners[one][other] += 1
    together = []
    for index, counts in sorted(partners.items()):
        most = max(counts.values(), default=0)
        best: list[Any] = [other for other in sorted(counts) if counts[other] == most] or [None]
        together.append([index, *best, most])
    return files | {TOGETHER: tabbed(together)}


def in_any_form(line: str) -> Cells:
    """A winery's case is free, and so is the order of a wine's partners."""
    cells = loose(line)
    return (cells[0].lower(), *sorted(cells[1:-1]), cells[-1])


def totals(run: Run) -> str:
    files = {name: lines for name, lines in run.answer.items() if name != TOGETHER}
    return tables(run.output, files, run.exact, reading=in_any_form)


def together(run: Run) -> str:
    return table(run.output / TOGETHER, run.answer[TOGETHER], run.exact, reading=in_any_form)


def one_file(run: Run) -> str:
    return table(run.output, run.answer[run.task.output], run.exact, reading=in_any_form)


def task_for(name: str, arguments: str, output: str, *checks: Check) -> Task:
    inputs = {"purchases": PURCHASES}
    return Task(
        name, "wine_analysis.py", arguments, inputs, output, [USES_SPARK, *checks], 5, oracle
    )


TEMPLATE = "--input {purchases} --output {output} --runner Direct"
PLACE = 6
TASKS = [
    task_for(
        "wine_analysis",
        "{purchases} {output}",
        "wine",
        Check("totals", 3, totals, TOTALS_HINT),
        Check("bought together", 2, together, TOGETHER_HINT),
    ),
    task_for(
        "wine_wineries",
        f"{TEMPLATE} --winery_dollars_sold",
        "winery_dollars_sold.csv",
        Check("every line", 5, one_file, TOTALS_HINT),
    ),
    task_for(
        "wine_together",
        f"{TEMPLATE} --purchased_together",
        TOGETHER,
        Check("every line", 5, one_file, TOGETHER_HINT),
    ),
]
