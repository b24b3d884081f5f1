"""The Spark in .venv is tuned for whoever calls it, and a user's own settings win."""

import json
import os
import shutil
import stat
import subprocess

import pytest

from tests.support import DATA
from tools.paths import ROOT
from tools.spark import tune
from tools.spark.processes import own_program

PROBE = """
import json, os, pyspark
sc = pyspark.SparkContext()
count = sc.accumulator(0)
sc.range(3).foreach(lambda _: count.add(1))
print(json.dumps({
    "count": count.value,
    "modules": [pyspark.__file__, sc.range(1).map(lambda _: pyspark.__file__).first()],
    "sockets": os.environ.get("PYSPARK_UDS_MODE") and sc._jvm.System.getProperty("java.io.tmpdir"),
    "java": os.popen(f"ps -ww -o args= -p {os.getppid()}").read(),
    "shipped": [sc.pythonExec, sc.environment, sc.getConf().getAll()],
}))
"""


def started(command, **env):
    """With no environment active."""
    kept = {name: os.environ[name] for name in ("JAVA_HOME",) if name in os.environ}
    env = {"PATH": "/usr/bin:/bin", "SPARK_LOCAL_IP": "127.0.0.1", **kept, **env}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=400)


@pytest.fixture
def probe(save):
    def run(*options, program="spark-submit", **env):
        done = started([own_program(program), *options, save("probe.py", PROBE)], **env)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout), done.stderr

    return run


def test_the_tuning_applies_locally_and_is_not_sent_to_executors(probe):
    facts, noise = probe("--driver-java-options", "-Xshare:on")  # fails if the archive is unfit
    assert noise == "" and facts["count"] == 3
    assert not any(".zip" in module for module in facts["modules"])
    assert stat.S_IMODE(os.stat(facts["sockets"]).st_mode) == 0o700
    assert "SharedArchiveFile" in facts["java"]
    shipped = json.dumps(facts["shipped"])
    assert facts["shipped"][0] == "python3"
    assert not any(word in shipped for word in ("unix", "UDS", "COMPILED", "SharedArchive"))


def test_a_script_that_python_starts_loses_no_accumulator(probe):
    assert probe(program="python")[0]["count"] == 3


def test_a_users_own_collector_and_class_path(probe, tmp_path):
    options = ["--conf", "spark.driver.extraJavaOptions=-XX:+UseG1GC"]
    facts, noise = probe(*options, "--driver-class-path", tmp_path)
    assert "SerialGC" not in facts["java"] and noise == ""


def test_a_users_own_conf_folder_gets_stock_spark(save, tmp_path):
    script = "import os, pyspark; print(pyspark.__file__, os.environ.get('PYSPARK_UDS_MODE'))"
    command = [own_program("spark-submit"), save("probe.py", script)]
    path = f"{own_program('python').parent}:/usr/bin:/bin"
    module, sockets = started(command, SPARK_CONF_DIR=str(tmp_path), PATH=path).stdout.rsplit(
        " ", 1
    )
    assert ".zip" in module and sockets == "None\n"


@pytest.mark.parametrize("program", ["spark-submit", "python"])
def test_a_machine_whose_name_has_no_address(tmp_path, program):
    alone = ["unshare", "--map-root-user", "--uts", "--net"]
    if not shutil.which("ip") or started([*alone, "true"]).returncode:
        pytest.skip("needs iproute2, and namespaces")
    rename = 'ip link set lo up && hostname no-address && unset SPARK_LOCAL_IP && exec "$@"'
    text = DATA / "text/stopwords.txt"
    job = [own_program(program), ROOT / "ngram_tasks.py", "lengths", text, tmp_path / "out"]
    done = started([*alone, "sh", "-c", rename, "sh", *job], PATH=os.environ["PATH"])
    assert done.returncode == 0 and (tmp_path / "out/_SUCCESS").exists(), done.stderr


def test_a_java_that_runs_out_of_memory_exits(save):
    script = "import pyspark; pyspark.SparkContext()._jvm.java.util.ArrayList(2**30)"
    done = started([own_program("spark-submit"), save("hog.py", script)])
    assert done.returncode == 3 and "OutOfMemoryError" in done.stdout + done.stderr


@pytest.mark.parametrize("name", tune.EDITS)
def test_each_edit_found_its_line_in_pyspark(name):
    assert tune.EDITS[name][1] in (tune.HOME / name).read_text()


def test_a_docker_images_whole_seconds_need_no_new_tuning(tmp_path, monkeypatch):
    (jars := tmp_path / "jars").mkdir()
    monkeypatch.setattr(tune, "HOME", tmp_path)
    prints = []
    for seconds in 1000.75, 1000, 1001:
        os.utime(jars, (seconds, seconds))
        prints.append(tune.fingerprint())
    assert prints[0] == prints[1] != prints[2]
