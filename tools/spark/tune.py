"""Makes the Spark in .venv start fast and quietly. run_all.sh calls this before each command."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tools.spark.processes import Job, own_program

CONF = Path(__file__).with_name("conf")
PACKAGES = Path(sysconfig.get_path("purelib"))
HOME = PACKAGES / "pyspark"
ARCHIVE, STAMP = HOME / "conf/classes.jsa", HOME / "conf/tuned"
PLACES = {"find-spark-home": own_program("python").parent, "compiled_pyspark.pth": PACKAGES}

EDITS = {
    # As it is, this line fails in a path with spaces.
    "bin/load-spark-env.sh": (". ${SPARK_ENV_SH}\n", '. "${SPARK_ENV_SH}"\n'),
    # Spark has no setting that takes an option out of Java's command, or reorders its class path.
    "bin/spark-class": (
        '\nexec "${CMD[@]}"',
        '\nif declare -F tune_java >/dev/null; then tune_java; fi; exec "${CMD[@]}"',
    ),
    # On a Unix socket, an idle worker would print a trace when Spark ends.
    "daemon.py": (
        "            outfile.flush()\n        except Exception:\n",
        "            outfile.flush()\n        except BrokenPipeError:\n            os._exit(1)\n"
        "        except Exception:\n",
    ),
}


def fingerprint() -> str:
    """Return a hash of all that the settings and the archive depend on."""
    java = Path(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else "java"
    version = subprocess.run([java, "-version"], capture_output=True).stderr
    jars = int((HOME / "jars").stat().st_mtime)  # a Docker image keeps only whole seconds
    settings = [path.read_bytes() for path in sorted(CONF.iterdir())]
    return hashlib.sha256(repr([version, HOME, jars, settings, EDITS]).encode()).hexdigest()


def configure() -> None:
    (HOME / "conf").mkdir(exist_ok=True)
    for path in CONF.iterdir():
        shutil.copyfile(path, PLACES.get(path.name, HOME / "conf") / path.name)
    for name, (old, new) in EDITS.items():
        script = HOME / name
        script.write_text(script.read_text().replace(old, new))


def make_archive() -> bool:
    """Run one small job, and have Java save the classes that it loaded."""
    ARCHIVE.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        script = shutil.copy(Path(__file__).with_name("warm_up.py"), folder)
        command = [own_program("spark-submit"), "--master", "local[2]", Path(script).name]
        env = dict.fromkeys(["SPARK_HOME", "SPARK_CONF_DIR"], "")
        env |= {"SPARK_SUBMIT_OPTS": "-XX:ArchiveClassesAtExit=draft", "PYSPARK_PYTHON": "python3"}
        with Job(command, HOME / "conf/archive.log", Path(folder), env) as job:
            if job.wait(600) == 0 and Path(folder, "draft").exists():
                # Java would crash on half an archive.
                Path(shutil.move(Path(folder, "draft"), HOME / "conf/draft")).replace(ARCHIVE)
    return ARCHIVE.exists()


def main() -> None:
    wanted = fingerprint()
    if STAMP.exists() and STAMP.read_text() == wanted:
        return
    print("Tuning Spark's start, once", file=sys.stderr)
    configure()
    if not make_archive():
        print(f"Spark will start more slowly; see {HOME}/conf/archive.log", file=sys.stderr)
    STAMP.write_text(wanted)


if __name__ == "__main__":
    main()
