"""This process's place among those that `torchrun` started. Without torchrun it is alone."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def launched() -> bool:
    # Cluster tools set RANK for their own ends; only torchrun sets this.
    return "TORCHELASTIC_RUN_ID" in os.environ


def _number(name: str, alone: int) -> int:
    return int(os.environ[name]) if launched() else alone


def rank() -> int:
    return _number("RANK", 0)


def local_rank() -> int:
    return _number("LOCAL_RANK", 0)


def processes() -> int:
    return _number("WORLD_SIZE", 1)


def share(items: Iterable[T]) -> Iterator[T]:
    """This process's part of them."""
    return islice(items, rank(), None, processes())


def local_processes() -> int:
    return _number("LOCAL_WORLD_SIZE", 1)
