"""A real HDFS on loopback, from the jars that .ci/yarn downloads."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from pathlib import Path
from xml.sax.saxutils import escape

from tools.command import UserError
from tools.spark.processes import Job, free_port

SPARK_JARS = Path(str(files("pyspark") / "jars"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "spark-assignments-ci")
ADDRESSES = "namenode.http-", "datanode.", "datanode.http.", "datanode.ipc."


def server_jars() -> Path | None:
    """Return the folder with the servers of Spark's own Hadoop, if it has been downloaded."""
    version = next(SPARK_JARS.glob("hadoop-client-api-*.jar")).stem.rpartition("-")[2]
    return CACHE / version if (CACHE / version).exists() else None


@contextmanager
def hdfs(folder: Path) -> Iterator[Callable[[Path], str]]:
    """Start an empty HDFS in an empty folder. Give a function that uploads a file, and names it."""
    uri = f"hdfs://127.0.0.1:{free_port()}"
    settings = {"fs.defaultFS": uri, "hadoop.tmp.dir": folder, "dfs.replication": 1}
    settings |= {f"dfs.{name}address": "127.0.0.1:0" for name in ADDRESSES}
    settings["dfs.namenode.datanode.registration.ip-hostname-check"] = "false"
    entries = (
        f"<name>{key}</name><value>{escape(str(one))}</value>" for key, one in settings.items()
    )
    properties = "".join(f"<property>{entry}</property>" for entry in entries)
    for name in "core-site.xml", "hdfs-site.xml":
        (folder / name).write_text(f"<configuration>{properties}</configuration>")
    java = ["java", "-cp", f"{folder}:{server_jars()}/*:{SPARK_JARS}/*"]
    java.append("--add-opens=java.base/java.lang=ALL-UNNAMED")

    def hadoop(program: str, *arguments: str) -> list[str]:
        return [*java, f"org.apache.hadoop.{program}", *arguments]

    def upload(path: Path) -> str:
        command = hadoop("fs.FsShell", "-put", "-f", path.as_uri(), "/")
        for _ in range(30):  # until the servers are up
            if not (done := subprocess.run(command, capture_output=True, text=True)).returncode:
                return f"{uri}/{path.name}"
        raise UserError(f"HDFS did not take {path.name}: {done.stderr.strip()[-300:]}")

    with Job(hadoop("hdfs.server.namenode.NameNode", "-format"), folder / "format.log") as job:
        job.wait()
    with ExitStack() as servers:
        for server in "namenode.NameNode", "datanode.DataNode":
            servers.enter_context(Job(hadoop(f"hdfs.server.{server}"), folder / f"{server}.log"))
        yield upload
