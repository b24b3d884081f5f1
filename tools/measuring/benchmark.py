"""Times whole processes, ours and the baselines in turn, and checks that their answers agree.

    ./run_all.sh benchmark [WORK ...] [--text FILE] [--tweets FILE] [--wine FILE] [--scale 0.1]

Needs a JDK, about 5 GB under out/benchmark, and a machine with nothing else running.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import venv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

import psutil

from tools.command import run
from tools.generate import generate, write
from tools.grading import tables
from tools.grading.assignments.wine import in_any_case
from tools.grading.task import CheckFailed, require
from tools.inputs import synthetic
from tools.measuring.markdown import print_table
from tools.paths import ROOT
from tools.spark.processes import Job, spark_submit

WORK, BASELINES = ROOT / "out/benchmark", ROOT / "tools/measuring/baselines"
OUT = WORK / "output"
RUN_ONCE_ABOVE = 25  # seconds: a baseline this slow is not repeated
CLOSE_RACE_REPEATS = 9  # for programs that differ by about as much as two runs of one do
STOCK, NO_NUMPY = "ours on stock pyspark", "ours without NumPy"
Command = list[object]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of resident memory, over all of a command's processes


@dataclass
class Case:
    name: str
    ours: Command
    baselines: dict[str, Command]
    agree: Callable[[Path, Path, str], None] | None = None
    tenth: Command | None = None  # ours on a tenth of the input, for the growth of memory
    repeats: int = 3
    runs: dict[str, list[Cost]] = field(default_factory=dict)


def same_files(ours: Path, theirs: Path, _: str) -> None:
    for path in theirs.iterdir():
        reading = in_any_case if path.suffix == ".csv" else tables.spaced
        right = tables.read(ours / path.name).splitlines()
        tables.table(path, right, exact=False, reading=reading)


def same_frequencies(ours: Path, theirs: Path, baseline: str) -> None:
    """Require nearly equal answers, as the baselines lose some n-grams."""
    right, other = (
        {line[:5]: float(line[6:]) for line in tables.read(path).splitlines()}
        for path in (ours, theirs)
    )
    moved = sum(abs(share - other.get(gram, 0)) for gram, share in right.items() if gram[0] == "t")
    require(
        set(other) <= set(right) and moved < (0.3 if baseline == "DataFrames" else 1e-3),
        f"the frequencies differ by {moved:.2g}",
    )


def same_count(ours: Path, theirs: Path, _: str) -> None:
    tagged = len(tables.read(ours / "tweet_hashtags.tsv").splitlines())
    require(0 < tagged < int(tables.read(theirs / "lines")), "more tweets than lines")


def sized(name: str, lines: Iterator[str], size: float) -> tuple[Path, Path]:
    """Write a file of about that many bytes, and one of a tenth of them."""

    def up_to(limit: float, source: Iterator[str]) -> Iterator[str]:
        for line in source:
            yield line
            limit -= len(line)
            if limit <= 0:
                return

    whole = write(WORK / name, up_to(size, lines))
    with whole.open(encoding="utf-8", newline="") as file:
        return whole, write(WORK / f"tenth-{name}", up_to(whole.stat().st_size / 10, file))


def renumbered(path: Path | None) -> Iterator[str]:
    """Yield a file's v1.1 tweets, or generated ones, over and over under new ids."""
    lines = (
        path.read_text("utf-8-sig").split("\n") if path else synthetic.tweet_lines(Random(1), 10**4)
    )
    tweets = [tweet for tweet in map(json.loads, filter(str.strip, lines)) if "user" in tweet]
    for number, tweet in enumerate(cycle(tweets), 10**18):
        yield (
            json.dumps(tweet | {"id": number, "id_str": str(number)}, separators=(",", ":")) + "\n"
        )


def purchases(path: Path | None) -> Iterator[str]:
    """Return a file's rows over and over, or generated ones. The file has no header."""
    if not path:
        return synthetic.wine_lines(Random(1))
    return cycle(line + "\n" for line in path.read_text("utf-8-sig").split("\n") if line)


def distinct_words(count: int) -> Iterator[str]:
    return (f"word{number}" + ("\n" if number % 10 == 0 else " ") for number in range(count))


def java_job(text: Path) -> Command:
    """Compile the Java baseline, and return its command. It runs with Java's own defaults."""
    jars, classes = f"{files('pyspark') / 'jars'}/*", WORK / "classes"
    source = BASELINES / "RelativeFrequency.java"
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", classes, source], check=True)
    return ["java", "-cp", f"{classes}:{jars}", "RelativeFrequency", OUT, text]


