"""HTML in which users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; max-width: 1040px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: break-word }
h2 { margin-top: 2em; line-height: 1.2 } p, figcaption, th, small { color: #4a5568 }
p, li, figcaption { overflow-wrap: anywhere } img { width: 100% } small { display: block }
.wide { overflow-x: auto } table { border-collapse: collapse } svg { display: block }
th, td { padding: .25em .9em; text-align: left; border-bottom: 1px solid #e2e8f0 }
td:first-child { min-width: 6em; overflow-wrap: anywhere } td svg { background: #edf2f7 }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.bar { height: .4em; background: #2b6cb0 } figure { margin: 0 0 1.5em }
.notes { padding: .6em 1em .6em 2em; border-left: 4px solid #d69e2e; background: #fffaf0 }
.two { display: grid; gap: .6em; grid-template-columns: repeat(auto-fit, minmax(18em, 1fr)) }
.plot { font-size: 11px; fill: #4a5568 } .plot line { stroke: #e2e8f0 }
@media (max-width: 40em) { th, td { padding-inline: .3em } table { font-size: .85em } }
"""


class Markup(str):
    """Text that we wrote as HTML. Any other text is escaped."""


def figure(value: float | None, below: str = "") -> Markup:
    shown = "" if value is None else f"{value:.2f}"
    return Markup(f'<div class="number">{shown}<small>{escape(below)}</small></div>')


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, str):
            return f"<td>{value if isinstance(value, Markup) else escape(value)}</td>"
        return f'<td class="number">{value:{".2f" if isinstance(value, float) else ","}}</td>'

    head = "".join(f"<th>{escape(title)}</th>" for title in header)
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    return f'<div class="wide"><table><tr>{head}</tr>{body}</table></div>'
