"""ngram_tasks.py: word counts, word lengths, and the initials of consecutive words."""

import re
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from tools.grading.assignments.common_words import FIRST
from tools.grading.tables import spaced, tabbed, table, words
from tools.grading.task import USES_SPARK, Check, Run, Task

JOBS: dict[str, tuple[dict[str, str], str]] = {
    "wordcount": ({}, "split at spaces, tabs and line ends only; keep case and punctuation"),
    "lengths": ({}, "count characters, not bytes, with punctuation"),
    "count": ({"n": "2"}, "n-grams cross line ends and partitions; a non-letter voids its n-grams"),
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


def every_line(run: Run) -> str:
    return table(run.output / "part-r-00000", run.answer, run.exact, reading=spaced)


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
