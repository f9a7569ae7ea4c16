"""The features that a forest tests, numbered densely, so that the others cost nothing."""

import numpy as np

from quickset.model.forest import LEAF, starts_of
from quickset.model.model import Model
from quickset.runtime.jit.intrinsics import optimization_barrier
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Float64s, Int32s, Int64s, Struct


class Slots(Struct):
    """Number columns come first, then encodings, then categories."""

    feature: Int64s
    column: Int64s  # the input column behind each slot
    slot_of_feature: Int32s  # -1 where unused, and in one more item that stands for LEAF
    first_encoding: int
    first_category: int
    encoding_starts: Int64s  # each slot's part of encoding_values
    encoding_values: Float64s


def slots_of(model: Model) -> Slots:
    n_columns = len(model.schema)
    is_used = np.zeros(len(model.is_category) + 1, bool)
    is_used[model.forest.feature] = True
    is_used = is_used[:LEAF]
    ordered = np.flatnonzero(is_used & ~model.is_category)
    feature = np.append(ordered, np.flatnonzero(is_used & model.is_category))
    slot_of_feature = np.full(len(is_used) + 1, -1, np.int32)
    slot_of_feature[feature] = np.arange(len(feature))
    first_encoding = np.searchsorted(ordered, n_columns)
    tables = [model.encodings[f - n_columns].values for f in ordered[first_encoding:]]
    return Slots(
        feature=feature,
        column=model.column_of_feature[feature].astype(np.int64),
        slot_of_feature=slot_of_feature,
        first_encoding=first_encoding,
        first_category=len(ordered),
        encoding_starts=starts_of([0] * first_encoding + [len(table) for table in tables]),
        encoding_values=np.concatenate([np.empty(0), *tables]),
    )


@inline
def look_up_encoding(slots: Slots, slot: int, codes: Float64s) -> None:
    """Replace each level's code, or NaN, by its value."""
    values = slots.encoding_values[slots.encoding_starts[slot] : slots.encoding_starts[slot + 1]]
    last = np.float64(len(values) - 1)
    for row in range(len(codes)):
        optimization_barrier()
        code = abs(codes[row])  # so that no input can lead outside the table
        codes[row] = values[int(code if code < last else last)]
