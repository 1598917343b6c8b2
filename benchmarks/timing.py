"""What the benchmarks share: a process for each measurement, and its peak memory."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _with_memory(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return function(*arguments), peak_gigabytes()


def apart(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The function's result in a new process, and that process's peak gigabytes."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_memory, function, *arguments).result()


def command(*arguments: object) -> tuple[float, float]:
    """Seconds and peak gigabytes of a hoikit command."""
    words = [sys.executable, "-m", "hoikit", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(words)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6
