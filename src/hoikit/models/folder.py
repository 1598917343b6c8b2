"""A model folder: `config.json` and safetensors, whichever model it holds."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from hoikit.errors import HoikitError, first_line
from hoikit.files import PathLike, atomic, file_digest
from hoikit.models import migration
from hoikit.runtime.graph import Graph
from hoikit.settings import Settings, Share
from hoikit.vocabulary import Class, Vocabulary

FORMAT = 2
MODELS = ("duet", "consnet", "phrasehoi")
SHIPPED = {"duet": Path(__file__).parent / "duet" / "shipped"}
CONFIG, WEIGHTS, DETECTOR = "config.json", "model.safetensors", "detector"
MANIFEST = "export.json"


class ModelConfig(Settings, frozen=True, kw_only=True, tag_field="model"):
    format: int = FORMAT
    threshold: Share = 0.5  # the default score below which nothing is shown
    vocabulary: tuple[Class, ...]

    @property
    def seen(self) -> Vocabulary:
        """The classes whose names win when a phrase is parsed."""
        return Vocabulary(self.vocabulary)

    def resized(self, factor: float, exported: bool) -> Self:
        """With its networks' inputs so many times as large, as far as an export allows."""
        raise NotImplementedError

    def accurate(self, exported: bool) -> Self:
        """As the preset of that name has it."""
        return self.resized(4 / 3, exported)

    def with_branch(self, branch: str) -> Self | None:
        """None unless it has this branch."""
        return None


class Manifest(msgspec.Struct):
    """What an exported folder has in place of its weights and its pretrained parts."""

    parts: dict[str, dict[str, Any]]  # all that its predictor asks about them
    inputs: dict[str, Any]  # of each ONNX file; this and the next are for people to read
    preprocessing: dict[str, str]


class _Header(msgspec.Struct):
    format: int
    model: str


def find_model(name: PathLike) -> Path:
    """The folder of a model. A shipped name wins over a folder, which can be given as `./name`."""
    if isinstance(name, str) and name in SHIPPED:
        return SHIPPED[name]
    if not Path(name).is_dir():
        if name in MODELS:
            raise HoikitError(f"{name}: ships no weights; train it and pass the output folder")
        raise HoikitError(f"{name}: no such model folder; the shipped model is duet")
    if (Path(name) / "run.json").exists() and not (Path(name) / CONFIG).exists():
        raise HoikitError(f"{name}: its training did not finish; continue it with --resume")
    for part in (CONFIG, MANIFEST if (Path(name) / MANIFEST).exists() else WEIGHTS):
        if not (Path(name) / part).is_file():
            raise HoikitError(f"{name}: is not a model folder: it has no {part}")
    return Path(name)


def model_files(folder: Path) -> list[Path]:
    """Those that its scores depend on."""
    patterns = "*config.json", MANIFEST, "tokenizer.json", "*.safetensors", "*.onnx"
    parts = folder, folder / DETECTOR
    return [path for part in parts for each in patterns for path in sorted(part.glob(each))]


def model_class(model: str, module: str, name: str) -> Any:
    """Every model's package has `config.Config` and `predictor.Predictor`."""
    return getattr(import_module(f"hoikit.models.{model}.{module}"), name)


def read_config(folder: Path) -> Any:
    path = folder / CONFIG
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format > FORMAT:
            raise HoikitError(f"{path}: has format {header.format}, which needs a newer hoikit")
        if header.model not in MODELS:
            raise HoikitError(f"{path}: unknown model {header.model!r}")
        bundled = msgspec.json.encode(str(folder.resolve() / DETECTOR)).decode()
        text = text.replace(f'"./{DETECTOR}"', bundled)
        fields = migration.settings(msgspec.json.decode(text))
        return msgspec.convert(fields, model_class(header.model, "config", "Config"))
    except msgspec.DecodeError as error:
        raise HoikitError(f"{path}: is not a hoikit model configuration: {error}") from error


def read_manifest(folder: Path) -> Manifest | None:
    if not (path := folder / MANIFEST).exists():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=Manifest)
    except msgspec.DecodeError as error:
        raise HoikitError(f"{path}: is damaged: {error}") from error


def write_config(folder: Path, config: ModelConfig) -> None:
    fields = msgspec.to_builtins(config) | {"format": FORMAT}
    lines = (b"  %s: %s" % tuple(map(msgspec.json.encode, field)) for field in fields.items())
    with atomic(folder / CONFIG) as scratch:
        scratch.write_bytes(b"{\n" + b",\n".join(lines) + b"\n}\n")


def pack_arrays(arrays: Mapping[str, np.ndarray | None]) -> bytes:
    tensors = {}
    for name, array in arrays.items():
        if array is not None and array.dtype.kind == "U":  # safetensors holds only numbers
            tensors[f"{name}.json"] = np.frombuffer(msgspec.json.encode(array.tolist()), np.uint8)
        elif array is not None:
            tensors[name] = np.require(array, None, "C")
    return safetensors.numpy.save(tensors)


def unpack_arrays(packed: bytes) -> dict[str, np.ndarray]:
    arrays = safetensors.numpy.load(packed)
    for name in [name for name in arrays if name.endswith(".json")]:
        text = msgspec.json.decode(arrays.pop(name).tobytes())
        arrays[name.removesuffix(".json")] = np.array(text, str)
    return arrays


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        return unpack_arrays(path.read_bytes())
    except SafetensorError as error:
        raise HoikitError(f"{path}: is damaged: {first_line(error)}") from error


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray | None]) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(pack_arrays(arrays))


def load_weights(network: Any, folder: Path, name: str = WEIGHTS) -> Any:
    """Fill every weight of a PyTorch module from the folder, or fail."""
    import torch

    arrays = migration.weights(read_arrays(folder / name))
    try:
        network.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
    except RuntimeError as error:
        reason = " ".join(str(error).split())[:200]
        raise HoikitError(f"{folder / name}: does not fit {CONFIG}: {reason}") from error
    return network


def trained_graph(builder: str, folder: Path, settings: Any, sample: Any = None) -> Graph:
    """What `builder(folder, settings)` loads, keyed by its weights; exact without a sample."""
    weights = None if (folder / MANIFEST).exists() else file_digest(folder / WEIGHTS)
    return Graph(
        "network", builder, (folder, settings), (weights, settings), not sample, sample=sample
    )
