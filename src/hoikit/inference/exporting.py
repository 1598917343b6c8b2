"""A model as ONNX, in a folder that opens without PyTorch and without the model hub."""

import shutil
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from hoikit.data import streams
from hoikit.data.formats.flat import table
from hoikit.errors import HoikitError, require
from hoikit.files import PathLike, atomic
from hoikit.inference.opening import Choices, OpenModel, build, configure
from hoikit.media import read_photo
from hoikit.models.detectors.given import GivenBoxes
from hoikit.models.folder import MANIFEST, WEIGHTS, Manifest, read_manifest, write_config
from hoikit.outputs import check_folder
from hoikit.scene import Instance
from hoikit.vocabulary import Vocabulary


def export(
    model: PathLike = "duet", *, output: PathLike, branch: str | None = None, int8: bool = True
) -> dict[str, float]:
    """Write the new folder `output`, which `hoikit.load` opens.

    Returns each network's greatest difference from the original, as a share of its outputs' size.
    Without `int8`, a network that this processor would run in int8 is written in float32.
    """
    require("export", "onnx", "onnxscript")
    from hoikit.runtime.onnx import ExportingBackend

    folder, config = configure(Choices(model, branch=branch))
    if read_manifest(folder):
        raise HoikitError(f"{model}: is an export already")
    check_folder(output)
    with atomic(output) as scratch:
        scratch.mkdir()
        backend = ExportingBackend(scratch, int8)
        parts: dict[str, Any] = {}
        opened = build(folder, config, backend, parts)
        for path in folder.glob("*.safetensors"):
            if path.name != WEIGHTS:
                shutil.copyfile(path, scratch / path.name)
        write_config(scratch, config)
        streams.save(table(("verb", "object"), config.vocabulary), scratch / "vocabulary.csv")
        manifest = Manifest(parts, backend.inputs, backend.descriptions)
        (scratch / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
        _exercise(opened)
    return backend.differences


def _exercise(model: OpenModel) -> None:
    """Images of two shapes; and where a model takes boxes, none, one pair and a crowd."""
    vocabulary = Vocabulary(model.config.vocabulary)
    predict, random = model.predictor.prepare(vocabulary), np.random.default_rng(0)
    for size in ((640, 427), (333, 500)):
        blocks = Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8))
        photo = read_photo(blocks.resize(size, Image.Resampling.BICUBIC))
        predict(photo, None)
    if model.predictor.detector is None:
        return
    for count in (0, 2, 12):
        xyxy = np.sort(random.uniform(0, 333, (count, 2, 2)), axis=1).reshape(-1, 4)
        objs = vocabulary.objects or ("person",)
        labels = [objs[n % len(objs)] if n % 2 else "person" for n in range(count)]
        instances = list(map(Instance, [(a, b, c, d) for a, b, c, d in xyxy], labels))
        predict(photo, GivenBoxes(instances)(photo, labels))
