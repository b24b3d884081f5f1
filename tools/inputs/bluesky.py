"""Follows Bluesky's Jetstream, in either version, and turns its posts into v1.1 tweets."""

import hashlib
import json
import re
import ssl
import sys
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

import certifi
import websocket

from tools.command import UserError

URL = (
    "wss://jetstream.us-east.bsky.network/xrpc/network.bsky.jetstream.subscribeEvents"
    "?kinds=commit&collections=app.bsky.feed.post"
)
POST, TAG = "app.bsky.feed.post", "app.bsky.richtext.facet#tag"
REWIND = 5_000_000  # microseconds: events are not quite in order, and servers' clocks differ
KEPT = 36 * 3600 * 10**6  # microseconds for which a server keeps its events
REMEMBERED = 100_000  # posts, to know those that a resumed stream sends again
OLD = 3600  # seconds between the making of a post and its event, past which it is history
TID_DIGITS = "234567abcdefghijklmnopqrstuvwxyz"
SILENCE, LONGEST_WAIT = 30, 30  # seconds

Json = dict[str, Any]


def say(message: str) -> None:
    printable = "".join(char if char.isprintable() else " " for char in message)
    print("live:", printable, file=sys.stderr, flush=True)


def event_of(frame: Json) -> Json:
    """Return either version's event in one shape. `when` is its time, or None."""
    if "payload" in frame:
        event = frame["payload"]
        return {**event, "when": datetime.fromisoformat(event["time"]) if "time" in event else None}
    when = datetime.fromtimestamp(frame["time_us"] / 1e6, UTC)
    return {**frame, **frame.get("commit", {}), "when": when}


def is_history(event: Json) -> bool:
    """Return whether a post is an old one that version 2 sends again in a resync.

    A post's key is usually a TID: the microseconds of its making, and 10 more bits, in base 32.
    """
    if "seq" not in event or not re.fullmatch(f"[{TID_DIGITS}]{{13}}", event["rkey"]):
        return False
    tid = sum(TID_DIGITS.index(digit) << 5 * i for i, digit in enumerate(reversed(event["rkey"])))
    return bool(event["when"].timestamp() - (tid >> 10) / 1e6 > OLD)


def number_for(name: str) -> int:
    """Return an id that is the same in every run, so that a post saved twice counts once."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1


def tags_of(record: Json) -> list[str]:
    """Return a post's hashtags. A cashtag such as $aapl is marked as a tag too, and is left out.

    >>> tags_of({"facets": [{"features": [{"$type": TAG, "tag": "tea"}]}], "tags": ["tea", "rain"]})
    ['tea', 'rain']
    """
    features = [one for facet in record.get("facets") or [] for one in facet.get("features") or []]
    tags = [feature.get("tag") for feature in features if feature.get("$type") == TAG]
    beside = record["tags"] if isinstance(record.get("tags"), list) else []
    tags += [tag for tag in beside if tag not in tags]
    return [tag for tag in tags if isinstance(tag, str) and not tag.startswith("$")]


def tweet_of(event: Json) -> Json:
    """Convert a post to a v1.1 tweet. Its time is the server's, as a client's may be wrong."""
    uri, record = f"at://{event['did']}/{POST}/{event['rkey']}", event["record"]
    number, user = number_for(uri), number_for(event["did"])
    return {
        "created_at": f"{event['when'].astimezone(UTC):%a %b %d %H:%M:%S +0000 %Y}",
        "id": number,
        "id_str": str(number),
        "uri": uri,
        "text": str(record.get("text", "")),
        "in_reply_to_status_id": None,
        "user": {"id": user, "id_str": str(user), "screen_name": event["did"]},
        "entities": {"hashtags": [{"text": tag} for tag in tags_of(record)]},
    }


class Jetstream:
    def __init__(self, url: str) -> None:
        self.url, self.host = url, urlsplit(url).netloc
        self.cursor: int | None = None
        self.seen: OrderedDict[int, None] = OrderedDict()
        self.skipped = 0
        self.tls = ssl.create_default_context()
        self.tls.load_verify_locations(certifi.where())  # python.org's Python on macOS has none

    def frames(self) -> Iterator[str | bytes]:
        resume = f"{'&' if '?' in self.url else '?'}cursor={self.cursor}" if self.cursor else ""
        connection = websocket.create_connection(
            self.url + resume, SILENCE, sslopt={"context": self.tls}
        )
        with closing(connection):
            say(f"connected to {self.host}")
            while connection.connected:
                yield from filter(None, [connection.recv()])

    def advance_cursor(self, when: datetime) -> None:
        """Remember a time to resume at. Version 2's `seq` would mean another on the next server."""
        cursor = round(when.timestamp() * 1e6) - REWIND
        if self.cursor and cursor - self.cursor > KEPT:
            say("the gap was over 36 hours, so some posts are lost")  # a server may not say so
        self.cursor = max(self.cursor or 0, cursor)

    def new_tweet(self, text: str | bytes) -> Json | None:
        frame = json.loads(text)
        if frame.get("$type") == "error":
            raise ConnectionError(f"{frame.get('error')}: {frame.get('message')}")
        event = event_of(frame)
        if event["when"]:
            self.advance_cursor(event["when"])
        is_new_post = (event.get("operation"), event.get("collection")) == ("create", POST)
        if not is_new_post or is_history(event):
            return None
        tweet = tweet_of(event)
        if tweet["id"] in self.seen:
            return None
        self.seen[tweet["id"]] = None
        if len(self.seen) > REMEMBERED:
            self.seen.popitem(last=False)
        return tweet

    def one_connection(self) -> Iterator[Json]:
        for text in self.frames():
            try:
                tweet = self.new_tweet(text)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                tweet, self.skipped = None, self.skipped + 1  # anyone can post any record
            if tweet:
                yield tweet

    def tweets(self) -> Iterator[Json]:
        """Yield each new post once, for ever. After a drop, go on from the cursor."""
        wait = 0.5
        while True:
            try:
                for tweet in self.one_connection():
                    wait = 0.5
                    yield tweet
                cause = f"{self.host} closed the connection"
            except websocket.WebSocketBadStatusException as error:
                cause = f"{self.host} answered HTTP {error.status_code}"
                if error.status_code == 400 and self.cursor:
                    cause += ": it cannot resume, so the posts since the drop are lost"
                    self.cursor = None
                elif 400 <= error.status_code < 500 and error.status_code not in (408, 429):
                    raise UserError(f"{cause}; check --url") from error
            except (OSError, websocket.WebSocketException) as error:
                cause = f"no connection to {self.host} ({error})"
            except ValueError as error:
                raise UserError(f"{error}; check --url") from error
            say(f"{cause}; trying again in {wait:g} s")
            time.sleep(wait)
            wait = min(2 * wait, LONGEST_WAIT)
