"""Plotly figures as plain dictionaries, so that drawing a page needs no import of Plotly."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from html import escape
from typing import Any

from quickset.reports.rendering.wording import shortened, told_apart
from quickset.reports.results import Columns, Curve, History

Figure = dict[str, Any]

# Readable on both the light and the dark background, and to the colour-blind.
COLOURS = ["#0f8b8d", "#e8833a", "#6b6fd6", "#d1497b", "#7fa62e", "#9a7b5b", "#3d9be0", "#b45fc9"]
MUTED, FAINT, INK = "#8b95a1", "rgba(139,149,161,0.18)", "#737e8c"
HEAT = [[0, "#edf7f6"], [0.5, "#4fb3b0"], [1, "#0a4547"]]
MOST_POINTS = 1500
MOST_TICKS, MOST_TICKS_ACROSS, LONGEST_TICK = 72, 13, 24
SURFACE_ROWS = 13
ROW_PIXELS = 17  # of a name on the vertical axis
MIDNIGHT = datetime(2000, 1, 1)  # of any day, as Plotly has no axis for times alone
SHARE = {"tickformat": ".0%", "hoverformat": ".1%"}
SHARE_OF_ROWS = {"overlaying": "y", "visible": False}
LEGEND = {
    "orientation": "h",
    "x": 0,
    "y": 1,
    "yanchor": "top",
    "xref": "container",
    "yref": "container",
}
CROWDED = {"tickfont": {"size": 10}, "autotickangles": [0, -50, -90], "ticklabeloverflow": "allow"}


def label(text: Any, length: int = 40) -> str:
    """Plotly reads tags and entities in its text."""
    return escape(shortened("(missing)" if text is None else str(text), length), quote=False)


def labels(texts: Sequence[Any], length: int) -> list[str]:
    named = ["(missing)" if text is None else str(text) for text in texts]
    return [escape(text, quote=False) for text in told_apart(named, length)]


def axis(title: str, **more: Any) -> dict[str, Any]:
    return {
        "title": {"text": label(title, 60), "standoff": 8, "font": {"size": 12}},
        "ticklabelstandoff": 4,
        "nticks": 7,
        "gridcolor": FAINT,
        "zeroline": False,
        "automargin": True,
        "hoverformat": ".4~g",
        **more,
    }


def named_axis(title: str, names: Sequence[Any], length: int = LONGEST_TICK) -> dict[str, Any]:
    """Names stand at positions 0, 1, ...: Plotly would merge equal ones and parse numeric ones."""
    places = list(range(0, len(names), -(-len(names) // MOST_TICKS) or 1))
    texts = labels([names[place] for place in places], length)
    return axis(title, tickvals=places, ticktext=texts, showgrid=False, **CROWDED)


def figure(traces: list[Any], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    return {
        "data": traces,
        "layout": {
            "xaxis": x,
            "yaxis": y,
            "colorway": COLOURS,
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
            "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
            "showlegend": sum(trace.get("showlegend", True) for trace in traces) > 1,
            "legend": LEGEND,
            **layout,
        },
    }


def rows_of(count: int, pixels: int = ROW_PIXELS) -> dict[str, Any]:
    """Layout that asks the page for the height that this many names need."""
    return {"meta": {"least_pixels": max(4, min(count, MOST_TICKS)) * pixels}}


def readably(drawn: Figure, names: Sequence[Any]) -> Figure:
    """A figure with names along the bottom, turned so that they run down the side if crowded."""
    longest = max((len(str(name)) for name in names), default=0)
    if len(names) <= MOST_TICKS_ACROSS and longest <= LONGEST_TICK:
        return drawn
    layout = dict(drawn["layout"])
    side = layout["xaxis"] | {"range": [len(names) - 0.5, -0.5], "showgrid": True}
    layout |= {"xaxis": layout["yaxis"] | {"nticks": 4}, "yaxis": side}
    if backdrop := layout.pop("yaxis2", None):
        layout["xaxis2"] = backdrop | {"overlaying": "x"}
    height = rows_of(max(len(names), MOST_TICKS_ACROSS))
    return {"data": list(map(_turned, drawn["data"])), "layout": layout | height}


def _turned(trace: dict[str, Any]) -> dict[str, Any]:
    turned = trace | {"x": trace["y"], "y": trace["x"], "orientation": "h"}
    turned["hoverinfo"] = trace["hoverinfo"].replace("+y", "+x")
    if turned.pop("yaxis", None):
        turned["xaxis"] = "x2"
    if trace["marker"].get("symbol") == "line-ew":
        turned["marker"] = trace["marker"] | {"symbol": "line-ns"}
    return turned


def _line(x: Any, y: Any, name: str, colour: int = 0, **more: Any) -> dict[str, Any]:
    line = {"color": COLOURS[colour % len(COLOURS)], "width": 2}
    trace = {"type": "scatter", "mode": "lines", "x": x, "y": y, "name": label(name), "line": line}
    return trace | {"hoverlabel": {"namelength": -1}} | more


def _guide(x: Sequence[float], y: Sequence[float]) -> dict[str, Any]:
    dotted = {"color": MUTED, "width": 1, "dash": "dot"}
    return _line(x, y, "", line=dotted, showlegend=False, hoverinfo="skip")


def _backdrop(x: Any, weights: Sequence[float]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Low bars that show where the rows are, and their hidden axis."""
    bars = {"type": "bar", "x": x, "y": weights, "yaxis": "y2", "marker": {"color": FAINT}}
    hidden = SHARE_OF_ROWS | {"range": [0, 4 * (max(weights, default=0) or 1)]}
    return bars | {"showlegend": False, "hoverinfo": "skip"}, hidden


