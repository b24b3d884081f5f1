"""What an assignment declares, and what its checks have to go on."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

# Markers in Spark's event log.
JOB, STREAMING_JOB = "SparkListenerJobStart", "Streaming job"
# A query is an event of its own. A DataFrame that is turned into an RDD shows only in its stages.
DATAFRAME_MARKERS = ["SparkListenerSQLExecutionStart", "SQLExecutionRDD", '"javaToPython at ']

Sent = Sequence[tuple[float, bytes]]  # when the stream server sent each line
NUMBER = re.compile(r"(?<!\S)(?:-+([a-z][\w-]*)[ =])?(\d*\.?\d+)(?!\S)")  # perhaps an option's
HASHING = re.compile("hash|hex|crc|digest|mmh|murmur|md5|sha\\d|bytes|^ord$", re.IGNORECASE)


class CheckFailed(Exception):
    """The work is at fault, and keeps this share of a check's points. Any other error is ours.

    A hint given here takes the place of the check's.
    """

    def __init__(
        self, message: str, share: float = 0, flag: str = "", hint: str | None = None
    ) -> None:
        super().__init__(message)
        self.share, self.flag, self.hint = share, flag, hint


class Overloaded(CheckFailed):
    """A fault that a busy machine could cause: a crash, a limit, or late output.

    It is flagged, unless `flag` is "".
    """

    def __init__(self, message: str, flag: str | None = None, hint: str | None = None) -> None:
        if flag is None:
            flag = f"a slow machine could cause this: {message.splitlines()[0]}"
        super().__init__(message, flag=flag, hint=hint)


class GraderError(Exception):
    """The work cannot be judged, and it is no bug of ours."""


def require_in_time(condition: object, message: str, hint: str | None = None) -> None:
    if not condition:
        raise Overloaded(message, hint=hint)


def require(condition: object, message: str, hint: str | None = None) -> None:
    if not condition:
        raise CheckFailed(message, hint=hint)


@dataclass(frozen=True)
class Input:
    sample: str  # its path under data/
    lines: Callable[[int], Iterable[str]]  # a new one of the course's size, from a seed


@dataclass(frozen=True)
class Check:
    name: str
    weight: float  # its part of the task's points; with 0, a failure costs them all
    judge: Callable[["Run"], str]  # says what it measured, or raises CheckFailed
    hint: str


@dataclass(frozen=True)
class Stream:
    """The input named "stream" is served at {port}."""

    milliseconds: float  # between lines
    demo_milliseconds: float
    demo_options: Sequence[str]  # end our own script in a plain run
    is_twitter: bool = False  # then tweepy gets the lines too
    adapt: Callable[[list[bytes]], list[bytes]] = list  # what is sent of a course's own file


@dataclass(frozen=True)
class Task:
    name: str
    script: str
    arguments: str  # with {output}, {port} and each input's {name}
    inputs: Mapping[str, Input]
    output: str
    checks: Sequence[Check]
    points: float
    oracle: Callable[..., Any] = dict  # the right answer, from the inputs' paths by name
    stream: Stream | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    time_limit: float = 120  # for a stream: how long it runs, from its first line
    visibility: str = "visible"
    dataframes: bool = False  # whether they are allowed
    details: bool = True  # whether a student sees more than the score
    files: Mapping[str, Path] = field(default_factory=dict)  # the course's own inputs
    # The numbers that its arguments may hold, in order, with defaults. The oracle gets them too.
    numbers: Mapping[str, str] = field(default_factory=dict)
    writes: str = ""  # the output's format, for the starter's README
    is_asked: bool = True  # by the handout; if not, it counts only where it is named
    weakness: Callable[["Run"], str] = lambda run: ""  # why a course's inputs cannot show a check

    def arguments_with(self, places: Mapping[str, object]) -> list[str]:
        return [word.format_map(places) for word in self.arguments.split()]

    @property
    def given_numbers(self) -> dict[str, str]:
        given = [number for _, number in NUMBER.findall(self.arguments)]
        return {**self.numbers, **dict(zip(self.numbers, given, strict=False))}


@dataclass
class Run:
    """One script's run."""

    task: Task
    output: Path
    inputs: Mapping[str, Path] = field(default_factory=dict)
    exact: bool = False  # our own bytes are due, not just a right answer
    time_scale: float = 1
    sent: Sent = ()
    seconds: float = 0  # for how long a stream was sent
    events: str = ""  # the signs in Spark's record of its jobs
    flags: list[str] = field(default_factory=list)  # for a person to look into
    quiet_seconds: float = float("inf")  # for how long its output had not grown, at the end
    command: str = ""
    names: set[str] = field(default_factory=set)  # those in the script's source
    may_be_load: bool = False  # whether it lost marks that a busy machine could have cost it

    @cached_property
    def answer(self) -> Any:
        return self.task.oracle(**self.inputs, **self.task.given_numbers)

    @cached_property
    def max_bytes(self) -> float:
        """Return a size far above any right output's. A block of 100 tags takes under 2 kB."""
        stream, seconds = self.task.stream, self.task.time_limit * self.time_scale
        tweets = seconds * 1000 / stream.milliseconds if stream and stream.is_twitter else 0
        return 4e6 + 2 * len(repr(self.answer)) + 2000 * tweets


def names_a_hash(run: Run) -> bool:
    """Return False if the script's source is known, and has no sign of hashing."""
    return not run.names or any(map(HASHING.search, run.names))


def ran_spark(run: Run) -> str:
    require(JOB in run.events, "Spark ran no job")
    return "Spark ran jobs"


def ran_spark_streaming(run: Run) -> str:
    """Check for a streaming job. A socket's receiver is one, in every version of Spark."""
    require_in_time(STREAMING_JOB in run.events, "Spark Streaming ran no job")
    return "Spark Streaming ran jobs"


def ran_only_rdds(run: Run) -> str:
    message = "Spark ran a job on DataFrames, and only RDDs are allowed"
    require(run.task.dataframes or not any(s in run.events for s in DATAFRAME_MARKERS), message)
    return "no DataFrames"


ONLY_RDDS = Check("only RDDs", 0, ran_only_rdds, "read with sc.textFile, and keep to RDD methods")
USES_SPARK = Check("uses Spark", 0, ran_spark, "do the work on RDDs of a SparkContext")
USES_STREAMING = Check(
    "uses Spark Streaming", 0, ran_spark_streaming, "read the port with socketTextStream"
)
