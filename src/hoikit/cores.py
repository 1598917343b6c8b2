"""How many cores this process may use, and how photos share them."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath

from hoikit import launch
from hoikit.errors import HoikitError

MOST_STREAMS = 16  # Python's share of a photo leaves no use for more

_asked: ContextVar[int | None] = ContextVar("threads", default=None)


def quota(root: Path = Path("/")) -> int | None:
    """The cores' worth of time that a container allows, in cgroups of either version."""
    places, limits = {PurePosixPath()}, []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            own = PurePosixPath(line.split(":", 2)[-1].lstrip("/"))
            places |= {own, *own.parents}
    groups = root / "sys/fs/cgroup"
    for place in places:
        first = [groups / "cpu" / place / f"cpu.cfs_{part}_us" for part in ("quota", "period")]
        for files in ([groups / place / "cpu.max"], first):
            with suppress(OSError, ValueError):  # no limit is "max", or else -1
                time, period = map(int, " ".join(path.read_text() for path in files).split())
                limits += [math.ceil(time / period)] if time > 0 else []
    return min(limits, default=None)


def visible() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads() -> int:
    """Those that were asked for, or else this process's share of what the machine allows."""
    return _asked.get() or max(min(visible(), quota() or visible()) // launch.local_processes(), 1)


def streams(count: int) -> int:
    """Photos at once, for so many threads.

    One photo cannot keep many cores busy, and each further one takes memory. So a stream has two
    threads, or as few more as divide them evenly.
    """
    if count < 4:
        return count
    fitting = range(min(count // 2, MOST_STREAMS), 1, -1)
    return max(fitting, key=lambda number: min(count // number * number / count, 0.85))


@contextmanager
def limited(count: int | None) -> Iterator[None]:
    """Back ends that are opened inside use so many threads."""
    if count is not None and not 1 <= count <= 1024:
        raise HoikitError(f"threads must lie between 1 and 1024, not {count}")
    token = _asked.set(count or _asked.get())
    try:
        yield
    finally:
        _asked.reset(token)


def limit_torch() -> None:
    """PyTorch sees every core, whatever the quota. Its setting is the whole process's."""
    import torch

    if threads() < torch.get_num_threads():
        torch.set_num_threads(threads())
