"""How much each input column matters, by what the model itself records."""

from dataclasses import dataclass

import numpy as np

from quickset.model.model import Model
from quickset.runtime.errors import ParameterError, suggestion

KINDS = ("weight", "total_cover", "cover", "total_gain", "gain")
GAIN, HELD_OUT, PERMUTATION, SHAP = "gain", "held_out", "permutation", "shap"


@dataclass(frozen=True)
class ImportanceTable:
    """The columns from most to least important by `measure`, with H2O's three forms of the gain."""

    columns: list[str]
    raw: np.ndarray  # total gain, divided by the iterations and the classes
    scaled: np.ndarray  # over the largest
    percent: np.ndarray  # summing to 100
    measure: str
    value: np.ndarray  # of the measure
    share: np.ndarray


def importance(model: Model, kind: str = "total_gain") -> np.ndarray:
    """One unnormalised number for each input column.

    `weight` counts its splits, `total_cover` the training rows that reach them and `total_gain`
    their gains; `cover` and `gain` are the means over its splits. `held_out` is how far the
    loss on rows that the default fit held out rises without it.
    """
    if kind == HELD_OUT:
        if model.held_out_value is None:
            message = "Only a default fit records held-out value; 'permutation' suits any model."
            raise ParameterError(message, "kind")
        return model.held_out_value.copy()
    if kind not in KINDS:
        kinds = (*KINDS, HELD_OUT, PERMUTATION, SHAP)
        raise ParameterError(
            f"kind must be one of {', '.join(kinds)}, not {kind!r}.{suggestion(kind, kinds)}",
            "kind",
        )
    forest = model.forest
    counts = model.by_column(np.ones(len(forest.feature)))
    if kind == "weight":
        return counts
    reaching = forest.rows if forest.rows.any() else forest.cover
    amounts = split_gains(model) if kind.endswith("gain") else reaching
    totals = model.by_column(amounts)
    return totals if kind.startswith("total") else totals / np.where(counts > 0, counts, 1)


def split_gains(model: Model) -> np.ndarray:
    """Each node's. A target's own trees gain in its units, so they are weighed as in the loss."""
    forest = model.forest
    if not model.target_names or forest.leaf_width > 1:
        return forest.gain
    weights = np.square(model.objective.output_scales)[forest.tree_output]
    return forest.gain * np.repeat(weights, np.diff(forest.tree_starts))


def gain_shares(model: Model) -> np.ndarray:
    """Each column's share of the gain, or of the splits in a model without finite gains.

    The shares sum to 1, unless there is no split at all.
    """
    amounts = np.maximum(importance(model, "total_gain"), 0)
    if not 0 < amounts.sum() < np.inf:
        amounts = importance(model, "weight")
    return amounts / (amounts.sum() or 1)


def default_measure(model: Model) -> str:
    """Gain also rewards fitting noise, so it is used only for want of held-out value."""
    return GAIN if model.held_out_value is None else HELD_OUT


def relative_importance(model: Model) -> np.ndarray:
    """Each column's share of the default measure."""
    return gain_shares(model) if model.held_out_value is None else _shares(model.held_out_value)


def _shares(values: np.ndarray) -> np.ndarray:
    """A column that does harm has none."""
    amounts = np.maximum(values, 0)
    return amounts / (amounts.sum() or 1)


def importance_table(
    model: Model, measured: tuple[str, np.ndarray] | None = None
) -> ImportanceTable:
    """Ranked by the default measure, unless another is given with its values."""
    gains = gain_shares(model)
    measure, values = measured or (default_measure(model), model.held_out_value)
    values = gains if values is None else values
    order = np.lexsort((-gains, -values))
    n_classes = model.objective.n_predictions
    return ImportanceTable(
        columns=[model.schema.names[index] for index in order],
        raw=importance(model)[order] / max(1, model.forest.n_iterations * n_classes),
        scaled=gains[order] / (gains.max() or 1),
        percent=100 * gains[order],
        measure=measure,
        value=values[order],
        share=_shares(values)[order],
    )
