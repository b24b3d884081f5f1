"""Turns a run into a result: each check's marks, and a verdict."""

import re
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tools.grading.task import ONLY_RDDS, Check, CheckFailed, GraderError, Overloaded, Run, Task

PASS, PART, FAIL, ERROR = "PASS", "PART", "FAIL", "GRADER ERROR"
STRICT_HINT = "`./run_all.sh grade` accepts this; a plain run checks our own scripts more strictly"


class Adjustment(NamedTuple):
    """What the course's staff have changed."""

    score: float | None = None  # in place of the grader's
    comment: str = ""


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
    command: str = ""
    adjustment: Adjustment = Adjustment()
    may_be_load: bool = False

    @property
    def earned(self) -> float | None:
        """Return the grader's score. Rounding never turns a near miss into full marks."""
        if self.error or not self.marks:
            return None
        is_faultless = all(mark.passed for mark in self.marks)
        most = self.task.points if is_faultless else self.task.points - 0.01
        return round(max(min(sum(mark.earned for mark in self.marks), most), 0), 2)

    @property
    def score(self) -> float | None:
        return self.earned if self.adjustment.score is None else self.adjustment.score

    @property
    def staff_note(self) -> str:
        before = "" if self.earned is None else f" from {self.earned:g}"
        change = "" if self.score == self.earned else f"score changed{before} to {self.score:g}"
        return ": ".join(filter(None, [change, self.adjustment.comment]))

    @property
    def verdict(self) -> str:
        if self.error:
            return ERROR
        return PASS if all(mark.passed for mark in self.marks) else PART if self.earned else FAIL

    @property
    def detail(self) -> str:
        lines = [f"command: {self.command}"] if self.command else []
        lines += [f"grader error, so there is no score: {self.error}"] if self.error else []
        for check, passed, earned, possible, said in self.marks:
            points = f" ({round(earned, 2):g}/{round(possible, 2):g})" if possible else ""
            lines.append(f"{'ok' if passed else 'WRONG'}: {check}{points}: {said}")
        return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", "\n".join(lines))  # no terminal codes


def with_hint(fault: CheckFailed, otherwise: str = "") -> str:
    hint = otherwise if fault.hint is None else fault.hint
    return f"{fault}\n  hint: {hint}" if hint else str(fault)


def mark_for(check: Check, run: Run) -> Mark:
    possible = run.task.points * check.weight / sum(one.weight for one in run.task.checks)
    try:
        return Mark(check.name, True, possible, possible, check.judge(run))
    except CheckFailed as fault:
        run.flags += filter(None, [fault.flag])
        run.may_be_load |= isinstance(fault, Overloaded)
        if run.exact:
            with suppress(CheckFailed):
                check.judge(replace(run, exact=False, flags=[]))
                fault.hint = STRICT_HINT
        said = with_hint(fault, check.hint)
        return Mark(check.name, False, possible * fault.share, possible, said)


def zero_result(run: Run, name: str, said: str, marks: list[Mark]) -> Result:
    """Return a result of 0 for a fault, with a flag if the output would have scored."""
    worth = round(sum(mark.earned for mark in marks), 2)
    if worth:
        cause = said.splitlines()[0]
        is_cut_short = run.task.stream and name == "runs"  # then its output shows too little
        claim = "see its output" if is_cut_short else f"its output would have scored {worth:g}"
        run.flags.append(f"0 because: {cause}; {claim}")
    return Result(run.task, run.output, [Mark(name, False, 0, run.task.points, said)], run.flags)


def missing_output(task: Task) -> str:
    place = next(i for i, word in enumerate(task.arguments.split(), 1) if "{output}" in word)
    return f"it wrote nothing at {task.output}\n  hint: argument {place} names the output"


def marked(run: Run, fault: CheckFailed | None) -> Result:
    checks = [check for check in run.task.checks if run.output.exists() or not check.weight]
    marks = [mark_for(check, run) for check in checks]
    if fault:
        run.flags += filter(None, [fault.flag])
        run.may_be_load |= isinstance(fault, Overloaded)
        return zero_result(run, "runs", with_hint(fault), marks)
    gates = [mark for mark, check in zip(marks, checks, strict=True) if not check.weight]
    for gate in [mark_for(ONLY_RDDS, run), *gates]:
        if not gate.passed:
            return zero_result(run, gate.check, gate.said, marks)
    if not run.output.exists():
        if run.task.stream:
            run.may_be_load = True
            run.flags.append("it wrote no file: it may be late, or only print; see its log")
        return zero_result(run, "output", missing_output(run.task), [])
    return Result(run.task, run.output, marks, run.flags)


def judge(run: Run, start: Callable[[], None] = lambda: None) -> Result:
    """Start a run, unless it is over already, and mark it."""
    began, seconds, fault = time.monotonic(), 0.0, None
    try:
        try:
            start()
        except CheckFailed as wrong:
            fault = wrong
        seconds = time.monotonic() - began
        result = marked(run, fault)
    except GraderError as error:
        result = Result(run.task, run.output, error=str(error))
    except Exception as error:
        traceback.print_exception(error)
        result = Result(run.task, run.output, error=f"{type(error).__name__}: {error}")
    result.flags = list(dict.fromkeys(result.flags))  # several checks may meet one fault
    result.seconds, result.command, result.may_be_load = seconds, run.command, run.may_be_load
    return result
