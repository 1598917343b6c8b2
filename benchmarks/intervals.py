"""How often a 95% interval holds the true value, on simulated test sets with rare classes.

    python benchmarks/intervals.py

The true value is the figure's mean over many test sets of that size. The classes' frequencies fall
as 1 / rank ** 1.2, and a label often comes twice in its image. Each image has a difficulty that
its predictions share. Two methods are scored, and differ a little.
"""

import numpy as np

from hoikit.evaluation.arrays import Pairs
from hoikit.evaluation.average_precision import all_point_ap, eleven_point_ap
from hoikit.evaluation.methods import summaries
from hoikit.evaluation.ranking import Labels, Mean, Outcome, ranked
from hoikit.evaluation.uncertainty import resample

MEASURES = {"pair": (all_point_ap, 3), "hico-det": (eleven_point_ap, 1)}  # and the least labels


def simulated(protocol: str, images: int, classes: int, seed: int) -> list[Outcome]:
    random, (measure, least) = np.random.default_rng(seed), MEASURES[protocol]
    ease = np.random.default_rng(classes).normal(1.5, 0.8, classes)
    shares = (weights := np.arange(1, classes + 1) ** -1.2) / weights.sum()
    kinds = random.choice(classes, count := 2 * images, p=shares)
    places, twice = random.integers(images, size=count), random.random(count) < 0.4
    places, kinds = np.append(places, places[twice]), np.append(kinds, kinds[twice])
    labels, false = Labels(places, kinds, np.zeros((len(kinds), 2, 4))), 3 * len(kinds)
    found_kinds = np.append(kinds, random.choice(classes, false, p=shares))
    found_images = np.append(places, random.integers(images, size=false))
    scores = np.append(ease[kinds] + random.normal(0, 0.7, images)[places], np.zeros(false))
    scores, luck = scores + random.normal(size=len(scores)), random.random(len(kinds))
    outcomes, names = [], list(map(str, range(classes)))
    for recall in (0.8, 0.75):
        own = scores + random.normal(0, 0.4, len(scores))
        found = Pairs(
            found_images, found_kinds, own, np.zeros((len(own), 2), int), np.zeros((1, 4)), []
        )
        close = np.append(luck < recall, np.zeros(false, bool))
        ranking = ranked(names, found, found_kinds, np.arange(len(own)), close, labels)
        outcomes.append(Outcome({"mean": Mean(ranking, measure, ranking.positives >= least)}, {}))
    return outcomes


def coverage(protocol: str, images: int, classes: int, sets: int, resamples: int) -> np.ndarray:
    """In percent: of the first method's figure, and of its difference from the second's."""
    many = (simulated(protocol, images, classes, seed) for seed in range(sets, 4 * sets))
    first, second = np.mean([[o.figures()["mean"] for o in each] for each in many], axis=0)
    held = []
    for outcomes in (simulated(protocol, images, classes, seed) for seed in range(sets)):
        one, other = summaries(outcomes, resample(outcomes, images, resamples))
        spans = one["intervals"]["mean"], other["comparison"]["mean"]["interval"]
        held.append(
            [a <= true <= b for (a, b), true in zip(spans, (first, first - second), strict=True)]
        )
    return 100 * np.mean(held, axis=0)


if __name__ == "__main__":
    for images, classes in ((50, 10), (300, 24), (300, 200), (2000, 200), (9658, 600)):
        for protocol in MEASURES:
            figure, gap = coverage(protocol, images, classes, 400 if images < 2000 else 200, 60)
            print(
                f"| {images:,} | {classes} | {protocol} | {figure:.0f}% | {gap:.0f}% |", flush=True
            )
