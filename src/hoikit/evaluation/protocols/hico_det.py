"""HICO-DET (Chao et al., 2018): 11-point AP for each of 600 classes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hoikit import tables
from hoikit.data.formats.hico import TEST_IMAGES, read_image_labels
from hoikit.data.unseen import split_name
from hoikit.errors import HoikitError
from hoikit.evaluation.arrays import Pairs
from hoikit.evaluation.average_precision import eleven_point_ap, final_recall
from hoikit.evaluation.inputs import Predictions, Truth
from hoikit.evaluation.protocols import Options, Protocol
from hoikit.evaluation.ranking import Mean, Outcome, Ranking, match_pairs
from hoikit.files import PathLike
from hoikit.scene import Scene
from hoikit.vocabulary import Class, Vocabulary

QPIC_CAP = 100


class HicoDet(Protocol):
    options = ("image_labels", "split", "variant")

    def __init__(self, truth: Truth, options: Options) -> None:
        if options.variant not in ("official", "qpic"):
            raise HoikitError(f"--variant is official or qpic, not {options.variant!r}")
        super().__init__(_completed(truth), options)
        self.classes, self.variant = Vocabulary.load("hico-det"), options.variant
        if not self.labels.map_classes(self.classes.__contains__, bool).any():
            raise HoikitError(f"{truth.source}: labels none of HICO-DET's classes")
        self.unseen = {
            name: np.array([item in unseen for item in self.classes])
            for name, listed in tables.hico_splits().items()
            for unseen in [set(listed)]
        }
        # UC is reported as the mean of its five sets, which is a weighted mean of the classes.
        self.unseen["uc"] = np.mean([self.unseen[f"uc{n}"] for n in range(5)], axis=0)
        self.split = options.split and (
            "uc" if options.split.lower() == "uc" else split_name(options.split)
        )
        self.shown = None
        if options.image_labels is not None and self.variant == "official":
            self.shown = self._objects_shown(options.image_labels)

    def _objects_shown(self, path: PathLike) -> np.ndarray:
        """(images, 600): whether the image is labelled with any class of this class's object."""
        labels = read_image_labels(path)
        names = [Path(scene.image).name for scene in self.truth.scenes]
        if stray := next((name for name in names if name not in labels), None):
            raise HoikitError(f"{self.truth.source}: image {stray!r}: is not in {path}")
        _, objs = np.unique([str(obj) for _, obj in self.classes], return_inverse=True)
        members = (objs[:, None] == np.arange(objs.max() + 1)).astype(np.float32)
        return (np.array([labels[name] for name in names], np.float32) @ members > 0)[:, objs]

    def _number(self, item: Class) -> int:
        return self.classes.index.get(item, -1)

    def _match(self, labels: Pairs, found: Pairs) -> Ranking:
        names = [f"{verb} {obj}" for verb, obj in self.classes]
        return match_pairs(labels, found, names, self._number)

    def score(self, predictions: Predictions) -> Outcome:
        found = predictions.known(self.truth, self.classes.__contains__)
        dropped = len(predictions.pairs) - len(found)
        outcome = Outcome({}, {"variant": self.variant}, tables.hico_training_pairs())
        if self.variant == "qpic":
            self._report(outcome, "default", self._match(*_as_qpic(self.labels, found)))
            outcome.notes.append("the QPIC variant has no Known Object setting")
        else:
            self._report(outcome, "default", self._match(self.labels, found))
            if self.shown is None:
                outcome.notes.append("Known Object is left out: it needs --image-labels anno.mat")
            else:
                known = found.where(self.shown[found.images, found.map_classes(self._number)])
                self._report(outcome, "known_object", self._match(self.labels, known))
        default = outcome.means["default.full"].ranking
        for split, unseen in self.unseen.items():
            outcome.means |= _zero_shot(f"zero_shot.{split}", default, unseen)
        outcome.details |= {"classes": default.names, "dropped.outside_vocabulary": dropped}
        return outcome

    def _report(self, outcome: Outcome, setting: str, ranking: Ranking) -> None:
        rare = np.array(tables.hico_training_pairs()) < 10
        every = np.ones_like(rare)
        for name, classes in (("full", every), ("rare", rare), ("non_rare", ~rare)):
            outcome.means[f"{setting}.{name}"] = Mean(ranking, eleven_point_ap, classes)
        outcome.means[f"{setting}.mean_recall"] = Mean(ranking, final_recall, every)
        if self.split:
            outcome.means |= _zero_shot(setting, ranking, self.unseen[self.split])
        values = ranking.measure(eleven_point_ap).tolist()
        outcome.details[f"{setting}.per_class"] = [None if np.isnan(v) else v for v in values]


def _zero_shot(place: str, ranking: Ranking, unseen: np.ndarray) -> dict[str, Mean]:
    return {
        f"{place}.seen": Mean(ranking, eleven_point_ap, 1.0 - unseen),
        f"{place}.unseen": Mean(ranking, eleven_point_ap, unseen),
    }


def _completed(truth: Truth) -> Truth:
    """PPDM's test file omits the images without boxes, where every detection is false."""
    empty = tables.hico_empty_test_images()
    names = {Path(scene.image).name for scene in truth.scenes}
    if len(names) + len(empty) != TEST_IMAGES or names & {*empty}:
        return truth
    folder = Path(truth.scenes[0].image).parent
    scenes = truth.scenes + [Scene(str(folder / name), 0, 0, [], []) for name in empty]
    return replace(truth, scenes=sorted(scenes, key=lambda scene: Path(scene.image).name))


def _as_qpic(labels: Pairs, found: Pairs) -> tuple[Pairs, Pairs]:
    """QPIC and CDN ignore images without boxes and keep 100 predictions an image. They also take
    1-based labels and continuous predictions as they come, and add 1 to the widths of both.
    """
    found = found.where(np.isin(found.images, labels.images))
    order = np.lexsort((-found.scores, found.images))
    images = found.images[order]
    best = order[np.arange(len(order)) - np.searchsorted(images, images) < QPIC_CAP]
    found = replace(found.where(np.sort(best)), boxes=found.boxes + np.array([0, 0, 1, 1]))
    return replace(labels, boxes=labels.boxes + 1), found
