"""Score predictions against labels. Every protocol runs on the one core in `matching`."""

import logging
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hoikit.data import files_read, read_scenes
from hoikit.errors import HoikitError, require
from hoikit.evaluation.inputs import Scenes, read_predictions, read_truth
from hoikit.evaluation.protocols import Options, Protocol
from hoikit.evaluation.protocols.action import Action
from hoikit.evaluation.protocols.hico_det import HicoDet
from hoikit.evaluation.protocols.hoi_a import HoiA
from hoikit.evaluation.protocols.pair import Pair
from hoikit.evaluation.protocols.v_coco import ROLE_OF_VERB, ROLES, VCoco
from hoikit.evaluation.ranking import Outcome
from hoikit.evaluation.uncertainty import interval, resample
from hoikit.files import PathLike
from hoikit.outputs import REPORT, Outputs
from hoikit.vocabulary import Vocabulary

__all__ = ["Judged", "evaluate", "judge"]

log = logging.getLogger(__name__)

PROTOCOLS: dict[str, type[Protocol]] = {
    "pair": Pair,
    "hico-det": HicoDet,
    "v-coco": VCoco,
    "hoi-a": HoiA,
    "action": Action,
}
RESAMPLES, MAX_RESAMPLES = 1000, 100_000


def evaluate(
    truth: Scenes,
    predictions: Scenes,
    *,
    protocol: str = "pair",
    vocabulary: PathLike | Vocabulary | None = None,
    least: int = 3,
    by: str = "verb",
    image_labels: PathLike | None = None,
    split: str | None = None,
    variant: str = "official",
    photos: bool = False,
    coco: PathLike | None = None,
    images: PathLike | None = None,
    bootstrap: int = 0,
    compare: Scenes | None = None,
    report: PathLike | None = None,
    training: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Average precision in percent, as a JSON-ready dict. Files may be in any format.

    For the pair protocol, `vocabulary` says which classes the truth labels exhaustively (by default
    the vocabulary.csv beside it, or else those that occur), `by` is "verb" or "class", and those
    with fewer than `least` labelled pairs are skipped. For HICO-DET, `image_labels` is anno.mat,
    `split` a zero-shot split, and `variant` "official" or "qpic". For the action protocol, `photos`
    counts each photo as one person. `coco` and `images` help to read the truth.
    `bootstrap` resamples give an interval for each mean, and `compare` a paired
    difference from other predictions. `report` names an HTML file, which plots AP against
    `training`'s counts. It replaces only an earlier report, unless `overwrite` is set.
    """
    name = protocol.lower().replace("_", "-")
    options = Options(vocabulary, least, by, image_labels, split, variant, photos)
    _check(name, options, bootstrap)
    if report is not None:
        if name == "action":
            raise HoikitError("--report does not apply to the action protocol")
        require("plots", "matplotlib")
        given = truth, predictions, compare, training
        reads = chain([vocabulary, image_labels], *(files_read(g, coco, images) for g in given))
        Outputs(reads, overwrite).check(report, REPORT)
    reading = {
        "dataset": None if name in ("pair", "action") else name,
        "image_labels": image_labels,
    }
    scorer = PROTOCOLS[name](read_truth(truth, coco=coco, images=images, **reading), options)
    count = len(scorer.truth.scenes)
    found = read_predictions(predictions, scorer.truth, scorer.essence, scorer.restate, **reading)
    outcome = scorer.score(found)
    figures = outcome.figures()
    result = _nested({"protocol": name, **figures, **outcome.details, "images": count})
    result |= {"images_without_predictions": count - found.images, "predictions": len(found.pairs)}
    if len(found.pairs) > 1 and np.ptp(found.pairs.scores) == 0:
        outcome.notes.append("the predictions have no scores that differ, so they are not ranked")
    for note in _notes(outcome):
        log.warning("%s", note)

    outcomes = [outcome]
    if compare is not None:
        outcomes.append(
            scorer.score(
                read_predictions(compare, scorer.truth, scorer.essence, scorer.restate, **reading)
            )
        )
    if bootstrap or compare is not None:
        draws = resample(outcomes, count, bootstrap or RESAMPLES)
        result["intervals"] = dict(zip(figures, map(interval, draws[:, 0].T), strict=True))
    if compare is not None:
        others, gaps = outcomes[1].figures().values(), (draws[:, 0] - draws[:, 1]).T
        result["comparison"] = {
            place: {"other": other, "difference": value - other, "interval": interval(gap)}
            for (place, value), other, gap in zip(figures.items(), others, gaps, strict=True)
            if value is not None and other is not None
        }
    if report is not None:
        from hoikit.evaluation.report import write_report

        counts = outcome.training_pairs if training is None else _count(training, outcome, coco)
        title = f"{found.source} against {scorer.truth.source}, by the {name} protocol"
        intervals = result.get("intervals", {})
        result["lost"] = write_report(report, title, scorer, outcome, intervals, counts)
    return result


class Judged(NamedTuple):
    """Each in-vocabulary prediction, by verb and falling score; and the labelled pairs."""

    scores: np.ndarray
    correct: np.ndarray
    positives: int


def judge(
    truth: Scenes, predictions: Scenes, vocabulary: PathLike | Vocabulary | None = None
) -> Judged:
    """Say which predictions the pair protocol finds right, for calibration and thresholds."""
    scorer = Pair(read_truth(truth), Options(vocabulary))
    ranking = scorer.match(read_predictions(predictions, scorer.truth))
    return Judged(ranking.found.scores, ranking.correct, len(ranking.label_classes))


def _check(protocol: str, options: Options, bootstrap: int) -> None:
    if protocol not in PROTOCOLS:
        raise HoikitError(f"unknown protocol {protocol!r}; choose from: {', '.join(PROTOCOLS)}")
    for name, value, default in zip(Options._fields, options, Options(), strict=True):
        if value != default and name not in PROTOCOLS[protocol].options:
            option = name.replace("_", "-")
            raise HoikitError(f"--{option} does not apply to the {protocol} protocol")
    if not 0 <= bootstrap <= MAX_RESAMPLES:
        raise HoikitError(f"--bootstrap takes up to {MAX_RESAMPLES:,} resamples, not {bootstrap}")


def _notes(outcome: Outcome) -> list[str]:
    mean = next(iter(outcome.means.values()))
    if absent := int(((mean.weights > 0) & (mean.ranking.positives == 0)).sum()):
        return [*outcome.notes, f"the truth has no label of {absent} classes; the means omit them"]
    return outcome.notes


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for place, value in flat.items():
        *parents, last = place.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = value
    return tree


def _count(training: PathLike, outcome: Outcome, coco: PathLike | None) -> list[int]:
    """Training pairs for each of the headline's classes, under whichever name it gives them."""
    counts = Counter[str]()
    for scene in read_scenes(training, part="train", coco=coco):
        for _, verb, obj, _ in scene.resolved():
            counts.update([verb, f"{verb} {obj.label}"] if obj else [verb])
    counts.update({ROLES[role]: counts[verb] for verb, role in ROLE_OF_VERB.items()})
    return [counts[name] for name in next(iter(outcome.means.values())).ranking.names]
