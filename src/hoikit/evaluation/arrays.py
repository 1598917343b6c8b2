"""Scenes as flat arrays with one row an interaction."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np

from hoikit.scene import Scene
from hoikit.vocabulary import NO_OBJECT, Class, normalise_class


@dataclass(frozen=True)
class Pairs:
    """The interactions of many scenes. They share `boxes`, as a scene's share its instances."""

    images: np.ndarray  # (N,) the position of each row's image in the truth
    class_ids: np.ndarray  # (N,) indices into `classes`
    scores: np.ndarray  # (N,) 1 where none was given
    ends: np.ndarray  # (N, 2) the person's and the object's index into `boxes`
    boxes: np.ndarray  # (M, 4); the last is all zeros, which is what NO_OBJECT points at
    classes: list[Class]

    def __len__(self) -> int:
        return len(self.images)

    def where(self, keep: np.ndarray) -> "Pairs":
        """Some rows, by mask or by index."""
        if keep.dtype == bool:
            return self if keep.all() else self.where(np.flatnonzero(keep))
        return replace(
            self,
            images=self.images[keep],
            class_ids=self.class_ids[keep],
            scores=self.scores[keep],
            ends=self.ends.take(keep, axis=0),
        )

    def pair_boxes(self, rows: np.ndarray | int) -> np.ndarray:
        """(len(rows), 2, 4): each row's person box and object box."""
        return self.boxes.take(self.ends.take(rows, axis=0), axis=0)  # twice as fast as indexing

    def map_classes(self, function: Callable[[Class], int], dtype: type = np.int32) -> np.ndarray:
        """`function` of each row's class. It is called once a class, not once a row."""
        table: np.ndarray = np.array([function(item) for item in self.classes], dtype)
        return table[self.class_ids]


def flatten(scenes: Iterable[tuple[int, Scene]]) -> Pairs:
    """Stream (image position, scene) into arrays, without keeping the scenes."""
    images, class_ids, people, objs = array("i"), array("i"), array("i"), array("i")
    scores, xyxy = array("d"), array("d")
    numbers: dict[Class, int] = defaultdict(count().__next__)
    for image, scene in scenes:
        links, first = scene.interactions, len(xyxy) // 4
        labels = {None: None} | {n: instance.label for n, instance in enumerate(scene.instances)}
        xyxy.extend(chain.from_iterable([instance.box for instance in scene.instances]))
        images.fromlist([image] * len(links))
        class_ids.fromlist([numbers[link.verb, labels[link.object]] for link in links])
        scores.fromlist([1.0 if link.score is None else link.score for link in links])
        people.fromlist([first + link.person for link in links])
        objs.fromlist([NO_OBJECT if link.object is None else first + link.object for link in links])
    xyxy.extend([0.0] * 4)
    return Pairs(
        images=np.asarray(images),
        class_ids=np.asarray(class_ids),
        scores=np.asarray(scores),
        ends=np.stack([np.asarray(people), np.asarray(objs)], axis=1),
        boxes=np.asarray(xyxy).reshape(-1, 4),
        classes=[normalise_class(*item) for item in numbers],
    )
