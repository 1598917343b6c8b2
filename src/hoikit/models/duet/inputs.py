"""From frozen features and classes to the head's inputs, for one image or a training batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hoikit.models.duet.classes import Classes
from hoikit.models.duet.config import Shape
from hoikit.models.duet.features import Features
from hoikit.models.duet.spatial import spatial_features
from hoikit.runtime.buckets import bucket, padded
from hoikit.runtime.graph import Runner

BOX_ATTRIBUTES = 4


class Sample(NamedTuple):
    features: Features
    class_mask: np.ndarray | None = None  # (C,) which classes to score; all, by default
    ground_truth: bool = False  # the boxes are labels, listed because they take part in something


class Inputs(NamedTuple):
    """Arrays or tensors, for B images, N boxes, P pairs, C classes, L labels and Q candidates.

    A candidate is a pair with a class that has its object. A missing embedding is zero.
    """

    label_embeddings: Any  # (L, E) text
    class_embeddings: Any  # (C, 3, E) text: the phrase, its verb and its object
    in_hico: Any  # (C,) this and the next three are the `Priors`
    log_frequency: Any
    novel: Any
    logit_offset: Any
    verb_ids: Any  # (C,) from 1 into the shape's verbs; 0 for an unseen verb
    label_ids: Any  # (N,) into the labels
    box_attributes: Any  # (N, 4) score; has a detector embedding; has pixels; is ground truth
    detector_embeddings: Any  # (N, D)
    image_embeddings: Any  # (B, E)
    box_embeddings: Any  # (N, E)
    union_embeddings: Any  # (P, E)
    image_ids: Any  # (P,) into the images
    pairs: Any  # (P, 2) into the boxes
    spatial: Any  # (P, spatial.DIM)
    candidates: Any  # (Q, 2) a pair and a class


def in_buckets(head: Runner) -> Runner:
    """The head on padded inputs. The further pairs join a further box, so no real one sees them."""

    def run(*arrays: np.ndarray) -> tuple[np.ndarray]:
        inputs = Inputs(*arrays)
        spare = len(inputs.label_ids)
        by_box = "label_ids", "box_attributes", "detector_embeddings", "box_embeddings"
        lengths = {name: len(rows) + (name in by_box) for name, rows in inputs._asdict().items()}
        longer = (
            padded(rows, bucket(max(lengths[name], 32)), spare if name == "pairs" else 0)
            for name, rows in inputs._asdict().items()
        )
        return (head(*longer)[0][:, : len(inputs.candidates)],)

    return run


def collate(samples: Sequence[Sample], classes: Classes, shape: Shape) -> tuple[Inputs, np.ndarray]:
    """Concatenate the images' boxes and pairs. Also returns each candidate's vocabulary index."""

    def filled(given: np.ndarray | None, count: int, dim: int = shape.embed_dim) -> np.ndarray:
        return np.zeros((count, dim), np.float16) if given is None else given.reshape(count, dim)

    parts, box_count, pair_count = [], 0, 0
    for image_id, (features, class_mask, ground_truth) in enumerate(samples):
        count, pairs = len(features.boxes), features.pairs
        labels = np.array([classes.label_ids[name] for name in features.labels.tolist()], np.int64)
        detected = features.detector_embeddings if shape.head.detector_embeddings else None
        flags = [detected is not None, features.image_embedding is not None, ground_truth]
        fitting = labels[pairs[:, 1], None] == classes.object_ids
        candidates = np.argwhere(fitting if class_mask is None else fitting & class_mask)
        parts.append((
            labels,
            np.column_stack([features.scores, np.tile(flags, (count, 1))]).astype(np.float32),
            filled(detected, count, shape.detector_dim),
            filled(features.image_embedding, 1),
            filled(features.box_embeddings, count),
            filled(features.union_embeddings, len(pairs)),
            np.full(len(pairs), image_id),
            pairs + box_count,
            spatial_features(features.boxes[pairs], features.image_size[None]),
            candidates + np.array([pair_count, 0]),
        ))  # fmt: skip
        box_count, pair_count = box_count + count, pair_count + len(pairs)

    labels, *visual, candidates = map(np.concatenate, zip(*parts, strict=True))
    # Only the text that these images need is passed on, so cost does not grow with the vocabulary.
    used_labels, label_ids = np.unique(labels, return_inverse=True)
    used, class_ids = np.unique(candidates[:, 1], return_inverse=True)
    by_class = (array[used] for array in (classes.embeddings, *classes.priors, classes.verb_ids))
    arrays = classes.label_embeddings[used_labels], *by_class, label_ids, *visual
    return Inputs._make([*arrays, np.column_stack([candidates[:, 0], class_ids])]), candidates[:, 1]
