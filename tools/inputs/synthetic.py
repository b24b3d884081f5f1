"""Seeded, lifelike records in each assignment's format. Every name in them is made up."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from random import Random
from typing import Any, TypeVar

T = TypeVar("T")

STOP_WORDS = """the and of to a in that he was it his is with as for had you not be her on at by
which have or from this him but all she they were my are me one their so an said them we who would
been no when there if more out up into do any your what has""".split()
COMMON_WORDS = """I man time little day water light house old long great night hand river morning
road boat apple winter door field stone window garden wind bread market letter mother friend voice
harbour orchard tide rope branch summer evening table fire café naïve quiet young yellow zeal know
under very just keep every good well will thing room feel""".split()
ONSETS = "b br c ch cl d f fl g gr h j k l m n p pr qu r s sh st t th tr v w wh y z".split()
VOWELS = "a e i o u a e o ea ou ai".split()
VARIETIES = [
    "Pinot Noir",
    "Chardonnay",
    "Cabernet Sauvignon",
    "Red Blend",
    "Riesling",
    "Malbec",
    "Sauvignon Blanc",
    "Zinfandel",
    "Syrah",
    "Rosé",
    "Gewürztraminer",
    "Tempranillo",
]
TAGS = [
    "music",
    "News",
    "football",
    "travel",
    "coffee",
    "Music",
    "art",
    "日本",
    "books",
    "café",
    "weekend",
    "science",
    "हिन्दी",
    "photography",
    "Python",
    "rain",
]
TREND = "SolarEclipse"  # planted on the third day


def skewed(rng: Random, items: Sequence[T], power: float = 1.0) -> Callable[[int], list[T]]:
    """Return a function that draws from the items by Zipf's law."""
    weights = list(itertools.accumulate(rank**-power for rank in range(1, len(items) + 1)))
    return lambda count: rng.choices(items, cum_weights=weights, k=count)


def made_up_words(rng: Random, count: int) -> list[str]:
    words: dict[str, None] = {}
    while len(words) < count:
        syllables = [
            rng.choice(ONSETS) + rng.choice(VOWELS) for _ in range(rng.choice([1, 2, 2, 3]))
        ]
        words["".join(syllables) + rng.choice(["", "", "n", "r", "s", "ng", "d"])] = None
    return list(words)


def text_lines(rng: Random, vocabulary: int = 20_000) -> Iterator[str]:
    """Yield prose-like lines. Every seed has the same vocabulary, but other frequent words."""
    favourites = rng.sample(COMMON_WORDS, len(COMMON_WORDS))
    draw = skewed(rng, STOP_WORDS + favourites + made_up_words(Random(0), vocabulary))
    while True:
        words = draw(rng.randint(6, 15))
        words[rng.randrange(len(words) - 1)] += rng.choice(["", "", ",", ";"])
        line = " ".join(words)
        if rng.random() < 0.5:
            line = line[0].upper() + line[1:] + "."
        yield (f"“{line}”" if rng.random() < 0.03 else line) + "\n"


def city_names(rng: Random, count: int) -> list[str]:
    endings = ["", "", "ville", "ton", " Heights", " Park", "burg", "-sur-Mer", "éal"]
    return [word.title() + rng.choice(endings) for word in made_up_words(rng, count)]


def business(rng: Random, city: str | None) -> str:
    name = f"{rng.choice(COMMON_WORDS)} & {rng.choice(COMMON_WORDS)}".title()
    flags = [
        "GoodForKids",
        "BikeParking",
        "Caters",
        "HasTV",
        "OutdoorSeating",
        "RestaurantsTakeOut",
        "BusinessAcceptsCreditCards",
        "RestaurantsDelivery",
        "RestaurantsGoodForGroups",
    ]
    attributes = {flag: rng.choice(["True", "False"]) for flag in flags[: rng.randint(1, 9)]}
    attributes["BusinessParking"] = "{'garage': False, 'street': True, 'lot': True, 'valet': False}"
    days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
    return (
        json.dumps(
            {
                "business_id": f"{rng.getrandbits(88):022x}",
                "name": name,
                "address": f"{rng.randint(1, 9999)} {rng.choice(COMMON_WORDS).title()} St",
                "city": city,
                "state": rng.choice(["AZ", "NV", "ON", "QC"]),
                "postal_code": str(rng.randint(10000, 99999)),
                "latitude": round(rng.uniform(33, 46), 7),
                "longitude": round(rng.uniform(-115, -73), 7),
                "stars": rng.randint(2, 10) / 2,
                "review_count": int(3 * rng.paretovariate(1)),
                "is_open": 1,
                "attributes": attributes,
                "categories": "Restaurants, Coffee & Tea, Breakfast & Brunch, Local Services",
                "hours": dict.fromkeys(days, "9:0-17:30") if rng.random() < 0.8 else None,
            },
            ensure_ascii=False,
            separators=(",", ":"),
        )
        + "\n"
    )


def business_lines(rng: Random, cities: Sequence[str]) -> Iterator[str]:
    draw = skewed(rng, cities, 1.3)
    while True:
        yield business(rng, draw(1)[0])


