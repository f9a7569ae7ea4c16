"""Rows that are copies of others, as oversampling or a join that fanned out makes them.

A copy on the far side of a fold is predicted from memory, which flatters every held-out score.
But rows also repeat by nature where a table has few distinct patterns. New rows will repeat those
too, and keeping them apart would only hide whole patterns from the folds.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema import level_hashes
from quickset.runtime.hashing import Purpose, hashed
from quickset.training.rows.dataset import Dataset

VALUES_AT_ONCE = 2**16
SAMPLED_ROWS, SAMPLED_COLUMNS = 1000, 500
SPARSE_PATTERNS = 100  # with so many possible rows for each distinct one, none repeats by chance
FEW_PATTERNS = 0.1  # distinct rows, as a share of all
MANY_COPIES = 0.25  # of the rows, or of any one class's


@dataclass(frozen=True, eq=False)
class Copies:
    """For each training row of all workers, the place of the first row that it repeats."""

    originals: np.ndarray
    are_many: bool  # too many to be the chance repeats that new rows will also have

    def own(self, data: Dataset) -> np.ndarray:
        return self.originals[data.first_row : data.first_row + data.n_train]


def row_keys(rows: Matrix, precision: type = np.float64) -> np.ndarray:
    """A 64-bit hash of each row's values at that precision, whether they are dense or sparse."""
    factors = hashed(0, Purpose.COPIES, np.arange(rows.n_columns)) | 1
    if rows.is_sparse and not rows.extra:
        sparse: Any = rows.block
        sums = np.append(0, np.cumsum(_bits(sparse.data, precision) * factors[sparse.indices]))
        return np.diff(sums[sparse.indptr])
    step, keys = max(256, VALUES_AT_ONCE // rows.n_columns), np.empty(len(rows), np.int64)
    for first in range(0, len(rows), step):
        part = slice(first, first + step)
        keys[part] = _bits(rows.take(part).dense(), precision) @ factors
    for index, texts in rows.texts.items():
        hashes = level_hashes([text or "" for text in texts.tolist()], 2**32 - 1)
        keys += np.array(hashes, np.int64) * factors[index]
    return keys


def _bits(values: np.ndarray, precision: type) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = values.astype(precision)  # a copy
    values += 0  # -0 is 0
    values[np.isnan(values)] = np.nan
    if precision is np.float32:
        return values.view(np.int32)
    bits = values.view(np.int64)
    return bits ^ (bits >> 32) ^ (bits >> 52)  # whole numbers differ only in their high bits


def copies_in(data: Dataset) -> Copies | None:
    """Groups and times already decide what stays together."""
    if data.targets.group is not None or data.targets.time is not None:
        return None
    return data.once("copies", _found)


def _found(data: Dataset) -> Copies | None:
    everyone = data.communicator
    with everyone.together():
        own = np.concatenate([np.zeros(0, np.int64), *data.by_chunk(row_keys)])
    keys = np.concatenate(everyone.gather(own[: data.n_train]))
    if np.diff(np.sort(keys)).all():
        return None
    target = np.concatenate(everyone.gather(data.targets.target[: data.n_train]))
    target = np.nan_to_num(target, nan=np.inf)  # some of several may be missing
    _, firsts, patterns, counts = np.unique(keys, True, True, True)
    differs = (target != target[firsts][patterns]).reshape(len(keys), -1).any(axis=1)
    is_copied = (counts > 1) & (np.bincount(patterns, differs) == 0)
    has_one_target_each = 2 * counts[is_copied].sum() > counts[counts > 1].sum()
    if not has_one_target_each or _repeat_by_nature(data, np.sort(firsts)):
        return None
    originals = np.where(is_copied[patterns], firsts[patterns], np.arange(len(keys)))
    strata = np.concatenate(everyone.gather(data.targets.strata[: data.n_train]))
    surplus = np.bincount(strata, originals != np.arange(len(keys)))
    return Copies(originals, bool((surplus > MANY_COPIES * np.bincount(strata)).any()))


def _repeat_by_nature(data: Dataset, distinct: np.ndarray) -> bool:
    """Whether the columns leave few possible rows, or name a few kinds rather than measure them."""
    if any(column.is_text and column.forgot_levels for column in data.schema.columns):
        return False
    sample = distinct[:: -(-len(distinct) // SAMPLED_ROWS)] - data.first_row
    columns = range(0, len(data.schema), -(-len(data.schema) // SAMPLED_COLUMNS))
    own = data.columns(columns, sample[(sample >= 0) & (sample < data.n_train)])
    counts = [np.unique(v, return_counts=True)[1] for v in np.hstack(data.communicator.gather(own))]
    n_possible = math.prod(len(sample) ** 2 / int((each * each).sum()) for each in counts)
    is_measured = 2 * max(map(len, counts)) > len(sample) > 20
    has_few_patterns = len(distinct) <= FEW_PATTERNS * data.total_train
    return not is_measured and (n_possible < SPARSE_PATTERNS * len(distinct) or has_few_patterns)
