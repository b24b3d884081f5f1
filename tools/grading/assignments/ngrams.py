"""ngram_tasks.py: word counts, word lengths, and the initials of consecutive words."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from functools import partial
from pathlib import Path

from tools.grading.assignments.common_words import untidy_text
from tools.grading.causes import amount, has, ratio_of_totals, split_wrongly
from tools.grading.tables import Cause, Cells, spaced, tabbed, table, words
from tools.grading.task import USES_SPARK, Check, Input, Run, Task

MAX_BLOCKS = 64  # the handout lets a job lose the n-grams that cross from one block to the next
TEXT = Input("text/harbour.txt", lambda seed: untidy_text(seed, 80_000, ["  ", "\t"]))
# For each job: its numbers, a line of its output, and a hint.
JOBS: dict[str, tuple[dict[str, str], str, str]] = {
    "wordcount": ({}, "WORD<tab>COUNT", "split at spaces, tabs and line ends"),
    "lengths": ({}, "LENGTH COUNT", "split at spaces, tabs and line ends, and count characters"),
    "count": ({"n": "2"}, "q b 1", "n-grams cross line ends; a non-letter voids its n-grams"),
    "rf": (
        {"n": "2", "theta": "0.05"},
        "f j 0.66666667",
        "divide by the count of the n-grams with the same first initial; find them as for count",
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
    # The handout names no precision.
    rounding = next(
        (10**-n for n in (4, 5) if all(x == round(x, n) for x in written.values())), 1.5e-6
    )
    for ngram, count in counts.items():
        total = totals[ngram[0]]
        error = abs(written[ngram] - count / total) if ngram in written else count / total - theta
        lost[ngram[0]] = max(lost[ngram[0]], math.ceil((error - rounding) * total))
    return lost.total() if min(written.values()) > theta - rounding else counts.total()


def lengths_cause(got: list[Cells], right: list[Cells]) -> str | None:
    written, due = (sum(amount(x[0]) * amount(x[-1]) for x in lines) for lines in (got, right))
    if any(line[0] == "0" for line in got):
        return 'a length of 0 is counted: split(" ") gives empty words, and split() does not'
    if ratio_of_totals(got, right) == 1 and written > due:
        return "some words are too long: count characters, not bytes"
    return "some words are too short: punctuation counts" if written < 0.995 * due else None


def ngrams_cause(job: str, got: list[Cells], right: list[Cells]) -> str | None:
    if hint := split_wrongly(got, right):
        return hint
    if has("^[^A-Za-z]$", [line[:-1] for line in got]):
        return "an initial is no letter: leave out each n-gram that has one"
    if job == "rf" and len(got) > 2 * len(right):
        return "there are too many lines: keep only frequencies of at least THETA"
    if job == "count" and ratio_of_totals(got, right) < 0.95:
        return "many n-grams are missing: they overlap, and go on past the end of a line"
    if job == "count" and ratio_of_totals(got, right) > 1:
        return "there are too many n-grams: none may reach across a word that starts with no letter"
    return None


def every_line(job: str, run: Run) -> str:
    path, is_allowed = run.output / "part-r-00000", partial(is_lost_at_edges, run)
    causes: dict[str, Cause] = {"wordcount": split_wrongly, "lengths": lengths_cause}
    cause = causes.get(job, partial(ngrams_cause, job))
    return table(path, run.answer, run.exact, reading=spaced, is_allowed=is_allowed, cause=cause)


def task_for(job: str, numbers: dict[str, str], line: str, hint: str) -> Task:
    return Task(
        job,
        "ngram_tasks.py",
        " ".join([job, "{text} {output}", *numbers.values()]),
        {"text": TEXT},
        job,
        [USES_SPARK, Check("every line", 5, partial(every_line, job), hint)],
        points=5,
        oracle=lambda text, **given: oracle(job, [text], **given),
        numbers=numbers,
        writes=f"A folder of `part-` files, with lines like `{line}` in any order"
        + (". The few n-grams between partitions may be missing" if numbers else ""),
    )


PLACE = 5
TASKS = [task_for(job, *facts) for job, facts in JOBS.items()]
