"""From a model's name to its predictor on a back end."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from hoikit import pretrained
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.inference.backends import open_backend, resolve_device
from hoikit.models.folder import DETECTOR, find_model, model_class, read_config, read_manifest
from hoikit.models.graph import Backend
from hoikit.models.prediction import Predictor

PRESETS = {"fast": 5 / 6, "default": 1.0, "accurate": 4 / 3}  # times the networks' input sizes
_MODEL_FILES = "*config.json", "export.json", "tokenizer.json", "*.safetensors", "*.onnx"


class OpenModel(NamedTuple):
    folder: Path
    config: Any
    backend: Backend
    predictor: Predictor


def configure(
    model: PathLike, branch: str | None = None, preset: str = "default"
) -> tuple[Path, Any]:
    folder = find_model(model)
    config = read_config(folder)
    if branch is not None:
        if branch not in ("hoi", "phrase") or not hasattr(config, "branch"):
            raise HoikitError(f"{model}: has no branch {branch!r}; a PhraseHOI has hoi and phrase")
        if branch != config.branch and read_manifest(folder):
            raise HoikitError(f"{model}: was exported with only its {config.branch} branch")
        config = replace(config, branch=branch)
    if preset not in PRESETS:
        raise HoikitError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    if preset != "default":
        config = _resized(config, PRESETS[preset])
        if hasattr(config, "features") and not read_manifest(folder):  # an export's is fixed
            scale = min(config.features.encoder_scale * PRESETS[preset], 1)
            config = replace(config, features=replace(config.features, encoder_scale=scale))
    return folder, config


def model_files(
    model: PathLike = "duet", detector: PathLike | None = None, **_: object
) -> Iterator[Path]:
    """The files on disk that these choices stand for."""
    for folder in (find_model(model), Path(detector or os.devnull)):
        parts = (folder, folder / DETECTOR)
        yield from sorted(
            p for part in parts for pattern in _MODEL_FILES for p in part.glob(pattern)
        )


def _resized(settings: Any, factor: float) -> Any:
    """The same settings, but for the detector's image size, wherever this model keeps it."""
    for part in ("features", "detector"):
        if hasattr(settings, part):
            return replace(settings, **{part: _resized(getattr(settings, part), factor)})
    sides = {name: round(getattr(settings, name) * factor) for name in ("short_side", "long_side")}
    return replace(settings, **sides)


def build(folder: Path, config: Any, backend: Backend, facts: dict[str, Any]) -> OpenModel:
    with pretrained.remembering(facts):
        predictor = model_class(config.__struct_config__.tag, "predictor", "Predictor")
        return OpenModel(folder, config, backend, predictor(folder, config, backend))


def open_model(
    model: PathLike, device: str = "auto", branch: str | None = None, preset: str = "default"
) -> OpenModel:
    folder, config = configure(model, branch, preset)
    if (manifest := read_manifest(folder)) is None:
        return build(folder, config, open_backend(device), {})
    if device != "auto" and resolve_device(device) != "cpu":
        raise HoikitError(f"{model}: is an export, which hoikit runs only with --device cpu")
    from hoikit.inference.backends.openvino import OpenVinoBackend

    return build(folder, config, OpenVinoBackend(folder), manifest.parts)
