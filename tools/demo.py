"""Runs our scripts on the samples with spark-submit, and checks what they write."""

import argparse
import shlex
import shutil
from collections.abc import Sequence

from tools import command
from tools.grading import options, runner
from tools.grading.folder import move_to_previous
from tools.grading.marking import feedback
from tools.grading.marking.verdicts import Result, judge
from tools.grading.running.execution import Launch, Plan, require_clean_exit, server_for, submit
from tools.grading.running.sandbox import NoSandbox
from tools.grading.running.scratch import scratch_folder
from tools.grading.task import Run, Task
from tools.paths import OUT, ROOT, short
from tools.spark.processes import own_program, spark_environment, spark_submit
from tools.stream_server import StreamServer

DEMO_TIME_LIMIT = 900  # only against a hang: a slow machine is no failure outside grading


def show(command: Sequence[object], suffix: str = "") -> None:
    print("$", shlex.join(map(short, command)) + suffix, flush=True)


def run_demo(run: Run, plan: Plan) -> None:
    """Run our own script alone in a folder, and print a command that a reader could type."""
    task, servers, options, (port, _) = run.task, {}, [], plan.sandbox.ports()
    with scratch_folder() as scratch:
        shutil.copy(ROOT / task.script, scratch / "work")
        if task.stream:
            pace, options = task.stream.demo_milliseconds, list(task.stream.demo_options)
            servers = {port: server_for(run, StreamServer, pace)}
            program = ROOT / "tools/stream_server.py"
            show(["python3", program, run.inputs["stream"], port, pace, "--in-order"], " &")
        places = {"port": port, "output": run.output, **run.inputs}
        typed = task.arguments_with({name: short(place) for name, place in places.items()})
        show([spark_submit(), *plan.spark_options, ROOT / task.script, *typed, *options])
        arguments = task.arguments_with(places) + options
        launch = Launch(scratch, arguments, run.output, DEMO_TIME_LIMIT, servers)
        require_clean_exit(run, launch, *submit(run, plan, launch))


def check_ours(task: Task, plan: Plan) -> Result:
    samples = {name: ROOT / "data" / one.sample for name, one in task.inputs.items()}
    run = Run(task, plan.out / task.output, samples, exact=True, time_scale=plan.time_scale)
    move_to_previous(run.output, plan.out)
    return judge(run, lambda: run_demo(run, plan))


def main() -> int:
    parser = argparse.ArgumentParser("run_all.sh", description=__doc__)
    parser.add_argument("names", metavar="TASK", nargs="*", help="tasks or scripts")
    options.add_options(parser)
    parser.set_defaults(with_spare=True)
    args = parser.parse_intermixed_args()
    options.complete(parser, args, OUT)
    with runner.planned(args, NoSandbox(spark_environment())) as plan:
        if spark_submit() == own_program("spark-submit"):
            show(["source", own_program("activate")])
        results = runner.run_each(args.tasks, plan, lambda task: check_ours(task, plan))
        report = feedback.write_report(results, None, plan.out, args.charts)
    return runner.print_summary(results, [report], with_scores=False)


if __name__ == "__main__":
    command.run(main)
