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
import tempfile
import venv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from random import Random
from typing import NamedTuple

import psutil

from tools.command import run
from tools.generate import generate, write
from tools.grading import tables
from tools.grading.assignments.tweets import id_and_count
from tools.grading.assignments.wine import in_any_case
from tools.grading.task import CheckFailed, require
from tools.inputs import synthetic
from tools.measuring import hdfs
from tools.measuring.markdown import print_table
from tools.paths import ROOT
from tools.spark.processes import Job, spark_submit

WORK, BASELINES = ROOT / "out/benchmark", ROOT / "tools/measuring/baselines"
OUT = WORK / "output"
CLEAR_LEAD = 2.5  # a baseline that takes this many times our time is not repeated
REPEATS = 3
STOP_WORDS = ROOT / "data/text/stopwords.txt"
STOCK, NO_NUMPY, JAVA = "ours on stock pyspark", "ours without NumPy", "Java MapReduce"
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
    agree: Callable[[Path, Path], None] | None = None
    tenth: Command | None = None  # ours on a tenth of the input, for the growth of memory
    on_stock: bool = True  # whether ours also runs on stock pyspark


def same_files(ours: Path, theirs: Path) -> None:
    for path in theirs.glob("[!._]*"):
        path = theirs / "part-r-00000" if path.name.startswith("part-") else path
        reading = in_any_case if path.suffix == ".csv" else tables.spaced
        right = tables.read(ours / path.name).splitlines()
        tables.table(path, right, exact=False, reading=reading)


def same_ngrams(ours: Path, theirs: Path) -> None:
    """Require nearly equal answers, as the baselines lose the n-grams between their splits."""
    right, other = (
        {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in text.splitlines()}
        for text in map(tables.read, (ours, theirs))
    )
    moved = sum(abs(value - other.get(ngram, 0)) for ngram, value in right.items())
    share = moved / sum(right.values())
    require(set(other) <= set(right) and share < 1e-3, f"the answers differ by {share:.2g}")


def right_tweets(tweets: Path, ours: Path, theirs: Path) -> None:
    """Require the same users, and the tags that we find with --tags listed."""
    listed = [spark_submit(), ROOT / "tweet_analysis.py", tweets, WORK / "listed", "--tags=listed"]
    if not (WORK / "listed").exists():
        with Job(listed, WORK / "last.log", WORK) as job:
            job.wait()
    for folder, name in (ours, "top_users.tsv"), (WORK / "listed", "hashtags.tsv"):
        tables.table(
            theirs / name, tables.read(folder / name).splitlines(), False, None, id_and_count
        )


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


def java_job(*arguments: object) -> Command:
    """Compile the Java baseline, and return its command. It runs with Java's own defaults."""
    jars, classes = f"{hdfs.SPARK_JARS}/*", WORK / "classes"
    source = BASELINES / "Ngrams.java"
    subprocess.run(
        ["javac", "-proc:none", "-nowarn", "-cp", jars, "-d", classes, source], check=True
    )
    return ["java", "-cp", f"{classes}:{jars}", "Ngrams", *arguments]


def ours(script: str, *arguments: object) -> Command:
    return [spark_submit(), ROOT / script, *arguments]


def textbook(script: str, *arguments: object) -> Command:
    return ours(f"examples/{script}", *arguments)


def dataframes(job: str, *inputs: Path) -> Command:
    return [spark_submit(), BASELINES / "dataframes.py", job, OUT, *inputs]


def without_numpy(command: Command) -> Command:
    venv.create(WORK / "bare", clear=True)
    pythons = {"python": WORK / "bare/bin/python", "driver.python": sys.executable}
    options = [f"--conf=spark.pyspark.{key}={path}" for key, path in pythons.items()]
    return [command[0], *options, *command[1:]]


