"""How much the trees use each input column."""

from dataclasses import dataclass

import numpy as np

from quickset.model.forest import LEAF
from quickset.model.model import Model
from quickset.runtime.errors import ParameterError, listing, suggestion

KINDS = ("weight", "total_cover", "cover", "total_gain", "gain")


@dataclass(frozen=True)
class ImportanceTable:
    """The columns from most to least important."""

    columns: list[str]
    raw: np.ndarray  # total gain, divided by the iterations and the classes
    scaled: np.ndarray  # over the largest
    percent: np.ndarray  # summing to 100


def importance(model: Model, kind: str = "total_gain") -> np.ndarray:
    """One unnormalised number for each input column.

    `weight` counts its splits, `total_cover` the training rows that reach them and `total_gain`
    their gains; `cover` and `gain` are the means over its splits.
    """
    if kind not in KINDS:
        raise ParameterError(
            f"kind must be one of {listing(KINDS)}, not {kind!r}.{suggestion(kind, KINDS)}", "kind"
        )
    forest = model.forest
    splits = np.flatnonzero(forest.feature != LEAF)
    columns = model.column_of_feature[forest.feature[splits]]
    counts = np.bincount(columns, minlength=len(model.schema)).astype(np.float64)
    if kind == "weight":
        return counts
    reaching = forest.rows if forest.rows.any() else forest.cover
    amounts = forest.gain if kind.endswith("gain") else reaching
    totals = np.bincount(columns, amounts[splits], len(counts)).astype(np.float64)
    return totals if kind.startswith("total") else totals / np.maximum(counts, 1)


def relative_importance(model: Model) -> np.ndarray:
    """Each column's share of the gain, or of the splits in a model without finite gains.

    The shares sum to 1, unless there is no split at all.
    """
    amounts = np.maximum(importance(model, "total_gain"), 0)
    if not 0 < amounts.sum() < np.inf:
        amounts = importance(model, "weight")
    return amounts / (amounts.sum() or 1)


def importance_table(model: Model) -> ImportanceTable:
    shares = relative_importance(model)
    order = np.argsort(-shares, kind="stable")
    n_classes = model.objective.n_predictions
    return ImportanceTable(
        columns=[model.schema.names[index] for index in order],
        raw=importance(model)[order] / max(1, model.forest.n_iterations * n_classes),
        scaled=shares[order] / (shares.max() or 1),
        percent=100 * shares[order],
    )
