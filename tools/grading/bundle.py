"""Writes the grader as a zip for Gradescope. Unpacked, it serves Vocareum too."""

import argparse
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools import command
from tools.grading.rubric import FORMAT, Rubric, read_rubric, settings_in, warn_of_weak_inputs
from tools.grading.running.execution import SECONDS_TO_CONNECT
from tools.grading.running.submission import files_in
from tools.paths import OUT, ROOT, short

PLATFORMS = Path(__file__).with_name("platforms")
MAX_MINUTES = 40  # Gradescope's longest timeout


def toml_lines(settings: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield nested settings as TOML lines with dotted keys.

    >>> list(toml_lines({"tasks": {"task1": {"points": 4.5}, "task2": {}}}))
    ['"tasks"."task1"."points" = 4.5', '"tasks"."task2" = {}']
    """
    for key, value in settings.items():
        if value and isinstance(value, dict):
            yield from toml_lines(value, f'{prefix}"{key}".')
        else:
            yield f'{prefix}"{key}" = {json.dumps(value, ensure_ascii=False)}'


def minutes_for(rubric: Rubric) -> float:
    """Return the longest that grading can take. On Gradescope, a run that times out scores 0."""
    each = {
        task.name: (task.time_limit + (SECONDS_TO_CONNECT if task.stream else 0))
        * rubric.time_scale
        for task in rubric.tasks
    }
    minutes = (sum(each.values()) + 15 * len(each) + 60) / 60
    if minutes > MAX_MINUTES:
        longest = sorted(each, key=lambda name: -each[name])[:3]
        raise command.UserError(
            f"grading could take {minutes:.1f} minutes, and Gradescope stops at {MAX_MINUTES}; "
            "lower time_scale or a time_limit, or leave out a task. The longest are "
            + ", ".join(f"{name} ({each[name] / 60:.1f} minutes)" for name in longest)
        )
    return minutes


def write_zip(path: Path, files: dict[str, bytes]) -> None:
    """Write files that anyone may read, as the grader may run as another user."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if content.startswith(b"#!") else 0o100644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)


def grader_files(settings: dict[str, Any]) -> dict[str, bytes]:
    """Return the grader's own files, and a rubric with these settings."""
    paths = [ROOT / "run_all.sh", ROOT / "requirements.txt", *files_in(ROOT / "tools")]
    kept = [path for path in paths if not path.is_relative_to(ROOT / "tools/measuring")]
    rubric = "".join(line + "\n" for line in toml_lines(settings)).encode()
    return {"rubric.toml": rubric} | {str(one.relative_to(ROOT)): one.read_bytes() for one in kept}


def write_bundle(path: Path, rubric_file: Path | None) -> float:
    """Write the zip, without our solutions. Return the most minutes that grading can take."""
    rubric = read_rubric(rubric_file)
    minutes = minutes_for(rubric)
    warn_of_weak_inputs(rubric.tasks)
    settings: dict[str, Any] = settings_in(rubric_file) if rubric_file else {"format": FORMAT}
    files = {file.name: file for file in PLATFORMS.iterdir()}
    for task in rubric.tasks:
        for name, file in task.files.items():
            inside = f"inputs/{task.name}/{name}{file.suffix}"
            files[inside], settings["tasks"][task.name]["inputs"][name] = file, inside
    write_zip(
        path, grader_files(settings) | {name: one.read_bytes() for name, one in files.items()}
    )
    return minutes


def parse_args(command: str, description: str | None, zip_name: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"run_all.sh {command}", description=description)
    parser.add_argument(
        "--rubric", metavar="FILE", type=Path, help="(default: the handouts' tasks)"
    )
    parser.add_argument("--out", metavar="FILE", type=Path, default=OUT / zip_name)
    args = parser.parse_args()
    if args.out.suffix != ".zip":
        parser.error("--out should end in .zip")
    return args


def main() -> None:
    args = parse_args("bundle", __doc__, "autograder.zip")
    minutes = write_bundle(args.out, args.rubric)
    print(f"Wrote {short(args.out.absolute())}")
    print(f"On Gradescope, choose 2 CPUs, 3 GB and {math.ceil(minutes)} minutes or more.")


if __name__ == "__main__":
    command.run(main)
