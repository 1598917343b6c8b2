"""The tuned CPU path: OpenVINO, with each network in the number format that is fastest here."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hoikit import cores
from hoikit.cache import cache_folder, cache_path
from hoikit.errors import HoikitError
from hoikit.files import atomic, digest, real, stamp
from hoikit.isolation import isolated
from hoikit.progress import console
from hoikit.runtime import choosing
from hoikit.runtime.choosing import FLOAT32, Format
from hoikit.runtime.conversion import convert_again, location, ov, store
from hoikit.runtime.graph import Backend, Graph, Runner


def _as(graph: Graph, format: Format) -> Graph:
    return graph if format.int8 else replace(graph, ranges=None)


class _Plan(NamedTuple):
    graph: Graph
    files: dict[Format, Path]  # the most exact first
    key: object  # changes with those
    choice: Path

    def format(self) -> Format | None:
        """None until it has been converted and timed."""
        first, file = next(iter(self.files.items()))
        if choice := choosing.read_choice(self.choice):
            return choice.format
        with suppress(OSError):
            weights = file if file.suffix == ".onnx" else file.with_suffix(".bin")
            if weights.stat().st_size < choosing.SMALL or len(self.files) == 1:
                return first
        return None


@dataclass
class _Compiled:
    network: Any
    mapped: np.ndarray | None = None  # the network reads its weights from this
    idle: list[Any] = field(default_factory=list)  # requests
    used: bool = False


def _convert(plans: Sequence[_Plan]) -> None:
    for plan in plans:
        for format, file in plan.files.items():
            if plan.format() is None:
                store([(_as(plan.graph, format), file)])


def _choose(plans: Sequence[_Plan], threads: int) -> None:
    for plan in plans:
        choosing.choose(plan.graph, plan.files, plan.choice, threads)


class OpenVinoBackend(Backend):
    """Given an `exported` folder, it runs that folder's ONNX files and converts nothing."""

    def __init__(self, exported: Path | None = None, int8: bool = True) -> None:
        super().__init__()
        self._core, self._exported, self._formats = ov.Core(), exported, choosing.allowed(int8)
        self.fingerprint = f"openvino-{'-'.join(map(str, self._formats))}"
        self._threads = cores.threads()
        self.max_streams = cores.streams(self._threads)
        self._graphs: list[Graph] = []
        self._compiled: dict[tuple[int, int], _Compiled] = {}  # by graph and number of streams
        self._compiling = threading.Lock()

    def _plan(self, graph: Graph) -> _Plan:
        formats = choosing.candidates(graph, self._formats)
        if self._exported is None:
            files = {each: location(_as(graph, each)) for each in formats}
            key: object = [path.parent.name for path in files.values()]
        else:  # whether it has int8 layers was settled when it was written
            if not (path := self._exported / f"{graph.name}.onnx").is_file():
                raise HoikitError(f"{path}: is missing from the export")
            files = {each._replace(int8=False): path for each in formats if each.int8}
            files = files or dict.fromkeys(formats, path)
            key = os.fsencode(real(path)), stamp(path)
        return _Plan(graph, files, key, choosing.place(graph, key, list(files)))

    def _prepared(self, graphs: Sequence[Graph]) -> list[_Plan]:
        plans = list(map(self._plan, graphs))
        if waiting := [plan for plan in plans if plan.format() is None]:
            if console.is_terminal:
                console.print("Preparing the networks for this processor. This happens once.")
            # A child gives back its gigabytes, which detection has no further use for.
            run = partial(isolated, "converting the networks failed")
            missing = [p for p in waiting if not all(map(Path.exists, p.files.values()))]
            if missing and "torch" in sys.modules:
                _convert(missing)
            elif missing:
                run(_convert, missing)
            if waiting := [plan for plan in waiting if plan.format() is None]:
                run(_choose, waiting, self._threads)
        return plans

    def chosen(self, graph: Graph) -> tuple[Graph, Format]:
        """The graph as this processor runs it."""
        format = self._prepared([graph])[0].format() or FLOAT32
        return _as(graph, format), format

    def load(self, graph: Graph) -> Runner:
        index = len(self._graphs)
        self._graphs.append(graph)

        def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
            # One photo is done soonest on all the cores, and many with a share each.
            compiled = self._network(index, self.streams)
            compiled.used = True
            try:
                request = compiled.idle.pop()
            except IndexError:
                request = compiled.network.create_infer_request()
            outputs = request.infer(list(inputs), share_inputs=True).to_tuple()
            compiled.idle.append(request)
            return outputs

        return run

    def load_aside(self, graph: Graph) -> Runner:
        with cores.limited(self._threads):
            return (self if self._exported is None else OpenVinoBackend()).load(graph)

    def prepare(self) -> None:
        self._prepared(self._graphs)
        for index in range(len(self._graphs)):
            self._network(index, 1)

    def _network(self, index: int, streams: int) -> _Compiled:
        with self._compiling:
            if (index, streams) not in self._compiled:
                if (index, 1) in self._compiled and not self._compiled[index, 1].used:
                    del self._compiled[index, 1]  # which `prepare` made in vain
                self._compiled[index, streams] = self._compile(self._graphs[index], streams)
            return self._compiled[index, streams]

    def _compile(self, graph: Graph, streams: int) -> _Compiled:
        (plan,) = self._prepared([graph])
        format = plan.format() or FLOAT32
        # A small head takes a tenth of the time, and each stream's copy keeps its largest buffers.
        copies = -(-streams // 4) if graph.exact else streams
        options = choosing.options(format.dtype, copies, self._threads // streams * copies)
        # Compiling an int8 network takes seconds. Its result is only valid on the same processor.
        name = f"{graph.name}-{digest(plan.key, format, choosing.processor())}.blob"
        mapped: Any
        with suppress(OSError, ValueError, RuntimeError):
            mapped = np.memmap(cache_path("graphs", name), mode="c")
            tensor = ov.Tensor(mapped, shared_memory=True)
            return _Compiled(self._core.import_model(tensor, "CPU", options), mapped)
        mapped = tensor = None  # Windows would not replace a file that is still mapped
        try:
            compiled = choosing.compiled(self._core, plan.files[format], options)
        except HoikitError:  # a power cut can leave a cached file short
            if self._exported:
                raise
            compiled = choosing.compiled(self._core, convert_again(_as(graph, format)), options)
        with suppress(OSError), atomic(cache_folder("graphs") / name) as scratch:
            scratch.write_bytes(compiled.export_model().getbuffer())
        return _Compiled(compiled)
