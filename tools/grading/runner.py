"""Runs tasks one after another in an --out folder, and prints their results."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tools.grading import folder
from tools.grading.marking import feedback
from tools.grading.marking.verdicts import PASS, Result
from tools.grading.running.execution import Plan
from tools.grading.running.sandbox import NoSandbox
from tools.grading.task import Task
from tools.paths import short
from tools.spark.cluster import cluster


@contextmanager
def planned(args: argparse.Namespace, sandbox: NoSandbox) -> Iterator[Plan]:
    """Lock the --out folder, and start the cluster if one was asked for."""
    with folder.locked(args.out):
        for name in feedback.FILES:  # an earlier run's must not pass for this one's
            folder.move_to_previous(args.out / name, args.out)
        if args.cluster:
            print("Starting a master and two workers")
        with cluster(args.out / "cluster") if args.cluster else nullcontext() as options:
            yield Plan(args.out, args.time_scale, options or (), sandbox)


def run_each(tasks: list[Task], plan: Plan, result_of: Callable[[Task], Result]) -> list[Result]:
    results = []
    for task in tasks:
        print(f"\n== {task.name}")
        results.append(result := result_of(task))
        print(f"{result.detail}\n{result.verdict}")
        if result.verdict != PASS and result.seconds > 0.5:
            print("Its log:", short(plan.out / f"logs/{task.name}.log"))
    return results


def print_summary(results: list[Result], written: list[Path], with_scores: bool) -> int:
    """Print the closing table, and return the exit code."""
    print("\nWrote", ", ".join(map(short, written)))
    print("\n" + feedback.table(results, with_scores), end="")
    if any(result.error for result in results):
        return 3
    return 0 if all(result.verdict == PASS for result in results) else 1
