"""A named set of rows with known targets, and what a model made of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from quickset.data.schema.encoding import encode, row_count
from quickset.model.model import Model
from quickset.model.prediction import label_codes, predictions, raw_scores
from quickset.reports.ranking import Ranking
from quickset.runtime.errors import DataError

TRAINING, VALIDATION, HOLDOUT = "training", "validation", "holdout"
OUT_OF_FOLD, NEW_DATA = "out-of-fold", "new data"
BATCH_VALUES = 2**22  # scores held at a time, so that many classes need little memory
CACHED_ROWS = 2**14  # averaged at a time, so that intermediate results stay in the cache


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


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The rows that count, each reduced to a few numbers.

    `expected` is set against `actual`. For two classes they are the probability of the second
    and whether it came true; for more, the same of the predicted class; for several quantiles,
    the one nearest the median and the target.
    """

    kept: slice | np.ndarray  # among the evaluation's rows
    target: np.ndarray
    weight: np.ndarray
    is_weighted: bool  # otherwise every weight is 1
    actual: np.ndarray
    expected: np.ndarray
    exposure: np.ndarray | None = None
    labels: np.ndarray | None = None  # the predicted classes
    truth: np.ndarray | None = None  # the probability given to the true class
    quantiles: np.ndarray | None = None  # (rows, levels)

    def mean(self, formula: Callable[..., np.ndarray], *columns: np.ndarray) -> np.float64:
        """The weighted mean over the rows of `formula(*columns)`."""
        total = 0.0
        for first in range(0, len(self.weight), CACHED_ROWS):
            rows = slice(first, first + CACHED_ROWS)
            values = formula(*(column[rows] for column in columns))
            # Unlike `dot`, it adds in the same order on any number of threads.
            total += np.einsum("i,i", values, self.weight[rows])
        return total / self.total_weight

    @cached_property
    def total_weight(self) -> np.float64:
        return self.weight.sum() if self.is_weighted else np.float64(len(self.weight))

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return self.weight * values if self.is_weighted else values

    @property
    def has_lorenz_curve(self) -> bool:
        return bool(self.actual.min() >= 0 and self.actual.any())

    @cached_property
    def volume(self) -> np.ndarray:
        """What rates are per: weight times exposure."""
        return self.weight if self.exposure is None else self.weighted(self.exposure)

    @property
    def uneven_volume(self) -> np.ndarray | None:
        """None where each row's is 1, since counting is quicker than adding."""
        return self.volume if self.is_weighted or self.exposure is not None else None

    @cached_property
    def rates(self) -> np.ndarray:
        return self.expected if self.exposure is None else self.expected / self.exposure

    @cached_property
    def actual_rates(self) -> np.ndarray:
        return self.actual if self.exposure is None else self.actual / self.exposure

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.rates, self.uneven_volume, self.actual_rates)

    @cached_property
    def perfect_ranking(self) -> Ranking:
        return Ranking.of(self.actual_rates, self.uneven_volume, self.actual_rates)


def rows_of(values: Any, rows: slice | np.ndarray) -> Any:
    """Of an array; None and single numbers stand for every row."""
    return values if values is None or np.ndim(values) == 0 else np.asarray(values)[rows]


def loss_of(model: Model) -> str:
    """The model's loss, or for an imported or hand-built one the usual loss of its link."""
    if model.classes is not None:
        return "log_loss"
    usual = "poisson" if model.link == "log" else "squared_error"
    return str(model.chosen.get("loss", usual))


def quantile_levels(model: Model) -> list[float]:
    """Empty unless the model predicts quantiles."""
    if loss_of(model) != "quantile":
        return []
    return [float(level) for level in np.atleast_1d(model.params.get("quantile", 0.5))]


def outcomes_of(model: Model, evaluation: Evaluation) -> Outcomes:
    is_classifier = model.classes is not None
    target = np.asarray(evaluation.target, np.intp if is_classifier else np.float64)
    weight = _per_row(evaluation, "weight", len(target))
    exposure = _per_row(evaluation, "exposure", len(target))
    counts = target >= 0 if is_classifier else ~np.isnan(target)
    for given in (weight, exposure):
        if given is not None:
            counts &= given > 0
    if not counts.any():
        raise DataError(f"The {evaluation.name} rows hold none with both a target and weight.")
    kept = slice(None) if counts.all() else np.flatnonzero(counts)
    parts = [_reduced(model, part, target[rows]) for rows, part in _batches(model, evaluation)]
    found = {name: _joined([part[name] for part in parts])[kept] for name in parts[0]}
    target, weight = target[kept], rows_of(weight, kept)
    found.setdefault("actual", target)
    is_weighted = weight is not None and bool((weight != 1).any())
    weight = weight if is_weighted else np.broadcast_to(1.0, len(target))
    return Outcomes(kept, target, weight, is_weighted, exposure=rows_of(exposure, kept), **found)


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


def _reduced(model: Model, predicted: np.ndarray, target: np.ndarray) -> dict[str, np.ndarray]:
    if model.classes is not None:
        rows, labels = np.arange(len(target)), label_codes(model, predicted)
        judged = 1 if len(model.classes) == 2 else labels
        return {
            "labels": labels,
            "truth": predicted[rows, target],
            "expected": predicted[rows, judged],
            "actual": (target == judged).astype(np.float64),
        }
    columns, levels = predicted.reshape(len(target), -1), quantile_levels(model)
    if not levels:
        return {"expected": columns[:, columns.shape[1] // 2]}
    middle = np.abs(np.subtract(levels, 0.5)).argmin()
    return {"expected": columns[:, middle], "quantiles": columns}
