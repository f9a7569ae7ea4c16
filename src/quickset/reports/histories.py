"""The error after every round: as training recorded it, or else replayed on the rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.data.binning.bins import spread_rows
from quickset.data.schema.encoding import take_rows
from quickset.model.model import Model
from quickset.model.prediction import predictions, row_offsets, staged_raw_scores
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.reports.evaluation import (
    HOLDOUT,
    OUT_OF_FOLD,
    TRAINING,
    VALIDATION,
    Evaluation,
    offsets_of,
)
from quickset.reports.results import History, plain

REPLAYED_LEAVES = 5_000_000  # rows times trees
FEWEST_REPLAYED_ROWS = 500


def histories_of(
    model: Model,
    evaluations: Mapping[str, tuple[Evaluation, Outcomes]],
    main: str,
    fold_history: Mapping[str, np.ndarray] | None,
) -> list[History]:
    """The one that speaks best for the main rows comes first."""
    length = model.forest.n_iterations + 1
    names = {"validation": HOLDOUT if HOLDOUT in evaluations else VALIDATION, "training": TRAINING}
    found = _recorded(fold_history or {}, {"validation": OUT_OF_FOLD}, length)
    found += _recorded(model.history, names, length)
    if model.objective.couples_rows:  # whose loss cannot be replayed on a sample of the rows
        return found
    complete = [history for history in found if None not in history.mse]
    is_covered = complete and (main in (TRAINING, OUT_OF_FOLD) or complete[0].rows == main)
    found, replayed = complete + [history for history in found if None in history.mse], []
    # Out-of-fold scores came from other models, so this one's trees cannot replay them.
    replayable = [evaluations[n] for n in (main, TRAINING) if n in evaluations and n != OUT_OF_FOLD]
    for evaluation, outcomes in [] if is_covered else replayable:
        if evaluation.table is not None:
            found = [history for history in found if history.rows != evaluation.name]
            replayed = [_replayed(model, evaluation, outcomes)]
            break
    suffix = "" if model.calibration is None else " (before calibration)"
    return replayed + [replace(history, rows=history.rows + suffix) for history in found]


def _recorded(record: Mapping[str, Any], names: Mapping[str, str], length: int) -> list[History]:
    return [
        History(rows, plain(record.get(f"{role}_mse", ())), plain(record.get(f"{role}_loss")))
        for role, rows in names.items()
        if len(record.get(f"{role}_mse", record.get(f"{role}_loss", ()))) == length
    ]


def _replayed(model: Model, evaluation: Evaluation, outcomes: Outcomes) -> History:
    n_rows, work = len(outcomes.target), model.forest.n_trees * model.forest.leaf_width
    sample = spread_rows(n_rows, max(FEWEST_REPLAYED_ROWS, REPLAYED_LEAVES // max(1, work)))
    rows = np.arange(len(evaluation.targets))[outcomes.kept][sample]
    target, weight = outcomes.target[sample], outcomes.weight[sample]
    shares = weight / weight.sum()

    def mse(raw: np.ndarray) -> Any:
        return (model.objective.squared_errors(predictions(model, raw), target) * shares).sum()

    extras = offsets_of(evaluation.targets.take(rows))
    offsets = row_offsets(model, len(rows), **extras)
    start = model.bias + (np.zeros(len(rows)) if offsets is None else offsets).reshape(
        len(rows), -1
    )
    is_whole = len(rows) == len(evaluation.targets)
    table = evaluation.table if is_whole else take_rows(evaluation.table, rows)
    errors = [mse(start), *map(mse, staged_raw_scores(model, table, **extras))]
    suffix = "" if len(rows) == n_rows else f" (a sample of {len(rows):,})"
    return History(evaluation.name + suffix, plain(errors))
