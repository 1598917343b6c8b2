"""An evaluation as one HTML file, with no scripts and nothing to fetch."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from PIL import Image

from hoikit.errors import HoikitError
from hoikit.evaluation import diagnosis
from hoikit.evaluation.average_precision import best_precisions
from hoikit.evaluation.protocols import Protocol
from hoikit.evaluation.ranking import Outcome, Ranking
from hoikit.files import PathLike, atomic
from hoikit.media import read_photo
from hoikit.outputs import REPORT
from hoikit.plots import new_plot, render
from hoikit.scene import Instance, Interaction, Scene

MISTAKES, PICTURE_SIDE, BLUE = 12, 480, "#2b6cb0"
RECALLS = np.linspace(0, 1, 51)
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; max-width: 1040px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 2em } p, figcaption, th { color: #4a5568 } img { max-width: 100% }
table { border-collapse: collapse } svg { display: block; background: #edf2f7 }
th, td { padding: .25em .9em; text-align: left; border-bottom: 1px solid #e2e8f0 }
td.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.bar { height: 1em; background: #2b6cb0 } figure { margin: 0 0 1.5em }
.two { display: grid; gap: .6em; grid-template-columns: 1fr 1fr }
"""


class Markup(str):
    """Text that we wrote as HTML. Any other text is escaped."""


