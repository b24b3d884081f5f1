"""One local SparkContext for the session, and ways to run a script on it."""

import os
import shlex
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings
from pyspark import SparkConf, SparkContext

from tests.support import HAS_SANDBOX
from tools.paths import ROOT

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# No job here runs for long enough to repay Java's optimising compiler.
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes every test that uses the SparkContext, so that only one is started."""
    for item in items:
        if "sc" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("spark"))
        if item.get_closest_marker("sandbox") and not HAS_SANDBOX:
            item.add_marker(pytest.mark.skip(reason="bubblewrap is missing, or cannot start here"))


@pytest.fixture(autouse=True)
def default_signals():
    """Under nohup, or in the background, scripts would inherit ignored signals from the suite."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def sc(tmp_path_factory):
    mount = tmp_path_factory.getbasetemp().as_uri()
    conf = SparkConf().setMaster("local[2]").set("spark.ui.showConsoleProgress", "false")
    conf.set("spark.ui.enabled", "false").set("spark.log.level", "OFF")
    conf.set("spark.hadoop.fs.viewfs.mounttable.t.link./d", mount)
    with pytest.MonkeyPatch.context() as patch:
        for name in "SPARK_HOME", "PYSPARK_DRIVER_PYTHON", "HADOOP_CONF_DIR":
            patch.delenv(name, raising=False)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYSPARK_UDS_MODE", "true")
        patch.setenv("PYTHONPATH", str(ROOT))
        context = SparkContext(conf=conf)
    with context:
        yield context


@pytest.fixture
def uri(tmp_path_factory):
    """A temporary path's name as a Hadoop URI."""
    return lambda path: f"viewfs://t/d/{path.relative_to(tmp_path_factory.getbasetemp())}"


@pytest.fixture(params=["local", "uri"])
def place(request, uri):
    return str if request.param == "local" else uri


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def typed(monkeypatch):
    """Sets the command line."""
    return lambda script, *argv: monkeypatch.setattr(
        sys, "argv", [script.__file__, *map(str, argv)]
    )


@pytest.fixture
def call(sc, typed):
    """Run a batch script's command on the session's context, in about that many partitions."""

    def run(script, *argv, parts=2):
        typed(script, *argv)
        sc._jsc.sc().conf().set("spark.default.parallelism", str(parts))
        try:
            script.run(script.main)
        finally:  # as a new context would start
            sc._jsc.sc().conf().remove("spark.default.parallelism")
            sc._jsc.hadoopConfiguration().unset("mapreduce.input.fileinputformat.split.minsize")

    return run


@pytest.fixture
def refusal(call):
    """The one line with which a command fails."""

    def run(script, *argv):
        with pytest.raises(SystemExit) as stop:
            call(script, *argv)
        [line] = stop.value.code.splitlines()
        assert line.startswith(f"{script.__name__}.py: error: ")
        return line

    return run


@pytest.fixture
def no_spark(save, monkeypatch):
    """The grader runs scripts with plain Python."""
    command = [sys.executable, "-S", "-c", (ROOT / "tests/plain_submit.py").read_text()]
    text = f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
    (program := save("bin/spark-submit", text)).chmod(0o755)
    monkeypatch.setenv("SPARK_SUBMIT", str(program))
