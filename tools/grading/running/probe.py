"""Under spark-submit, prints where Spark, Java and Python are. It runs on Python 3.6 too."""

import json
import os
import re
import shutil
import subprocess
import sys

import pyspark


def ask_java_for_its_home() -> str:
    """Return Java's folder. The `java` on the PATH may be a shim, which lies elsewhere."""
    said = subprocess.check_output(
        ["java", "-XshowSettings:properties", "-version"], stderr=subprocess.STDOUT
    )
    return os.fsdecode(re.findall(rb"java\.home = (.*)", said)[0])


if __name__ == "__main__":
    java_home = os.environ.get("JAVA_HOME") or ask_java_for_its_home()
    spark_home = os.environ.get("SPARK_HOME") or os.path.dirname(pyspark.__file__)
    python = shutil.which(os.environ.get("PYSPARK_PYTHON", "")) or sys.executable
    env = {"JAVA_HOME": java_home, "SPARK_HOME": spark_home, "PYSPARK_PYTHON": python}
    print("\nfound:", json.dumps({"env": env, "prefixes": [sys.prefix, sys.base_prefix]}))