def thinned(length: int, count: int) -> list[int]:
    """At most `count` evenly spread positions, with the first and the last."""
    if length <= count:
        return list(range(length))
    return [step * (length - 1) // (count - 1) for step in range(count)]


def history_figure(histories: Sequence[History], measure: str = "mse") -> Figure:
    traces = []
    for colour, history in enumerate(histories):
        if values := getattr(history, measure):
            rounds = thinned(len(values), MOST_POINTS)
            traces.append(_line(rounds, [values[i] for i in rounds], history.rows, colour))
    y = axis("MSE" if measure == "mse" else "loss")
    return figure(traces, axis("round", hoverformat="d"), y, showlegend=True, hovermode="x")


def roc_figure(roc: Columns) -> Figure:
    traces = [_guide([0, 1], [0, 1]), _line(roc["false_positive_rate"], roc["recall"], "ROC")]
    return figure(traces, axis("false positive rate", **SHARE), axis("recall", **SHARE))


def precision_recall_figure(curve: Columns) -> Figure:
    base = curve["precision"][-1]
    traces = [_guide([0, 1], [base, base]), _line(curve["recall"], curve["precision"], "precision")]
    return figure(traces, axis("recall", **SHARE), axis("precision", range=[0, 1.03], **SHARE))


def thresholds_figure(table: Columns) -> Figure:
    names = {"precision": "precision", "recall": "recall", "f1": "F1"}
    traces = [_line(table["threshold"], table[k], names[k], i) for i, k in enumerate(names)]
    return figure(traces, axis("threshold"), axis("", **SHARE), hovermode="x")


def gains_figure(gains: Columns) -> Figure:
    traces = [_guide([0, 1], [0, 1]), _line([0, *gains["share"]], [0, *gains["gain"]], "gain")]
    x = axis("rows taken, highest scores first", **SHARE)
    return figure(traces, x, axis("positives caught", **SHARE))


def lift_figure(gains: Columns) -> Figure:
    lift = _line(gains["share"], gains["cumulative_lift"], "lift", mode="lines+markers")
    x = axis("rows taken, highest scores first", **SHARE)
    return figure([_guide([0, 1], [1, 1]), lift], x, axis("cumulative lift", rangemode="tozero"))


def calibration_figure(table: Columns, x: str, y: str) -> Figure:
    known = [value for value in table["expected"] + table["actual"] if value is not None]
    ends = [min(known, default=0), max(known, default=1)]
    points = _line(table["expected"], table["actual"], "group", mode="lines+markers")
    return figure([_guide(ends, ends), points], axis(x), axis(y))


def lorenz_figure(table: Columns) -> Figure:
    curves = [_line(table["share"], table[k], k, i) for i, k in enumerate(("model", "perfect"))]
    x = axis("weight, lowest predictions first", **SHARE)
    return figure([_guide([0, 1], [0, 1]), *curves], x, axis("share of the target", **SHARE))


def ndcg_figure(table: Columns) -> Figure:
    line = _line(table["at"], table["ndcg"], "NDCG", mode="lines+markers")
    return figure(
        [line], axis("first rows of a query", type="log", tickvals=table["at"]), axis("NDCG")
    )


def survival_figure(table: Columns) -> Figure:
    traces = []
    for colour, group in enumerate(dict.fromkeys(table["group"])):
        rows = [row[1:] for row in zip(*table.values(), strict=True) if row[0] == group]
        time, predicted, observed = map(list, zip(*rows, strict=True))
        dots = {"mode": "markers", "marker": {"size": 4, "color": COLOURS[colour]}}
        traces.append(_line(time, predicted, f"group {group}", colour))
        traces.append(_line(time, observed, "Kaplan-Meier", colour, showlegend=False) | dots)
    return figure(traces, axis("time"), axis("without the event", range=[0, 1.03], **SHARE))


def residuals_figure(table: Columns) -> Figure:
    bars = {"type": "bar", "x": table["residual"], "y": table["share"], "name": "rows"}
    return figure([bars], axis("actual - predicted"), axis("rows", **SHARE), bargap=0.08)


def residual_sample_figure(table: Columns) -> Figure:
    marker = {"size": 4, "opacity": 0.5, "color": COLOURS[0]}
    points = _line(table["predicted"], table["residual"], "row", mode="markers", marker=marker)
    y = axis("actual - predicted", zeroline=True, zerolinecolor=MUTED)
    return figure([points], axis("predicted"), y)


def actual_expected_figure(table: Columns) -> Figure:
    places = list(range(len(table["group"])))
    bars, bar_axis = _backdrop(places, table["weight"])
    hover: dict[str, Any] = {
        "text": labels(table["group"], 80),
        "hoverinfo": "text+y+name",
    }
    actual = _line(places, table["actual"], "actual", 1, mode="markers") | hover
    expected = _line(places, table["expected"], "expected", mode="markers") | hover
    actual["marker"] = {"size": 7, "color": COLOURS[1]}
    expected["marker"] = {"size": 14, "symbol": "line-ew", "line": expected["line"] | {"width": 3}}
    x = named_axis("", table["group"])
    return readably(figure([bars, expected, actual], x, axis(""), yaxis2=bar_axis), table["group"])


def _grid_axis(curve: Curve, which: int) -> tuple[list[Any], dict[str, Any], bool]:
    """A grid's positions, their axis, and whether they lie on a scale."""
    grid, kind, name = curve.grids[which], curve.kinds[which], curve.columns[which]
    if kind in ("category", "boolean") or None in grid:
        return list(range(len(grid))), named_axis(name, grid), False
    if kind == "time":
        moments = [(MIDNIGHT + timedelta(seconds=each)).isoformat() for each in grid]
        return moments, axis(name, tickformat="%H:%M", hoverformat="%H:%M:%S"), True
    return grid, axis(name, **{"hoverformat": "", "nticks": 4} if kind == "datetime" else {}), True


def dependence_figure(
    curve: Curve, names_column: bool = True, predicted: str = "prediction"
) -> Figure:
    scale = "raw score" if curve.scale == "raw" else f"mean {predicted}"
    places, x, is_ordered = _grid_axis(curve, 0)
    if len(curve.columns) == 2:
        heights, y, _ = _grid_axis(curve, 1)
        name, values = next(iter(curve.series.items()))
        surface = {"type": "heatmap", "x": places, "y": heights, "z": values, "transpose": True}
        bar = {"thickness": 10, "outlinewidth": 0, "title": {"text": scale, "side": "right"}}
        style = {"colorscale": HEAT, "colorbar": bar, "name": label(name), "zhoverformat": ".4~g"}
        for each, name in zip((x, y), curve.columns, strict=True):
            each |= {"showgrid": False, "title": each["title"] | {"text": label(name, 30)}}
        return figure([surface | style], x, y, **rows_of(SURFACE_ROWS))
    named = zip(told_apart(list(curve.series), 32), curve.series.values(), strict=True)
    mode = "lines" if is_ordered and len(places) > 1 else "markers"
    lines = [
        _line(places, values, name, i, mode=mode, marker={"size": 8, "color": COLOURS[i]})
        for i, (name, values) in enumerate(named)
    ]
    rows, row_axis = _backdrop(places, curve.shares[0])
    if is_ordered:
        rug = {"symbol": "line-ns-open", "color": MUTED, "size": 12}
        rows |= {"type": "scatter", "mode": "markers", "y": [0] * len(places), "marker": rug}
    else:
        names = labels(curve.grids[0], 80)
        lines = [line | {"text": names, "hoverinfo": "text+y+name"} for line in lines]
    x["title"]["text"] = x["title"]["text"] if names_column else ""
    drawn = figure([rows, *lines], x, axis(scale), yaxis2=row_axis)
    return drawn if is_ordered else readably(drawn, curve.grids[0])


def interactions_figure(pairs: Columns) -> Figure:
    both = zip(pairs["first"], pairs["second"], strict=True)
    columns = list(dict.fromkeys(pairs["first"] + pairs["second"]))
    short = dict(zip(columns, told_apart(columns, 20), strict=True))
    names = [f"{short[a]} \N{MULTIPLICATION SIGN} {short[b]}" for a, b in both]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": pairs["strength"],
        "y": list(range(len(names))),
        "customdata": pairs["h"],
        "hovertemplate": "strength %{x:.3g}, Friedman's H %{customdata:.2f}<extra></extra>",
    }
    y = named_axis("", names, 43) | {"autorange": "reversed"}
    return figure([bars], axis("non-additive part, in raw score"), y, bargap=0.35)


