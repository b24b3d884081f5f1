"""Makes this machine like the course's for a student's script, and keeps its requests on loopback.

Python runs this as sitecustomize, before the script. It runs on Python 3.6 too.
"""

import builtins
import importlib.util
import io
import locale
import os
import re
import socket
import sys
import types
from contextlib import suppress
from typing import Any

COURSE_PATHS = ("PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON")


def keep_our_python() -> None:
    """Ignore a script's PYSPARK_PYTHON. It names the course's, which is not here."""
    environ = type(os.environ)
    set_item = environ.__setitem__

    def set_others(self: Any, name: str, value: str) -> None:
        if name not in COURSE_PATHS:
            set_item(self, name, value)

    for name in COURSE_PATHS:
        os.environ[name] = os.environ.get("PYSPARK_PYTHON", sys.executable)
    environ.__setitem__ = set_others  # type: ignore[method-assign]


def flush_each_line_of(output: str) -> None:
    """Make open() flush each line of the output, as a stopped script loses its buffer."""
    original = io.open

    def opened(file: Any, mode: str = "r", buffering: int = -1, *rest: Any, **options: Any) -> Any:
        if str(file) == output and "r" not in mode:
            buffering = 0 if "b" in mode else 1
        return original(file, mode, buffering, *rest, **options)

    builtins.open = io.open = opened


def refuse_other_hosts() -> None:
    def check(host: Any) -> None:
        host = host.decode() if isinstance(host, bytes) else host or "localhost"
        if not re.fullmatch(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1?", host):
            raise OSError(f"the grader allows no connection to {host}")

    def guard(owner: Any, name: str, host_of: Any) -> None:
        original = getattr(owner, name)

        def guarded(*arguments: Any, **options: Any) -> Any:
            check(options.get("host") or host_of(arguments))
            return original(*arguments, **options)

        setattr(owner, name, guarded)

    def last_address(arguments: Any) -> Any:
        return arguments[-1][0] if isinstance(arguments[-1], tuple) else None  # or a Unix socket

    guard(socket, "getaddrinfo", lambda arguments: arguments and arguments[0])
    for name in "connect", "connect_ex", "sendto":
        guard(socket.socket, name, last_address)


def send_requests_to(port: str) -> None:
    """Send tweepy's requests to the replay, and make that other programs' proxy."""
    for name in "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY":
        os.environ[name] = f"http://127.0.0.1:{port}"
    if importlib.util.find_spec("requests"):
        adapter = importlib.import_module("requests.adapters").HTTPAdapter
        send = adapter.send

        def send_to_replay(self: Any, request: Any, **options: Any) -> Any:
            request.url = re.sub("^https?://[^/]+", f"http://127.0.0.1:{port}", request.url)
            return send(self, request, **dict(options, proxies={}))

        adapter.send = send_to_replay


if __name__ == "sitecustomize" and "GRADER_STARTED" in os.environ:
    sys.path[:0] = filter(None, os.environ.get("GRADER_PATH", "").split(os.pathsep))
    with suppress(locale.Error):  # a wrapper of spark-submit may have set another locale
        locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
        os.environ["LC_ALL"] = "C.UTF-8"
    if not importlib.util.find_spec("imghdr"):  # tweepy 3 imports it; Python 3.13 dropped it
        sys.modules["imghdr"] = types.ModuleType("imghdr")
    # Under spark-submit, findspark has nothing to find.
    findspark = types.ModuleType("findspark")
    vars(findspark).update(init=lambda *_, **__: None, find=lambda: os.environ["SPARK_HOME"])
    sys.modules["findspark"] = findspark
    keep_our_python()
    refuse_other_hosts()
    if "GRADER_STREAM_OUTPUT" in os.environ:
        flush_each_line_of(os.environ["GRADER_STREAM_OUTPUT"])
    if "GRADER_REPLAY_PORT" in os.environ:
        send_requests_to(os.environ["GRADER_REPLAY_PORT"])
    open(os.environ["GRADER_STARTED"], "w").close()  # from here on, a failure is the script's
