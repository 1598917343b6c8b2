"""Scenes as their neighbours hold them: supervision's detections, and pandas' frames."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from hoikit import tables
from hoikit.errors import HoikitError, require
from hoikit.files import digest
from hoikit.records import Annotations, Instance
from hoikit.vocabulary import normalise

S = TypeVar("S", bound=Annotations)

_XYXY = "x1", "y1", "x2", "y2"
_SIDE = {"": "string", "_score": "Float64", "_track": "Int64"} | {f"_{c}": "Float64" for c in _XYXY}
COLUMNS = dict(image="string", frame="Int64", time="Float64", verb="string", score="Float64")  # noqa: C408
COLUMNS |= {side + part: kind for side in ("person", "object") for part, kind in _SIDE.items()}
COLUMNS["phrase"] = "string"


def _class_id(label: str) -> int:
    """The same in every scene: the place among COCO's 80 objects, or else a hash of the name."""
    coco = list(tables.coco_objects().values())
    return coco.index(label) if label in coco else len(coco) + int(digest(label)[:7], 16)


def to_supervision(scene: Annotations) -> Any:
    """The boxes. The rest of the scene rides in `metadata`, and survives a filter on the boxes."""
    require("interop", "supervision")
    import supervision

    instances = scene.instances
    names = np.array([instance.label for instance in instances], str)
    scores, tracks = [i.score for i in instances], [i.track for i in instances]
    scored = set(scores) != {None}
    tracked = scene.frame is not None or any(track is not None for track in tracks)
    return supervision.Detections(
        np.array([instance.box for instance in instances], np.float64).reshape(-1, 4),
        confidence=np.array([1 if s is None else s for s in scores], float) if scored else None,
        class_id=np.array([_class_id(instance.label) for instance in instances], int),
        tracker_id=np.array([-1 if t is None else t for t in tracks], int) if tracked else None,
        data={"class_name": names, "hoikit_instance": np.arange(len(instances))},
        metadata={"hoikit_scene": scene},
    )


def from_supervision(
    detections: Any, names: Mapping[int, str] | Sequence[str] | None, empty: S
) -> S:
    """`names` gives each class id's label, for detections that have no `class_name`."""
    count, labels = len(detections), detections.data.get("class_name")
    if names is not None and detections.class_id is not None:
        try:
            labels = [names[number] for number in detections.class_id.tolist()]
        except LookupError as error:
            raise HoikitError(f"detections: a class id has no entry in names: {error}") from None
    if labels is None and count:
        raise HoikitError(
            "detections: have no data['class_name']; use Scene.from_supervision(detections, names)"
        )

    def column(values: np.ndarray | None) -> list[Any]:
        return [None] * count if values is None else np.asarray(values).tolist()

    rows = zip(
        *map(column, (detections.xyxy, labels, detections.confidence, detections.tracker_id)),
        strict=True,
    )
    instances = [
        Instance(tuple(box), normalise(label), score, None if track == -1 else track)
        for box, label, score, track in rows
    ]
    if (scene := detections.metadata.get("hoikit_scene")) is None:
        return replace(empty, instances=instances)
    moved = {old: new for new, old in enumerate(column(detections.data.get("hoikit_instance")))}
    for old, new in moved.items():
        instances[new].unlabelled = old is not None and scene.instances[old].unlabelled
    links = [
        replace(
            link,
            person=moved[link.person],
            object=None if link.object is None else moved[link.object],
        )
        for link in scene.interactions
        if link.person in moved and (link.object is None or link.object in moved)
    ]
    result = replace(scene, instances=instances, interactions=links)
    result.__dict__.update(scene.__dict__)  # its attached pixels
    return result


def to_pandas(scenes: Annotations | Iterable[Annotations]) -> Any:
    """A frame with a row for each interaction."""
    require("interop", "pandas")
    import pandas

    def side(instance: Instance | None) -> tuple[Any, ...]:
        if instance is None:
            return (None,) * len(_SIDE)
        return instance.label, instance.score, instance.track, *instance.box

    rows = [
        (scene.image, scene.frame, scene.time, t.verb, t.score, *side(t.person), *side(t.object),
         t.phrase)
        for scene in ([scenes] if isinstance(scenes, Annotations) else scenes)
        for t in scene.resolved()
    ]  # fmt: skip
    return pandas.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
