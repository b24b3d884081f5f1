"""Runs our scripts on the samples with spark-submit, and checks what they write."""

import argparse

from tools import command
from tools.grading import options, runner
from tools.grading.marking import feedback
from tools.grading.marking.verdicts import check_ours
from tools.grading.running.execution import show
from tools.grading.running.sandbox import NoSandbox
from tools.paths import OUT
from tools.spark.processes import own_program, spark_environment, spark_submit


def main() -> int:
    parser = argparse.ArgumentParser("run_all.sh", description=__doc__)
    parser.add_argument("names", metavar="TASK", nargs="*", help="tasks or scripts")
    options.add_options(parser)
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
