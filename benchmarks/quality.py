"""Pair mAP, precision and recall at the default threshold, and calibration, for a prediction file.

hoikit detect val.jsonl --threshold 0 --output found.jsonl
python benchmarks/quality.py val.jsonl found.jsonl [--model DIR] [--least N]
"""

import argparse
from pathlib import Path

import numpy as np

from hoikit import evaluate, read_scenes
from hoikit.evaluation import judge
from hoikit.models.folder import find_model, read_config


def calibration_error(scores: np.ndarray, correct: np.ndarray) -> float:
    """Over scores above 0.1, in bins 0.1 wide: the mean gap between score and share right."""
    above = scores > 0.1
    gaps = np.bincount((scores[above] * 10).astype(int), (scores - correct)[above])
    return float(np.abs(gaps).sum() / above.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("truth")
    parser.add_argument("predictions")
    parser.add_argument("--model", default="duet")
    parser.add_argument("--least", type=int, default=3)
    arguments = parser.parse_args()
    files = arguments.truth, arguments.predictions
    result = evaluate(*files, least=arguments.least, bootstrap=1000)
    scores, correct, positives = judge(*files)
    threshold = read_config(find_model(arguments.model)).threshold
    shown = correct[scores >= threshold]
    print("pair mAP {:.2f} ({:.1f} to {:.1f})".format(result["mean"], *result["intervals"]["mean"]))
    print(f"at {threshold}: precision {shown.mean():.1%}, recall {shown.sum() / positives:.1%}")
    print(f"expected calibration error {calibration_error(scores, correct):.3f}")
    empty = {Path(s.image).name for s in read_scenes(arguments.truth) if not s.interactions}
    noisy = {
        Path(s.image).name
        for s in read_scenes(arguments.predictions)
        if any(x.score >= threshold for x in s.triplets())
    }
    print(f"{len(empty - noisy)} of the {len(empty)} photos with no labelled pair show none")


if __name__ == "__main__":
    main()
