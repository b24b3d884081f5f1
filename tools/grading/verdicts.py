"""Turns a run into a result: each check's marks, and a verdict."""

import re
import shutil
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tools.grading.execution import Plan, submit
from tools.grading.task import Check, Run, Task, Wrong

PASS, PART, FAIL, ERROR = "PASS", "PART", "FAIL", "GRADER ERROR"


class Mark(NamedTuple):
    check: str
    passed: bool
    earned: float
    possible: float
    said: str


@dataclass
class Result:
    task: Task
    output: Path
    marks: list[Mark] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    error: str = ""  # the grader's own
    seconds: float = 0

    @property
    def score(self) -> float | None:
        if self.error:
            return None
        return round(sum(mark.earned for mark in self.marks), 2)

    @property
    def verdict(self) -> str:
        if self.error:
            return ERROR
        return PASS if all(mark.passed for mark in self.marks) else PART if self.score else FAIL

    @property
    def detail(self) -> str:
        lines = [f"grader error, so there is no score: {self.error}"] if self.error else []
        for check, passed, earned, possible, said in self.marks:
            points = f" ({round(earned, 2):g}/{round(possible, 2):g})" if possible else ""
            lines.append(f"{'ok' if passed else 'WRONG'}: {check}{points}: {said}")
        return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", "\n".join(lines))  # no terminal codes


def mark_for(check: Check, run: Run) -> Mark:
    possible = run.task.points * check.weight / sum(one.weight for one in run.task.checks)
    try:
        return Mark(check.name, True, possible, possible, check.judge(run))
    except Wrong as fault:
        said = f"{fault}\n  hint: {check.hint}"
        return Mark(check.name, False, possible * fault.share, possible, said)


def judge(run: Run) -> Result:
    result = Result(run.task, run.output, flags=run.flags)
    try:
        for check in run.task.checks:
            result.marks.append(mark := mark_for(check, run))
            if not mark.passed and not check.weight:
                return Result(run.task, run.output, [mark])
    except Exception as error:
        return failure_of(run, error)
    return result


def failure_of(run: Run, error: Exception) -> Result:
    traceback.print_exception(error)
    return Result(run.task, run.output, error=f"{type(error).__name__}: {error}")


def set_aside(path: Path) -> None:
    """An earlier run's output must not pass for this one's. One generation is kept."""
    if path.exists():
        previous = path.parent / "previous" / path.name
        previous.parent.mkdir(exist_ok=True)
        shutil.rmtree(previous, ignore_errors=True)
        previous.unlink(missing_ok=True)
        path.replace(previous)


def execute(task: Task, inputs: Mapping[str, Path], plan: Plan) -> Result:
    run = Run(task, plan.out / task.output, inputs, not plan.grading, plan.time_scale)
    set_aside(run.output)
    start, result = time.monotonic(), None
    try:
        submit(run, plan)
    except Wrong as fault:
        result = Result(task, run.output, [Mark("runs", False, 0, task.points, str(fault))])
        result.flags = list(filter(None, [fault.flag]))
    except Exception as error:
        result = failure_of(run, error)
    seconds = time.monotonic() - start
    result = result or judge(run)
    result.seconds = seconds
    return result
