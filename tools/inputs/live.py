"""Shows Bluesky's top hashtags through task3.py, until Ctrl-C. It needs no account.

Each post is served as a v1.1 tweet on a loopback port, where your own script may read it too.
"""

import argparse
import json
import socket
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Lock, Thread
from typing import BinaryIO

from tools.command import UserError, run
from tools.inputs.bluesky import URL, Jetstream, say
from tools.paths import OUT
from tools.spark.processes import Job, spark_submit

STALL = 10  # seconds for which a client may hold up the others


class Bridge:
    """Sends each line to every client of the moment, and appends it to a file."""

    def __init__(self, port: int, file: BinaryIO | None) -> None:
        self.listener, self.file = socket.create_server(("127.0.0.1", port)), file
        self.port: int = self.listener.getsockname()[1]
        self.clients: list[socket.socket] = []
        self.has_client, self.writing, self.posts = Event(), Lock(), 0
        Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            client, _ = self.listener.accept()
            client.settimeout(STALL)
            self.clients.append(client)
            self.has_client.set()

    def send(self, line: bytes) -> None:
        with self.writing:
            if self.file:
                self.file.write(line)
                self.file.flush()
            self.posts += 1
        for client in self.clients[:]:
            try:
                client.sendall(line)
            except OSError as error:
                self.clients.remove(client)
                client.close()
                if isinstance(error, TimeoutError):
                    say(f"dropped a client that read nothing for {STALL} s")


def is_json_lines(first: bytes, second: bytes) -> bool:
    """Judge a file by its first two lines. Only our own may be cut off in the first."""

    def is_object(line: bytes) -> bool:
        with suppress(ValueError):
            return isinstance(json.loads(line), dict)
        return False

    is_ours = first.startswith(b'{"created_at": ') and (not second or is_object(second))
    return is_object(first) or is_ours


def appending(path: Path) -> BinaryIO:
    """Open a JSON Lines file to append to, and end a line that an earlier run cut off."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    if file.tell():
        file.seek(0)
        if b"\0" in (first := file.readline()) or not is_json_lines(first, file.readline()):
            raise UserError(f"{path} is not JSON Lines, so nothing is added to it")
        file.seek(-1, 2)
        file.write(b"" if file.read() == b"\n" else b"\n")
    return file


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run_all.sh live", description=__doc__)
    add = parser.add_argument
    add("--save", metavar="FILE", type=Path, help="append the posts, for tweet_analysis.py")
    add("--port", type=int, default=0, help="for the tweets (default: a free one)")
    add("--bridge-only", action="store_true", help="do not run task3.py")
    add("--out", metavar="FILE", type=Path, default=OUT / "live.txt", help="for task3.py")
    add("--url", default=URL, help="a Jetstream of version 1 or 2")
    args = parser.parse_args()
    if not (0 <= args.port <= 65535 and args.url.startswith(("ws://", "wss://"))):
        parser.error("--port is 0 to 65535, and --url starts with wss:// or ws://")
    if args.save and args.save.resolve() == args.out.resolve():
        parser.error("--save and --out must be two files")
    if args.save and args.save.suffix in (".gz", ".bz2"):
        parser.error("--save writes plain text; name it .jsonl")
    return args


def main() -> int:
    args = parse_args()
    stream, failure = Jetstream(args.url), Future[None]()
    bridge = Bridge(args.port, appending(args.save) if args.save else None)

    def relay() -> None:
        if not (args.bridge_only and args.save):
            bridge.has_client.wait()  # so that the first client misses nothing
        try:
            for tweet in stream.tweets():
                bridge.send(json.dumps(tweet).encode() + b"\n")
        except Exception as error:
            failure.set_exception(error)

    say(f"serving posts as tweets on 127.0.0.1:{bridge.port}; Ctrl-C ends it")
    Thread(target=relay, daemon=True).start()
    code = None
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        command = [spark_submit(), "task3.py", bridge.port, args.out.absolute()]
        task3 = None if args.bridge_only else stack.enter_context(Job(command, None))
        while code is None:
            with suppress(TimeoutError):
                failure.result(0.2)
            code = task3.wait(0) if task3 else None
    bridge.writing.acquire()  # the saved file ends with a whole line
    saved = f", saved in {args.save}" if args.save else ""
    say(f"posts: {bridge.posts}{saved}; unreadable events skipped: {stream.skipped}")
    return code or 0


if __name__ == "__main__":
    run(main)
