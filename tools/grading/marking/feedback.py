"""One submission's results: a table, two reports, and the files of Gradescope and Vocareum."""

import html
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tools.charts.report import charts_in, write_page
from tools.grading.folder import write_if_changed
from tools.grading.marking.verdicts import PASS, Result
from tools.paths import short

FILES = ["results.json", "grades.csv", "report.txt", "report.html"]
NO_TAGS = str.maketrans("<>", "‹›")


def total(results: Iterable[Result]) -> float:
    return round(sum(result.score or 0 for result in results), 2)


def score_text(result: Result) -> str:
    return "no score" if result.score is None else f"{result.score:g}/{result.task.points:g}"


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def table(results: list[Result], with_scores: bool) -> str:
    rows = [["task", "verdict", "seconds", "score", "output"]]
    rows += [
        [r.task.name, r.verdict, f"{r.seconds:.1f}", score_text(r), short(r.output)]
        for r in results
    ]
    if not with_scores:
        rows = [[*row[:3], *row[4:]] for row in rows]
    lines = aligned(rows)
    if with_scores:
        possible = sum(result.task.points for result in results if not result.error)
        lines.append(f"total: {total(results):g}/{possible:g}")
        lines += [f"for review: {flag}" for flag in flags(results)]
    return "".join(line + "\n" for line in lines)


def flags(results: list[Result]) -> list[str]:
    return [
        f"{result.task.name}: {flag}"
        for result in results
        for flag in ([*result.flags, "grader error"] if result.error else result.flags)
    ]


def for_student(result: Result) -> str:
    note = f"From the course staff: {result.staff_note}\n" if result.staff_note else ""
    return note + (result.detail if result.task.details else result.verdict)


def closing_lines(results: list[Result], seed: int) -> str:
    """Return the end of the feedback: which tasks are flagged, but not why, and the seed."""
    flagged = ", ".join(result.task.name for result in results if result.flags)
    review = f"For the course staff to review: {flagged}\n\n" if flagged else ""
    return f"{review}seed: {seed}\n"


def feedback(results: list[Result], seed: int) -> str:
    """Return the text that a student may see at once. It cannot wait for a due date."""
    parts = [
        f"{result.task.name}: {score_text(result)}\n{for_student(result)}\n"
        if result.task.visibility == "visible"
        else f"{result.task.name}: graded, and not shown here\n"
        for result in results
    ]
    return "\n".join([*parts, closing_lines(results, seed)])


def gradescope(results: list[Result], seed: int) -> dict[str, Any]:
    """Return results.json. It has no tests after an error, as Gradescope would add up the rest."""
    common = {"output_format": "text", "extra_data": {"flags": flags(results)}}
    if failed := ", ".join(result.task.name for result in results if result.score is None):
        said = f"Grader error in {failed}, so there is no score. Please tell the course staff."
        return {"output": f"{said}\nseed: {seed}", **common}
    tests = [
        {
            "name": result.task.name,
            "score": result.score,
            "max_score": result.task.points,
            "status": "passed" if result.verdict == PASS else "failed",
            "output": for_student(result),
            "output_format": "text",
            "visibility": result.task.visibility,
        }
        for result in results
    ]
    return {"output": closing_lines(results, seed).strip(), "tests": tests, **common}


def write_grades(results: list[Result], seed: int, folder: Path) -> list[Path]:
    scored = [result for result in results if result.score is not None]
    texts = {
        "results.json": json.dumps(gradescope(results, seed), indent=2) + "\n",
        "grades.csv": "".join(f"{result.task.name},{result.score:g}\n" for result in scored),
        "report.txt": feedback(results, seed),
    }
    for name, text in texts.items():
        write_if_changed(folder / name, text.encode(errors="replace"), folder)
    return [folder / name for name in texts]


def write_report(results: list[Result], seed: int | None, folder: Path, with_charts: bool) -> Path:
    """Write report.html: a run's verdicts, with charts of the outputs that passed."""
    rows = "".join(
        f'<tr><td>{result.task.name}<td class="{result.verdict}">{result.verdict}'
        f"<td>{result.seconds:.1f}&nbsp;s<td>"
        + html.escape("\n".join([result.detail, *result.flags]))
        for result in results
    )
    passed = [result.output for result in results if result.verdict == PASS]
    title = f"Spark assignments: {len(passed)} of {len(results)} pass"
    title += "" if seed is None else f" (seed {seed})"
    table = f"<table><tr><th>Task<th>Verdict<th>Time<th>Checks{rows}</table>"
    charts = [found for output in passed if with_charts for found in charts_in(output)]
    return write_page(folder / "report.html", title, charts, table)


def vocareum_files() -> dict[Path, str]:
    """Return Vocareum's two files, made if they are missing, and the name of ours for each."""
    names = {"vocareumGradeFile": "grades.csv", "vocareumReportFile": "report.txt"}
    files = {Path(os.environ[key]): name for key, name in names.items() if os.environ.get(key)}
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    return files


def add_to_vocareum(folder: Path) -> None:
    """Append to Vocareum's two files, which other steps may have written to.

    It may show the report as text or as HTML. With other angle brackets, both read the same.
    """
    for path, name in vocareum_files().items():
        with path.open("ab") as file:
            if file.tell() > 0 and not path.read_bytes().endswith(b"\n"):
                file.write(b"\n")
            file.write((folder / name).read_text("utf-8").translate(NO_TAGS).encode())
