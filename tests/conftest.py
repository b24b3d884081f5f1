"""One local SparkContext for the session, and ways to run a script on it."""

import math
import sys

import pytest
from hypothesis import HealthCheck, settings
from pyspark import SparkConf, SparkContext

from tools.spark.processes import ROOT

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def sc(tmp_path_factory):
    mount = tmp_path_factory.getbasetemp().as_uri()
    conf = (
        SparkConf()
        .setMaster("local[2]")
        .setAll(
            [
                ("spark.ui.enabled", "false"),
                ("spark.ui.showConsoleProgress", "false"),
                ("spark.log.level", "OFF"),
                ("spark.hadoop.fs.viewfs.mounttable.t.link./d", mount),
            ]
        )
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in "SPARK_HOME", "PYSPARK_DRIVER_PYTHON":
            patch.delenv(name, raising=False)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(ROOT))
        context = SparkContext(conf=conf)
    with context:
        yield context


@pytest.fixture
def uri(tmp_path_factory):
    """A temporary path's name as a Hadoop URI, which takes the scripts' general path."""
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
def call(sc):
    """Run a batch script's command on the session's context."""

    def run(script, *argv, span=None):
        args = script.parse_args(list(map(str, argv)))
        with pytest.MonkeyPatch.context() as patch:
            if span:  # a partition for every `span` bytes of a local file
                patch.setattr(script, "SPAN_BYTES", math.ceil(span))
                patch.setattr(script, "PARTITION_BYTES", 1)
            script.run(lambda: script.main(sc, args))

    return run


@pytest.fixture
def refusal(call, capfd):
    """The one line with which a command fails."""

    def run(script, *argv, code=1, **options):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            call(script, *argv, **options)
        [line] = capfd.readouterr().err.splitlines()
        assert stop.value.code == code
        assert line.startswith(f"{script.SCRIPT}: error: ")
        assert "Spark failed" not in line
        return line

    return run
