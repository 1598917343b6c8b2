"""What a reader must know of a result, in the same words for the terminal and the report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hoikit.evaluation.inputs import Predictions
from hoikit.evaluation.ranking import Outcome

_COUNTED = {
    "dropped.outside_vocabulary": "predictions dropped as outside the vocabulary",
    "dropped.without_object": "predictions dropped as having no object",
    "labels_outside_vocabulary": "labels outside the vocabulary, which still count",
    "images_without_predictions": "images missing from the predictions",
}
SHOWN = 12  # names of skipped classes


def warnings(outcome: Outcome, found: Predictions) -> list[str]:
    mean, notes = outcome.headline, list(outcome.notes)
    if len(found.pairs) > 1 and np.ptp(found.pairs.scores) == 0:
        notes.append("the predictions have no scores that differ, so they are not ranked")
    if absent := int(((mean.weights > 0) & ~mean.scored).sum()):
        fate = "the means omit them" if np.isnan(mean.absent) else f"each counts as {mean.absent:g}"
        notes.append(f"the truth has no label of {absent} classes; {fate}")
    return notes


def omissions(details: Mapping[str, Any], least: int) -> list[str]:
    notes = [f"{text}: {details[key]:,}" for key, text in _COUNTED.items() if details.get(key)]
    if skipped := details.get("skipped_classes"):
        names = ", ".join(skipped[:SHOWN]) + ", ..." * (len(skipped) > SHOWN)
        notes.insert(
            0, f"skipped for fewer than {least} labelled pairs: {len(skipped):,} ({names})"
        )
    return notes


def is_shown(place: str) -> bool:
    """Every zero-shot split is in the JSON, and only the chosen one in a table."""
    return not place.startswith("zero_shot")


def span(interval: list[float] | None) -> str:
    return "{:.2f} to {:.2f}".format(*interval) if interval else ""
