"""Mistakes and missed labels, drawn on their photos."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

from hoikit import boxes
from hoikit.errors import HoikitError
from hoikit.evaluation import diagnosis
from hoikit.evaluation.ranking import Mean, Ranking
from hoikit.media import read_photo
from hoikit.scene import Instance, Interaction, Scene

MOST, SIDE, SHOWN = 12, 480, 3  # pictures of a kind, their pixels, and predictions beside a miss


def _predicted(ranking: Ranking, truth: Scene, rows: Sequence[int] | np.ndarray) -> Scene:
    found, scene = ranking.found, replace(truth, instances=[], interactions=[])
    for row in rows:
        (verb, obj), (person, thing) = found.classes[found.class_ids[row]], found.pair_boxes(row)
        first = len(scene.instances)
        scene.instances += [
            Instance(person.tolist(), "person"),
            Instance(thing.tolist(), obj or "object"),
        ]
        scene.interactions.append(
            Interaction(first, verb, first + 1 if obj else None, found.scores[row].item())
        )
    return scene


def _figure(kind: str, text: str, guess: Scene, truth: Scene) -> str:
    try:
        photo, width, height, _ = read_photo(truth.image, SIDE)
        absent = ""
    except HoikitError:  # boxes on grey still show what went wrong
        reach = np.max([each.box for each in guess.instances + truth.instances], axis=0)
        width, height = truth.width or int(reach[2]) + 1, truth.height or int(reach[3]) + 1
        photo, absent = Image.new("RGB", (1, 1), "#718096"), "; the photo was not found"
    scale, pictures = SIDE / max(width, height), ""
    photo = photo.resize((max(round(width * scale), 1), max(round(height * scale), 1)))
    for scene, description in ((guess, "predicted"), (truth, "labelled"))[not guess.instances :]:
        scene = replace(scene, width=truth.width or width, height=truth.height or height)
        scene.draw(photo).save(data := io.BytesIO(), "JPEG", quality=85)
        source = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
        pictures += (
            f'<div><small>{description}</small><img alt="{description}" src="{source}"></div>'
        )
    caption = f"<b>{kind}</b>: {escape(f'{text} in {Path(truth.image).name}{absent}')}"
    return f'<figure><figcaption>{caption}</figcaption><div class="two">{pictures}</div></figure>'


def _first_of_each(values: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(values, return_index=True)[1])


def mistakes(mean: Mean, errors: np.ndarray, scenes: Sequence[Scene]) -> Iterator[str]:
    """The highest-scoring, one a photo."""
    ranking, found = mean.ranking, mean.ranking.found
    wrong = np.flatnonzero((errors != diagnosis.RIGHT) & mean.scored[ranking.classes])
    wrong = wrong[np.argsort(-found.scores[wrong], kind="stable")]
    for row in wrong[_first_of_each(found.images[wrong])[:MOST]]:
        guess = _predicted(ranking, truth := scenes[found.images[row]], [row])
        yield _figure(list(diagnosis.KINDS)[errors[row]], str(guess), guess, truth)


def misses(mean: Mean, scenes: Sequence[Scene]) -> Iterator[str]:
    """From the classes that miss the largest share, in turn; the largest people first."""
    ranking, found = mean.ranking, mean.ranking.found
    rows = np.flatnonzero(~ranking.claimed & mean.scored[ranking.label_classes])
    classes = ranking.label_classes[rows]
    shares = np.bincount(classes)[classes] / ranking.positives[classes]
    order = np.lexsort((-boxes.area(ranking.label_boxes[rows, 0]), classes))
    turns = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    rows = rows[order[np.lexsort((-shares[order], turns))]]
    for row in rows[_first_of_each(ranking.label_images[rows])[:MOST]]:
        image, number = ranking.label_images[row], ranking.label_classes[row]
        (person, thing), name = ranking.label_boxes[row].tolist(), ranking.names[number]
        instances = [Instance(person, "person"), Instance(thing, "object")]
        links = [Interaction(0, name, 1 if any(thing) else None)]
        offered = np.flatnonzero((found.images == image) & (ranking.classes == number))[:SHOWN]
        guess = _predicted(ranking, scenes[image], offered)
        label = replace(scenes[image], instances=instances, interactions=links)
        yield _figure(
            "missed", name + " (never predicted there)" * (not len(offered)), guess, label
        )
