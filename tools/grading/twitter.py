"""Twitter's v1.1 stream, replayed on loopback for scripts that use tweepy."""

import http.client
import socket
from collections.abc import Callable

from tools.stream_server import StreamServer

HEAD = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
ACCOUNT = b'{"id": 1, "id_str": "1", "name": "Student", "screen_name": "student"}'


class TwitterReplay(StreamServer):
    """A request holds the student's keys. It is read, and kept nowhere."""

    def greet(self, client: socket.socket) -> Callable[[bytes], bytes] | None:
        with client.makefile("rb") as request:
            first_line = request.readline(65536)
            request.read(int(http.client.parse_headers(request).get("Content-Length", 0)))
        if b" /1.1/account/verify_credentials" in first_line:
            client.sendall(HEAD % b"200 OK" + ACCOUNT)
        elif b" /1.1/statuses/sample" in first_line or b" /1.1/statuses/filter" in first_line:
            client.sendall(HEAD % b"200 OK")
            if b"delimited=length" in first_line:
                return lambda line: b"%d\r\n%s\r\n" % (len(line) + 2, line)
            return lambda line: line + b"\r\n"
        else:
            client.sendall(HEAD % b"404 Not Found" + b'{"error": "the grader has only the stream"}')
        return None
