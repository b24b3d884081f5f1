"""The checks of batch outputs pass what the assignments leave free, and fail wrong work."""

import csv
import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from tests.simulation import EVENTS, TASKS, bloom_result, failed
from tests.support import DATA
from tools.grading import tables
from tools.grading.assignments import bloom, common_words, ngrams, tweets, wine
from tools.grading.marking import feedback
from tools.grading.marking.verdicts import ERROR, Mark, Result, judge
from tools.grading.task import Check, CheckFailed, Run

TEXTS = [DATA / f"text/{name}.txt" for name in ("harbour", "orchard", "stopwords")]


@pytest.fixture
def grade(save, tmp_path):
    def run(name, files):
        for file, lines in files.items():
            save("out/" + file, "".join(line + "\n" for line in lines))
        inputs = {key: DATA / one.sample for key, one in TASKS[name].inputs.items()}
        return judge(Run(TASKS[name], tmp_path / "out", inputs, events=EVENTS))

    return run


@pytest.mark.parametrize(
    "guesses, score, said",
    [
        ("1 0 0 1 0\n", 15, "0.00%"),
        ("[1, 0, 0, 1, 0]", 13, "you wrote `[1, 0"),
        ("True False False True False", 13, "`True False"),
        ("1 1 1 1 1", 0, "do not tell"),
        ("0 0 0 0 0", 0, "do not tell"),
        ("0 0 0 1 1", 9, "such as 'A'"),
        ("1 0 0", 0, "3 predictions"),
        ("1 0 0 x 0", 0, "neither"),
    ],
)
def test_bloom_predictions(save, guesses, score, said):
    run = Run(TASKS["task1"], save("out", guesses), events=EVENTS)
    run.answer = {"A", "D", ""}, [*"ABCD", ""]
    result = judge(run)
    assert result.score == score and said in result.detail


