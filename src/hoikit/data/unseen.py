"""Zero-shot filters: which classes are unseen, and labels without them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hoikit import boxes, tables
from hoikit.errors import HoikitError
from hoikit.scene import Scene
from hoikit.settings import Settings
from hoikit.vocabulary import Class, Vocabulary, normalise


def split_name(name: str) -> str:
    """`RF_UC`, `rf-uc` and `UC 0` as the table has them."""
    names = {split.replace("-", ""): split for split in tables.hico_splits()}
    if (key := "".join(filter(str.isalnum, name.lower()))) not in names:
        raise HoikitError(f"unknown split {name!r}; choose from {', '.join(names.values())}")
    return names[key]


class Unseen(Settings, frozen=True):
    split: str | None = None  # one of HICO-DET's
    verbs: tuple[str, ...] = ()  # each with every object
    objects: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()  # each a verb and an object, as in "ride horse"
    whole_pairs: bool = True  # as the papers do: a pair with an unseen label loses its others too

    def among(self, vocabulary: Vocabulary) -> set[Class]:
        """The unseen classes. A name that matches none is refused, since its labels would leak."""
        found: set[Class] = set()
        if self.split is not None:
            found = {*vocabulary} & {*tables.hico_splits()[split_name(self.split)]}
            if not found:
                raise HoikitError(
                    f"the split {self.split!r} has no class in the labels' vocabulary"
                )
        parts: list[tuple[str, tuple[str, ...], Callable[[Class], str | None]]] = [
            ("verb", self.verbs, lambda item: item[0]),
            ("object", self.objects, lambda item: item[1]),
            ("class", self.classes, lambda item: " ".join(filter(None, item))),
        ]
        for kind, names, part in parts:
            for name in map(normalise, names):
                if not (matching := {item for item in vocabulary if part(item) == name}):
                    raise HoikitError(
                        f"the unseen {kind} {name!r} is not in the labels' vocabulary"
                    )
                found |= matching
        return found


class Filtered(NamedTuple):
    scene: Scene
    hidden: np.ndarray  # (K, 2, 4) pairs that were removed whole, and so are no negatives either


def hold_out(scene: Scene, unseen: set[Class], whole_pairs: bool = True) -> Filtered:
    """The scene without its unseen interactions, and without the boxes that only they used."""
    triplets = list(scene.resolved())
    gone = np.array([t.name in unseen for t in triplets], bool)
    pairs = np.array([(t.person.box, (t.object or t.person).box) for t in triplets]).reshape(
        -1, 2, 4
    )
    if not gone.any():
        return Filtered(scene, pairs[:0])
    # HICO-DET boxes each class anew, so the same pair is one that overlaps.
    same = boxes.pair_iou(pairs[:, None], pairs) >= 0.5
    if whole_pairs:
        boxed = np.array([t.object is not None for t in triplets])
        gone |= boxed & same[:, gone & boxed].any(axis=1)
    hidden = pairs[gone & ~same[:, ~gone].any(axis=1)]
    kept = [link for link, out in zip(scene.interactions, gone, strict=True) if not out]
    before, after = (
        {end for link in links for end in (link.person, link.object)}
        for links in (scene.interactions, kept)
    )
    order = [row for row in range(len(scene.instances)) if row in after or row not in before]
    rows: dict[int | None, int] = {old: new for new, old in enumerate(order)}
    links = [replace(link, person=rows[link.person], object=rows.get(link.object)) for link in kept]
    instances = [scene.instances[row] for row in order]
    return Filtered(replace(scene, instances=instances, interactions=links), hidden)
