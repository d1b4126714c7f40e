"""A comparison as an SVG: one panel of bars for each figure, every axis starting at zero."""

import math
from collections.abc import Iterator
from html import escape

from benchmarks.compare.figures import FLOOR, OURS, Figure, Results
from benchmarks.report import number

_MARGIN, _HEADER, _PANEL_WIDTH = 20, 76, 430
_NAME_WIDTH, _BAR_WIDTH, _ROW = 104, 190, 22

# It brings its own background, because a page's theme needn't match the scheme that the browser reports.
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.page { fill: #fff; stroke: #d0d7de } .title { font-weight: 600 } .note { fill: #59636e; font-size: 12px }
.ours { fill: #2f7de1 } .floor { fill: #77808a } .peer { fill: #c3c9d0 } .range { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117; stroke: #3d444d } .note { fill: #9ba4ae }
  .peer { fill: #464e58 } .range { stroke: #e6edf3 }
}
"""


def render(results: Results) -> str:
    figures = results.measured()
    # Rates on the left and times on the right, so that a column reads one way.
    columns = [[one for one in figures if one.higher_is_better == higher] for higher in (True, False)]
    panel_height = _ROW * len(results.rounds) + 44
    width = 2 * (_MARGIN + _PANEL_WIDTH)
    height = _HEADER + panel_height * max(map(len, columns))
    facts = results.conditions
    title = "Threadkeep beside the floor: a server with checkpoints, but no queue, replay or recovery"
    note = (
        f"Bars are medians, lines span the rounds, and brackets give the ratio to the floor. "
        f"{facts['cores']} cores, PostgreSQL {facts['PostgreSQL']}."
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        f'<rect class="page" x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="6"/>',
        _text(_MARGIN, 28, title, "title"),
        _text(_MARGIN, 47, note, "note"),
    ]
    for column, panels in enumerate(columns):
        for row, figure in enumerate(panels):
            parts += _panel(results, figure, _MARGIN + column * _PANEL_WIDTH, _HEADER + row * panel_height)
    return "\n".join([*parts, "</svg>\n"])


def _panel(results: Results, figure: Figure, left: int, top: int) -> Iterator[str]:
    direction = "higher" if figure.higher_is_better else "lower"
    yield (
        f'<text x="{left}" y="{top + 8}"><tspan class="title">{escape(figure.label)}</tspan>'
        f'<tspan class="note" dx="8">{direction} is better</tspan></text>'
    )
    largest = max(value for server in results.rounds for value in results.samples(server, figure.key))
    start, scale = left + _NAME_WIDTH, _BAR_WIDTH / largest
    for row, server in enumerate(results.rounds):
        y = top + 20 + row * _ROW
        yield _text(left, y + 12, server, "title" if server == OURS else "")
        samples, median = results.samples(server, figure.key), results.median(server, figure.key)
        if median is None:
            yield _text(start, y + 12, "not measured", "note")
            continue
        kind = {OURS: "ours", FLOOR: "floor"}.get(server, "peer")
        yield f'<rect class="{kind}" x="{start}" y="{y}" width="{math.ceil(median * scale)}" height="15"/>'
        low, high = (start + math.ceil(value * scale) for value in (min(samples), max(samples)))
        if low < high:
            yield f'<path class="range" d="M{low} {y + 7.5}H{high}"/>'
        ratio = None if server == FLOOR else results.ratio(server, figure.key)
        yield _text(high + 6, y + 12, number(median) + (f" ({number(ratio)})" if ratio else ""), "")


def _text(x: int, y: int, words: str, kind: str) -> str:
    styled = f' class="{kind}"' if kind else ""
    return f'<text{styled} x="{x}" y="{y}">{escape(words)}</text>'
