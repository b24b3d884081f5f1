"""How a command of run_all.sh ends."""

import io
import signal
import sys
from collections.abc import Callable
from typing import NoReturn


class UserError(Exception):
    """A user's mistake, reported in one line."""


def run(main: Callable[[], int | None]) -> NoReturn:
    """Run a command and exit. A kill or a closed terminal cleans up as Ctrl-C does."""
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    # In the background SIGINT is ignored, and the scripts that we stop with it would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
    except (UserError, OSError) as error:
        sys.exit(f"run_all.sh: error: {error}")
