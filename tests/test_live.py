"""The bridge from Bluesky, against a real WebSocket server on loopback."""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

import tweet_analysis
from tests.support import STORED, gone, lines_of, text_of, until
from tools.inputs import bluesky, live
from tools.spark.processes import Job, free_port

LIVE = [sys.executable, "-m", "tools.inputs.live"]
NOON = 1_783_166_400_000_000  # 2026-07-04, in microseconds


def frame(version, number, operation="create", collection=bluesky.POST, **record):
    facets = [{"features": [{"$type": bluesky.TAG, "tag": f"t{number}"}]}]
    record = {"text": "", "createdAt": "1999-01-01T00:00:00Z", "facets": facets} | record
    commit = {"operation": operation, "collection": collection, "rkey": f"r{number}"}
    commit["record"] = record
    if version == 1:  # not quite in order of time, as in the real stream
        when = NOON + number * 2_000_000 - 3_000_000 * (number % 2)
        return json.dumps({"did": "did:plc:a", "time_us": when, "kind": "commit", "commit": commit})
    time = datetime.fromtimestamp(NOON / 1e6 + number * 2, UTC).isoformat()
    payload = {"seq": number, "did": "did:plc:a", "time": time, **commit}
    return json.dumps({"$type": "message", "payload": payload})


def place_of(text, cursor):
    """Version 2 takes a cursor of 1e15 or more for a time, and any other for its own number."""
    with suppress(ValueError, KeyError):
        event = json.loads(text)
        if "payload" not in event:
            return event["time_us"]
        time = datetime.fromisoformat(event["payload"]["time"])
        return time.timestamp() * 1e6 if cursor >= 1e15 else event["payload"]["seq"]
    return float("inf")


@contextmanager
def jetstream(frames, drops=(), statuses=()):
    """Replays from a cursor. Connection i drops after drops[i] frames, or gets statuses[i]."""
    asked, drops, statuses = [], list(drops), list(statuses)

    def refuse(connection, request):
        asked.append(request.path)
        status = statuses.pop(0) if statuses else None
        return connection.respond(status, "no") if status else None

    def replay(connection):
        cursor = int(parse_qs(urlsplit(connection.request.path).query).get("cursor", [0])[0])
        limit = drops.pop(0) if drops else None
        with suppress(ConnectionClosed):
            for text in [text for text in frames if place_of(text, cursor) >= cursor][:limit]:
                connection.send(text)
            if limit is None:
                connection.recv()
            else:
                connection.socket.shutdown(socket.SHUT_RDWR)

    with serve(replay, "127.0.0.1", 0, process_request=refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}/subscribe?a=b", asked


def first_tags(url, count):
    with closing(bluesky.Jetstream(url).tweets()) as tweets:
        return [[tag["text"] for tag in t["entities"]["hashtags"]] for t in islice(tweets, count)]


@pytest.mark.parametrize("version", [1, 2])
def test_after_drops_no_post_is_lost_or_doubled(version):
    with jetstream([frame(version, i) for i in range(1, 21)], drops=[6, 9]) as (url, asked):
        assert first_tags(url, 20) == [[f"t{i}"] for i in range(1, 21)]
    assert ["cursor=" in path for path in asked] == [False, True, True]


@pytest.mark.parametrize("version", [1, 2])
def test_only_new_posts_count_and_odd_records_stop_nothing(version):
    frames = [
        frame(version, 1, "update"),
        frame(version, 2, "delete"),
        frame(version, 3, collection="app.bsky.feed.like"),
        json.dumps({"did": "did:plc:a", "time_us": NOON, "kind": "identity"}),
        "{cut",
        frame(version, 4, facets=7),
        frame(version, 5, tags=["t5", "日本", 7]),
        frame(version, 6, facets=None),
    ]
    with jetstream(frames) as (url, _):
        assert first_tags(url, 2) == [["t5", "日本"], []]


def test_an_error_frame_and_a_cursor_that_is_too_old_are_reported(capfd):
    frames = [frame(2, 1), '{"$type": "error", "error": "ConsumerTooSlow"}']
    with jetstream(frames, statuses=[None, 400]) as (url, asked):
        tweets = bluesky.Jetstream(url).tweets()
        next(tweets)
        threading.Timer(1, frames.insert, [1, frame(2, 2)]).start()
        assert next(tweets)["uri"].endswith("/r2")
        tweets.close()
    said = capfd.readouterr().err
    assert "ConsumerTooSlow" in said and "are lost" in said and "cursor" not in asked[2]


def test_a_missing_server_is_reported_and_retried(tmp_path):
    options = ["--url", f"ws://127.0.0.1:{free_port()}", "--bridge-only", "--save", tmp_path / "s"]
    with Job([*LIVE, *options], tmp_path / "log") as job:
        until(lambda: "again in 2 s" in job.output(), job)
    assert job.output().count("no connection to 127.0.0.1") == 3


def test_a_wrong_address_ends_the_run():
    with jetstream([], statuses=[404]) as (url, _), pytest.raises(bluesky.UserError, match="404"):
        first_tags(url, 1)


