"""The tuned CPU path: OpenVINO, in int8 or bfloat16 where they are faster."""

import os
import platform
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hoikit import launch
from hoikit.errors import HoikitError
from hoikit.files import atomic, digest
from hoikit.inference.backends.conversion import convert_missing, discard, location, ov
from hoikit.models.graph import Graph, Runner

_PROCESSOR = "FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES"


class OpenVinoBackend:
    """Given an `exported` folder, it runs that folder's ONNX files and converts nothing."""

    def __init__(self, exported: Path | None = None, int8: bool = True) -> None:
        self._core, self._exported = ov.Core(), exported
        self._int8 = int8 and platform.machine().lower() in ("x86_64", "amd64")
        self.precision = f"openvino-{self.number}"
        self._graphs: list[Graph] = []
        self._requests: dict[int, Any] = {}
        self._mapped: list[np.ndarray] = []  # compiled networks read their weights from these
        self._turn = threading.RLock()  # one network already uses every core

    @property
    def number(self) -> str:
        native = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return "bf16" if "BF16" in native else "f32"

    def adapt(self, graph: Graph) -> Graph:
        """The graph as this processor runs it."""
        faster = self._int8 and not (graph.convolutional and self.number == "bf16")
        return graph if faster else replace(graph, ranges=None)

    def load(self, graph: Graph) -> Runner:
        if not graph.traceable:
            from hoikit.inference.backends.pytorch import TorchBackend

            return TorchBackend("cpu").load(graph)
        index = len(self._graphs)
        self._graphs.append(self.adapt(graph))

        def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
            with self._turn:
                if index not in self._requests:
                    self._requests[index] = self._compile(self._graphs[index])
                return self._requests[index].infer(list(inputs), share_inputs=True).to_tuple()

        return run

    def prepare(self) -> None:
        with self._turn:
            waiting = {n: graph for n, graph in enumerate(self._graphs) if n not in self._requests}
            if self._exported is None:
                convert_missing(list(waiting.values()))
            self._requests |= {n: self._compile(graph) for n, graph in waiting.items()}

    def _compile(self, graph: Graph) -> Any:
        options = {
            "INFERENCE_PRECISION_HINT": "f32" if graph.exact else self.number,
            "PERFORMANCE_HINT": "LATENCY",
            "ENABLE_CPU_PINNING": False,  # pinned threads of two processes would share the cores
        }
        if launch.local_processes() > 1:
            options["INFERENCE_NUM_THREADS"] = max(
                (os.cpu_count() or 1) // launch.local_processes(), 1
            )
        if self._exported is not None:
            return self._read(self._exported / graph.onnx, options).create_infer_request()
        # Compiling an int8 network takes seconds. Its result is only valid on the same processor.
        processor = [self._core.get_property("CPU", name) for name in _PROCESSOR]
        kept = location(graph).with_name(f"{digest(options, processor)}.blob")
        with suppress(OSError, ValueError, RuntimeError):
            self._mapped.append(np.memmap(kept, mode="c"))
            mapped = ov.Tensor(self._mapped[-1], shared_memory=True)
            return self._core.import_model(mapped, "CPU", options).create_infer_request()
        convert_missing([graph])
        try:
            compiled = self._read(location(graph), options)
        except HoikitError:  # a power cut can leave a cached file short
            discard(graph)
            convert_missing([graph])
            compiled = self._read(location(graph), options)
        with suppress(OSError), atomic(kept) as scratch:
            scratch.write_bytes(compiled.export_model().getbuffer())
        return compiled.create_infer_request()

    def _read(self, path: Path, options: dict[str, Any]) -> Any:
        try:
            return self._core.compile_model(path, "CPU", options)
        except RuntimeError as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise HoikitError(f"{path}: cannot be loaded: {reason}") from error
