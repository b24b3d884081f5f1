"""Under spark-submit, prints where Spark, Java and Python are. It runs on Python 3.6 too."""

import json
import os
import shutil
import sys

import pyspark

if __name__ == "__main__":
    java = os.path.realpath(shutil.which("java") or "/usr/bin/java")
    java_home = os.environ.get("JAVA_HOME") or os.path.dirname(os.path.dirname(java))
    spark_home = os.environ.get("SPARK_HOME") or os.path.dirname(pyspark.__file__)
    python = shutil.which(os.environ.get("PYSPARK_PYTHON", "")) or sys.executable
    env = {"JAVA_HOME": java_home, "SPARK_HOME": spark_home, "PYSPARK_PYTHON": python}
    print("\nfound:", json.dumps({"env": env, "prefixes": [sys.prefix, sys.base_prefix]}))
