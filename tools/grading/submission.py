"""A student's folder: finding a script in it, reading its source, and making a copy to run."""

import ast
import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tools.grading.task import Wrong, require
from tools.spark.processes import ROOT

MARKER = ".run_all"  # in each folder of our own outputs
DATAFRAMES = re.compile(r"^pyspark\.(sql|pandas)\b|\b(SparkSession|SQLContext|toDF)$")


def is_work(path: Path) -> bool:
    """Not hidden, not a link to elsewhere, and neither an environment nor our own outputs."""
    skipped = path.name.startswith(".") or path.name in ("__MACOSX", "__pycache__")
    if (
        skipped
        or path == ROOT / "out"
        or not (path.is_file() or (path.is_dir() and not path.is_symlink()))
    ):
        return False
    return not any((path / sign).exists() for sign in (MARKER, "pyvenv.cfg"))


def files_in(folder: Path) -> Iterator[Path]:
    for path in filter(is_work, sorted(folder.iterdir())):
        yield from files_in(path) if path.is_dir() else [path]


def digest(files: list[Path]) -> str:
    contents = [(path.name, hashlib.sha256(path.read_bytes()).digest()) for path in files]
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def find_script(folder: Path, name: str) -> Path:
    """The nearest file of that name. Courses also ask for names such as ann_lee_task1.py."""
    if (folder / name).is_file():
        return folder / name
    pattern = re.compile(rf"(.*[-_ ])?{re.escape(name)}", re.IGNORECASE)
    found = [path for path in files_in(folder) if pattern.fullmatch(path.name)]
    found = [path for path in found if not path.name.startswith("test_")]
    require(found, f"there is no {name}")
    depth = min(len(path.parts) for path in found)
    nearest = [path for path in found if len(path.parts) == depth]
    listed = ", ".join(str(path.relative_to(folder)) for path in nearest)
    require(len(nearest) == 1, f"{name} could be any of {listed}")
    return nearest[0]


def copy_folder(source: Path, target: Path) -> None:
    for path in files_in(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def names_in(file: Path) -> Iterator[tuple[str, int]]:
    """Each dotted name that a file imports or uses, and its line."""
    with suppress(SyntaxError, ValueError):  # running it will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module + alias.name, node.lineno) for alias in node.names)
            elif isinstance(node, ast.Name | ast.Attribute):
                yield ast.unparse(node), node.lineno


def names_used(script: Path) -> dict[str, str]:
    """The names in a script and in the helper modules beside it, each with a place."""
    places: dict[str, str] = {}
    files = [script]
    for file in files:
        for name, line in names_in(file):
            places.setdefault(name, f"{file.name}, line {line}")
            helper = script.with_name(re.sub(r"\W.*", "", name, flags=re.DOTALL) + ".py")
            if helper not in files and helper.is_file():
                files.append(helper)
    return places


def require_rdds(names: dict[str, str]) -> None:
    for name in filter(DATAFRAMES.search, names):
        raise Wrong(f"uses DataFrames, and only RDDs are allowed: {name} in {names[name]}")
