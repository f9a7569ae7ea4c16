"""Each column's held-out value, and which columns have none.

Trees find something in any column, the more so the more values it has. Shuffling a column among
held-out rows tells the two apart. It always moves the scores, which raises the loss by the
*expected* amount if the trees' use of the column was all real, and by nothing if it was all noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.targets import Targets
from quickset.engine.backend import VALIDATE
from quickset.model.prediction import raw_scores
from quickset.runtime.communicator import ALONE
from quickset.runtime.hashing import Purpose, hashed
from quickset.training.auto.held_out import FoldModel

MOST_ROWS, FEWEST_ROWS = 12_000, 1000
MOST_VALUES = 2**22  # held-out rows times the columns in use, or times the outputs
SINGLE_COLUMNS = 24  # those with the most gain; the others are shuffled in ever larger groups
MOST_SHUFFLES = 3  # small tables can afford to average several
SURE_ERRORS = 3.5  # standard errors by which the loss must rise to leave no doubt
LEAST_REAL_SHARE = 0.4  # of the expected rise. Below a half, a model is better without the column
LIKELY_ERRORS, LIKELY_SHARE = 2.2, 0.7  # fewer errors do for a column whose use was mostly real
# A doubtful column is kept only if this share of the loss is at stake, on it or on all of them.
STAKE_ON_ONE, STAKE_ON_ALL = 0.005, 0.006
# Fewer rows than these cannot tell a weak column from noise. One with few bins can fit little
# noise, so it is then kept, with at least a token share of the expected rise as its value.
TELLING_ROWS, FEW_BINS, LEAST_RISE = 5000, 13, 0.01


@dataclass(frozen=True, eq=False)
class Screening:
    value: np.ndarray  # for each column: the rise in mean held-out loss, or 0 if it is dropped
    is_dropped: np.ndarray
    is_overfitted: np.ndarray  # the dropped columns whose use was clearly not all real
    noise: float  # what the dropped columns were expected to add to the mean loss


def screened(folds: Sequence[FoldModel]) -> Screening:
    """Every worker gathers the same rows, and so reaches the same answer."""
    schema = folds[0].plan.data.schema
    gain = sum(fold.model.by_column(fold.model.forest.gain) for fold in folds) + np.zeros(
        len(schema)
    )
    ranked = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain)]
    cuts = list(range(1, SINGLE_COLUMNS + 1))
    while cuts[-1] < len(ranked):
        cuts.append(cuts[-1] + max(2, (cuts[-1] - SINGLE_COLUMNS) // 2))
    groups = [group for group in np.split(ranked, cuts) if len(group)]
    width = max(len(ranked), 4 * folds[0].model.n_outputs)
    n_rows = min(MOST_ROWS, max(FEWEST_ROWS, MOST_VALUES // width)) // len(folds)
    if not groups or folds[0].plan.objective.couples_rows:  # no row has a loss of its own
        none = np.zeros(len(schema), bool)
        return Screening(np.zeros(len(schema)), none, none, 0.0)
    sums = np.sum([_shuffled_sums(fold, np.sort(ranked), groups, n_rows) for fold in folds], axis=0)
    rise, expected, squares, weight, loss = sums.T
    is_real = _are_real(rise, expected, np.sqrt(squares), loss[0])
    if is_real.any() and folds[0].plan.data.total_train < TELLING_ROWS:
        few = {f.bins.column for f in folds[0].plan.table.features if f.bins.count <= FEW_BINS}
        is_real |= np.array([few.issuperset(group.tolist()) for group in groups])
        rise = np.maximum(rise, is_real * LEAST_RISE * expected)
    value, is_dropped = np.zeros(len(schema)), np.full(len(schema), is_real.any())
    for group, own in zip(compress(groups, is_real), (rise / weight)[is_real], strict=True):
        value[group], is_dropped[group] = own * gain[group] / math.fsum(gain[group]), False
    if is_real[SINGLE_COLUMNS:].any() or is_real.all():  # so columns that were not used may be too
        is_dropped[gain == 0] = False
    is_overfitted = np.zeros(len(schema), bool)
    for group in compress(
        groups, rise < np.minimum(LEAST_REAL_SHARE * expected, expected - np.sqrt(squares))
    ):
        is_overfitted[group] = is_dropped[group]
    return Screening(value, is_dropped, is_overfitted, math.fsum((expected / weight)[~is_real]))


def _are_real(rise: np.ndarray, expected: np.ndarray, error: np.ndarray, loss: float) -> np.ndarray:
    is_sure = rise > SURE_ERRORS * error
    together, its_error = (
        math.fsum(rise[~is_sure]),
        math.sqrt(math.fsum(np.square(error[~is_sure]))),
    )
    are_worth_it = together > max(STAKE_ON_ALL * loss, SURE_ERRORS * its_error)
    is_worth_it = (rise > STAKE_ON_ONE * loss) & (rise > error)
    is_worth_it |= (rise > LIKELY_ERRORS * error) & (rise > LIKELY_SHARE * expected)
    return (
        (is_sure | is_worth_it | are_worth_it) & (rise > LEAST_REAL_SHARE * expected) & (rise > 0)
    )


def _shuffled_sums(
    fold: FoldModel, used: np.ndarray, groups: list[np.ndarray], most_rows: int
) -> np.ndarray:
    """For each group: the rise in loss, its expectation and its squares; the weight and loss."""
    plan, model = fold.plan, replace(fold.model, needs_offset=False)
    data, objective, gather = plan.data, plan.objective, plan.data.communicator.gather
    rows = np.flatnonzero(plan.balance.roles == VALIDATE)
    places = int(data.communicator.before(np.array(len(rows)))) + np.arange(len(rows))
    rows = rows[places % -(-data.communicator.count(len(rows)) // most_rows) == 0]
    values, targets = (
        np.hstack(gather(data.columns(used, rows))),
        Targets.concat(gather(data.targets.take(rows))),
    )
    n_rows = len(targets)
    n_shuffles = min(MOST_SHUFFLES, max(1, most_rows // n_rows))
    draws = hashed(0, Purpose.SHUFFLES, np.arange(n_shuffles * n_rows)).reshape(n_shuffles, n_rows)
    donors, repeated = (
        np.argsort(draws, axis=1, kind="stable").ravel(),
        np.tile(np.arange(n_rows), n_shuffles),
    )
    weight = np.ones(n_rows) if targets.weight is None else targets.weight
    target, offset = targets.target[repeated], targets.take(repeated).score_offset
    columns = [np.full(len(target), np.nan)] * len(model.schema)
    for column, own in zip(used, values, strict=True):
        columns[column] = own[repeated]

    texts = {i: np.concatenate(gather(own))[repeated] for i, own in data.texts(rows).items()}
    intact, start = Matrix.of_columns(columns, texts), None if offset is None else offset.T

    def scores_with(shuffled: np.ndarray) -> np.ndarray:
        features = intact.shuffled(shuffled.tolist(), donors)
        return raw_scores(model, features, offset=start, n_jobs=plan.settings.n_jobs).T

    def by_row(values: np.ndarray) -> np.ndarray:
        return weight * values.reshape(n_shuffles, n_rows).mean(axis=0)

    scores, sums = scores_with(used[:0]), []
    gradients, losses = (
        objective.loss_slopes(target, scores),
        objective.losses_at(target, scores),
    )
    for group in groups:
        moved = scores_with(group)
        first_order = (gradients * (moved - scores)).sum(axis=0)
        if objective.function is None:
            rises = objective.losses_at(target, moved) - losses
        else:  # only its derivatives are known
            slopes = 0.5 * (gradients + objective.loss_slopes(target, moved))
            rises = (slopes * (moved - scores)).sum(axis=0)
        parts = by_row(rises), by_row(rises - first_order), np.square(by_row(rises))
        sums.append([ALONE.total(part) for part in parts])
    whole = ALONE.total(weight)
    wholes = whole, whole * objective.loss_unit(ALONE.total(by_row(losses)) / whole)
    return np.array([[*own, *wholes] for own in sums])
