"""Right, but follows the handout's "you just need to print your results in the terminal"."""

import json
import random
import socket
import sys
from collections import Counter

sample, tags_seen, tweets = [], 0, 0
for line in socket.create_connection(("localhost", int(sys.argv[1]))).makefile(encoding="utf-8"):
    tags = [tag["text"] for tag in json.loads(line)["entities"]["hashtags"]]
    if not tags:
        continue
    tweets += 1
    for tag in tags:
        tags_seen += 1
        if len(sample) < 100:
            sample.append(tag)
        elif random.random() < 100 / tags_seen:
            sample[random.randrange(100)] = tag
    counts = Counter(sample)
    top = sorted(set(counts.values()))[-3:]
    print(f"The number of tweets with tags from the beginning: {tweets}")
    for tag, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        if count in top:
            print(f"{tag} : {count}")
    print(flush=True)
