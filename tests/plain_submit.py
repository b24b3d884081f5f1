"""A spark-submit without Spark, for tests of the grader that need many runs of plain scripts."""

import os
import sys
from pathlib import Path

words = sys.argv[1:]
[events] = [word.rpartition("=")[2] for word in words if "eventLog.dir" in word]
Path(events, "app").write_text("SparkListenerJobStart")
start = next(place for place, word in enumerate(words) if word.endswith(".py"))
os.environ["PYTHONPATH"] = words[words.index("--py-files") + 1]
os.execv(sys.executable, [sys.executable, *words[start:]])
