"""The right answers, in plain Python that shares no code with the scripts. For clean inputs."""

import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import permutations
from pathlib import Path
from typing import Any

Files = dict[str, list[str]]  # each output file's lines
VARIETIES = ["Chardonnay", "Malbec", "Pinot Noir", "Riesling", "Sauvignon Blanc", "Zinfandel"]


def ranked(counts: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def tabbed(rows: Iterable[Iterable[object]]) -> list[str]:
    return ["\t".join(map(str, row)) for row in rows]


def records(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def cities(path: Path) -> list[str | None]:
    return [row.get("city") for row in records(path)]


def words(path: Path) -> list[str]:
    return [word for word in re.split("[ \t\n\r\f]", path.read_text("utf-8-sig")) if word]


def common_words(first: Path, second: Path, stop: Path) -> list[str]:
    """Every common word, not only the top ones."""
    both, banned = Counter(words(first)) & Counter(words(second)), set(words(stop))
    return tabbed((count, word) for word, count in ranked(both) if word not in banned)


def ngrams(job: str, paths: Iterable[Path], n: int = 0, theta: str = "0") -> list[str]:
    texts = [words(path) for path in paths]
    if job == "wordcount":
        return tabbed(sorted(Counter(word for text in texts for word in text).items()))
    if job == "lengths":
        lengths = Counter(len(word) for text in texts for word in text)
        return [f"{length} {count}" for length, count in sorted(lengths.items())]
    counts: Counter[str] = Counter()
    for text in texts:
        initials = "".join(word[0] for word in text)
        counts.update(re.findall(f"(?=([A-Za-z]{{{n}}}))", initials))
    if job == "count":
        return [f"{' '.join(gram)} {count}" for gram, count in sorted(counts.items())]
    totals = Counter(gram[0] for gram in counts.elements())
    return [
        f"{' '.join(gram)} {re.sub(r'[.]?0*$', '', format(count / totals[gram[0]], '.8f'))}"
        for gram, count in sorted(counts.items())
        if count >= Fraction(theta) * totals[gram[0]]
    ]


def wine(path: Path) -> Files:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    baskets = defaultdict(set)
    for row in rows:
        spellings[row[10].lower()][row[10]] += 1
        baskets[row[12], row[13]].add(int(row[0]))
    spelling = {key: ranked(counts)[0][0] for key, counts in spellings.items()}
    files = {}
    for variety in ["", *VARIETIES]:
        totals: dict[str, Any] = {
            f"{by}{what}": defaultdict(Decimal)
            for by in ("", "winery_")
            for what in ("bottles", "dollars")
        }
        for row in (row for row in rows if variety in ("", row[9])):
            for by, key in ("", int(row[0])), ("winery_", spelling[row[10].lower()]):
                totals[by + "bottles"][key] += int(row[11])
                totals[by + "dollars"][key] += int(row[11]) * Decimal(row[5])
        prefix = variety and variety.lower().replace(" ", "_") + "_"
        for name, sums in totals.items():
            files[f"{prefix}{name}_sold.csv"] = tabbed(
                (key, f"{total:.2f}".removesuffix(".00")) for key, total in ranked(sums)
            )
    partners: dict[int, Counter[int]] = {int(row[0]): Counter() for row in rows}
    for basket in baskets.values():
        for one, other in permutations(basket, 2):
            partners[one][other] += 1
    together = []
    for index, counts in sorted(partners.items()):
        most = max(counts.values(), default=0)
        best: list[Any] = [other for other in sorted(counts) if counts[other] == most] or [None]
        together.append([index, *best, most])
    return files | {"most_purchased_together.csv": tabbed(together)}


def tweet_facts(message: dict[str, Any]) -> dict[str, Any] | None:
    """What counts in a v1.1 tweet or a v2 stream message such as tools/synthetic makes."""
    if "data" in message:
        tweet, user = message["data"], message["includes"]["users"][0]
        return {
            "id": int(tweet["id"]),
            "user": int(user["id"]),
            "handle": user["username"],
            "tags": [tag["tag"] for tag in tweet["entities"]["hashtags"]],
            "retweet": False,
            "time": datetime.fromisoformat(tweet["created_at"]),
        }
    if "delete" in message:
        return None
    source = message.get("retweeted_status", message)
    entities = source.get("extended_tweet", source)["entities"]
    return {
        "id": message["id"],
        "user": message["user"]["id"],
        "handle": message["user"]["screen_name"],
        "retweet": source is not message,
        "tags": [tag["text"] for tag in entities["hashtags"]],
        "time": datetime.strptime(message["created_at"], "%a %b %d %H:%M:%S %z %Y"),
    }


def tweets(path: Path, top: int = 10) -> Files:
    facts = filter(None, map(tweet_facts, records(path)))
    by_id = {fact["id"]: fact for fact in sorted(facts, key=lambda f: (f["id"], len(f["tags"])))}
    tags: Counter[str] = Counter()
    by_day: Counter[tuple[Any, str]] = Counter()
    authors, days = defaultdict(set), set()
    for fact in by_id.values():
        fact["tags"], day = (
            [tag.lower() for tag in fact["tags"]],
            fact["time"].astimezone(UTC).date(),
        )
        days.add(day)
        for tag in fact["tags"]:
            tags[tag] += 1
            by_day[day, tag] += 1
            authors[day, tag].update([] if fact["retweet"] else [fact["user"]])
    trending = []
    for day in sorted(day for day in days if day - timedelta(1) in days):
        rises = {
            tag: (len(authors[day, tag]), len(authors[day - timedelta(1), tag])) for tag in tags
        }
        scores = {
            tag: (o - max(b, 1)) ** 2 / max(b, 1)
            for tag, (o, b) in rises.items()
            if o >= 5 and o > max(b, 1)
        }
        trending += [(day, tag, *rises[tag], f"{score:.2f}") for tag, score in ranked(scores)[:top]]
    handles = {fact["user"]: fact["handle"] for fact in by_id.values()}
    users = ranked(Counter(fact["user"] for fact in by_id.values()))
    return {
        "tweet_hashtags.tsv": tabbed((i, *f["tags"]) for i, f in by_id.items() if f["tags"]),
        "hashtags.tsv": tabbed(ranked(tags)),
        "top_hashtags.tsv": tabbed(ranked(tags)[:top]),
        "top_users.tsv": tabbed((user, handles[user], count) for user, count in users[:top]),
        "top_by_window.tsv": tabbed((*key, count) for key, count in ranked(by_day)[:top]),
        "trending.tsv": tabbed(trending),
    }
