"""Grades a class on one set of inputs. A rerun does only what is left to do, and loses nothing."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

from tools.grading.classroom import gradebook, roster, saved
from tools.grading.classroom.adjustments import read_adjustments
from tools.grading.classroom.downloads import Student
from tools.grading.classroom.schedule import Attempt, Schedule
from tools.grading.folder import ADJUSTMENTS, move_to_previous, write_atomically, write_if_changed
from tools.grading.marking import feedback
from tools.grading.marking.verdicts import Adjustment, Result
from tools.grading.running.execution import Plan
from tools.grading.running.submission import Work, digest, files_in
from tools.grading.task import Task
from tools.paths import short

Inputs = Mapping[str, Mapping[str, Path]]  # for each task to grade, its inputs by name


class Record:
    """A student's work, and the results that it has so far."""

    def __init__(self, student: Student, tasks: list[Task], out: Path) -> None:
        self.student, self.out = student, out / "students" / student.label
        found = {task.name: one for task in tasks if (one := saved.load(task, self.out))}
        self.keys = {name: key for name, (key, _) in found.items()}
        self.results = {name: result for name, (_, result) in found.items()}
        self.flags = []  # for each of its results
        self.work = Work(student.uploads(), self.out / "work") if student.sources else None
        stored = list(files_in(self.out / "work")) if (self.out / "work").exists() else []
        self.digest = digest(stored, self.out / "work") if stored or self.work else ""
        work = self.work
        if work and work.scripts and not any(work.named(task.script) for task in tasks):
            self.flags.append(f"no script has a task's name; see {work.scripts[0].name}")
        self.adjusted: dict[str, str] = {}  # by task, the digest of the work that staff judged
        roster.save(student, out)

    def keep(self, result: Result, fingerprint: str) -> None:
        """Record a result, and save it.

        A grader error is not saved, so the next run tries again.
        """
        name, flags = result.task.name, result.flags + self.flags
        if name in self.keys and not self.keys[name].startswith(self.digest):
            before = self.results[name].earned or 0
            if before > (result.earned or 0) and not result.error:
                flags.append(f"the work has changed, and scored {before:g} before")
        result = replace(result, flags=list(dict.fromkeys(flags)))
        self.results[name], self.keys[name] = result, self.digest + fingerprint
        if not result.error:
            saved.save(result, self.keys[name], self.out)

    def is_due(self, task: str, fingerprint: str) -> bool:
        return self.keys.get(task) != self.digest + fingerprint

    def note_adjustment(self, task: str, adjustment: Adjustment) -> None:
        """Remember which work staff have scored: the one that was graded last."""
        graded = self.keys.get(task, self.digest)[: saved.DIGEST_LENGTH]
        self.adjusted[task] = saved.work_adjusted(task, adjustment, graded, self.out)

    def doubts_about(self, task: Task, fingerprint: str) -> list[str]:
        """Return the flags for a result, or an adjustment, that may be out of date."""
        key, flags = self.keys[task.name], []
        current = self.digest or key[: saved.DIGEST_LENGTH]
        points = self.results[task.name].task.points
        if not key.startswith(current + fingerprint) or points != round(task.points, 6):
            flags.append("from an earlier run, and may be out of date")
        if self.adjusted.get(task.name, current) != current:
            flags.append("the work has changed since the adjustment")
        return flags


