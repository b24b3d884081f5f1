import json

import pytest

import task3
from tests.support import CASES, blocks_of, finished, lone_copy, text_of, tweet
from tools.measuring import accuracy
from tools.stream_server import StreamServer

HEADING = "The number of tweets with tags from the beginning: "
TAGGED = {"entities": {"hashtags": [{"tag": "Full"}]}}
CUT = {"id": "1", "text": "#Fu…", "entities": {"hashtags": [{"tag": "Fu"}]}}
RETWEET = CUT | {"referenced_tweets": [{"type": "retweeted", "id": "2"}]}


def test_blocks_hold_the_three_highest_frequencies_ranked():
    tags = "KILL BLACK Join concert Shazam once".split()
    first = [tag for tag, count in zip(tags, [4, 4, 3, 2, 2, 1], strict=True) for _ in range(count)]
    assert list(blocks_of([[], ["a"], [], first], 0)) == [
        f"{HEADING}1\na : 1\n\n",
        f"{HEADING}2\nBLACK : 4\nKILL : 4\nJoin : 3\nShazam : 2\nconcert : 2\n\n",
    ]


def test_the_reservoir_holds_100_tags_and_follows_its_seed():
    tweets = [[str(i), str(-i)] for i in range(1, 200)]
    blocks = list(blocks_of(tweets, 7))
    assert [block.count(" : 1") for block in blocks] == [min(2 * i, 100) for i in range(1, 200)]
    assert blocks == list(blocks_of(tweets, 7)) != list(blocks_of(tweets, 8))


def test_every_position_is_equally_likely_and_the_test_can_tell():
    assert accuracy.uniformity(task3.Reservoir, 300, 1000, 1)[1] > 0.01
    assert accuracy.uniformity(accuracy.AlwaysReplaces, 300, 1000, 1)[1] < 1e-9


@pytest.mark.parametrize(
    "message, tags",
    [
        (tweet(1, "A", "a", "A"), [["A", "a", "A"]]),
        (tweet(1, "Fu", extended_tweet=TAGGED), [["Full"]]),
        (tweet(1, "Fu", retweeted_status=tweet(2, extended_tweet=TAGGED)), [["Full"]]),
        (tweet(1, quoted_status=TAGGED), [[]]),
        ({"data": CUT | {"note_tweet": TAGGED}}, [["Full"]]),
        ({"data": CUT | {"note_post": {"text": "#Full"}}}, [["Full"]]),
        (
            {"data": RETWEET, "includes": {"tweets": [{"id": "2", "note_tweet": TAGGED}]}},
            [["Full"]],
        ),
        (
            {"data": [RETWEET, CUT], "includes": {"tweets": [{"id": "3"} | TAGGED]}},
            [["Fu"], ["Fu"]],
        ),
        (CUT | {"referenced_tweets": [{"type": "retweeted", "id": "2"} | TAGGED]}, [["Full"]]),
        (CUT | {"referenced_tweets": [{"type": "quoted", "id": "2"} | TAGGED]}, [["Fu"]]),
        ({"text": "#ignored", "entities": {}}, [[]]),
        (
            {"text": "#a_1, (#हिन्दी) b#no #12 #1st #x#y http://a/#no #️⃣ &#x27;#N/#K \ud83d #é…"},
            [["a_1", "हिन्दी", "1st", "N", "K", "é"]],
        ),
        (
            tweet(1, "a b", "a\nb", "\x1b[2J", "=1", "+1", "-1", "@a", "\ud83d", "", "ok_"),
            [["ok_"]],
        ),
        ({"delete": {"status": {"id": 1}}}, []),
        ({"limit": {"track": 5}}, []),
    ],
)
def test_where_tags_come_from(message, tags):
    assert task3.parse_lines([json.dumps(message), ""]) == (tags, [])


@pytest.mark.parametrize(
    "line",
    [
        '{"id": 1, "city": "A"}',
        '{"text": "cu',
        "[1]",
        '{"data": 5}',
        '{"entities": {"hashtags": [5]}}',
        '{"text": 5}',
        '{"text": "#caf\ufffd"}',
        '{"data": [{"id": "7", "name": "Seven", "username": "user7"}]}',
        '{"entities": {"hashtags": [{"text": 5}]}}',
    ],
)
def test_lines_that_are_not_tweets(line):
    assert task3.parse_lines([line]) == ([], [line])


def test_the_default_source_is_the_socket_unless_the_environment_says(monkeypatch, typed):
    typed(task3, 9, "out")
    monkeypatch.setenv("X_BEARER_TOKEN", "set-but-not-asked-for")
    monkeypatch.delenv("TASK3_SOURCE", raising=False)
    assert task3.parse_args().source == "socket"
    monkeypatch.setenv("TASK3_SOURCE", "x")
    assert task3.parse_args().source == "x"


def test_a_lone_copy_keeps_order_and_japanese_in_an_ascii_locale(save, tmp_path):
    tweets = [[f"日本{i % 7}", f"t{i}"] for i in range(150)]
    lines = [json.dumps(tweet(1, *tags), ensure_ascii=False).encode() for tags in tweets]
    out = save("out", "an earlier run\n" * 9999)
    with StreamServer(lines, 0, 20, in_order=True) as server:
        output = finished(
            lone_copy(
                tmp_path,
                "task3.py",
                server.port,
                out,
                "--seed",
                3,
                "--max-tweets",
                140,
                options=["--master", "local"],
                env={"LC_ALL": "C", "PYTHONUTF8": "0"},
            )
        )
    blocks = text_of(out).split("\n\n")
    assert blocks[1] == f"{HEADING}2\nt0 : 1\nt1 : 1\n日本0 : 1\n日本1 : 1"
    assert blocks[49].startswith(f"{HEADING}50\n日本0 : 8\n日本1 : 7\n") and "t49 : 1" in blocks[49]
    assert len(blocks) == 141 and text_of(out) in output
    assert text_of(out) == "".join(blocks_of(tweets[:140], 3))  # batches do not change the sample


@pytest.mark.parametrize(
    "text, tags",
    [
        ("\u2600\ufe0f#sun \u2600\ufe0e#rise \U0001f44d\U0001f3fd#yes", ["sun", "rise", "yes"]),
        (
            "雨！＃傘、#ロ〜マ #ロ～マ #人〃 #ア・イ 雨#傘",
            ["傘", "ロ〜マ", "ロ～マ", "人〃", "ア・イ"],
        ),
        ("#בית־ספר #צה״ל #ג׳ז #ཀ་ཁ་ #ක්\u200dය", ["בית־ספר", "צה״ל", "ג׳ז", "ཀ་ཁ་", "ක්\u200dය"]),
        ("#_ #4_2 #· #०१ # a #a＃b", []),
        ("#https://example.com example.org/#top www.example.org/a/?b#c", []),
        ("#node.js/react https://example.com/café/#menu", ["node"]),
        ("https://example.com/a、#雨", ["雨"]),
        ("#\U00020000 #a\U000104a1", ["\U00020000", "a\U000104a1"]),
    ],
)
def test_tags_in_plain_text_follow_twitters_rule(text, tags):
    assert task3.tags_in_text(text) == tags


def test_newer_field_names_and_posts_without_entities():
    lines = [(CASES / f"{name}.jsonl").read_text() for name in ("post_names", "text_tags")]
    tags = [["tea", "rain"], ["tea"], ["کتاب\u200cخانه"], ["紅茶"], ["col·legi"], []]
    assert task3.parse_lines("".join(lines).splitlines()) == (tags, [])
