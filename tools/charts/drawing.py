"""The kinds of chart, as pieces of HTML."""

import heapq
import html
import io
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

BLUE, ORANGE = "#2563a8", "#d9730d"
STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999",
}


class Chart(NamedTuple):
    title: str
    caption: str
    draw: Callable[[], str]
    is_minor: bool = False  # among a folder's files, others say the same


def bars(items: Iterable[tuple[str, float]], form: str = "{:,.0f}") -> str:
    """Return a bar chart of the ten largest, as HTML, so that a browser lays out any script."""
    top = heapq.nlargest(10, items, key=lambda item: item[1])
    rows = "".join(
        f'<bdi title="{html.escape(name)}">{html.escape(name)}</bdi>'
        f'<span><i style="width:{value / (top[0][1] or 1):.1%}"></i></span>'
        f"<b>{form.format(value)}</b>"
        for name, value in top
    )
    return f'<div class="bars">{rows}</div>' if top else "<p>It is empty.</p>"


def plot(draw: Callable[[Any], object]) -> str:
    """Return, as SVG, what a function draws on matplotlib's axes."""
    import matplotlib  # slow to import, and most commands draw nothing
    from matplotlib.figure import Figure

    figure, svg = Figure(figsize=(4, 3.2), layout="constrained"), io.StringIO()
    with matplotlib.rc_context(STYLE):
        draw(figure.subplots())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    return '<svg role="img"' + svg.getvalue().partition("<svg")[2]
