"""Writes the grader as a zip for Gradescope. Unpacked, it serves Vocareum too."""

import argparse
import json
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.grading.execution import SECONDS_TO_CONNECT, short
from tools.grading.rubric import FORMAT, BadRubric, read_rubric, settings_in
from tools.grading.submission import files_in
from tools.spark.processes import ROOT

PLATFORMS = Path(__file__).with_name("platforms")


def toml_lines(settings: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """
    >>> list(toml_lines({"tasks": {"task1": {"points": 4.5}, "task2": {}}}))
    ['"tasks"."task1"."points" = 4.5', '"tasks"."task2" = {}']
    """
    for key, value in settings.items():
        if value and isinstance(value, dict):
            yield from toml_lines(value, f'{prefix}"{key}".')
        else:
            yield f'{prefix}"{key}" = {json.dumps(value, ensure_ascii=False)}'


def write_bundle(path: Path, rubric_file: Path | None) -> float:
    """Gives the most seconds that grading can take. Our solutions stay out of students' reach."""
    rubric = read_rubric(rubric_file)
    settings: dict[str, Any] = settings_in(rubric_file) if rubric_file else {"format": FORMAT}
    files = {file.name: file for file in PLATFORMS.iterdir()}
    for file in [ROOT / "run_all.sh", ROOT / "requirements.txt", *files_in(ROOT / "tools")]:
        if not file.is_relative_to(ROOT / "tools/measuring"):
            files[str(file.relative_to(ROOT))] = file
    for task in rubric.tasks:
        for name, file in task.files.items():
            inside = f"inputs/{task.name}/{name}{file.suffix}"
            files[inside], settings["tasks"][task.name]["inputs"][name] = file, inside
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr("rubric.toml", "\n".join(toml_lines(settings)) + "\n")
        for name, file in files.items():
            archive.write(file, name)
    limits = (task.time_limit + SECONDS_TO_CONNECT * bool(task.stream) for task in rubric.tasks)
    return sum(limit * rubric.time_scale + 15 for limit in limits) + 60


def main() -> None:
    parser = argparse.ArgumentParser("run_all.sh bundle", description=__doc__)
    parser.add_argument("--rubric", metavar="FILE", type=Path, help="(default: every task)")
    parser.add_argument("--out", metavar="FILE", type=Path, default=ROOT / "out/autograder.zip")
    args = parser.parse_args()
    if args.out.suffix != ".zip":
        parser.error("--out should end in .zip")
    minutes = write_bundle(args.out, args.rubric) / 60
    print(f"Wrote {short(args.out.absolute())}")
    print(f"On Gradescope, choose 2 CPUs with 3 GB, and a timeout above {minutes:.0f} minutes.")


if __name__ == "__main__":
    try:
        main()
    except (BadRubric, OSError) as error:
        sys.exit(f"run_all.sh: error: {error}")
