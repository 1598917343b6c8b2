"""The class lists of the public datasets. CREDITS.md names their sources."""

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
    return tuple((verb, thing) for thing, verbs in table.items() for verb in verbs)


@cache
def vcoco_classes() -> tuple[tuple[str, str], ...]:
    """V-COCO's 24 verb-roles, each with every object that it allows."""
    anything = sorted(coco_objects().values())
    table = _table("v-coco-classes")
    return tuple((verb, thing) for verb, things in table.items() for thing in things or anything)
