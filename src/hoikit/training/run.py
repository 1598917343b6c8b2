"""A run's folder: started once, and resumed only with the same recipe and labels."""

from pathlib import Path
from typing import Any

import msgspec
import yaml

from hoikit import outputs, pretrained
from hoikit.errors import HoikitError
from hoikit.files import atomic, file_digest
from hoikit.language.elmo import find_weights, is_elmo
from hoikit.training.recipe import Recipe, apply, flatten, read_recipe
from hoikit.training.sources import Sources
from hoikit.vocabulary import Class

RECIPE, RECORD = "recipe.yaml", "run.json"


class Record(msgspec.Struct):
    vocabulary: list[Class]
    labels: str
    parts: dict[str, str]


def check_folder(folder: Path, resume: bool) -> None:
    if resume:
        if not (folder / RECORD).is_file():
            raise HoikitError(f"{folder}: holds no run to resume")
    else:
        advice = "pass --resume or " if (folder / RECORD).exists() else ""
        outputs.check_folder(folder, f"{advice}choose another folder")


def start(folder: Path, recipe: Recipe, sources: Sources) -> None:
    with atomic(folder / RECIPE) as scratch:
        scratch.write_text(yaml.safe_dump(_plain(recipe), sort_keys=False), encoding="utf-8")
    with atomic(folder / RECORD) as scratch:
        record = Record(list(sources.vocabulary), sources.fingerprint(), _local_parts(recipe))
        scratch.write_bytes(msgspec.json.encode(record))


def check_unchanged(folder: Path, recipe: Recipe, sources: Sources) -> None:
    def refuse(change: str) -> HoikitError:
        return HoikitError(f"{folder}: cannot resume with {change}")

    now, stored = dict(flatten(_plain(recipe))), read_recipe(folder / RECIPE)
    if stored["model"] != now["model"]:
        raise refuse(f"another model: it holds {stored['model']}")
    for key, before in flatten(_plain(apply(recipe, stored))):
        if now[key] != before and key != "schedule.workers":
            raise refuse(f"another recipe: {key} was {before!r} and is now {now[key]!r}")
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=Record)
    except msgspec.DecodeError as error:
        raise HoikitError(f"{folder / RECORD}: is damaged: {error}") from error
    if record.vocabulary != list(sources.vocabulary):
        changed = {*record.vocabulary} ^ {*sources.vocabulary}
        names = sorted(" ".join(filter(None, name)) for name in changed)
        raise refuse(f"another vocabulary: it differs in {', '.join(names[:3]) or 'order'}")
    if record.labels != sources.fingerprint():
        raise refuse("other labels than it started with")
    for key, content in _local_parts(recipe).items():
        if record.parts.get(key) != content:
            raise refuse(f"another {key}: {now[key]} has changed")


def _local_parts(recipe: Recipe) -> dict[str, str]:
    """Each pretrained part that lies on disk -> its content."""
    keys = dict(flatten(_plain(recipe)))
    paths = {key: Path(keys[key]) for key in recipe.part_keys}
    paths |= {key: find_weights(str(path)) for key, path in paths.items() if is_elmo(str(path))}
    return {
        key: file_digest(path) if path.is_file() else pretrained.identity(str(path))
        for key, path in paths.items()
        if path.is_file() or (path / pretrained.WEIGHTS[1]).is_file()
    }


def _plain(recipe: Recipe) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(recipe))
