"""Twitter's streams, v1.1 and v2, replayed on loopback for scripts that use tweepy."""

import http.client
import json
import re
import socket
from collections.abc import Callable
from datetime import UTC, datetime

from tools.inputs.synthetic import plain_tweet
from tools.stream_server import StreamServer

HEAD = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
ACCOUNT = {"id": 1, "id_str": "1", "name": "Student", "screen_name": "student"}
RULE = {"id": "1", "value": "has:hashtags", "tag": ""}
SUMMARY = {"created": 1, "not_created": 0, "valid": 1, "invalid": 0, "deleted": 1, "not_deleted": 0}
RULES_META = {"sent": "2024-04-06T00:00:00.000Z", "result_count": 1, "summary": SUMMARY}
# Scripts often try their keys on some other call first. The first pattern that fits answers it.
ANSWERS = {
    "/oauth2/token": {"token_type": "bearer", "access_token": "made-up"},
    "/2/.*/rules": {"data": [RULE], "meta": RULES_META},
    "/2/users/": {"data": {"id": "1", "name": "Student", "username": "student"}},
    "/2/": {"meta": {"result_count": 0}},
    "/1.1/search/": {"statuses": [], "search_metadata": {}},
    "/1.1/.*(timeline|trends|lookup)": [],
    "/": ACCOUNT,
}


def needs_tweepy_3(names: set[str]) -> bool:
    """Return whether a script uses tweepy's StreamListener. Its class may have any name.

    >>> needs_tweepy_3({"tweepy", ".StreamListener"})
    True
    >>> needs_tweepy_3({"tweepy.streaming.*", "StreamListener"})
    True
    >>> needs_tweepy_3({"tweepy", ".Stream", "MyStreamListener", "StreamListener"})
    False
    """
    if "StreamListener" in names and names & {"tweepy.*", "tweepy.streaming.*"}:
        return True
    return any(re.fullmatch(r"(tweepy[\w.]*)?\.StreamListener", name) for name in names)


def streamed(number: int, when: datetime, author: int, words: str, tags: list[str]) -> str:
    """Return a v1.1 tweet with the stream's further fields, which a script may print."""
    tweet = plain_tweet(number, when, author, words, tags)
    tweet |= {"in_reply_to_screen_name": None, "contributors": None, "filter_level": "low"}
    tweet["timestamp_ms"] = str(int(when.replace(tzinfo=UTC).timestamp() * 1000))
    user = tweet["user"]
    user |= {"lang": "en", "time_zone": None, "utc_offset": None}
    user["profile_image_url"] = user["profile_image_url_https"]
    return json.dumps(tweet)


def in_v2(line: bytes) -> bytes:
    """Convert a plain v1.1 tweet to the form of the v2 stream, which leaves out empty lists."""
    old = json.loads(line)
    when = datetime.strptime(old["created_at"], "%a %b %d %H:%M:%S %z %Y")
    tweet = {
        "id": old["id_str"],
        "edit_history_tweet_ids": [old["id_str"]],
        "text": old["text"],
        "author_id": old["user"]["id_str"],
        "created_at": f"{when:%Y-%m-%dT%H:%M:%S}.000Z",
        "lang": old["lang"],
        "source": "Web App",
        "conversation_id": old["id_str"],
        "possibly_sensitive": False,
        "reply_settings": "everyone",
        "public_metrics": {"retweet_count": 0, "reply_count": 0, "like_count": 0, "quote_count": 0},
    }
    user = old["user"]
    author = {"id": user["id_str"], "name": user["name"], "username": user["screen_name"]}
    tags = [
        {"start": tag["indices"][0], "end": tag["indices"][1], "tag": tag["text"]}
        for tag in old["entities"]["hashtags"]
    ]
    tweet |= {"entities": {"hashtags": tags}} if tags else {}
    more = {"includes": {"users": [author]}, "matching_rules": [{"id": "1", "tag": ""}]}
    return json.dumps({"data": tweet, **more}).encode()


class TwitterReplay(StreamServer):
    """Answers as Twitter would. A request holds the student's keys, and is kept nowhere."""

    def greet(self, client: socket.socket) -> Callable[[bytes], bytes] | None:
        with client.makefile("rb") as request:
            first_line = request.readline(65536).decode("latin-1")
            request.read(int(http.client.parse_headers(request).get("Content-Length", 0)))
        path = first_line.partition(" ")[2]
        if not path.startswith("/"):  # another program, which has this as its proxy
            client.sendall(HEAD % b"404 Not Found" + b'{"error": "the grader has only the stream"}')
            return None
        client.sendall(HEAD % b"200 OK")
        if re.match(r"/2/tweets/\w+/stream[? ]", path):
            return lambda line: in_v2(line) + b"\r\n"
        if re.match(r"/1.1/statuses/(sample|filter)", path):
            if "delimited=length" in path:
                return lambda line: b"%d\r\n%s\r\n" % (len(line) + 2, line)
            return lambda line: line + b"\r\n"
        answer = next(ANSWERS[pattern] for pattern in ANSWERS if re.match(pattern, path))
        client.sendall(json.dumps(answer).encode())
        return None
