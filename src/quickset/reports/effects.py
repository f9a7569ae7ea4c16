"""Partial dependence, interactions and reasons for a report, on as many rows as stay cheap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.data.frames.spelling import are_times_of_day
from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode, take_rows
from quickset.data.targets import Targets
from quickset.explain.columns import sample_rows
from quickset.explain.dependence import (
    Dependence,
    Interactions,
    interaction_strength,
    partial_dependence,
)
from quickset.explain.reasons import reasons
from quickset.model.model import Model
from quickset.reports.breakdown import MISSING, missing_label, shows_times
from quickset.reports.evaluation import Evaluation, offsets_of
from quickset.reports.results import Columns, Curve, columns_of, plain

CURVES, CURVE_POINTS, SURFACE_POINTS = 6, 24, 12
PAIRED_COLUMNS, SHOWN_PAIRS = 10, 10
MOST_PAIRED_OUTPUTS = 50  # each takes a pass of its own
MOST_SERIES, SHOWN_REASONS = 5, 15
FEWEST_ROWS, MOST_ROWS = 64, 256
ROWS_TIMES_NODES = 10_000_000
NODES_PER_OUTPUT = 200  # that cost about as much as an output's link and mean
MOST_NODES = 3_000_000


def is_affordable(model: Model) -> bool:
    return model.forest.value.size <= MOST_NODES


def effects_of(model: Model, evaluation: Evaluation, columns: Sequence[str]) -> dict[str, Any]:
    """By field of `Results`: curves of the first columns and the strongest pair, and the rest."""
    work = model.forest.value.size + NODES_PER_OUTPUT * model.n_outputs
    count = int(np.clip(ROWS_TIMES_NODES // work, FEWEST_ROWS, MOST_ROWS))
    rows, weight = sample_rows(len(evaluation.targets), evaluation.targets.weight, count)
    sample = encode(model.schema, take_rows(evaluation.table, rows))
    pairs = Interactions([], np.zeros(0), np.zeros(0))
    if model.n_outputs <= MOST_PAIRED_OUTPUTS:
        pairs = interaction_strength(model, sample, columns[:PAIRED_COLUMNS], sample_weight=weight)
    wanted: list[Any] = [([name], CURVE_POINTS) for name in columns[:CURVES]]
    wanted += [(pair, SURFACE_POINTS) for pair in pairs.pairs[:1]]
    options: dict[str, Any] = {"scale": "response", "sample_weight": weight}
    curves = [
        curve_of(partial_dependence(model, sample, names, n_points=n, **options), labels_of(model))
        for names, n in wanted
    ]
    suffix = "" if len(rows) == len(evaluation.targets) else f" (a sample of {len(rows):,})"
    return {
        "dependence": [as_the_columns_read(model, curve) for curve in curves],
        "interactions": pairs_of(pairs, SHOWN_PAIRS),
        "reasons": _reason_rates(model, sample, evaluation.targets.take(rows), weight),
        "effect_rows": evaluation.name + suffix,
    }


def as_the_columns_read(model: Model, curve: Curve) -> Curve:
    """With times of day as a kind of their own, and a name for the levels too rare to keep."""
    grids, kinds = [], []
    for name, kind, grid in zip(curve.columns, curve.kinds, curve.grids, strict=True):
        label = missing_label(model.schema.columns[model.schema.position(name, "columns")], False)
        grids.append([label if x is None and label != MISSING else x for x in grid])
        is_time = shows_times(model, name) and are_times_of_day(np.array(grid, float))
        kinds.append("time" if is_time else kind)
    return replace(curve, grids=grids, kinds=kinds)


def _reason_rates(model: Model, sample: Matrix, targets: Targets, weight: np.ndarray) -> Columns:
    """How often each column is a row's first reason, and one of its first four."""
    if model.n_outputs > MOST_PAIRED_OUTPUTS or model.target_names:
        return {}
    given = reasons(model, sample, 4, **offsets_of(targets)).columns
    rates = {name: weight[(given == name).any(axis=1)].sum() for name in set(given.flat) - {None}}
    first = {name: weight[given[:, 0] == name].sum() for name in rates}
    names = sorted(rates, key=lambda name: (-first[name], -rates[name], name))[:SHOWN_REASONS]
    shares = columns_of(first=[first[n] for n in names], top_four=[rates[n] for n in names])
    return {"column": names} | shares


def outputs_of(model: Model) -> list[str]:
    """The name of each raw score, where it has one."""
    return model.objective.output_labels


def labels_of(model: Model) -> list[str]:
    """Likewise of each predicted number, but for the first of two classes."""
    return model.objective.prediction_labels[-1 if model.n_outputs == 1 else 0 :]


def curve_of(dependence: Dependence, outputs: Sequence[str] = ()) -> Curve:
    """Of many outputs, those that move most; a surface shows only one."""
    n_axes = len(dependence.columns)
    values = dependence.values.reshape(*dependence.values.shape[:n_axes], -1)
    width = values.shape[-1]
    if len(outputs) != width:
        outputs = ["prediction"] if width == 1 else [f"output {i}" for i in range(width)]
    ranges = np.ptp(values.reshape(-1, width), axis=0)
    shown = np.sort(np.argsort(-ranges, kind="stable")[: MOST_SERIES if n_axes == 1 else 1])
    return Curve(
        columns=list(dependence.columns),
        kinds=list(dependence.kinds),
        grids=[_grid(grid) for grid in dependence.grids],
        shares=[plain(shares) for shares in dependence.shares],
        series={outputs[output]: plain(values[..., output]) for output in shown},
        scale=dependence.scale,
    )


def _grid(values: np.ndarray) -> list[Any]:
    if values.dtype.kind == "M":
        return [None if text == "NaT" else text for text in np.datetime_as_string(values).tolist()]
    return plain(values)


def pairs_of(interactions: Interactions, count: int) -> Columns:
    pairs = interactions.pairs[:count]
    names = {"first": [pair[0] for pair in pairs], "second": [pair[1] for pair in pairs]}
    return names | columns_of(strength=interactions.strength[:count], h=interactions.h[:count])
