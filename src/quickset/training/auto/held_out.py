"""What the trials' models make of the rows that they held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quickset.data.matrix import Matrix
from quickset.engine.backend import VALIDATE
from quickset.model.model import Model
from quickset.model.outputs import predictions
from quickset.model.prediction import raw_scores, staged_raw_scores
from quickset.runtime.communicator import ALONE
from quickset.runtime.team import Team
from quickset.training.booster import Plan
from quickset.training.evaluation.histories import MEASURES, between
from quickset.training.results import History
from quickset.training.rows.copies import copies_in

CURVE_STEP = 1.4  # the curve is measured at rounds that grow by this factor


@dataclass(frozen=True, eq=False)
class FoldModel:
    """A model of one fold's training rows."""

    plan: Plan
    model: Model

    @cached_property
    def rows(self) -> np.ndarray:
        """This worker's validation rows, less any that are copies of rows which it learnt."""
        data, roles = self.plan.data, self.plan.balance.roles
        is_held = roles == VALIDATE
        if (copies := copies_in(data)) is not None:
            originals = copies.own(data)
            learnt = originals[self.plan.learning_rows[: data.n_train]]
            is_held[: data.n_train] &= ~np.isin(
                originals, np.hstack(data.communicator.gather(learnt))
            )
        return np.flatnonzero(is_held)

    def scores(self, n_rounds: Sequence[int | None] = (None,)) -> np.ndarray:
        """(counts of rounds, rows, outputs), with any class balancing undone."""
        data, model = self.plan.data, replace(self.model, needs_offset=False)
        scores = np.empty((len(n_rounds), len(self.rows), model.n_outputs))
        for part, features in data.chunks_at(self.rows):
            offset = data.targets.score_offset
            offset = None if offset is None else offset[:, self.rows[part]].T
            for place, count in enumerate(n_rounds):
                scores[place, part] = _raw(
                    model, features, count, offset, self.plan.settings.n_jobs
                )
        return scores


def _raw(
    model: Model, features: Matrix, count: int | None, offset: np.ndarray | None, n_jobs: int | None
) -> np.ndarray:
    if count == 0:
        return model.bias + (0.0 if offset is None else offset)
    return raw_scores(model, features, n_iterations=count, offset=offset, n_jobs=n_jobs)


def pooled_scores(folds: Sequence[FoldModel]) -> tuple[np.ndarray, np.ndarray]:
    scores = [fold.scores()[0] for fold in folds]
    return np.concatenate([fold.rows for fold in folds]), np.concatenate(scores)


def pooled_history(folds: Sequence[FoldModel], n_rounds: int = 0) -> History:
    """The held-out errors by round, in straight lines between the rounds that were measured.

    They stay level from the models' last round to `n_rounds`.
    """
    objective, targets = folds[0].plan.objective, folds[0].plan.data.targets
    last, rounds = folds[0].model.forest.n_iterations, [0]
    while rounds[-1] < last:
        rounds.append(min(last, int(rounds[-1] * CURVE_STEP) + 1))
    sums, whole = np.zeros((2, len(rounds))), 0.0
    for fold in folds:
        target = targets.target[fold.rows]
        weight = np.ones(len(target)) if targets.weight is None else targets.weight[fold.rows]
        whole += weight.sum()
        if objective.couples_rows and len(target):
            objective = objective.among(targets.take(fold.rows), ALONE)
        for place, count in enumerate(rounds if len(target) else ()):
            (raw,) = fold.scores([count])
            squares = objective.squared_errors(predictions(fold.model, raw), target)
            sums[:, place] += (weight * [objective.losses_at(target, raw.T), squares]).sum(axis=1)
    every = np.arange((n_rounds or last) + 1)
    curves = (between(rounds, each / whole, every) for each in sums)
    names = ("validation_loss", "validation_mse")[: 2 - objective.couples_rows]
    return dict(zip(names, curves, strict=False))


def replayed_history(plan: Plan, model: Model) -> History:
    """The errors after each round, as the finished model scores them."""
    data, meter = plan.data, plan.loss_meter(Team(1))
    offset = 0.0 if data.targets.score_offset is None else data.targets.score_offset
    plain = replace(model, prior_shift=None, needs_offset=False)
    stages = [
        staged_raw_scores(plain, chunk, n_jobs=plan.settings.n_jobs) for chunk in data.chunks()
    ]
    sums = [meter(model.intercept[:, None] + offset)]
    for _ in range(model.forest.n_iterations):
        scores = np.concatenate([np.zeros((0, model.n_outputs)), *map(next, stages)])
        sums.append(meter(scores.T + offset))
    columns = zip(MEASURES, np.transpose(sums), plan.measured_weights(), strict=True)
    return {name: each / weight for name, each, weight in columns if weight}
