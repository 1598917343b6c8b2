"""How a person and an object lie to each other, as numbers of about unit size."""

import numpy as np

from hoikit import boxes

WIDTH = 36


def describe(person: np.ndarray, thing: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Boxes (P, 4) and image sizes (P, 2), in pixels -> (P, WIDTH)."""
    least = image.max(axis=1, keepdims=True) / 256  # keeps logarithms finite for an empty box
    body, item = boxes.size(person) + least, boxes.size(thing) + least
    body_area, item_area = body.prod(1, keepdims=True), item.prod(1, keepdims=True)
    shared = boxes.intersection(person, thing)[:, None]
    offset = boxes.centre(thing) - boxes.centre(person)
    gap = np.maximum(np.abs(offset) - (body + item) / 2, 0)
    edges = (thing - person) / np.tile(body, 2)
    columns = [
        2 * boxes.centre(person) / image - 1,
        2 * boxes.centre(thing) / image - 1,
        np.log(body / image) + 1,
        np.log(item / image) / 2 + 1,
        np.log(item / body) / 2,
        np.log(body[:, :1] / body[:, 1:]),
        np.log(item[:, :1] / item[:, 1:]),
        3 * shared / (body_area + item_area - shared),
        2 * shared / body_area,
        2 * shared / item_area,
        shared > 0,
        np.arcsinh(3 * offset / body),
        np.arcsinh(3 * np.abs(offset) / body),
        np.arcsinh(3 * offset / item) / 2,
        np.arcsinh(3 * offset / np.sqrt(body_area)),
        np.arcsinh(10 * gap / np.sqrt(body_area)),
        np.arcsinh(3 * edges),
        np.arcsinh(3 * (boxes.centre(thing) - person[:, :2])[:, 1:] / np.sqrt(body_area)),
        np.log(item_area / body_area) / 4,
        np.concatenate([person[:, :2] / image < 0.01, person[:, 2:] / image > 0.99], axis=1),
    ]
    return np.concatenate(columns, axis=1, dtype=np.float32)
