"""Where the project lies, and how a path is shown."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OUT = ROOT / "out"


def short(word: object) -> str:
    """Return a path as the user would type it in the current folder."""
    inside = isinstance(word, Path) and word.is_relative_to(Path.cwd())
    return os.path.relpath(str(word)) if inside else str(word)
