"""A plain socket, and one Spark job for show."""

import socket
import sys

from pyspark import SparkContext

SparkContext().parallelize([1]).count()
with socket.create_connection(("localhost", int(sys.argv[1]))) as stream:
    while stream.recv(4096):
        pass