def test_from_the_stream_through_task3_to_a_saved_file_and_its_analysis(call, save, tmp_path):
    saved, out = save("saved.jsonl", '{"created_at": "cut'), tmp_path / "live.txt"
    with (
        jetstream([frame(2, i, tags=["tea"]) for i in range(1, 6)], drops=[3]) as (url, _),
        Job([*LIVE, "--url", url, "--save", saved, "--out", out], tmp_path / "log") as job,
    ):
        until(lambda: "beginning: 5\ntea : 5\n" in job.output(), job)
        started = job.family()[0].children(recursive=True)
        os.killpg(job.process.pid, signal.SIGINT)
        assert job.wait(30) == 0
        until(lambda: not any(process.is_running() for process in started), seconds=10)
    assert "posts: 5" in job.output() and "Traceback" not in job.output()
    assert "tea : 5" in text_of(out) and len(lines_of(saved)) == 6
    call(tweet_analysis, saved, tmp_path / "out")
    assert lines_of(tmp_path / "out/top_by_window.tsv")[0] == "2026-07-04\ttea\t5"
    assert lines_of(tmp_path / "out/top_users.tsv")[0].endswith("\tdid:plc:a\t5")


@pytest.mark.skipif(not os.environ.get("REAL_DATA"), reason="REAL_DATA names no folder of answers")
def test_a_real_capture():
    frames = Path(os.environ["REAL_DATA"], "bluesky/jetstream_v1.jsonl").read_text().splitlines()
    with jetstream([*frames, frame(1, 10**6)], drops=[5, 15]) as (url, _):
        *posts, last = first_tags(url, 18)
    assert sorted(map(len, posts)) == [0] * 15 + [2, 2] and last == ["t1000000"]


def test_a_resynced_accounts_history_is_dropped_and_a_cashtag_is_no_tag():
    def made(seconds_ago, number):
        tid = (NOON - seconds_ago * 10**6) << 10
        rkey = "".join(bluesky.TID_DIGITS[tid >> 5 * i & 31] for i in reversed(range(13)))
        return frame(2, number, tags=["$aapl"]).replace(f'"r{number}"', f'"{rkey}"')

    with jetstream([made(400 * 86400, 1), made(7200, 2), made(5, 3), made(-60, 4)]) as (url, _):
        assert first_tags(url, 2) == [["t3"], ["t4"]]


@pytest.mark.parametrize(
    "text", ['{\n  "id": 1\n}\n', '{"data": [\n{"id": 1}\n]}', '{"created_at": 1,\n "id": 1}', "[]"]
)
def test_posts_are_appended_only_to_json_lines(save, text):
    with pytest.raises(bluesky.UserError, match="not JSON Lines"):
        live.appending(file := save("saved.json", text))
    assert text_of(file) == text


def test_a_releases_saved_posts_are_read_and_added_to(call, save, tmp_path):
    saved = save("posts.jsonl", (STORED / "posts.jsonl").read_bytes())
    live.appending(saved).close()
    call(tweet_analysis, saved, tmp_path / "out")
    assert lines_of(tmp_path / "out/hashtags.tsv") == ["tea\t2", "日本\t1"]
    assert lines_of(tmp_path / "out/top_users.tsv")[0].endswith("\tdid:plc:a\t3")


def test_a_sigkill_leaves_no_spark(tmp_path):
    with (
        jetstream([frame(2, 1)]) as (url, _),
        Job([*LIVE, "--url", url, "--out", tmp_path / "out"], tmp_path / "log") as job,
    ):
        until(lambda: "t1 : 1" in job.output(), job)
        started = job.family()[0].children(recursive=True)
        job.process.kill()
        until(lambda: gone(str(process.pid) for process in started), seconds=10)


def test_a_gap_that_version_1_passes_over_is_reported(capsys):
    stream = bluesky.Jetstream("ws://unused")
    for hours in 1, 30, 70:
        assert not capsys.readouterr().err
        stream.new_tweet(json.dumps({"kind": "account", "time_us": hours * 3600 * 10**6}))
    assert "over 36 hours" in capsys.readouterr().err


@pytest.mark.parametrize("shift", [-5000, 5000])
def test_after_a_failover_no_post_is_lost_and_none_is_old(shift):
    def served(numbers, shift):
        return [frame(2, n).replace(f'"seq": {n}', f'"seq": {9000 + n + shift}') for n in numbers]

    frames = served([100, 101], 0)
    with jetstream(frames, drops=[2]) as (url, _), closing(bluesky.Jetstream(url).tweets()) as live:
        posts = [next(live), next(live)]
        frames[:] = served([1, 2, 100, 101, 102], shift) + served([103], 10**6)
        posts.append(next(live))
    assert [post["uri"][-4:] for post in posts] == ["r100", "r101", "r102"]


def test_a_python_without_certificates_gets_certifis(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert bluesky.Jetstream("wss://unused").tls.get_ca_certs()
