"""A spark-submit without Spark, for tests of the grader that need many runs of plain scripts."""

import os
import sys
from pathlib import Path

words = sys.argv[1:]
for word in words:
    if "eventLog.dir" in word:
        Path(word.rpartition("=")[2], "app").write_text("SparkListenerJobStart")
if "--py-files" in words:
    os.environ["PYTHONPATH"] = words[words.index("--py-files") + 1]
start = next(place for place, word in enumerate(words) if word.endswith(".py"))
os.execv(sys.executable, [sys.executable, *words[start:]])
