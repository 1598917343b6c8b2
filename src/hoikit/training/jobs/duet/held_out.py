"""What follows the last epoch: calibration and a report, both from held-out answers."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from hoikit.evaluation import evaluate, judge
from hoikit.models.activations import log_odds, sigmoid
from hoikit.models.duet.config import Calibration
from hoikit.scene import Scene
from hoikit.training import calibration
from hoikit.training.sources import Source

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    calibration: Calibration
    threshold: float
    report: dict[str, dict[str, float]]  # for each file


def calibrate(
    sources: Sequence[Source],
    predictions: Sequence[list[Scene]],
    fallback: Verdict,
    precision: float,
) -> Verdict:
    """`predictions` have uncalibrated scores. With too few right ones, the fallback stands."""
    judged = [
        judge(source.scenes, scenes, source.vocabulary)
        for source, scenes in zip(sources, predictions, strict=True)
    ]
    logits = log_odds(np.concatenate([each.scores for each in judged]))
    correct = np.concatenate([each.correct for each in judged])
    fitted, threshold, _ = fallback
    likely = logits > -4  # the mass of hopeless pairs should not bend the line
    if correct[likely].sum() >= calibration.LEAST_HITS:
        slope, shift = calibration.fit_logistic(logits[likely], correct[likely])
        fitted = replace(fitted, slope=slope, shift=shift)
        threshold = calibration.choose_threshold(
            sigmoid(slope * logits + shift), correct, precision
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
    return Verdict(fitted, threshold, report)


def _pair_map(source: Source, scenes: list[Scene]) -> dict[str, float]:
    """Over the verbs with six or more pairs, if there are any."""
    if not source.has_pairs:  # backgrounds calibrate, but have no AP
        return {}
    result = evaluate(source.scenes, scenes, vocabulary=source.vocabulary, least=1)
    common = [ap for verb, ap in result["per_class"].items() if result["positives"][verb] > 5]
    return {"pair_map": round(float(np.mean(common or [result["mean"]])), 2)}
