"""From a model's name to its predictor on a back end."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hoikit import pretrained
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.language.phrase_file import read_phrases
from hoikit.models.folder import find_model, model_class, model_files, read_config, read_manifest
from hoikit.models.prediction import Predictor
from hoikit.runtime import open_backend, resolve_device
from hoikit.runtime.graph import Backend
from hoikit.vocabulary import Vocabulary

PRESETS = "fast", "default", "accurate"

Phrases = str | os.PathLike[str] | Sequence[str] | None


def phrase_list(phrases: str | os.PathLike[str] | Sequence[str]) -> Sequence[str]:
    if isinstance(phrases, os.PathLike):
        return read_phrases(phrases)
    return [phrases] if isinstance(phrases, str) else phrases


class OpenModel(NamedTuple):
    folder: Path
    config: Any
    backend: Backend
    predictor: Predictor


class Choices(NamedTuple):
    """The arguments of `load`, which the commands share."""

    model: PathLike = "duet"
    device: str = "auto"
    vocabulary: PathLike | Vocabulary | None = None
    phrases: Phrases = None
    threshold: float | None = None
    branch: str | None = None
    detector: PathLike | None = None
    preset: str = "default"
    threads: int | None = None
    phrase_file: PathLike | None = None  # a command may give it beside `phrases`

    def texts(self) -> list[str] | None:
        """The phrases that were asked for."""
        given = [each for each in (self.phrases, self.phrase_file) if each is not None]
        return [text for each in given for text in phrase_list(each)] if given else None

    def files(self) -> Iterator[Path]:
        """Those on disk that the model and the detector stand for."""
        for folder in (find_model(self.model), Path(self.detector or os.devnull)):
            yield from model_files(folder)


def configure(choices: Choices) -> tuple[Path, Any]:
    model, branch, folder = choices.model, choices.branch, find_model(choices.model)
    config, exported = read_config(folder), read_manifest(folder) is not None
    if branch is not None:
        if (chosen := config.with_branch(branch)) is None:
            raise HoikitError(f"{model}: has no branch {branch!r}; a PhraseHOI has hoi and phrase")
        if exported and chosen != config:
            raise HoikitError(f"{model}: was exported without its {branch} branch")
        config = chosen
    if choices.preset not in PRESETS:
        raise HoikitError(f"unknown preset {choices.preset!r}; choose from {', '.join(PRESETS)}")
    if choices.preset == "fast":
        return folder, config.resized(5 / 6, exported)
    return folder, config.accurate(exported) if choices.preset == "accurate" else config


def build(folder: Path, config: Any, backend: Backend, lookups: dict[str, Any]) -> OpenModel:
    with pretrained.remembering(lookups):
        predictor = model_class(config.__struct_config__.tag, "predictor", "Predictor")
        return OpenModel(folder, config, backend, predictor(folder, config, backend))


def open_model(choices: Choices) -> OpenModel:
    """Each network is compiled only when it is first called."""
    (folder, config), device = configure(choices), choices.device
    if (manifest := read_manifest(folder)) is None:
        return build(folder, config, open_backend(device), {})
    if device != "auto" and resolve_device(device) != "cpu":
        raise HoikitError(f"{folder}: is an export, which hoikit runs only with --device cpu")
    from hoikit.runtime.openvino import OpenVinoBackend

    return build(folder, config, OpenVinoBackend(folder), manifest.parts)
