"""One self-contained page of a run's verdicts, with charts of the outputs that passed."""

import html
import io
import re
import string
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tools.grading import checks, oracles
from tools.grading.execution import Result

BLUE, ORANGE = "#2563a8", "#d9730d"
# Labels stay text: the browser draws them in any script, and a "$" starts no formula.
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999",
}
PAGE = string.Template("""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>Spark assignments: $summary</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #f4f5f7;
       max-width: 1320px; margin: auto; padding: 12px 16px }
h1 { font-size: 1.5rem } h2 { font-size: 1rem; margin: 0 }
main { display: grid; gap: 14px; margin: 14px 0;
       grid-template-columns: repeat(auto-fill, minmax(min(100%, 310px), 1fr)) }
section, table { background: white; border-radius: 8px; padding: 12px; width: 100%;
                 box-sizing: border-box }
section p { margin: 2px 0 6px; color: #556; font-size: .85rem }
svg { width: 100%; height: auto }
td, th { text-align: left; vertical-align: top; padding: 2px 12px 2px 0 }
td:last-child { overflow-wrap: anywhere; white-space: pre-line }
.PASS { color: #17753a } .FAIL { color: #c0261d; font-weight: bold }
@media (max-width: 600px) {
  tr { display: flex; flex-wrap: wrap } tr:first-child { display: none }
  td:first-child { font-weight: bold } td:last-child { width: 100%; margin-bottom: 8px }
}
</style>
<h1>Spark assignments: $summary</h1>
<table><tr><th>Task<th>Verdict<th>Time<th>Check</tr>$rows</table>
<main>$charts</main></html>
""")


def cells(path: Path, separator: str | None = "\t") -> list[list[str]]:
    return [line.strip().split(separator) for line in checks.read(path).split("\n") if line.strip()]


def bars(axes: Axes, items: Sequence[tuple[str, float]], unit: str, form: str = "{:,.0f}") -> None:
    top = sorted(items, key=lambda item: -item[1])[:10]
    labels = [name if len(name) <= 22 else name[:21] + "…" for name, _ in top]
    drawn = axes.barh(range(len(top)), [value for _, value in top], color=BLUE)
    axes.set_yticks(range(len(top)), [re.sub(r"[\x00-\x1f]", " ", label) for label in labels])
    axes.bar_label(drawn, fmt=form, padding=3)
    axes.set(xlabel=unit, xticks=[], xmargin=0.25)
    axes.invert_yaxis()


def bloom(axes: Axes, output: Path, data: Path) -> None:
    first, second = (oracles.cities(data / f"yelp/{name}.json") for name in ("first", "second"))
    positives, negatives = checks.bloom_rates(output, first, second)
    names = [f"{len(set(second) & set(first))} seen", f"{len(set(second) - set(first))} unseen"]
    axes.bar(names, [100 * (1 - negatives), 100 * (1 - positives)], color=BLUE, width=0.6)
    wrong = axes.bar(
        names,
        [100 * negatives, 100 * positives],
        color=ORANGE,
        width=0.6,
        bottom=[100 * (1 - negatives), 100 * (1 - positives)],
    )
    axes.bar_label(
        wrong, [f"{negatives:.2%}\nfalse negatives", f"{positives:.2%}\nfalse positives"]
    )
    axes.set(ylabel="cities predicted right (%)", ylim=(0, 125), yticks=[0, 50, 100])


def estimates(axes: Axes, output: Path, _: Path) -> None:
    stamps, truths, guesses = zip(*checks.window_rows(output), strict=True)
    seconds = [stamp - stamps[0] + checks.SLIDE for stamp in stamps]
    axes.plot(seconds, truths, color=BLUE, label="ground truth")
    axes.plot(seconds, guesses, "o", color=ORANGE, markersize=5, label="estimate")
    axes.set(xlabel="seconds", ylabel="distinct cities", ylim=(0, 1.15 * max(*truths, *guesses)))
    axes.legend(frameon=False)


def tags(axes: Axes, output: Path, _: Path) -> None:
    bars(axes, checks.tag_blocks(output)[-1], "times in the sample")


def common(axes: Axes, output: Path, _: Path) -> None:
    bars(axes, [(word, float(count)) for count, word in cells(output, None)], "smaller count")


def lengths(axes: Axes, output: Path, _: Path) -> None:
    rows = cells(output, None)
    axes.bar([int(length) for length, _ in rows], [float(count) for _, count in rows], color=BLUE)
    axes.set(xlabel="characters", ylabel="words")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def bigrams(axes: Axes, output: Path, _: Path) -> None:
    letters, grid = string.ascii_lowercase, [[0.0] * 26 for _ in range(26)]
    for first, second, count in cells(output, None):
        grid[letters.index(first.lower())][letters.index(second.lower())] += float(count)
    image = axes.imshow(grid, cmap="Blues", norm=LogNorm(), interpolation="none", aspect="auto")
    axes.set_xticks(range(26), letters, fontsize=8)
    axes.set_yticks(range(26), letters, fontsize=8)
    axes.tick_params(length=0)
    axes.set(xlabel="second initial", ylabel="first initial")
    axes.figure.colorbar(image, format="%g")


def wineries(axes: Axes, output: Path, _: Path) -> None:
    rows = cells(output / "winery_dollars_sold.csv")
    bars(axes, [(name, float(total)) for name, total in rows], "dollars")


def trends(axes: Axes, output: Path, _: Path) -> None:
    rows = cells(output / "trending.tsv")
    bars(axes, [(f"{row[1]} {row[0][5:]}", float(row[4])) for row in rows], "score", "{:,.1f}")


CHARTS: dict[str, tuple[str, str, Callable[[Axes, Path, Path], None]]] = {
    "task1": ("Bloom filter", "Cities that the filter had seen, and others", bloom),
    "task2": ("Flajolet-Martin", "Each 30 s window of the stream", estimates),
    "task3": ("Reservoir sample", "The top tags of the last block", tags),
    "common_words": ("Common words", "Frequent in both texts", common),
    "lengths": ("Word lengths", "Punctuation included", lengths),
    "count": ("Bigram initials", "Capitals counted with small letters", bigrams),
    "wine_analysis": ("Top wineries", "By sales", wineries),
    "tweet_analysis": ("Trends", "Tags whose authors rose most in a day", trends),
}


def chart(result: Result, data: Path) -> str:
    title, caption, draw = CHARTS[result.task.name]
    figure, svg = Figure(figsize=(4, 3.6), layout="constrained"), io.StringIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        try:
            draw(figure.subplots(), result.output, data)
        except (ValueError, IndexError):  # a right answer, in a spelling that only the checks know
            return f"<section><h2>{title}</h2><p>This output could not be charted.</p></section>"
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    drawing = svg.getvalue().partition("<svg")[2]
    return (
        f'<section><h2>{title}</h2><p>{caption}</p><svg role="img" aria-label="{title}"'
        f"{drawing}</section>"
    )


def write_report(results: list[Result], data: Path, path: Path) -> Path:
    rows = ""
    for result in results:
        verdict = "PASS" if result.passed else "FAIL"
        rows += (
            f'<tr><td>{result.task.name}<td class="{verdict}">{verdict}'
            f"<td>{result.seconds:.1f}&nbsp;s<td>{html.escape(result.detail)}</tr>"
        )
    charts = "".join(chart(r, data) for r in results if r.passed and r.task.name in CHARTS)
    summary = f"{sum(result.passed for result in results)} of {len(results)} pass"
    path.write_text(PAGE.substitute(summary=summary, rows=rows, charts=charts), encoding="utf-8")
    return path
