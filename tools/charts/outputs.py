"""Knows each script's output by its name or first lines, and charts it in little memory."""

import heapq
import re
import string
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from tools.charts.drawing import BLUE, ORANGE, Chart, bars, plot

BLOCK = 2**16  # characters


def cells(path: Path, separator: str = "\t") -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        yield from (line.rstrip("\r\n").split(separator) for line in file if line.strip())


def bloom_filter(path: Path, head: str) -> Chart | None:
    def draw() -> str:
        seen = unseen = 0
        with path.open("rb") as file:
            while block := file.read(BLOCK):
                seen, unseen = seen + block.count(b"1"), unseen + block.count(b"0")
        return bars([("seen (1)", seen), ("unseen (0)", unseen)])

    known = re.fullmatch(r"[01]( [01])*\s*", head)
    return Chart("Bloom filter", "Rows by prediction", draw) if known else None


def flajolet_martin(path: Path, head: str) -> Chart | None:
    def draw(axes: Any) -> None:
        step = path.stat().st_size // BLOCK + 1  # a few thousand points are all that can be seen
        whole = (row for row in cells(path, ",") if len(row) == 3 and row[0][:1].isdigit())
        rows = [row for place, row in enumerate(whole) if place % step == 0]
        times = [datetime.fromisoformat(row[0].strip()) for row in rows]
        seconds = [(when - times[0]).total_seconds() for when in times]
        axes.plot(seconds, [float(row[1]) for row in rows], ".-", color=BLUE, label="ground truth")
        axes.plot(seconds, [float(row[2]) for row in rows], "x", color=ORANGE, label="estimate")
        axes.set(xlabel="seconds after the first row", ylabel="distinct cities")
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)

    known = re.match(r"Time, *Gr?ound Truth, *Estimation", head, re.IGNORECASE)
    return Chart("Flajolet-Martin", "Each window", lambda: plot(draw)) if known else None


def reservoir(path: Path, head: str) -> Chart | None:
    def draw() -> str:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - BLOCK, 0))
            tail = file.read(BLOCK).decode(errors="replace").replace("\r", "")
        blocks = re.split(r".*number of tweets.*\n", tail)
        last = blocks[-1 if tail.endswith("\n\n") else -2]  # a kill may have cut one short
        return bars((tag, int(n)) for tag, n in re.findall(r"(?m)^ *#?(\S+?) *: *(\d+) *$", last))

    known = re.match(r"\s*The number of tweets with tags", head)
    return Chart("Reservoir sample", "Times in the last block's sample", draw) if known else None


def common_words(path: Path, head: str) -> Chart | None:
    def draw() -> str:
        return bars((word, float(count)) for count, word in cells(path))

    lines = re.fullmatch(r"(\d+\t[^ \t\n]+\n)+", head)
    known = path.name.startswith("part-") and lines and re.search(r"\t\d*[^\d\s]", head)
    return Chart("Common words", "The smaller of the two counts", draw) if known else None


def ngrams(path: Path, head: str) -> Chart | None:
    def histogram(axes: Any) -> None:
        counts: Counter[int] = Counter()
        for length, count in cells(path, " "):
            counts[min(int(length), 25)] += int(count)
        axes.bar(list(counts), list(counts.values()), color=BLUE)
        axes.set(
            xlabel="characters (25: or more)" if 25 in counts else "characters", ylabel="words"
        )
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


def wine(path: Path, head: str) -> Chart | None:
    """Return the chart for a wine output. It is told by its lines, as its name may be any."""

    def pairs() -> str:
        named = (
            (" + ".join(sorted([wine, other], key=int)), float(times))
            for wine, *others, times in cells(path)
            for other in others[:10]
            if other != "None"
        )
        twice = heapq.nlargest(20, named, key=lambda pair: pair[1])  # once from each wine
        return bars(dict(twice).items())

    def amounts(prefix: str) -> str:
        return bars((prefix + name.removeprefix("'"), float(n)) for name, n in cells(path))

    if path.suffix == ".tsv" or path.name.startswith("part-"):
        return None
    if re.fullmatch(r"(\d+\t(None\t|(\d+\t)+)\d+\n)+", head):
        return Chart("Each wine's best partner", "Transactions with both wines", pairs)
    if not re.fullmatch(r"([^\t\n]+\t\d+(\.\d+)?\n)+", head):
        return None
    named = re.fullmatch(r"(.*?)(winery_)?(bottles|dollars)_sold\.csv", path.name)
    caption = f"By {named[3]} sold" if named else "By total"
    is_minor = bool(named and named[1])  # one variety's
    if re.fullmatch(r"(\d+\t.*\n)+", head):
        return Chart("Top wines", caption, lambda: amounts("wine "), is_minor)
    return Chart("Top wineries", caption, lambda: amounts(""), is_minor)


def tweets(path: Path, head: str) -> Chart | None:
    def top(label: str, form: str = "{:,.0f}") -> str:
        return bars(((label.format(*row), float(row[-1])) for row in cells(path)), form)

    def users() -> str:
        return bars((handle or number, float(count)) for number, handle, count in cells(path))

    def most_tagged() -> str:
        return bars((number, len(tags)) for number, *tags in cells(path))

    return {
        "hashtags.tsv": Chart("Top hashtags", "By uses", lambda: top("{0}")),
        "top_hashtags.tsv": Chart("Top hashtags", "By uses", lambda: top("{0}"), True),
        "top_users.tsv": Chart("Top users", "By tweets", users),
        "top_by_window.tsv": Chart("Busiest tags", "Uses in one window", lambda: top("{0} {1}")),
        "trending.tsv": Chart("Trends", "By rise in authors", lambda: top("{0} {1}", "{:,.1f}")),
        "tweet_hashtags.tsv": Chart("Most tagged tweets", "By id", most_tagged, True),
    }.get(path.name)


KINDS = [bloom_filter, flajolet_martin, reservoir, common_words, ngrams, wine, tweets]


def chart_for(path: Path) -> Chart | None:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(BLOCK)
    if len(head) == BLOCK:
        head = head[: head.rfind("\n") + 1] or head
    return next(filter(None, (kind(path, head) for kind in KINDS)), None)
