"""common_words.py: the top words that two texts share."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from random import Random

from tools.grading.causes import split_wrongly
from tools.grading.tables import Cells, highest_first, ranked, spaced, tabbed, table, words
from tools.grading.task import USES_SPARK, Check, Input, Run, Task
from tools.inputs import synthetic


def untidy_text(seed: int, count: int, gaps: list[str]) -> Iterator[str]:
    """Yield prose with some blank lines, and with one of these gaps here and there for a space."""
    rng = Random(seed)
    for line in islice(synthetic.text_lines(Random(seed)), count):
        yield line.replace(" ", rng.choice(gaps), 1) if rng.random() < 0.1 else line
        if rng.random() < 0.05:
            yield "\n"


def text_lines(seed: int, name: str) -> Iterator[str]:
    """Yield one of the two texts. Only it has `name`, and "here" is part of a stop word.

    It has no tabs, as the handout may be read to split at spaces alone.
    """
    starts = cycle([f"{name} ", "", "here ", *[""] * 4])
    return (next(starts) + line for line in untidy_text(seed, 50_000, ["  "]))


FIRST = Input("text/harbour.txt", lambda seed: text_lines(seed, "Ann"))
SECOND = Input("text/orchard.txt", lambda seed: text_lines(seed + 1, "Bob"))
STOP = Input("text/stopwords.txt", lambda _: (word + "\n" for word in synthetic.STOP_WORDS))


def oracle(first: Path, second: Path, stopwords: Path, top: str = "") -> list[str]:
    """Return a line for every common word, not only the top ones, to know the ties at the cut."""
    both, banned = Counter(words(first)) & Counter(words(second)), set(words(stopwords))
    return tabbed((count, word) for word, count in ranked(both) if word not in banned)


def cause(run: Run, got: list[Cells], right: list[Cells]) -> str | None:
    if {line[-1] for line in got} & set(words(run.inputs["stopwords"])):
        return "a stop word is listed: leave out each word of the third file"
    hint = split_wrongly(got, right)
    return f"{hint}, also when you look for stop words" if hint and "capitals" in hint else hint


def top_words(run: Run) -> str:
    path, top = run.output / "part-r-00000", int(run.task.given_numbers["top"])
    return table(path, run.answer, run.exact, top, spaced, score=0, cause=partial(cause, run))


def in_order(run: Run) -> str:
    return highest_first(run.output / "part-r-00000", run.answer, 0)


PLACE = 4
TASKS = [
    Task(
        "common_words",
        "common_words.py",
        "{first} {second} {stopwords} {output}",
        {"first": FIRST, "second": SECOND, "stopwords": STOP},
        "common_words",
        [
            USES_SPARK,
            Check("top words", 8, top_words, "a word scores the smaller of its two counts"),
            Check("order", 2, in_order, "sort by count, descending"),
        ],
        points=10,
        oracle=oracle,
        numbers={"top": "20"},
        writes="A folder with `part-r-00000`: the top words as `COUNT<tab>WORD`, the highest first",
    )
]
