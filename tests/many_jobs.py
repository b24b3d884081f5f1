"""spark-submit many_jobs.py PLAN: runs a JSON list of commands, and replaces it by exit codes.

It runs on the graders' Python 3.6 too.
"""

import json
import sys
from functools import partial

if __name__ == "__main__":
    with open(sys.argv[1]) as plan:
        commands = json.load(plan)
    sc, codes = None, []
    for path, *argv in commands:
        # As in a real run, the script is __main__, so its functions travel by value.
        script = {"__name__": "__main__", "__file__": path}
        with open(path, encoding="utf-8") as source:
            exec(source.read().partition('if __name__ == "__main__":')[0], script)
        sc = sc or script["batch_context"]()
        try:
            script["run"](partial(script["main"], sc, script["parse_args"](argv)))
            codes.append(0)
        except SystemExit as stop:
            codes.append(stop.code)
    with open(sys.argv[1], "w") as plan:
        json.dump(codes, plan)
