"""Measures the streaming scripts' lag and memory, on a machine with nothing else running.

./run_all.sh load course                    both scripts side by side, for 10 minutes
./run_all.sh load task2 10000 20000 40000   lines a second, for 2 minutes each
./run_all.sh load task3 2000 8000 16000
"""

import argparse
import re
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from tools.command import run
from tools.grading.assignments import all_tasks
from tools.grading.assignments.tweets import facts_in
from tools.grading.marking.verdicts import PASS, judge
from tools.grading.task import CheckFailed, Run, require
from tools.measuring.markdown import print_table
from tools.paths import ROOT
from tools.spark.processes import Job, spark_submit
from tools.stream_server import StreamServer, read_lines

WORK = ROOT / "out/load"
SOURCES = {"task2": ROOT / "data/yelp/first.json", "task3": ROOT / "data/tweets.jsonl"}
MAX_LAG = 5  # seconds behind the stream at which a script no longer keeps up
interrupted = threading.Event()  # Ctrl-C reaches only the main thread


@contextmanager
def streaming(script: str, rate: float, seconds: int) -> Iterator[tuple[Job, StreamServer, Path]]:
    lines = list(islice(cycle(read_lines(SOURCES[script])), int(rate * (seconds + 30))))
    output = WORK / f"{script}.out"
    output.unlink(missing_ok=True)
    with StreamServer(lines, 0, 1000 / rate, in_order=True, record=True) as server:
        command = [
            spark_submit(),
            ROOT / f"{script}.py",
            server.port,
            output,
            "--duration",
            seconds,
        ]
        with Job(command, WORK / f"{script}.log") as job:
            yield job, server, output


def tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8192, 0))
        return file.read().decode("utf-8", "replace")


def watch(script: str, rate: float, seconds: int) -> list[str]:
    """Measure one run. Lag runs from a window's end to its row, or from a tweet to its block."""
    source = read_lines(SOURCES[script])
    tagged = [i for i, line in enumerate(source) for fact in facts_in(line) if fact.tags]
    lags: dict[str, float] = {}
    memory: list[tuple[float, int]] = []
    first = 0.0
    with streaming(script, rate, seconds) as (job, server, output):
        while job.wait(0.05) is None and job.seconds < seconds + 60 and not interrupted.is_set():
            if not memory or job.seconds > memory[-1][0] + 1:
                memory.append((job.seconds, job.memory()))
            if script == "task2" and (stamps := re.findall(r"(?m)^(\d.{18}),", tail(output))):
                due = time.mktime(time.strptime(stamps[-1], "%Y-%m-%d %H:%M:%S"))
            elif script == "task3" and (stamps := re.findall(r"beginning: (\d+)\n", tail(output))):
                rounds, place = divmod(int(stamps[-1]) - 1, len(tagged))
                due = server.sent[0][0] + (rounds * len(source) + tagged[place]) / rate
            else:
                continue
            lags.setdefault(stamps[-1], time.time() - due)
            first = first or job.seconds
            if lags[stamps[-1]] > 4 * MAX_LAG:
                break
        code, sent = job.process.poll(), list(server.sent)
    lag = max(list(lags.values())[1:], default=float("inf"))
    achieved = (len(sent) - 1) / (sent[-1][0] - sent[0][0]) if len(sent) > 1 else 0
    held = code == 0 and lag <= MAX_LAG and achieved >= 0.98 * rate
    written = f"{len(lags)} rows"
    if script == "task3":
        written = f"{max(map(int, lags), default=0):,} blocks"
    if held and rate <= 100:
        [task] = [task for task in all_tasks() if task.name == script]
        task = replace(task, checks=[check for check in task.checks if check.weight])
        result = judge(Run(task, output, exact=script == "task2", sent=sent, seconds=seconds))
        require(result.verdict == PASS, result.detail)
        written += ", checked"
    fifths = [
        statistics.mean([size for at, size in memory if at * 5 // seconds == i] or [0]) / 1e6
        for i in (1, 4)
    ]
    return [
        script,
        f"{rate:,.0f}",
        str(seconds),
        "yes" if held else "no",
        written,
        f"{first:.1f}",
        f"{lag:.2f}",
        f"{fifths[0]:.0f}, {fifths[1]:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        "run_all.sh load", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["course", *SOURCES])
    parser.add_argument("rates", metavar="RATE", type=int, nargs="*")
    parser.add_argument("--seconds", type=int, help="(default: 600 for course, else 120)")
    args = parser.parse_args()
    if (args.what == "course") == bool(args.rates) or min(args.rates, default=1) < 1:
        parser.error("give rates above 0 for a script, and none for course")
    if args.what == "course":
        with ThreadPoolExecutor() as threads:
            try:
                rows = list(threads.map(lambda name: watch(name, 10, args.seconds or 600), SOURCES))
            finally:
                interrupted.set()
    else:
        rows = [watch(args.what, rate, args.seconds or 120) for rate in args.rates]
    print_table(
        [
            "Script",
            "Lines a second",
            "Seconds",
            "Kept up",
            "Written",
            "First output (s)",
            "Worst later lag (s)",
            "MB in the second and last fifths",
        ],
        rows,
    )


if __name__ == "__main__":
    try:
        run(main)
    except CheckFailed as error:
        sys.exit(f"run_all.sh load: error: {error}")