def test_a_filter_near_the_limit_scores_alike_on_every_seed_and_a_poor_one_in_part(tmp_path):
    near = [bloom_result(tmp_path / "out", seed, 5400, 4) for seed in range(20)]
    rates = [float(re.search(r"([\d.]+)%", result.detail)[1]) for result in near]
    assert 4 < min(rates) < 5 < max(rates) < 6
    assert min(result.score for result in near) >= 14.5
    poor = bloom_result(tmp_path / "out", 1, 3100, 3)
    assert (
        re.search(r"1[789]\.\d+%", poor.detail) and poor.verdict == "PART" and 10 < poor.score < 12
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_first_file_has_860_cities_and_the_second_shares_them(monkeypatch, seed):
    monkeypatch.setattr(bloom.synthetic, "business", lambda chance, city: city)
    first, rows = list(bloom.first_lines(seed)), set(bloom.city_rows(seed))
    assert (len(first), len(seen := set(first))) == (94_000, 860)
    assert len(seen & rows) > 800 and len(rows - seen) > 9000


def test_a_top_list_may_break_ties_its_own_way_but_not_be_short(save):
    right = ["9\ta", "5\tb", "5\tc", "5\td", "1\te"]
    assert (
        tables.table(save("part-00000", "5.0 d\n9 a\n5 b\n"), right, False, 3, tables.spaced, 0)
        == "3 lines right"
    )
    for wrong in "9\ta\n5\tb\n", "9\ta\n5\tb\n5\tb\n", "5\tb\n5\tc\n5\td\n", "9\ta\n5\tb\n1\te\n":
        with pytest.raises(CheckFailed):
            tables.table(save("part-00000", wrong), right, False, 3, tables.spaced, 0)


def test_a_short_top_list(grade):
    result = grade("common_words", {"part-r-00000": common_words.oracle(*TEXTS)[:10]})
    assert failed(result) == ["top words"] and "10 of 20 lines are right" in result.detail
    assert result.score == 6


@pytest.mark.parametrize("end", [20, 21])
def test_an_output_that_lacks_one_line_is_told_so(grade, end):
    first, *rest = common_words.oracle(*TEXTS)[:end]
    detail = grade("common_words", {"part-r-00000": rest}).detail
    assert f"A line is missing: {tables.shown(first)}" in detail and "you wrote" not in detail


def test_a_plain_run_still_holds_our_tweets_to_all_that_we_added(grade, save, tmp_path):
    files = tweets.oracle(DATA / "tweets.jsonl", 10)
    assert grade("tweet_analysis", files | {"trending.tsv": []}).score == 10
    inputs = {"tweets": DATA / "tweets.jsonl"}
    run = Run(TASKS["tweet_analysis"], tmp_path / "out", inputs, exact=True, events=EVENTS)
    assert failed(judge(run)) == ["trends"]


def test_a_near_miss_earns_most_of_its_marks_and_never_all(grade):
    right = common_words.oracle(*TEXTS)[:20]
    count, word = right[-1].split("\t")
    result = grade("common_words", {"part-r-00000": [*right[:-1], f"{int(count) - 1}\t{word}"]})
    assert result.score == 9.6
    assert (
        f"expected `{count}<TAB>{word}`, you wrote `{int(count) - 1}<TAB>{word}`" in result.detail
    )
    lines = ngrams.oracle("wordcount", TEXTS[:1])
    assert grade("wordcount", {"part-r-00000": [*lines[:-1], lines[-1] + "1"]}).score == 4.75


@pytest.mark.parametrize(
    "form", ["({0}, {1!r})", "({1!r}, {0})", "{0},{1}", "{1}: {0}", "{1}\t{0}"]
)
def test_a_wrong_format_costs_only_a_part(grade, form):
    right = [line.split("\t") for line in common_words.oracle(*TEXTS)[:20]]
    result = grade("common_words", {"part-00000": [form.format(*row) for row in right]})
    said = f"expected `{right[0][0]}<TAB>{right[0][1]}`, you wrote"
    assert result.score == 8.4 and said in result.detail and "smaller count" not in result.detail


def test_right_lines_under_another_name(grade):
    result = grade("common_words", {"result.txt": common_words.oracle(*TEXTS)[:20]})
    assert result.score == 10


def test_line_order_parts_and_number_spelling_are_free(grade):
    lines = [
        f"{line[:3]}\t{float(line[4:]):.6e}" for line in ngrams.oracle("rf", TEXTS[:1], 2, ".05")
    ]
    assert grade("rf", {"part-00000": lines[:9:-1], "part-00001": lines[:10]}).score == 5


def test_our_own_scripts_must_match_byte_for_byte(save):
    with pytest.raises(CheckFailed, match="line 2: expected `b 2`, you wrote `b 2.0`"):
        tables.table(save("out", "a 1\nb 2.0\n"), ["a 1", "b 2"], exact=True)


def test_ngrams_lost_at_line_ends(grade):
    counts = Counter()
    for line in TEXTS[0].read_text().splitlines():
        counts.update(re.findall("(?=([A-Za-z]{2}))", "".join(word[0] for word in line.split())))
    lines = [f"{a} {b} {n}" for (a, b), n in counts.items()]
    assert grade("count", {"part-r-00000": lines}).score < 2.5


@pytest.mark.parametrize("job, numbers", [("count", [2]), ("rf", [2, "0.05"])])
@pytest.mark.parametrize("blocks, is_right", [(9, True), (400, False)])
def test_ngrams_lost_at_the_edges_of_blocks(grade, save, job, numbers, blocks, is_right):
    words = tables.words(TEXTS[0])
    size = len(words) // blocks
    paths = [save(f"b{i}", " ".join(words[i : i + size])) for i in range(0, len(words), size)]
    lines = ngrams.oracle(job, paths, *numbers)
    assert lines != ngrams.oracle(job, TEXTS[:1], *numbers)
    assert (grade(job, {"part-00000": lines}).score == 5) == is_right


def test_an_ngram_too_many_is_no_loss_at_an_edge(grade):
    first, *rest = ngrams.oracle("count", TEXTS[:1], 2)
    assert grade("count", {"part-00000": [f"{first[:4]}{int(first[4:]) + 1}", *rest]}).score == 4.75


def test_wine_totals_need_one_variety(grade):
    files = wine.oracle(DATA / "wine.csv")
    prefixes = tuple(map(wine.prefix_of, wine.VARIETIES))
    overall = {name: lines for name, lines in files.items() if not name.startswith(prefixes)}
    assert grade("wine_analysis", overall).score == 3.5


def test_wineries_matched_by_case(grade):
    files = wine.oracle(DATA / "wine.csv")
    assert grade("wine_analysis", files).score == 5
    bottles = Counter()
    for row in csv.reader((DATA / "wine.csv").read_text().splitlines(keepends=True)):
        bottles[row[10]] += int(row[11])
    result = grade("wine_analysis", {"winery_bottles_sold.csv": tables.tabbed(bottles.items())})
    assert failed(result) == ["totals"] and "winery_bottles_sold.csv" in result.detail


def test_a_top_list_in_reverse_loses_only_the_orders_marks(grade):
    result = grade("common_words", {"part-r-00000": common_words.oracle(*TEXTS)[19::-1]})
    assert (result.score, failed(result)) == (8, ["order"]) and "hint: sort" in result.detail
    files = tweets.oracle(DATA / "tweets.jsonl", 10)
    assert grade("tweet_analysis", files).score == 10
    assert failed(grade("tweet_analysis", {"top_users.tsv": files["top_users.tsv"][::-1]})) == [
        "order"
    ]


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("text", [None, b"", b"\xff\0 \t,,\n1,2,nan\n\t\n", b"9" * 5000 + b"\t1\n"])
def test_no_output_however_odd_is_the_graders_error(save, tmp_path, name, text):
    task, output = TASKS[name], tmp_path / "out"
    is_folder = "." not in task.output
    for file in ["part-0", "top_users.tsv", "bottles_sold.csv"] if is_folder else [""]:
        if text is not None:
            save(f"out/{file}", text)
    inputs = {key: DATA / one.sample for key, one in task.inputs.items()}
    result = judge(Run(task, output, inputs, sent=[(0, b"{}")], seconds=55, events=EVENTS))
    assert not result.error and result.score < 0.25 * task.points


def test_a_bug_in_a_check_is_the_graders_error_and_gives_no_score(tmp_path):
    task = replace(TASKS["task1"], checks=[Check("buggy", 1, lambda run: {}["key"], "")])
    result = judge(Run(task, tmp_path))
    assert result.verdict == ERROR and result.score is None and "KeyError" in result.detail
    passed = Result(task, tmp_path, [Mark("fine", True, 15, 15, "")])
    assert not {"score", "tests"} & set(feedback.gradescope([passed, result], 1))
    feedback.write_grades([result], 1, tmp_path)
    assert (tmp_path / "grades.csv").read_text() == ""


@pytest.mark.skipif(not os.environ.get("REAL_DATA"), reason="REAL_DATA names no folder of answers")
def test_the_oracles_on_the_courses_real_files():
    real = Path(os.environ["REAL_DATA"])

    def answer(name):
        return (real / name).read_text().splitlines()

    names = ["task1-input1", "task1-input2", "stopwords"]
    top = common_words.oracle(*(real / f"common_words/{name}.txt" for name in names))[:20]
    assert sorted(top) == sorted(answer("common_words/answer.txt"))
    for path in (real / "ngrams/expected").iterdir():
        job, *numbers = path.stem.split("_")
        assert ngrams.oracle(job, [real / "ngrams/kjv.txt"], *numbers) == answer(path)
    sales = wine.oracle(real / "wine/purchases.csv")
    for path in (real / "wine/expected").iterdir():
        assert sales[path.name] == answer(path)
    for path in (real / "tweets").glob("*.jsonl"):
        expected = answer(f"tweets/expected/{path.stem}.hashtags.tsv")
        assert tweets.oracle(path)["hashtags.tsv"] == expected
    seen, rows = bloom.oracle(real / "yelp/business.json", real / "yelp/business.json")
    assert (len(seen), len(rows)) == (166, 1461)
