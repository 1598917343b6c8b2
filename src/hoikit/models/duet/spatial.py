"""Handcrafted spatial features of a person-object pair, scaled to about unit size."""

import numpy as np

from hoikit import boxes

DIM = 36


def spatial_features(pair_boxes: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Boxes (P, 2, 4) and the image's size (1, 2), in pixels -> (P, DIM)."""
    person, obj = pair_boxes[:, 0], pair_boxes[:, 1]
    least = image.max(axis=1, keepdims=True) / 256  # keeps logarithms finite for an empty box
    human, target = boxes.size(person) + least, boxes.size(obj) + least
    human_area, target_area = human.prod(1, keepdims=True), target.prod(1, keepdims=True)
    shared = boxes.intersection(person, obj)[:, None]
    offset = boxes.centre(obj) - boxes.centre(person)
    gap = np.maximum(np.abs(offset) - (human + target) / 2, 0)
    edges = (obj - person) / np.tile(human, 2)
    columns = [
        2 * boxes.centre(person) / image - 1,
        2 * boxes.centre(obj) / image - 1,
        np.log(human / image) + 1,
        np.log(target / image) / 2 + 1,
        np.log(target / human) / 2,
        np.log(human[:, :1] / human[:, 1:]),
        np.log(target[:, :1] / target[:, 1:]),
        3 * shared / (human_area + target_area - shared),
        2 * shared / human_area,
        2 * shared / target_area,
        shared > 0,
        np.arcsinh(3 * offset / human),
        np.arcsinh(3 * np.abs(offset) / human),
        np.arcsinh(3 * offset / target) / 2,
        np.arcsinh(3 * offset / np.sqrt(human_area)),
        np.arcsinh(10 * gap / np.sqrt(human_area)),
        np.arcsinh(3 * edges),
        np.arcsinh(3 * (boxes.centre(obj) - person[:, :2])[:, 1:] / np.sqrt(human_area)),
        np.log(target_area / human_area) / 4,
        np.concatenate([person[:, :2] / image < 0.01, person[:, 2:] / image > 0.99], axis=1),
    ]
    return np.concatenate(columns, axis=1, dtype=np.float32)
