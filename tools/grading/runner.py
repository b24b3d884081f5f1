"""Runs the assignments with spark-submit, and checks what they write.

./run_all.sh [TASK ...] [--cluster]     our scripts, on the samples in data/
./run_all.sh grade [DIR] [--full]       the scripts in DIR, as a course would
./run_all.sh test [PYTEST ARGUMENTS]    the tests
./run_all.sh accuracy|benchmark|load    the measurements; each has its own --help
"""

import argparse
import secrets
import sys
from contextlib import ExitStack
from pathlib import Path

from tools.generate import generate
from tools.grading import gradebook
from tools.grading.execution import Plan, execute, set_aside, short, show
from tools.grading.report import write_report
from tools.grading.tasks import Task, all_tasks
from tools.spark.cluster import cluster
from tools.spark.processes import ROOT, exit_on_signals, own_program, spark_submit

OUT, MARKER = ROOT / "out", ".run_all"


def is_called(task: Task, name: str) -> bool:
    """A script's file name, or ngram_tasks, stands for all of that script's tasks."""
    return name in (task.name, task.script) or f"{name}.py" == task.script == "ngram_tasks.py"


def parse_args(argv: list[str]) -> argparse.Namespace:
    grading, tasks = argv[:1] == ["grade"], all_tasks(ROOT / "data")
    names = f"{', '.join(task.name for task in tasks)}, or ngram_tasks"
    parser = argparse.ArgumentParser(
        "run_all.sh" + " grade" * grading,
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(grading=grading, scripts=ROOT, full=False)
    if grading:
        parser.add_argument(
            "scripts",
            metavar="DIR",
            nargs="?",
            type=Path,
            default=ROOT,
            help="the scripts to grade, which run with your rights (default: ours)",
        )
        parser.add_argument(
            "--only", dest="tasks", metavar="TASK", nargs="+", default=[], help=names
        )
        parser.add_argument(
            "--seed",
            type=int,
            default=secrets.randbelow(10**9),
            help="for the inputs (default: a new one)",
        )
        parser.add_argument("--full", action="store_true", help="stream for 10 minutes, not 50 s")
    else:
        parser.add_argument("tasks", metavar="TASK", nargs="*", help=names)
    parser.add_argument("--cluster", action="store_true", help="on a master and two workers")
    parser.add_argument(
        "--time-scale",
        metavar="FACTOR",
        type=float,
        default=1,
        help="stretches every time limit, for a slow machine",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        default=OUT / ("grade" * grading),
        help="for outputs, logs and the report (default: out, or out/grade)",
    )
    args = parser.parse_intermixed_args(argv[grading:])
    for name in args.tasks:
        if not any(is_called(task, name) for task in tasks):
            parser.error(f"no task {name!r}; choose from {names}")
    if not args.scripts.is_dir():
        parser.error(f"{args.scripts} is not a folder")
    ours = args.out.absolute() in (OUT, OUT / "grade") or (args.out / MARKER).exists()
    if not ours and any(args.out.glob("*")):
        parser.error(f"--out {args.out} holds other files; give a new or empty folder")
    if not 0 < args.time_scale <= 100:
        parser.error("--time-scale is above 0 and at most 100")
    if args.cluster and not spark_submit().with_name("spark-class").exists():
        parser.error(f"--cluster needs a spark-class beside {spark_submit()}")
    return args


def main(args: argparse.Namespace) -> int:
    plan = Plan(
        args.scripts.absolute(),
        args.out.absolute(),
        args.grading,
        600 if args.full else 50,
        args.time_scale,
    )
    data, results = ROOT / "data", []
    plan.out.mkdir(parents=True, exist_ok=True)
    (plan.out / MARKER).touch()
    for name in "report.html", "results.json", "grades.csv", "report.txt":
        set_aside(plan.out / name)
    if spark_submit() == own_program("spark-submit"):
        show(["source", own_program("activate")])
    with ExitStack() as stack:
        if args.grading:
            data = plan.out / "inputs"
            print(f"Generating inputs with --seed {args.seed}", flush=True)
            generate(data, "course", args.seed)
        if args.cluster:
            print("Starting a master and two workers", flush=True)
            plan.spark_options = stack.enter_context(cluster(plan.out / "cluster")).options
        for task in all_tasks(data):
            if not args.tasks or any(is_called(task, name) for name in args.tasks):
                print(f"\n== {task.name}", flush=True)
                results.append(result := execute(task, plan))
                print("PASS:" if result.passed else "FAIL:", result.detail, flush=True)
                if not result.passed and result.seconds > 0.5:
                    print("Its log:", short(plan.out / f"logs/{task.name}.log"))
    written = gradebook.write_grades(results, plan.out) if args.grading else []
    written.append(write_report(results, data, plan.out / "report.html"))
    print("\nWrote", ", ".join(map(short, written)))
    print("\n" + gradebook.table(results, args.grading), end="")
    return 0 if all(result.passed for result in results) else 1


if __name__ == "__main__":
    exit_on_signals()
    try:
        sys.exit(main(parse_args(sys.argv[1:])))
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"run_all.sh: error: {error}")
