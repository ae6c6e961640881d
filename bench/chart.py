"""Draws grouped bars as SVG."""

from collections.abc import Mapping
from html import escape
from pathlib import Path

COLOURS = ("#9aa4b2", "#1f6feb", "#d4a72c")
WIDTH, LABELS, LONGEST, BAR, GAP, TOP = 720, 130, 470, 16, 14, 40


def draw_bars(path: Path, title: str, groups: Mapping[str, Mapping[str, float]]) -> None:
    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'

    scale = LONGEST / max(value for bars in groups.values() for value in bars.values())
    parts, y = [text(12, 24, title, ' font-size="15" font-weight="bold"')], TOP
    for group, bars in groups.items():
        parts.append(text(LABELS - 10, y + len(bars) * BAR / 2 + 4, group, ' text-anchor="end"'))
        for colour, (name, value) in zip(COLOURS, bars.items(), strict=True):
            size = f'width="{value * scale:.1f}" height="{BAR - 2}"'
            parts.append(f'<rect x="{LABELS}" y="{y}" {size} fill="{colour}"/>')
            parts.append(text(LABELS + value * scale + 6, y + BAR - 5, f"{value:.2f} {name}"))
            y += BAR
        y += GAP
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>'
    )
    path.write_text("\n".join([head, *parts, "</svg>\n"]))
