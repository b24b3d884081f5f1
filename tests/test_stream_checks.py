"""The checks of task2 and task3, across seeds, by simulation."""

import re
from dataclasses import replace
from functools import partial
from random import Random

import pytest

import task2
from tests.simulation import (
    TASKS,
    KeepsTheFirst,
    KeepsTheLast,
    blocks_result,
    failed,
    textbook,
    windows_result,
)
from tools.grading.marking.verdicts import judge
from tools.grading.task import Run
from tools.measuring.accuracy import AlwaysReplaces


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def near(cities):
    return 1.1 * len(cities)


@pytest.mark.parametrize("groups, group_size, size", [(4, 4, 128), (2, 5, 2**30)])
def test_the_textbooks_estimate_gets_full_marks_in_99_of_100_seeds(out, groups, group_size, size):
    results = [
        windows_result(out, seed, textbook(Random(seed), groups, group_size, size))
        for seed in range(200)
    ]
    assert sum(result.score == 15 and not result.flags for result in results) >= 198


def test_an_exact_count_is_flagged_and_our_own_sketch_only_where_it_is_exact_too(out):
    def ours(cities):
        errors.append(task2.estimate(task2.build_sketch(cities)) - len(cities))
        return len(cities) + errors[-1]

    for seed in range(20):
        errors, flags = [], ["every estimate equals the truth"]
        result, exact = windows_result(out, seed, ours), windows_result(out, seed, len)
        assert (result.score, result.flags) == (15, [] if any(errors) else flags)
        assert (exact.score, exact.flags) == (15, flags)


@pytest.mark.parametrize("seed", range(20))
def test_at_the_handouts_pace_a_stuck_estimate_and_a_wrong_window_show(out, seed):
    assert TASKS["task2"].stream.milliseconds == 100
    assert failed(windows_result(out, seed, lambda _: 64)) == ["estimate"]
    for seconds in 5, 10, 600:
        assert "ground truth" in failed(windows_result(out, seed, near, window=seconds))


def test_late_output_is_flagged_and_may_be_the_loads_fault(out):
    late_rows = windows_result(out, 1, near, every=19)
    late_blocks = blocks_result(out, 1, edit=lambda text: text[: text.index("beginning: 51\n")])
    for result in late_rows, late_blocks:
        assert result.may_be_load and "are late" in result.flags[0]


@pytest.mark.parametrize("factor", [10, 1.1])
def test_a_multiple_of_the_truth_is_flagged(out, factor):
    result = windows_result(out, 1, lambda cities: int(factor * len(cities)))
    assert (result.score, result.flags) == (15, [f"every estimate is {factor} times the truth"])


def test_a_plain_run_tells_a_textbook_estimator_that_it_is_only_stricter(out):
    windows_result(out, 1, textbook(Random(1), 4, 4))
    task = replace(TASKS["task2"], checks=TASKS["task2"].checks[-1:])
    result = judge(Run(task, out, exact=True))
    assert "grade` accepts this" in result.detail and "groups" not in result.detail


@pytest.mark.parametrize(
    "how, checks, said",
    [
        ({"edit": lambda text: text.replace("Ground", " Gound") + "2023-11-1"}, [], "5 rows"),
        ({"edit": lambda text: text.replace("\n", "\r\n")}, [], "5 rows"),
        ({"edit": str.strip}, [], "5 rows"),
        *(({"estimate": lambda _, n=n: n}, ["estimate"], "hint") for n in (4, 100, 400)),
        ({"estimate": lambda cities: 20 * len(cities)}, ["estimate"], "20 times"),
        ({"estimate": lambda cities: len(cities) / 10}, ["estimate"], "0.1 times"),
        *(({"window": seconds}, ["ground truth"], "were sent") for seconds in (10, 20, 600)),
        (
            {"edit": lambda text: "".join(text.splitlines(True)[:2])},
            ["timing", "ground truth", "estimate"],
            "1 rows",
        ),
        ({"edit": lambda text: text.replace("n\n", "n\n2023-11-14 00:00:00,0,1\n")}, [], "5 rows"),
        ({"every": 19}, ["timing"], "rows are late"),
        ({"every": 19, "scale": 3}, [], "10 s apart"),
        ({"edit": lambda text: "a,b,c" + text[28:]}, ["format"], "`a,b,c`"),
        ({"edit": lambda text: text.replace("2023-", "")}, ["format"], "is not like"),
        *(
            ({"edit": partial(re.sub, r"(.{19}),(\d+),(.*)", row)}, ["format"], "the likes of")
            for row in [r"\1,\2,\3,1.10", r"\1\t\2\t\3", r"\1 \2 \3", r"('\1', \2, \3)"]
        ),
        ({"edit": lambda text: text.replace("n\n", "n\nstarted\n")}, ["format"], "`started`"),
    ],
)
def test_each_fault_of_a_window_costs_its_own_check(out, how, checks, said):
    result = windows_result(out, 3, **{"estimate": near, **how})
    assert failed(result) == checks and said in result.detail


