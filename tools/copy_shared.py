"""Copies each shared piece of one script into the other scripts that have it.

    python3 tools/copy_shared.py common_words.py

A piece is a section whose heading says "the same in", or a definition that has the same name in
several scripts. Imports are not copied: `ruff check` names any that are missing or unused.
"""

import argparse
import ast
import re
from pathlib import Path

SECTION = re.compile(
    r"^(# ---- [^\n]*: the same in [^\n]*)\n.*?(?=^# ----|^if __name__)", re.M | re.S
)
# These share only their names.
NOT_SHARED = {"main", "parse_args", "parse_city", "Summary"}


def pieces(source: str) -> dict[str, str]:
    """Return the text of each shared section by its heading, and of each definition by its name."""
    found = {section[1]: section[0] for section in SECTION.finditer(source)}
    rest = SECTION.sub("", source)
    for node in ast.parse(rest).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign):
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
            found[name] = "\n".join(rest.split("\n")[node.lineno - 1 : node.end_lineno]) + "\n"
    return {name: text for name, text in found.items() if name not in NOT_SHARED}


def with_pieces_of(model: str, source: str) -> str:
    """Return a script's source, with the model's version of each piece that both have."""
    wanted = pieces(model)
    for name, text in pieces(source).items():
        source = source.replace("\n" + text, "\n" + wanted.get(name, text), 1)
    return source


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("script", metavar="SCRIPT", type=Path, help="the script that you edited")
    model = parser.parse_args().script
    if not model.is_file():
        parser.error(f"{model} is not a file")
    for script in sorted(model.parent.glob("*.py")):
        old = script.read_text("utf-8")
        new = with_pieces_of(model.read_text("utf-8"), old)
        if new != old:
            script.write_text(new, "utf-8")
            print(f"updated {script}")


if __name__ == "__main__":
    main()
