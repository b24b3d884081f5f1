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
from tools.paths import ROOT

# These differ by design.
OWN = {"main", "parse_args", "run", "parse_city", "Summary", "BadRecord"}


def definitions(script):
    source = (ROOT / script).read_text()
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, ast.get_source_segment(source, node)
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0]), ast.get_source_segment(source, node)


def test_the_shared_section_has_a_batch_and_a_streaming_version():
    kits = defaultdict(list)
    for script in SCRIPTS:
        text = (ROOT / script).read_text()
        kits[text[text.index("# ---- Spark and") : text.index("# ---- The command")]].append(script)
    assert sorted(map(len, kits.values())) == [2, 5] and ["task2.py", "task3.py"] in kits.values()


def test_copies_of_a_helper_are_the_same_to_the_letter():
    copies = defaultdict(set)
    for script in SCRIPTS:
        for name, text in definitions(script):
            copies[name].add(text)
    assert {name for name, texts in copies.items() if len(texts) > 1} == OWN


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
