"""A named set of rows with known targets, and what a model made of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from quickset.data.schema.encoding import encode, row_count
from quickset.data.targets import FIELDS, Targets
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
    """Give `predictions`, which include any offset and exposure, or a `table` to be scored.

    Rows with a missing target or no weight are left out of every figure.
    """

    name: str  # one of the names above, or any other
    targets: Targets  # arrays; for classes, `target` has positions among them, and -1 is missing
    predictions: np.ndarray | None = None  # as model.prediction.predictions returns them
    table: Any = None  # the rows' columns: a Table, a frame, an array or an encoded Matrix
    places: np.ndarray | None = None  # of the rows, in the table that they were held out from

    def part(self, name: str, rows: slice | np.ndarray) -> "Evaluation":
        """Some of the rows, such as one fold, without the table."""
        return Evaluation(name, self.targets.take(rows), _taken(self.predictions, rows))


def offsets_of(targets: Targets) -> dict[str, Any]:
    """As keywords of the functions that score rows."""
    return {"offset": targets.offset, "exposure": targets.exposure}


def _taken(values: np.ndarray | None, rows: slice | np.ndarray) -> Any:
    return None if values is None else values[rows]


def metrics_of(model: Model, evaluation: Evaluation) -> Metrics:
    """Every metric that applies to the model, in the order of the registry."""
    return metrics_from(outcomes_of(model, evaluation))


def counted_rows(model: Model, evaluation: Evaluation) -> np.ndarray:
    """A mask of those with both a target and weight."""
    targets, objective = evaluation.targets, model.objective
    counts = objective.is_known(np.asarray(targets.target, objective.target_dtype))
    if model.target_names and objective.is_invalid(targets.target).any():
        raise DataError(f"The {evaluation.name} rows need targets {objective.valid_targets}.")
    for name, values in targets.given().items():
        if not FIELDS[name].is_size:
            continue
        if values.shape != counts.shape or not ((values >= 0) & (values < np.inf)).all():
            raise DataError(
                f"The {name} of the {evaluation.name} rows must be a finite number, at least 0, "
                f"for each of the {len(counts):,}."
            )
        counts &= values > 0
    if not counts.any():
        raise DataError(f"The {evaluation.name} rows hold none with both a target and weight.")
    return counts


def outcomes_of(model: Model, evaluation: Evaluation) -> Outcomes:
    objective, labels_of = model.objective, partial(label_codes, model)
    target: np.ndarray = np.asarray(evaluation.targets.target, objective.target_dtype)
    counts = counted_rows(model, evaluation)
    kept = slice(None) if counts.all() else np.flatnonzero(counts)
    parts = [
        objective.reduced(part, target[rows], labels_of)
        for rows, part in _batches(model, evaluation)
    ]
    found = {name: _joined([part[name] for part in parts])[kept] for name in parts[0]}
    own = replace(evaluation.targets, target=target).take(kept)
    found.setdefault("actual", own.target)
    is_weighted = own.weight is not None and bool((own.weight != 1).any())
    return Outcomes(
        objective,
        kept,
        own.target,
        own.weight.astype(np.float64, copy=False)
        if is_weighted
        else np.broadcast_to(1.0, len(own)),
        is_weighted,
        exposure=own.exposure,
        offset=None if own.offset is None else own.score_offset,
        group=own.group if own.group is not None and own.group.min() >= 0 else own.query,
        targets=own,
        **found,
    )


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts) if len(parts) > 1 else np.ascontiguousarray(parts[0])


def _batches(model: Model, evaluation: Evaluation) -> Iterator[tuple[slice, np.ndarray]]:
    given, table, n_rows = evaluation.predictions, evaluation.table, len(evaluation.targets)
    if given is None and table is None:
        raise DataError(f"The {evaluation.name} rows need predictions or a table.")
    for count in (
        n_rows if given is None else len(given),
        n_rows if table is None else row_count(table),
    ):
        if count != n_rows:
            raise DataError(f"There are {count:,} {evaluation.name} rows but {n_rows:,} targets.")
    columns: Any = encode(model.schema, table) if given is None else None
    step = max(1, BATCH_VALUES // model.n_outputs)
    for rows in (slice(first, first + step) for first in range(0, n_rows, step)):
        if given is None:
            offsets = offsets_of(evaluation.targets.take(rows))
            yield rows, predictions(model, raw_scores(model, columns.take(rows), **offsets))
        else:
            yield rows, np.asarray(given[rows], np.float64)
