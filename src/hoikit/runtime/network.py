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
            program = torch.export.export(self, tuple(t for t, _ in example), dynamic_shapes=shapes)
        graph, aten = program.graph, torch.ops.aten
        # Some models assert what the example has just shown to hold, which ONNX cannot express.
        for node in graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
            graph.erase_node(node)
        for node in graph.find_nodes(op="call_function", target=aten.full.default):
            if node.args[0] == []:  # OpenVINO cannot read the ONNX of an empty shape
                node.target, node.args = aten.scalar_tensor.default, node.args[1:]
        graph.eliminate_dead_code()
        program.graph_module.recompile()
        return program
