"""Networks as they were written: mixed precision on CUDA, float32 on a CPU."""

from dataclasses import replace

import numpy as np
import torch

from hoikit.models.graph import Graph, Runner


def runner(network: torch.nn.Module, mixed: bool = False) -> Runner:
    """Call a module on arrays, on whichever device holds it."""

    def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        device = next(network.parameters()).device
        with torch.inference_mode(), torch.autocast(device.type, torch.float16, enabled=mixed):
            outputs = network(*(torch.from_numpy(array).to(device) for array in inputs))
            return tuple(output.float().cpu().numpy() for output in outputs)

    return run


class TorchBackend:
    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self.mixed = self.device.type == "cuda"
        self.precision = "torch-f16" if self.mixed else "torch-f32"

    def load(self, graph: Graph) -> Runner:
        return runner(
            replace(graph, ranges=None).build().to(self.device), self.mixed and not graph.exact
        )

    def prepare(self) -> None:
        """Nothing is left to do: `load` builds each network at once."""
