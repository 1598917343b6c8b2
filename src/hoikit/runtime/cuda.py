"""The GPU path: photos of one shape share a batch, in mixed float16."""

import threading
from dataclasses import replace

import numpy as np
import torch

from hoikit.runtime.batching import MOST, Arrays, Batcher
from hoikit.runtime.graph import Backend, Graph, Runner
from hoikit.runtime.openvino import OpenVinoBackend
from hoikit.runtime.pytorch import runner

_turn = threading.Lock()  # calls gather into the next batch while one runs


class CudaBackend(Backend):
    fingerprint, max_streams = "torch-f16", 2 * MOST

    def __init__(self, device: str) -> None:
        super().__init__()
        self.torch_device = device
        # An exact network is hundreds of tiny steps in ever new shapes, which cannot share a batch.
        self._cpu = OpenVinoBackend()

    def load(self, graph: Graph) -> Runner:
        if graph.exact:
            return self._cpu.load(graph)
        network = replace(graph, ranges=None).build()
        network.to(self.torch_device, memory_format=torch.channels_last)
        run = runner(network, mixed=self.torch_device != "cpu")

        def joined(batch: list[Arrays]) -> Arrays:
            return run(*map(np.concatenate, zip(*batch, strict=True)))

        ragged = [n for n, (_, axes) in enumerate(network.example_inputs().values()) if 0 in axes]
        return Batcher(joined, _turn, *ragged)

    def load_aside(self, graph: Graph) -> Runner:
        return self._cpu.load(graph)

    def use_streams(self, count: int) -> None:
        self._cpu.use_streams(count)

    def prepare(self) -> None:
        self._cpu.prepare()