def differences_figure(differences: Columns, best: str, metric: str) -> Figure:
    rows = [row for row in zip(*differences.values(), strict=True) if row[1] == best]
    names, _, gaps, lowers, uppers, _ = map(list, zip(*rows, strict=True))
    reaches = [
        [None if end is None else abs(end - gap) for end, gap in zip(ends, gaps, strict=True)]
        for ends in (lowers, uppers)
    ]
    whiskers = {"type": "data", "arrayminus": reaches[0], "array": reaches[1]}
    places = list(range(len(names)))
    points = _line(gaps, places, "difference", mode="markers", error_x=whiskers)
    points |= {"marker": {"size": 9, "color": COLOURS[0]}, "hoverinfo": "x"}
    ends = [len(names) - 0.5, -0.5]
    x = axis(f"{metric} minus that of {shortened(best, 24)}")
    y = named_axis("", names, 30) | {"range": ends}
    return figure([_guide([0, 0], ends), points], x, y, **rows_of(len(names), 22))


def shares_figure(bins: Columns, before: str) -> Figure:
    shared = {"type": "bar", "x": list(range(len(bins["bin"]))), "hoverinfo": "text+y+name"}
    shared["hovertext"] = labels(bins["bin"], 80)
    traces = [
        shared | {"y": bins[key], "name": name, "marker": {"color": colour}}
        for key, name, colour in (("before", before, MUTED), ("now", "new", COLOURS[0]))
    ]
    return readably(figure(traces, named_axis("", bins["bin"]), axis("rows", **SHARE)), bins["bin"])