class Classroom:
    def __init__(
        self,
        students: list[Student],
        rubric: list[Task],
        counted: list[Task],
        plan: Plan,
        seed: int,
    ) -> None:
        """Load the saved results. A total needs the `counted` tasks, and any others graded."""
        self.rubric, self.counted, self.plan, self.seed = rubric, counted, plan, seed
        self.adjustments = read_adjustments(
            plan.out / ADJUSTMENTS,
            [student.label for student in students],
            {task.name: task.points for task in rubric},
        )
        self.records = [Record(student, rubric, plan.out) for student in students]
        for record, task in product(self.records, rubric):
            adjustment = self.adjustments.get((record.student.label, task.name), Adjustment())
            if adjustment.score is not None:
                record.note_adjustment(task.name, adjustment)
        self.fingerprints: dict[str, str] = {}  # of the tasks of this run
        self.to_grade = [record for record in self.records if record.work]  # if they are due

    @property
    def columns(self) -> list[str]:
        wanted = {task.name for task in self.counted} | {task for _, task in self.adjustments}
        wanted.update(task for record in self.records for task in record.results)
        return [task.name for task in self.rubric if task.name in wanted]

    def row_of(self, record: Record) -> gradebook.Row:
        """Return a student's results, with staff's adjustments and a flag on those out of date."""
        results = {}
        for task in self.rubric:
            adjustment = self.adjustments.get((record.student.label, task.name), Adjustment())
            result = record.results.get(task.name)
            if result:
                doubts = record.doubts_about(task, self.fingerprints.get(task.name, ""))
                flags = result.flags + doubts
                results[task.name] = replace(result, flags=flags, adjustment=adjustment)
            elif adjustment.score is not None:
                results[task.name] = Result(task, record.out / task.output, adjustment=adjustment)
        return gradebook.Row(record.student, results)

    def write_gradebooks(self) -> list[Path]:
        rows, columns = list(map(self.row_of, self.records)), self.columns
        books = {self.plan.out / "gradebook.csv": gradebook.gradebook(rows, columns)}
        if any(record.student.canvas_id for record in self.records):
            books[self.plan.out / "canvas.csv"] = gradebook.canvas(rows, columns)
        for path, content in books.items():
            write_atomically(path, content)
        return list(books)

    def write_feedback(self, record: Record, with_charts: bool) -> None:
        results, out = list(self.row_of(record).results.values()), self.plan.out
        feedback.write_grades(results, self.seed, record.out)
        feedback.write_report(results, self.seed, record.out, with_charts)
        text = (record.out / "report.txt").read_bytes()
        write_if_changed(out / "feedback" / f"{record.student.label}.txt", text, out)

    def has_due(self, record: Record) -> bool:
        return record in self.to_grade and any(
            record.is_due(task, fingerprint) for task, fingerprint in self.fingerprints.items()
        )

    def summary(self, record: Record, task: Task) -> str:
        result = self.row_of(record).results[task.name]
        adjusted = "adjusted" if result.score != result.earned else ""
        parts = [result.verdict, feedback.score_text(result), result.error, adjusted]
        return f"{record.student.label!r} {task.name}: {', '.join(filter(None, parts))}"

    def force_regrade(self, task: str) -> None:
        """Force a regrade of `task` if the result of each student to grade is up to date."""
        readable = [record for record in self.to_grade if record.work and not record.work.fault]
        if not any(record.is_due(task, self.fingerprints[task]) for record in readable):
            for record in readable:
                record.keep(record.results[task], fingerprint="")

    def grade(self, inputs: Inputs, afresh: bool, with_charts: bool, jobs: int) -> bool:
        """Grade what is due, up to `jobs` scripts at once. Return whether every row has a score."""
        tasks, plan = [task for task in self.rubric if task.name in inputs], self.plan
        self.fingerprints = {
            t.name: saved.fingerprint_of(t, inputs[t.name], plan.time_scale) for t in tasks
        }
        for task in tasks if afresh else []:
            self.force_regrade(task.name)
        for name in "gradebook.csv", "canvas.csv":
            move_to_previous(plan.out / name, plan.out)
        books = self.write_gradebooks()
        records, due = {record.student.label: record for record in self.records}, []
        for label, record in records.items():
            for task in tasks if record in self.to_grade else []:
                if record.work and record.is_due(task.name, self.fingerprints[task.name]):
                    due.append(Attempt(label, task, inputs[task.name], record.work, record.out))
                else:
                    print(self.summary(record, task) + ", as saved")
            if not self.has_due(record):
                self.write_feedback(record, with_charts)
        if kept := sum(not record.work for record in self.records):
            print(f"Students who keep their earlier work and results: {kept}")
        schedule = Schedule(due, plan, jobs)
        if due:
            print(f"{schedule.progress()} Grading, {schedule.jobs} at a time")

        def report(attempt: Attempt, result: Result) -> None:
            record = records[attempt.student]
            record.keep(result, self.fingerprints[attempt.task.name])
            self.write_gradebooks()
            if not self.has_due(record):
                self.write_feedback(record, with_charts)
            print(schedule.progress(), self.summary(record, attempt.task))

        schedule.run(report)
        print(f"Wrote {', '.join(map(short, books))}, and {short(plan.out / 'feedback')}/")
        rows = list(map(self.row_of, self.records))
        for row in rows:
            if not gradebook.scores_of(row, self.columns)[-1]:
                print(f"No total yet, so nothing to upload, for {row.student.label!r}")
        print(gradebook.losses(rows, self.columns))
        return all(one.score is not None for row in rows for one in row.results.values())
