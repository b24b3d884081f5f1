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

from tools import command
from tools.grading import options, runner
from tools.grading.marking import feedback
from tools.grading.marking.verdicts import check_ours
from tools.grading.running.execution import show
from tools.grading.running.sandbox import NoSandbox
from tools.paths import OUT
from tools.spark.processes import own_program, spark_environment, spark_submit


def main() -> int:
    parser = argparse.ArgumentParser(
        "run_all.sh", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", metavar="TASK", nargs="*", help="tasks or scripts")
    options.add_options(parser)
    args = parser.parse_intermixed_args()
    options.complete(parser, args, OUT)
    with runner.planned(args, NoSandbox(spark_environment())) as plan:
        if spark_submit() == own_program("spark-submit"):
            show(["source", own_program("activate")])
        results = runner.run_each(args.tasks, plan, lambda task: check_ours(task, plan))
        report = feedback.write_report(results, None, plan.out, args.charts)
    return runner.conclude(results, [report], with_scores=False)


if __name__ == "__main__":
    command.run(main)
