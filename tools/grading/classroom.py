"""Grades a folder of submissions on one set of inputs, and keeps a gradebook."""

import csv
import io
import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tools.grading import gradebook, submission
from tools.grading.execution import Plan, short
from tools.grading.report import write_report
from tools.grading.task import Task
from tools.grading.verdicts import Mark, Result, execute, set_aside
from tools.spark.processes import ROOT, spark_submit

Inputs = Mapping[str, Mapping[str, Path]]  # for each task, its inputs by name


def submissions_in(folder: Path) -> dict[str, Path]:
    found = sorted(path for path in folder.glob("[!.]*") if path.name != "__MACOSX")
    found = [path for path in found if not (path / submission.MARKER).exists()]
    students = {path.name: path for path in found if path.is_dir()}
    for path in found:
        if path.suffix.lower() == ".zip" and path.is_file():
            students[path.name if path.stem in students else path.stem] = path
    return dict(sorted(students.items()))


def as_text(name: str) -> str:
    """With a quote before what a spreadsheet would take for a formula, or would respell.

    >>> [as_text(name) for name in ("Ann", "=1+1", "007", "1-2", "4711")]
    ['Ann', "'=1+1", "'007", "'1-2", '4711']
    """
    respelled = re.fullmatch(r"\d[\d.,:/eE+ -]*", name) and not re.fullmatch(r"[1-9]\d{0,10}", name)
    return "'" + name if respelled or re.match(r"\s*[=+@-]", name) else name


def write_whole(path: Path, text: str) -> None:
    """A stop leaves the old file or the new. Excel needs a byte order mark to show accents."""
    draft = path.with_name(".draft")
    draft.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", "replace", newline="")
    draft.replace(path)


def write_gradebook(path: Path, tasks: list[Task], graded: dict[str, list[Result]]) -> None:
    rows = csv.writer(text := io.StringIO())
    rows.writerow(["student", *(task.name for task in tasks), "total", "flags"])
    for student, results in graded.items():
        scores = ["" if result.score is None else f"{result.score:g}" for result in results]
        flags = gradebook.flags(results) + ["not graded yet"] * (len(results) < len(tasks))
        scores += [""] * (len(tasks) - len(results))
        total = f"{gradebook.total(results):g}" if all(scores) else ""
        rows.writerow([as_text(student), *scores, total, "; ".join(flags)])
    write_whole(path, text.getvalue())


def terms_of(task: Task, inputs: Mapping[str, Path], plan: Plan) -> str:
    """All that a saved result depends on, but for the submission."""
    weights = [check.weight for check in task.checks]
    grader = sorted((ROOT / "tools/grading").rglob("*.py"))
    rules = [task.points, task.time_limit, task.thresholds, weights, plan.time_scale]
    return repr([rules, str(spark_submit()), submission.digest([*inputs.values(), *grader])])


def saved_result(task: Task, key: str, out: Path) -> Result | None:
    path = out / f"saved/{task.name}.json"
    saved = json.loads(path.read_text()) if path.exists() else {}
    if saved.get("key") != key:
        return None
    marks = [Mark(*mark) for mark in saved["marks"]]
    return Result(task, out / task.output, marks, saved["flags"], seconds=saved["seconds"])


def save_result(result: Result, key: str, out: Path) -> None:
    saved = {"key": key, "marks": result.marks, "flags": result.flags, "seconds": result.seconds}
    (out / "saved").mkdir(exist_ok=True)
    write_whole(out / f"saved/{result.task.name}.json", json.dumps(saved))


def unpacked(source: Path, out: Path) -> Path:
    """A zip may also stand alone in a student's folder, as Moodle exports it."""
    if source.is_dir():
        files = list(submission.files_in(source))
        zips = [path for path in files if path.suffix.lower() == ".zip"]
        if len(zips) != 1 or any(path.suffix == ".py" for path in files):
            return source
        source = zips[0]
    shutil.rmtree(out / "unzipped", ignore_errors=True)
    (out / "unzipped").mkdir()
    with zipfile.ZipFile(source) as archive:
        for member in archive.infolist():
            member.filename = member.filename.replace("\\", "/")  # as Windows may write them
            archive.extract(member, out / "unzipped")
    return out / "unzipped"


def grade_class(tasks: list[Task], inputs: Inputs, plan: Plan, seed: int) -> list[Result]:
    """A task is run only if it has no result saved for the same work under the same terms."""
    students, book = submissions_in(plan.scripts), plan.out / "gradebook.csv"
    terms = {task.name: terms_of(task, inputs[task.name], plan) for task in tasks}
    graded: dict[str, list[Result]] = {student: [] for student in students}
    for path in sorted(plan.scripts.glob("[!.]*")):
        if path not in students.values():
            print(f"Left out, as it is no student's folder or zip: {path.name!r}")
    set_aside(book)
    for place, (student, source) in enumerate(students.items(), 1):
        (out := plan.out / "students" / student).mkdir(parents=True, exist_ok=True)
        try:
            own = replace(plan, scripts=unpacked(source, out), out=out, quiet=True)
            work, fault = submission.digest(list(submission.files_in(own.scripts))), ""
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            work, fault = "", f"the submission cannot be opened: {error}"
        for task in tasks:
            key = work + terms[task.name]
            result = Result(task, out, error=fault) if fault else saved_result(task, key, out)
            if not result:
                result = execute(task, inputs[task.name], own)
                if not result.error:
                    save_result(result, key, out)
            graded[student].append(result)
            write_gradebook(book, tasks, graded)
            said = f"{task.name}: {result.verdict}, {gradebook.score_text(result)} {fault}"
            print(f"[{place}/{len(students)}] {student!r} {said}".strip(), flush=True)
        gradebook.write_grades(graded[student], seed, out)
        (plan.out / "feedback").mkdir(exist_ok=True)
        shutil.copy(out / "report.txt", plan.out / "feedback" / f"{student}.txt")
        write_report(graded[student], seed, out / "report.html")
    print(f"Wrote {short(book)}, and feedback in {short(plan.out / 'feedback')}")
    return [result for results in graded.values() for result in results]
