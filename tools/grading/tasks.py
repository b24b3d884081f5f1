"""What the runner runs: each assignment's plain command, and the check of its output."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tools.grading import checks, oracles

PORT, OUTPUT = "{port}", "{output}"  # stand for these in a task's arguments
NGRAM_JOBS = {"wordcount": [], "lengths": [], "count": ["2"], "rf": ["2", "0.05"]}
DEMO_BLOCKS = 200


@dataclass
class Outcome:
    """What a check has to go on."""

    output: Path
    exact: bool  # our own bytes are due, not just a right answer
    sent: checks.Sent = ()
    ended: float = 0  # when a streaming script was stopped, by time.time()
    time_scale: float = 1


@dataclass
class Task:
    name: str
    script: str
    arguments: list[str | Path]
    output: str
    check: Callable[[Outcome], str]
    points: int = 10
    time_limit: float = 120
    stream: Path | None = None  # what the stream server sends
    demo_options: list[str] = field(default_factory=list)  # end our streaming scripts in a demo


def check_windows(outcome: Outcome) -> str:
    streamed = outcome.ended - outcome.sent[0][0] if outcome.sent else 0
    due = int(streamed - 10 * outcome.time_scale) // checks.SLIDE
    return checks.windows(
        outcome.output, outcome.sent, max(due, 3), outcome.exact, outcome.time_scale
    )


def check_blocks(outcome: Outcome) -> str:
    in_time = [item for item in outcome.sent if item[0] < outcome.ended - 10 * outcome.time_scale]
    due = DEMO_BLOCKS if outcome.exact else len(checks.tags_sent(in_time))
    return checks.reservoir(outcome.output, outcome.sent, due)


def all_tasks(data: Path) -> list[Task]:
    first, second, crowds = (data / f"yelp/{name}.json" for name in ("first", "second", "stream"))
    texts = [data / f"text/{name}.txt" for name in ("harbour", "orchard", "stopwords")]
    wine, tweets = data / "wine.csv", data / "tweets.jsonl"

    def check_bloom(outcome: Outcome) -> str:
        cities = oracles.cities(first), oracles.cities(second)
        return checks.bloom(outcome.output, *cities, outcome.exact)

    def wine_task(name: str, flag: str, file: str) -> Task:
        """The course template's form."""

        def check(outcome: Outcome) -> str:
            count = checks.table(outcome.output, oracles.wine(wine)[file], outcome.exact)
            return f"{count} lines right"

        arguments: list[str | Path] = ["--input", wine, "--output", OUTPUT, "--runner", "Direct"]
        return Task(name, "wine_analysis.py", [*arguments, flag], file, check, points=5)

    def check_common(outcome: Outcome) -> str:
        part = outcome.output / "part-r-00000"
        return f"{checks.table(part, oracles.common_words(*texts), outcome.exact, 20)} lines right"

    def ngram_task(job: str, numbers: list[str]) -> Task:
        def check(outcome: Outcome) -> str:
            lines = oracles.ngrams(job, texts[:1], int(numbers[0]) if numbers else 0, *numbers[1:])
            return checks.tables(outcome.output, {"part-r-00000": lines}, outcome.exact)

        return Task(job, "ngram_tasks.py", [job, texts[0], OUTPUT, *numbers], job, check, points=5)

    def check_tweets(outcome: Outcome) -> str:
        files = oracles.tweets(tweets)
        files |= {
            name: lines
            for name, lines in oracles.tweets(tweets, top=10**9).items()
            if name.startswith("top_")
        }  # in full, to know the ties at the cut
        return checks.tables(outcome.output, files, outcome.exact)

    return [
        Task(
            "task1",
            "task1.py",
            [first, second, OUTPUT],
            "task1.txt",
            check_bloom,
            points=15,
            time_limit=60,
        ),
        Task(
            "task2",
            "task2.py",
            [PORT, OUTPUT],
            "task2.csv",
            check_windows,
            points=15,
            stream=crowds if crowds.exists() else first,
            demo_options=["--duration", "40"],
        ),
        Task(
            "task3",
            "task3.py",
            [PORT, OUTPUT],
            "task3.txt",
            check_blocks,
            points=15,
            stream=tweets,
            demo_options=["--max-tweets", str(DEMO_BLOCKS)],
        ),
        Task("common_words", "common_words.py", [*texts, OUTPUT], "common_words", check_common),
        *(ngram_task(job, numbers) for job, numbers in NGRAM_JOBS.items()),
        Task(
            "wine_analysis",
            "wine_analysis.py",
            [wine, OUTPUT],
            "wine",
            lambda outcome: checks.tables(outcome.output, oracles.wine(wine), outcome.exact),
            points=5,
        ),
        wine_task("wine_wineries", "--winery_dollars_sold", "winery_dollars_sold.csv"),
        wine_task("wine_together", "--purchased_together", "most_purchased_together.csv"),
        Task("tweet_analysis", "tweet_analysis.py", [tweets, OUTPUT], "tweets", check_tweets),
    ]
