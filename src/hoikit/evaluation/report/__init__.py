"""An evaluation as one HTML file, with no scripts and nothing to fetch."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import numpy as np

from hoikit.evaluation import diagnosis
from hoikit.evaluation.protocols import Protocol
from hoikit.evaluation.ranking import Mean
from hoikit.evaluation.remarks import is_shown, span
from hoikit.evaluation.report import pictures, plots
from hoikit.evaluation.report.markup import STYLE, Markup, figure, table
from hoikit.files import PathLike, atomic
from hoikit.outputs import REPORT

Methods = Mapping[str, Mapping[str, Any]]
NONE = "<p>There are none.</p>"


def write_report(
    path: PathLike, result: Mapping[str, Any], protocol: Protocol, mean: Mean
) -> dict[str, float]:
    """Returns where the first method's headline mAP went."""
    methods, classes, scenes = result["methods"], result["by_class"], protocol.truth.scenes
    (name, first), names = next(iter(methods.items())), list(classes)
    title = f"{name} against {protocol.truth.source}, by the {result['protocol']} protocol"
    known = all(each["training_pairs"] is not None for each in classes.values())
    key, counted = (
        ("training_pairs", "training pairs") if known else ("positives", "labelled pairs")
    )
    counts, values = (np.array([each[field] for each in classes.values()]) for field in (key, "ap"))
    errors = diagnosis.classify(mean.ranking, protocol.labels)
    lost, curves = diagnosis.losses(mean, errors), plots.sampled(mean.ranking.curves())[mean.scored]
    rows = [
        (
            names[n],
            *(m["per_class"][names[n]] for m in methods.values()),
            counts[n],
            plots.sparkline(curves[n]),
        )
        for n in np.argsort(values, kind="stable")
    ]
    notes = "".join(f"<li>{escape(note)}</li>" for note in _notes(methods))
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="generator" content="{REPORT.mark}">
<title>{escape(title)}</title><style>{STYLE}</style>
<h1>Evaluation report</h1><p>{escape(title)}, on {result["images"]:,} images.</p>
{notes and f'<ul class="notes">{notes}</ul>'}
{_figures(methods)}{"".join(_comparisons(methods))}
<h2>Where the mAP went</h2>
<p>From here on, the report explains the figure <i>{escape(next(iter(first["figures"])))}</i> of
{escape(name)}, and only the {len(names):,} classes that it scores. This is what mending each kind
of mistake would gain, averaged over every order of mending them.</p>
{_losses(mean, errors, lost)}
<h2>Each class's AP, and its precision against recall</h2>
<p>Point at a dot or a curve for its name. The blue curve is their mean.</p>
<div class="two">{plots.scatter(names, counts, values, counted)}
{plots.precision_recall(names, curves)}</div>
<h2>Missed labels</h2>
<p>From the classes that miss most, beside that class's best predictions in the photo.</p>
{"".join(pictures.misses(mean, scenes)) or NONE}
<h2>The worst mistakes</h2>
<p>The top false positives, one a photo.</p>
{"".join(pictures.mistakes(mean, errors, scenes)) or NONE}
<h2>Classes, worst first</h2>
{table(["class", *(methods if len(methods) > 1 else ["AP"]), counted, "precision by recall"], rows)}
</html>"""
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return lost


def _notes(methods: Methods) -> Iterator[str]:
    """One that is not true of every method has the method's name."""
    said = {name: each["warnings"] + each["omissions"] for name, each in methods.items()}
    for note in dict.fromkeys(note for notes in said.values() for note in notes):
        names = [name for name, notes in said.items() if note in notes]
        yield note if len(names) == len(said) else f"{', '.join(names)}: {note}"


def _figures(methods: Methods) -> str:
    first, rows = next(iter(methods.values())), []
    for place in (p for p, value in first["figures"].items() if value is not None and is_shown(p)):
        spans = (span(each.get("intervals", {}).get(place)) for each in methods.values())
        rows.append(
            [place, *map(figure, (each["figures"][place] for each in methods.values()), spans)]
        )
    told = "<p>In percent, each above its 95% interval.</p>" if "intervals" in first else ""
    return told + table(["figure", *methods], rows)


def _comparisons(methods: Methods) -> Iterator[str]:
    (name, first), *others = methods.items()
    for other, each in others:
        gaps = [
            (place, figure(gap["difference"], span(gap["interval"])))
            for place, gap in each["comparison"].items()
            if is_shown(place)
        ]
        largest = [
            (label, first["per_class"][label], each["per_class"][label], gap)
            for label, gap in each["largest_differences"].items()
        ]
        yield f'<h2>{escape(name)} minus {escape(other)}</h2><div class="two">'
        yield table(["figure", "difference"], gaps)
        yield table(["classes that differ most", name, other, "difference"], largest) + "</div>"


def _losses(mean: Mean, errors: np.ndarray, lost: Mapping[str, float]) -> str:
    ranking = mean.ranking
    wrong = np.bincount(errors[mean.scored[ranking.classes]] + 1, minlength=len(lost))[1:]
    hits = (ranking.correct & mean.scored[ranking.classes]).sum()
    sizes = dict(zip(lost, [*wrong, ranking.positives[mean.scored].sum() - hits], strict=True))

    def row(kind: str) -> tuple[Markup, float, int]:
        width = 100 * lost[kind] / (max(lost.values()) or 1)
        bar = f'<div class="bar" style="width:{width:.0f}%"></div>'
        return Markup(f"{kind}<small>{diagnosis.KINDS[kind]}</small>{bar}"), lost[kind], sizes[kind]

    return table(
        ["mistake", "points", "count"], map(row, sorted(lost, key=lambda kind: -lost[kind]))
    )
