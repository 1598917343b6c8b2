"""Writing networks as ONNX."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hoikit.errors import HoikitError
from hoikit.runtime.choosing import FLOAT32
from hoikit.runtime.graph import ROUGH, Backend, Graph, Runner
from hoikit.runtime.openvino import OpenVinoBackend

OPSET = 18


class ExportingBackend(Backend):
    """Exports each network, and then runs both it and the original on every call."""

    def __init__(self, folder: Path, int8: bool) -> None:
        super().__init__()
        self.original, self.exported = OpenVinoBackend(int8=int8), OpenVinoBackend(folder)
        self.folder, self.fingerprint = folder, self.original.fingerprint
        self.inputs: dict[str, Any] = {}  # by file: each input's dtype and shape, with -1 for any
        self.descriptions: dict[str, str] = {}
        self.differences: dict[str, float] = {}

    @property
    def torch_device(self) -> str:  # type: ignore[override]
        raise HoikitError("its detector stays in PyTorch, and cannot be exported; use a DETR")

    def load(self, graph: Graph) -> Runner:
        (chosen, format), name = self.original.chosen(graph), f"{graph.name}.onnx"
        self._write(chosen.build(), name)
        first, second = self.original.load(graph), self.exported.load(chosen)
        exact = format == self.exported.chosen(chosen)[1] == FLOAT32

        def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
            gap = graph.gap(expected := first(*inputs), second(*inputs))
            if not gap <= (5e-3 if exact else ROUGH):
                raise HoikitError(f"{name}: differs from the original by {gap:.1%}")
            self.differences[name] = max(self.differences.get(name, 0), gap)
            return expected

        return run

    def load_aside(self, graph: Graph) -> Runner:
        return self.original.load(graph)

    def _write(self, network: Any, name: str) -> None:
        example = network.example_inputs()
        # The optimiser would fold int8 weights back into floats.
        torch.onnx.export(
            network.capture(), f=self.folder / name, input_names=list(example),
            opset_version=OPSET, external_data=False, optimize=False, verbose=False,
        )  # fmt: skip
        self.descriptions[name] = " ".join((inspect.getdoc(network.forward) or "").split())
        self.inputs[name] = {
            key: [str(t.numpy().dtype), [-1 if a in axes else n for a, n in enumerate(t.shape)]]
            for key, (t, axes) in example.items()
        }
