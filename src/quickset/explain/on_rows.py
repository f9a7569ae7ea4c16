"""Importance that is measured on rows, and so works for any model."""

from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode
from quickset.explain.columns import narrowed, require_count, sample_rows
from quickset.explain.shap import explain_in_runs
from quickset.model.model import Model
from quickset.model.prediction import add_trees, row_offsets
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.hashing import hashed


def mean_shap(
    model: Model,
    X: Any,
    *,
    sample_weight: Any = None,
    max_rows: int = 2000,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Each column's mean absolute SHAP value, over the rows and the outputs."""
    matrix, used = encode(model.schema, X), narrowed(model)[1]
    rows, weights = sample_rows(len(matrix), sample_weight, max_rows)
    sizes = np.zeros((len(rows), len(used)))

    def keep(run: slice, credits: np.ndarray, _: np.ndarray) -> None:
        sizes[run] = np.abs(credits).mean(axis=2)

    explain_in_runs(model, matrix.take(rows), None, n_jobs, keep)
    result = np.zeros(len(model.schema))
    result[used] = (sizes * weights[:, None]).sum(axis=0)
    return result


def permutation_importance(
    model: Model,
    X: Any,
    target: np.ndarray,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    exposure: Any = None,
    n_repeats: int = 3,
    max_rows: int = 20_000,
    n_jobs: int | None = None,
) -> np.ndarray:
    """How far the mean loss rises when each column is shuffled among rows that the model has not
    seen. `target` holds numbers, or positions among the classes."""
    require_count(n_repeats, "n_repeats")
    matrix, objective = encode(model.schema, X), model.objective
    if objective.couples_rows:
        message = f"Permutation importance needs a loss for each row, which {objective.task} lacks."
        raise ParameterError(f"{message} Use 'shap'.", "importance")
    if len(target) != len(matrix):
        raise DataError(f"There are {len(matrix):,} rows but {len(target):,} targets.")
    start = np.tile(model.bias, (len(matrix), 1))
    if (offsets := row_offsets(model, len(matrix), offset, exposure)) is not None:
        start += offsets.reshape(len(matrix), -1)
    counts = objective.is_known(target) & np.isfinite(start).all(axis=1)
    rows, weights = sample_rows(len(matrix), sample_weight, max_rows, counts)
    target, start = target[rows], start[rows]
    if objective.is_invalid(target).any():
        raise DataError(f"The {objective.name} loss needs targets {objective.valid_targets}.")
    narrow, used = narrowed(model)
    sample = matrix.select(rows, used)

    def mean_loss(columns: Matrix) -> float:
        scores = start.copy()
        add_trees(narrow, narrow.with_derived(columns), scores, n_jobs)
        return float((objective.losses_at(target, scores.T) * weights).sum())

    shuffles = [np.argsort(hashed(repeat, 0, rows)) for repeat in range(1, n_repeats + 1)]
    result, intact = np.zeros(len(model.schema)), mean_loss(sample)
    for place, column in enumerate(used):
        for shuffle in shuffles:
            result[column] += (mean_loss(sample.shuffled([place], shuffle)) - intact) / n_repeats
    return result
