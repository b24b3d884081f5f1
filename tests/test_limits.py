"""Large inputs, at and past the limits, under the real spark-submit with its default heap.

Each Python worker is capped at 2 GB of address space, and run_many caps the time.
"""

import wine_analysis
from tests.support import lines_of, run_many
from tests.test_wine_analysis import row, table

OPTIONS = [
    "--conf",
    "spark.executor.pyspark.memory=2g",
    "--conf",
    "spark.hadoop.fs.viewfs.mounttable.t.link./d=file://{}",
]


def test_one_line_of_100_mb_works_and_what_is_past_a_limit_is_refused(tmp_path):
    inputs = {
        "text8": "one two three four, " * 5_000_000,
        "array": "[\n" + ("{}," + " " * 1020 + "\n") * 2**17 + "{}]",
        "basket": table(row(i) for i in range(2001)),
        "cell": table([row(notes="x\n" * 2**21)]),
    }
    for name, text in inputs.items():
        (tmp_path / name).write_text(text)
    commands = {
        "local": ["ngram_tasks.py", "count", "text8", "local", 2],
        "uri": ["ngram_tasks.py", "lengths", "viewfs://t/d/text8", "uri"],
        "is over 128 MiB": ["tweet_analysis.py", "array", "out"],
        "over 2000 wines": ["wine_analysis.py", "basket", "out"],
        "a cell is too long": ["wine_analysis.py", "cell", "out"],
    }
    exits, output = run_many(tmp_path, commands.values(), [o.format(tmp_path) for o in OPTIONS])
    for name in inputs:
        (tmp_path / name).unlink()
    codes = dict(zip(commands, exits, strict=True))
    assert codes.pop("local") == codes.pop("uri") == 0, output
    assert lines_of(tmp_path / "local/part-r-00000") == [
        "f o 4999999",
        "o t 5000000",
        "t f 5000000",
        "t t 5000000",
    ]
    assert lines_of(tmp_path / "uri/part-r-00000") == ["3 10000000", "5 10000000"]
    assert all(code == 1 and cause in output for cause, code in codes.items()), output
    assert "Traceback" not in output and not (tmp_path / "out").exists()


def test_a_transaction_of_2000_wines(call, save, tmp_path):
    source, out = save("in", table(row(i, notes="") for i in range(2000))), tmp_path / "out"
    call(wine_analysis, "--input", source, "--output", out, "--purchased_together")
    sizes = [(int(line.partition("\t")[0]), line.count("\t")) for line in lines_of(out)]
    assert sizes == [(i, 2000) for i in range(2000)]
