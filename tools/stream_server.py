#!/usr/bin/env python3
"""Serves a file's lines on loopback, in place of the course's generate_stream.jar.

    python3 tools/stream_server.py data/yelp/first.json 9999 100

Each client gets random lines for ever, one every MILLISECONDS. With --in-order it gets each line
once, and the connection then stays open.
"""

from __future__ import annotations

import argparse
import itertools
import math
import random
import socket
import sys
import threading
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

MAX_CLIENTS = 32  # at once; further ones wait


class StreamServer:
    """Serves lines on loopback in a `with` block. With `record`, it logs each line sent."""

    def __init__(
        self,
        lines: list[bytes],
        port: int | socket.socket = 0,  # or a socket that listens already
        milliseconds: float = 100,
        in_order: bool = False,
        seed: int | None = None,
        record: bool = False,
    ) -> None:
        self.lines, self.interval = lines, milliseconds / 1000
        self.in_order, self.seed, self.record = in_order, seed, record
        self.logs: list[list[tuple[float, bytes]]] = [[]]
        self.clients: list[socket.socket] = []
        self.closed = threading.Event()
        self.listener = socket.create_server(("127.0.0.1", port)) if isinstance(port, int) else port
        self.listener.settimeout(0.1)
        self.port: int = self.listener.getsockname()[1]
        self.acceptor = threading.Thread(target=self.accept, daemon=True)

    def __enter__(self) -> StreamServer:
        self.acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.acceptor.join()
        self.listener.close()
        for client in self.clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    @property
    def sent(self) -> list[tuple[float, bytes]]:
        """Return what the main client was sent. A probe of the port does not count."""
        return max(self.logs, key=len)

    def accept(self) -> None:
        while not self.closed.is_set():
            if sum(client.fileno() >= 0 for client in self.clients) >= MAX_CLIENTS:
                self.closed.wait(0.1)
                continue
            with suppress(OSError):  # a time-out, so that closing is noticed
                client, _ = self.listener.accept()
                self.clients.append(client)
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def script(self) -> Iterator[bytes]:
        rng = random.Random(self.seed)
        return iter(self.lines) if self.in_order else iter(lambda: rng.choice(self.lines), None)

    def greet(self, client: socket.socket) -> Callable[[bytes], bytes] | None:
        """Return a function that frames each line for this client, or None if it gets none."""
        return lambda line: line + b"\n"

    def serve(self, client: socket.socket) -> None:
        """Send all that is due by the clock, so that the rate holds however coarse a sleep is."""
        script, start, count = self.script(), time.monotonic(), 0
        log: list[tuple[float, bytes]] = []
        self.logs.append(log)
        with client, suppress(OSError):
            frame = self.greet(client)
            while frame and not self.closed.is_set():
                due = (time.monotonic() - start) // self.interval + 1 if self.interval else math.inf
                lines = list(itertools.islice(script, int(min(max(due - count, 1), 1000))))
                if not lines:
                    self.closed.wait()
                    return
                if self.record:
                    log.extend(zip(itertools.repeat(time.time()), lines))
                client.sendall(b"".join(map(frame, lines)))
                count += len(lines)
                pause = start + count * self.interval - time.monotonic()
                self.closed.wait(max(pause, 0.002))


def read_lines(path: Path) -> list[bytes]:
    return [line for line in path.read_bytes().removeprefix(BOM_UTF8).splitlines() if line.strip()]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("port", metavar="PORT", type=int, help="0 picks a free one")
    parser.add_argument("milliseconds", metavar="MILLISECONDS", type=float)
    parser.add_argument("--seed", type=int, help="makes the random order repeatable")
    parser.add_argument("--in-order", action="store_true", help="send each line once")
    args = parser.parse_args()
    if not (0 <= args.port <= 65535 and 0 <= args.milliseconds <= 1e9):
        parser.error("PORT is 0 to 65535, and MILLISECONDS is 0 or more")
    try:
        lines = read_lines(args.file)
        if not lines or b"\0" in lines[0]:
            sys.exit(f"{parser.prog}: error: {args.file} is empty, or is not UTF-8 text")
        server = StreamServer(lines, args.port, args.milliseconds, args.in_order, args.seed)
    except OSError as error:
        sys.exit(f"{parser.prog}: error: {error}")
    with server, suppress(KeyboardInterrupt):
        print(f"serving {len(lines)} lines on 127.0.0.1:{server.port}", flush=True)
        server.closed.wait()


if __name__ == "__main__":
    main()
