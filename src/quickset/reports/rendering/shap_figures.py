"""SHAP values as Plotly figures: of all rows (beeswarm), one row (waterfall) or one column."""

from typing import Any

import numpy as np

from quickset.explain.attributions import Attributions
from quickset.reports.rendering.figures import (
    COLOURS,
    MOST_POINTS,
    MUTED,
    Figure,
    axis,
    figure,
    label,
    named_axis,
    readably,
    thinned,
)

SHOWN_COLUMNS = 15
SWARM_BINS, SWARM_HEIGHT = 80, 0.4
LOW, HIGH = COLOURS[6], COLOURS[3]


def beeswarm_figure(found: Attributions, output: int) -> Figure:
    """A dot for each row and column, coloured by the rank of the cell's value."""
    values = found.values[..., output]
    order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:SHOWN_COLUMNS][::-1]
    rows, traces = thinned(len(values), MOST_POINTS), []
    for height, place in enumerate(order):
        x, codes, cells = values[rows, place], found.codes[rows, place], found.cells(place, rows)
        y = height + _swarm(x, np.ptp(values[rows]))
        is_ordered = ~np.isnan(codes) & (found.columns[place].kind != "category")
        coloured = {"color": _ranks(codes[is_ordered]).tolist(), "coloraxis": "coloraxis"}
        for own, colour in ((is_ordered, coloured), (~is_ordered, {"color": MUTED})):
            if own.any():
                traces.append(_dots(x[own], y[own], cells[own], "x+text", colour))
    bar = {"tickvals": [0, 1], "ticktext": ["low", "high"], "thickness": 10}
    return figure(
        traces,
        _shap_axis(found),
        named_axis("", [found.names[place] for place in order], 30),
        coloraxis={"colorscale": [[0, LOW], [1, HIGH]], "cmin": 0, "cmax": 1, "colorbar": bar},
    )


def waterfall_figure(found: Attributions, row: int, output: int) -> Figure:
    """From the expected score, at the bottom, up to the row's own."""
    values, base = found.values[row, :, output], float(found.base[row, output])
    order = np.argsort(-np.abs(values), kind="stable")
    shown, rest = order[:SHOWN_COLUMNS][::-1], order[SHOWN_COLUMNS:]
    names = [f"{found.names[place]} = {_text(found.cells(place, [row])[0])}" for place in shown]
    steps = values[shown].tolist()
    if len(rest):
        names, steps = [f"{len(rest):,} more", *names], [float(values[rest].sum()), *steps]
    bars = {
        "type": "waterfall",
        "orientation": "h",
        "base": base,
        "x": steps,
        "y": list(range(len(steps))),
        "text": [f"{step:+.3g}" for step in steps],
        "hoverinfo": "text",
        "increasing": {"marker": {"color": HIGH}},
        "decreasing": {"marker": {"color": LOW}},
        "connector": {"line": {"color": MUTED, "width": 1}},
    }
    title = f"raw score ({found.scale} scale): from {base:.4g} to {base + values.sum():.4g}"
    return figure([bars], axis(title), named_axis("", names, 40))


def shap_dependence_figure(found: Attributions, place: int, output: int) -> Figure:
    """A column's SHAP values against its cells. Missing numbers stand at the left, in grey."""
    rows, column = thinned(len(found.values), MOST_POINTS), found.columns[place]
    y, cells = found.values[rows, place, output], found.cells(place, rows)
    if column.kind == "category":
        levels, x = np.unique(cells, return_inverse=True)
        spread = x + (np.arange(len(x)) % 11 - 5) / 25
        dots = _dots(spread, y, cells, "text+y", {"color": COLOURS[0]})
        names = levels.tolist()
        return readably(figure([dots], named_axis(column.name, names), _shap_axis(found)), names)
    gaps = np.isnan(found.codes[rows, place])
    traces = [_dots(cells[~gaps], y[~gaps], cells[~gaps], "y+text", {"color": COLOURS[0]})]
    if not gaps.any():
        return figure(traces, axis(column.name), _shap_axis(found))
    missing = _dots(np.zeros(gaps.sum()), y[gaps], cells[gaps], "y", {"color": MUTED})
    return figure(
        [*traces, missing | {"xaxis": "x2"}],
        axis(column.name, domain=[0.12, 1]),
        _shap_axis(found, anchor="x2"),
        xaxis2=named_axis("", [None]) | {"domain": [0, 0.08]},
    )


def _shap_axis(found: Attributions, **more: Any) -> dict[str, Any]:
    return axis(f"SHAP value ({found.scale} scale)", zeroline=True, zerolinecolor=MUTED, **more)


def _dots(x: Any, y: Any, cells: Any, hover: str, colour: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": x.tolist(),
        "y": y.tolist(),
        "text": [label(_text(cell)) for cell in cells],
        "hoverinfo": hover,
        "showlegend": False,
        "marker": {"size": 4, **colour},
    }


def _text(cell: Any) -> str:
    return cell if isinstance(cell, str) else "(missing)" if np.isnan(cell) else f"{cell:.6g}"


def _ranks(codes: np.ndarray) -> np.ndarray:
    """From 0 to 1 among the distinct values, so that an outlier does not take all the colour."""
    distinct, places = np.unique(codes, return_inverse=True)
    return places / max(1, len(distinct) - 1)


def _swarm(x: np.ndarray, span: float) -> np.ndarray:
    """Dots at nearly the same x pile up on both sides of their line."""
    bins = np.round(x / (span or 1.0) * SWARM_BINS)
    order = np.argsort(bins, kind="stable")
    layers = np.empty(len(x), np.intp)
    layers[order] = np.arange(len(x)) - np.searchsorted(bins[order], bins[order])
    heights = (layers + 1) // 2 * np.where(layers % 2, 1, -1)
    return SWARM_HEIGHT * heights / max(1, np.abs(heights).max())
