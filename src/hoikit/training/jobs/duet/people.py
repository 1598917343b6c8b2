"""The labelled people of a file, as the person head sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.cache import code_digest
from hoikit.media import read_photo
from hoikit.models.duet.features import Extractor
from hoikit.models.duet.people import CONFIDENT, People, cropped, uncropped
from hoikit.models.folder import read_arrays
from hoikit.models.prediction import Arrays
from hoikit.scene import Scene
from hoikit.training.cache import View, cached
from hoikit.video import Video, is_video


class Labelled(NamedTuple):
    cropped: People  # as for a phrase that is asked for
    uncropped: People  # as for an everyday action
    places: np.ndarray  # (N, 2) each one's scene and instance


def embed_labelled(scenes: Sequence[Scene], extractor: Extractor) -> Labelled:
    """Each is seen through the detector's box, or through the label's where it has none."""
    places = [
        (number, index)
        for number, scene in enumerate(scenes)
        for index, instance in enumerate(scene.instances)
        if instance.label == "person" and not instance.unlabelled
    ]
    labelled: dict[int, list[tuple[float, ...]]] = {}
    for number, index in places:
        labelled.setdefault(number, []).append(scenes[number].instances[index].box)

    def extract(view: View) -> Arrays:
        given: Any = view.given
        time, labels = given
        source = Video(view.image).frame_at(time) if is_video(view.image) else view.image
        photo = read_photo(source, extractor.detector.short_side)
        found = extractor.detector(photo)
        rows = found.nms(extractor.settings.nms_iou, CONFIDENT)
        detected = found.boxes[rows[found.labels[rows] == "person"]]
        xyxy = (np.array(labels) / photo.scale).clip(0, 1)
        ious = np.pad(boxes.iou(xyxy[:, None], detected), ((0, 0), (0, 1)))
        matched, twins = ious.max(1) >= 0.5, ious.argmax(1)
        xyxy[matched] = detected[twins[matched]]
        everyone = np.vstack([xyxy, np.delete(detected, twins[matched], axis=0)])
        first = extractor.encoder.encode_image(photo.pixels, everyone)
        people, wanted = (
            uncropped(first, everyone, np.ones(len(everyone))),
            np.arange(len(everyone)) < len(xyxy),
        )
        views, framings = cropped(people, extractor.encoder, photo, everyone, wanted)
        framings = np.column_stack([framings, people.framings])
        return {"views": views[wanted].astype(np.float16), "framings": framings[wanted]}

    views = [View(scenes[n].image, (scenes[n].time or 0, given)) for n, given in labelled.items()]
    fingerprint = extractor.fingerprint, code_digest(__name__)
    stored = [read_arrays(p) for p in cached(views, fingerprint, extract, extractor.backend)]
    embeddings = np.concatenate([arrays["views"] for arrays in stored], dtype=np.float32)
    framings = np.concatenate([arrays["framings"] for arrays in stored])
    plain = embeddings * np.array([1, 1, 0], np.float32)[:, None]
    return Labelled(
        People(embeddings, framings[:, 0]), People(plain, framings[:, 1]), np.array(places)
    )
