"""From frozen features and a vocabulary to the head's inputs, for one image or a training batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hoikit.models.duet import geometry
from hoikit.models.duet.config import Shape
from hoikit.models.duet.features import Features
from hoikit.models.duet.phrasebook import Phrasebook


class Sample(NamedTuple):
    features: Features
    size: tuple[int, int]
    asked: np.ndarray | None = None  # (C,) which classes to score; all, by default
    cast: bool = False  # the boxes are labels, listed because they take part in something


class Inputs(NamedTuple):
    """The arguments of `PairHead.answers`, where their shapes are given."""

    names: np.ndarray
    classes: np.ndarray
    priors: np.ndarray
    own: np.ndarray
    labels: np.ndarray
    facts: np.ndarray
    embeddings: np.ndarray
    regions: np.ndarray
    pairs: np.ndarray
    views: np.ndarray
    layout: np.ndarray
    questions: np.ndarray


def assemble(
    samples: Sequence[Sample], book: Phrasebook, shape: Shape
) -> tuple[Inputs, np.ndarray]:
    """Pack images into one set of boxes and pairs. No pair links two images.

    Also returns the vocabulary index of each question: one for every pair and every class that has
    the pair's object.
    """
    labels, facts, embeddings, pairs, views, questions = [], [], [], [], [], []
    regions = [np.zeros((1, shape.region_width), np.float16)]  # row 0 stands for "not seen"
    box_count, pair_count, region_count = 0, 0, 1
    for features, _, asked, cast in samples:
        count, links = len(features.boxes), features.pairs
        rows = book.rows(features.labels)
        labels.append(rows)
        embedded = features.embeddings is not None and shape.head.embeddings
        flags = [embedded, features.regions is not None, cast]
        facts.append(np.column_stack([features.scores, np.tile(flags, (count, 1))]))
        blank = np.zeros((count, shape.box_width), np.float16)
        embeddings.append(np.asarray(features.embeddings if embedded else blank))
        pairs.append(links + box_count)
        places = np.zeros((len(links), 4), np.int64)
        if features.regions is not None:
            places[:, 1:3], places[:, 3] = 1 + links, 1 + count + np.arange(len(links))
            places += region_count
            regions.append(features.regions)
            region_count += len(features.regions)
        views.append(places)
        fitting = rows[links[:, 1], None] == book.object_rows
        found = np.flatnonzero(fitting if asked is None else fitting & asked)
        pair, name = np.divmod(found, len(book.verbs))
        questions.append(np.column_stack([pair + pair_count, name]))
        box_count, pair_count = box_count + count, pair_count + len(links)

    corners = np.concatenate([sample.features.boxes for sample in samples])
    sizes = np.repeat([sample.size for sample in samples], list(map(len, pairs)), axis=0)
    links, wanted = np.concatenate(pairs), np.concatenate(questions)
    # Only the text that these images need is passed on, so cost does not grow with the vocabulary.
    names, label_rows = np.unique(np.concatenate(labels), return_inverse=True)
    classes, class_rows = np.unique(wanted[:, 1], return_inverse=True)
    inputs = Inputs(
        book.labels[names],
        book.classes[classes],
        book.priors[classes],
        book.own[classes],
        label_rows,
        np.concatenate(facts, dtype=np.float32),
        np.concatenate(embeddings),
        np.concatenate(regions),
        links,
        np.concatenate(views),
        geometry.describe(corners[links[:, 0]], corners[links[:, 1]], sizes),
        np.column_stack([wanted[:, 0], class_rows]),
    )
    return inputs, wanted[:, 1]
