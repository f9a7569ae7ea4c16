"""Trying recipes on held-out rows, to learn how far each should go and how good it is."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.forest import Forest
from quickset.model.model import Model
from quickset.runtime.errors import DataError
from quickset.runtime.hashing import Purpose, hashed
from quickset.training.auto.recipes import Budget, Recipe, tree_cost
from quickset.training.auto.target_statistics import TargetStatistics
from quickset.training.balancing import balance
from quickset.training.booster import Plan
from quickset.training.defaults import chosen_in, settled
from quickset.training.folds import make_folds
from quickset.training.loop import Stopping
from quickset.training.parameters import Settings
from quickset.training.session import Session

N_FOLDS = 4
PATIENT_DISTANCE = 3.0  # rounds times rate
PATIENT_SHARE = 0.25
MOST_TRIAL_ROUNDS = 20_000
TRIALS_SHARE_OF_TIME = 0.55


@dataclass(frozen=True, eq=False)
class Trial:
    recipe: Recipe
    settings: Settings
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
        self,
        session: Session,
        whole: Plan,
        roles: np.ndarray,
        statistics: TargetStatistics,
        budget: Budget,
    ) -> None:
        self._session, self._budget, self._plans = session, budget, []
        folds = [roles] if session.count(roles, VALIDATE) else self._folds(roles)
        for number, fold in enumerate(folds):
            settings = replace(whole.settings, random_state=member_seed(session, -1 - number))
            balanced = balance(session.data, fold, session.settings)
            self._plans.append(
                statistics.added(replace(whole, balance=balanced, settings=settings))
            )

    def _folds(self, roles: np.ndarray) -> list[np.ndarray]:
        session = self._session
        for n_folds in range(N_FOLDS, 1, -1):
            try:
                folds = make_folds(session.data, n_folds, session.settings.seed, roles, True)
                break
            except DataError:  # too few groups or times
                if n_folds == 2:
                    raise
        wanted = math.ceil(self._budget.validation_rows / (session.count(roles, TRAIN) / n_folds))
        # Three would leave one of two threads idle. The last folds have the latest times.
        return folds if wanted > 2 else folds[-wanted:]

    @property
    def training_share(self) -> float:
        """Of the rows in use, the share that a trial learned from."""
        session, roles = self._session, self._plans[-1].balance.roles
        return 1 - session.count(roles, VALIDATE) / session.data.communicator.count(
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
        session, budget = self._session, self._budget
        proposed = recipe.settings() | {"learning_rate": budget.trial_rate}
        settings = settled(proposed, session.settings, session.objective)
        plans = [
            replace(
                plan,
                settings=replace(settings, random_state=plan.settings.seed),
                regularization=recipe.regularization,
            )
            for plan in self._plans
        ]
        rate = float(settings.learning_rate)
        most = min(
            MOST_TRIAL_ROUNDS, math.ceil(budget.trial_rounds * max(1, budget.trial_rate / rate))
        )

        def waits(best: int) -> int:
            return settings.patience or int(PATIENT_DISTANCE / rate + PATIENT_SHARE * best)

        started = time.monotonic()
        loop = session.loop(plans, Stopping(most, waits, deadline=deadline, stage=stage))

        def model_at(n_rounds: int) -> Model:
            forest = loop.boosters[-1].backend.forest(n_rounds)
            return session.extended(plans[-1].start, forest, {}, chosen_in(settings))

        loop.run(session.control.callbacks, model_at)
        if loop.was_told_to_stop:
            raise StoppedEarly(model_at(loop.n_rounds))
        seconds = max(session.data.communicator.gather(time.monotonic() - started))
        return Trial(
            recipe,
            settings,
            loop.kept_rounds,
            float(loop.history()[loop.stopping.follows][loop.kept_rounds]),
            [booster.backend.forest(loop.kept_rounds) for booster in loop.boosters],
            seconds / max(1, loop.n_rounds) / len(plans),
        )

    def held_out(self, weighted: Sequence[tuple[Trial, float]]) -> tuple[np.ndarray, np.ndarray]:
        """The folds' validation rows, and the raw scores that this blend of trials gives them."""
        session, all_rows, all_scores = self._session, [], []
        for fold, plan in enumerate(self._plans):
            start, shift = plan.start, plan.balance.prior_shift
            rows = np.flatnonzero(plan.balance.roles == VALIDATE)
            scores = np.zeros((len(rows), start.n_outputs)) + (0.0 if shift is None else shift)
            for trial, weight in weighted:
                own = session.scores(session.extended(start, trial.forests[fold], {}, {})).T
                scores += weight * np.broadcast_to(own, (len(session.data), start.n_outputs))[rows]
            all_rows.append(rows)
            all_scores.append(scores)
        return np.concatenate(all_rows), np.concatenate(all_scores)


def member_seed(session: Session, number: int) -> int:
    return int(hashed(session.settings.seed, Purpose.MEMBERS, [number])[0])
