"""Threads that each call a network on one photo share a batch, without waiting to fill it."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

MOST = 8  # photos in a batch
ROWS = 64  # a ragged input is padded to this many, or to 8, 64... times as many

Arrays = tuple[np.ndarray, ...]


class _Call(NamedTuple):
    inputs: Arrays
    shapes: list[tuple[int, ...]]
    result: "Future[Arrays]"


class Batcher:
    """Whoever has the `turn` runs its own call, and those of the same shapes that came meanwhile.

    `run` gives each output for the whole batch, joined along the first axis. `ragged` is the input
    that has any number of rows, as the outputs then have.
    """

    def __init__(
        self,
        run: Callable[[list[Arrays]], Arrays],
        turn: AbstractContextManager[object],
        ragged: int | None = None,
    ) -> None:
        self._run, self._turn, self._ragged = run, turn, ragged
        self._waiting: dict[int, _Call] = {}

    def __call__(self, *inputs: np.ndarray) -> Arrays:
        arrays, rows = list(inputs), None
        if self._ragged is not None:
            rows, size = len(arrays[self._ragged]), ROWS
            while size < rows:
                size *= 8
            arrays[self._ragged] = np.resize(
                arrays[self._ragged], (size, *inputs[self._ragged].shape[1:])
            )
        call = _Call(tuple(arrays), [array.shape for array in arrays], Future())
        self._waiting[id(call)] = call
        with self._turn:
            if self._waiting.pop(id(call), None):
                self._lead(call)
        return tuple(output[:rows] for output in call.result.result())

    def _lead(self, first: _Call) -> None:
        alike = [key for key, call in self._waiting.copy().items() if call.shapes == first.shapes]
        count = 1 << min(1 + len(alike), MOST).bit_length() - 1  # cuDNN plans each size anew
        batch = [first, *map(self._waiting.pop, alike[: count - 1])]
        try:
            outputs = self._run([call.inputs for call in batch])
            shares = zip(*(np.split(output, count) for output in outputs), strict=True)
            for call, share in zip(batch, shares, strict=True):
                call.result.set_result(share)
        except BaseException as error:
            for call in batch:
                call.result.set_exception(error)
