"""Each module here declares an assignment's TASKS, and their PLACE in a table of results."""

import importlib
import pkgutil
from types import ModuleType

from tools.grading.task import Task


def all_modules() -> list[ModuleType]:
    names = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)]
    return sorted(
        map(importlib.import_module, names), key=lambda module: getattr(module, "PLACE", 99)
    )


def all_tasks() -> list[Task]:
    return [task for module in all_modules() for task in module.TASKS]
