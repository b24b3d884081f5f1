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
    news = re.findall("nothing is listening|connected to|ended; lines", job.output())
    assert news[:3] == ["nothing is listening", "connected to", "ended; lines"]
    assert news.count("connected to") == 2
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


def test_a_stop_while_nothing_listens(save, tmp_path):
    with lone_copy(tmp_path, "task2.py", free_port(), save("out", "earlier")) as job:
        until(lambda: "nothing is listening" in job.output(), job)
        job.process.terminate()
        until(lambda: not job.family(), seconds=10)
    assert text_of(tmp_path / "out") == "earlier"


@pytest.mark.parametrize("script", OPTIONS)
def test_a_mistyped_port_fails_and_keeps_an_earlier_result(script, save, tmp_path):
    out = save("out", "earlier")
    job = lone_copy(tmp_path, script, free_port(), out, "--duration", 3, *OPTIONS[script])
    assert f"{script}: error: the stream ended without one usable record" in finished(job, 1)
    assert text_of(out) == "earlier"


def test_a_flood_is_slowed_and_said_to_be_and_the_run_ends(tmp_path):
    timing = ["--batch", 1, "--window", 2, "--slide", 1, "--duration", 10]
    with StreamServer([line(1), line(2)], 0, 0) as server:
        output = finished(lone_copy(tmp_path, "task2.py", server.port, tmp_path / "out", *timing))
    assert "counted late" in output and has_counted(tmp_path / "out", 2)()


def test_an_unknown_host(monkeypatch, typed, capfd):
    def unknown(*_):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    typed(task2, 9, "out", "--host", "typo")
    with pytest.raises(SystemExit, match="2"):
        task2.parse_args()
    assert "'typo' is not a known host" in capfd.readouterr().err


def test_an_unwritable_output_is_found_before_spark_starts(save, typed, capfd):
    earlier = save("earlier", "kept")
    for output, cause in (f"{earlier}/x", "earlier"), ("hdfs:/x", "local file"):
        typed(task2, 9, output)
        assert task2.run(task2.main) == 1 and cause in capfd.readouterr().err
    assert text_of(earlier) == "kept"
