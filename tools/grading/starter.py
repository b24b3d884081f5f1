"""Writes a zip for students: a skeleton of each script, sample data, and the rubric's checks."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

from tools import command
from tools.grading.assignments import all_modules, all_tasks
from tools.grading.bundle import grader_files, parse_args, write_zip
from tools.grading.folder import MARKER
from tools.grading.rubric import FORMAT, read_rubric, settings_in
from tools.grading.task import Task
from tools.paths import ROOT, short

TEMPLATES = Path(__file__).with_name("for_students")
SOLUTION = re.compile(r"^( *)# BEGIN SOLUTION\n.*?# END SOLUTION\n", re.MULTILINE | re.DOTALL)
STAFF_KEYS = {"inputs", "visibility", "details"}
SAMPLE_LINES = 600


def skeleton(example: str) -> str:
    r"""Cut the solutions out of an example, and what its docstring says of the full script.

    >>> skeleton("def f():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION\n")
    'def f():\n    raise NotImplementedError("write this")\n'
    """

    def gap(solution: re.Match[str]) -> str:
        in_function = solution[1] + 'raise NotImplementedError("write this")\n'
        return in_function if solution[1] else "# Your constants go here.\n"

    return SOLUTION.sub(gap, re.sub(r"\nThe full script adds .*\n", "", example))


def samples_of(task: Task) -> dict[str, str]:
    """Return the path in the zip of each of a task's inputs."""
    folder = f"data/{Path(task.script).stem}"
    return {name: f"{folder}/{name}{Path(one.sample).suffix}" for name, one in task.inputs.items()}


def section(task: Task) -> str:
    """Return the README's lines for one task."""
    places = {"port": "9999", "output": f"out/{task.output}", **samples_of(task)}
    server = f"    python3 stream_server.py {places.get('stream')} 9999 100 --in-order &\n"
    typed = " ".join(["spark-submit", task.script, *task.arguments_with(places)])
    heading = f"**{task.name}** ({task.points:g} of the points). {task.writes}."
    return f"\n{heading}\n\n{server if task.stream else ''}    {typed}\n"


def without_staff_keys(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in STAFF_KEYS}


def unused_assignments(grader: dict[str, bytes], tasks: list[Task]) -> set[str]:
    """Return the paths of the assignments' modules that these tasks do not need."""
    names, declared = {task.name for task in tasks}, {m.__name__: m.TASKS for m in all_modules()}
    paths = {name: name.replace(".", "/") + ".py" for name in declared}
    needed = [name for name in paths if any(task.name in names for task in declared[name])]
    for name in needed:  # the list grows by what each one imports
        imported = re.findall(r"(\S+\.assignments\.\w+) import", grader[paths[name]].decode())
        needed += set(imported) - set(needed)
    return {path for name, path in paths.items() if name not in needed}


def write_starter(path: Path, rubric_file: Path | None) -> None:
    tasks = [task for task in read_rubric(rubric_file).tasks if task.visibility != "hidden"]
    if not tasks:
        raise command.UserError("every task of the rubric is hidden, so there is nothing to give")
    settings: dict[str, Any] = settings_in(rubric_file) if rubric_file else {"format": FORMAT}
    given = settings.get("tasks", {})
    settings["tasks"] = {task.name: without_staff_keys(given.get(task.name, {})) for task in tasks}
    # With the marker, the grader does not take its own folder for part of the student's work.
    grader = grader_files(without_staff_keys(settings)) | {MARKER: b""}
    for unused in unused_assignments(grader, tasks):
        del grader[unused]
    texts = {file.name: file.read_text("utf-8") for file in TEMPLATES.iterdir()}
    texts["README.md"] += "".join(map(section, tasks))
    texts["stream_server.py"] = (ROOT / "tools/stream_server.py").read_text("utf-8")
    examples = {task.name: ROOT / "examples" / task.script for task in all_tasks()}
    for task in tasks:
        if not (example := examples[task.name]).exists():
            raise command.UserError(f"{task.name} needs a marked solution in {short(example)}")
        texts[task.script] = skeleton(example.read_text("utf-8")).replace(example.name, task.script)
        for name, sample in samples_of(task).items():
            texts[sample] = "".join(islice(task.inputs[name].lines(0), SAMPLE_LINES))
    files = {name: text.encode() for name, text in texts.items()}
    write_zip(path, files | {f"grader/{name}": content for name, content in grader.items()})


def main() -> None:
    args = parse_args("starter", __doc__, "starter.zip")
    write_starter(args.out, args.rubric)
    print(f"Wrote {short(args.out.absolute())}")


if __name__ == "__main__":
    command.run(main)
