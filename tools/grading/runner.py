"""Runs the assignments with spark-submit, and checks what they write.

./run_all.sh [TASK ...] [--cluster]     our scripts, on the samples in data/
./run_all.sh setup                      only installs Spark into .venv
./run_all.sh report PATH ...            charts of any outputs of the scripts
./run_all.sh live                       Bluesky's top hashtags, as they are posted
./run_all.sh grade [DIR] [--class]      one submission or a class, as a course would
./run_all.sh bundle                     the grader as a zip, for Gradescope or Vocareum
./run_all.sh grader-stack               installs the course's Python 3.6 and Spark 2.3.2
./run_all.sh test [PYTEST ARGUMENTS]    the tests
./run_all.sh accuracy|benchmark|load    the measurements; each has its own --help
"""

import argparse
import secrets
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tools.generate import write
from tools.grading import gradebook
from tools.grading.classroom import grade_class, submissions_in
from tools.grading.execution import Plan, short, show
from tools.grading.report import write_report
from tools.grading.rubric import BadRubric, read_rubric
from tools.grading.submission import MARKER
from tools.grading.task import Task
from tools.grading.verdicts import PASS, Result, execute, set_aside
from tools.spark.cluster import cluster
from tools.spark.processes import ROOT, exit_on_signals, own_program, spark_submit

OUT = ROOT / "out"
FULL_SECONDS = 600


def chosen(tasks: list[Task], names: list[str]) -> list[Task]:
    """A script's name stands for all of its tasks, unless a task has that name."""
    known = {task.name for task in tasks}
    scripts = {name.removesuffix(".py") + ".py" for name in names if name not in known}
    for script in scripts - {task.script for task in tasks}:
        raise BadRubric(f"no task {script[:-3]!r}; choose from {', '.join(sorted(known))}")
    return [task for task in tasks if not names or task.name in names or task.script in scripts]


def add_grading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scripts", metavar="DIR", nargs="?", type=Path, help="run with your rights (default: ours)")
    add("--class", dest="is_class", action="store_true", help="DIR has a folder or zip a student")
    add("--rubric", metavar="FILE", type=Path, help="tasks, points and more; see docs/rubric.toml")
    add("--only", dest="names", metavar="TASK", nargs="+", default=[], help="tasks or scripts")
    add("--seed", type=int, help="for the inputs (default: a new one, or a stopped class's)")
    add("--full", action="store_true", help="stream for 10 minutes")


def parse_args(argv: list[str]) -> argparse.Namespace:
    grading = argv[:1] == ["grade"]
    parser = argparse.ArgumentParser(
        "run_all.sh" + " grade" * grading,
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(grading=grading, scripts=None, is_class=False, rubric=None, full=False)
    if grading:
        add_grading_options(parser)
    else:
        parser.add_argument("names", metavar="TASK", nargs="*", help="tasks or scripts")
    add = parser.add_argument
    add("--cluster", action="store_true", help="on a master and two workers")
    add("--time-scale", metavar="FACTOR", type=float, help="more time, for a slow machine")
    add("--out", metavar="DIR", type=Path, help="(default: out, out/grade or out/class)")
    args = parser.parse_intermixed_args(argv[grading:])
    try:
        rubric = read_rubric(args.rubric)
        args.tasks = chosen(rubric.tasks, args.names)
    except BadRubric as error:
        parser.error(str(error))
    if args.full:
        args.tasks = [replace(t, time_limit=FULL_SECONDS) if t.stream else t for t in args.tasks]
    if args.is_class and not args.scripts:
        parser.error("--class needs DIR, the folder of submissions")
    args.scripts = args.scripts or ROOT
    args.time_scale = rubric.time_scale if args.time_scale is None else args.time_scale
    if not args.scripts.is_dir():
        parser.error(f"{args.scripts} is not a folder")
    if args.is_class and not any(submissions_in(args.scripts)):
        parser.error(f"{args.scripts} holds no folder or zip")
    default = OUT / ("class" if args.is_class else "grade" if grading else "")
    args.out = (args.out or default).absolute()
    if args.out != default and not (args.out / MARKER).exists() and any(args.out.glob("*")):
        parser.error(f"--out {args.out} holds other files; give a new or empty folder")
    if not 0 < args.time_scale <= 100:
        parser.error("--time-scale is above 0 and at most 100")
    if args.cluster and not spark_submit().with_name("spark-class").exists():
        parser.error(f"--cluster needs a spark-class beside {spark_submit()}")
    return args


def settle_seed(args: argparse.Namespace) -> int:
    """A class goes on with the seed that it was started with."""
    file, seed = args.out / "seed.txt", args.seed
    if seed is None:
        seed = (
            int(file.read_text()) if args.is_class and file.exists() else secrets.randbelow(10**9)
        )
    file.write_text(f"{seed}\n")
    return seed


def make_inputs(tasks: list[Task], folder: Path, seed: int) -> dict[str, dict[str, Path]]:
    """Each input once, though several tasks read it."""
    print(f"Generating inputs with --seed {seed}", flush=True)
    made, inputs = {}, {task.name: dict(task.files) for task in tasks}
    for task in tasks:
        for name, source in ({} if task.files else task.inputs).items():
            path = folder / source.sample
            if source not in made:
                path = path.with_stem(f"{task.name}-{name}") if task.stream else path
                made[source] = write(path, source.lines(seed))
            inputs[task.name][name] = made[source]
    return inputs


def run_each(tasks: list[Task], inputs: dict[str, dict[str, Path]], plan: Plan) -> list[Result]:
    if spark_submit() == own_program("spark-submit"):
        show(["source", own_program("activate")])
    results = []
    for task in tasks:
        print(f"\n== {task.name}", flush=True)
        results.append(result := execute(task, inputs[task.name], plan))
        print(f"{result.detail}\n{result.verdict}", flush=True)
        if result.verdict != PASS and result.seconds > 0.5:
            print("Its log:", short(plan.out / f"logs/{task.name}.log"))
    return results


def main(args: argparse.Namespace) -> int:
    plan, seed = Plan(args.scripts.absolute(), args.out, args.grading, args.time_scale), None
    plan.out.mkdir(parents=True, exist_ok=True)
    (plan.out / MARKER).touch()
    for name in gradebook.FILES:
        set_aside(plan.out / name)
    if args.grading:
        seed = settle_seed(args)
        inputs = make_inputs(args.tasks, plan.out / "inputs", seed)
    else:
        inputs = {
            task.name: {name: ROOT / "data" / one.sample for name, one in task.inputs.items()}
            for task in args.tasks
        }
    with ExitStack() as stack:
        if args.cluster:
            print("Starting a master and two workers", flush=True)
            plan.spark_options = stack.enter_context(cluster(plan.out / "cluster")).options
        if args.is_class and seed is not None:
            results = grade_class(args.tasks, inputs, plan, seed)
            return 3 if any(result.error for result in results) else 0
        results = run_each(args.tasks, inputs, plan)
    written = []
    if seed is not None:
        written = gradebook.write_grades(results, seed, plan.out)
        gradebook.add_to_vocareum(plan.out)
    written.append(write_report(results, seed, plan.out / "report.html"))
    print("\nWrote", ", ".join(map(short, written)))
    print("\n" + gradebook.table(results, args.grading), end="")
    if any(result.error for result in results):
        return 3
    return 0 if all(result.verdict == PASS for result in results) else 1


if __name__ == "__main__":
    exit_on_signals()
    try:
        sys.exit(main(parse_args(sys.argv[1:])))
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"run_all.sh: error: {error}")
