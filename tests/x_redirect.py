"""Sends every HTTPS request to a loopback port, since tweepy's host is fixed.

As a script (on Python 3.6 too): spark-submit x_redirect.py PORT task3.py ARGUMENTS...
"""

import re
import runpy
import sys

import requests


def redirected_init(port, silence=None):
    """A stand-in for requests.Session.__init__. `silence` shortens the wait on a mute stream."""

    class Adapter(requests.adapters.HTTPAdapter):
        def send(self, request, **options):
            request.url = re.sub("^https://[^/]+", f"http://127.0.0.1:{port}", request.url)
            assert options["timeout"]
            options.update(proxies={}, timeout=silence or options["timeout"])
            return super().send(request, **options)

    def init(session, original=requests.Session.__init__):
        original(session)
        session.mount("https://", Adapter())

    return init


if __name__ == "__main__":
    requests.Session.__init__ = redirected_init(sys.argv[1])
    del sys.argv[:2]
    runpy.run_path(sys.argv[0], run_name="__main__")
