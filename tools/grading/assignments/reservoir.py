"""task3.py: the top tags of a reservoir sample."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time
from itertools import cycle, islice
from math import comb
from random import Random
from typing import NamedTuple

from tools.grading.assignments.tweets import facts_in
from tools.grading.running.twitter import streamed
from tools.grading.tables import WRONG_FORMAT, ranked, shown, whole_lines
from tools.grading.task import (
    Check,
    CheckFailed,
    Input,
    Run,
    Stream,
    Task,
    require,
    require_in_time,
)
from tools.inputs import synthetic
from tools.stream_server import read_lines

SIZE = 100
MILLISECONDS = 50
DEMO_BLOCKS = 200
ERA = 150  # tagged tweets after which other tags are in fashion
PAIRS = 5  # the first tweets have two tags
SLOWEST = 1  # blocks a second that a script must manage
BLOCKS_HINT = "write a block for each tweet with a tag"
HEADING = re.compile(r"\s*The number of tweets with tags from the beginning\s*:\s*(\d{1,15})\s*")
ENTRY = re.compile(r"\s*#?(\S+?)\s*:\s*(\d{1,15})\s*")
LOOSE_HEADING = re.compile(r"(?i).*\b(?:of tweets|number of)\b\D*(\d{1,15})\s*")
LOOSE_ENTRY = re.compile(r"\W*(\w+)\W+(\d{1,15})\W*")


class Block(NamedTuple):
    number: int
    tags: list[tuple[str, int]]


def stream_tags(seed: int) -> Iterator[list[str]]:
    """Yield each tweet's tags: lower-case ASCII, and few, so that all ways to read them agree."""
    rng = Random(seed)
    names = synthetic.made_up_words(rng, 900)
    for era in range(0, len(names), 10):
        tags = rng.choices(names[era : era + 10], [45, 6, 5, 4, 4, 3, 3, 2, 2, 1], k=ERA)
        for place, tag in enumerate(tags):
            if rng.random() < 0.2:
                yield []
            yield [tag, names[-1]] if era == 0 and place < PAIRS else [tag]


def stream_lines(seed: int) -> Iterator[str]:
    rng, when = Random(seed), datetime(2024, 4, 6)
    for number, tags in enumerate(stream_tags(seed), 10**18):
        yield streamed(number, when, rng.randrange(1, 999), "Hello", tags) + "\n"


def simplify_tweets(lines: list[bytes]) -> list[bytes]:
    """Rewrite real tweets with only their first ASCII tag, so that all ways to read them agree."""
    plain = []
    for fact in (fact for line in lines for fact in facts_in(line)):
        tags = [tag.lower() for tag in fact.tags if tag.isascii() and tag.isalpha()]
        when = datetime.combine(fact.day, time())
        plain.append(streamed(fact.id, when, fact.user, "", tags[:1]))
    if not plain:
        raise ValueError("the course's stream has no line from the Twitter API v1.1 or v2")
    return [line.encode() for line in plain]


def tags_sent(run: Run, before: float = float("inf")) -> list[list[str]]:
    lines = [line for when, line in run.sent if when - run.sent[0][0] < before]
    facts = {line: facts_in(line) for line in set(lines)}
    return [fact.tags for line in lines for fact in facts[line] if fact.tags]


def blocks_in(run: Run) -> list[Block]:
    """Return the blocks, in any format. Blocks of invented tags earn nothing."""
    blocks: list[Block] = []
    lines = whole_lines(run.output)
    for line in filter(str.strip, lines):
        if heading := LOOSE_HEADING.fullmatch(line[:200]):
            blocks.append(Block(int(heading[1]), []))
        elif blocks and (entry := ENTRY.fullmatch(line) or LOOSE_ENTRY.fullmatch(line)):
            blocks[-1].tags.append((entry[1], int(entry[2])))
    if blocks and (lines[-1].strip() or not blocks[-1].tags):  # a kill may have cut it short
        blocks.pop()
    require_in_time(blocks, "there is no block", BLOCKS_HINT)
    sent = {tag.lower() for tags in tags_sent(run) for tag in tags}
    is_real = any(tag.lower() in sent for block in blocks for tag, _ in block.tags)
    require(is_real, "no block has a tag that was sent", "")
    return blocks


def blocks_and_tags(run: Run) -> Iterator[tuple[Block, Counter[str]]]:
    """Yield each block, with the tags that had been sent by then."""
    seen: Counter[str] = Counter()
    by_number = {block.number: block for block in blocks_in(run)}
    for number, tags in enumerate(tags_sent(run), 1):
        seen.update(tags)
        if number in by_number:
            yield by_number[number], seen


def blocks_due(run: Run) -> int:
    """Return how many blocks are due. A script that still writes need not keep our pace.

    A longer run gives a slow machine more time for the same blocks.
    """
    late = run.task.thresholds["seconds_late"]
    in_time = run.seconds / run.time_scale - late
    sent = len(tags_sent(run, in_time))
    is_writing = run.quiet_seconds < (late + 10) * run.time_scale
    return DEMO_BLOCKS if run.exact else min(sent, int(in_time * SLOWEST)) if is_writing else sent


def listed(tags: list[tuple[str, int]]) -> str:
    return shown(", ".join(f"{tag} : {count}" for tag, count in tags))


