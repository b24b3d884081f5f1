"""How much of the machine one submission may use, and how many may run at once."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from tools.grading.running.scratch import walk
from tools.spark.processes import Job

GIB = 2**30
MEMORY_FOR_ONE = 1.5 * GIB  # Java's default heap, and a few Pythons
MAX_THREADS, MAX_DISK, MAX_FILES = 2000, 4 * GIB, 50_000
STREAMS_PER_CORE = 3  # a streaming script waits for most of its time


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cgroup_memory(root: Path = Path("/")) -> float:
    """Return the lowest memory limit of our cgroups and their parents. psutil sees none of them."""
    found, own = [math.inf], root / "proc/self/cgroup"
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # in version 1, and in 2
        for folder in Path(group), *Path(group).parents:
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                found.append(
                    int(Path(f"{root}/sys/fs/cgroup/{controllers}{folder}", name).read_text())
                )
    return min(found)


def default_jobs() -> int:
    by_memory = int(min(psutil.virtual_memory().available, cgroup_memory()) / MEMORY_FOR_ONE)
    return max(min(STREAMS_PER_CORE * cores(), by_memory), 1)


def max_processes(jobs: int) -> int:
    """Return a sandbox's RLIMIT_NPROC. Before Linux 5.14, it counts all of the user's threads."""
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14):
        return 2 * MAX_THREADS
    running = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
    own = sum(one["num_threads"] for one in running if one["uids"].real == os.getuid())
    return int(own + jobs * 2 * MAX_THREADS)


def excess_use(job: Job, scratch: Path, jobs: int) -> str:
    """Return the limit that a job has passed, or "". It shares the memory with `jobs` - 1 more."""
    max_memory = 0.75 * min(psutil.virtual_memory().total, cgroup_memory()) / jobs
    threads, memory, processes = 0, 0, job.descendants()
    for process in processes:
        with suppress(psutil.Error):
            threads += process.num_threads()
            memory += process.memory_info().rss
    if threads > MAX_THREADS:
        return f"{MAX_THREADS} processes and threads"
    if memory > max_memory and sum(map(own_memory, processes)) > max_memory:
        return f"{max_memory / GIB:.1f} GiB of memory"
    disk = sum(map(deleted_bytes, processes))
    for count, (_, status) in enumerate(walk(scratch)):
        disk += status.st_blocks * 512
        if disk > MAX_DISK or count > MAX_FILES:
            return f"{MAX_DISK // GIB} GiB of disk, or {MAX_FILES} files"
    return ""


def deleted_bytes(process: psutil.Process) -> int:
    """Return the size of the files that a process holds open, and that no folder lists any more."""
    size = 0
    with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
        for descriptor in descriptors:
            status = descriptor.stat()
            size += 0 if status.st_nlink else status.st_blocks * 512
    return size


def own_memory(process: psutil.Process) -> int:
    """Return a process's share of the memory. Unlike RSS, it counts no page twice, but is slow."""
    with suppress(psutil.Error):
        return int(process.memory_full_info().pss)
    return 0
