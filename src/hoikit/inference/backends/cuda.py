"""The GPU path: photos of one shape share a batch, in mixed float16."""

import os
import threading
from dataclasses import replace

import numpy as np
import torch

from hoikit.inference.backends.batching import MOST, Arrays, Batcher
from hoikit.inference.backends.openvino import OpenVinoBackend
from hoikit.inference.backends.pytorch import runner
from hoikit.inference.backends.replay import Replayer
from hoikit.models.graph import Graph, Runner
from hoikit.models.vision.detr import streamline

_turn = threading.Lock()  # calls gather into the next batch while one runs


class CudaBackend:
    precision, width = "torch-f16", 2 * MOST

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        # A pair head is hundreds of tiny steps in ever new shapes, which cannot share a batch.
        self._cpu = OpenVinoBackend()

    def load(self, graph: Graph) -> Runner:
        if graph.exact:
            return self._cpu.load(graph)
        network = replace(graph, ranges=None).build().to(self.device)
        run = runner(network, mixed=self.device.type == "cuda")
        if not graph.traceable:
            return run

        def joined(batch: list[Arrays]) -> Arrays:
            return run(*map(np.concatenate, zip(*batch, strict=True)))

        streamline(network)
        recorded = os.environ.get("HOIKIT_CUDA_GRAPHS") == "1"
        ragged = [n for n, (_, axes) in enumerate(network.example()) if 0 in axes]
        return Batcher(Replayer(network, self.device) if recorded else joined, _turn, *ragged)

    def prepare(self) -> None:
        self._cpu.prepare()
