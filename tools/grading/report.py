"""One self-contained page of charts, for any outputs of the seven scripts."""

import argparse
import html
import string
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tools.grading.assignments import all_tasks
from tools.grading.charts import Chart
from tools.grading.execution import short
from tools.grading.task import Wrong
from tools.grading.verdicts import PASS, Result
from tools.spark.processes import ROOT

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


def chart_for(path: Path) -> Chart | None:
    """Each assignment is shown a file's first lines, and may know it as its own."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(2**16)
    if len(head) == 2**16:
        head = head[: head.rfind("\n") + 1] or head
    charts = (task.chart(path, head) for task in all_tasks())
    return next(filter(None, charts), None)


def charts_in(path: Path, is_named: bool = True) -> Iterator[tuple[Path, Chart]]:
    if path.is_dir():
        for inner in sorted(path.iterdir()):
            if not inner.name.startswith(".") and inner.name not in NOT_RESULTS:
                yield from charts_in(inner, is_named=False)
    chart = chart_for(path) if path.is_file() else None
    if chart and (is_named or (path.stat().st_size and not chart.is_minor)):
        yield path, chart


def section(path: Path, chart: Chart) -> str:
    try:
        drawing = chart.draw()
    except (Wrong, ValueError, IndexError) as error:
        drawing = f"<p>This file could not be charted: {html.escape(str(error))}</p>"
    source = html.escape(f"{path.absolute().parent.name}/{path.name}")
    return f"<section><h2>{chart.title}</h2><p>{chart.caption} · {source}</p>{drawing}</section>"


def write_page(path: Path, title: str, charts: Iterable[tuple[Path, Chart]], table: str) -> Path:
    sections = "".join(section(*found) for found in charts)
    page = PAGE.substitute(title=title, table=table, charts=sections)
    path.write_text(page, encoding="utf-8", errors="replace")
    return path


def write_report(results: list[Result], seed: int | None, path: Path) -> Path:
    """A run's verdicts, with charts of the outputs that passed."""
    rows = "".join(
        f'<tr><td>{result.task.name}<td class="{result.verdict}">{result.verdict}'
        f"<td>{result.seconds:.1f}&nbsp;s<td>"
        + html.escape("\n".join([result.detail, *result.flags]))
        for result in results
    )
    passed = [result.output for result in results if result.verdict == PASS]
    title = f"Spark assignments: {len(passed)} of {len(results)} pass"
    title += "" if seed is None else f" (seed {seed})"
    table = f"<table><tr><th>Task<th>Verdict<th>Time<th>Checks{rows}</table>"
    return write_page(path, title, (found for out in passed for found in charts_in(out)), table)


def main() -> None:
    parser = argparse.ArgumentParser("run_all.sh report", description=__doc__)
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a file or a folder")
    parser.add_argument("--out", metavar="FILE", type=Path, default=ROOT / "out/charts.html")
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
    try:
        main()
    except OSError as error:
        sys.exit(f"run_all.sh: error: {error}")
