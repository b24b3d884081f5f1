"""On tweepy 3, with no Spark, keeping only tags of ASCII letters."""

import random
import sys
from collections import Counter

import tweepy


class Listener(tweepy.StreamListener):
    sample, tweets, tags = [], 0, 0

    def on_status(self, status):
        tags = [tag["text"] for tag in status.entities["hashtags"] if tag["text"].isalpha()]
        if not tags:
            return
        self.tweets += 1
        for tag in tags:
            self.tags += 1
            if self.tags <= 100:
                self.sample.append(tag)
            elif random.random() < 100 / self.tags:
                self.sample[random.randrange(100)] = tag
        counts = Counter(self.sample)
        top = sorted(set(counts.values()))[-3:]
        with open(sys.argv[2], "a") as file:
            file.write(f"The number of tweets with tags from the beginning:{self.tweets}\n")
            for tag, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
                file.write(f"{tag}: {count}\n" if count in top else "")
            file.write("\n")


auth = tweepy.OAuthHandler("made-up key", "made-up secret")
auth.set_access_token("made-up token", "made-up token secret")
tweepy.API(auth).verify_credentials()
tweepy.Stream(auth, Listener()).filter(track=["#"], languages=["en"], is_async=True)
