"""Real tweepy against a fake X."""

import os
import re
import signal
import threading
from contextlib import contextmanager
from itertools import pairwise
from queue import Queue

import pytest
import requests

import task3
from tests.fake_x import DROP, HANG, USERS_RULE, FakeX, post
from tests.support import finished, text_of, until
from tests.x_redirect import redirected_init
from tools.paths import ROOT
from tools.spark.processes import Job, spark_submit

TOKEN = "made-up%token"


class Hurried(threading.Event):
    """A clock that runs a hundred times as fast."""

    def wait(self, timeout):
        return super().wait(timeout / 100)


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setenv("X_BEARER_TOKEN", TOKEN + "\n")

    def connect(x, source="x", rule=None):
        monkeypatch.setattr(requests.Session, "__init__", redirected_init(x.server_port, silence=1))
        batches = Queue()
        stream = task3.XStream(source, rule, batches.put)
        stream.inbox, stream.closed = batches, Hurried()
        return stream

    return connect


@contextmanager
def following(stream):
    """Gives a function that waits for the next tagged post."""

    def next_tags():
        while not (tweets := stream.inbox.get(timeout=60)[0]):
            pass
        return tweets[0]

    thread = threading.Thread(target=stream.follow)
    thread.start()
    try:
        yield next_tags
    finally:
        stream.close()
        thread.join()


@pytest.mark.parametrize("source, endpoint", [("x", "search"), ("x-sample", "sample")])
def test_it_asks_for_full_tags_and_ignores_keep_alives(client, source, endpoint):
    with FakeX([["", "", post("a"), HANG]]) as x, following(stream := client(x, source)):
        assert stream.inbox.get(timeout=60) == ([["a"]], [])
    path = x.connections[0][1]
    assert path.startswith(f"/2/tweets/{endpoint}/stream?") and x.tokens == {f"Bearer {TOKEN}"}
    assert "note_tweet" in path and "entities" in path and "expansions=referenced_tweets.id" in path


@pytest.mark.parametrize(
    "status, remedy",
    [(401, "X_BEARER_TOKEN"), (402, "credit"), (403, "access"), (409, "--rule"), (400, "request")],
)
def test_a_refusal_ends_the_run_at_once(client, status, remedy):
    with FakeX([status]) as x, pytest.raises(task3.BadInput, match=f"{status}.*{remedy}"):
        client(x).follow()
    assert len(x.connections) == 1


@pytest.mark.parametrize(
    "trouble, waits",
    [
        (429, [60, 120, 240]),
        (503, [5, 10, 20]),
        *((play, [0.25, 0.5, 0.75]) for play in ([], [DROP], [HANG], ["{not json"])),
    ],
)
def test_the_wait_grows_after_each_failure(client, capfd, trouble, waits):
    with FakeX([trouble] * 3 + [[post("a")], [post("b"), HANG]]) as x, following(client(x)) as tags:
        assert [tags(), tags()] == [["a"], ["b"]]
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(x.connections)]
    said = list(map(float, re.findall(r"trying again in (\S+) s", capfd.readouterr().err)))
    assert said[:4] == [*waits, 0.25]
    assert all(gap >= least / 100 for gap, least in zip(gaps, said[:4], strict=False))


@pytest.mark.parametrize(
    "rule, during", [("cats", ["dogs", "cats"]), ("dogs", ["dogs"]), (None, ["dogs"])]
)
def test_only_our_own_rule_is_removed(client, rule, during):
    with (
        FakeX([[post("a", str(len(during))), HANG]], rule_statuses=[503]) as x,
        following(client(x, "x", rule)) as tags,
    ):
        tags()
        assert [known["value"] for known in x.rules] == during
    assert x.rules == [USERS_RULE]


@pytest.mark.parametrize(
    "rule, statuses, cause", [(None, [], "--rule QUERY"), ("(", [], "open"), ("cats", [401], "401")]
)
def test_no_rule_or_a_refused_one(client, rule, statuses, cause):
    with FakeX([], [], statuses) as x, pytest.raises(task3.BadInput, match=cause):
        client(x, "x", rule).follow()
    assert x.connections == []


