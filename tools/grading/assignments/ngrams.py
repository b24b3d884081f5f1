"""ngram_tasks.py: word counts, word lengths, and the initials of consecutive words."""

import re
import string
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

from tools.grading.assignments.common_words import FIRST
from tools.grading.charts import BLUE, Chart, bars, plot
from tools.grading.tables import cells, spaced, tabbed, table, words
from tools.grading.task import USES_SPARK, Check, Run, Task

JOBS = {
    "wordcount": ([], "split at spaces, tabs and line ends only; keep case and punctuation"),
    "lengths": ([], "count characters, not bytes, with punctuation"),
    "count": (["2"], "n-grams cross line ends and partitions; a non-letter voids its n-grams"),
    "rf": (["2", "0.05"], "divide by the count of the n-grams with the same first initial"),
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


def chart(path: Path, head: str) -> Chart | None:
    def histogram(axes: Any) -> None:
        counts: Counter[int] = Counter()
        for length, count in cells(path, " "):
            counts[min(int(length), 25)] += int(count)
        axes.bar(list(counts), list(counts.values()), color=BLUE)
        axes.set(xlabel="characters" + " (25: or more)" * (25 in counts), ylabel="words")
        axes.locator_params(integer=True)

    def grid(axes: Any) -> None:
        letters, counts = string.ascii_lowercase, [[0] * 26 for _ in range(26)]
        for first, second, count in cells(path, " "):
            counts[letters.index(first.lower())][letters.index(second.lower())] += int(count)
        image = axes.imshow(counts, cmap="Blues", norm="log", interpolation="none", aspect="auto")
        axes.set_xticks(range(26), letters, fontsize=7)
        axes.set_yticks(range(26), letters, fontsize=7)
        axes.tick_params(length=0)
        axes.set(xlabel="second initial", ylabel="first initial")
        axes.figure.colorbar(image, format="%g")

    def top(separator: str, form: str = "{:,.0f}") -> str:
        return bars(((" ".join(key), float(n)) for *key, n in cells(path, separator)), form)

    kinds = {
        r"[^ \t\n]+\t\d+": Chart("Word counts", "The most frequent words", lambda: top("\t")),
        r"\d+ \d+": Chart("Word lengths", "Punctuation included", lambda: plot(histogram)),
        r"[A-Za-z] [A-Za-z] \d+": Chart("Bigram initials", "In any case", lambda: plot(grid)),
        r"([A-Za-z] )+\d+": Chart("N-gram initials", "The most frequent", lambda: top(" ")),
        r"([A-Za-z] )+[\d.]+": Chart(
            "Relative frequencies", "Shares by first initial", lambda: top(" ", "{:.1%}")
        ),
    }
    known = (kind for line, kind in kinds.items() if re.fullmatch(rf"({line}\n)+", head))
    return next(known, None) if path.name.startswith("part-") else None


def task_for(job: str, numbers: list[str], hint: str) -> Task:
    return Task(
        job,
        "ngram_tasks.py",
        " ".join([job, "{text} {output}", *numbers]),
        {"text": FIRST},
        job,
        [USES_SPARK, Check("every line", 5, every_line, hint)],
        points=5,
        oracle=lambda text: oracle(job, [text], *numbers),
        chart=chart,
    )


PLACE = 5
TASKS = [task_for(job, numbers, hint) for job, (numbers, hint) in JOBS.items()]
