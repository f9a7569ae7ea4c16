"""The performance page's chart: each case's ratios as bars."""

from html import escape
from pathlib import Path

LEFT, WIDTH, ROW, TOP, LARGEST = 200, 520, 22, 40, 8
COLOURS = ("#2457c5", "#e8a23a")


def write_chart(path: Path, titles: list[str], ratios: dict[str, list[float]]) -> None:
    """`ratios` has a number for each title. Bars end at LARGEST, but their labels do not."""
    height = TOP + ROW * len(ratios) + 24

    def x_of(ratio: float) -> float:
        return round(LEFT + WIDTH * min(ratio, LARGEST) / LARGEST, 1)

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for place, (title, colour) in enumerate(zip(titles, COLOURS, strict=True)):
        parts.append(
            f'<rect x="{LEFT + 90 * place}" y="12" width="12" height="12" fill="{colour}"/>'
        )
        parts.append(f'<text x="{LEFT + 90 * place + 17}" y="22">{escape(title)}</text>')
    for ratio in range(1, LARGEST + 1):
        x, stroke = x_of(ratio), "#444" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x} {TOP - 4}V{height - 22}" stroke="{stroke}"/>')
        label = "fastest peer" if ratio == 1 else f"{ratio}x"
        parts.append(f'<text x="{x}" y="{height - 8}" text-anchor="middle">{label}</text>')
    for row, (name, values) in enumerate(ratios.items()):
        y = TOP + ROW * row
        parts.append(f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>')
        for place, (ratio, colour) in enumerate(zip(values, COLOURS, strict=True)):
            top, end = y + 9 * place, x_of(ratio)
            parts.append(f'<path d="M{LEFT} {top}H{end}v8H{LEFT}z" fill="{colour}"/>')
            parts.append(f'<text x="{end + 4}" y="{top + 8}" font-size="9">{ratio:.1f}</text>')
    size = f'width="{LEFT + WIDTH + 40}" height="{height}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    path.write_text("\n".join([start, *parts, "</svg>\n"]))
