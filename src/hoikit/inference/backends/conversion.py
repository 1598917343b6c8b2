"""From PyTorch modules to OpenVINO's files, once for each network."""

import pickle
import shutil
import subprocess
import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from hoikit import pretrained
from hoikit.errors import HoikitError, first_line
from hoikit.files import atomic, cache_folder, digest, file_digest
from hoikit.models import vision
from hoikit.models.graph import Graph
from hoikit.progress import console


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
    spec = find_spec(graph.builder.partition(":")[0])
    assert spec and spec.origin
    folders = Path(spec.origin).parent, Path(vision.__file__).parent
    code = [file_digest(path) for folder in folders for path in sorted(folder.glob("*.py"))]
    ranges = graph.ranges and file_digest(graph.ranges)
    key = digest(graph.builder, graph.identity, code, ranges)
    return cache_folder("graphs") / f"{graph.name}-{key}" / "graph.xml"


def convert_missing(graphs: Sequence[Graph]) -> None:
    missing = [graph for graph in graphs if not location(graph).exists()]
    if not missing:
        return
    if console.is_terminal:
        console.print("Preparing the networks for this processor. This happens once.")
    if "torch" in sys.modules:
        for graph in missing:
            _store(graph)
        return
    # A child gives back the gigabyte that PyTorch takes, which detection has no further use for.
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__], input=pickle.dumps(missing), stdout=subprocess.PIPE
    )
    if child.returncode:
        reason = child.stdout.decode(errors="replace").strip().rpartition("\n")[2]
        raise HoikitError(
            reason or f"converting the networks failed with status {child.returncode}"
        )


def discard(graph: Graph) -> None:
    folder = location(graph).parent
    with FileLock(folder.with_suffix(".lock")):
        shutil.rmtree(folder, ignore_errors=True)


def _store(graph: Graph) -> None:
    path = location(graph)
    path.parent.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent.with_suffix(".lock")):
        if not path.exists():  # another process may have finished while we waited
            for remains in path.parents[1].glob(f"*{path.parent.name}"):  # of a killed process
                shutil.rmtree(remains, ignore_errors=True)
            model = _convert(graph)
            with atomic(path.parent) as scratch:
                scratch.mkdir()
                try:
                    ov.save_model(model, scratch / path.name, compress_to_fp16=False)
                except RuntimeError as error:
                    raise HoikitError(f"{path}: cannot be written: {first_line(error)}") from error


def _convert(graph: Graph) -> Any:
    import torch
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    network = graph.build()
    example = network.example()
    tensors = tuple(tensor for tensor, _ in example)
    with warnings.catch_warnings(action="ignore"), pretrained.quiet(), torch.no_grad():
        decoder = TorchScriptPythonDecoder(
            torch.jit.trace(network, tensors, check_trace=False), example_input=tensors
        )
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


if __name__ == "__main__":
    try:
        for wanted in pickle.load(sys.stdin.buffer):  # written by our own parent process
            _store(wanted)
    except (HoikitError, OSError) as failure:
        sys.stdout.buffer.write(str(failure).encode(errors="replace"))
        sys.exit(1)
