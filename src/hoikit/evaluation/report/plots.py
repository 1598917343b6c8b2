"""The report's plots, as SVG, so that each dot and curve can say its name."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

from hoikit import boxes
from hoikit.evaluation.average_precision import Curves
from hoikit.evaluation.report.markup import Markup

BLUE, RECALLS = "#2b6cb0", np.linspace(0, 1, 51)
WIDTH, HEIGHT, LEFT, TOP = 340, 260, 42, 12  # of the axes, within a picture of 400 x 310
LETTER, NAMED = 6, 30  # a letter's width, and how many dots may have their name written


def sampled(curves: Curves) -> np.ndarray:
    """(C, len(RECALLS)) interpolated precision."""
    table = np.zeros((len(curves.positives), len(RECALLS)))
    reached = np.searchsorted(RECALLS, curves.recalls, "right") - 1
    np.maximum.at(table, (curves.classes, reached), curves.precisions)
    return np.maximum.accumulate(table[:, ::-1], axis=1)[:, ::-1]


def _points(xs: Iterable[float], ys: Iterable[float]) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(xs, ys, strict=True))


def sparkline(curve: np.ndarray) -> Markup:
    shape = f'<polygon points="0,30 {_points(80 * RECALLS, 30 - 30 * curve)} 80,30" fill="{BLUE}"/>'
    return Markup(f'<svg width="80" height="30">{shape}</svg>')


def _plot(across: str, down: str, ticks: Mapping[str, float], shapes: Iterable[str]) -> str:
    """The y axis is in percent. `ticks` has the x axis's, at their shares of its length."""
    parts = [
        f'<line x1="{x:.0f}" x2="{x:.0f}" y2="{HEIGHT}"/>'
        f'<text x="{x:.0f}" y="{HEIGHT + 15}" text-anchor="middle">{text}</text>'
        for text, x in ((text, share * WIDTH) for text, share in ticks.items())
    ]
    parts += [
        f'<line y1="{y:.0f}" y2="{y:.0f}" x2="{WIDTH}"/>'
        f'<text x="-7" y="{y + 4:.0f}" text-anchor="end">{value}</text>'
        for value, y in ((value, HEIGHT * (1 - value / 100)) for value in range(0, 101, 25))
    ]
    return f"""<svg class="plot" viewBox="0 0 400 310" role="img" aria-label="{down} by {across}">
<g transform="translate({LEFT} {TOP})">{"".join(parts)}{"".join(shapes)}
<text x="{WIDTH / 2}" y="{HEIGHT + 32}" text-anchor="middle">{across}</text>
<text transform="translate(-32 {HEIGHT / 2}) rotate(-90)" text-anchor="middle">{down}</text>
</g></svg>"""


def scatter(names: Sequence[str], counts: np.ndarray, values: np.ndarray, across: str) -> str:
    """Names are written where there is room, the furthest from the crowd first."""
    scale = np.log1p(max(counts.max(), 1) * 1.2)
    xs, ys = WIDTH * np.log1p(counts) / scale, HEIGHT * (1 - values / 100)
    shapes = [
        f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3.5" fill="{BLUE}" opacity=".6">'
        f"<title>{escape(name)}: AP {value:.1f}, {count:,} {across}</title></circle>"
        for name, x, y, value, count in zip(names, xs, ys, values, counts.tolist(), strict=True)
    ]
    taken = [np.array([x - 2, y - 2, x + 2, y + 2]) for x, y in zip(xs, ys, strict=True)]
    for n in np.argsort(-np.hypot(xs - xs.mean(), ys - ys.mean()))[:NAMED]:
        length = LETTER * len(name := names[n][:28])
        for x, anchor in ((xs[n] + 6, 0), (xs[n] - 6 - length, 1)):
            box = np.array([x, ys[n] - 5, x + length, ys[n] + 5])
            if 0 <= x <= WIDTH + 15 - length and not boxes.intersection(box, np.array(taken)).any():
                place = f'x="{x + anchor * length:.0f}" y="{ys[n] + 4:.0f}"'
                side = "end" if anchor else "start"
                shapes.append(f'<text {place} text-anchor="{side}">{escape(name)}</text>')
                taken.append(box)
                break
    marks = [0, *(10**power for power in range(8))]
    ticks = {f"{mark:,}": share for mark in marks if (share := np.log1p(mark) / scale) <= 1}
    return _plot(across, "AP", ticks, shapes)


def precision_recall(names: Sequence[str], curves: np.ndarray) -> str:
    def line(name: str, curve: np.ndarray, style: str) -> str:
        points = _points(WIDTH * RECALLS, HEIGHT * (1 - curve))
        title = f"<title>{escape(name)}</title>"
        return f'<polyline points="{points}" fill="none" {style}>{title}</polyline>'

    faint = f'stroke="grey" opacity="{min(0.5, 25 / len(curves)):.2f}"'
    shapes = [line(name, curve, faint) for name, curve in zip(names, curves, strict=True)]
    shapes.append(
        line("the mean of the classes", curves.mean(0), f'stroke="{BLUE}" stroke-width="3"')
    )
    return _plot("recall", "precision", {str(n): n / 100 for n in range(0, 101, 25)}, shapes)
