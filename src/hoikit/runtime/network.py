"""What a back end needs of a PyTorch module."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from hoikit.runtime import int8

Example = dict[str, tuple[Tensor, tuple[int, ...]]]
"""By each input's name, a tensor and its axes that may vary."""


class Network(nn.Module):
    """Takes tensors, and returns a tuple of tensors. An export repeats `forward`'s docstring."""

    def example_inputs(self) -> Example:
        raise NotImplementedError

    def quantise(self, ranges: Path) -> None:
        int8.quantise(self, ranges)

    def capture(self) -> ExportedProgram:
        """The program that OpenVINO's and ONNX's converters both start from."""
        example, shapes = self.example_inputs().values(), torch.export.ShapesCollection()
        for tensor, varying in example:
            shapes[tensor] = dict.fromkeys(varying, Dim.DYNAMIC)
        with torch.no_grad():
            return torch.export.export(self, tuple(t for t, _ in example), dynamic_shapes=shapes)
