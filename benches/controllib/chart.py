"""The main figures as an SVG: a panel of bars for each comparison."""

from collections.abc import Iterator
from html import escape

from .figures import Figure, number
from .report import Report

_WIDTH = 800
_MARGIN = 16
_BARS_START = 260
_BARS_WIDTH = 340
_LINE = 22
_STYLE = """\
text { font: 13px sans-serif; fill: #1f2328 }
.title { font-weight: bold }
.note { font-size: 11px; fill: #59636e }
line { stroke: #1f2328 }"""


def draw(report: Report) -> str:
    panels: dict[str, list[Figure]] = {}
    for result in report.results().values():
        for figure in result.figures:
            if figure.panel:
                panels.setdefault(figure.panel, []).append(figure)

    parts: list[str] = []
    y = _MARGIN
    for title, figures in panels.items():
        parts += _panel(title, figures, y)
        y += _LINE * (len(figures) + 1) + _MARGIN
    for note in (
        "Lower is better. Bars are medians and lines are ranges. Each panel has its own scale.",
        report.machine,
    ):
        y += _MARGIN
        parts.append(_text(_MARGIN, y, note, "note"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y + _MARGIN}" width="{_WIDTH}">',
            "<title>What Gunwale's control loop costs</title>",
            f"<style>{_STYLE}</style>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _panel(title: str, figures: list[Figure], top: int) -> Iterator[str]:
    yield _text(_MARGIN, top + 14, title, "title")
    scale = _BARS_WIDTH / max(max(figure.samples) for figure in figures)
    for place, figure in enumerate(figures, 1):
        y = top + place * _LINE
        low, high = (_BARS_START + pick(figure.samples) * scale for pick in (min, max))
        is_ours = not figure.label.startswith(("Traefik", "A bare watch"))
        colour = "#2f81d6" if is_ours else "#afb8c1"
        size = f'width="{max(1, figure.median * scale):.1f}" height="16"'
        yield _text(_MARGIN, y + 13, figure.label)
        yield f'<rect x="{_BARS_START}" y="{y}" {size} fill="{colour}"/>'
        yield f'<line x1="{low:.1f}" x2="{high:.1f}" y1="{y + 8}" y2="{y + 8}"/>'
        spread = " to ".join(number(pick(figure.samples)) for pick in (min, max))
        yield _text(
            high + 6, y + 13, f"{number(figure.median)} {figure.unit} ({spread})"
        )


def _text(x: float, y: float, text: str, style: str = "label") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(text)}</text>'
