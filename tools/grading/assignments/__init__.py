"""Each module here declares an assignment's TASKS, and their PLACE in a table of results."""

import importlib
import pkgutil

from tools.grading.task import Task


def all_tasks() -> list[Task]:
    names = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)]
    modules = sorted(
        map(importlib.import_module, names), key=lambda module: getattr(module, "PLACE", 99)
    )
    return [task for module in modules for task in module.TASKS]
