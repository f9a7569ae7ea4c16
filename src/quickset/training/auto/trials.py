"""Trying recipes on held-out rows, to learn how far each should go and how good it is."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.forest import Forest
from quickset.model.model import Model
from quickset.runtime.errors import DataError
from quickset.runtime.hashing import Purpose, hashed
from quickset.training.auto.recipes import Budget, Recipe, tree_cost
from quickset.training.auto.target_statistics import TargetStatistics
from quickset.training.balancing import balance
from quickset.training.defaults import settled
from quickset.training.folds import make_folds
from quickset.training.loop import Stopping
from quickset.training.plan import Plan
from quickset.training.session import Session

N_FOLDS = 4
PATIENT_DISTANCE = 3.0  # rounds times rate
PATIENT_SHARE = 0.25
MOST_TRIAL_ROUNDS = 20_000
TRIALS_SHARE_OF_TIME = 0.55


@dataclass(frozen=True, eq=False)
class Trial:
    recipe: Recipe
    settings: dict[str, Any]
    n_rounds: int
    score: float
    forests: list[Forest]  # of the folds
    seconds_per_round: float  # of one fold

    @property
    def cost_per_round(self) -> float:
        """Of scoring, for each output that has trees of its own."""
        forest = self.forests[0]
        return tree_cost((len(forest.feature) / max(1, forest.n_trees) + 1) / 2, forest.leaf_width)


class StoppedEarly(Exception):
    """A callback ended the fit during a trial."""

    def __init__(self, model: Model) -> None:
        self.model = model


class Trials:
    """Validation rows make the one fold; without them, folds are cut from the training rows."""

    def __init__(
        self, session: Session, roles: np.ndarray, statistics: TargetStatistics, budget: Budget
    ) -> None:
        self._session, self._budget = session, budget
        data, options = session.data, session.options
        folds = (
            [roles] if data.communicator.count((roles == VALIDATE).sum()) else self._folds(roles)
        )
        self._runs: list[tuple[Model, Plan]] = []
        for number, fold in enumerate(folds):
            balanced, seed = balance(data, fold, options), member_seed(session, -1 - number)
            start, table = statistics.added(balanced, seed)
            plan = session.plan(start, balanced, {"measures": True, "random_state": seed})
            self._runs.append((start, replace(plan, table=table)))

    def _folds(self, roles: np.ndarray) -> list[np.ndarray]:
        data, seed = self._session.data, self._session.options["random_state"]
        for n_folds in range(N_FOLDS, 1, -1):
            try:
                folds = make_folds(data, n_folds, seed, roles)
                break
            except DataError:  # too few groups or times
                if n_folds == 2:
                    raise
        fold_rows = data.communicator.count((roles == TRAIN).sum()) / n_folds
        wanted = math.ceil(self._budget.validation_rows / fold_rows)
        # Three would leave one of two threads idle. The last folds have the latest times.
        return folds if wanted > 2 else folds[-wanted:]

    @property
    def training_share(self) -> float:
        """Of the rows in use, the share that a trial learned from."""
        communicator, roles = self._session.data.communicator, self._runs[-1][1].balance.roles
        return 1 - communicator.count((roles == VALIDATE).sum()) / communicator.count(
            (roles > 0).sum()
        )

    def run(self) -> list[Trial]:
        deadline, recipes, started = self._session.deadline, self._budget.recipes, time.monotonic()
        trials = []
        for number, recipe in enumerate(recipes, 1):
            share = TRIALS_SHARE_OF_TIME * number / len(recipes)
            until = None if deadline is None else started + (deadline - started) * share
            trials.append(self._try(recipe, f"trial {number} of {len(recipes)}", until))
        return trials

    def _try(self, recipe: Recipe, stage: str, deadline: float | None) -> Trial:
        session, budget, options = self._session, self._budget, self._session.options
        proposed = recipe.settings() | {"learning_rate": budget.trial_rate}
        if options["max_leaves"] is not None:
            proposed["max_depth"] = None
        settings = settled(proposed, options, session.loss, self._runs[0][0])
        runs = [
            (start, replace(plan, options={**plan.options, **settings}, extras=recipe.extras))
            for start, plan in self._runs
        ]
        rate, patience = settings["learning_rate"], options["early_stopping_rounds"]
        most = min(
            MOST_TRIAL_ROUNDS, math.ceil(budget.trial_rounds * max(1, budget.trial_rate / rate))
        )

        def waits(best: int) -> int:
            usual = int(PATIENT_DISTANCE / rate + PATIENT_SHARE * best)
            return patience if isinstance(patience, int) else usual

        started = time.monotonic()
        loop = session.loop(runs, Stopping(most, waits, deadline=deadline, stage=stage))

        def model_at(n_rounds: int) -> Model:
            forest = loop.boosters[-1].forest(n_rounds)
            return session.extended(runs[-1][0], forest, {}, settings)

        loop.run(session.callbacks, model_at)
        if loop.was_told_to_stop:
            raise StoppedEarly(model_at(loop.n_rounds))
        seconds = max(session.data.communicator.gather(time.monotonic() - started))
        return Trial(
            recipe,
            settings,
            loop.kept_rounds,
            float(loop.history()[loop.stopping.follows][loop.kept_rounds]),
            [booster.forest(loop.kept_rounds) for booster in loop.boosters],
            seconds / max(1, loop.n_rounds) / len(runs),
        )

    def held_out(self, weighted: Sequence[tuple[Trial, float]]) -> tuple[np.ndarray, np.ndarray]:
        """The folds' validation rows, and the raw scores that this blend of trials gives them."""
        session, all_rows, all_scores = self._session, [], []
        for fold, (start, plan) in enumerate(self._runs):
            rows, shift = np.flatnonzero(plan.balance.roles == VALIDATE), plan.balance.prior_shift
            scores = np.zeros((len(rows), start.n_outputs)) + (0.0 if shift is None else shift)
            for trial, weight in weighted:
                own = session.scores(session.extended(start, trial.forests[fold], {}, {})).T
                scores += weight * np.broadcast_to(own, (len(session.data), start.n_outputs))[rows]
            all_rows.append(rows)
            all_scores.append(scores)
        return np.concatenate(all_rows), np.concatenate(all_scores)


def member_seed(session: Session, number: int) -> int:
    return int(hashed(session.options["random_state"], Purpose.MEMBERS, [number])[0])
