"""common_words.py: the top words that two texts share."""

from collections import Counter
from itertools import islice
from pathlib import Path
from random import Random

from tools.grading.tables import highest_first, ranked, spaced, tabbed, table, words
from tools.grading.task import USES_SPARK, Check, Input, Run, Task
from tools.inputs import synthetic

FIRST = Input("text/harbour.txt", lambda seed: islice(synthetic.text_lines(Random(seed)), 80_000))
SECOND = Input("text/orchard.txt", lambda seed: islice(FIRST.lines(seed + 1), 26_000))
STOP = Input("text/stopwords.txt", lambda _: (word + "\n" for word in synthetic.STOP_WORDS))


def oracle(first: Path, second: Path, stopwords: Path, top: str = "") -> list[str]:
    """Return a line for every common word, not only the top ones, to know the ties at the cut."""
    both, banned = Counter(words(first)) & Counter(words(second)), set(words(stopwords))
    return tabbed((count, word) for word, count in ranked(both) if word not in banned)


def top_words(run: Run) -> str:
    top = int(run.task.given_numbers["top"])
    return table(run.output / "part-r-00000", run.answer, run.exact, top, spaced, score=0)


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
            Check("top words", 8, top_words, "score a word by its smaller count; keep its case"),
            Check("order", 2, in_order, "sort by count, descending"),
        ],
        points=10,
        oracle=oracle,
        numbers={"top": "20"},
    )
]
