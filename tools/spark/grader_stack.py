"""Installs the course's Python 3.6, Spark 2.3.2 and Java 8 once, and prints their spark-submit.

    stack=$(./run_all.sh grader-stack) && SPARK_SUBMIT=$stack ./run_all.sh grade DIR

They go to $GRADER_STACK_HOME, or to the user's cache. It needs Linux and micromamba.
"""

import argparse
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

PYSPARK = "pyspark-2.3.2"
LIBRARIES = "tweepy==4.6.0 requests==2.27.1 urllib3==1.26.20 idna==3.10 certifi==2025.4.26"
X86_LIBRARIES = Path("/usr/x86_64-linux-gnu")
SUBMIT = """#!/bin/sh
unset PYTHONPATH PYSPARK_DRIVER_PYTHON SPARK_CONF_DIR
export JAVA_HOME={home} SPARK_HOME={home}/spark PYSPARK_PYTHON={home}/bin/python
export SPARK_LOCAL_IP=127.0.0.1 LC_ALL=C
exec {home}/spark/bin/spark-submit "$@"
"""


class Missing(Exception):
    pass


def emulator() -> str:
    """Return the command that emulates x86_64, or "" on such a machine. The stack needs one."""
    if platform.machine() == "x86_64":
        return ""
    if not (shutil.which("qemu-x86_64") and (X86_LIBRARIES / "lib/libstdc++.so.6").exists()):
        packages = "qemu-user libc6-amd64-cross libstdc++6-amd64-cross"
        raise Missing(f"this machine must emulate x86_64: sudo apt install {packages}")
    return f"qemu-x86_64 -L {X86_LIBRARIES}"


def call(*command: object) -> None:
    env = os.environ | {"CONDA_OVERRIDE_GLIBC": "2.36"}
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr, env=env)


def install_spark(home: Path, scratch: Path) -> None:
    """Install Spark 2.3.2 from its source package, whose setup.py needs an old pypandoc."""
    call(sys.executable, "-m", "venv", scratch / "venv")
    pip = [scratch / "venv/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    call(*pip, "install", "setuptools", "wheel", "pypandoc<1.8")
    call(*pip, "download", "--no-deps", "--no-build-isolation", "-d", scratch, "pyspark==2.3.2")
    for_3_6 = ["--python-version", "3.6", "--only-binary", ":all:", "--no-compile", "--target"]
    call(*pip, "install", *for_3_6, home / "env/lib/python3.6/site-packages", *LIBRARIES.split())
    with tarfile.open(scratch / f"{PYSPARK}.tar.gz") as archive:
        archive.extractall(scratch)
    (home / "spark/python").mkdir(parents=True)
    for part in "deps/bin", "deps/jars", "lib", "pyspark":
        place = "spark" if part.startswith("deps") else "spark/python"
        shutil.move(scratch / PYSPARK / part, home / place)


def install(home: Path) -> None:
    if sys.platform != "linux" or not shutil.which("micromamba"):
        raise Missing("the course's stack needs Linux, and micromamba on the PATH")
    emulate, sign = emulator(), home / ".grader-stack"
    if not sign.exists() and any(home.glob("*")):
        raise Missing(f"{home} holds other files; set GRADER_STACK_HOME to a new folder")
    for unfinished in "bin", "env", "spark":
        shutil.rmtree(home / unfinished, ignore_errors=True)
    (home / "bin").mkdir(parents=True)
    sign.touch()
    source = ["--platform", "linux-64", "--override-channels", "-c", "conda-forge"]
    call("micromamba", "create", "-y", "-q", "-p", home / "env", *source, "python=3.6", "openjdk=8")
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        install_spark(home, Path(scratch))
    quoted = shlex.quote(str(home))
    for name in "python", "java":
        (home / "bin" / name).write_text(
            f'#!/bin/sh\nexec {emulate} {quoted}/env/bin/{name} "$@"\n'
        )
    (home / "bin/spark-submit").write_text(SUBMIT.format(home=quoted))
    for program in [*home.glob("spark/bin/*"), *sorted(home.glob("bin/*"))]:
        program.chmod(0o755)


def main() -> None:
    argparse.ArgumentParser(
        "run_all.sh grader-stack",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    ).parse_args()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = Path(os.environ.get("GRADER_STACK_HOME") or cache / "spark-assignments-stack").absolute()
    if not os.access(home / "bin/spark-submit", os.X_OK):
        install(home)
    print(home / "bin/spark-submit")


if __name__ == "__main__":
    try:
        main()
    except (Missing, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"run_all.sh: error: {error}")
