"""What an assignment declares, and what its checks have to go on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from tools.grading.charts import Chart

Sent = Sequence[tuple[float, bytes]]  # when the stream server sent each line


class Wrong(Exception):
    """The work is at fault, and keeps this share of a check's points. Any other error is ours."""

    def __init__(self, complaint: str, share: float = 0, flag: str = "") -> None:
        super().__init__(complaint)
        self.share, self.flag = share, flag


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Wrong(complaint)


@dataclass(frozen=True)
class Input:
    sample: str  # its path under data/
    lines: Callable[[int], Iterable[str]]  # a new one of the course's size, from a seed


@dataclass(frozen=True)
class Check:
    name: str
    weight: float  # its part of the task's points; with 0, a failure costs them all
    judge: Callable[["Run"], str]  # says what it measured, or raises Wrong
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
    chart: Callable[[Path, str], Chart | None] = lambda path, head: None  # if it knows the file
    stream: Stream | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    time_limit: float = 120  # for a stream: how long it runs, from its first line
    visibility: str = "visible"
    details: bool = True  # whether a student sees more than the score
    files: Mapping[str, Path] = field(default_factory=dict)  # the course's own inputs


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
    events: str = ""  # Spark's record of the jobs that it ran
    flags: list[str] = field(default_factory=list)  # for a person to look into

    @cached_property
    def answer(self) -> Any:
        return self.task.oracle(**self.inputs)


def ran_spark(run: Run) -> str:
    require("SparkListenerJobStart" in run.events, "Spark ran no job")
    return "Spark ran jobs"


def ran_spark_streaming(run: Run) -> str:
    """A socket's receiver is itself a job, and every version of Spark describes it so."""
    require("Streaming job" in run.events, "Spark Streaming ran no job")
    return "Spark Streaming ran jobs"


USES_SPARK = Check("uses Spark", 0, ran_spark, "do the work on RDDs of a SparkContext")
USES_STREAMING = Check(
    "uses Spark Streaming", 0, ran_spark_streaming, "read the port with socketTextStream"
)
