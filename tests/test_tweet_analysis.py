import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tweet_analysis
from tests.support import DATA, finished, json_lines, lines_of, lone_copy, tweet
from tools.grading import oracles

DAYS = [
    "Tue Dec 30 12:00:00 +0000 2014",
    "Wed Dec 31 23:59:59 +0000 2014",
    "Thu Jan 01 00:00:00 +0000 2015",
    "Sat Jan 03 00:00:00 +0000 2015",
]


def outputs(folder):
    return {path.name: lines_of(path) for path in folder.iterdir()}


@pytest.fixture
def result(call, save, tmp_path):
    def run(content, *options, **settings):
        source = save("in", json_lines(*content) if isinstance(content, list) else content)
        call(tweet_analysis, source, tmp_path / "out", *options, **settings)
        return outputs(tmp_path / "out")

    return run


def test_a_small_archive_worked_by_hand(result, capfd):
    renamed = tweet(10, "b", "B") | {"user": {"id": 1, "screen_name": "later"}}
    files = result(
        [tweet(9, "A"), renamed, tweet(9, "A", "c"), tweet(9), tweet(11, user=2)], "--top", 2
    )
    assert files == {
        "tweet_hashtags.tsv": ["9\ta\tc", "10\tb\tb"],
        "hashtags.tsv": ["b\t2", "a\t1", "c\t1"],
        "top_hashtags.tsv": ["b\t2", "a\t1"],
        "top_users.tsv": ["1\tlater\t2", "2\tu2\t1"],
        "top_by_window.tsv": ["2014-11-20\tb\t2", "2014-11-20\ta\t1"],
        "trending.tsv": [],
    }
    assert "try --window hour" in capfd.readouterr().err


def test_a_trend_is_a_rise_in_authors_also_across_new_year(result):
    uses = [
        (0, "first", range(9)),
        (1, "rise", range(2)),
        (2, "rise", range(7)),
        (1, "flat", range(6)),
        (2, "flat", range(6)),
        (2, "few", range(4)),
        (2, "spam", [1] * 9),
        (3, "gap", range(9)),
    ]
    tweets = [
        tweet(0, tag, user=user, when=DAYS[day]) for day, tag, users in uses for user in users
    ]
    tweets += [tweet(0, user=u, when=DAYS[2], retweeted_status=tweet(0, "few")) for u in range(9)]
    assert result([t | {"id": i + 1} for i, t in enumerate(tweets)])["trending.tsv"] == [
        "2014-12-31\tflat\t6\t0\t25.00",
        "2015-01-01\trise\t7\t2\t12.50",
    ]


@pytest.mark.parametrize(
    "when",
    [
        "Thu Nov 20 04:15:00 -0500 2014",
        "2014-11-20T09:59:59.999Z",
        "2014-11-20T14:45:00+05:30",
        "2014-11-20 09:15:00",
    ],
)
def test_windows_are_in_utc(result, when):
    files = result([tweet(1, "a", when=when)], "--window", "hour")
    assert files["top_by_window.tsv"] == ["2014-11-20T09\ta\t1"]


def test_a_real_captures_flaws(result, capfd):
    big = 2**53 + 1
    lines = json_lines(
        {"delete": {}},
        {"limit": {}},
        tweet(float(big), "a", id_str=str(big)),
        tweet(big - 1, "a"),
        {"id": 3, "text": "\ud83d #a"},
        {"data": {"id": "4", "text": "", "author_id": "8"}},
        tweet(5) | {"user": {"id": 9, "screen_name": "=cmd"}},
        tweet(1.5e18, "lost"),
    )
    files = result(lines.replace("\n", "\r\r\n").encode() + b'{"id": 6, "text": "\xe6\x97')
    assert files["tweet_hashtags.tsv"] == ["3\ta", f"{big - 1}\ta", f"{big}\ta"]
    assert files["top_users.tsv"] == ["1\tu1\t2", "8\t\t1", "9\t\t1"]
    assert files["top_by_window.tsv"] == ["2014-11-20\ta\t2"]
    said = capfd.readouterr().err
    assert "tweets: 5; unreadable lines skipped: 2" in said and "created_at: 2" in said


def test_bad_bytes_outside_tags_change_nothing(result):
    assert result(b'{"id": 1, "text": "caf\xe9 #a"}')["hashtags.tsv"] == ["a\t1"]


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "no tweet"),
        ('{"city": "A"}', "no tweet"),
        (json.dumps(tweet(1), indent=1), "JSON Lines"),
        (f"[\n{json.dumps(tweet(1))},\n{json.dumps(tweet(2))}\n]", "JSON Lines"),
        (b'{"id": 1, "text": "#caf\xe9"}', "not UTF-8"),
        (json_lines(tweet(1)).encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_inputs(refusal, save, tmp_path, content, cause):
    line = refusal(tweet_analysis, save("bad", content), tmp_path / "out")
    assert "/bad: " in line and cause in line and outputs(tmp_path / "out") == {}


@settings(max_examples=6)
@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from("aAb"), max_size=3),
            st.integers(1, 9),
            st.sampled_from(DAYS[1:3]),
        ),
        min_size=30,
        max_size=60,
    ),
    st.integers(1, 5),
)
def test_any_partitions_agree_with_the_oracle(result, tmp_path, facts, parts):
    tweets = [
        tweet(i + 1, *tags, user=user, when=when) for i, (tags, user, when) in enumerate(facts)
    ]
    text = json_lines(*tweets, *tweets[:5])
    assert result(text, span=len(text) / parts) == oracles.tweets(tmp_path / "in")


def test_a_lone_copy_finds_the_planted_trend(tmp_path):
    finished(lone_copy(tmp_path, "tweet_analysis.py", DATA / "tweets.jsonl", tmp_path / "out"))
    files = outputs(tmp_path / "out")
    assert files == oracles.tweets(DATA / "tweets.jsonl")
    best = max(files["trending.tsv"], key=lambda line: float(line.split("\t")[-1]))
    assert best.startswith("2024-04-08\tsolareclipse\t")
