"""The tuned CPU path: OpenVINO, in bfloat16 where the processor has it."""

import os
import threading
from typing import Any

import numpy as np

from hoikit import launch
from hoikit.errors import HoikitError
from hoikit.inference.backends.conversion import convert_missing, location, ov
from hoikit.models.graph import Graph, Runner


class OpenVinoBackend:
    def __init__(self) -> None:
        self._core = ov.Core()
        self.precision = f"openvino-{self.number}"
        self._graphs: list[Graph] = []
        self._requests: list[Any] = []
        self._turn = threading.RLock()  # one network already uses every core

    @property
    def number(self) -> str:
        native = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return "bf16" if "BF16" in native else "f32"

    def load(self, graph: Graph) -> Runner:
        if not graph.traceable:
            from hoikit.inference.backends.pytorch import TorchBackend

            return TorchBackend("cpu").load(graph)
        index = len(self._graphs)
        self._graphs.append(graph)

        def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
            with self._turn:
                self.prepare()
                return self._requests[index].infer(list(inputs), share_inputs=True).to_tuple()

        return run

    def prepare(self) -> None:
        with self._turn:
            waiting = self._graphs[len(self._requests) :]
            convert_missing(waiting)
            self._requests += [self._compile(graph) for graph in waiting]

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
        path = location(graph)
        try:
            return self._core.compile_model(path, "CPU", options).create_infer_request()
        except RuntimeError as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise HoikitError(f"{path.parent}: is damaged, so delete it: {reason}") from error
