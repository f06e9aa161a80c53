"""The results as an SVG chart: a panel of bars for each figure."""

from html import escape

from .report import in_order, number
from .results import Metric, Result, Role, Run, metrics_of
from .targets import ABSOLUTE, BEST_PEER, Target

_COLUMNS = 3
_PANEL_WIDTH = 304
_MARGIN = 16
_GUTTER = 20
_LABEL_WIDTH = 78
_VALUE_WIDTH = 44
_HEADING_HEIGHT = 40
_BAR_PITCH = 18
_LABEL_LETTERS = 12

# The chart has its own background, since the page's theme need not be the system's.
_STYLE = """
text { font: 11px -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 12px; font-weight: 600 }
.end { text-anchor: end }
.page { fill: #ffffff } .quiet { fill: #59636e }
.ours { fill: #2f81f7 } .other { fill: #b6bfc9 }
.range { stroke: #1f2328; fill: none }
@media (prefers-color-scheme: dark) {
text { fill: #f0f6fc }
.page { fill: #0d1117 } .quiet { fill: #9198a1 }
.ours { fill: #2f81f7 } .other { fill: #4d5661 }
.range { stroke: #f0f6fc }
}
"""


def svg(runs: list[Run]) -> str:
    panels = [(r, metric) for r in in_order(runs) for metric in metrics_of(r.scenario)]
    caption = (
        "Proxy on one core; shorter is better. Bars are medians, lines run from the"
        " best round to the worst. Each panel has its own scale."
    )
    shapes = [_text(_MARGIN, _MARGIN + 10, caption, "quiet")]
    top = _MARGIN + 28
    for row in _rows(panels):
        for column, (result, metric) in enumerate(row):
            left = _MARGIN + column * (_PANEL_WIDTH + _GUTTER)
            shapes.append(f'<g transform="translate({left} {top})">')
            shapes += [*_panel(result, metric), "</g>"]
        bars = max(len(result.series) for result, _ in row)
        top += _HEADING_HEIGHT + bars * _BAR_PITCH + _GUTTER
    width = 2 * _MARGIN + _COLUMNS * (_PANEL_WIDTH + _GUTTER) - _GUTTER
    return "\n".join(
        [
            (
                f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}"'
                f' height="{top}" viewBox="0 0 {width} {top}">'
            ),
            "<title>Gunwale compared with other proxies</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="page" width="{width}" height="{top}" rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _rows(panels: list[tuple[Result, Metric]]) -> list[list[tuple[Result, Metric]]]:
    """A group of scenarios starts a row, and a scenario's panels stay together."""
    rows: list[list[tuple[Result, Metric]]] = []
    group = None
    for result, metric in panels:
        metrics = metrics_of(result.scenario)
        if result.scenario.group != group or (
            metric == metrics[0] and len(rows[-1]) + len(metrics) > _COLUMNS
        ):
            rows.append([])
        group = result.scenario.group
        rows[-1].append((result, metric))
    return rows


def _panel(result: Result, metric: Metric) -> list[str]:
    shapes = [
        _text(0, 12, result.scenario.title, "title"),
        _text(0, 28, metric.title, "quiet"),
    ]
    target = result.scenario.target
    # A reader of the chart compares proxies, not the project's own limits.
    if target.against == ABSOLUTE:
        target = Target(1.0, BEST_PEER)
    if result.builds and (v := result.judge(result.builds[-1], metric, target)):
        which = f"{result.builds[-1].label}: " if len(result.builds) > 1 else ""
        words = f"{which}{v.ratio:.2f} × {v.against}"
        shapes.append(_text(_PANEL_WIDTH, 28, words, "end"))

    summaries = [series.summary(metric) for series in result.series]
    # One wild round must not flatten every bar: its line ends in an arrow instead.
    full = min(max(s.max for s in summaries), 2 * max(s.median for s in summaries))
    span = _PANEL_WIDTH - _LABEL_WIDTH - _VALUE_WIDTH

    def length(value: float) -> float:
        return round(span * min(max(value / full, 0), 1), 1) if full > 0 else 0

    for index, (series, summary) in enumerate(
        zip(result.series, summaries, strict=True)
    ):
        y = _HEADING_HEIGHT + index * _BAR_PITCH
        name = result.name_of(series)
        if len(name) > _LABEL_LETTERS:
            name = f"{name[: _LABEL_LETTERS - 1]}…"
        style = "ours" if series.role is Role.GUNWALE else "other"
        shapes += [
            _text(0, y + 10, name),
            (
                f'<rect class="{style}" x="{_LABEL_WIDTH}" y="{y}"'
                f' width="{length(summary.median)}" height="12" rx="2"/>'
            ),
            _text(_PANEL_WIDTH, y + 10, number(summary.median), "end"),
        ]
        if len(series.rounds) > 1:
            low, high = (_LABEL_WIDTH + length(x) for x in (summary.min, summary.max))
            end = "m-4 -3l4 3l-4 3" if summary.max > full else "m0 -3v6"
            path = f"M{low:g} {y + 3}v6m0 -3H{high:g}{end}"
            shapes.append(f'<path class="range" d="{path}"/>')
    return shapes


def _text(x: int, y: int, words: str, style: str = "") -> str:
    styled = f' class="{style}"' if style else ""
    return f'<text x="{x}" y="{y}"{styled}>{escape(words)}</text>'
