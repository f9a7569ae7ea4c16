"""Reasons: the columns that push a row's score furthest towards one class or direction.

They are its largest SHAP values in that direction. A column that pushed the other way is never
a reason, so a row may have fewer than were asked for. The Java export follows the same rules.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.schema.encoding import encode
from quickset.data.targets import codes_of
from quickset.explain.columns import narrowed, require_count
from quickset.explain.shap import explain_in_runs, result_array
from quickset.model.model import Model
from quickset.model.prediction import label_codes, predictions, raw_scores
from quickset.objectives.links import IDENTITY
from quickset.runtime.errors import DataError, ParameterError, listing

DIRECTIONS = ("lower", "higher")
PREDICTED = "predicted"
RESOLUTION = 2.0**-36  # of the largest leaf: well above rounding error, and below any real effect


@dataclass(frozen=True)
class Reasons:
    """Each row's reasons, the strongest first. None and NaN fill the places of a row with few."""

    columns: np.ndarray  # object (rows, count): names
    contributions: np.ndarray  # float64 (rows, count): how far each pushes; always positive
    towards: np.ndarray  # (rows): the class that they favour, or "higher" or "lower"
    scale: str  # of the contributions


def reasons(
    model: Model,
    X: Any,
    count: int = 4,
    *,
    towards: Any = None,
    n_iterations: int | None = None,
    offset: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
) -> Reasons:
    """By default towards the second of two classes, the predicted one of more, or "higher"."""
    require_count(count, "count")
    objective, wanted = model.objective, goal_of(model, towards)
    matrix, used = encode(model.schema, X), narrowed(model)[1]
    goals = np.full(len(matrix), wanted or 0)
    outputs = np.full(len(matrix), objective.main_output)
    if wanted is None or model.n_outputs > 1:
        options = {"n_iterations": n_iterations, "offset": offset, "exposure": exposure}
        raw = raw_scores(model, matrix, n_jobs=n_jobs, **options)
        predicted = predictions(model, raw)
        goals = label_codes(model, predicted) if wanted is None else goals
        if objective.link.sorts:
            outputs = np.argsort(raw, axis=1, kind="stable")[:, model.n_outputs // 2]
    signs = 2.0 * goals - 1
    if objective.outputs_compete or model.target_names:
        outputs, signs = goals, np.ones(len(goals))
    names = np.array([model.schema.names[index] for index in used], object)
    sizes = result_array(len(matrix), min(count, len(model.schema))) + np.nan
    columns, unit = np.full(sizes.shape, None, object), smallest_push(model)

    def keep(rows: slice, credits: np.ndarray, _: np.ndarray) -> None:
        pushes = credits[np.arange(len(credits)), :, outputs[rows]] * signs[rows, None]
        ranks = np.rint(pushes / unit)
        if objective.outputs_compete:
            ranks[~_raises_probability(pushes, credits, predicted[rows], unit)] = 0
        order = np.argsort(-ranks, axis=1, kind="stable")[:, :count]
        counts = np.take_along_axis(ranks, order, axis=1) > 0
        places = rows, slice(order.shape[1])
        columns[places] = np.where(counts, names[order], None)  # type: ignore[call-overload]
        sizes[places] = np.where(counts, np.take_along_axis(pushes, order, axis=1), np.nan)

    explain_in_runs(model, matrix, n_iterations, n_jobs, keep)
    return Reasons(columns, sizes, _goals(model)[goals], scale_of(model))


def scale_of(model: Model) -> str:
    link = model.objective.link
    return "prediction" if link.scale == IDENTITY.scale else link.scale


def smallest_push(model: Model) -> float:
    """Pushes are ranked in these units, so that rounding neither makes a reason nor ends a tie."""
    values = model.forest.value
    return float(max(values.max(initial=0), -values.min(initial=0)) or 1) * RESOLUTION


def goal_of(model: Model, towards: Any) -> int | None:
    """A position among the classes, targets or DIRECTIONS; None for each row's predicted class."""
    if towards is None and not model.target_names:
        return None if model.objective.outputs_compete else 1
    has_classes = explains_classes(model)
    try:
        if (goal := int(codes_of(_goals(model), [towards], "towards")[0])) >= 0:
            return goal
    except DataError:
        if has_classes and towards == PREDICTED:
            return None
    choices = listing(_goals(model)) + f", or {PREDICTED!r}" * has_classes
    raise ParameterError(f"towards must be one of {choices}, not {towards!r}.", "towards")


def explains_classes(model: Model) -> bool:
    """Ordered classes have one score, which only goes higher or lower."""
    return model.objective.classes is not None and not model.objective.link.has_shape_outputs


def _goals(model: Model) -> np.ndarray:
    if explains_classes(model):
        return np.asarray(model.objective.classes)
    return np.array(model.target_names or DIRECTIONS, object)


def _raises_probability(
    pushes: np.ndarray, credits: np.ndarray, probabilities: np.ndarray, unit: float
) -> np.ndarray:
    """Whether the class would be less likely without a column's part in every class's score.

    A column can raise one class's score and a rival's still more.
    """
    leads = np.rint((pushes[..., None] - credits) / unit) * unit
    with np.errstate(over="ignore", invalid="ignore"):
        return (np.expm1(leads) * probabilities[:, None]).sum(axis=2) > 0
