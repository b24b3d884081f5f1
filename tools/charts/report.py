"""One self-contained page of charts, for any outputs of the seven scripts."""

import argparse
import html
import os
import string
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tools import command
from tools.charts.drawing import Chart
from tools.charts.outputs import chart_for
from tools.paths import OUT, short

NOT_RESULTS = ("previous", "inputs", "logs", "saved", "unzipped")  # folders of the runner's
PAGE = string.Template("""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>$title</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #f4f5f7;
       max-width: 1320px; margin: auto; padding: 12px 16px }
h1 { font-size: 1.5rem } h2 { font-size: 1rem; margin: 0 }
main { display: grid; gap: 14px; margin: 14px 0;
       grid-template-columns: repeat(auto-fill, minmax(min(100%, 380px), 1fr)) }
section, table { background: white; border-radius: 8px; padding: 12px; width: 100%;
                 box-sizing: border-box }
section p { margin: 2px 0 8px; color: #556; font-size: .85rem; overflow-wrap: anywhere }
svg { width: 100%; height: auto }
.bars { display: grid; grid-template-columns: fit-content(55%) 1fr auto; gap: 5px 8px;
        align-items: center; font-size: .9rem }
.bars bdi { overflow-wrap: anywhere; text-align: right; line-height: 1.3 }
.bars i { display: block; height: 16px; min-width: 1px; background: #2563a8; border-radius: 2px }
.bars b { font-weight: normal; text-align: right; font-variant-numeric: tabular-nums }
td, th { text-align: left; vertical-align: top; padding: 2px 12px 2px 0 }
td:last-child { overflow-wrap: anywhere; white-space: pre-line }
td:nth-child(2) { color: #c0261d; font-weight: bold } td.PASS { color: #17753a }
@media (max-width: 600px) {
  tr { display: flex; flex-wrap: wrap } tr:first-child { display: none }
  td:first-child { font-weight: bold } td:last-child { width: 100%; margin-bottom: 8px }
}
</style>
<h1>$title</h1>
$table<main>$charts</main></html>
""")


def charts_in(path: Path) -> Iterator[tuple[Path, Chart]]:
    """Yield the chart of a file, or those of a folder's main files. Links may form a circle."""
    if path.is_file() and (chart := chart_for(path)):
        yield path, chart
    seen = {os.path.realpath(path)}
    for folder, inner, names in os.walk(path, followlinks=True):
        for name in sorted(inner):
            real = os.path.realpath(Path(folder, name))
            inner.remove(name)
            if real not in seen and not name.startswith(".") and name not in NOT_RESULTS:
                inner.append(name)
                seen.add(real)
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            chart = chart_for(file) if file.is_file() and file.stat().st_size else None
            if chart and not chart.is_minor:
                yield file, chart


def section(path: Path, chart: Chart) -> str:
    try:
        drawing = chart.draw()
    except Exception as error:  # one student's odd file must not stop a class
        drawing = f"<p>This file could not be charted: {html.escape(str(error))}</p>"
    source = html.escape(f"{path.absolute().parent.name}/{path.name}")
    return f"<section><h2>{chart.title}</h2><p>{chart.caption} · {source}</p>{drawing}</section>"


def write_page(path: Path, title: str, charts: Iterable[tuple[Path, Chart]], table: str) -> Path:
    sections = "".join(section(*found) for found in charts)
    page = PAGE.substitute(title=title, table=table, charts=sections)
    path.write_text(page, encoding="utf-8", errors="replace")
    return path


def main() -> None:
    parser = argparse.ArgumentParser("run_all.sh report", description=__doc__)
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a file or a folder")
    parser.add_argument("--out", metavar="FILE", type=Path, default=OUT / "charts.html")
    args = parser.parse_args()
    if args.out.suffix != ".html":
        parser.error("--out should end in .html")
    charts: dict[Path, Chart] = {}
    for path in args.paths:
        path.stat()
        found = dict(charts_in(path))
        charts |= found
        if not found:
            print(f"{path}: no output of the seven scripts, or only empty ones", file=sys.stderr)
    if not charts:
        sys.exit("run_all.sh: error: nothing to chart; name what a script wrote, not its input")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    write_page(args.out, "Results", charts.items(), "")
    print(f"Wrote {short(args.out.absolute())}:", ", ".join(c.title for c in charts.values()))


if __name__ == "__main__":
    command.run(main)
