"""What every scene must satisfy, whichever format it came from."""

from math import inf, isfinite

from hoikit.scene import Scene
from hoikit.vocabulary import normalise


def name_of(scene: Scene) -> str:
    """How messages refer to a scene."""
    return f"image {scene.image!r}" + ("" if scene.frame is None else f", frame {scene.frame}")


def is_utf8(name: str) -> bool:
    """A file name's other bytes reach Python as surrogates, which no label file can hold."""
    return name == name.encode(errors="replace").decode()


def find_fault(scene: Scene) -> str | None:
    """The first thing wrong with a scene, as "image, field: cause", or None."""
    fault = _in_header(scene) or _in_instances(scene) or _in_interactions(scene)
    return fault and f"{name_of(scene)}: {fault}"


def _in_header(scene: Scene) -> str | None:
    if "\0" in scene.image:
        return "image: a path cannot hold a null character"
    for field in ("width", "height"):
        if not 0 <= (value := getattr(scene, field)) < inf:
            return f"{field}: {value} is not a size"
    for field in ("frame", "time"):
        if (value := getattr(scene, field)) is not None and not isfinite(value):
            return f"{field}: {value} is not a finite number"
    return None


def _in_instances(scene: Scene) -> str | None:
    for number, instance in enumerate(scene.instances):
        x1, y1, x2, y2 = instance.box
        if not (-inf < x1 <= x2 < inf and -inf < y1 <= y2 < inf):
            finite = all(map(isfinite, instance.box))
            cause = "is inverted; boxes are x1, y1, x2, y2" if finite else "is not finite"
            return f"instances[{number}].box: [{x1}, {y1}, {x2}, {y2}] {cause}"
        if instance.score is not None and not isfinite(instance.score):
            return f"instances[{number}].score: {instance.score} is not a finite number"
        if not normalise(instance.label):
            return f"instances[{number}].label: is empty"
    return None


def _in_interactions(scene: Scene) -> str | None:
    count = len(scene.instances)
    dangling = f"is not an index into the {count} instances, which count from 0"
    for number, link in enumerate(scene.interactions):
        if not 0 <= link.person < count:
            return f"interactions[{number}].person: {link.person} {dangling}"
        if link.object is not None and not 0 <= link.object < count:
            return f"interactions[{number}].object: {link.object} {dangling}"
        if link.score is not None and not isfinite(link.score):
            return f"interactions[{number}].score: {link.score} is not a finite number"
        if not normalise(link.verb):
            return f"interactions[{number}].verb: is empty"
    return None
