"""Results as a table, as Gradescope's results.json, and as Vocareum's grade and report files."""

import json
import os
from pathlib import Path

from tools.grading.execution import Result, short


def score(result: Result) -> int:
    return result.task.points if result.passed else 0


def table(results: list[Result], grading: bool) -> str:
    rows = [["task", "verdict", "seconds", "score" * grading, "output"]]
    rows += [
        [
            r.task.name,
            "PASS" if r.passed else "FAIL",
            f"{r.seconds:.1f}",
            f"{score(r)}/{r.task.points}" * grading,
            short(r.output),
        ]
        for r in results
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        for row in rows
    ]
    if grading:
        lines.append(f"total: {sum(map(score, results))}/{sum(r.task.points for r in results)}")
    return "".join(line.rstrip() + "\n" for line in lines)


def write_grades(results: list[Result], folder: Path) -> list[Path]:
    tests = [
        {
            "name": r.task.name,
            "score": score(r),
            "max_score": r.task.points,
            "status": "passed" if r.passed else "failed",
            "output": r.detail,
            "output_format": "text",
        }
        for r in results
    ]
    details = "".join(f"{r.task.name}: {r.detail}\n" for r in results)
    texts = {
        folder / "results.json": json.dumps({"tests": tests}, indent=2) + "\n",
        Path(os.environ.get("vocareumGradeFile") or folder / "grades.csv"):  # noqa: SIM112
        "".join(f"{r.task.name},{score(r)}\n" for r in results),
        Path(os.environ.get("vocareumReportFile") or folder / "report.txt"):  # noqa: SIM112
        f"{table(results, True)}\n{details}",
    }
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return list(texts)
