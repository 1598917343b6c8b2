"""The tuned GPU path: batches in float16, each replayed as one CUDA graph."""

import threading
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from hoikit.inference.backends.batching import MOST, Batcher
from hoikit.inference.backends.openvino import OpenVinoBackend
from hoikit.inference.backends.pytorch import runner
from hoikit.models.graph import Graph, Runner
from hoikit.models.vision.detr import streamline

RECORDINGS = 96  # for each network; there is one for each image shape and batch size
# Not cuDNN's, which spends longer planning each new shape than it then saves.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_turn = threading.Lock()  # recording fails if another thread waits for the device meanwhile


class CudaBackend:
    precision, width = "torch-f16", 2 * MOST

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        # A pair head is hundreds of tiny steps in ever new shapes, which a core does faster.
        self._cpu = OpenVinoBackend()

    def load(self, graph: Graph) -> Runner:
        if graph.exact:
            return self._cpu.load(graph)
        network = replace(graph, ranges=None).build().to(self.device)
        if not graph.traceable:
            return runner(network, mixed=True)
        ragged = [n for n, (_, axes) in enumerate(network.example()) if 0 in axes]
        return Batcher(Replayer(network, self.device), _turn, *ragged)

    def prepare(self) -> None:
        self._cpu.prepare()


class Replayer:
    """Runs a network on the inputs of several photos, which all have the same shapes."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.network, self.device = streamline(network), device
        self._recording = lru_cache(RECORDINGS)(self._record)
        self._memory = torch.cuda.graph_pool_handle()  # one runs at a time, so all can share it
        self._stream = torch.cuda.Stream(device)
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.register_forward_pre_hook(_halve)

    def _record(self, shapes: Any, count: int) -> tuple[Any, list[Tensor], list[Tensor]]:
        inputs = [
            torch.from_numpy(np.zeros((count, *shape), kind)).to(self.device)
            for shape, kind in shapes
        ]

        def forward() -> list[Tensor]:
            with torch.autocast("cuda", cache_enabled=False), sdpa_kernel(_ATTENTION):
                outputs = self.network(*(tensor.flatten(0, 1) for tensor in inputs))
            return [output.float().contiguous() for output in outputs]

        forward()  # libraries choose their kernels now, which cannot be recorded
        recording = torch.cuda.CUDAGraph()
        recording.capture_begin(self._memory, capture_error_mode="thread_local")
        try:
            outputs = forward()
        finally:
            recording.capture_end()
        return recording, inputs, outputs

    def __call__(self, batch: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
        shapes = tuple((array.shape, array.dtype) for array in batch[0])
        with torch.no_grad(), torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            recording, inputs, outputs = self._recording(shapes, len(batch))
            for slots, arrays in zip(inputs, zip(*batch, strict=True), strict=True):
                pinned = torch.empty_like(slots, device="cpu", pin_memory=True)
                np.stack(arrays, out=pinned.numpy())
                slots.copy_(pinned, non_blocking=True)
            recording.replay()
            results = [output.to("cpu", non_blocking=True) for output in outputs]
            self._stream.synchronize()
        return [result.numpy() for result in results]


def _halve(layer: nn.Module, _: object) -> None:
    """Keep in float16 the weights that autocast would convert on every call."""
    if torch.is_autocast_enabled("cuda"):
        layer.half()
