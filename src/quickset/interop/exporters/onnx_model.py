"""A model as an ONNX graph, from raw named columns to predictions and labels."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from quickset.interop.exporters import rules
from quickset.interop.exporters.onnx_graph import Graph
from quickset.interop.exporters.onnx_inputs import (
    MATRIX_INPUT,
    add_features,
    takes_matrix,
    without_sentinels,
)
from quickset.interop.exporters.onnx_trees import add_trees, leaves_of
from quickset.model.model import Calibration, Model
from quickset.model.validation import validate
from quickset.objectives.links import LinkName
from quickset.objectives.objective import Objective
from quickset.runtime.errors import ModelError


def onnx_model(model: Model, *, leaves: bool = False) -> Any:
    """A ModelProto. `leaves` adds an output of that name, at the cost of a second walk."""
    validate(model)
    model = model.pruned()
    objective = model.objective
    offsets = rules.offset_columns(model)
    if offsets.either:  # an input cannot be optional, and an offset can stand for both
        offsets = rules.OffsetColumns(offsets.offset)
    names = [MATRIX_INPUT] if takes_matrix(model) else model.schema.names
    names = [*names, *(name for name in (offsets.offset, offsets.exposure) if name is not None)]
    _check_texts(model, names)

    graph = Graph(names)
    features, unseen = add_features(graph, model)
    scores = add_trees(graph, model, features, _starting_scores(graph, model, offsets))
    if model.calibration is not None:
        scores = _calibrated(graph, model.calibration, scores)
    _add_predictions(graph, model, _LINKS[objective.link.name](graph, objective, scores))
    if unseen:
        graph.output("unseen", graph.side_by_side(list(unseen.values())), bool, [len(unseen)])
    if leaves:
        graph.output("leaves", leaves_of(graph, model, features), np.int64, [model.forest.n_trees])
    described = {"classes": objective.class_names, "unseen_columns": list(unseen)}
    if objective.prediction_labels and not objective.class_names:
        described["predictions"] = objective.prediction_labels
    for key, texts in described.items():
        graph.model.metadata_props.add(key=key, value=json.dumps(texts))
    return graph.model


def _check_texts(model: Model, input_names: list[str]) -> None:
    if "" in input_names:
        raise ModelError("ONNX cannot hold a column whose name is empty. Export Java or C.")
    texts = {"the column name": input_names, "the class": model.objective.class_names}
    for column in model.schema.columns:
        texts[f"column {column.name!r}, with the level"] = list(column.levels)
    for subject, each in texts.items():
        for text in each:
            try:
                text.encode()
            except UnicodeEncodeError:
                raise ModelError(
                    f"ONNX cannot hold {subject} {text!r}, which is not valid Unicode. "
                    "Export Java or C."
                ) from None


def _starting_scores(graph: Graph, model: Model, offsets: rules.OffsetColumns) -> str:
    total: Any = np.zeros(1)
    if offsets.offset is not None:
        total = _role_input(graph, model, offsets.offset)
    if offsets.exposure is not None:
        total = graph("Add", total, graph("Log", _role_input(graph, model, offsets.exposure)))
    total = graph("Unsqueeze", total, [1])
    if model.objective.link.has_shape_outputs:
        total = graph("Pad", total, [0, 0, 0, model.n_outputs - 1])
    return graph("Add", model.bias, total)


def _role_input(graph: Graph, model: Model, name: str) -> str:
    """An offset or exposure, which may be a predictor as well."""
    sentinels = [model.schema.spelling.sentinels]
    if all(each.name != name for each in graph.model.graph.input):
        return without_sentinels(graph, graph.input(name, np.float64), sentinels)
    column = next((each for each in model.schema.columns if each.name == name), None)
    if takes_matrix(model) or (column and (column.kind != "number" or column.origin)):
        raise ModelError(f"ONNX cannot take column {name!r} as both an offset and a predictor.")
    return without_sentinels(graph, name, sentinels)


def _calibrated(graph: Graph, calibration: Calibration, scores: str) -> str:
    """numpy.interp."""
    knots, values = calibration.scores, calibration.calibrated
    scores = graph("Where", graph("Less", scores, knots[0]), knots[0], scores)
    scores = graph("Where", graph("Greater", scores, knots[-1]), knots[-1], scores)
    table = graph("Identity", knots)
    at = graph.last_not_above(table, len(knots), scores)
    slopes = np.append(np.diff(values) / np.diff(knots), 0.0)
    rise = graph(
        "Mul", graph("Gather", slopes, at), graph("Sub", scores, graph("Gather", table, at))
    )
    return graph("Add", rise, graph("Gather", values, at))


def _logistic(graph: Graph, objective: Objective, scores: str) -> str:
    signs = np.array([1.0, -1.0][-objective.link.values_per_output :])  # of 1 - p, and of p
    return graph("Reciprocal", graph("Add", graph("Exp", graph("Mul", scores, signs)), 1.0))


def _shape_exponentials(graph: Graph, objective: Objective, scores: str) -> str:
    shapes = graph("Exp", graph("Slice", scores, [1], [objective.n_outputs], [1]))
    return graph("Concat", graph("Slice", scores, [0], [1], [1]), shapes, axis=1)


def _ordered_probabilities(graph: Graph, objective: Objective, scores: str) -> str:
    def logistic(odds: str) -> str:
        return graph("Reciprocal", graph("Add", graph("Exp", graph("Neg", odds)), 1.0))

    def padded(values: str, before: int, after: int) -> str:
        return graph("Pad", values, [0, before, 0, after], 1.0)

    gaps = graph("Exp", graph("Slice", scores, [1], [objective.n_outputs], [1]))
    steps = graph("Concat", graph("Slice", scores, [0], [1], [1]), graph("Neg", gaps), axis=1)
    odds = graph("CumSum", steps, 1)
    reaches, stays = padded(logistic(odds), 1, 0), padded(logistic(graph("Neg", odds)), 0, 1)
    within = padded(graph("Sub", 1.0, graph("Exp", graph("Neg", gaps))), 1, 1)
    return graph("Mul", graph("Mul", reaches, stays), within)


_LINKS: dict[LinkName, Callable[[Graph, Objective, str], str]] = {
    "identity": lambda graph, objective, scores: scores,
    "log": lambda graph, objective, scores: graph("Exp", scores),
    "logit": _logistic,
    "mean_and_shape": _shape_exponentials,
    "log_mean_and_shape": lambda graph, objective, scores: graph("Exp", scores),
    "ordinal": _ordered_probabilities,
    "softmax": lambda graph, objective, scores: graph("Softmax", scores, axis=1),
    "sorted": lambda graph, objective, scores: graph(
        "TopK", scores, [objective.n_outputs], axis=1, largest=0
    ),
}


def _add_predictions(graph: Graph, model: Model, predictions: str) -> None:
    width = model.objective.n_predictions
    if model.objective.class_names:
        graph.output("probabilities", predictions, np.float64, [width])
        _add_label(graph, model, predictions)
    elif width == 1:
        graph.output("prediction", graph("Squeeze", predictions, [1]), np.float64)
    else:
        graph.output("prediction", predictions, np.float64, [width])


def _add_label(graph: Graph, model: Model, predictions: str) -> None:
    labels = np.asarray(model.classes)
    if len(labels) == 2:
        second = graph("Gather", predictions, 1, axis=1)
        is_second = graph("GreaterOrEqual", second, rules.decision_threshold(model))
        codes = graph.cast(is_second, np.int64)
    else:
        weights = 1.0 if model.label_weights is None else model.label_weights
        codes = graph("ArgMax", graph("Mul", predictions, weights), axis=1, keepdims=0)
    if labels.dtype.kind not in "biuf":
        labels = np.array(model.objective.class_names, object)
    graph.output("label", graph("Gather", labels, codes), labels.dtype)
