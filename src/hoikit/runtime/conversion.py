"""From PyTorch modules to OpenVINO's files, once for each network."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hoikit.cache import cache_folder, cache_path, code_digest
from hoikit.errors import HoikitError, first_line
from hoikit.files import atomic, digest
from hoikit.runtime.graph import Graph


def _import_openvino() -> Any:
    """Import OpenVINO while its usage reporter, which would call home at once, cannot be imported.

    The user's own opt-out file and environment stay as they are. We also convert through the front
    end, not `convert_model`, which would report if the program had imported OpenVINO before us.
    """
    reporter = "openvino_telemetry"
    blocked = reporter not in sys.modules
    if blocked:
        sys.modules[reporter] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if blocked:
            del sys.modules[reporter]
    return openvino


ov = _import_openvino()


def location(graph: Graph) -> Path:
    """Where a converted graph is cached, under a key of all that went into it."""
    key = digest(graph.fingerprint, code_digest(__name__))
    return cache_path("graphs", f"{graph.name}-{key}") / "graph.xml"


def convert_again(graph: Graph) -> Path:
    """In place of a damaged file."""
    path = cache_folder("graphs") / location(graph).parent.name / "graph.xml"
    shutil.rmtree(path.parent, ignore_errors=True)
    store([(graph, path)])
    return path


def store(graphs: Sequence[tuple[Graph, Path]]) -> None:
    from filelock import FileLock

    for graph, path in graphs:
        with FileLock(path.parent.with_suffix(".lock")):
            if path.exists():  # another process finished while we waited
                continue
            model = _convert(graph)
            with atomic(path.parent) as scratch:
                scratch.mkdir()
                try:
                    ov.save_model(model, scratch / path.name, compress_to_fp16=False)
                except RuntimeError as error:
                    raise HoikitError(f"{path}: cannot be written: {first_line(error)}") from error


def _convert(graph: Graph) -> Any:
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

    network = graph.build()
    example = network.example_inputs().values()
    decoder = TorchFXPythonDecoder.from_exported_program(network.capture())
    front_end = FrontEndManager().load_by_framework("pytorch")
    source = front_end.load(decoder)
    for place, (tensor, varying) in zip(source.get_inputs(), example, strict=True):
        shape = [-1 if axis in varying else size for axis, size in enumerate(tensor.shape)]
        source.set_partial_shape(place, ov.PartialShape(shape))
        source.set_element_type(place, ov.Type(tensor.numpy().dtype))
    model = front_end.convert(source)
    for node in model.get_ops():
        # The front end leaves a quantiser's limits as sums, and integer kernels need constants.
        for limit in node.inputs()[1:] if node.get_type_name() == "FakeQuantize" else ():
            value = ov.Tensor(ov.Type.f32, [])
            ov.Model([limit.get_source_output()], []).evaluate([value], [])
            limit.replace_source_output(ov.op.Constant(value).output(0))
    return model
