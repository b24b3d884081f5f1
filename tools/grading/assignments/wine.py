"""wine_analysis.py: sales, and wines bought together."""

import csv
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import islice, permutations
from pathlib import Path
from random import Random
from typing import Any

from tools.grading.tables import WRONG_FORMAT, Cells, loose, ranked, tabbed, table, tables
from tools.grading.task import USES_SPARK, Check, CheckFailed, Input, Run, Task
from tools.inputs import synthetic

VARIETIES = ["Chardonnay", "Malbec", "Pinot Noir", "Riesling", "Sauvignon Blanc", "Zinfandel"]
TOGETHER = "most_purchased_together.csv"
PURCHASES = Input("wine.csv", lambda seed: islice(synthetic.wine_lines(Random(seed)), 10_000))
TOTALS_HINT = "parse with csv, as cells hold commas; wineries match in any case"
TOGETHER_HINT = "a pair counts once for each user and date-time; list every best partner"
ORDER_HINT = "list tied partners in ascending order as numbers, so 9 before 10"


def oracle(purchases: Path) -> dict[str, list[str]]:
    """Return each file's right lines, for an input in the course's own layout."""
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
        prefix = prefix_of(variety)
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


def in_any_case(line: str) -> Cells:
    """Return a line's cells with the winery in lower case, as the handout leaves its case free."""
    name, *cells = loose(line)
    return (name.lower(), *cells)


def prefix_of(variety: str) -> str:
    return variety and variety.lower().replace(" ", "_") + "_"


def totals(run: Run) -> str:
    """Check the overall totals, and those of each variety written. The handout asks for one."""
    prefixes = list(map(prefix_of, VARIETIES))
    written = [prefix for prefix in prefixes if run.exact or any(run.output.glob(f"{prefix}*"))]
    left_out = tuple(set(prefixes) - set(written or prefixes[:1]))
    names = [name for name in run.answer if name != TOGETHER and not name.startswith(left_out)]
    files = {name: run.answer[name] for name in names}
    return tables(run.output, files, run.exact, reading=in_any_case)


def with_sorted_partners(line: str) -> Cells:
    cells = loose(line)
    return (cells[0], *sorted(cells[1:-1]), cells[-1])


def together(run: Run) -> str:
    """Check each wine's partners. The right ones in the wrong order cost as a wrong format does."""
    path = run.output if run.task.output == TOGETHER else run.output / TOGETHER
    table(path, run.answer[TOGETHER], run.exact, reading=with_sorted_partners)
    try:
        return table(path, run.answer[TOGETHER], run.exact)
    except CheckFailed as fault:
        raise CheckFailed(str(fault), WRONG_FORMAT, hint=ORDER_HINT) from None


def one_file(run: Run) -> str:
    return table(run.output, run.answer[run.task.output], run.exact, reading=in_any_case)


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
        Check("every line", 5, together, TOGETHER_HINT),
    ),
]
