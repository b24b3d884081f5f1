"""The launcher keeps a student's requests on loopback.

The guard is tested over socket functions that only print, so nothing could leave without it.
"""

import shutil
import subprocess
import sys

from tools.grading.execution import TWEEPY_3
from tools.grading.twitter import TwitterReplay
from tools.spark.processes import ROOT

NO_NETWORK = """
import runpy, socket, sys
for name in "connect", "connect_ex", "sendto":
    setattr(socket.socket, name, lambda *_: print("let through"))
socket.getaddrinfo = lambda *_, **__: print("let through")
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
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
tweepy.Stream(auth, Listener(), host="127.0.0.1:1").sample()
"""


def launched(script, port, *before):
    launcher = shutil.copy(ROOT / "tools/grading/launch.py", script.parent)
    command = [sys.executable, *before, launcher, str(port), TWEEPY_3, script.name]
    return subprocess.check_output(command, cwd=script.parent, text=True, timeout=60).splitlines()


def test_only_loopback_is_let_through(save):
    said = launched(save("task3.py", CONNECTS), 0, "-c", NO_NETWORK)
    assert said == ["the grader allows no connection to service.invalid"] * 4 + ["let through"] * 4


def test_tweepy_3_gets_the_replay_whatever_host_it_asks_for(save):
    with TwitterReplay([b'{"text": "caf\xc3\xa9"}'], 0, 1) as replay:
        assert launched(save("task3.py", LISTENS), replay.port) == ["3.10.0 café"]
