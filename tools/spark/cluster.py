"""A standalone Spark cluster on loopback: a master and two workers of one core each."""

import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tools.spark.processes import Job, free_port, spark_submit


def await_log(job: Job, text: str) -> None:
    while text not in job.output():
        if job.wait(0.2) is not None or job.seconds > 600:
            sys.exit(f"run_all.sh: error: the cluster did not start; see {job.log}")
    time.sleep(0.1)


@contextmanager
def cluster(folder: Path) -> Iterator[list[str]]:
    """Start the cluster, and give the options that send spark-submit to it."""
    folder.mkdir(parents=True, exist_ok=True)
    settings = folder / "spark.conf"  # a secret keeps this machine's other users out
    settings.touch(0o600)
    settings.write_text(
        f"spark.authenticate true\nspark.authenticate.secret {secrets.token_hex()}\n"
        "spark.master.rest.enabled false\nspark.ui.killEnabled false\n"
    )
    port = free_port()
    url = f"spark://127.0.0.1:{port}"

    with ExitStack() as stack:

        def start(name: str, role: str, ready: str, *arguments: object) -> None:
            command = [
                spark_submit().with_name("spark-class"),
                f"org.apache.spark.deploy.{role}",
                "--host",
                "127.0.0.1",
                "--webui-port",
                0,
                "--properties-file",
                settings,
            ]
            stock = {"SPARK_CONF_DIR": str(folder)}  # as on any cluster, and with a full log
            job = Job([*command, *arguments], folder / f"{name}.log", folder, stock)
            stack.enter_context(job)
            await_log(job, ready)

        start("master", "master.Master", "I have been elected leader", "--port", port)
        for name in "worker-1", "worker-2":
            size = ["--cores", 1, "--memory", "1g", "--work-dir", folder / name]
            start(name, "worker.Worker", "Successfully registered with master", *size, url)
        yield ["--master", url, "--properties-file", str(settings)]
