"""A network as CUDA graphs, which launch its hundreds of kernels with one call."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

RECORDINGS = 96  # for each network; there is one for each image shape and batch size
# Not cuDNN's, which spends longer planning each new shape than it then saves.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Replayer:
    """Runs a network on the inputs of several photos, which all have the same shapes."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.network, self.device = network, device
        self._recording = lru_cache(RECORDINGS)(self._record)
        self._memory = torch.cuda.graph_pool_handle()  # one runs at a time, so all can share it
        self._stream = torch.cuda.Stream(device)
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.register_forward_pre_hook(_halve)
        torch.cuda.synchronize(device)  # our stream does not wait for the weights by itself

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

    def __call__(self, batch: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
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
        return tuple(result.numpy() for result in results)


def _halve(layer: nn.Module, _: object) -> None:
    """Keep in float16 the weights that autocast would convert on every call."""
    if torch.is_autocast_enabled("cuda"):
        layer.half()
