"""Keeps a class's results from one run to the next."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tools.grading.folder import write_atomically
from tools.grading.marking.verdicts import Adjustment, Mark, Result
from tools.grading.running.submission import digest
from tools.grading.task import Task
from tools.spark.processes import spark_submit

DIGEST_LENGTH = 64  # the start of a key


def fingerprint_of(task: Task, inputs: Mapping[str, Path], time_scale: float) -> str:
    """Return a fingerprint of all that a result depends on, except the submission."""
    weights = {check.name: check.weight for check in task.checks}
    rules = [task.script, task.arguments, task.points, task.time_limit, task.thresholds, weights]
    rules.append(task.dataframes)
    grader = sorted(Path(__file__).parents[1].rglob("*.py"))
    return repr([rules, time_scale, str(spark_submit()), digest([*inputs.values(), *grader])])


def load(task: Task, out: Path) -> tuple[str, Result] | None:
    """Return a saved result and its key: the work's digest, and then the task's fingerprint."""
    path = out / f"saved/{task.name}.json"
    if not path.exists():
        return None
    saved = json.loads(path.read_text("utf-8-sig"))
    marks = [Mark(*mark) for mark in saved["marks"]]
    task = replace(task, points=round(sum(mark.possible for mark in marks), 6) or task.points)
    result = Result(task, out / task.output, marks, saved["flags"], seconds=saved["seconds"])
    return saved["key"], replace(result, command=saved.get("command", ""))


def save(result: Result, key: str, out: Path) -> None:
    saved = {name: getattr(result, name) for name in ("marks", "flags", "seconds", "command")}
    write_atomically(
        out / f"saved/{result.task.name}.json", json.dumps({"key": key, **saved}).encode()
    )


def work_adjusted(task: str, adjustment: Adjustment, work_digest: str, out: Path) -> str:
    """Return the digest of the work that an adjustment was made for. A new one is for this work."""
    path = out / f"saved/{task}.adjusted"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    if earlier.get("adjustment") == list(adjustment):
        return str(earlier["work"])
    write_atomically(path, json.dumps({"adjustment": adjustment, "work": work_digest}).encode())
    return work_digest
