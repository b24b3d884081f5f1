"""As much of pyspark as the examples use, on lists, to try many mistakes on many seeds quickly."""

from collections import Counter, defaultdict
from datetime import datetime
from functools import reduce
from itertools import chain
from pathlib import Path


class RDD:
    def __init__(self, items):
        self.items = list(items)

    def map(self, function):
        return RDD(map(function, self.items))

    def filter(self, function):
        return RDD(filter(function, self.items))

    def flatMap(self, function):
        return RDD(chain.from_iterable(map(function, self.items)))

    def mapPartitions(self, function):
        half = len(self.items) // 2
        return RDD([self.items[:half], self.items[half:]]).map(iter).flatMap(function)

    def mapValues(self, function):
        return RDD((key, function(value)) for key, value in self.items)

    def values(self):
        return RDD(value for _, value in self.items)

    def distinct(self):
        return RDD(dict.fromkeys(self.items))

    def groupByKey(self):
        groups = defaultdict(list)
        for key, value in self.items:
            groups[key].append(value)
        return RDD(groups.items())

    def reduceByKey(self, function):
        return self.groupByKey().mapValues(lambda values: reduce(function, values))

    def join(self, other):
        theirs = dict(other.items)
        return RDD((key, (value, theirs[key])) for key, value in self.items if key in theirs)

    def cache(self):
        return self

    def collect(self):
        return self.items

    def collectAsMap(self):
        return dict(self.items)

    def countByValue(self):
        return Counter(self.items)

    def takeOrdered(self, count, key):
        return sorted(self.items, key=key)[:count]

    def saveAsTextFile(self, folder):
        Path(folder).mkdir()
        Path(folder, "part-00000").write_text("".join(f"{item}\n" for item in self.items))


class SparkContext:
    def __init__(self, appName):
        pass

    def textFile(self, path):
        return RDD(Path(path).read_text().removesuffix("\n").split("\n"))

    def stop(self):
        pass


class DStream:
    """All of a stream's items at once, each with its time. Its windows end `phase` s late."""

    def __init__(self, sent, phase, length, slide):
        self.sent, self.phase, self.length, self.slide = sent, phase, length, slide

    def map(self, function):
        sent = [(when, function(item)) for when, item in self.sent]
        return DStream(sent, self.phase, self.length, self.slide)

    def filter(self, function):
        sent = [(when, item) for when, item in self.sent if function(item)]
        return DStream(sent, self.phase, self.length, self.slide)

    def window(self, length, slide):
        return DStream(self.sent, self.phase + slide / 2, length, slide)

    def foreachRDD(self, function):
        end = self.sent[0][0] + self.phase
        while end < self.sent[-1][0]:
            batch = RDD(item for when, item in self.sent if end - self.length <= when < end)
            arguments = datetime.fromtimestamp(end), batch
            function(*arguments[-function.__code__.co_argcount :])
            end += self.slide


class StreamingContext:
    sent, phase = [], 0  # a test sets these

    def __init__(self, context, batch):
        self.batch = batch

    def socketTextStream(self, host, port):
        lines = [(when, line.decode()) for when, line in self.sent]
        return DStream(lines, self.phase % self.batch + 0.5, self.batch, self.batch)

    def start(self):
        pass

    def awaitTermination(self):
        pass
