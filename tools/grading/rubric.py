"""Reads a course's rubric: which tasks count, for how much, and on which inputs."""

import math
import re
import sys
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tools.command import UserError
from tools.grading.assignments import all_tasks
from tools.grading.task import NUMBER, Run, Task

FORMAT = 1
VISIBILITIES = ["visible", "after_due_date", "after_published", "hidden"]
DEFAULTS = ["visibility", "details", "dataframes"]  # set for all tasks, or for one


class BadRubric(UserError):
    pass


class Rubric(NamedTuple):
    tasks: list[Task]
    time_scale: float = 1
    spare: Sequence[Task] = ()  # those that count only if --only names them


def section(value: Any, place: str, keys: Collection[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadRubric(f"{place} should be a table")
    if unknown := set(value) - set(keys):
        raise BadRubric(f"{place} has no {min(unknown)!r}; it takes {', '.join(keys) or 'nothing'}")
    return value


def number(value: Any, place: str, above_zero: bool = False) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf or (above_zero and not value):
        least = "above 0" if above_zero else "from 0 up"
        raise BadRubric(f"{place} is {value!r}, and should be a number {least}")
    return value


def command_of(task: Task, given: dict[str, Any], place: str) -> tuple[str, str]:
    """Return a task's script and arguments. Refuse a number that the checks cannot follow."""
    script, arguments = given.get("script", task.script), given.get("arguments", task.arguments)
    if not (isinstance(script, str) and re.fullmatch(r"\w[\w.-]*\.py", script, re.ASCII)):
        raise BadRubric(f"{place}.script is {script!r}, and should be a name such as {task.script}")
    braces = re.compile(r"{\w*}|[{}]")
    wanted = set(braces.findall(task.arguments))
    if not (isinstance(arguments, str) and set(braces.findall(arguments)) == wanted):
        raise BadRubric(f"{place}.arguments should be text with {', '.join(sorted(wanted))}")
    names = iter(task.numbers)
    for option, value in NUMBER.findall(arguments) if arguments != task.arguments else []:
        name = next(names, None)
        if name is None or option.lower() not in ("", name):
            takes = " and ".join(task.numbers) or "no number"
            raise BadRubric(f"{place}.arguments has {value}, but its checks know {takes}")
        is_share = "." in task.numbers[name]
        if not (float(value) <= 1 if is_share else value.isdigit() and int(value) > 0):
            kind = "a share from 0 to 1" if is_share else "a whole number above 0"
            raise BadRubric(f"{place}.arguments has {value} for {name}, which is {kind}")
    return script, arguments


def task_of(task: Task, given: Any, defaults: dict[str, Any], folder: Path) -> Task:
    place = f"tasks.{task.name}"
    keys = [
        "script",
        "arguments",
        "points",
        "time_limit",
        *DEFAULTS,
        "thresholds",
        "weights",
        "inputs",
    ]
    given = defaults | section(given, place, keys)
    if given.get("visibility", "visible") not in VISIBILITIES:
        raise BadRubric(f"visibility is {given['visibility']!r}, not {', '.join(VISIBILITIES)}")
    for key in "details", "dataframes":
        if not isinstance(given.get(key, True), bool):
            raise BadRubric(f"{key} is {given[key]!r}, not true or false")

    def numbers(key: str, known: dict[str, float], above_zero: bool) -> dict[str, float]:
        values = known | section(given.get(key, {}), f"{place}.{key}", known)
        return {name: number(values[name], f"{place}.{key}.{name}", above_zero) for name in values}

    thresholds = numbers("thresholds", dict(task.thresholds), above_zero=True)
    for name, value in thresholds.items():
        if task.thresholds[name] < 1 < value:
            raise BadRubric(f"{place}.thresholds.{name} is a share from 0 to 1, not {value}")
    weights = numbers("weights", {c.name: c.weight for c in task.checks if c.weight}, False)
    if not any(weights.values()):
        raise BadRubric(f"{place}.weights are all 0; leave the task out, or give it 0 points")
    checks = [check for check in task.checks if weights.get(check.name) != 0]
    script, arguments = command_of(task, given, place)
    named = section(given.get("inputs", {}), f"{place}.inputs", task.inputs)
    files = {name: (folder / str(path)).absolute() for name, path in named.items()}
    if files and set(files) != set(task.inputs):
        raise BadRubric(f"{place}.inputs needs all of {', '.join(task.inputs)}")
    for name, path in files.items():
        if not (path.is_file() and path.stat().st_size):
            raise BadRubric(f"{place}.inputs.{name}: {path} is missing or empty")
    return replace(
        task,
        script=script,
        arguments=arguments,
        points=number(given.get("points", task.points), f"{place}.points"),
        time_limit=number(given.get("time_limit", task.time_limit), f"{place}.time_limit", True),
        checks=[replace(check, weight=weights.get(check.name, 0)) for check in checks],
        thresholds=thresholds,
        files=files,
        **{key: given[key] for key in DEFAULTS if key in given},
    )


def settings_in(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise BadRubric("not UTF-8 text; save it as that") from error
    except tomllib.TOMLDecodeError as error:
        raise BadRubric(f"not TOML: {error}") from error


def read_rubric(path: Path | None) -> Rubric:
    """Read a rubric. Without a file, or without tasks in it, the handouts' tasks count."""
    known = {task.name: task for task in all_tasks()}
    try:
        settings = settings_in(path) if path else {}
        if path and not settings:
            raise BadRubric("it is empty")
        if settings.get("format", FORMAT) != FORMAT:
            raise BadRubric(
                f"its format is {settings['format']!r}, and this release reads {FORMAT}"
            )
        section(settings, "a rubric", ["format", "time_scale", *DEFAULTS, "tasks"])
        chosen = section(settings.get("tasks", {}), "tasks", known) or {name: {} for name in known}
        defaults = {key: settings[key] for key in DEFAULTS if key in settings}
        folder = path.parent if path else Path()
        tasks = [task_of(known[name], given, defaults, folder) for name, given in chosen.items()]
        spare = [task for task in tasks if not (task.is_asked or settings.get("tasks"))]
        time_scale = number(settings.get("time_scale", 1), "time_scale", True)
        return Rubric([task for task in tasks if task not in spare], time_scale, spare)
    except BadRubric as error:
        raise BadRubric(f"{path}: {error}") from error


def warn_of_weak_inputs(tasks: list[Task]) -> None:
    for task in (task for task in tasks if task.files):
        try:
            weakness = task.weakness(Run(task, Path(), task.files))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            weakness = f"they cannot be read ({error}), so every row will be a grader error"
        if weakness:
            print(f"Warning: the rubric's inputs for {task.name}: {weakness}", file=sys.stderr)
