"""Both streaming scripts under the real spark-submit, while servers fail and users stop them."""

import json
import os
import re
import signal
import socket

import pytest

import task2
from tests.support import finished, lone_copy, text_of, tweet, until
from tools.spark.processes import free_port
from tools.stream_server import StreamServer

OPTIONS = {"task2.py": ["--batch", 1, "--window", 600, "--slide", 1], "task3.py": []}
WHOLE = {"task2.py": r"Time.*\n(.{19},\d+,\d+\n)+", "task3.py": r"(The.*\n(\S+ : \d+\n)+\n)+"}


def line(number):
    """Both a business and a tweet."""
    return json.dumps(tweet(number, f"t{number}", city=f"c{number}")).encode()


def has_counted(out, count):
    return lambda: re.search(f"(,{count},{count}|beginning: {count})\n", text_of(out))


@pytest.mark.parametrize("script", OPTIONS)
def test_a_server_that_is_late_goes_away_and_comes_back(script, tmp_path):
    port, out = free_port(), tmp_path / "out"
    with lone_copy(tmp_path, script, port, out, *OPTIONS[script]) as job:
        until(lambda: "nothing is listening" in job.output(), job)
        assert job.wait(5) is None and job.output().count("nothing is listening") == 1
        with socket.create_server(("127.0.0.1", port)) as listener:
            listener.settimeout(60)
            with listener.accept()[0] as client:  # one connection only, so a probe would spoil it
                client.sendall(line(1) + b"\nnot json\n" + line(2) + b"\n" + line(3)[:30])
        until(has_counted(out, 2), job)
        with StreamServer([line(4), line(5)], port, 0, in_order=True):
            until(has_counted(out, 4), job)
    assert job.output().count("skipping lines such as 'not json'") == 1
    assert "Traceback" not in job.output() and re.fullmatch(WHOLE[script], text_of(out))


@pytest.mark.parametrize(
    "script, how, busy",
    [
        pytest.param("task2.py", "SIGKILL", False, marks=pytest.mark.stack),
        ("task2.py", "SIGTERM", True),
        ("task2.py", "Ctrl-C", False),
        ("task3.py", "SIGKILL", True),
        ("task3.py", "SIGTERM", False),
        ("task3.py", "Ctrl-C", True),
        ("task3.py", "closed terminal", False),
    ],
)
def test_a_stop_leaves_no_process_and_a_whole_file(script, how, busy, tmp_path):
    out = tmp_path / "out"
    with (
        StreamServer([line(1), line(2)], 0, 2, in_order=not busy) as server,
        lone_copy(tmp_path, script, server.port, out, *OPTIONS[script]) as job,
    ):
        until(has_counted(out, 2), job)
        assert len(job.family()) >= 3  # the JVM, the driver and the workers' daemon
        if how.startswith("SIG"):
            job.process.send_signal(getattr(signal, how))
        else:  # a terminal signals the whole foreground group
            os.killpg(job.process.pid, signal.SIGINT if how == "Ctrl-C" else signal.SIGHUP)
        until(lambda: not job.family(), seconds=10)
    assert re.fullmatch(WHOLE[script], text_of(out))
    assert "Traceback" not in job.output() and ": error:" not in job.output()


def test_a_stop_while_nothing_listens(tmp_path):
    with lone_copy(tmp_path, "task2.py", free_port(), tmp_path / "out") as job:
        until(lambda: "nothing is listening" in job.output(), job)
        job.process.terminate()
        until(lambda: not job.family(), seconds=10)
    assert text_of(tmp_path / "out").startswith(task2.HEADER)


def test_a_run_without_a_server_fails(tmp_path):
    job = lone_copy(
        tmp_path, "task2.py", free_port(), tmp_path / "out", "--duration", 2, "--batch", 1
    )
    assert "task2.py: error: the stream ended without one usable record" in finished(job, 1)


def test_an_unknown_host(monkeypatch, capfd):
    def unknown(*_):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(SystemExit, match="2"):
        task2.parse_args(["9", "out", "--host", "typo"])
    assert "'typo' is not a known host" in capfd.readouterr().err


def test_an_unwritable_output_is_found_before_spark_starts(save):
    earlier = save("earlier", "kept")
    for output, cause in (f"{earlier}/x", "earlier/x"), ("hdfs:/x", "local file"):
        with pytest.raises(task2.BadInput, match=cause):
            task2.main(task2.parse_args(["9", output]))
    assert text_of(earlier) == "kept"
