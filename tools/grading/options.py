"""The options that running our own scripts and grading have in common."""

import argparse
from dataclasses import replace
from pathlib import Path

from tools.grading import folder
from tools.grading.rubric import BadRubric, read_rubric
from tools.grading.task import Task
from tools.spark.processes import spark_submit

FULL_SECONDS = 600


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cluster", action="store_true", help="on a master and two workers")
    add("--time-scale", metavar="FACTOR", type=float, help="more time, for a slow machine")
    add("--out", metavar="DIR", type=Path, help="(default: out, out/grade or out/class)")
    add("--no-charts", dest="charts", action="store_false", help="leave them out of report.html")
    parser.set_defaults(rubric=None, full=False, with_spare=False)


def select_tasks(tasks: list[Task], names: list[str]) -> list[Task]:
    """Return the named tasks, or all. A script's name stands for all of its tasks."""
    known = {task.name for task in tasks}
    scripts = {name.removesuffix(".py") + ".py" for name in names if name not in known}
    if unknown := scripts - {task.script for task in tasks}:
        raise BadRubric(f"no task {min(unknown)[:-3]!r}; choose from {', '.join(sorted(known))}")
    return [task for task in tasks if not names or task.name in names or task.script in scripts]


def complete(parser: argparse.ArgumentParser, args: argparse.Namespace, default_out: Path) -> None:
    """Check the options above, and fill in args.every_task, .counted, .tasks and the defaults."""
    try:
        rubric = read_rubric(args.rubric)
        args.every_task = [
            replace(task, time_limit=FULL_SECONDS) if args.full and task.stream else task
            for task in [*rubric.tasks, *rubric.spare]
        ]
        left_out = {task.name for task in rubric.spare if not args.with_spare} - set(args.names)
        args.counted = [task for task in args.every_task if task.name not in left_out]
        args.tasks = select_tasks(args.counted, args.names)
    except BadRubric as error:
        parser.error(str(error))
    args.time_scale = rubric.time_scale if args.time_scale is None else args.time_scale
    args.out = (args.out or default_out).absolute()
    if args.out != default_out and not folder.is_ours(args.out):
        parser.error(f"--out {args.out} holds other files; give a new or empty folder")
    if not 0 < args.time_scale <= 100:
        parser.error("--time-scale is above 0 and at most 100")
    if args.cluster and not spark_submit().with_name("spark-class").exists():
        parser.error(f"--cluster needs a spark-class beside {spark_submit()}")
