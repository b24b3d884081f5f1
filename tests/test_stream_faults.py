"""Both streaming scripts under the real spark-submit, while servers fail and users stop them."""

import json
import os
import re
import signal
import socket
import time

import pytest

import task2
from tests.support import CASES, PATIENCE, finished, lone_copy, text_of, tweet, until
from tools.paths import ROOT
from tools.spark.processes import Job, free_port, spark_submit
from tools.stream_server import StreamServer, read_lines

OPTIONS = {"task2.py": ["--batch", 1, "--window", 600, "--slide", 1], "task3.py": []}
WHOLE = {"task2.py": r"Time.*\n(.{19},\d+,\d+\n)+", "task3.py": r"(The.*\n(\S+ : \d+\n)+\n)+"}


def line(number):
    """Both a business and a tweet."""
    return json.dumps(tweet(number, f"t{number}", city=f"c{number}")).encode()


def has_counted(out, count):
    return lambda: re.search(f"(,{count},{count}|beginning: {count})\n", text_of(out))


def test_a_server_that_is_late_goes_away_and_comes_back(tmp_path):
    port, out = free_port(), tmp_path / "out"
    with lone_copy(tmp_path, "task3.py", port, out, "--max-tweets", 4) as job:
        until(lambda: "nothing is listening" in job.output(), job)
        with socket.create_server(("127.0.0.1", port)) as listener:
            listener.settimeout(60)
            with listener.accept()[0] as client:  # one connection only, so a probe would spoil it
                client.sendall(line(1) + b"\nnot json\n" + line(2) + b"\n" + line(3)[:30])
        until(has_counted(out, 2), job)
        with StreamServer([line(4), line(5)], port, 0, in_order=True):
            output = finished(job)
    assert re.findall("nothing is listening|ended; lines", output)[:2] == [
        "nothing is listening",
        "ended; lines",
    ]
    assert output.count("such as 'not json'") == 1 and "skipped: 2" in output
    assert has_counted(out, 4)() and re.fullmatch(WHOLE["task3.py"], text_of(out))


@pytest.mark.parametrize(
    "script, how",
    [
        pytest.param("task2.py", "SIGKILL", marks=pytest.mark.stack),
        ("task3.py", "SIGTERM"),
        ("task3.py", "Ctrl-C"),
        ("task3.py", "closed terminal"),
    ],
)
def test_a_stop_leaves_no_process_and_a_whole_file(script, how, tmp_path):
    out = tmp_path / "out"
    with (
        StreamServer([line(1), line(2)], 0, 2) as server,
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
    assert how != "Ctrl-C" or "Traceback" not in job.output()


def test_a_mistyped_port_fails_and_keeps_an_earlier_result(save, tmp_path):
    out = save("out", "earlier")
    job = lone_copy(tmp_path, "task2.py", free_port(), out, "--duration", 2, *OPTIONS["task2.py"])
    assert "task2.py: error: the run ended before it had a result" in finished(job, 1)
    assert text_of(out) == "earlier"


def test_tweets_without_tags_keep_an_earlier_result(save, tmp_path):
    out = save("out", "earlier")
    with StreamServer([*read_lines(CASES / "untagged.jsonl"), b"cut"], 0, 20) as server:
        output = finished(lone_copy(tmp_path, "task3.py", server.port, out, "--duration", 6), 1)
    assert "unreadable lines skipped" in output  # so lines did arrive
    assert "task3.py: error: the run ended before" in output and text_of(out) == "earlier"


@pytest.mark.stack
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_takes_one_line(tmp_path):
    with (
        StreamServer([line(1)], 0, 20) as server,
        lone_copy(tmp_path, "task3.py", server.port, "/dev/full") as job,
    ):
        assert job.wait(PATIENCE) == 1
    # Spark 2.3's receiver prints this trace at any stop, even after a run that went well.
    output = job.output().partition('Exception in thread "receiver-supervisor')[0]
    assert "Traceback" not in job.output() and "\tat " not in output
    assert "task3.py: error: [Errno 28] No space left on device" in output


@pytest.mark.parametrize("earlier", ["", "earlier"])
def test_a_run_that_ends_before_its_first_row_fails_and_writes_nothing(save, tmp_path, earlier):
    timing = ["--batch", 1, "--window", 86400, "--slide", 86400, "--duration", 6]
    out = save("out", earlier) if earlier else tmp_path / "out"
    with StreamServer([line(1), b"cut"], 0, 100) as server:
        output = finished(lone_copy(tmp_path, "task2.py", server.port, out, *timing), 1)
    assert "unreadable lines skipped" in output and text_of(out) == earlier


def test_in_a_notebook_a_stream_prints_in_the_cell_and_leaves_python_running(save, tmp_path):
    cell = """import contextlib, io, runpy, sys
with contextlib.redirect_stdout(io.StringIO()) as cell:
    runpy.run_path(sys.argv.pop(), run_name="__main__")
print("the cell shows", cell.getvalue().split(), flush=True)
"""
    with StreamServer([line(1)], 0, 100) as server:
        words = [server.port, tmp_path / "out", "--max-tweets", 1, ROOT / "task3.py"]
        with Job([spark_submit(), save("cell.py", cell), *words], tmp_path / "log") as job:
            until(lambda: "the cell shows" in job.output(), job)
    assert "'t1', ':', '1']" in job.output()


def test_a_run_ends_despite_a_flood(tmp_path):
    timing = ["--batch", 1, "--window", 2, "--slide", 1, "--duration", 5]
    with StreamServer([line(1), line(2)], 0, 0) as server:
        finished(lone_copy(tmp_path, "task2.py", server.port, tmp_path / "out", *timing))
    assert has_counted(tmp_path / "out", 2)()


def test_a_flood_is_slowed_to_the_first_rate_until_a_batch_has_been_timed(tmp_path):
    timing = ["--batch", 86400, "--window", 86400, "--slide", 86400]
    with (
        StreamServer([line(1)], 0, 0, record=True) as server,
        lone_copy(tmp_path, "task2.py", server.port, tmp_path / "out", *timing) as job,
    ):
        until(lambda: server.sent and time.time() > server.sent[0][0] + 6, job)
        lines, seconds = len(server.sent), time.time() - server.sent[0][0]
    in_buffers = 40 * 2**20 / len(line(1))  # the most that Linux holds for one connection
    assert lines < 20_000 * (seconds + 1) + in_buffers


def test_an_unwritable_output_is_found_before_spark_starts(save, typed, monkeypatch):
    monkeypatch.setattr(task2, "socket_lines", lambda *_: pytest.fail("Spark was started"))
    earlier = save("earlier", "kept")
    for output, cause in (f"{earlier}/x", "earlier"), ("hdfs:/x", "local file"):
        typed(task2, 9, output)
        with pytest.raises((task2.BadInput, OSError), match=cause):
            task2.main()
    assert text_of(earlier) == "kept"
