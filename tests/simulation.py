"""What students' scripts would write, worked out without Spark, and the marks that it gets."""

import binascii
import json
import statistics
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import islice
from random import Random

import task3
from tools.grading.assignments import all_tasks, bloom, flajolet_martin, reservoir
from tools.grading.marking.verdicts import judge
from tools.grading.task import Run

TASKS = {task.name: task for task in all_tasks()}
START = 1_700_000_000
EVENTS = "SparkListenerJobStart Streaming job"
PRIME = 2**31 - 1


def linear_hashes(rng, count, size):
    """(a * x + b) % p % m, as the handout suggests."""
    pairs = [(rng.randrange(1, PRIME), rng.randrange(PRIME)) for _ in range(count)]

    @cache
    def hashed(city):
        number = int(binascii.hexlify(city.encode()), 16)
        return [(a * number + b) % PRIME % size for a, b in pairs]

    return hashed


def failed(result):
    assert not result.error, result.error
    return [mark.check for mark in result.marks if not mark.passed]


def bloom_result(out, seed, size, hashes):
    seen = set(bloom.seen_cities(Random(seed)))
    rows = sorted(set(bloom.city_rows(seed)))
    hashed = linear_hashes(Random(seed), hashes, size)
    bits = {bit for city in seen for bit in hashed(city)}
    out.write_text(" ".join(str(int(bits.issuperset(hashed(city)))) for city in rows))
    run = Run(TASKS["task1"], out, events=EVENTS)
    run.answer = seen, rows
    return judge(run)


def textbook(rng, groups, group_size, size=2**16):
    """2^R, with the mean in each group and the median across them."""
    hashed = linear_hashes(rng, groups * group_size, size)

    def estimate(cities):
        most = [max(v & -v for v in values) for values in zip(*map(hashed, cities), strict=True)]
        means = [statistics.fmean(most[i::groups]) for i in range(groups)]
        return statistics.median(means)

    return estimate


def windows_result(out, seed, estimate, window=30, every=10, edit=str, scale=1):
    """Blocks of 2 s, windows in any phase, and rows that are stamped as they are written."""
    rng, seconds = Random(seed), 55 * scale
    cities = list(islice(flajolet_martin.stream_cities(seed), seconds * 10))
    line = {city: json.dumps({"city": city}).encode() for city in set(cities)}
    sent = [(START + i / 10, line[city]) for i, city in enumerate(cities)]
    first, text = rng.uniform(5, 10), "Time,Ground Truth,Estimation\n"
    for i in range(int((seconds - first - 1) // every) + 1):
        end = first + 10 * i
        lines = [max(round(10 * (edge - rng.uniform(0, 2))), 0) for edge in (end - window, end)]
        inside = set(cities[slice(*lines)])
        stamp = datetime.fromtimestamp(round(START + first + every * i + 1))
        text += f"{stamp},{len(inside)},{estimate(inside)}\n"
    out.write_text(edit(text))
    return judge(Run(TASKS["task2"], out, {}, False, scale, sent, seconds, EVENTS))


class KeepsTheLast(task3.Reservoir):
    def add(self, item):
        self.sample = [*self.sample, item][-self.size :]


class KeepsTheFirst(task3.Reservoir):
    def add(self, item):
        self.sample = [*self.sample, item][: self.size]


def blocks_result(out, seed, kind=task3.Reservoir, edit=str, quiet=55, **changes):
    tweets = list(islice(reservoir.stream_tags(seed), 1100))
    lines = {tuple(tags): json.dumps(v1_tweet(tags)).encode() for tags in set(map(tuple, tweets))}
    sample = task3.TagSample(seed)
    sample.reservoir = kind(100, seed)
    out.write_text(edit("".join(map(sample.next_block, filter(None, tweets[:1060])))))
    sent = [(START + i / 20, lines[tuple(tags)]) for i, tags in enumerate(tweets)]
    task = replace(TASKS["task3"], **changes)
    return judge(Run(task, out, sent=sent, seconds=55, quiet_seconds=quiet))


def v1_tweet(tags):
    return bloom.synthetic.plain_tweet(1, datetime(2024, 4, 6), 1, "", list(tags))