def english(path: Path | None, seed: int) -> Iterator[str]:
    lines = (
        path.read_text("utf-8-sig").splitlines(keepends=True)
        if path
        else list(islice(synthetic.text_lines(Random(seed)), 300_000))
    )
    return cycle(lines[len(lines) // 3 * (seed - 1) :])


def ngram_case(job: str, n: int, text: object, tenth: Path | None, where: str = "") -> Case:
    """Return one job of ngram_tasks.py against Java. `n` is 0 for the jobs that take none."""
    numbers = {"count": [n], "rf": [n, 0]}.get(job, [])
    return Case(
        job + (f", N = {n}" if n else "") + where,
        ours("ngram_tasks.py", job, text, OUT, *numbers),
        {JAVA: java_job(job, text, OUT, *numbers)},
        same_ngrams if n else same_files,
        ours("ngram_tasks.py", job, tenth, OUT, *numbers) if tenth else None,
    )


def course_cases(args: argparse.Namespace) -> Iterator[Case]:
    generate(course := WORK / "course", "course", 1)
    texts = [ROOT / "data/text/harbour.txt", ROOT / "data/text/orchard.txt", STOP_WORDS]
    businesses = course / "yelp/first.json", course / "yelp/second.json"
    for name, command in {
        "task1": ours("task1.py", *businesses, OUT / "predictions"),
        "common words": ours("common_words.py", *texts, OUT),
        "wine": ours("wine_analysis.py", course / "wine.csv", OUT),
        "tweets": ours("tweet_analysis.py", course / "tweets.jsonl", OUT),
    }.items():
        yield Case(f"{name}, course size", command, {})
    short_text = sized("short.txt", english(args.text, 1), 5e6)[0]
    yield ngram_case("rf", 3, short_text, None, ", course size")


def ngram_cases(args: argparse.Namespace) -> Iterator[Case]:
    text, tenth = sized("text.txt", english(args.text, 1), 1e9 * args.scale)
    for job, n in [("wordcount", 0), ("lengths", 0), *product(["count", "rf"], range(2, 7))]:
        case = ngram_case(job, n, text, tenth)
        if job == "count":  # rf does all of its work, so rf's other figures stand for both
            case.tenth, case.on_stock = None, False
        if (job, n) in [("lengths", 0), ("rf", 3)]:
            case.baselines[NO_NUMPY] = without_numpy(case.ours)
        yield case


def hdfs_cases(args: argparse.Namespace) -> Iterator[Case]:
    if not hdfs.server_jars():
        print("No row for HDFS: .ci/yarn has not downloaded its servers", file=sys.stderr)
        return
    text, _ = sized("text.txt", english(args.text, 1), 1e9 * args.scale)
    with tempfile.TemporaryDirectory(dir=WORK) as folder, hdfs.hdfs(Path(folder)) as upload:
        yield ngram_case("rf", 3, upload(text), None, ", from HDFS")


def common_words_cases(args: argparse.Namespace) -> Iterator[Case]:
    (one, one_tenth), (two, two_tenth) = (
        sized(f"text{seed}.txt", english(args.text, seed), 2e8 * args.scale) for seed in (1, 2)
    )
    yield Case(
        "common words",
        ours("common_words.py", one, two, STOP_WORDS, OUT),
        {"DataFrames": dataframes("common_words", one, two, STOP_WORDS)},
        same_files,
        ours("common_words.py", one_tenth, two_tenth, STOP_WORDS, OUT),
    )


def wine_cases(args: argparse.Namespace) -> Iterator[Case]:
    wine, tenth = sized("wine.csv", islice(purchases(args.wine), int(1e6 * args.scale)), 1e12)
    others = {
        "textbook": textbook("wine_analysis.py", wine, OUT),
        "DataFrames": dataframes("wine", wine),
    }
    whole, small = (ours("wine_analysis.py", path, OUT) for path in (wine, tenth))
    yield Case("wine", whole, others, same_files, small)


def tweet_cases(args: argparse.Namespace) -> Iterator[Case]:
    tweets, tenth = sized("tweets.jsonl", renumbered(args.tweets), 1e9 * args.scale)
    shutil.rmtree(WORK / "listed", ignore_errors=True)
    others = {"textbook": textbook("tweet_analysis.py", tweets, OUT)}
    whole, small = (ours("tweet_analysis.py", path, OUT) for path in (tweets, tenth))
    yield Case("tweets", whole, others, partial(right_tweets, tweets), small)


# Each makes its inputs just before its cases run.
WORKS = {
    "course": course_cases,
    "ngrams": ngram_cases,
    "hdfs": hdfs_cases,
    "common_words": common_words_cases,
    "wine": wine_cases,
    "tweets": tweet_cases,
}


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
    """Run ours and each baseline in turn, and yield a row of the table for each baseline."""
    reference, stock = WORK / "ours", {STOCK: case.ours} if case.on_stock else {}
    commands = {"ours": case.ours, **stock, **case.baselines}
    all_runs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(REPEATS):
        for name, command in commands.items():
            runs = all_runs[name]
            is_far_behind = runs and runs[0].seconds > CLEAR_LEAD * all_runs["ours"][0].seconds
            if is_far_behind or (runs and name in (STOCK, NO_NUMPY)):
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
                case.agree(reference, OUT)
    costs = {
        name: Cost(*map(statistics.median, zip(*runs, strict=True)))
        for name, runs in all_runs.items()
    }
    our_cost = costs.pop("ours")
    growth = f"{our_cost.megabytes / measure(case.tenth).megabytes:.2f}" if case.tenth else ""
    for name, theirs in costs.items():
        yield [
            case.name,
            name,
            f"{our_cost.seconds:.1f}",
            f"{theirs.seconds:.1f}",
            f"{theirs.seconds / our_cost.seconds:.2f}",
            f"{our_cost.cpu_seconds:.0f}, {theirs.cpu_seconds:.0f}",
            f"{our_cost.megabytes:.0f}, {theirs.megabytes:.0f}",
            growth,
        ]


def main() -> None:
    parser = argparse.ArgumentParser(
        "run_all.sh benchmark", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work", metavar="WORK", nargs="*", help=", ".join(WORKS))
    parser.add_argument("--text", type=Path, help="English to repeat (default: synthetic prose)")
    parser.add_argument("--tweets", type=Path, help="v1.1 tweets to repeat (default: synthetic)")
    parser.add_argument("--wine", type=Path, help="purchases to repeat (default: synthetic)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the large inputs' sizes")
    args = parser.parse_args()
    if set(args.work) - set(WORKS) or args.scale <= 0:
        parser.error(f"WORK is among {', '.join(WORKS)}, and --scale is above 0")
    if {"course", "ngrams", "hdfs"} & set(args.work or WORKS) and not shutil.which("javac"):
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
        (row for work in args.work or WORKS for case in WORKS[work](args) for row in race(case)),
    )


if __name__ == "__main__":
    try:
        run(main)
    except CheckFailed as error:
        sys.exit(f"run_all.sh benchmark: error: {error}")
