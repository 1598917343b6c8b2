"""Finding what is wrong with label files before hours are spent training on them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hoikit.data import labelled_vocabulary, read_scenes
from hoikit.data.validity import name_of
from hoikit.errors import HoikitError
from hoikit.files import PathLike, file_digest
from hoikit.media import image_size
from hoikit.progress import track
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary

SLACK = 1.0  # pixels that a box may overhang, which formats lose by rounding


class Problem(NamedTuple):
    kind: str
    message: str


def check(
    data: PathLike | Sequence[PathLike],
    val: PathLike | None = None,
    *,
    boxes_only: bool = False,
    part: str = "train",
    **options: Any,
) -> list[Problem]:
    """Every problem in training files and a validation file. `options` go to `read_scenes`."""
    problems: list[Problem] = []
    paths = [data] if isinstance(data, str | os.PathLike) else data
    files = [(path, part, False) for path in paths] + ([(val, "test", True)] if val else [])
    trained: dict[str, str] = {}  # an image's fingerprint -> where training lists it
    names: set[tuple[str, str]] = set()
    for path, piece, held_out in files:
        faults: list[str] = []
        scenes = list(read_scenes(path, part=piece, on_fault=faults.append, **options))
        problems += [Problem("invalid", fault) for fault in faults]
        if not scenes and not faults:
            problems.append(Problem("invalid", f"{path}: holds no scenes"))
        vocabulary, listed = labelled_vocabulary(path, scenes), set()
        for scene in track(scenes, "Checking"):
            place, present = f"{path}: {name_of(scene)}", Path(scene.image).is_file()
            found = list(_in_scene(scene, vocabulary, boxes_only))
            if (key := (os.path.realpath(scene.image), scene.frame)) in listed:
                found.append(Problem("repeated image", "is listed more than once"))
            listed.add(key)
            if val:  # by content, so that a renamed copy counts
                mark = file_digest(scene.image) if present else Path(scene.image).name
                if not held_out:
                    trained[mark] = place
                elif mark in trained:
                    found.append(Problem("in train and val", f"is also {trained[mark]}"))
            problems += [Problem(kind, f"{place}: {cause}") for kind, cause in found]
            names |= {("verb", link.verb) for link in scene.interactions}
            names |= {("object", instance.label) for instance in scene.instances}
    for kind, public in (("verb", "verbs"), ("object", "objects")):
        known = getattr(Vocabulary.load("default"), public)
        for a, b in near_duplicates(name for role, name in names if role == kind):
            if a not in known or b not in known:  # 'pack' and 'park' are both real
                problems.append(Problem("similar names", f"{a!r} and {b!r} may be one {kind}"))
    return problems


def _in_scene(scene: Scene, vocabulary: Vocabulary, boxes_only: bool) -> Iterator[Problem]:
    size = scene.width, scene.height
    if not boxes_only and not Path(scene.image).is_file():
        yield Problem("missing image", "the file is missing")
    elif not boxes_only:
        try:
            real = image_size(scene.image)
        except HoikitError as error:
            yield Problem("broken image", str(error))
        else:
            if any(size) and size != real:
                turned = "; were the boxes drawn before rotation?" if size == real[::-1] else ""
                cause = "is labelled as {} x {} but is {} x {}".format(*size, *real)
                yield Problem("wrong size", cause + turned)
            size = size if all(size) else real
    for number, instance in enumerate(scene.instances):
        x1, y1, x2, y2 = instance.box
        field = f"instances[{number}].box: {list(instance.box)}"
        if x1 == x2 or y1 == y2:
            yield Problem("empty box", f"{field} has no area")
        elif min(x1, y1) < -SLACK or (all(size) and max(x2 - size[0], y2 - size[1]) > SLACK):
            yield Problem("outside box", f"{field} leaves the image")
    for number, (person, verb, obj, _) in enumerate(scene.resolved()):
        if person.label != "person":
            yield Problem("not a person", f"interactions[{number}].person: is a {person.label!r}")
        if obj and (verb, obj.label) not in vocabulary:
            cause = f"'{verb} {obj.label}' is not in vocabulary.csv, so training ignores it"
            yield Problem("unlisted class", f"interactions[{number}]: {cause}")


def near_duplicates(names: Iterable[str]) -> list[tuple[str, str]]:
    """Names that differ by punctuation, an ending or one slip of the hand.

    Names meet in buckets, of their stem and of each spelling with a letter missing, so the time is
    linear in their number.
    """
    stems: dict[str, set[str]] = defaultdict(set)
    for name in names:
        words = re.findall(r"[^\W_]+", name)
        stems["".join(map(_stem, words))].add(name)
        letters = "".join(words)
        if len(letters) >= 4:
            for cut in range(len(letters) + 1):
                stems[f" {letters[:cut]}{letters[cut + 1 :]}"].add(name)
    return sorted({(a, b) for group in stems.values() for a in group for b in group if a < b})


def _stem(word: str) -> str:
    """Crude, but the same for 'ride', 'rides' and 'riding', and for 'sit' and 'sitting'."""
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=...)(ing|ed|es|s|e)$", "", word))
