"""What follows the last epoch: calibration and a report, both from out-of-fold predictions."""

import logging
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from hoikit.evaluation import evaluate, judge
from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.duet.config import Calibration
from hoikit.models.duet.probes import Probes
from hoikit.scene import Scene
from hoikit.training import calibration
from hoikit.training.jobs.duet.cross_validation import CrossValidation
from hoikit.training.jobs.duet.start import Start, photo_hash
from hoikit.training.sources import Source

log = logging.getLogger(__name__)


def calibrate(
    cross_validation: CrossValidation,
    files: Sequence[Source],
    probes: Sequence[Probes | None],
    start: Start | None,
) -> tuple[Calibration, float, dict[str, dict[str, float]]]:
    """The calibration, the threshold and each file's figures. Few positives keep the start's."""
    fitted, threshold, recipe = cross_validation.calibration, 0.5, cross_validation.dataset.recipe
    if start:
        inherited, threshold = start.config.calibration, start.config.threshold
        fitted = replace(fitted, slope=inherited.slope, shift=inherited.shift)
    sources, predictions, learnt = [], [], start.photos() if start else set()
    for source, items in zip(files, cross_validation.dataset.photos, strict=True):
        new = [item for item in items if photo_hash(item.scene.image) not in learnt]
        if count := len(items) - len(new):
            log.info("%s: %d photos are unscored, since the start saw them", source.path, count)
        if new and recipe.head.members > 1:
            sources.append(source._replace(scenes=[item.scene for item in new]))
            predictions.append([cross_validation.predict(item, probes[item.fold]) for item in new])
    if not sources:
        return fitted, threshold, {}
    judged = [
        judge(source.scenes, scenes, source.vocabulary)
        for source, scenes in zip(sources, predictions, strict=True)
    ]
    logits = log_odds(np.concatenate([each.scores for each in judged]))
    correct = np.concatenate([each.correct for each in judged])
    likely = logits > -4  # the mass of hopeless pairs should not bias the fit
    if correct[likely].sum() >= calibration.LEAST_HITS:
        slope, shift = calibration.fit_logistic(logits[likely], correct[likely])
        fitted = replace(fitted, slope=slope, shift=shift)
        threshold = calibration.choose_threshold(
            sigmoid(slope * logits + shift), correct, recipe.target_precision
        )
    else:
        log.info("too few held-out pairs are right to calibrate on; label more photos for that")

    report = {}
    for source, scenes, each in zip(sources, predictions, judged, strict=True):
        shown = each.correct[
            sigmoid(fitted.slope * log_odds(each.scores) + fitted.shift) >= threshold
        ]
        report[str(source.path)] = _pair_map(source, scenes) | {
            "precision": round(100 * int(shown.sum()) / max(len(shown), 1), 1),
            "recall": round(100 * int(shown.sum()) / max(each.positives, 1), 1),
        }
    return fitted, threshold, report


def _pair_map(source: Source, scenes: list[Scene]) -> dict[str, float]:
    """Over the verbs with six or more pairs, if there are any."""
    if not source.has_pairs:  # negatives alone calibrate, but have no AP
        return {}
    result = evaluate(source.scenes, scenes, vocabulary=source.vocabulary, least=1)
    common = [ap for verb, ap in result["per_class"].items() if result["positives"][verb] > 5]
    return {"pair_map": round(float(np.mean(common or [result["mean"]])), 2)}
