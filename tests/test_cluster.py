import pytest

from tests.support import DATA, finished, lines_of, lone_copy, until
from tools.grading.assignments.ngrams import oracle
from tools.spark.cluster import cluster
from tools.spark.processes import spark_submit

COPIES = 1500


@pytest.mark.skipif(not spark_submit().with_name("spark-class").exists(), reason="no spark-class")
def test_a_worker_killed_mid_job_changes_nothing(tmp_path):
    text, events = DATA / "text/harbour.txt", tmp_path / "events"
    (big := tmp_path / "big.txt").write_bytes((text.read_bytes() + b"9 ") * COPIES)
    events.mkdir()
    settings = {
        "eventLog.enabled": "true",
        "eventLog.dir": events,
        "eventLog.compress": "false",
        "eventLog.rolling.enabled": "false",
        "eventLog.buffer.kb": 1,
        "default.parallelism": 12,
        "cores.max": 2,
        "scheduler.minRegisteredResourcesRatio": 1,
    }
    options = [
        word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")
    ]

    def logged():
        return "".join(path.read_text() for path in events.glob("app*"))

    with cluster(tmp_path / "cluster") as spark:
        with lone_copy(
            tmp_path,
            "ngram_tasks.py",
            "count",
            big,
            tmp_path / "out",
            3,
            options=spark.options + options,
        ) as job:
            until(lambda: logged().count("SparkListenerTaskEnd") >= 4, job)
            for process in spark.workers[0].family():
                process.kill()
            finished(job)
        assert "ExecutorLostFailure" in logged()
    assert not any(worker.family() for worker in spark.workers)
    big.unlink()
    assert lines_of(tmp_path / "out/part-r-00000") == [
        f"{line[:6]}{int(line[6:]) * COPIES}" for line in oracle("count", [text], 3)
    ]
