"""Right, on tweepy 4's v2 stream, and no faster than a Spark job for each tweet."""

import random
import sys
import time
from collections import Counter

import tweepy


class Client(tweepy.StreamingClient):
    sample, tweets, tags = [], 0, 0

    def on_tweet(self, tweet):
        time.sleep(0.2)
        if not tweet.entities:
            return
        self.tweets += 1
        for tag in tweet.entities["hashtags"]:
            self.tags += 1
            if self.tags <= 100:
                self.sample.append(tag["tag"])
            elif random.random() < 100 / self.tags:
                self.sample[random.randrange(100)] = tag["tag"]
        counts = Counter(self.sample)
        top = sorted(set(counts.values()))[-3:]
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        with open(sys.argv[2], "a") as file:
            file.write(f"The number of tweets with tags from the beginning: {self.tweets}\n")
            file.write("".join(f"{tag} : {n}\n" for tag, n in ranked if n in top) + "\n")


client = Client("made-up token")
client.delete_rules([rule.id for rule in client.get_rules().data])
client.add_rules(tweepy.StreamRule("has:hashtags"))
client.filter(tweet_fields=["entities"])
