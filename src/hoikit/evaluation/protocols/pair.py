"""The pair protocol: all-point AP for each verb, or for each verb-object class.

A prediction is right when both of its boxes reach IoU 0.5 with an unclaimed labelled pair of
the same verb. By verb, the object's label only decides whether the prediction is in the vocabulary.
Actions without an object take no part.
"""

from hoikit.data import labelled_vocabulary
from hoikit.errors import HoikitError
from hoikit.evaluation.average_precision import all_point_ap
from hoikit.evaluation.inputs import Predictions, Truth
from hoikit.evaluation.protocols import Options, Protocol
from hoikit.evaluation.ranking import Mean, Outcome, Ranking, by_name, match_pairs
from hoikit.vocabulary import Class, Vocabulary


class Pair(Protocol):
    options = ("vocabulary", "least", "by")

    def __init__(self, truth: Truth, options: Options) -> None:
        super().__init__(truth, options)
        if options.by not in ("verb", "class"):
            raise HoikitError(f"--by is verb or class, not {options.by!r}")
        self.least, self.by = max(options.least, 1), options.by
        if options.vocabulary is None:
            self.vocabulary = labelled_vocabulary(truth.path, truth.scenes)
        else:
            self.vocabulary = Vocabulary.load(options.vocabulary)

    def match(self, predictions: Predictions) -> Ranking:
        found = predictions.known(self.truth, lambda c: c[1] is None or c in self.vocabulary)

        def name(item: Class) -> str:
            return item[0] if self.by == "verb" else f"{item[0]} {item[1]}"

        names = sorted({name(item) for item in self.labels.classes + found.classes if item[1]})
        numbers = {text: number for number, text in enumerate(names)}
        return match_pairs(self.labels, found, names, lambda c: numbers[name(c)] if c[1] else -1)

    def score(self, predictions: Predictions) -> Outcome:
        ranking = self.match(predictions)
        counted = ranking.positives >= self.least
        if not counted.any():
            cause = "has no labelled pair of a person and an object"
            if most := ranking.positives.max(initial=0):
                cause = (
                    f"no {self.by} has {self.least} labelled pairs; lower --least to {most} or less"
                )
            raise HoikitError(f"{self.truth.source}: {cause}")
        positives = {
            n: c for n, c in zip(ranking.names, ranking.positives.tolist(), strict=True) if c
        }
        paired = int(predictions.pairs.map_classes(lambda item: item[1] is not None, bool).sum())
        unlisted = self.labels.map_classes(lambda c: bool(c[1]) and c not in self.vocabulary, bool)
        details = {
            "per_class": by_name(ranking, all_point_ap, counted),
            "positives": positives,
            "skipped_classes": [name for name, count in positives.items() if count < self.least],
            "dropped.outside_vocabulary": paired - len(ranking.found),
            "dropped.without_object": len(predictions.pairs) - paired,
            "labels_outside_vocabulary": int(unlisted.sum()),
        }
        return Outcome({"mean": Mean(ranking, all_point_ap, counted)}, details)
