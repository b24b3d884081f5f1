"""Each mistake that students make, planted in an example, loses marks. SEEDS=20 tries more."""

import os
import random
import runpy
import sys
from functools import cache
from itertools import islice

import pytest

from tests import list_spark
from tests.simulation import EVENTS, START, TASKS, failed
from tools.generate import write
from tools.grading.marking.verdicts import judge
from tools.grading.task import CheckFailed, Run
from tools.paths import ROOT

SEEDS = range(int(os.environ.get("SEEDS", 2)))
WORDS = "lines.flatMap(str.split)"
SPACES, FOLDED = 'lines.flatMap(lambda x: x.split(" "))', f"{WORDS}.map(str.lower)"
BARE = f'{WORDS}.map(lambda word: word.strip(".,;"))'
EACH_LINE = "    for line in lines:\n", "    for line in lines:\n        last.clear()\n"
CSV = "lines.mapPartitions(csv.reader)"
TAGS = '[hashtag["text"].lower() for hashtag in tweet["entities"]["hashtags"]]'
# For each task: the mistake, then the example's text and its replacement, and what feedback says.
MISTAKES = {
    "task1": {
        "folded case": ("city.encode", "city.lower().encode", "only in case"),
        "any bit": ("all(bits", "any(bits", "all of which must agree"),
        "too few bits": ("10_000, 7", "3000, 7", "10 bits for each city"),
        "one hash function": ("10_000, 7", "10_000, 1", "7 hash functions"),
        "a power of two": ("% PRIME % BITS", "% 8192", "sees only a name's ending"),
        "no % p": ("% PRIME % BITS", "% 8191", "all collide together"),
        "new hashes each time": ("x + b)", "x + rng.randrange(99))", "do not tell"),
        "each city once": ("second).map(city_of)", "second).map(city_of).distinct()", "94000 rows"),
    },
    "task2": {
        "no window": ("cities.window(30, 10)", "cities.window(10, 10)", "were sent"),
        "a window that only grows": ("window(30, 10)", "window(600, 10)", "were sent"),
        "a row for each batch": ("window(30, 10)", "window(30, 5)", "too often"),
        "repeats in the truth": ("len(set(cities))", "len(cities)", "were sent"),
        "R for 2^R": ("2 ** max(zeros)", "max(zeros)", "2^R, not R"),
        "R never starts again": (
            "    return statistics.median(",
            "    estimates = rng.most = [*map(max, estimates, getattr(rng, 'most', estimates))]\n"
            "    return statistics.median(",
            "does not follow the truth",
        ),
    },
    "task3": {
        "three tags, not three frequencies": ("-pair[1])", "-pair[1])[:3]", "three highest"),
        "always replaces": ("SIZE / self.seen", "1", "a fair sample has"),
        "never replaces": ("SIZE / self.seen", "0", "a fair sample has"),
        "tweets without tags": ("len(tags) > 0", "True", "tweets had tags"),
        "only the first tag": ("for tag in tags:", "for tag in tags[:1]:", "block 1: expected"),
        "ties in no order": ("sorted(counts.items())", "counts.items()", "not ranked"),
    },
    "common_words": {
        'split(" ")': (WORDS, SPACES, "an empty word"),
        "folded case": (WORDS, FOLDED, "no capitals"),
        "no punctuation": (WORDS, BARE, "no punctuation"),
        "only the first text": ("word_counts(second)", "word_counts(first)", "the smaller of"),
        "the second count": ("mapValues(min)", "mapValues(lambda both: both[1])", "the smaller of"),
        "parts of stop words": (
            "set(stop.flatMap(str.split).collect())",
            "str(stop.collect())",
            "here",
        ),
        "stop words in any case": ("pair[0] not in", "pair[0].lower() not in", "for stop words"),
        "stop words stay": ("pair[0] not in stop_words", "True", "a stop word is listed"),
        "the sum of the counts": ("mapValues(min)", "mapValues(sum)", "the smaller of"),
    },
    "wordcount": {
        'split(" ")': (WORDS, SPACES, "an empty word"),
        "no tabs": (WORDS, SPACES + ".filter(bool)", "tabs"),
        "folded case": (WORDS, FOLDED, "no capitals"),
        "no punctuation": (WORDS, BARE, "no punctuation"),
    },
    "lengths": {
        'split(" ")': ("line.split())", 'line.split(" "))', "a length of 0"),
        "bytes": ("len(word)", "len(word.encode())", "characters, not bytes"),
        "no punctuation": ("len(word)", 'len(word.strip(".,;"))', "punctuation counts"),
    },
    "count": {
        "stops at a line's end": (*EACH_LINE, "end of a line"),
        "folded case": ("append(word[0])", "append(word[0].lower())", "no capitals"),
        "any initial": ("word[0] not in ascii_letters", "False", "is no letter"),
        "reaches across a non-letter": ("last.clear()", "last.pop()", "reach across"),
    },
    "rf": {
        "stops at a line's end": (*EACH_LINE, "as for count"),
        "no THETA": (">= theta", ">= 0", "at least THETA"),
        "a share of all": ("totals[ngram[0]]", "sum(totals.values())", "same first initial"),
    },
    "wine_bottles": {"rows, not bottles": ("variety, int(quantity)", "variety, 1", "too low")},
    "wine_dollars": {
        "no quantity": (" * int(quantity)", "", "too low"),
        "split at commas": (CSV, 'lines.map(lambda line: line.split(","))', "ValueError"),
    },
    "wine_winery_bottles": {
        "case matters": ("winery.lower()", "winery", "listed twice"),
        "split at commas, from the end": (
            CSV,
            "lines.map(lambda x: x.split(',')).map(lambda x: x[:1] + [1] * 8 + x[-5:])",
            "cut at a comma",
        ),
    },
    "wine_variety_bottles": {"all varieties": ("if variety:", "if False:", "other varieties")},
    "wine_together": {
        "by user alone": ("(user, time)", "user", "one user and one date-time"),
        "by time alone": ("(user, time)", "time", "one user and one date-time"),
        "its own partner": (
            "permutations(wines, 2)",
            "[(a, b) for a in wines for b in wines]",
            "own",
        ),
        "one of the ties": ("(best or", "(best[:1] or", "every partner"),
        "no None": ("sorted(partners)]", "sorted(partners) if partners[wine]]", "None and 0"),
        "ties as text": ("sorted(other for", "sorted(str(other) for", "9 before 10"),
    },
    "tweet_analysis": {
        "case matters": ('"text"].lower()', '"text"]', "in lower case before"),
        "split text": (
            TAGS,
            '[w[1:].lower() for w in tweet["text"].split() if w[0] == "#"]',
            "not from the text",
        ),
        "only the first tag": (TAGS, TAGS + "[:1]", "second tag"),
        "users with tags only": ("count(tweets.map", "count(tagged.map", "with or without tags"),
        "the account's day": (
            '(tweet["created_at"]',
            '(tweet["user"]["created_at"]',
            "own created_at",
        ),
        "lowest first": ("tags[:TOP]", "tags[:TOP][::-1]", "descending"),
    },
}


