"""What a run leaves besides its output: its log, and Spark's record of its jobs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from tools.grading.running.scratch import regular_files
from tools.grading.task import DATAFRAME_MARKERS, JOB, STREAMING_JOB

KEPT_BYTES = 2**19  # of a log's head, and again of its tail
ERROR = re.compile(r"(?:: |Caused by: )?((?:[\w$]+\.)*\w*(?:Error|Exception)\b.*|.*: error: .*)")
WRAPPERS = re.compile("An error occurred while calling|Job aborted due to|: Traceback|Exception:?$")


@contextmanager
def capped(path: Path) -> Iterator[int]:
    """Give a file descriptor to print to. The file gets only the head and tail of a flood."""

    def keep() -> None:
        with open(reading, "rb", buffering=0) as pipe, path.open("wb", buffering=0) as file:
            while data := pipe.read(KEPT_BYTES - file.tell()):
                file.write(data)
            tail, size = bytearray(), 0
            while data := pipe.read(2**16):
                tail += data
                size += len(data)
                del tail[:-KEPT_BYTES]
            if size > KEPT_BYTES:
                file.write(b"\n[%d bytes are left out here]\n" % (size - KEPT_BYTES))
            file.write(tail)

    path.parent.mkdir(parents=True, exist_ok=True)
    reading, writing = os.pipe()
    keeper = Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield writing
    finally:
        os.close(writing)
        keeper.join(10)


def cause_in(log: str, script: str) -> str:
    r"""Return the script's own last place in a trace, and the errors that say why.

    >>> cause_in("Py4JJavaError: An error occurred while calling o27\n: a.IOException: Gone", "")
    'a.IOException: Gone'
    """
    lines = [line.strip()[:300] for line in log.splitlines() if line.strip()]
    places = [line for line in lines if re.match(rf'File "(.*/)?{re.escape(script)}"', line)]
    errors = [found[1] for found in map(ERROR.fullmatch, lines) if found]
    causes = [error for error in errors if not WRAPPERS.search(error)] or errors
    return "\n".join(places[-1:] + (list(dict.fromkeys(causes))[-3:] or lines[-3:]))


def event_options(folder: Path) -> list[str]:
    folder.mkdir()
    settings = {"enabled": "true", "dir": folder, "compress": "false", "rolling.enabled": "false"}
    return [f"--conf=spark.eventLog.{key}={value}" for key, value in settings.items()]


def event_markers(folder: Path) -> str:
    """Return the markers that Spark's event log holds."""
    found = set()
    for path in regular_files(folder):
        with path.open(encoding="utf-8", errors="replace") as events:
            while event := events.readline(2**24):
                found |= {
                    sign for sign in (JOB, STREAMING_JOB, *DATAFRAME_MARKERS) if sign in event
                }
    return " ".join(sorted(found))
