"""Ordinary habits, each of which leaves a file in the output folder. Runs on Python 3.6 too."""

import argparse
import atexit
import csv
import logging
import multiprocessing
import os
import pickle
import sys
import threading
import time
from collections import namedtuple

import helper
from pyspark import SparkConf, SparkContext

Pair = namedtuple("Pair", "left right")
parser = argparse.ArgumentParser()
parser.add_argument("output")
folder = parser.parse_args().output
os.makedirs(folder)


def place(name):
    return os.path.join(folder, name)


def note(name, value):
    with open(place(name), "w") as file:
        file.write(repr(value))


def square(number):
    return number * number


def late():
    time.sleep(1)
    note("thread", "after the last line")


unclosed = open(place("unclosed"), "w")
unclosed.write("the last buffer")
rows = csv.writer(open(place("csv"), "w"))
rows.writerow(["never", "closed"])
here = os.path.dirname(__file__)
note("file", [os.path.isabs(__file__), open(here + "/note.txt").read()])
note("relative", open("note.txt").read())
note("argv", [os.path.basename(sys.argv[0]), os.path.isabs(sys.argv[0]), len(sys.argv)])
note("path", os.path.samefile(sys.path[0], here))
note("main", [__name__, sys.modules["__main__"].square(3)])
note("pickle", pickle.loads(pickle.dumps(square))(4))
with multiprocessing.get_context("fork").Pool(2) as pool:
    note("pool", pool.map(square, [1, 2]))
logger = logging.getLogger("mine")
logger.addHandler(logging.FileHandler(place("log")))
logger.warning("logged")
atexit.register(note, "atexit", "at the very end")

sc = SparkContext(conf=SparkConf().setMaster("local[2]").setAppName("habits"))
note("helper", sc.parallelize([1, 2], 1).map(helper.double).collect())
sc.addPyFile(here + "/helper.py")
note("tuples", sc.parallelize([1], 1).map(lambda n: Pair(n, square(n + 1))).collect())
threading.Thread(target=late).start()

sys.stdout = open(place("stdout"), "w")
print("redirected, and never flushed")
sys.exit(0)
