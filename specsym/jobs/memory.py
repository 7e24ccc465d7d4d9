"""How much memory the workers may have."""

import resource
from contextlib import suppress
from pathlib import Path

import psutil

_GIB = 1 << 30
_WORKERS_SHARE = 0.75
"""The rest is for the parent process and the system."""
_RESERVED_PER_WORKER = 3 * (8 + 64) << 20
"""Address space in the parent: a stack and an arena of glibc's for each of the pool's three threads."""


def default_limit(workers: int, total: int | None = None) -> int:
    """An equal share. Few jobs need much, so with more workers than `most_workers`, shares overlap."""
    memory = int((total or machine_memory()) * _WORKERS_SHARE)
    return max(memory // max(workers, 1), min(memory, _GIB))


def most_workers() -> int:
    return max(1, int(machine_memory() * _WORKERS_SHARE) // _GIB)


def within_address_space(workers: int) -> int:
    """Under `ulimit -v`, what the parent reserves for workers is lost to each one that it forks later."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return (
        workers if limit == resource.RLIM_INFINITY else min(workers, limit // 4 // _RESERVED_PER_WORKER or 1)
    )


def machine_memory(root: Path = Path("/")) -> int:
    """Physical memory, or the limit of a container or of another control group that holds this process."""
    limits, groups = [int(psutil.virtual_memory().total)], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            # Version 2 names no controllers.
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):
                    limits.append(int((groups / controllers / folder / name).read_text()))
    return min(limits)


def private_memory(process: psutil.Process) -> int:
    """What is resident, less the pages of mapped files, which all processes share."""
    usage = process.memory_info()
    return int(usage.rss - getattr(usage, "shared", 0))
