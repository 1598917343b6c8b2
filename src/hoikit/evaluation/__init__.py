"""Score predictions against labels. Every protocol runs on the one core in `matching`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hoikit.data import files_read
from hoikit.errors import HoikitError
from hoikit.evaluation import remarks
from hoikit.evaluation.average_precision import Curves, all_point_ap
from hoikit.evaluation.inputs import Scenes, read_predictions, read_truth
from hoikit.evaluation.matching import rank
from hoikit.evaluation.methods import Others, by_class, named, summaries, training_counts
from hoikit.evaluation.protocols import Options, Protocol
from hoikit.evaluation.protocols.action import Action
from hoikit.evaluation.protocols.hico_det import HicoDet
from hoikit.evaluation.protocols.hoi_a import HoiA
from hoikit.evaluation.protocols.pair import Pair
from hoikit.evaluation.protocols.v_coco import VCoco
from hoikit.evaluation.table import TABLE, check_table, write_table
from hoikit.evaluation.uncertainty import resample
from hoikit.files import PathLike
from hoikit.outputs import REPORT, Outputs
from hoikit.vocabulary import Vocabulary

__all__ = ["Judged", "evaluate", "judge", "shared_map"]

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
    compare: Others = None,
    name: str | None = None,
    table: PathLike | None = None,
    published: bool = False,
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
    `bootstrap` resamples give an interval for each mean.

    `compare` is other predictions: one set, a list of files, or a mapping from names to either.
    `name` is that of `predictions`. `table` names a .csv, .md or .tex file for them all, to which
    `published` adds the papers' own rows. `report` names an HTML file. `training` is the labels
    whose pairs are counted for each class. An output replaces only an earlier one of its kind,
    unless `overwrite` is set.
    """
    kind, given = protocol.lower().replace("_", "-"), named(predictions, name, compare)
    options = Options(vocabulary, least, by, image_labels, split, variant, photos)
    _check(kind, options, bootstrap)
    check_table(table, published, kind)
    if report is not None and kind == "action":
        raise HoikitError("--report does not apply to the action protocol")
    files = (files_read(each, coco, images) for each in (truth, *given.values(), training))
    outputs = Outputs(chain([vocabulary, image_labels], chain.from_iterable(files)), overwrite)
    outputs.check(report, REPORT)
    outputs.check(table, TABLE)

    reading = {
        "dataset": None if kind in ("pair", "action") else kind,
        "image_labels": image_labels,
    }
    scorer = PROTOCOLS[kind](read_truth(truth, coco=coco, images=images, **reading), options)
    count, outcomes, facts = len(scorer.truth.scenes), [], []
    for label, each in given.items():
        found = read_predictions(each, scorer.truth, scorer.essence, scorer.restate, **reading)
        outcomes.append(outcome := scorer.score(found))
        outcome.details |= {"images": count, "images_without_predictions": count - found.images}
        outcome.details["predictions"] = len(found.pairs)
        notes = remarks.warnings(outcome, found)
        facts.append({"warnings": notes, "omissions": remarks.omissions(outcome.details, least)})
        for note in (note for note in notes if len(facts) == 1 or note not in facts[0]["warnings"]):
            log.warning("%s%s", f"{label}: " * (len(facts) > 1), note)

    resamples = bootstrap or (RESAMPLES if len(given) > 1 or table is not None else 0)
    methods = summaries(outcomes, resample(outcomes, count, resamples) if resamples else None)
    result = _nested({"protocol": kind, **methods[0]["figures"], **outcomes[0].details})
    result |= {"intervals": methods[0]["intervals"]} if resamples else {}
    result |= {"comparison": methods[1]["comparison"]} if methods[1:] else {}
    counts = None if training is None else training_counts(training, coco)
    result["by_class"] = by_class(outcomes[0], counts)
    result["methods"] = {n: a | b for n, a, b in zip(given, methods, facts, strict=True)}
    if table is not None:
        write_table(table, result, published, (split or "").lower())
    if report is not None:
        from hoikit.evaluation.report import write_report

        result["lost"] = write_report(report, result, scorer, outcomes[0].headline)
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


def shared_map(
    truth: Scenes,
    predictions: Scenes,
    vocabulary: Vocabulary,
    gather: Callable[[Any], Sequence[Any]],
) -> float:
    """Pair mAP over every labelled verb, where each process has the predictions for some images.

    `gather` takes one process's value and returns all of theirs. Matching never crosses images,
    so only the verdicts travel.
    """
    scorer = Pair(read_truth(truth), Options(vocabulary))
    own = scorer.match(read_predictions(predictions, scorer.truth))
    labelled = own.positives > 0
    rows = labelled[own.classes]  # the processes may differ in the other verbs
    part = labelled.cumsum()[own.classes] - 1, own.found.scores, own.found.images, own.correct
    parts = gather([column[rows] for column in part])
    classes, scores, images, correct = map(np.concatenate, zip(*parts, strict=True))
    order = rank(classes, scores, images)
    curves = Curves.of(classes[order], correct[order], own.positives[labelled])
    return float(all_point_ap(curves).mean())


def _check(protocol: str, options: Options, bootstrap: int) -> None:
    if protocol not in PROTOCOLS:
        raise HoikitError(f"unknown protocol {protocol!r}; choose from: {', '.join(PROTOCOLS)}")
    for name, value, default in zip(Options._fields, options, Options(), strict=True):
        if value != default and name not in PROTOCOLS[protocol].options:
            option = name.replace("_", "-")
            raise HoikitError(f"--{option} does not apply to the {protocol} protocol")
    if not 0 <= bootstrap <= MAX_RESAMPLES:
        raise HoikitError(f"--bootstrap takes up to {MAX_RESAMPLES:,} resamples, not {bootstrap}")


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for place, value in flat.items():
        *parents, last = place.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[last] = value
    return tree
