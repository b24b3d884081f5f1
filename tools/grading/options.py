"""What running our own scripts and grading have in common: options, and the closing table."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tools.grading import folder
from tools.grading.marking import feedback
from tools.grading.marking.verdicts import PASS, Result
from tools.grading.rubric import BadRubric, Rubric, read_rubric
from tools.grading.running.execution import Plan
from tools.grading.task import Task
from tools.paths import short
from tools.spark.cluster import cluster
from tools.spark.processes import spark_submit


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cluster", action="store_true", help="on a master and two workers")
    add("--time-scale", metavar="FACTOR", type=float, help="more time, for a slow machine")
    add("--out", metavar="DIR", type=Path, help="(default: out, out/grade or out/class)")
    add("--no-charts", dest="charts", action="store_false", help="leave them out of report.html")


def chosen(tasks: list[Task], names: list[str]) -> list[Task]:
    """A script's name stands for all of its tasks, unless a task has that name."""
    known = {task.name for task in tasks}
    scripts = {name.removesuffix(".py") + ".py" for name in names if name not in known}
    if unknown := scripts - {task.script for task in tasks}:
        raise BadRubric(f"no task {min(unknown)[:-3]!r}; choose from {', '.join(sorted(known))}")
    return [task for task in tasks if not names or task.name in names or task.script in scripts]


def settle(
    parser: argparse.ArgumentParser, args: argparse.Namespace, file: Path | None, default: Path
) -> Rubric:
    """Checks the options above, and fills in args.tasks, args.time_scale and args.out."""
    try:
        rubric = read_rubric(file)
        args.tasks = chosen(rubric.tasks, args.names)
    except BadRubric as error:
        parser.error(str(error))
    args.time_scale = rubric.time_scale if args.time_scale is None else args.time_scale
    args.out = (args.out or default).absolute()
    if args.out != default and not folder.is_ours(args.out):
        parser.error(f"--out {args.out} holds other files; give a new or empty folder")
    if not 0 < args.time_scale <= 100:
        parser.error("--time-scale is above 0 and at most 100")
    if args.cluster and not spark_submit().with_name("spark-class").exists():
        parser.error(f"--cluster needs a spark-class beside {spark_submit()}")
    return rubric


@contextmanager
def planned(args: argparse.Namespace) -> Iterator[Plan]:
    with folder.locked(args.out):
        for name in feedback.FILES:  # an earlier run's must not pass for this one's
            folder.set_aside(args.out / name, args.out)
        if args.cluster:
            print("Starting a master and two workers")
        with cluster(args.out / "cluster") if args.cluster else nullcontext() as spark:
            yield Plan(args.out, args.time_scale, spark.options if spark else ())


def run_each(tasks: list[Task], plan: Plan, result_of: Callable[[Task], Result]) -> list[Result]:
    results = []
    for task in tasks:
        print(f"\n== {task.name}")
        results.append(result := result_of(task))
        print(f"{result.detail}\n{result.verdict}")
        if result.verdict != PASS and result.seconds > 0.5:
            print("Its log:", short(plan.out / f"logs/{task.name}.log"))
    return results


def conclude(results: list[Result], written: list[Path], with_scores: bool) -> int:
    """The exit code."""
    print("\nWrote", ", ".join(map(short, written)))
    print("\n" + feedback.table(results, with_scores), end="")
    if any(result.error for result in results):
        return 3
    return 0 if all(result.verdict == PASS for result in results) else 1