def test_invented_rows_earn_nothing(out):
    assert windows_result(out, 1, near, edit=partial(re.sub, r",\d+,.*", ",100,120")).score == 0


def test_rows_that_come_too_often(out):
    assert "rows come too often" in windows_result(out, 1, near, every=5).detail


def test_a_fair_sample_passes_even_with_a_hundred_times_the_false_alarms(out):
    loose = {"seconds_late": 15, "false_alarms": 0.01}
    results = [blocks_result(out, seed, thresholds=loose) for seed in range(100)]
    assert sum(result.score == 15 for result in results) >= 99


@pytest.mark.parametrize("kind", [KeepsTheLast, KeepsTheFirst, AlwaysReplaces])
def test_an_unfair_sample_loses_the_sampling_marks(out, kind):
    for seed in range(10):
        result = blocks_result(out, seed, kind)
        assert failed(result) == ["sampling"] and "a fair sample has about" in result.detail


def swapped(text):
    return re.sub(r"(beginning: 200\n)(.*\n)(.*\n)", r"\1\3\2", text)


@pytest.mark.parametrize(
    "edit, checks, said",
    [
        (lambda text: text.replace(" : ", ":").replace(": ", "  :  ") + "The num", [], "blocks"),
        (lambda text: text.replace("\n\n", "\n"), [], "blocks"),
        (lambda text: text[: text.index("beginning: 51\n")], ["blocks", "sampling"], "late: 50"),
        (lambda text: text.partition("\n\n")[2], ["blocks"], "says 2"),
        (lambda text: "Started\n" + text.replace("The n", "N"), ["blocks"], "`Started`"),
        (swapped, ["order"], "not ranked"),
        (lambda text: text.replace(": 7\n", ": 7\nzz : 9\n", 1), ["top tags"], "zz"),
        (lambda text: re.sub(r"(: 201\n.*\n)(.+\n)*", r"\1", text), ["top tags"], "leaves out"),
    ],
)
def test_each_fault_of_a_block_costs_its_own_check(out, edit, checks, said):
    result = blocks_result(out, 1, edit=edit)
    assert failed(result) == checks and said in result.detail


@pytest.mark.parametrize("old, new", [("beginning", "begining"), (" : ", ", ")])
def test_a_slip_in_a_blocks_format_costs_little_and_is_reported_once(out, old, new):
    result = blocks_result(out, 1, edit=lambda text: text.replace(old, new))
    assert (result.score, failed(result), result.may_be_load) == (14.4, ["blocks"], False)


def test_invented_tags_earn_nothing(out):
    assert blocks_result(out, 1, edit=partial(re.sub, r"(\w+) : ", r"x\1x : ")).score == 0


def test_a_slow_script_is_judged_on_what_it_has_written_while_it_still_writes(out):
    def slow(text):
        return text[: text.index("beginning: 221\n")]

    assert blocks_result(out, 1, edit=slow, quiet=1).score == 15
    assert failed(blocks_result(out, 1, KeepsTheLast, slow, quiet=1)) == ["sampling"]
    assert failed(blocks_result(out, 1, edit=slow, quiet=40)) == ["blocks", "sampling"]
