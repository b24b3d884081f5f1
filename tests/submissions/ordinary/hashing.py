"""A helper module, as students keep one beside their scripts."""

import binascii
import random

PRIME = 2**31 - 1


def hash_functions(count, size):
    pairs = [(random.randrange(1, PRIME), random.randrange(PRIME)) for _ in range(count)]
    return [(a, b, size) for a, b in pairs]


def hashed(city, functions):
    number = int(binascii.hexlify(city.encode("utf8")), 16)
    return [(a * number + b) % PRIME % size for a, b, size in functions]