def write_report(
    path: PathLike,
    title: str,
    protocol: Protocol,
    outcome: Outcome,
    intervals: dict[str, Any],
    training: Sequence[int] | None,
) -> dict[str, float]:
    """Returns where the headline's mAP went."""
    name, mean = next(iter(outcome.means.items()))
    ranking, values = mean.ranking, mean.ranking.measure(mean.measure)
    shown = np.flatnonzero((mean.weights > 0) & (ranking.positives > 0))
    counts = ranking.positives if training is None else np.array(training)
    counted = "labelled pairs here" if training is None else "training pairs"
    errors = diagnosis.classify(ranking, protocol.labels)
    lost, curves = diagnosis.losses(mean, errors), _curves(ranking)
    sizes = [
        *np.bincount(errors + 1, minlength=6)[1:],
        ranking.positives.sum() - ranking.correct.sum(),
    ]
    figures = [
        (place, value, "{:.2f} to {:.2f}".format(*intervals[place]) if intervals.get(place) else "")
        for place, value in outcome.figures().items()
        if value is not None and not place.startswith("zero_shot")
    ]
    losses = [
        (
            kind,
            points,
            Markup(f'<div class="bar" style="width:{4 * points:.0f}px"></div>'),
            size,
            meaning,
        )
        for (kind, meaning), points, size in zip(
            diagnosis.KINDS.items(), lost.values(), sizes, strict=True
        )
    ]
    classes = [
        (ranking.names[n], values[n], counts[n], _sparkline(curves[n]))
        for n in shown[np.argsort(values[shown], kind="stable")]
    ]
    plots = _scatter(counts[shown], values[shown], counted) + _recall_plot(curves[shown])
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="generator" content="{REPORT.mark}">
<title>{escape(title)}</title><style>{STYLE}</style>
<h1>Evaluation report</h1><p>{escape(title)}.
The sections below explain the figure <i>{escape(name)}</i>.</p>
{_table(["figure", "percent", "95% interval" if intervals else ""], figures)}
<h2>Where the mAP went</h2>
<p>What mending each kind of mistake would gain, averaged over every order of mending them.</p>
{_table(["mistake", "points", "", "count", "meaning"], losses)}
<h2>AP against {counted}, and precision against recall</h2>
<div class="two">{plots}</div>
<h2>The worst mistakes</h2>
<p>The top false positives, one a photo: the prediction on the left, the labels on the right.</p>
{"".join(_mistakes(ranking, errors, protocol.truth.scenes)) or "<p>There are none.</p>"}
<h2>Classes, worst first</h2>
{_table(["class", "AP", counted, "precision against recall"], classes)}
</html>"""
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return lost


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, str):
            return f"<td>{value if isinstance(value, Markup) else escape(value)}</td>"
        return f'<td class="number">{value:{".2f" if isinstance(value, float) else ","}}</td>'

    head = "".join(f"<th>{escape(title)}</th>" for title in header)
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>"


def _curves(ranking: Ranking) -> np.ndarray:
    """(C, len(RECALLS)) interpolated precision."""
    return np.array(
        [
            np.append(best_precisions(hits, ranks), 0)[
                np.searchsorted(hits / max(count, 1), RECALLS)
            ]
            for (hits, ranks), count in zip(ranking.curves(), ranking.positives, strict=True)
        ]
    )


def _sparkline(curve: np.ndarray) -> Markup:
    points = " ".join(
        f"{100 * x:.0f},{30 - 30 * y:.0f}" for x, y in zip(RECALLS, curve, strict=True)
    )
    shape = f'<polygon points="0,30 {points} 100,30" fill="{BLUE}"/>'
    return Markup(f'<svg width="100" height="30">{shape}</svg>')


def _embedded(data: io.BytesIO, kind: str, description: str) -> str:
    text = base64.b64encode(data.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{text}">'


def _plot(figure: Any, description: str) -> str:
    render(figure, data := io.BytesIO(), "png")
    return _embedded(data, "png", description)


def _scatter(counts: np.ndarray, values: np.ndarray, label: str) -> str:
    figure, axes = new_plot(5, 4)
    axes.scatter(counts, values, 16, BLUE, alpha=0.6, linewidths=0, clip_on=False)
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(xlabel=label, ylabel="AP of each class", ylim=(0, 100))
    return _plot(figure, f"AP against {label}")


def _recall_plot(curves: np.ndarray) -> str:
    figure, axes = new_plot(5, 4)
    axes.plot(RECALLS, curves.T, color="grey", linewidth=0.6, alpha=min(0.5, 25 / len(curves)))
    axes.plot(RECALLS, curves.mean(0), color=BLUE, linewidth=2.5, label="mean of the classes")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.01))
    axes.legend(loc="lower left")
    return _plot(figure, "Precision against recall")


def _mistakes(ranking: Ranking, errors: np.ndarray, scenes: list[Scene]) -> Iterable[str]:
    found, wrong = ranking.found, np.flatnonzero(errors != diagnosis.RIGHT)
    wrong = wrong[np.argsort(-found.scores[wrong], kind="stable")]
    for row in wrong[np.sort(np.unique(found.images[wrong], return_index=True)[1])[:MISTAKES]]:
        truth, (verb, obj) = scenes[found.images[row]], found.classes[found.class_ids[row]]
        boxes = found.boxes[found.ends[row]].tolist()
        instances = [Instance(boxes[0], "person"), Instance(boxes[1], obj or "object")]
        links = [Interaction(0, verb, 1 if obj else None, float(found.scores[row]))]
        try:
            photo, width, height, _ = read_photo(truth.image, PICTURE_SIDE)
            absent = ""
        except HoikitError:  # boxes on grey still show what went wrong
            reach = np.max([*boxes, *(instance.box for instance in truth.instances)], axis=0)
            width, height = truth.width or int(reach[2]) + 1, truth.height or int(reach[3]) + 1
            photo, absent = Image.new("RGB", (1, 1), "#718096"), "; the photo was not found"
        scale = PICTURE_SIDE / max(width, height)
        photo = photo.resize((max(round(width * scale), 1), max(round(height * scale), 1)))
        truth = replace(truth, width=truth.width or width, height=truth.height or height)
        guess, pictures = replace(truth, instances=instances, interactions=links), ""
        for scene, description in ((guess, "prediction"), (truth, "labels")):
            scene.draw(photo).save(data := io.BytesIO(), "JPEG", quality=85)
            pictures += _embedded(data, "jpeg", description)
        kind = list(diagnosis.KINDS)[errors[row]]
        caption = escape(f"{guess} in {Path(truth.image).name}{absent}")
        yield f'<figure><div class="two">{pictures}</div>'
        yield f"<figcaption><b>{kind}</b>: {caption}</figcaption></figure>"
