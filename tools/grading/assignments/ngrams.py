"""ngram_tasks.py: word counts, word lengths, and the initials of consecutive words."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from functools import partial
from pathlib import Path

from tools.grading.assignments.common_words import FIRST
from tools.grading.tables import Cells, spaced, tabbed, table, words
from tools.grading.task import USES_SPARK, Check, Run, Task

MAX_BLOCKS = 64  # the handout lets a job lose the n-grams that cross from one block to the next
JOBS: dict[str, tuple[dict[str, str], str]] = {
    "wordcount": ({}, "split at spaces, tabs and line ends only; keep case and punctuation"),
    "lengths": ({}, "count characters, not bytes, with punctuation"),
    "count": ({"n": "2"}, "n-grams cross line ends; a non-letter voids its n-grams"),
    "rf": (
        {"n": "2", "theta": "0.05"},
        "divide by the count of the n-grams with the same first initial",
    ),
}


def oracle(job: str, paths: Iterable[Path], n: int | str = 0, theta: str = "0") -> list[str]:
    texts = [words(path) for path in paths]
    if job == "wordcount":
        return tabbed(sorted(Counter(word for text in texts for word in text).items()))
    if job == "lengths":
        lengths = Counter(len(word) for text in texts for word in text)
        return [f"{length} {count}" for length, count in sorted(lengths.items())]
    counts: Counter[str] = Counter()
    for text in texts:
        initials = "".join(word[0] for word in text)
        counts.update(re.findall(f"(?=([A-Za-z]{{{n}}}))", initials))
    if job == "count":
        return [f"{' '.join(gram)} {count}" for gram, count in sorted(counts.items())]
    totals = Counter(gram[0] for gram in counts.elements())
    return [
        f"{' '.join(gram)} {re.sub(r'[.]?0*$', '', format(count / totals[gram[0]], '.8f'))}"
        for gram, count in sorted(counts.items())
        if count >= Fraction(theta) * totals[gram[0]]
    ]


def is_lost_at_edges(run: Run, lines: list[Cells]) -> bool:
    """Return whether the lines would be right if a few n-grams were missing from the text."""
    numbers = run.task.given_numbers
    if "n" not in numbers or not all(re.fullmatch(r"\d+(\.\d+)?", line[-1]) for line in lines):
        return False
    rows = map(spaced, oracle("count", [run.inputs["text"]], numbers["n"]))
    counts = Counter({row[:-1]: int(row[-1]) for row in rows})
    written = {line[:-1]: float(line[-1]) for line in lines}
    if len(written) < len(lines) or not written or set(written) - set(counts):
        return False
    allowed = (int(numbers["n"]) - 1) * MAX_BLOCKS
    if "theta" in numbers:
        return fewest_lost(counts, written, float(numbers["theta"])) <= allowed
    lost = [count - written.get(ngram, 0) for ngram, count in counts.items()]
    return min(lost) >= 0 and sum(lost) <= allowed


def fewest_lost(counts: Counter[Cells], written: dict[Cells, float], theta: float) -> int:
    """Return how many n-grams must have been lost to give these frequencies.

    To lose k of the T n-grams with one first initial moves a frequency by at most k / T.
    """
    totals: Counter[str] = Counter()
    for ngram, count in counts.items():
        totals[ngram[0]] += count
    lost: Counter[str] = Counter()
    for ngram, count in counts.items():
        total = totals[ngram[0]]
        error = abs(written[ngram] - count / total) if ngram in written else count / total - theta
        lost[ngram[0]] = max(lost[ngram[0]], math.ceil((error - 1.5e-6) * total))
    return lost.total() if min(written.values()) > theta - 1.5e-6 else counts.total()


def every_line(run: Run) -> str:
    path, is_allowed = run.output / "part-r-00000", partial(is_lost_at_edges, run)
    return table(path, run.answer, run.exact, reading=spaced, is_allowed=is_allowed)


def task_for(job: str, numbers: dict[str, str], hint: str) -> Task:
    return Task(
        job,
        "ngram_tasks.py",
        " ".join([job, "{text} {output}", *numbers.values()]),
        {"text": FIRST},
        job,
        [USES_SPARK, Check("every line", 5, every_line, hint)],
        points=5,
        oracle=lambda text, **given: oracle(job, [text], **given),
        numbers=numbers,
    )


PLACE = 5
TASKS = [task_for(job, numbers, hint) for job, (numbers, hint) in JOBS.items()]
