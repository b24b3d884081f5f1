"""Grades several submissions at once, and runs again alone what the load may have harmed."""

import shutil
import statistics
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event, Semaphore

from tools.grading.attempt import grade
from tools.grading.marking.verdicts import Result
from tools.grading.running import limits
from tools.grading.running.execution import Plan
from tools.grading.running.submission import Work
from tools.grading.task import Task


@dataclass(eq=False)
class Attempt:
    """One task of one student, still to be graded."""

    student: str
    task: Task
    inputs: Mapping[str, Path]
    work: Work
    out: Path

    def run(self, plan: Plan) -> Result:
        return grade(self.task, self.inputs, replace(plan, out=self.out), self.work)

    def discard(self) -> None:
        """Delete this run's files, so that the next does not move them over those in previous/."""
        shutil.rmtree(self.out / self.task.output, ignore_errors=True)
        for name in self.task.output, f"logs/{self.task.name}.log":
            (self.out / name).unlink(missing_ok=True)


class Schedule:
    def __init__(self, attempts: list[Attempt], plan: Plan, jobs: int) -> None:
        self.plan, self.jobs = plan, max(min(jobs, len(attempts)), 1)
        self.together, self.total = list(attempts), len(attempts)
        self.alone: list[Attempt] = []
        self.seconds: dict[str, list[float]] = {attempt.task.name: [] for attempt in attempts}

    def run(self, report: Callable[[Attempt, Result], None]) -> None:
        """Call `report` in this thread with each result that counts."""
        shared = replace(self.plan, jobs=self.jobs, stop=Event())
        free_cores = Semaphore(limits.cores())  # a batch job keeps a core busy; a stream does not

        def run_one(attempt: Attempt) -> Result:
            with nullcontext() if attempt.task.stream else free_cores:
                return attempt.run(shared)

        pool = ThreadPoolExecutor(self.jobs)
        try:
            futures = {pool.submit(run_one, attempt): attempt for attempt in self.together}
            for future in as_completed(futures):
                attempt, result = futures[future], future.result()
                self.together.remove(attempt)
                self.seconds[attempt.task.name].append(result.seconds)
                if self.jobs > 1 and (result.may_be_load or result.error):
                    self.alone.append(attempt)
                    print(f"{attempt.student!r} {attempt.task.name}: will run again alone")
                    attempt.discard()
                else:
                    report(attempt, result)
        finally:
            shared.stop.set()
            pool.shutdown(cancel_futures=True)
        while self.alone:
            attempt = self.alone.pop(0)
            report(attempt, attempt.run(self.plan))

    def expected_seconds(self, attempt: Attempt) -> float:
        task = attempt.task
        guess = task.time_limit * self.plan.time_scale + 10 if task.stream else 10
        return statistics.fmean(self.seconds[task.name] or [guess])

    def progress(self) -> str:
        """Return how many results are done, and the time left."""
        shares = {False: min(self.jobs, limits.cores()), True: self.jobs}
        seconds = sum(map(self.expected_seconds, self.alone))
        seconds += sum(
            self.expected_seconds(a) / shares[bool(a.task.stream)] for a in self.together
        )
        left = len(self.together) + len(self.alone)
        time_left = f", about {max(round(seconds / 60), 1)} min left" if left else ""
        return f"[{self.total - left}/{self.total}{time_left}]"
