"""The stream and rules endpoints of the X API v2, on loopback."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP, HANG = object(), object()  # end a connection mid-message; or go silent
USERS_RULE = {"id": "1", "value": "dogs"}


def post(tag, rule_id="2"):
    data = {"id": "1", "text": "", "entities": {"hashtags": [{"tag": tag}]}}
    return json.dumps({"data": data, "matching_rules": [{"id": rule_id, "tag": ""}]})


class FakeX(ThreadingHTTPServer):
    """Each connection to a stream gets the next of `plays`: a status, or a list of messages."""

    def __init__(self, plays, rules=(USERS_RULE,), rule_statuses=()):
        super().__init__(("127.0.0.1", 0), Handler)
        self.plays, self.rules, self.rule_statuses = list(plays), list(rules), list(rule_statuses)
        self.connections, self.tokens, self.done = [], set(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        x = self.server
        x.tokens.add(self.headers["Authorization"])
        if self.path.endswith("/rules"):
            return self.answer(200, {"data": x.rules} if x.rules else {"meta": {}})
        x.connections.append((time.monotonic(), self.path))
        play = x.plays.pop(0) if x.plays else [HANG]
        if isinstance(play, int):
            return self.answer(play, {"title": "Refused", "connection_issue": "TooManyConnections"})
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        with suppress(OSError):
            for message in play:
                if message is HANG:
                    return x.done.wait()
                if message is DROP:
                    return self.wfile.write(b'ff\r\n{"data"')
                data = message.encode() + b"\r\n"
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")

    def do_POST(self):
        x, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if x.rule_statuses:
            return self.answer(x.rule_statuses.pop(0), {"title": "Refused"})
        for rule in body.get("add", ()):
            if rule["value"] in [known["value"] for known in x.rules]:
                return self.answer(201, {"errors": [{"title": "DuplicateRule", "id": "1"}]})
            if rule["value"].startswith("("):
                return self.answer(200, {"errors": [{"title": "Invalid", "details": ["open ("]}]})
            x.rules.append(rule | {"id": str(len(x.rules) + 1)})
            return self.answer(201, {"data": x.rules[-1:]})
        x.rules = [
            rule for rule in x.rules if rule["id"] not in body.get("delete", {}).get("ids", ())
        ]
        self.answer(200, {"meta": {}})
