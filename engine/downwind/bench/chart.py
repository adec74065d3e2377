"""Draws benchmark results as an SVG bar chart."""

from collections.abc import Mapping, Sequence
from html import escape

from downwind.bench.measure import Result

_WIDTH, _LABELS, _BARS, _ROW = 760, 170, 460, 22


def chart(results: Sequence[Result], earlier: Mapping[str, Result]) -> str:
    bars = []
    for result in results:
        bars.append((result.name, result.tasks_per_s, "#2563eb"))
        if result.name in earlier:
            bars.append(("earlier", earlier[result.name].tasks_per_s, "#9ca3af"))
    longest = max((value for _, value, _ in bars), default=0) or 1
    height = _ROW * (len(bars) + 2)
    shapes = [
        f'<rect width="{_WIDTH}" height="{height}" fill="white"/>',
        f'<text x="{_LABELS}" y="{_ROW}" font-weight="bold">Tasks a second</text>',
    ]
    for row, (label, value, colour) in enumerate(bars):
        top, length = _ROW * (row + 1.5), max(1.0, _BARS * value / longest)
        shapes += [
            f'<text x="{_LABELS - 8}" y="{top + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{length:.1f}" height="{_ROW - 4}" fill="{colour}"/>',
            f'<text x="{_LABELS + length + 6:.1f}" y="{top + 14}">{value:,.0f}</text>',
        ]
    size = f'width="{_WIDTH}" height="{height}" font-family="sans-serif" font-size="13"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n' + "\n".join(shapes) + "\n</svg>\n"
