"""The seam between a model's NumPy code and whatever runs its networks."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from hoikit.cache import code_digest
from hoikit.files import digest, file_digest

Runner = Callable[..., tuple[np.ndarray, ...]]
Outputs = Sequence[np.ndarray]

ROUGH = 0.2  # the gap that 8 or 16 bits may leave, where one rounding spreads through a network


def relative_gap(expected: Outputs, found: Outputs) -> float:
    """The greatest difference of an output, as a share of its size."""
    gaps = [
        np.linalg.norm(b - a) / (np.linalg.norm(a) + 1e-9) if a.shape == b.shape else np.inf
        for a, b in zip(expected, found, strict=True)
    ]
    return float(np.max(gaps))


@dataclass(frozen=True)
class Graph:
    """A `Network`, described without importing PyTorch, so that a cached conversion can stand in.

    Unless it is `exact`, it also takes several photos' inputs joined along the first axis.
    """

    name: str  # among its model's networks, and of its file in an export
    builder: str  # "package.module:callable"
    arguments: tuple[Any, ...]
    identity: Any  # JSON-like; changes whenever the weights or the architecture do
    exact: bool = False  # too small to gain from 16-bit arithmetic
    ranges: Path | None = None  # of its layers' inputs, for a back end that would run it in int8
    regresses: bool = False  # coordinates, which int8 and bf16 together would shift
    sample: Callable[[], Outputs] | None = None  # real inputs to time it on, unless it is exact
    gap: Callable[[Outputs, Outputs], float] = relative_gap  # between two runs' outputs

    @property
    def fingerprint(self) -> str:
        """A digest of all that goes into it."""
        code = code_digest(self.builder.partition(":")[0])
        return digest(self.builder, self.identity, code, self.ranges and file_digest(self.ranges))

    def build(self) -> Any:
        network = resolve_name(self.builder)(*self.arguments).eval()
        if self.ranges:
            network.quantise(self.ranges)
        return network


class Backend(ABC):
    fingerprint: str  # names its arithmetic, for the keys of cached results
    max_streams = 1  # how many photos to work on at once, each in a thread, when there are many
    torch_device = "cpu"  # for a network that cannot be a `Graph`, and stays in PyTorch

    def __init__(self) -> None:
        self._thread = threading.local()

    @property
    def streams(self) -> int:
        return getattr(self._thread, "streams", 1)

    def use_streams(self, count: int) -> None:
        """Be told that the calling thread is one of so many, each with a photo of its own."""
        self._thread.streams = count

    @abstractmethod
    def load(self, graph: Graph) -> Runner:
        """A function from the network's inputs to its outputs, all as arrays."""

    def load_aside(self, graph: Graph) -> Runner:
        """For a network that is seldom needed, and so is no part of an export."""
        return self.load(graph)

    def prepare(self) -> None:  # noqa: B027
        """Finish loading now. Otherwise that may wait for the first call, or never be needed."""
