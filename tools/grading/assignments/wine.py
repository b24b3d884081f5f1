"""wine_analysis.py: sales, and wines bought together."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any

from tools.grading.causes import has, ratio_of_totals
from tools.grading.tables import WRONG_FORMAT, Cells, any_of, loose, ranked, tabbed, table, tables
from tools.grading.task import USES_SPARK, Check, CheckFailed, Input, Run, Task
from tools.inputs import synthetic

VARIETIES = ["Chardonnay", "Malbec", "Pinot Noir", "Riesling", "Sauvignon Blanc", "Zinfandel"]
TOGETHER = "most_purchased_together.csv"
TOTALS_HINT = "add up quantities, and price times quantity; parse with csv, as cells hold commas"
TOGETHER_HINT = "a pair counts once for each user and date-time; list every best partner"
ORDER_HINT = "list tied partners in ascending order as numbers, so 9 before 10"


def purchase_lines(seed: int) -> Iterator[str]:
    """Yield rows in no order. Buyers return, times are shared, and five wines are bought alone.

    As in the course's file, prices are whole. No basket has a wine twice: readings differ on that.
    """
    rng = Random(seed)
    catalogue = synthetic.wine_catalogue(rng, cents=False)
    draw = synthetic.skewed(rng, catalogue[:-5], 0.5)
    baskets = [dict.fromkeys(draw(rng.choice([1, 1, 2, 2, 3, 4, 5]))) for _ in range(3900)]
    baskets += [{wine: None} for wine in catalogue[-5:]]
    users = [name.title() for name in synthetic.made_up_words(rng, 400)]
    times = [datetime(2015, 1, 1) + timedelta(seconds=s) for s in rng.sample(range(10**7), 2000)]
    visits = rng.sample(range(len(users) * len(times)), len(baskets))
    rows = [
        f"{wine},{rng.choice([1, 1, 1, 2, 3, 6])},{users[user]},{times[time].isoformat()}\n"
        for basket, (time, user) in zip(
            baskets, (divmod(v, len(users)) for v in visits), strict=True
        )
        for wine in basket
    ]
    return iter(rng.sample(rows, len(rows)))


PURCHASES = Input("wine.csv", purchase_lines)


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


def together_cause(got: list[Cells], right: list[Cells]) -> str | None:
    if any(line[0] in line[1:-1] for line in got):
        return "a wine is listed as its own partner"
    if ratio_of_totals(got, right) == 2:
        return "each count is twice too high: count a pair once in a transaction"
    if ratio_of_totals(got, right) > 1.05:
        return "the counts are too high: a transaction is one user and one date-time, both"
    if has("^None$", right) and not has("^None$", got):
        return "a wine that was never bought with another needs a line too, with None and 0"
    if max(map(len, got)) == 3 < max(map(len, right)):
        return "no line has a tie: list every partner that has the highest count"
    return None


def together(run: Run) -> str:
    """Check each wine's partners. The right ones in the wrong order cost as a wrong format does."""
    path = run.output if run.task.output == TOGETHER else run.output / TOGETHER
    right = run.answer[TOGETHER]
    table(path, right, run.exact, reading=with_sorted_partners, cause=together_cause)
    try:
        return table(path, right, run.exact)
    except CheckFailed as fault:
        raise CheckFailed(str(fault), WRONG_FORMAT, hint=ORDER_HINT) from None


def totals_cause(got: list[Cells], right: list[Cells]) -> str | None:
    if has('"', got) and not has('"', right):
        return "a name is cut at a comma: parse the rows with csv, not with split"
    if len({line[0] for line in got}) < len(got):
        return "a name is listed twice: wineries match in any case"
    if ratio_of_totals(got, right) > 1.5 and len(got) > len(right):
        return "other varieties are counted: keep only the rows of the one that --variety names"
    if ratio_of_totals(got, right) < 0.9:
        return "the totals are too low: a row may be for several bottles"
    return None


def one_total(total: str, by_variety: bool, run: Run) -> str:
    """Check one file. Any of the six varieties will do, as the handout lets a surname choose."""
    varieties = VARIETIES[: 1 if run.exact else None] if by_variety else [""]
    answers = [run.answer[f"{prefix_of(variety)}{total}.csv"] for variety in varieties]
    check = partial(table, run.output, exact=run.exact, reading=in_any_case, cause=totals_cause)
    return any_of(partial(check, lines) for lines in [*filter(None, answers)] or answers)


def task_for(name: str, arguments: str, output: str, *checks: Check, **more: Any) -> Task:
    inputs = {"purchases": PURCHASES}
    task = Task(
        name, "wine_analysis.py", arguments, inputs, output, [USES_SPARK, *checks], 5, oracle
    )
    return replace(task, **more)


def total_task(name: str, total: str, by_variety: bool, **more: Any) -> Task:
    option, prefix = (f" --variety {VARIETIES[0]}", VARIETIES[0]) if by_variety else ("", "")
    key = "WINERY" if "winery" in total else "WINE_INDEX"
    return task_for(
        name,
        f"{TEMPLATE}{option} --{total}",
        f"{prefix_of(prefix)}{total}.csv",
        Check("every line", 5, partial(one_total, total, by_variety), TOTALS_HINT),
        writes=f"`{key}<tab>{total.split('_')[-2].upper()}` on each line, in any order",
        **more,
    )


TEMPLATE = "--input {purchases} --output {output} --runner Direct"
# These repeat most of wine_wineries. With their short limit, all tasks fit Gradescope's 40 minutes.
MINOR = {"points": 1, "time_limit": 60}
PLACE = 6
TASKS = [
    task_for(
        "wine_analysis",
        "{purchases} {output}",
        "wine",
        Check("totals", 3, totals, f"{TOTALS_HINT}; wineries match in any case"),
        Check("bought together", 2, together, TOGETHER_HINT),
        writes="A folder with the nine files of the other wine tasks, as the handout names them",
        is_asked=False,
    ),
    total_task("wine_bottles", "bottles_sold", False, **MINOR),
    total_task("wine_dollars", "dollars_sold", False, **MINOR),
    total_task("wine_winery_bottles", "winery_bottles_sold", False, **MINOR),
    total_task("wine_wineries", "winery_dollars_sold", False),
    total_task("wine_variety_bottles", "bottles_sold", True, **MINOR),
    total_task("wine_variety_dollars", "dollars_sold", True, **MINOR),
    total_task("wine_variety_winery_bottles", "winery_bottles_sold", True, **MINOR),
    total_task("wine_variety_wineries", "winery_dollars_sold", True, **MINOR),
    task_for(
        "wine_together",
        f"{TEMPLATE} --purchased_together",
        TOGETHER,
        Check("every line", 5, together, TOGETHER_HINT),
        writes="For each wine, between tabs: its index, its best partners in ascending order or "
        "`None`, and how often they were bought together",
    ),
]
