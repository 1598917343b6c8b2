"""An embedding of each person from three views: the whole image, their region of it, and a crop."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hoikit import boxes
from hoikit.media import Photo
from hoikit.models import pixels
from hoikit.models.encoders import Encoder, ImageEmbeddings

CONFIDENT = 0.5  # a person's box score; below it, no answer of theirs can show by default
SMALL = 0.2  # the share of the image below which its embedding is more about the place than them
MARGIN = 0.15  # around a crop


class Framing(IntEnum):
    ALONE = 0  # so the image is about them
    SHARED = 1  # small or with others, and not cropped
    CROPPED = 2


# The weight of each view. The image has the context of an action, and the others say whose it is.
BLEND = np.array([[1, 0, 0], [0.4, 0.6, 0], [0.4, 0, 0.6]], np.float32)


class People(NamedTuple):
    views: np.ndarray  # (N, 3, E) image, region and crop, which is zero unless CROPPED
    framings: np.ndarray  # (N,)

    def blended(self) -> np.ndarray:
        """(N, E), of unit length."""
        sums = np.einsum("nv,nve->ne", BLEND[self.framings], self.views)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def uncropped(embeddings: ImageEmbeddings, xyxy: np.ndarray, scores: np.ndarray) -> People:
    """From the encoder's one pass, with a region for each person. Boxes are in 0..1."""
    image, regions = embeddings
    views = np.stack(np.broadcast_arrays(image, regions, 0), axis=1).astype(np.float32)
    others = (scores >= CONFIDENT).sum() - (scores >= CONFIDENT)
    return People(
        views, np.where((others > 0) | (boxes.area(xyxy) < SMALL), Framing.SHARED, Framing.ALONE)
    )


def cropped(
    people: People, encoder: Encoder, photo: Photo, xyxy: np.ndarray, wanted: np.ndarray
) -> People:
    """With one more pass for each `wanted` person who is small or in company."""
    views, framings = people.views.copy(), people.framings.copy()
    for row in np.flatnonzero(wanted & (framings == Framing.SHARED)):
        crop = pixels.crop(photo.pixels, xyxy[row], MARGIN)
        views[row, 2] = encoder.encode_image(crop, np.zeros((0, 4))).image
        framings[row] = Framing.CROPPED
    return People(views, framings)
