"""A model as ONNX, in a folder that opens without PyTorch and without the model hub."""

import inspect
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from hoikit.data import streams
from hoikit.data.formats.flat import table
from hoikit.errors import HoikitError, require
from hoikit.files import PathLike, atomic
from hoikit.inference.opening import OpenModel, build, configure
from hoikit.media import read_photo
from hoikit.models.folder import MANIFEST, WEIGHTS, Manifest, read_manifest, write_config
from hoikit.models.graph import Graph, Runner
from hoikit.outputs import check_folder
from hoikit.scene import Instance
from hoikit.vocabulary import Vocabulary

OPSET = 18
PREPROCESSING = {
    "pixels": "Upright RGB bytes, (1, height, width, 3), resized bilinearly without padding. The "
    "networks normalise them.",
    "size": "A detector's is the largest within config.json's short_side and long_side, each "
    "side rounded to a multiple of 32. The image encoder's is fixed.",
    "positions": "DETR's sine code for each 32-pixel cell, (1, cells, width), row by row.",
    "code": "hoikit.models.vision.pixels, and each model's predictor; both are NumPy.",
}


def export(
    model: PathLike = "duet", *, output: PathLike, branch: str | None = None, int8: bool = True
) -> dict[str, float]:
    """Write the new folder `output`, which `hoikit.load` opens.

    Returns each network's greatest difference from the original, as a share of its outputs' size.
    Without `int8`, a network that this processor would run in int8 is written in float32.
    """
    require("export", "onnx", "onnxscript")
    from hoikit.inference.backends.openvino import OpenVinoBackend

    folder, config = configure(model, branch)
    if read_manifest(folder):
        raise HoikitError(f"{model}: is an export already")
    check_folder(output)
    with atomic(output) as scratch:
        scratch.mkdir()
        twins = _Twins(OpenVinoBackend(int8=int8), OpenVinoBackend(scratch), scratch)
        parts: dict[str, Any] = {}
        opened = build(folder, config, twins, parts)
        for path in folder.glob("*.safetensors"):
            if path.name != WEIGHTS:
                shutil.copyfile(path, scratch / path.name)
        write_config(scratch, config)
        streams.save(table(("verb", "object"), config.vocabulary), scratch / "vocabulary.csv")
        manifest = Manifest(parts, twins.signatures, PREPROCESSING)
        (scratch / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
        _exercise(opened)
    return twins.differences


class _Twins:
    """A back end that exports each network, and then runs both it and the original on every
    call.
    """

    def __init__(self, original: Any, exported: Any, folder: Path) -> None:
        self.original, self.exported, self.folder = original, exported, folder
        self.precision, self.width = original.precision, 1
        self.signatures: dict[str, Any] = {}
        self.differences: dict[str, float] = {}

    def prepare(self) -> None:
        """Each network is compiled by its first call."""

    def load(self, graph: Graph) -> Runner:
        if not graph.traceable:
            raise HoikitError("a model on Faster R-CNN cannot be exported; train it on a DETR")
        graph = self.original.adapt(graph)
        self.signatures[graph.onnx] = _write_onnx(graph, self.folder / graph.onnx)
        first, second = self.original.load(graph), self.exported.load(graph)
        # One rounding that falls the other way spreads through a network of few bits.
        rough = graph.ranges or (self.original.number == "bf16" and not graph.exact)

        def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
            expected = first(*inputs)
            for wanted, found in zip(expected, second(*inputs), strict=True):
                gap = (
                    np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) + 1e-9)
                    if found.shape == wanted.shape
                    else np.inf
                )
                if not gap <= (0.2 if rough else 1e-3):
                    raise HoikitError(f"{graph.onnx}: differs from the original by {gap:.1%}")
                self.differences[graph.onnx] = max(self.differences.get(graph.onnx, 0), float(gap))
            return expected

        return run


def _write_onnx(graph: Graph, path: Path) -> dict[str, Any]:
    """Returns each input's type and shape, where -1 is any size."""
    import torch

    from hoikit.inference.backends.capture import capture

    network = graph.build()
    example = network.example()
    method: Callable[..., Any] = getattr(network, "answers", network.forward)
    names = list(inspect.signature(method).parameters)[: len(example)]
    # Its optimiser would fold int8 weights back into floats.
    torch.onnx.export(
        capture(network), f=path, input_names=names, opset_version=OPSET, external_data=False,
        optimize=False, verbose=False,
    )  # fmt: skip
    return {
        name: [
            str(tensor.numpy().dtype),
            [-1 if a in axes else n for a, n in enumerate(tensor.shape)],
        ]
        for name, (tensor, axes) in zip(names, example, strict=True)
    }


def _exercise(model: OpenModel) -> None:
    """Images of two shapes; and where a model takes boxes, none, one pair and a crowd."""
    vocabulary = Vocabulary(model.config.vocabulary)
    predict, random = model.predictor.prepare(vocabulary), np.random.default_rng(0)
    for size in ((640, 427), (333, 500)):
        blocks = Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8))
        photo = read_photo(blocks.resize(size, Image.Resampling.BICUBIC))
        predict(photo, None)
    if model.predictor.labels is None:
        return
    for count in (0, 2, 12):
        corners = np.sort(random.uniform(0, 333, (count, 2, 2)), axis=1).reshape(-1, 4)
        things = vocabulary.objects or ("person",)
        labels = [things[n % len(things)] if n % 2 else "person" for n in range(count)]
        predict(photo, list(map(Instance, [(a, b, c, d) for a, b, c, d in corners], labels)))
