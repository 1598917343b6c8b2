"""A network as a `torch.export` program, which OpenVINO's and ONNX's converters both start from."""

from typing import Any

import torch
from torch.export import Dim, ExportedProgram


def capture(network: Any) -> ExportedProgram:
    example = network.example()
    tensors = tuple(tensor for tensor, _ in example)
    shapes = torch.export.ShapesCollection()
    for tensor, varying in example:
        shapes[tensor] = dict.fromkeys(varying, Dim.DYNAMIC)
    with torch.no_grad():
        return torch.export.export(network, tensors, dynamic_shapes=shapes)
