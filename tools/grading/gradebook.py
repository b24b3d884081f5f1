"""One submission's results: a table, Gradescope's results.json, and Vocareum's two files."""

import json
import os
from pathlib import Path
from typing import Any

from tools.grading.execution import short
from tools.grading.verdicts import PASS, Result

FILES = ["results.json", "grades.csv", "report.txt", "report.html"]


def total(results: list[Result]) -> float:
    return round(sum(result.score or 0 for result in results), 2)


def score_text(result: Result) -> str:
    return "no score" if result.score is None else f"{result.score:g}/{result.task.points:g}"


def table(results: list[Result], grading: bool) -> str:
    rows = [["task", "verdict", "seconds", "score" * grading, "output"]]
    rows += [
        [r.task.name, r.verdict, f"{r.seconds:.1f}", score_text(r) * grading, short(r.output)]
        for r in results
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        for row in rows
    ]
    if grading:
        possible = sum(result.task.points for result in results if not result.error)
        lines.append(f"total: {total(results):g}/{possible:g}")
        lines += [f"for review: {flag}" for flag in flags(results)]
    return "".join(line.rstrip() + "\n" for line in lines)


def flags(results: list[Result]) -> list[str]:
    return [
        f"{result.task.name}: {flag}"
        for result in results
        for flag in result.flags + ["grader error"] * bool(result.error)
    ]


def for_student(result: Result) -> str:
    return result.detail if result.task.details else result.verdict


def feedback(results: list[Result], seed: int) -> str:
    """What a student may see at once. A text file cannot wait for a due date."""
    parts = [
        f"{result.task.name}: {score_text(result)}\n{for_student(result)}\n"
        if result.task.visibility == "visible"
        else f"{result.task.name}: graded, and not shown here\n"
        for result in results
    ]
    flagged = ", ".join(result.task.name for result in results if result.flags)
    parts += [f"For the course staff to review: {flagged}\n"] * bool(flagged)
    return "\n".join([*parts, f"seed: {seed}\n"])


def gradescope(results: list[Result], seed: int) -> dict[str, Any]:
    """A grader error leaves its test without a score, so that Gradescope makes up no total."""
    tests: list[dict[str, Any]] = []
    for result in results:
        test = {"name": result.task.name, "output": for_student(result), "output_format": "text"}
        status = "passed" if result.verdict == PASS else "failed"
        scores = {"score": result.score, "max_score": result.task.points, "status": status}
        tests.append(
            {**test, "visibility": result.task.visibility, **({} if result.error else scores)}
        )
    if flags(results):
        review = "\n".join(flags(results))
        tests.append({"name": "for review", "score": 0, "output": review, "visibility": "hidden"})
    return {"output": f"seed: {seed}", "tests": tests}


def write_grades(results: list[Result], seed: int, folder: Path) -> list[Path]:
    scored = [result for result in results if not result.error]
    texts = {
        "results.json": json.dumps(gradescope(results, seed), indent=2) + "\n",
        "grades.csv": "".join(f"{result.task.name},{result.score:g}\n" for result in scored),
        "report.txt": feedback(results, seed),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", errors="replace")
    return [folder / name for name in texts]


def add_to_vocareum(folder: Path) -> None:
    """Other steps may have written to its files already."""
    for variable, name in ("vocareumGradeFile", "grades.csv"), ("vocareumReportFile", "report.txt"):
        if os.environ.get(variable):
            path = Path(os.environ[variable])
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                unfinished = file.tell() > 0 and not path.read_bytes().endswith(b"\n")
                file.write(b"\n" * unfinished + (folder / name).read_bytes())
