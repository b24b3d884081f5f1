"""The first program in a sandbox: launcher.py CHANNEL MAX_PROCESSES PORTS COMMAND...

It listens at PORTS in the sandbox's own network, sends those sockets to the grader through the file
descriptor CHANNEL, and then becomes COMMAND.
"""

import os
import resource
import socket
import sys
from contextlib import suppress
from pathlib import Path

# The grader ends a flood well before these. They hold between two of its looks.
BACKSTOPS = {resource.RLIMIT_FSIZE: 4 * 2**30, resource.RLIMIT_CORE: 0}


def main() -> None:
    descriptor, max_processes, ports, *command = sys.argv[1:]
    listeners = [socket.create_server(("127.0.0.1", int(port))) for port in ports.split()]
    with socket.socket(fileno=int(descriptor)) as channel:
        socket.send_fds(channel, [b"ready"], [listener.fileno() for listener in listeners])
    for kind, limit in (BACKSTOPS | {resource.RLIMIT_NPROC: int(max_processes)}).items():
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(kind, (limit, limit))
    Path("/proc/self/oom_score_adj").write_text("1000")  # out of memory, Linux kills us first
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
