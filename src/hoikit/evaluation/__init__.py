"""Score predictions against labels. Every protocol runs on the one core in `matching`."""

from collections.abc import Iterable
from typing import Any

from hoikit.errors import HoikitError
from hoikit.evaluation import pair
from hoikit.evaluation.inputs import read_inputs
from hoikit.evaluation.pair import Judged
from hoikit.files import PathLike
from hoikit.scene import Scene
from hoikit.vocabulary import Vocabulary

__all__ = ["Judged", "evaluate", "judge"]

PROTOCOLS = ("pair",)


def evaluate(
    truth: PathLike | Iterable[Scene],
    predictions: PathLike | Iterable[Scene],
    *,
    protocol: str = "pair",
    vocabulary: PathLike | Vocabulary | None = None,
    least: int = 3,
) -> dict[str, Any]:
    """Average precision in percent, as a JSON-ready dict.

    `vocabulary` says which classes the truth labels exhaustively. By default that is the
    vocabulary.csv beside the truth file, or else the classes that occur. Verbs with fewer than
    `least` labelled pairs are skipped.
    """
    if protocol.lower() not in PROTOCOLS:
        raise HoikitError(f"unknown protocol {protocol!r}; choose from: {', '.join(PROTOCOLS)}")
    return pair.score(read_inputs(truth, predictions, vocabulary), least)


def judge(
    truth: PathLike | Iterable[Scene],
    predictions: PathLike | Iterable[Scene],
    vocabulary: PathLike | Vocabulary | None = None,
) -> Judged:
    """Say which predictions the pair protocol finds right, for calibration and thresholds."""
    return pair.judge(read_inputs(truth, predictions, vocabulary))
