import socket
import subprocess
import sys
from itertools import islice

import pytest

from tests.support import until
from tools.paths import ROOT
from tools.spark.processes import Job
from tools.stream_server import StreamServer

SERVER = [sys.executable, ROOT / "tools/stream_server.py"]


def test_clients_get_the_same_seeded_lines_for_ever():
    with StreamServer([b"a", b"b", b"c"], 0, 0, seed=1) as server:
        assert server.listener.getsockname()[0] == "127.0.0.1"
        with (
            socket.create_connection(("127.0.0.1", server.port)) as one,
            socket.create_connection(("127.0.0.1", server.port)) as two,
        ):
            got = [list(islice(client.makefile("rb"), 5000)) for client in (one, two)]
    assert got[0] == got[1] and len(got[0]) == 5000 and set(got[0]) == {b"a\n", b"b\n", b"c\n"}


def test_in_order_sends_each_line_once_and_stays_open(save, tmp_path):
    source = save("in", "\ufeffone\r\n\r\ntwo\u2028\rthree")
    with Job([*SERVER, source, 0, 1, "--in-order"], tmp_path / "log") as job:
        until(lambda: job.output().endswith("\n"), job)
        with socket.create_connection(("127.0.0.1", int(job.output().split(":")[-1]))) as client:
            assert b"".join(islice(client.makefile("rb"), 3)).decode() == "one\ntwo\u2028\nthree\n"
            client.settimeout(0.3)
            with pytest.raises(TimeoutError):
                client.recv(1)


def test_mistakes_get_one_line(save):
    with StreamServer([b"a"]) as taken:
        for arguments in [["gone", 0], [save("empty", "\n"), 0], [save("in", "a"), taken.port]]:
            done = subprocess.run(
                [*SERVER, *map(str, arguments), "1"], capture_output=True, text=True
            )
            assert (
                done.returncode == 1 and done.stderr.count("\n") == 1 and "error: " in done.stderr
            )