def test_a_rule_that_a_failed_request_added_is_removed_after_a_refusal(client):
    with FakeX([], rule_statuses=[503, 402]) as x:
        stream = client(x, "x", "cats")
        x.rules.append({"id": "2", "value": "cats", "tag": stream.rule.tag})
        with pytest.raises(task3.BadInput, match="402"):
            stream.follow()
        stream.close()
    assert x.rules == [USERS_RULE]


@pytest.mark.parametrize("token", ["", "Bearer secret", "sec\nret", "sécret"])
def test_a_bad_token_is_refused_without_being_printed(monkeypatch, save, typed, token):
    monkeypatch.setenv("X_BEARER_TOKEN", token)
    out = save("out", "kept")
    typed(task3, 0, out, "--source", "x")
    with pytest.raises(task3.BadInput, match="X_BEARER_TOKEN") as error:
        task3.main()
    assert "ret" not in str(error.value) and text_of(out) == "kept"


@pytest.mark.parametrize("rule, tags", [("cats", ["cat"]), ("dogs", ["dog"]), (None, ["other"])])
def test_a_rule_samples_only_its_own_matches(client, rule, tags):
    play = [post("other", "9"), post("dog", "1"), post("cat", "2"), HANG]
    with FakeX([play]) as x, following(client(x, "x", rule)) as next_tags:
        assert next_tags() == tags


def test_xs_own_reason_for_a_disconnect_is_reported(client, capfd):
    notice = '{"errors": [{"title": "operational-disconnect", "detail": "Restarting"}]}'
    with FakeX([[notice], 429, [post("a"), HANG]]) as x, following(client(x)) as tags:
        tags()
    said = capfd.readouterr().err
    assert "(operational-disconnect: Restarting)" in said and "TooManyConnections" in said


@pytest.mark.parametrize("name", ["parse_lines", "error_reason"])
def test_a_bug_is_not_taken_for_a_network_error(client, monkeypatch, name):
    monkeypatch.setattr(task3, name, lambda value: value.misspelt())
    with FakeX([[post("a")], 503]) as x, pytest.raises(AttributeError, match="misspelt"):
        client(x).follow()


def submitted(x, tmp_path, *options):
    command = [
        spark_submit(),
        ROOT / "tests/x_redirect.py",
        x.server_port,
        ROOT / "task3.py",
        0,
        tmp_path / "out",
        *options,
    ]
    return Job(command, tmp_path / "log", tmp_path, {"X_BEARER_TOKEN": TOKEN, "TASK3_SOURCE": "x"})


@pytest.mark.stack
def test_the_sample_survives_trouble_until_a_refusal(tmp_path):
    plays = [[post("日本"), "{cut", DROP], [], [post("日本")], 402]
    with FakeX(plays) as x:
        output = finished(submitted(x, tmp_path, "--rule", "cats"), 1)
    assert text_of(tmp_path / "out").endswith("beginning: 2\n日本 : 2\n\n")
    assert "task3.py: error: X answered 402" in output and TOKEN not in output
    assert x.rules == [USERS_RULE] and len(x.connections) == 4


@pytest.mark.parametrize(
    "how", [pytest.param("SIGKILL", marks=pytest.mark.stack), "Ctrl-C", "time"]
)
def test_a_stop_on_an_idle_stream_removes_our_rule(tmp_path, how):
    options = ["--rule", "cats", *(["--duration", 3] if how == "time" else [])]
    with FakeX([[post("a"), HANG]]) as x, submitted(x, tmp_path, *options) as job:
        until(lambda: "a : 1" in text_of(tmp_path / "out"), job)
        if how == "SIGKILL":
            job.process.kill()
        elif how == "Ctrl-C":
            os.killpg(job.process.pid, signal.SIGINT)
        else:
            assert job.wait(60) == 0
        until(lambda: not job.family(), seconds=10)
    assert x.rules == [USERS_RULE] and "Traceback" not in job.output()
