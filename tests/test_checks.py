"""The grader passes what the assignments leave free, and fails wrong work."""

import csv
import json
import re
from collections import Counter
from datetime import datetime

import pytest

from tests.support import DATA, blocks_of, tweet
from tools.grading import checks, oracles
from tools.grading.tasks import Outcome, all_tasks

TASKS = {task.name: task for task in all_tasks(DATA)}
TEXTS = [DATA / f"text/{name}.txt" for name in ("harbour", "orchard", "stopwords")]
START = 1_700_000_000
# Ten lines a second: 4 cities for 20 s, then a new one on each line.
CITIES = [
    (START + (i + 0.5) / 10, b'{"city": "%d"}' % (i % 4 if i < 200 else i)) for i in range(500)
]
TRUTHS = [4, 4, 104, 204, 300]
TAGS = [[f"t{i * i % 17}"] for i in range(300)]
TWEETS = [(START, json.dumps(tweet(1, *tags)).encode()) for tags in TAGS]


@pytest.fixture
def grade(save, tmp_path):
    def run(task, files):
        for name, lines in files.items():
            save("out/" + name, "".join(line + "\n" for line in lines))
        return TASKS[task].check(Outcome(tmp_path / "out", exact=False))

    return run


def test_bloom_predictions(save):
    cities = "AD", "ABCD"
    assert checks.bloom(save("out", "1 0 0 1\n"), *cities).startswith("false positives 0.00%")
    for guesses, fault in [
        ("1 1 1 1", "positives 100"),
        ("0 0 0 1", "negatives 50"),
        ("1 0 0", "3 predictions"),
        ("1 0 0 x", "neither"),
    ]:
        with pytest.raises(checks.Wrong, match=fault):
            checks.bloom(save("out", guesses), *cities)


def test_a_top_list_may_break_ties_its_own_way_but_not_be_short(save):
    right = ["9\ta", "5\tb", "5\tc", "5\td", "1\te"]
    assert checks.table(save("part-00000", "5.0 d\n9 a\n5 b\n"), right, False, 3) == 3
    for wrong in "9\ta\n5\tb\n", "9\ta\n5\tb\n5\tb\n", "5\tb\n5\tc\n5\td\n", "9\ta\n5\tb\n1\te\n":
        with pytest.raises(checks.Wrong):
            checks.table(save("part-00000", wrong), right, False, 3)


def test_a_short_top_list(grade):
    with pytest.raises(checks.Wrong, match="10 lines, not 20"):
        grade("common_words", {"part-r-00000": oracles.common_words(*TEXTS)[:10]})


def test_line_order_parts_and_number_spelling_are_free(grade):
    lines = [
        f"{line[:3]}\t{float(line[4:]):.6e}" for line in oracles.ngrams("rf", TEXTS[:1], 2, ".05")
    ]
    assert grade("rf", {"part-00000": lines[:9:-1], "part-00001": lines[:10]}).endswith(
        "lines right"
    )


def test_our_own_scripts_owe_exact_bytes(save):
    with pytest.raises(checks.Wrong, match="line 2: expected 'b 2', got 'b 2.0'"):
        checks.table(save("out", "a 1\nb 2.0\n"), ["a 1", "b 2"], exact=True)


def test_ngrams_lost_at_line_ends(grade):
    counts = Counter()
    for line in TEXTS[0].read_text().splitlines():
        counts.update(re.findall("(?=([A-Za-z]{2}))", "".join(word[0] for word in line.split())))
    with pytest.raises(checks.Wrong):
        grade("count", {"part-r-00000": [f"{a} {b} {n}" for (a, b), n in counts.items()]})


def test_wineries_matched_by_case(grade):
    files = oracles.wine(DATA / "wine.csv")
    assert grade("wine_analysis", files).endswith("in 29 files")
    bottles = Counter()
    for row in csv.reader((DATA / "wine.csv").read_text().splitlines(keepends=True)):
        bottles[row[10]] += int(row[11])
    with pytest.raises(checks.Wrong, match="winery_bottles_sold.csv"):
        grade("wine_analysis", {"winery_bottles_sold.csv": oracles.tabbed(bottles.items())})


def rows(truths, guesses, header="Time,Ground Truth,Estimation", slide=10):
    return (
        header
        + "\n"
        + "".join(
            f"{datetime.fromtimestamp(START + slide * i)},{truth},{guess}\n"
            for i, (truth, guess) in enumerate(zip(truths, guesses, strict=True), 1)
        )
    )


def test_a_fair_estimate_passes_under_either_header(save):
    text = rows(TRUTHS, [1.1 * t for t in TRUTHS], "Time,Gound Truth,Estimation") + "2023-11-1"
    assert "estimate 10.0% off" in checks.windows(save("out", text), CITIES, 5)


@pytest.mark.parametrize(
    "text, fault",
    [
        *((rows(TRUTHS, [constant] * 5), "off by a factor") for constant in (4, 100, 200)),
        (rows([4, 4, 104, 204, 99], TRUTHS), "ground truth"),
        (rows(TRUTHS[:2], [4, 4]), "2 rows"),
        (rows(TRUTHS, ["nan"] * 5), "off by a factor"),
        (rows(TRUTHS, TRUTHS, slide=5), "apart"),
        (rows(TRUTHS, TRUTHS, "a,b,c"), "header"),
        ("", "header"),
    ],
)
def test_wrong_windows(save, text, fault):
    with pytest.raises(checks.Wrong, match=fault):
        checks.windows(save("out", text), CITIES, 4)


def test_others_may_stamp_rows_late_but_we_may_not(save):
    out = save("out", rows(TRUTHS, TRUTHS))
    earlier = [(when - 8, line) for when, line in CITIES]
    assert checks.windows(out, earlier, 5) == checks.windows(out, CITIES, 5, exact=True)
    with pytest.raises(checks.Wrong, match="ground truth"):
        checks.windows(out, earlier, 5, exact=True)


def test_a_constant_that_is_usually_near_still_fails():
    with pytest.raises(checks.Wrong, match="does not rise"):
        checks.estimates([(8, 100), *[(100, 100)] * 9], exact=False)


def test_blocks(save):
    blocks = list(blocks_of(TAGS, 1))
    right = "".join(blocks)
    frozen = blocks[:100] + [blocks[99].replace(": 100", f": {n}") for n in range(101, 301)]
    assert checks.reservoir(save("out", right + "The num"), TWEETS, 300).startswith("300 blocks")
    for text, fault in [
        ("".join(blocks[:50]), "50 blocks"),
        ("".join(blocks[1:]), "says 2"),
        (right.replace("t0 : 1\nt1 : 1", "t1 : 1\nt0 : 1"), "not ranked"),
        (right.replace("t4 ", "t44 "), "tags sent"),
        ("".join(frozen), "never"),
        (re.sub(r"(beginning: 200\n.*\n)(.+\n)*", r"\1", right), "leaves out"),
    ]:
        with pytest.raises(checks.Wrong, match=fault):
            checks.reservoir(save("out", text), TWEETS, 200)


@pytest.mark.parametrize(
    "source",
    [
        "import pyspark.sql.functions",
        "from pyspark import sql",
        "from pyspark.sql import *",
        "rdd.toDF()",
    ],
)
def test_dataframes(save, source):
    checks.no_dataframes(save("fine.py", "import pyspark  # not pyspark.sql"))
    with pytest.raises(checks.Wrong, match="uses DataFrames"):
        checks.no_dataframes(save("script.py", source))
