"""Grades one task of one submission: runs it, and marks the run."""

from collections.abc import Mapping
from pathlib import Path

from tools.grading.folder import move_to_previous
from tools.grading.marking.verdicts import Result, judge
from tools.grading.running.execution import Plan, run_submission
from tools.grading.running.submission import Work
from tools.grading.task import Run, Task


def grade(task: Task, inputs: Mapping[str, Path], plan: Plan, work: Work) -> Result:
    run = Run(task, plan.out / task.output, inputs, time_scale=plan.time_scale)
    move_to_previous(run.output, plan.out)
    return judge(run, lambda: run_submission(run, plan, work))
