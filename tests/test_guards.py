"""The guards keep a student's requests on loopback.

The guard is tested over socket functions that only print, so nothing could leave without it.
"""

import json
import os
import subprocess
import sys
from datetime import datetime

import pytest

from tools.grading.running.execution import LIBRARIES
from tools.grading.running.twitter import TwitterReplay, streamed
from tools.paths import ROOT

NO_NETWORK = """
import socket
for name in "connect", "connect_ex", "sendto":
    setattr(socket.socket, name, lambda *_: print("let through"))
socket.getaddrinfo = lambda *_, **__: print("let through")
"""
GUARDS = f"""
import runpy
runpy.run_path({str(ROOT / "tools/grading/running/guards.py")!r}, run_name="sitecustomize")
"""
CONNECTS = """
import socket
for host in "service.invalid", "127.0.0.1":
    for attempt in (
        lambda: socket.getaddrinfo(host, 443),
        lambda: socket.socket().connect((host, 443)),
        lambda: socket.socket().connect_ex((host, 443)),
        lambda: socket.socket().sendto(b"", (host, 443)),
    ):
        try:
            attempt()
        except OSError as error:
            print(error)
"""
LISTENS = """
import json, tweepy
class Listener(tweepy.StreamListener):
    def on_data(self, data):
        print(tweepy.__version__, json.loads(data)["text"])
        return False
auth = tweepy.OAuthHandler("key", "secret")
api = tweepy.API(auth, host="127.0.0.1:1")
api.configuration(), api.me(), api.home_timeline(), api.search("#a"), api.trends_place(1)
tweepy.Stream(auth, Listener(), host="127.0.0.1:1").sample()
"""
STREAMS = """
import tweepy
class Stream(tweepy.Stream):
    def on_status(self, status):
        print(tweepy.__version__, status.text)
        self.disconnect()
Stream("key", "secret", "token", "token secret").filter(track=["#"])
"""
CLIENT = """
import tweepy
class Client(tweepy.StreamingClient):
    def on_response(self, response):
        tweet, [user] = response.data, response.includes["users"]
        print([tweet.text[tag["start"]:tag["end"]] for tag in tweet.entities["hashtags"]])
        print(user.username, tweet.public_metrics["like_count"])
        self.disconnect()
client = Client("token")
print(client.add_rules(tweepy.StreamRule("has:hashtags")).meta["summary"]["created"])
client.filter(expansions="author_id")
"""


def guarded(source, tmp_path, **env):
    env = os.environ | {"GRADER_STARTED": str(tmp_path / "started")} | env
    command = [sys.executable, "-c", source]
    return subprocess.check_output(command, env=env, text=True, timeout=60).splitlines()


def test_only_loopback_is_let_through(tmp_path):
    said = guarded(NO_NETWORK + GUARDS + CONNECTS, tmp_path)
    assert said == ["the grader allows no connection to service.invalid"] * 4 + ["let through"] * 4


@pytest.mark.parametrize(
    "source, folders, version",
    [(LISTENS, ["tweepy3"], "3.10.0"), (STREAMS, ["tweepy4", "tweepy3"], "4.6.0")],
    ids=["3", "4"],
)
def test_tweepy_gets_the_replay_whatever_it_asks_for(tmp_path, source, folders, version):
    path = os.pathsep.join(str(LIBRARIES / folder) for folder in folders)
    with TwitterReplay([b'{"text": "caf\xc3\xa9", "in_reply_to_status_id": null}'], 0, 1) as replay:
        said = guarded(
            GUARDS + source, tmp_path, GRADER_REPLAY_PORT=str(replay.port), GRADER_PATH=path
        )
    assert said[0] == f"{version} café"


def test_the_replay_has_the_fields_that_scripts_print(tmp_path):
    line = streamed(1, datetime(2024, 4, 6), 7, "Hello", ["tea", "rain"])
    assert json.loads(line)["timestamp_ms"] == "1712361600000"
    path = os.pathsep.join(str(LIBRARIES / folder) for folder in ("tweepy4", "tweepy3"))
    with TwitterReplay([line.encode()], 0, 1) as replay:
        said = guarded(
            GUARDS + CLIENT, tmp_path, GRADER_REPLAY_PORT=str(replay.port), GRADER_PATH=path
        )
    assert said[:3] == ["1", "['#tea', '#rain']", "user7 0"]
