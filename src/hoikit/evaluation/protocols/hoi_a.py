"""HOI-A: all-point AP for each of its 10 verbs. The objects' labels must agree."""

from hoikit import tables
from hoikit.errors import HoikitError
from hoikit.evaluation.average_precision import all_point_ap
from hoikit.evaluation.inputs import Predictions
from hoikit.evaluation.protocols import Protocol
from hoikit.evaluation.ranking import Mean, Outcome, by_name, match_pairs
from hoikit.vocabulary import Class


class HoiA(Protocol):
    def score(self, predictions: Predictions) -> Outcome:
        verbs, objects = tables.hoia_names("verbs"), tables.hoia_names("objects")

        def number(item: Class) -> int:
            return verbs.index(item[0]) if item[0] in verbs and item[1] in objects else -1

        found = predictions.known(self.truth, lambda item: number(item) >= 0)
        ranking = match_pairs(self.labels, found, verbs, number, same_object=True)
        if not (counted := ranking.positives > 0).any():
            raise HoikitError(f"{self.truth.source}: labels none of HOI-A's classes")
        details = {
            "per_class": by_name(ranking, all_point_ap, counted),
            "dropped.outside_vocabulary": len(predictions.pairs) - len(found),
        }
        return Outcome({"mean": Mean(ranking, all_point_ap, counted)}, details)
