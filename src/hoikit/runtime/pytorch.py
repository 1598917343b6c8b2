"""Networks as they were written, one call at a time."""

from dataclasses import replace

import numpy as np
import torch

from hoikit.runtime.graph import Backend, Graph, Runner


def runner(network: torch.nn.Module, mixed: bool = False) -> Runner:
    """Call a module on arrays, on whichever device holds it."""

    def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        device = next(network.parameters()).device
        with torch.inference_mode(), torch.autocast(device.type, torch.float16, enabled=mixed):
            outputs = network(*(torch.from_numpy(array).to(device) for array in inputs))
            return tuple(output.float().cpu().numpy() for output in outputs)

    return run


class TorchBackend(Backend):
    """The float32 reference, on a CPU."""

    fingerprint = "torch-f32"

    def load(self, graph: Graph) -> Runner:
        return runner(replace(graph, ranges=None).build())
