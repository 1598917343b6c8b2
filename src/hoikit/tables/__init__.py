"""The class lists of the public datasets, and our phrases. CREDITS.md names their sources."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _table(name: str) -> Mapping[str, Any]:
    return json.loads(Path(__file__).with_name(f"{name}.json").read_bytes())


def coco_objects() -> dict[int, str]:
    """COCO category id -> name, for the 80 objects in COCO order."""
    return {int(key): name for key, name in _table("coco-objects").items()}


@cache
def hico_classes() -> tuple[tuple[str, str], ...]:
    """HICO-DET's 600 (verb, object) classes. A class's official id is its position plus one."""
    table = _table("hico-det-classes")
    return tuple((verb, obj) for obj, verbs in table.items() for verb in verbs)


@cache
def vcoco_classes() -> tuple[tuple[str, str], ...]:
    """V-COCO's 24 verb-roles, each with every object that it allows."""
    anything = sorted(coco_objects().values())
    table = _table("v-coco-classes")
    return tuple((verb, obj) for verb, objs in table.items() for obj in objs or anything)


def hico_verbs() -> list[str]:
    """The 117 verbs. A verb's official id is its position plus one."""
    return sorted({verb for verb, _ in hico_classes()})


def hico_training_pairs() -> list[int]:
    """For each class, about how many pairs train it. Fewer than 10 gives the official Rare set."""
    return _table("hico-det-counts")["training pairs"]


def hico_empty_test_images() -> list[str]:
    """The 112 test images that have no box, which some label files leave out."""
    numbers = _table("hico-det-counts")["test images without boxes"]
    return [f"HICO_test2015_{number:08d}.jpg" for number in numbers]


def hico_splits() -> dict[str, list[tuple[str, str]]]:
    """The unseen classes of each zero-shot split."""
    classes = hico_classes()
    return {name: [classes[n - 1] for n in ids] for name, ids in _table("hico-det-splits").items()}


def vcoco_actions() -> Mapping[str, Mapping[str, str]]:
    """V-COCO's 26 actions in official order, each with its roles and our verb for each."""
    return _table("v-coco-actions")


def vcoco_verbs() -> list[str]:
    """The 29 training classes: each role's verb, or the action itself where it has no role."""
    actions = vcoco_actions().items()
    return [verb for action, roles in actions for verb in roles.values() or [action]]


def phrases(group: str) -> list[str]:
    """duet's "everyday" actions, other "activities", or "attributes"."""
    return _table("phrases")[group]


def published(protocol: str) -> list[dict[str, Any]]:
    """The rows of ConsNet's and PhraseHOI's own tables."""
    return _table("published")[protocol]


def hoia_names(kind: str) -> list[str]:
    """HOI-A's "verbs" or "objects". An official id is a position plus one."""
    return _table("hoi-a-classes")[kind]
