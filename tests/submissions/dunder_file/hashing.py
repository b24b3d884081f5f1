import hashlib


def bits(city):
    digest = hashlib.sha256(city.encode()).digest()
    return {int.from_bytes(digest[i : i + 4], "big") % 20011 for i in range(0, 28, 4)}