@pytest.fixture(scope="module")
def input_file(tmp_path_factory):
    @cache
    def make(source, seed):
        return write(tmp_path_factory.mktemp("input") / "file", islice(source.lines(seed), 10**5))

    return make


@pytest.fixture
def graded(input_file, tmp_path_factory, monkeypatch):
    """Grade an example, with one text replaced, on a seed's inputs."""
    for name in "pyspark", "pyspark.streaming":
        monkeypatch.setitem(sys.modules, name, list_spark)

    def run(name, seed, old="", new=""):
        task, folder = TASKS[name], tmp_path_factory.mktemp("run")
        source = (ROOT / "examples" / task.script).read_text()
        assert old in source
        (script := folder / task.script).write_text(source.replace(old, new))
        inputs = {key: input_file(one, seed) for key, one in task.inputs.items()}
        run = Run(task, folder / task.output, inputs, events=EVENTS, seconds=55, quiet_seconds=1)
        if task.stream:
            pace = task.stream.milliseconds / 1000
            lines = inputs["stream"].read_bytes().splitlines()[: round(55 / pace)]
            run.sent = [(START + i * pace, line) for i, line in enumerate(lines)]
            list_spark.StreamingContext.sent, list_spark.StreamingContext.phase = run.sent, seed
        words = task.arguments_with({"port": 9, "output": run.output, **inputs})
        monkeypatch.setattr(sys, "argv", [str(script), *words])

        def start():
            random.seed(seed)
            try:
                runpy.run_path(str(script), run_name="__main__")
            except ValueError as error:
                raise CheckFailed(repr(error)) from error

        return judge(run, start)

    return run


@pytest.mark.xdist_group("mistakes")
@pytest.mark.parametrize("name", TASKS)
def test_the_examples_get_full_marks_and_no_flag(graded, name):
    for seed in SEEDS:
        result = graded(name, seed)
        assert (result.score, result.flags) == (TASKS[name].points, []), result.detail


@pytest.mark.xdist_group("mistakes")
@pytest.mark.parametrize("name, mistake", [(name, m) for name in MISTAKES for m in MISTAKES[name]])
def test_a_mistake_loses_marks_and_is_told_why(graded, name, mistake):
    old, new, said = MISTAKES[name][mistake]
    for seed in SEEDS:
        result = graded(name, seed, old, new)
        assert result.score < TASKS[name].points and said in result.detail, (seed, result.detail)


@pytest.mark.xdist_group("mistakes")
def test_a_power_of_two_gets_its_rate_and_keeps_the_other_marks(graded):
    result = graded("task1", 1, "% PRIME % BITS", "% 8192")
    assert (result.score, failed(result)) == (8, ["false positives"])
    assert "% of unseen cities get 1" in result.detail


@pytest.mark.xdist_group("mistakes")
@pytest.mark.parametrize(
    "name, old, new",
    [
        ("common_words", WORDS, SPACES + ".filter(bool)"),
        ("rf", "%.8f", "%.4f"),
        ("wine_dollars", "float(cells[5])", "int(cells[5])"),
        ("wine_wineries", "winery.lower()", "winery.upper()"),
        ("wine_variety_dollars", "== variety", '== "Malbec"'),
        ("wine_together", ".map(set)", ""),
        ("tweet_analysis", "len(tweet[TAGS]) > 0", "True"),
        ("tweet_analysis", ".isoformat()", '.strftime("%b %d ")'),
    ],
)
def test_another_reading_of_the_handout_loses_nothing(graded, name, old, new):
    assert graded(name, 1, old, new).score == TASKS[name].points