def in_sequence(run: Run) -> str:
    blocks, due, sent = blocks_in(run), blocks_due(run), len(tags_sent(run))
    for place, block in enumerate(blocks, 1):
        require(block.number == place, f"block {place} says {block.number}")
    require(len(blocks) <= sent, f"{len(blocks)} blocks, but only {sent} tweets had tags")
    require_in_time(len(blocks) >= due, f"blocks are late: {len(blocks)} of the {due} that are due")
    for line in filter(str.strip, whole_lines(run.output)):
        if not (HEADING.fullmatch(line) or ENTRY.fullmatch(line)):
            hint = (
                "write `The number of tweets with tags from the beginning: N`, then `TAG : COUNT`"
            )
            raise CheckFailed(f"wrong format: you wrote {shown(line)}", WRONG_FORMAT, hint=hint)
    return f"{len(blocks)} blocks"


def top_tags_right(run: Run) -> str:
    """Check each block's tags. Until the sample is full there is one right answer."""
    judged = 0
    for (number, tags), seen in blocks_and_tags(run):
        counts, judged = {count for _, count in tags}, judged + 1
        if seen.total() <= SIZE:
            top = sorted(set(seen.values()))[-3:]
            right = [item for item in ranked(seen) if item[1] in top]
            message = f"block {number}: expected {listed(right)}, you wrote {listed(tags)}"
            require(sorted(tags) == sorted(right), message)
        for tag, count in tags:
            require(
                count <= seen[tag], f"block {number} has {tag} : {count}; {seen[tag]} were sent"
            )
        total = sum(count for _, count in tags)
        require(len(counts) <= 3, f"block {number} has {len(counts)} frequencies; the limit is 3")
        require(total <= SIZE + PAIRS, f"block {number} has {total} tags; the limit is {SIZE}")
        whole = len(counts) == 3 or total >= min(seen.total(), SIZE)
        require(whole, f"block {number} leaves out some of the three highest frequencies")
    require(judged, "no block is for a tweet that was sent")
    return "the three highest frequencies"


def in_order(run: Run) -> str:
    for number, tags in blocks_in(run):
        require(tags == ranked(dict(tags)), f"block {number} is not ranked: {listed(tags)}")
    return "ranked"


def probability_of(counts: range, copies: int, total: int) -> float:
    """Return the chance that a fair sample holds one of these counts of a tag.

    >>> probability_of(range(0, 101), 50, 400), probability_of(range(0, 1), 50, 400) < 1e-6
    (1.0, True)
    """
    possible = (count for count in counts if count <= min(copies, SIZE))
    ways = sum(comb(copies, count) * comb(total - copies, SIZE - count) for count in possible)
    return ways / comb(total, SIZE)


def sample_is_fair(run: Run) -> str:
    """Test frequent tags' counts against the hypergeometric distribution, now and then."""
    tests, most = [], 0
    for (number, tags), seen in blocks_and_tags(run):
        most, counts = seen.total(), dict(tags)
        if most > SIZE and number % 50 == 0 and tags:
            for tag, copies in seen.most_common(20):
                # A tag that is not shown has a count below the least that is.
                low, high = (counts[tag],) * 2 if tag in counts else (0, min(counts.values()) - 1)
                below = probability_of(range(min(high, SIZE) + 1), copies, most)
                above = probability_of(range(low, SIZE + 1), copies, most)
                count = counts.get(tag, f"at most {high}")
                said = f"block {number} has {count} of {tag}, where a fair sample has about"
                tests.append((min(below, above), f"{said} {SIZE * copies / most:.0f}"))
    enough = most >= 3 * SIZE or len(blocks_in(run)) >= blocks_due(run)
    message = f"only {most} tags were taken, too few to show how they are sampled"
    require_in_time(enough and most, message)
    if most < 2 * SIZE and not run.exact:
        run.flags.append(f"it took only {most} tags, too few to show a sample that is unfair")
    probability, said = min(tests, default=(1, ""))
    require(probability * 2 * max(len(tests), 1) >= run.task.thresholds["false_alarms"], said)
    return f"early and late tags in proportion, of {most}"


def too_few_tags(run: Run) -> str:
    lines = cycle(simplify_tweets(read_lines(run.inputs["stream"])))
    sent = islice(lines, int(run.task.time_limit * 1000 / MILLISECONDS))
    count = sum(len(fact.tags) for line in sent for fact in facts_in(line))
    said = f"{count} tags are too few to show a sample that is unfair; that takes {3 * SIZE}"
    return said if count < 3 * SIZE else ""


PLACE = 3
TASKS = [
    Task(
        "task3",
        "task3.py",
        "{port} {output}",
        {"stream": Input("tweets.jsonl", stream_lines)},
        "task3.txt",
        [
            Check("blocks", 3, in_sequence, BLOCKS_HINT),
            Check(
                "top tags",
                4,
                top_tags_right,
                "list every tag whose frequency in the sample is among the three highest",
            ),
            Check("order", 2, in_order, "sort by frequency, highest first, and then by tag"),
            Check(
                "sampling",
                6,
                sample_is_fair,
                "keep the n-th tag with chance 100/n, in the place of a random one",
            ),
        ],
        points=15,
        weakness=too_few_tags,
        stream=Stream(
            MILLISECONDS,
            5,
            ["--max-tweets", str(DEMO_BLOCKS)],
            is_twitter=True,
            adapt=simplify_tweets,
        ),
        thresholds={"seconds_late": 15, "false_alarms": 0.0001},
        time_limit=55,
        writes="For each tweet with a tag: `The number of tweets with tags from the beginning: N`, "
        "a line `TAG : COUNT` for each top tag, and an empty line, until it is stopped",
    )
]
