"""A parser gives a value or its own exception for any record, so no bug passes for bad data."""

import csv
import io
import json
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import task1
import task2
import task3
import tweet_analysis
import wine_analysis
from tests.support import CASES, DATA, PATIENCE, json_lines, tweet
from tools.paths import ROOT
from tools.spark.processes import Job, spark_submit
from tools.stream_server import StreamServer

SAMPLES = ["post_names", "snscrape_edits", "mastodon", "edited", "statuses", "x_archive_jq"]
RECORDS = [
    json.loads(line)
    for path in [*(CASES / f"{name}.jsonl" for name in SAMPLES), DATA / "yelp/first.json"]
    for line in path.read_text().splitlines()[:2]
] + [tweet(1, "a", retweeted_status=tweet(2, extended_tweet=tweet(2, "b")))]
ODD_VALUES = [None, True, 0, -1, 1.5, 10**30, "", "x", "²", "\ufffd", [], [0], [[1]], {}, {"a": 1}]
KEYS = "city data text id entities hashtags user author_id includes users tags account".split()
ANY_JSON = st.recursive(
    st.sampled_from(ODD_VALUES) | st.text(max_size=5) | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=12,
)


def with_one_change(value):
    """Yield copies of a JSON value, each with one part replaced or removed."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key in value:
            yield {name: part for name, part in value.items() if name != key}
            yield from (value | {key: changed} for changed in with_one_change(value[key]))
    elif isinstance(value, list) and value:
        yield from ([changed, *value[1:]] for changed in with_one_change(value[0]))


def parse_with_each_script(line):
    with suppress(task1.BadInput):
        assert isinstance(task1.parse_city(line, "in"), str | None)
    with suppress(task2.BadRecord):
        assert isinstance(task2.parse_city(line), str | None)
    assert all(isinstance(tag, str) for tags in task3.parse_lines([line])[0] for tag in tags)
    for found in tweet_analysis.read_json(line, partial(tweet_analysis.parse_tweet, 3600, {})):
        assert isinstance(found, tweet_analysis.Tweet | tweet_analysis.BadRecord)


@settings(max_examples=500)
@given(ANY_JSON)
def test_any_json(value):
    parse_with_each_script(json.dumps(value, ensure_ascii=False))


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: min(record))
def test_real_records_with_one_field_changed_or_removed(record):
    for changed in with_one_change(record):
        parse_with_each_script(json.dumps(changed, ensure_ascii=False))


@pytest.mark.parametrize(
    "line", ["[" * 100_000, "9" * 5000, '{"id": "%s"}' % ("9" * 5000)], ids=len
)
def test_json_past_pythons_limits(line):
    parse_with_each_script(line)


@settings(max_examples=500)
@given(
    st.sampled_from([0, 5, 9, 10, 11, 12, 13]),
    st.text("0129.,-+/: TEZPM$\\N²", max_size=12)
    | st.from_regex(wine_analysis.DATE_TIME, fullmatch=True),
)
def test_a_purchase_with_any_text_in_one_cell(column, text):
    [row] = csv.reader((CASES / "one_purchase.csv").read_text().splitlines()[-1:])
    row[column] = text
    csv.writer(file := io.StringIO()).writerow(row)
    with suppress(wine_analysis.BadInput):
        [(_, sale)] = wine_analysis.read_file(file.getvalue().splitlines(), "in", None, id)
        assert sale.quantity > 0


@pytest.mark.stack
@pytest.mark.parametrize(
    "script, call, arguments",
    [
        ("task1.py", "line.lstrip(", "in in out"),
        ("task2.py", "line.lstrip(", "PORT out --batch 1"),
        ("task3.py", "unicodedata.normalize(", "PORT out"),
        ("common_words.py", "text.split(", "in in empty out"),
        ("ngram_tasks.py", "text.split(", "wordcount in out"),
        ("wine_analysis.py", "price.strip(", "wine out --skip-bad-rows"),
        ("tweet_analysis.py", "tag.lower(", "in out"),
    ],
)
def test_a_typo_in_a_parser_shows_its_file_and_line(save, tmp_path, script, call, arguments):
    source = (ROOT / script).read_text()
    number = source[: source.rindex(call)].count("\n") + 1
    save("buggy.py", call.replace("(", "x(").join(source.rsplit(call, 1)))
    record = save("in", json_lines(tweet(1, "tea", city="Tempe"))).read_bytes().strip()
    save("empty", "")
    save("wine", (CASES / "one_purchase.csv").read_bytes())
    with StreamServer([record], 0, 100) as server:
        words = [server.port if word == "PORT" else word for word in arguments.split()]
        with Job([spark_submit(), "buggy.py", *words], tmp_path / "log", tmp_path) as job:
            assert job.wait(PATIENCE) == 1
    assert f'buggy.py", line {number}, in ' in job.output() and "AttributeError" in job.output()
    assert not (tmp_path / "out").exists()