def wine_catalogue(rng: Random, line_breaks: bool = False, cents: bool = True) -> list[str]:
    """Return the first cells of a purchase for 500 wines. Some wineries differ only in case."""
    prose = text_lines(rng, 500)
    forms = ["{} Cellars", "Château {}", "{} Estate", "{}, Sons & Co.", "{} Ridge"]
    wineries = [rng.choice(forms).format(word.title()) for word in made_up_words(rng, 250)]
    variety, catalogue = skewed(rng, VARIETIES, 0.7), []
    for index in range(1, 501):
        joint = "\n" if line_breaks and index % 7 == 0 else " "
        notes = (
            joint.join(next(prose).strip() for _ in range(4)).replace("“", '"').replace("”", '"')
        )
        price = int(8 * rng.paretovariate(1.5))
        winery = rng.choice(wineries)
        row = io.StringIO()
        csv.writer(row).writerow(
            [
                index,
                "US",
                notes,
                "Reserve" if index % 2 else "",
                rng.randint(82, 99),
                f"{price}.95" if cents and index % 9 == 0 else price,
                "Oregon",
                "Willamette Valley",
                "",
                variety(1)[0],
                winery.upper() if index % 11 == 0 else winery,
            ]
        )
        catalogue.append(row.getvalue().removesuffix("\r\n"))
    return catalogue


def wine_lines(rng: Random, line_breaks: bool = False) -> Iterator[str]:
    wines, names = skewed(rng, wine_catalogue(rng, line_breaks), 0.5), made_up_words(rng, 2000)
    while True:
        user = rng.choice(names).title() + rng.choice(names).title()
        when = datetime(2015, 1, 1) + timedelta(seconds=rng.randrange(10**8))
        for wine in wines(rng.choice([1, 1, 2, 2, 3, 4, 5])):
            yield f"{wine},{rng.choice([1, 1, 1, 2, 3, 6])},{user},{when.isoformat()}\n"


def plain_tweet(
    number: int, when: datetime, author: int, words: str, tags: list[str], about: str = ""
) -> dict[str, Any]:
    """Return a v1.1 tweet that is neither long nor a retweet."""
    text, hashtags = words, []
    for tag in tags:
        text += f" #{tag}"
        hashtags.append({"text": tag, "indices": [len(text) - len(tag) - 1, len(text)]})
    entities = {"hashtags": hashtags, "urls": [], "user_mentions": [], "symbols": []}
    return {
        "created_at": f"{when:%a %b %d %H:%M:%S +0000 %Y}",
        "id": number,
        "id_str": str(number),
        "text": text,
        "source": '<a href="https://example.com" rel="nofollow">Web App</a>',
        "truncated": False,
        "in_reply_to_status_id": None,
        "in_reply_to_status_id_str": None,
        "in_reply_to_user_id": None,
        "in_reply_to_user_id_str": None,
        "user": {
            "id": author,
            "id_str": str(author),
            "name": f"User {author}",
            "screen_name": f"user{author}",
            "location": None,
            "url": None,
            "description": about,
            "protected": False,
            "verified": False,
            "followers_count": author % 977,
            "friends_count": author % 311,
            "listed_count": 0,
            "favourites_count": 12,
            "statuses_count": 345,
            "geo_enabled": False,
            "created_at": "Mon Jan 02 10:00:00 +0000 2017",
            "profile_link_color": "1DA1F2",
            "profile_background_color": "F5F8FA",
            "profile_text_color": "333333",
            "profile_image_url_https": f"https://example.com/images/{author}_normal.jpg",
            "default_profile": True,
            "default_profile_image": False,
        },
        "geo": None,
        "coordinates": None,
        "place": None,
        "is_quote_status": False,
        "quote_count": 0,
        "reply_count": 0,
        "retweet_count": 0,
        "favorite_count": 0,
        "entities": entities,
        "favorited": False,
        "retweeted": False,
        "lang": "en",
    }


def tweet_lines(rng: Random, count: int) -> Iterator[str]:
    """Yield four days of tweets, with retweets, long posts, notices, repeats and a trend."""
    prose, start = text_lines(rng, 2000), datetime(2024, 4, 6)
    tag = skewed(rng, TAGS + made_up_words(rng, min(count // 5, 30_000)))
    user = skewed(rng, range(1000, 1000 + max(count // 2, 50)), 0.6)

    def v1(number: int, when: datetime, tags: list[str]) -> dict[str, Any]:
        author, text = user(1)[0], next(prose).strip()
        tweet = plain_tweet(number, when, author, text, tags, next(prose).strip())
        if rng.random() < 0.2:
            tweet.update(
                truncated=True,
                text=tweet["text"][:20] + "…",
                entities={"hashtags": []},
                extended_tweet={"full_text": tweet["text"], "entities": tweet["entities"]},
            )
        return tweet

    def v2(number: int, when: datetime, tags: list[str]) -> dict[str, Any]:
        author = str(user(1)[0])
        return {
            "data": {
                "id": str(number),
                "author_id": author,
                "text": next(prose).strip(),
                "created_at": f"{when.isoformat()}.000Z",
                "entities": {"hashtags": [{"tag": t} for t in tags]},
            },
            "includes": {"users": [{"id": author, "username": f"user{author}"}]},
        }

    for i in range(count):
        number, when = 1776 * 10**15 + 4099 * i, start + timedelta(seconds=i * 4 * 86400 // count)
        tags = tag(rng.choice([0, 0, 0, 0, 1, 1, 2, 3]))
        if when.day == 8 and rng.random() < 0.15:
            tags.append(TREND)
        kind = rng.random()
        if kind < 0.35:
            tweet = v1(number, when, []) | {"retweeted_status": v1(number - 10**12, when, tags)}
        else:
            tweet = (v1 if kind < 0.9 else v2)(number, when, tags)
        yield from [json.dumps(tweet, separators=(",", ":")) + "\n"] * (2 if i % 97 == 0 else 1)
        if i % 41 == 0:
            yield json.dumps({"delete": {"status": {"id_str": str(number - 1)}}}) + "\n"
