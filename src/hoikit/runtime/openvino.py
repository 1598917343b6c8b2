"""The tuned CPU path: OpenVINO, in int8 or bfloat16 where they are faster."""

import platform
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hoikit import launch
from hoikit.errors import HoikitError
from hoikit.files import atomic, digest
from hoikit.runtime.conversion import convert_again, convert_missing, location, ov
from hoikit.runtime.graph import Backend, Graph, Runner

_PROCESSOR = "FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES"
MOST_STREAMS = 2  # photos at once; each takes hundreds of megabytes


class OpenVinoBackend(Backend):
    """Given an `exported` folder, it runs that folder's ONNX files and converts nothing."""

    def __init__(self, exported: Path | None = None, int8: bool = True) -> None:
        super().__init__()
        self._core, self._exported = ov.Core(), exported
        self._int8 = int8 and platform.machine().lower() in ("x86_64", "amd64")
        self.fingerprint = f"openvino-{self.dtype}"
        cores = self._core.get_property("CPU", "RANGE_FOR_STREAMS")[1]
        self._threads = max(cores // launch.local_processes(), 1)
        self.max_streams = min(self._threads, MOST_STREAMS)
        self._graphs: list[Graph] = []
        self._compiled: dict[tuple[int, int], Any] = {}  # by graph and number of streams
        self._mapped: list[np.ndarray] = []  # compiled networks read their weights from these
        self._compiling = threading.Lock()

    @property
    def dtype(self) -> str:
        native = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return "bf16" if "BF16" in native else "f32"

    def adapt(self, graph: Graph) -> Graph:
        """The graph as this processor runs it."""
        return graph if self._int8 else replace(graph, ranges=None)

    def load(self, graph: Graph) -> Runner:
        index, requests = len(self._graphs), defaultdict[int, list[Any]](list)
        self._graphs.append(self.adapt(graph))

        def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
            # One photo is done soonest on all the cores, and many with a share each.
            streams = self.streams
            try:
                request = requests[streams].pop()
            except IndexError:
                request = self._network(index, streams).create_infer_request()
            outputs = request.infer(list(inputs), share_inputs=True).to_tuple()
            requests[streams].append(request)
            return outputs

        return run

    def load_aside(self, graph: Graph) -> Runner:
        return (self if self._exported is None else OpenVinoBackend()).load(graph)

    def prepare(self) -> None:
        waiting = [n for n in range(len(self._graphs)) if (n, 1) not in self._compiled]
        if self._exported is None:
            convert_missing([self._graphs[index] for index in waiting])
        for index in waiting:
            self._network(index, 1)

    def _network(self, index: int, streams: int) -> Any:
        with self._compiling:
            if (index, streams) not in self._compiled:
                self._compiled[index, streams] = self._compile(self._graphs[index], streams)
            return self._compiled[index, streams]

    def _compile(self, graph: Graph, streams: int) -> Any:
        dtype = "f32" if graph.exact or (graph.ranges and graph.regresses) else self.dtype
        options = {
            "INFERENCE_PRECISION_HINT": dtype,
            "NUM_STREAMS": streams,
            "ENABLE_CPU_PINNING": False,  # pinned threads of two processes would share the cores
        }
        if launch.local_processes() > 1:
            options["INFERENCE_NUM_THREADS"] = self._threads
        if self._exported is not None:
            return self._read(self._exported / f"{graph.name}.onnx", options)
        # Compiling an int8 network takes seconds. Its result is only valid on the same processor.
        processor = [self._core.get_property("CPU", name) for name in _PROCESSOR]
        kept = location(graph).with_name(f"{digest(dtype, processor)}.blob")
        mapped: Any
        with suppress(OSError, ValueError, RuntimeError):
            mapped = np.memmap(kept, mode="c")
            compiled = self._core.import_model(
                ov.Tensor(mapped, shared_memory=True), "CPU", options
            )
            self._mapped.append(mapped)
            return compiled
        mapped = None  # Windows would not replace a file that is still mapped
        convert_missing([graph])
        try:
            compiled = self._read(location(graph), options)
        except HoikitError:  # a power cut can leave a cached file short
            compiled = self._read(convert_again(graph), options)
        with suppress(OSError), atomic(kept) as scratch:
            scratch.write_bytes(compiled.export_model().getbuffer())
        return compiled

    def _read(self, path: Path, options: dict[str, Any]) -> Any:
        try:
            return self._core.compile_model(path, "CPU", options)
        except RuntimeError as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise HoikitError(f"{path}: cannot be loaded: {reason}") from error
