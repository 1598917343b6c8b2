"""Recipes: a model's defaults, then YAML files, then `key=value` changes, checked as one record."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec
import yaml

from hoikit.data import Unseen
from hoikit.errors import HoikitError
from hoikit.files import PathLike
from hoikit.models import migration
from hoikit.models.folder import MODELS
from hoikit.settings import Count, Settings, Share, Weight, Whole

TRAINABLE = (*MODELS, "detector")
SHIPPED = Path(__file__).parent / "recipes"
MAX_DEPTH = 8  # of `extends`, and of nested keys
MAX_KEYS = 1000  # YAML's aliases can make a few lines stand for billions


class Schedule(Settings, frozen=True):
    epochs: Count = 10
    batch_size: Count = 32  # for one step of all the processes together
    accumulate: Count = 1  # parts that a process splits its share of a batch into
    optimiser: Literal["adamw", "sgd"] = "adamw"
    rate: Weight = 1e-3  # the learning rate at its peak
    momentum: Share = 0.9  # SGD's
    weight_decay: Weight = 1e-4
    warmup_steps: Whole = 0  # over which the rate rises linearly
    warmup_from: Share = 0.0  # as a share of the rate
    drop_at: Share | None = None  # the share of the run after which the rate is a tenth; or cosine
    clip: Weight | None = None  # the greatest gradient norm
    dtype: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    steps_per_epoch: Count | None = None  # cuts each epoch short
    validate_every: Count = 1  # epochs
    checkpoint_every: Count = 1  # epochs
    workers: Whole = 0  # processes that load batches


class Recipe(Settings, frozen=True, kw_only=True, tag_field="model"):
    seed: Whole = 0  # of every random choice
    schedule: Schedule = Schedule()
    unseen: Unseen = Unseen()  # classes to keep out of training, for zero-shot experiments
    # The keys that name pretrained parts. The detector's comes first.
    part_keys: ClassVar[tuple[str, ...]] = ("detector.source",)


Changes = Mapping[str, Any] | Iterable[str]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    if prefix.count(".") > MAX_DEPTH:
        raise HoikitError(f"{prefix}: settings nest more than {MAX_DEPTH} deep")
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _keys(tree: Mapping[str, Any], source: object) -> dict[str, Any]:
    keys = list(islice(flatten(tree), MAX_KEYS + 1))
    if len(keys) > MAX_KEYS:
        raise HoikitError(f"{source}: has over {MAX_KEYS:,} settings")
    return {migration.setting_name(key): value for key, value in keys}


def read_recipe(name: PathLike, depth: int = 0) -> dict[str, Any]:
    """The dotted keys that a model's name, a shipped recipe's name or a YAML file sets."""
    if name in TRAINABLE:
        return {"model": name}
    path = Path(name) if Path(name).is_file() else SHIPPED / f"{name}.yaml"
    if not path.is_file():
        shipped = (p.relative_to(SHIPPED).as_posix()[:-5] for p in SHIPPED.rglob("*.yaml"))
        names = [*TRAINABLE, *shipped]
        raise HoikitError(f"{name}: no such model, recipe or file{_hint(str(name), names)}")
    if depth > MAX_DEPTH:
        raise HoikitError(f"{path}: 'extends' goes in a circle, or more than {MAX_DEPTH} deep")
    tree = _parse(path.read_bytes(), path)
    if not isinstance(tree, dict):
        raise HoikitError(f"{path}: a recipe is a mapping that starts like 'model: duet'")
    keys = _keys(tree, path)
    if base := keys.pop("extends", None):
        beside = path.parent / str(base)
        keys = read_recipe(beside if beside.is_file() else str(base), depth + 1) | keys
    if keys.get("model") not in TRAINABLE:
        raise HoikitError(f"{path}: 'model' must be one of {', '.join(TRAINABLE)}")
    return keys


def read_changes(changes: Changes) -> dict[str, Any]:
    if isinstance(changes, Mapping):
        return _keys(changes, "settings")
    keys = {}
    for change in changes:
        key, equals, value = change.partition("=")
        if not equals:
            raise HoikitError(f"{change}: a setting is written key=value")
        keys[key.strip()] = _parse(value, change)
    return _keys(keys, "--set")


def apply(defaults: Recipe, keys: Mapping[str, Any]) -> Any:
    tree = msgspec.to_builtins(defaults)
    known = dict(flatten(tree))
    for key, value in keys.items():
        if key not in known:
            raise HoikitError(f"{key}: is not a setting of {known['model']}{_hint(key, known)}")
        *parents, last = key.split(".")
        branch = tree
        for parent in parents:
            branch = branch[parent]
        branch[last] = value
    try:
        return msgspec.convert(tree, type(defaults), strict=False)  # YAML reads 1e-4 as text
    except msgspec.ValidationError as error:
        raise HoikitError(f"recipe: {error}".replace("$.", "")) from error


def resolve(
    name: PathLike,
    changes: Changes,
    photos: int,
    epochs: int | None = None,
    detector: str | None = None,
) -> tuple[Any, Any]:
    """The job class that trains this recipe, and the whole recipe."""
    keys = read_recipe(name)
    model = keys["model"]
    keys |= read_changes(changes) | ({} if epochs is None else {"schedule.epochs": epochs})
    if keys["model"] != model:
        raise HoikitError("the model is chosen by the recipe, not by a setting")
    job_class = import_module(f"hoikit.training.jobs.{model}").JOB
    defaults = job_class.inherit(job_class.defaults(photos), keys)
    return job_class, apply(
        defaults, keys | ({defaults.part_keys[0]: detector} if detector else {})
    )


def _parse(text: str | bytes, source: object) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise HoikitError(f"{source}: is not YAML: {' '.join(str(error).split())}") from error


def _hint(wrong: str, names: Iterable[str]) -> str:
    """Suggest the nearest name. A bare last part, like 'epochs', finds its full key too."""
    meanings = {part: name for name in names for part in (name.rpartition(".")[2], name)}
    nearest = get_close_matches(wrong, meanings, 1, 0)
    return f"; did you mean {meanings[nearest[0]]}?"
