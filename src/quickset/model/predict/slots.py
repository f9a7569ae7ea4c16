"""The features that a forest tests, numbered densely, so that the others cost nothing."""

from collections.abc import Callable

import numpy as np

from quickset.model.derived import TextScore
from quickset.model.derived.formulas import Formulas, derive, formula_tables
from quickset.model.derived.sources import renumbered
from quickset.model.forest import LEAF
from quickset.model.model import Model
from quickset.model.predict.request import ScoreRequest
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct


class Slots(Struct):
    """Number columns come first, then derived features and those they need, then categories."""

    feature: Int64s
    column: Int64s  # an input column behind each slot
    slot_of_feature: Int32s  # -1 where unused, and in one more item that stands for LEAF
    first_derived: int
    first_category: int
    reads_text: int  # which kernels cannot do
    formulas: Formulas
    derive: Callable[[Formulas, ScoreRequest, int, int, Float64s, int], None] | None


def slots_of(model: Model) -> Slots:
    n_columns, is_needed = len(model.schema), model.needed_features()
    is_used = np.zeros(len(model.is_category) + 1, bool)
    is_used[model.forest.feature] = True
    is_used = is_used[:LEAF]
    is_used[n_columns:], is_needed[:n_columns] = is_needed[n_columns:], True
    ordered = np.flatnonzero(is_used & ~model.is_category)
    feature = np.append(ordered, np.flatnonzero(is_used & model.is_category))
    slot_of_feature = np.full(len(is_used) + 1, -1, np.int32)
    slot_of_feature[feature] = np.arange(len(feature))
    derived = renumbered(model.derived, is_needed)
    return Slots(
        feature=feature,
        column=model.sources.first_column[feature].astype(np.int64),
        slot_of_feature=slot_of_feature,
        first_derived=len(ordered) - len(derived),
        first_category=len(ordered),
        reads_text=any(isinstance(each, TextScore) for each in derived),
        formulas=Formulas(n_columns=n_columns, **formula_tables(derived)),
        derive=derive if derived else None,
    )
