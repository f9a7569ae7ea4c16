"""Derived features as ONNX operators, which round as `model.derived.formulas` does."""

from typing import Any

import numpy as np

from quickset.interop.exporters.onnx_graph import Graph
from quickset.model.derived import (
    END_SECOND,
    FIRST_SECOND,
    Arithmetic,
    Calendar,
    Lookup,
    Projection,
)
from quickset.model.derived.formulas import DAY_SECONDS
from quickset.model.model import Model
from quickset.runtime.errors import ModelError

_OPERATORS = {"-": "Sub", "*": "Mul", "/": "Div"}


def with_derived(graph: Graph, model: Model, columns: str) -> str:
    """From (rows, columns) to (rows, features). A missing level has a code past all others."""
    n_columns, derived = len(model.schema), list[str]()
    for each in model.derived:
        inputs = [
            graph("Gather", columns, index, axis=1)
            if index < n_columns
            else derived[index - n_columns]
            for index in each.inputs
        ]
        match each:
            case Lookup():
                value = _looked_up(graph, each, inputs)
            case Projection():
                value = _projected(graph, each, inputs)
            case Calendar():
                value = _calendar_part(graph, each, inputs[0])
            case Arithmetic():
                value = graph(_OPERATORS[each.operator], *inputs)
                if each.operator == "/":
                    value = graph("Where", graph("Equal", inputs[1], 0.0), np.nan, value)
            case _:
                raise ModelError(
                    f"ONNX cannot score the text in column {model.schema.names[each.inputs[0]]!r}. "
                    "Export Java or C, or train without that column."
                )
        derived.append(value)
    return graph("Concat", columns, graph.side_by_side(derived), axis=1) if derived else columns


def _is_within(graph: Graph, values: str, low: float, end: float) -> str:
    return graph("And", graph("GreaterOrEqual", values, low), graph("Less", values, end))


def _looked_up(graph: Graph, lookup: Lookup, inputs: list[str]) -> str:
    key: Any = 0
    for x, low, size in zip(inputs, lookup.lows, lookup.sizes, strict=True):
        code = graph("Sub", x, float(low))
        is_whole = graph("Equal", graph("Floor", code), code)
        is_known = graph("And", _is_within(graph, code, 0.0, float(size)), is_whole)
        code = graph.cast(graph("Where", is_known, code, float(size)), np.int64)
        key = graph("Add", graph("Mul", key, int(size) + 1), code)
    if n_keys := len(lookup.keys):
        keys = graph("Identity", lookup.keys.astype(np.int64))
        at = graph.last_not_above(keys, n_keys, key)
        key = graph("Where", graph("Equal", graph("Gather", keys, at), key), at, n_keys)
    return graph("Gather", lookup.values, key)


def _projected(graph: Graph, projection: Projection, inputs: list[str]) -> str:
    total: Any = 0.0
    for x, (weight, centre, low, high) in zip(inputs, projection.terms, strict=True):
        term = graph("Mul", weight, graph("Sub", graph("Clip", x, low, high), centre))
        total = graph("Add", total, graph("Where", graph("Equal", x, x), term, 0.0))
    return total


def _calendar_part(graph: Graph, calendar: Calendar, x: str) -> str:
    def divided(number: str, divisor: int) -> tuple[str, str]:
        quotient = graph("Div", number, divisor)
        return quotient, graph("Sub", number, graph("Mul", quotient, divisor))

    def line(number: str, factor: int, constant: int) -> str:
        return graph("Add", graph("Mul", number, factor), constant)

    seconds = graph("Add", x, float(calendar.origin))
    is_date = _is_within(graph, seconds, float(FIRST_SECOND), float(END_SECOND))
    whole = graph.cast(graph("Floor", graph("Where", is_date, seconds, 0.0)), np.int64)
    days, part = divided(graph("Sub", whole, FIRST_SECOND), DAY_SECONDS)
    if calendar.part == "weekday":
        part = divided(days, 7)[1]
    elif calendar.part != "hour":
        century, quarters = divided(line(days, 4, 4 * 306 + 3), 146_097)
        year, quarters = divided(graph("BitwiseOr", quarters, 3), 1461)
        since_march = graph("Div", quarters, 4)
        month, fifths = divided(line(since_march, 5, 2), 153)
        if calendar.part == "day":
            part = graph("Add", graph("Div", fifths, 5), 1)
        elif calendar.part == "month":
            part = graph("Gather", (np.arange(12) + 2) % 12 + 1, month)
        else:
            cycle = divided(graph("Where", graph("Equal", year, 0), century, year), 4)[1]
            shift = graph("Gather", np.array([61, 60, 60, 60]), cycle)
            part = graph("Add", since_march, graph("Where", graph("Less", month, 10), shift, -305))
    value = graph.cast(part, np.float64)
    if calendar.part == "hour":
        value = graph("Div", value, 3600.0)
    return graph("Where", is_date, value, np.nan)
