"""A named set of rows with known targets, and what a model made of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from quickset.data.schema.encoding import encode, row_count
from quickset.model.model import Model
from quickset.model.prediction import label_codes, predictions, raw_scores
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.objectives.metrics.registry import Metrics, metrics_from
from quickset.runtime.errors import DataError

TRAINING, VALIDATION, HOLDOUT = "training", "validation", "holdout"
OUT_OF_FOLD, NEW_DATA = "out-of-fold", "new data"
BATCH_VALUES = 2**22  # scores held at a time, so that many classes need little memory


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Give `predictions`, `raw` scores, or only a `table`, which is then scored.

    Predictions and raw scores include any offset and exposure. Rows with a missing target or
    no weight are left out of every figure.
    """

    name: str  # one of the names above, or any other
    target: np.ndarray  # positions in the model's classes (-1 is missing), or numbers
    raw: np.ndarray | None = None  # (rows, outputs)
    predictions: np.ndarray | None = None  # as model.prediction.predictions returns them
    weight: np.ndarray | None = None
    exposure: np.ndarray | None = None
    offset: np.ndarray | None = None
    table: Any = None  # the rows' columns: a Table, a frame, an array or an encoded Matrix

    def part(self, name: str, rows: slice | np.ndarray) -> "Evaluation":
        """Some of the rows, such as one fold, without the table."""
        arrays = ("target", "raw", "predictions", "weight", "exposure", "offset")
        taken = {field: rows_of(getattr(self, field), rows) for field in arrays}
        return replace(self, name=name, table=None, **taken)


def rows_of(values: Any, rows: slice | np.ndarray) -> Any:
    """Of an array; None and single numbers stand for every row."""
    return values if values is None or np.ndim(values) == 0 else np.asarray(values)[rows]


def metrics_of(model: Model, evaluation: Evaluation) -> Metrics:
    """Every metric that applies to the model, in the order of the registry."""
    return metrics_from(outcomes_of(model, evaluation))


def outcomes_of(model: Model, evaluation: Evaluation) -> Outcomes:
    objective, labels_of = model.objective, partial(label_codes, model)
    target: np.ndarray = np.asarray(evaluation.target, objective.target_dtype)
    weight = _per_row(evaluation, "weight", len(target))
    exposure = _per_row(evaluation, "exposure", len(target))
    counts = objective.is_known(target)
    for given in (weight, exposure):
        if given is not None:
            counts &= given > 0
    if not counts.any():
        raise DataError(f"The {evaluation.name} rows hold none with both a target and weight.")
    kept = slice(None) if counts.all() else np.flatnonzero(counts)
    parts = [
        objective.reduced(part, target[rows], labels_of)
        for rows, part in _batches(model, evaluation)
    ]
    found = {name: _joined([part[name] for part in parts])[kept] for name in parts[0]}
    target, weight = target[kept], rows_of(weight, kept)
    found.setdefault("actual", target)
    is_weighted = weight is not None and bool((weight != 1).any())
    weight = weight if is_weighted else np.broadcast_to(1.0, len(target))
    return Outcomes(
        objective, kept, target, weight, is_weighted, exposure=rows_of(exposure, kept), **found
    )


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts) if len(parts) > 1 else np.ascontiguousarray(parts[0])


def _per_row(evaluation: Evaluation, name: str, n_rows: int) -> np.ndarray | None:
    if (given := getattr(evaluation, name)) is None:
        return None
    values = np.asarray(given, np.float64)
    if values.shape not in ((), (n_rows,)) or not ((values >= 0) & (values < np.inf)).all():
        raise DataError(
            f"The {name} of the {evaluation.name} rows must be a finite number, at least 0, "
            f"for each of the {n_rows:,}."
        )
    return np.broadcast_to(values, n_rows)


def _batches(model: Model, evaluation: Evaluation) -> Iterator[tuple[slice, np.ndarray]]:
    given = evaluation.raw if evaluation.predictions is None else evaluation.predictions
    if given is None and evaluation.table is None:
        raise DataError(f"The {evaluation.name} rows need predictions, raw scores or a table.")
    n_rows = len(evaluation.target)
    for count in (len(given) if given is not None else n_rows, _table_rows(evaluation)):
        if count != n_rows:
            raise DataError(f"There are {count:,} {evaluation.name} rows but {n_rows:,} targets.")
    columns: Any = encode(model.schema, evaluation.table) if given is None else None
    step = max(1, BATCH_VALUES // model.n_outputs)
    for rows in (slice(first, first + step) for first in range(0, n_rows, step)):
        if given is None:
            extras = {k: rows_of(getattr(evaluation, k), rows) for k in ("offset", "exposure")}
            yield rows, predictions(model, raw_scores(model, columns.take(rows), **extras))
        elif evaluation.predictions is None:
            raw = np.asarray(given[rows], np.float64).reshape(-1, model.n_outputs)
            yield rows, predictions(model, raw)
        else:
            yield rows, np.asarray(given[rows], np.float64)


def _table_rows(evaluation: Evaluation) -> int:
    return len(evaluation.target) if evaluation.table is None else row_count(evaluation.table)
