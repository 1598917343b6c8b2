"""The seam between a model's NumPy code and whatever runs its networks."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np

Runner = Callable[..., tuple[np.ndarray, ...]]


@dataclass(frozen=True)
class Graph:
    """A network, described without importing PyTorch, so that a cached conversion can stand in.

    The module that `builder(*arguments)` returns takes tensors and returns a tuple of tensors. Its
    `example()` gives one (tensor, axes that may vary) for each input. Unless it is `exact`, it also
    takes several photos' inputs joined along the first axis, and joins their outputs likewise.
    """

    name: str  # among its model's networks, and of its file in an export
    builder: str  # "package.module:callable"
    arguments: tuple[Any, ...]
    identity: Any  # JSON-like; changes whenever the weights or the architecture do
    exact: bool = False  # too small to gain from 16-bit arithmetic
    traceable: bool = True  # or else its shapes depend on its values, and it stays in PyTorch
    ranges: Path | None = None  # of its layers' inputs, for a back end that would run it in int8
    convolutional: bool = False  # and so no faster in int8 than in bfloat16

    @property
    def onnx(self) -> str:
        return f"{self.name}.onnx"

    def build(self) -> Any:
        network = resolve_name(self.builder)(*self.arguments).eval()
        if self.ranges:
            from hoikit.models.vision.int8 import quantise

            quantise(network, self.ranges)
        return network


class Backend(Protocol):
    precision: str  # names the arithmetic, for the keys of cached results
    width: int  # how many photos to work on at once, each in a thread, when there are many

    def load(self, graph: Graph) -> Runner:
        """A function from the network's inputs to its outputs, all as arrays."""

    def prepare(self) -> None:
        """Finish loading now. Otherwise that may wait for the first call, or never be needed."""
