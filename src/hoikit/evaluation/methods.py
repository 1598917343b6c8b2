"""Several methods' outcomes side by side, as the result's plain values."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hoikit.data import read_scenes
from hoikit.errors import HoikitError
from hoikit.evaluation.inputs import Scenes
from hoikit.evaluation.protocols.v_coco import ROLE_OF_VERB, ROLES
from hoikit.evaluation.ranking import Outcome
from hoikit.evaluation.uncertainty import interval
from hoikit.files import PathLike
from hoikit.scene import Scene

MAX_METHODS, LARGEST = 50, 10

Others = Scenes | Sequence[PathLike] | Mapping[str, Scenes] | None


def named(first: Scenes, name: str | None, others: Others) -> dict[str, Scenes]:
    """A file without a name gets as much of the end of its path as tells it from the others."""
    given: list[tuple[str | None, Any]] = [(name, first)]
    if isinstance(others, Mapping):
        given += others.items()
    elif isinstance(others, list | tuple) and not all(isinstance(each, Scene) for each in others):
        given += [each if isinstance(each, tuple) else (None, each) for each in others]
    elif others is not None:
        given.append((None, others))
    if len(given) > MAX_METHODS:
        raise HoikitError(f"at most {MAX_METHODS} methods can be compared, not {len(given)}")
    paths = [
        Path(each) for label, each in given if not label and isinstance(each, str | os.PathLike)
    ]
    depth = next((n for n in range(1, 9) if len({_tail(p, n) for p in paths}) == len({*paths})), 0)
    methods: dict[str, Scenes] = {}
    for label, each in given:
        if label in methods:
            raise HoikitError(f"two methods are named {label!r}")
        label = label or (_tail(Path(each), depth) if isinstance(each, str | os.PathLike) else "")
        label = label or ("other" if methods else "predictions")
        methods[f"{label} ({len(methods) + 1})" if label in methods else label] = each
    return methods


def _tail(path: Path, depth: int) -> str:
    return (
        Path(*path.parts[-depth:])
        .with_name(Path(path.name.removesuffix(".gz")).stem or "_")
        .as_posix()
    )


def class_aps(outcome: Outcome) -> dict[str, float]:
    """Of the classes that the headline scores."""
    mean = outcome.headline
    rows = zip(
        mean.ranking.names, mean.ranking.measure(mean.measure).tolist(), mean.scored, strict=True
    )
    return {name: value for name, value, scored in rows if scored}


def by_class(outcome: Outcome, training: Mapping[str, int] | None) -> dict[str, dict[str, Any]]:
    ranking = outcome.headline.ranking
    positives = dict(zip(ranking.names, ranking.positives.tolist(), strict=True))
    if training is None and outcome.training_pairs is not None:
        training = dict(zip(ranking.names, outcome.training_pairs, strict=True))
    return {
        name: {"ap": value, "positives": positives[name]}
        | {"training_pairs": None if training is None else training[name]}
        for name, value in class_aps(outcome).items()
    }


def training_counts(path: PathLike, coco: PathLike | None) -> Counter[str]:
    """Under every name that a protocol may give a class."""
    counts = Counter[str]()
    for scene in read_scenes(path, part="train", coco=coco):
        for _, verb, obj, _ in scene.resolved():
            counts.update([verb, f"{verb} {obj.label}"] if obj else [verb])
    counts.update({ROLES[role]: counts[verb] for verb, role in ROLE_OF_VERB.items()})
    return counts


def summaries(outcomes: Iterable[Outcome], draws: np.ndarray | None) -> list[dict[str, Any]]:
    """Each difference is the first method's figure minus this one's."""
    results: list[dict[str, Any]] = []
    for number, outcome in enumerate(outcomes):
        figures, aps = outcome.figures(), class_aps(outcome)
        result: dict[str, Any] = {"figures": figures, "per_class": aps}
        if draws is not None:
            spans = map(interval, figures.values(), draws[:, number].T)
            result["intervals"] = dict(zip(figures, spans, strict=True))
        if draws is not None and results:
            first, gaps = results[0], (draws[:, 0] - draws[:, number]).T
            result["comparison"] = {
                place: {"other": other, "difference": (gap := value - other)}
                | {"interval": interval(gap, drawn, -100)}
                for (place, value), other, drawn in zip(
                    first["figures"].items(), figures.values(), gaps, strict=True
                )
                if value is not None and other is not None
            }
            changes = {name: value - aps[name] for name, value in first["per_class"].items()}
            largest = sorted(filter(changes.get, changes), key=lambda name: -abs(changes[name]))
            result["largest_differences"] = {name: changes[name] for name in largest[:LARGEST]}
        results.append(result)
    return results