def cases(args: argparse.Namespace) -> Iterator[Case]:
    """Yield each case that was asked for, with its inputs made just before it."""

    def wanted(name: str) -> bool:
        return not args.work or name in args.work

    def ours(script: str, *arguments: object) -> Command:
        return [spark_submit(), ROOT / script, *arguments]

    def without_numpy(*arguments: object) -> Command:
        venv.create(WORK / "bare", clear=True)
        pythons = {"python": WORK / "bare/bin/python", "driver.python": sys.executable}
        options = [f"--conf=spark.pyspark.{key}={path}" for key, path in pythons.items()]
        return [spark_submit(), *options, *ours("ngram_tasks.py", *arguments)[1:]]

    def baseline(kind: str, job: str, *inputs: Path) -> Command:
        return [spark_submit(), BASELINES / f"{kind}.py", job, OUT, *inputs]

    def english(seed: int) -> Iterator[str]:
        lines = (
            args.text.read_text("utf-8-sig").splitlines(keepends=True)
            if args.text
            else list(islice(synthetic.text_lines(Random(seed)), 300_000))
        )
        return cycle(lines[len(lines) // 3 * (seed - 1) :])

    stop = ROOT / "data/text/stopwords.txt"
    if wanted("course"):
        generate(course := WORK / "course", "course", 1)
        texts = [ROOT / "data/text/harbour.txt", ROOT / "data/text/orchard.txt", stop]
        short_text = sized("short.txt", english(1), 5e6)[0]
        for name, command in {
            "task1": ours(
                "task1.py",
                course / "yelp/first.json",
                course / "yelp/second.json",
                OUT / "predictions",
            ),
            "common words": ours("common_words.py", *texts, OUT),
            "rf": ours("ngram_tasks.py", "rf", short_text, OUT, 3, 0),
            "wine": ours("wine_analysis.py", course / "wine.csv", OUT),
            "tweets": ours("tweet_analysis.py", course / "tweets.jsonl", OUT),
        }.items():
            others = {"Java MapReduce": java_job(short_text)} if name == "rf" else {}
            yield Case(f"{name}, course size", command, others, same_frequencies, repeats=5)
    if any(map(wanted, ["rf", "wordcount", "lengths"])):
        text, tenth = sized("text.txt", english(1), 1e9 * args.scale)
    if wanted("rf"):
        yield Case(
            "rf",
            ours("ngram_tasks.py", "rf", text, OUT, 3, 0),
            {
                "Java MapReduce": java_job(text),
                NO_NUMPY: without_numpy("rf", text, OUT, 3, 0),
                "DataFrames": baseline("dataframes", "rf", text),
                "textbook": baseline("textbook", "rf", text),
            },
            same_frequencies,
            ours("ngram_tasks.py", "rf", tenth, OUT, 3, 0),
        )
    for job in filter(wanted, ["wordcount", "lengths"]):
        yield Case(
            job,
            ours("ngram_tasks.py", job, text, OUT),
            {"textbook": baseline("textbook", job, text)},
            same_files,
            ours("ngram_tasks.py", job, tenth, OUT),
        )
    if wanted("common_words"):
        (one, one_tenth), (two, two_tenth) = (
            sized(f"text{seed}.txt", english(seed), 2e8 * args.scale) for seed in (1, 2)
        )
        yield Case(
            "common words",
            ours("common_words.py", one, two, stop, OUT),
            {
                "DataFrames": baseline("dataframes", "common_words", one, two, stop),
                "textbook": baseline("textbook", "common_words", one, two, stop),
            },
            same_files,
            ours("common_words.py", one_tenth, two_tenth, stop, OUT),
        )
    if wanted("distinct_words"):
        distinct = write(WORK / "distinct.txt", distinct_words(int(5e6 * args.scale)))
        yield Case(
            "common words, all distinct",
            ours("common_words.py", distinct, distinct, stop, OUT),
            {"textbook": baseline("textbook", "common_words", distinct, distinct, stop)},
            same_files,
            repeats=1,
        )
    if wanted("wine"):
        rows = islice(purchases(args.wine), int(1e6 * args.scale))
        wine, tenth = sized("wine.csv", rows, 1e12)
        yield Case(
            "wine",
            ours("wine_analysis.py", wine, OUT),
            {
                "textbook, 9 files": baseline("textbook", "wine", wine),
                "DataFrames, 9 files": baseline("dataframes", "wine", wine),
            },
            same_files,
            ours("wine_analysis.py", tenth, OUT),
        )
    if wanted("tweets"):
        v1 = write(WORK / "v1.jsonl", islice(renumbered(args.tweets), int(1e5 * args.scale)))
        yield Case(
            "v1.1 tweets",
            ours("tweet_analysis.py", v1, OUT),
            {"textbook, 4 files": baseline("textbook", "tweets", v1)},
            same_files,
            repeats=CLOSE_RACE_REPEATS,
        )
        v1, tenth = sized("v1.jsonl", renumbered(args.tweets), 1e9 * args.scale)
        yield Case(
            "v1.1 tweets, 1 GB",
            ours("tweet_analysis.py", v1, OUT),
            {"textbook, 4 files": baseline("textbook", "tweets", v1)},
            same_files,
            ours("tweet_analysis.py", tenth, OUT),
            repeats=CLOSE_RACE_REPEATS,
        )
        lines = synthetic.tweet_lines(Random(1), int(605_000 * args.scale))
        tweets, tenth = sized("tweets.jsonl", lines, 1e9 * args.scale)
        yield Case(
            "tweets",
            ours("tweet_analysis.py", tweets, OUT),
            {"parsing alone": baseline("textbook", "parse_only", tweets)},
            same_count,
            ours("tweet_analysis.py", tenth, OUT),
        )


def measure(command: Command, is_stock: bool = False) -> Cost:
    """Run a command. Its CPU time is the whole machine's, as not all of its processes report it."""
    shutil.rmtree(OUT, ignore_errors=True)
    (untuned := WORK / "no-conf").mkdir(exist_ok=True)
    env = {"SPARK_CONF_DIR": str(untuned)} if is_stock else {}
    os.sync()  # or a run would share the machine with the writing of its input to disk
    before = psutil.cpu_times()
    with Job(command, WORK / "last.log", WORK, env) as job:
        peak = 0
        while job.process.poll() is None:
            peak = max(peak, job.memory())
            for _ in range(25):
                if job.wait(0.01) is not None:
                    break
        seconds, after = job.seconds, psutil.cpu_times()
    if job.process.returncode:
        sys.exit(f"{command} failed; see {job.log}")
    return Cost(seconds, after.user + after.system - before.user - before.system, peak / 1e6)


def race(case: Case) -> Iterator[list[str]]:
    reference = WORK / "ours"
    for _ in range(case.repeats):
        for name, command in {"ours": case.ours, STOCK: case.ours, **case.baselines}.items():
            runs = case.runs.setdefault(name, [])
            is_slow = runs and runs[0].seconds > RUN_ONCE_ABOVE and name not in ("ours", NO_NUMPY)
            if is_slow or (runs and name == STOCK and case.tenth):
                continue
            runs.append(measure(command, name == STOCK))
            print(f"{case.name}: {name} {runs[-1].seconds:.1f} s", file=sys.stderr)
            if name == "ours":
                shutil.rmtree(reference, ignore_errors=True)
                OUT.rename(reference)
            elif name in (STOCK, NO_NUMPY):
                for path in reference.iterdir():
                    require(path.read_bytes() == (OUT / path.name).read_bytes(), f"{name} differs")
            elif case.agree:
                case.agree(reference, OUT, name)
    costs = {
        name: Cost(*map(statistics.median, zip(*runs, strict=True)))
        for name, runs in case.runs.items()
    }
    ours = costs.pop("ours")
    growth = f"{ours.megabytes / measure(case.tenth).megabytes:.2f}" if case.tenth else ""
    for name, theirs in costs.items():
        yield [
            case.name,
            name,
            f"{ours.seconds:.1f}",
            f"{theirs.seconds:.1f}",
            f"{theirs.seconds / ours.seconds:.2f}",
            f"{ours.cpu_seconds:.0f}, {theirs.cpu_seconds:.0f}",
            f"{ours.megabytes:.0f}, {theirs.megabytes:.0f}",
            growth,
        ]


def main() -> None:
    works = "course rf wordcount lengths common_words distinct_words wine tweets".split()
    parser = argparse.ArgumentParser(
        "run_all.sh benchmark", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", metavar="WORK", nargs="*", help=", ".join(works))
    parser.add_argument("--text", type=Path, help="English to repeat (default: synthetic prose)")
    parser.add_argument("--tweets", type=Path, help="v1.1 tweets to repeat (default: synthetic)")
    parser.add_argument("--wine", type=Path, help="purchases to repeat (default: synthetic)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the large inputs' sizes")
    args = parser.parse_args()
    if set(args.work) - set(works) or args.scale <= 0:
        parser.error(f"WORK is among {', '.join(works)}, and --scale is above 0")
    if {"rf", "course"} & set(args.work or works) and not shutil.which("javac"):
        parser.error("the Java baseline needs a JDK: sudo apt install openjdk-17-jdk-headless")
    print_table(
        [
            "Work",
            "Baseline",
            "Ours (s)",
            "Baseline (s)",
            "Speed-up",
            "CPU (s), ours and its",
            "Peak (MB), ours and its",
            "Our peak over that for a tenth",
        ],
        (row for case in cases(args) for row in race(case)),
    )


if __name__ == "__main__":
    try:
        run(main)
    except CheckFailed as error:
        sys.exit(f"run_all.sh benchmark: error: {error}")
