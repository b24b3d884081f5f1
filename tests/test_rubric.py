"""A course's rubric."""

import pytest

from tests.simulation import EVENTS, failed
from tests.support import DATA, SMALL_YELP, STORED
from tools.grading import bundle, grade
from tools.grading.assignments import common_words, ngrams
from tools.grading.marking import feedback
from tools.grading.marking.verdicts import Mark, Result, judge
from tools.grading.rubric import BadRubric, read_rubric, warn_of_weak_inputs
from tools.grading.task import Run
from tools.paths import ROOT


@pytest.mark.parametrize("path", [ROOT / "docs/rubric.toml", *STORED.glob("rubric*.toml")])
def test_the_example_rubric_has_the_handouts_points_and_states_our_defaults(path):
    tasks = read_rubric(path).tasks
    assert {task.name: task.points for task in tasks} == {"task1": 4.5, "task2": 4.5, "task3": 3.5}
    for task, default in zip(tasks, read_rubric(None).tasks, strict=False):
        assert (task.thresholds, task.time_limit) == (default.thresholds, default.time_limit)
        assert task.checks == default.checks


def test_the_default_rows_and_points():
    rubric = read_rubric(None)
    totals = "bottles", "dollars", "winery_bottles"
    assert [(task.name, task.points) for task in rubric.tasks[:18]] == [
        *((f"task{i}", 15) for i in (1, 2, 3)),
        ("common_words", 10),
        *((name, 5) for name in ("wordcount", "lengths", "count", "rf")),
        *((f"wine_{name}", 1) for name in totals),
        ("wine_wineries", 5),
        *((f"wine_variety_{name}", 1) for name in (*totals, "wineries")),
        ("wine_together", 5),
        ("tweet_analysis", 10),
    ]
    assert bundle.minutes_for(rubric) < 40


@pytest.mark.parametrize(
    "rubric, only, counts",
    [
        ("format = 1", [], False),
        ("format = 1", ["--only", "wine_analysis.py"], False),
        ("format = 1", ["--only", "wine_analysis"], True),
        ("tasks.wine_analysis = {}", [], True),
    ],
)
def test_our_own_form_of_wine_counts_only_where_it_is_named(save, typed, rubric, only, counts):
    typed(grade, "--rubric", save("rubric.toml", rubric), *only)
    assert ("wine_analysis" in [task.name for task in grade.parse_args().tasks]) == counts


def test_a_rubric_as_notepad_saves_it(save):
    text = "\ufeffdetails = false\r\n[tasks.rf]\r\npoints = 2\r\ninputs.text = 'a b/t.txt'\r\n"
    book = save("course/a b/t.txt", "words")
    [task] = read_rubric(save("course/rubric.toml", text)).tasks
    assert (task.points, task.details, task.files) == (2, False, {"text": book})


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "empty"),
        ("format = 2", "reads 1"),
        ("[tasks.task9]", "no 'task9'"),
        ("tasks.task1.point = 1", "no 'point'"),
        ("tasks.task1.points = '4.5'", "should be a number"),
        ("tasks.task1.points = 4,5", "not TOML"),
        ("tasks.task1.time_limit = 0", "above 0"),
        ("tasks.task1.thresholds.false_positives = 5", "a share"),
        ("tasks.task1.inputs.first = 'rubric.toml'", "needs all of first, second"),
        ("tasks.rf.inputs.text = 'gone.txt'", "gone.txt is missing"),
        ("tasks.rf.weights.'every line' = 0", "all 0"),
        ("tasks.rf.script = '../a.py'", "a name such as"),
        ("tasks.rf.arguments = 'rf {input} {output}'", "text with {output}, {text}"),
        ("tasks.rf.arguments = 'rf {text} {output} 0.05 2'", "a whole number"),
        ("tasks.lengths.arguments = '{text} {output} 2'", "know no number"),
        ("visibility = 'later'", "after_due_date"),
        ("format = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_in_a_rubric_is_named(save, text, cause):
    with pytest.raises(BadRubric, match=f"rubric.toml: .*{cause}"):
        read_rubric(save("rubric.toml", text))


def test_students_see_only_what_the_rubric_shows(save, tmp_path):
    text = "tasks.task1.details = false\ntasks.task2.visibility = 'after_due_date'"
    marks = [Mark("a check", False, 1, 15, "the answer is 42")]
    tasks = read_rubric(save("rubric.toml", text)).tasks
    results = [Result(task, tmp_path, marks, ["suspect"]) for task in tasks]
    assert feedback.feedback(results, 7) == (
        "task1: 1/15\nPART\n\ntask2: graded, and not shown here\n\n"
        "For the course staff to review: task1, task2\n\nseed: 7\n"
    )
    shown = feedback.gradescope(results, 7)["tests"]
    assert [test["visibility"] for test in shown] == ["visible", "after_due_date"]
    assert ["42" in test["output"] for test in shown] == [False, True]


def marks_of(task, save, lines):
    inputs = {name: DATA / one.sample for name, one in task.inputs.items()}
    output = save("out/part-r-00000", "".join(line + "\n" for line in lines)).parent
    return judge(Run(task, output, inputs, events=EVENTS))


def test_a_course_may_ask_for_another_script_and_other_numbers(save):
    text = """[tasks]
common_words.script = "TopkCommonWords.py"
common_words.arguments = "{stopwords} {first} {second} {output} 5"
count.arguments = "count {text} {output} 3"
"""
    top, count = read_rubric(save("rubric.toml", text)).tasks
    places = {"first": "a", "second": "b", "stopwords": "c", "output": "d e"}
    assert (top.script, top.arguments_with(places)) == ("TopkCommonWords.py", [*"cab", "d e", "5"])
    texts = [DATA / one.sample for one in top.inputs.values()]
    assert marks_of(top, save, common_words.oracle(*texts)[:5]).score == 10
    assert marks_of(count, save, ngrams.oracle("count", texts[:1], 3)).score == 5
    assert marks_of(count, save, ngrams.oracle("count", texts[:1], 2)).score == 0


def test_a_check_of_weight_0_costs_nothing(save):
    [task] = read_rubric(save("rubric.toml", "tasks.common_words.weights.order = 0")).tasks
    lines = common_words.oracle(*(DATA / one.sample for one in task.inputs.values()))
    result = marks_of(task, save, lines[19::-1])
    assert (result.score, failed(result)) == (10, [])


def test_weak_inputs_are_named_before_grading(save, capsys):
    text = f"[tasks]\ntask1.inputs = {SMALL_YELP}\ntask2.inputs.stream = 'few'"
    save("few", '{"city": "Tempe"}')
    warn_of_weak_inputs(read_rubric(save("rubric.toml", text)).tasks)
    one, two = capsys.readouterr().err.splitlines()
    assert "unseen cities are too few to judge a limit of 5.00%" in one and "task2" in two
