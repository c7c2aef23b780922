"""The headline figures as an SVG of bars."""

from collections.abc import Iterator
from html import escape

from ops.bench.figures import Figure, Result
from ops.bench.race.scenarios import SCENARIOS
from ops.bench.tables import number

WIDTH, ROW, GAP = 910, 20, 10
BARS_START, BARS_WIDTH = 340, 390
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #656d76; --berth: #0969da; --peer: #8c959f; --ceiling: #d0d7de }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --berth: #4493f8; --peer: #768390; --ceiling: #3d444d }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title { font-weight: 600; font-size: 14px } .group { font-weight: 600 } .note { fill: var(--faint) }
rect { fill: var(--peer) } .paper { fill: var(--paper) } .berth { fill: var(--berth) } .ceiling { fill: var(--ceiling) }
.target { fill: var(--ink) }
"""


class Chart:
    """Rows, added from the top down."""

    def __init__(self) -> None:
        self._shapes: list[str] = []
        self._y = GAP

    def title(self, title: str, note: str) -> None:
        self._y += ROW
        self._text(16, title, "title")
        self._y += ROW
        self._text(16, note, "note")

    def group(self, name: str, figures: list[Figure], full: list[float]) -> None:
        """`full` is, for each figure, the value that would fill the width."""
        self._y += GAP
        for index, (figure, most) in enumerate(zip(figures, full, strict=True)):
            self._y += ROW
            self._text(16, "" if index else name, "group")
            self._text(BARS_START - 8, figure.name, "", anchor="end")
            self._bar(figure, BARS_WIDTH / most)

    def _bar(self, figure: Figure, pixels_per_unit: float) -> None:
        value, target = figure.value or 0, figure.target.bound if figure.target else 0
        style = "berth" if target else figure.name
        self._box(BARS_START, value * pixels_per_unit, 14, style)
        label = number(value, figure.unit)
        if target:
            self._box(BARS_START + target * pixels_per_unit - 1, 2, 18, "target")
            label += f" (target {number(target)})"
        self._text(BARS_START + max(value, target) * pixels_per_unit + 8, label, "note")

    def _box(self, x: float, width: float, height: int, style: str) -> None:
        place = f'x="{x:.1f}" y="{self._y - 4 - height // 2}" width="{width:.1f}" height="{height}"'
        self._shapes.append(f'<rect {place} class="{style}"/>')

    def _text(self, x: float, text: str, style: str, anchor: str = "start") -> None:
        if text:
            place = f'x="{x:.1f}" y="{self._y}" text-anchor="{anchor}"'
            self._shapes.append(f'<text {place} class="{style}">{escape(text)}</text>')

    def space(self) -> None:
        self._y += ROW

    def svg(self) -> str:
        size = f'width="{WIDTH}" height="{self._y}"'
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {self._y}" role="img">'
        head = [opening, "<title>Berth's speed beside its peers'</title>", f"<style>{STYLE}</style>"]
        return "\n".join([*head, f'<rect {size} class="paper"/>', *self._shapes, "</svg>\n"])


def draw(result: Result) -> str:
    chart = Chart()
    if heats := {name: figures for name, figures in _measured(result, "s") if name in SCENARIOS}:
        note = "Seconds to the last bind: shorter is better. The ceiling only writes a ready-made plan."
        chart.title("Through a real API server", note)
        slowest = max(figure.value or 0 for figures in heats.values() for figure in figures)
        for name, figures in heats.items():
            chart.group(name, figures, [slowest] * len(figures))
        chart.space()
    if rates := dict(_measured(result, "K")):
        note = "Longer is better, and the mark is the target. 1 K is kube-scheduler's pods a second in the first race."
        chart.title("Through Berth's own interfaces, with no API server", note)
        targeted = [figure for figures in rates.values() for figure in figures]
        best = max(1, *((figure.value or 0) / _bound(figure) for figure in targeted))
        for name, figures in rates.items():
            chart.group(name, figures, [best * _bound(figure) for figure in figures])
        chart.space()
    return chart.svg()


def _bound(figure: Figure) -> float:
    return figure.target.bound if figure.target else 1


def _measured(result: Result, unit: str) -> Iterator[tuple[str, list[Figure]]]:
    for name, part in result.items():
        if figures := [figure for figure in part.figures if figure.unit == unit and figure.value]:
            yield name, figures
