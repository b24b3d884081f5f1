"""A student's folder: finding a script in it, reading its source, and making a copy to run."""

import ast
import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tools.grading.task import Wrong
from tools.spark.processes import ROOT

MARKER = ".run_all"  # in each folder of our own outputs
DATAFRAMES = re.compile(r"^pyspark\.(sql|pandas)\b|\b(SparkSession|SQLContext|toDF)$")


def is_work(path: Path) -> bool:
    """Any file; and any folder but a hidden one, a link, an environment or our own outputs."""
    skipped = (path.name.startswith(".") and path.is_dir()) or path.name in (
        "__MACOSX",
        "__pycache__",
    )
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
    """The nearest file of that name, or of one such as ann_lee_task1.py or task1-2.py."""
    if (folder / name).is_file():
        return folder / name
    files = [path for path in files_in(folder) if not path.name.startswith((".", "test_"))]
    stem = re.escape(Path(name).stem)
    pattern = re.compile(rf"(.*[-_ \\])?{stem}(-\d+| ?\(\d+\))?\.py", re.IGNORECASE)
    found = [path for path in files if pattern.fullmatch(path.name)]
    if not found:
        alike = [path for path in files if re.search(rf"(?i){stem}|\.(zip|gz|rar|7z)$", path.name)]
        raise Wrong(f"there is no {name}", flag=f"see {alike[0].name}" if alike else "")
    depth = min(len(path.parts) for path in found)
    nearest = [path for path in found if len(path.parts) == depth]
    nearest = [path for path in nearest if path.name == name] or nearest
    if len(nearest) > 1:
        listed = ", ".join(str(path.relative_to(folder)) for path in nearest)
        raise Wrong(f"{name} could be any of {listed}", flag="which script counts is unclear")
    return nearest[0]


def copy_folder(source: Path, target: Path) -> None:
    for path in files_in(source):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def names_used(script: Path) -> dict[str, str]:
    """Each dotted name in a script and in the helper modules that it imports, with a place."""
    places: dict[str, str] = {}
    files = [script]
    for file in files:
        nodes = []
        with suppress(SyntaxError, ValueError):  # running it will say so
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (module + alias.name for alias in node.names):
                    places.setdefault(name, f"{file.name}, line {node.lineno}")
                    helper = script.with_name(name.partition(".")[0] + ".py")
                    if helper not in files and helper.is_file():
                        files.append(helper)
            elif isinstance(node, ast.Name | ast.Attribute):
                places.setdefault(ast.unparse(node), f"{file.name}, line {node.lineno}")
    return places


def require_rdds(names: dict[str, str]) -> None:
    for name in filter(DATAFRAMES.search, names):
        complaint = f"uses DataFrames, and only RDDs are allowed: {name} in {names[name]}"
        raise Wrong(complaint, flag="DataFrames are in its source; see whether it uses them")
