"""The rules that let each script stand alone."""

import ast
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from importlib import import_module

import pytest

from tests.support import SCRIPTS
from tools import copy_shared
from tools.paths import ROOT


def definitions(script):
    source = (ROOT / script).read_text()
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, ast.get_source_segment(source, node)
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0]), ast.get_source_segment(source, node)


def test_shared_pieces_are_the_same_to_the_letter():
    copies = defaultdict(list)
    for script in SCRIPTS:
        for name, text in copy_shared.pieces((ROOT / script).read_text()).items():
            copies[name].append(text)
    differing = [name for name, texts in copies.items() if len(set(texts)) > 1]
    assert not differing, "run `python3 tools/copy_shared.py SCRIPT` on the script that you edited"
    assert sorted(len(copies[name]) for name in copies if name.startswith("#")) == [2, 2, 5]


def test_an_edit_is_copied_only_into_the_scripts_that_share_it(save, tmp_path):
    before = {script: (ROOT / script).read_text() for script in SCRIPTS}
    edits = {"def run(job": "def added():\n    pass\n\n\ndef run(job", "shake_128": "shake_256"}
    edited = before["task1.py"].replace("args = parse_args()", "args = None")
    for old, new in edits.items():
        edited = edited.replace(old, new)
    for script, text in (before | {"task1.py": edited}).items():
        save(script, text)
    subprocess.check_call([sys.executable, copy_shared.__file__, tmp_path / "task1.py"])
    for script, old in ("task2.py", "shake_128"), ("wine_analysis.py", "def run(job"):
        assert (tmp_path / script).read_text() == before[script].replace(old, edits[old])
    assert (tmp_path / "task3.py").read_text() == before["task3.py"]


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_assignment_comes_first(script):
    marks = "def main(", "def parse_args(", "You may stop reading here", "# ---- Spark and files"
    places = list(map((ROOT / script).read_text().index, marks))
    assert places == sorted(places)


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_carries_only_what_it_uses(script):
    tree = ast.parse((ROOT / script).read_text())
    used = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    assert [
        name for name, _ in definitions(script) if name.isidentifier() and name not in used
    ] == []


@pytest.mark.parametrize("script", SCRIPTS)
def test_python_3_6_with_the_standard_library_and_pyspark(script):
    modules = set()
    for node in ast.walk(ast.parse((ROOT / script).read_text(), feature_version=(3, 6))):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.add(node.module)
    allowed = {
        "pyspark",
        "pyspark.accumulators",
        "pyspark.streaming",
        {"task3.py": "tweepy", "ngram_tasks.py": "numpy"}.get(script),
    }
    assert {name.partition(".")[0] for name in modules - allowed} <= sys.stdlib_module_names - {
        "dataclasses",
        "__future__",
    }


def test_importing_starts_nothing():
    check = "assert pyspark.SparkContext._gateway is None and 'tweepy' not in sys.modules"
    names = ", ".join(script.removesuffix(".py") for script in SCRIPTS)
    assert (
        subprocess.call([sys.executable, "-c", f"import sys, pyspark, {names}; {check}"], cwd=ROOT)
        == 0
    )


@pytest.mark.parametrize("script", SCRIPTS)
def test_help_has_examples_that_parse_and_name_real_files(script, typed, capsys):
    module = import_module(script.removesuffix(".py"))
    typed(module, "--help")
    with pytest.raises(SystemExit):
        module.parse_args()
    text = capsys.readouterr().out.replace("\\\n", "")
    assert text.isascii()
    examples = re.findall(f"spark-submit {script} (.*)", text)
    assert examples
    for example in map(shlex.split, examples):
        typed(module, *example)
        module.parse_args()
        assert all((ROOT / word).exists() for word in example if word.startswith("data/"))


@pytest.mark.parametrize(
    "command, cause",
    [
        ("task1.py a b", "OUTPUT_FILE"),
        ("task1.py a b c --fpr 0", "--fpr"),
        ("task1.py a b c --fpr nan", "--fpr"),
        ("task2.py 70000 o", "PORT"),
        ("task2.py 9 o --window 7", "multiples"),
        ("task3.py 9 o --rule cats", "--source x"),
        ("task3.py 9 o --max-tweets 0", "--max-tweets"),
        ("common_words.py a b c d --top x", "--top"),
        ("ngram_tasks.py sort a b", "JOB"),
        ("ngram_tasks.py count a b", "count takes"),
        ("ngram_tasks.py count a b 101", "1 to 100"),
        ("ngram_tasks.py rf a b 2 1.5", "0 to 1"),
        ("ngram_tasks.py rf a b 2 nan", "THETA"),
        ("ngram_tasks.py rf a b 2 1/0", "THETA"),
        ("ngram_tasks.py lengths a b 2", "lengths takes"),
        ("wine_analysis.py a", "INPUT OUTPUT_DIR"),
        ("wine_analysis.py a b --variety winery", "same"),
        ("wine_analysis.py --input a --output b", "one analysis"),
        ("wine_analysis.py --input a --output b --bottles_sold --dollars_sold", "one analysis"),
        ("wine_analysis.py --input a --output b --runner Dataflow --bottles_sold", "--master"),
        ("wine_analysis.py --input a --output b --variety x --purchased_together", "--variety"),
        ("tweet_analysis.py a b --window week", "--window"),
    ],
)
def test_wrong_arguments_get_their_cause_and_exit_2(command, cause, typed, capfd):
    script, *argv = command.split()
    typed(module := import_module(script.removesuffix(".py")), *argv)
    with pytest.raises(SystemExit) as stop:
        module.parse_args()
    line = capfd.readouterr().err.splitlines()[-1]
    assert stop.value.code == 2 and line.startswith(f"{script}: error: ") and cause in line


@pytest.mark.parametrize("arguments, code", [(["--help"], 0), ([], 2)])
def test_a_streaming_script_keeps_argparses_exit_code(arguments, code):
    done = subprocess.run([sys.executable, ROOT / "task2.py", *arguments], capture_output=True)
    assert done.returncode == code and b"usage:" in done.stdout + done.stderr
