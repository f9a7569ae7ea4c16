"""Trying recipes on held-out rows, to learn how far each should go and how good it is."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from quickset.engine.backend import TRAIN, VALIDATE
from quickset.runtime.errors import DataError
from quickset.runtime.hashing import Purpose, hashed
from quickset.runtime.lazy import lazy
from quickset.training.auto.held_out import FoldModel, pooled_scores
from quickset.training.auto.recipes import Budget, Recipe, tree_cost, with_joint_recipes
from quickset.training.auto.screening import screened
from quickset.training.auto.sharing import tries_unshared
from quickset.training.auto.shortlist import shortlisted
from quickset.training.booster import Plan
from quickset.training.defaults import chosen_in, settled
from quickset.training.derived.finder import FeatureFinder
from quickset.training.loop import Interrupted, Stopping
from quickset.training.parameters import Settings
from quickset.training.results import History
from quickset.training.rows.balancing import balance
from quickset.training.rows.folds import make_folds
from quickset.training.session import Session

N_FOLDS = 4
PATIENT_DISTANCE = 2.5  # rounds times rate
PATIENT_SHARE = 0.2
STILL_GAINING, FURTHER = 0.95, 1.4  # a trial whose best round is this late could have gone further
MOST_TRIAL_ROUNDS = 20_000
FIRST_SHARE_OF_TIME, TRIALS_SHARE_OF_TIME = 0.25, 0.55
LIKELY_MEMBERS = 4
CLEAR_GAIN, LARGE_GAIN = 0.03, 0.08  # of the score, from joint features
RETRIAL_NOISE = 0.01  # of the loss: a trial that fitted so much noise is run again without it


@dataclass(frozen=True, eq=False)
class Trial:
    recipe: Recipe
    settings: Settings
    n_rounds: int
    score: float
    folds: list[FoldModel]
    loss: float  # on the held-out rows, whatever the score is
    history: History
    n_grown: int  # rounds, with those past the best
    seconds: float
    rounds_needed: float
    was_cut_short: bool  # by the time limit

    @property
    def seconds_per_round(self) -> float:
        """Of one fold."""
        return self.seconds / max(1, self.n_grown) / len(self.folds)

    @property
    def cost_per_round(self) -> float:
        """Of scoring, for each output that has trees of its own."""
        forest = self.folds[0].model.forest
        return tree_cost((len(forest.feature) / max(1, forest.n_trees) + 1) / 2, forest.leaf_width)


class StoppedEarly(Exception):
    """A callback ended the fit during a trial."""

    def __init__(self, fold: FoldModel) -> None:
        self.fold = fold


class Trials:
    """Validation rows make the one fold; without them, folds are cut from the training rows."""

    def __init__(self, session: Session, whole: Plan, roles: np.ndarray, budget: Budget) -> None:
        self._session, self._budget, self._whole = session, budget, whole
        self._finder = FeatureFinder(session, whole.start)
        folds = [roles] if session.count(roles, VALIDATE) else self._folds(roles)
        self._balances = [balance(session.data, fold, session.settings) for fold in folds]
        self._plans = self._fold_plans()
        self.held_out_value: np.ndarray | None = None
        self._likely_rounds = 0.0  # of the next trial
        self.ran_out_of_time = False  # in the first trial, which then says too little

    def _fold_plans(self) -> list[Plan]:
        seeds = [member_seed(self._session, -1 - fold) for fold in range(len(self._balances))]
        return [
            self._with_features(
                replace(
                    self._whole,
                    balance=own,
                    settings=replace(self._whole.settings, random_state=seed),
                )
            )
            for own, seed in zip(self._balances, seeds, strict=True)
        ]

    def plan_for(self, trial: Trial, settings: Settings) -> Plan:
        """Of all the rows, and the columns that the trials kept."""
        plan = replace(self._whole, settings=settings, regularization=trial.recipe.regularization)
        plan = self._with_features(plan)
        return self._with_joint(plan) if trial.recipe.is_joint else plan

    def _with_joint(self, plan: Plan) -> Plan:
        regularized = replace(plan, regularization=self._budget.recipes[0].regularization)
        found = self._finder.with_joint(regularized, self.held_out_value)
        return replace(found, regularization=plan.regularization)

    def _with_features(self, plan: Plan) -> Plan:
        return self._finder.with_basics(shortlisted(self._session, plan))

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
        session, recipes = self._session, self._budget.recipes
        if session.derives_features and len(recipes) > 1:
            recipes = with_joint_recipes(recipes)
        first_until, until = map(self._moment, (FIRST_SHARE_OF_TIME, TRIALS_SHARE_OF_TIME))
        trials = [self._first(recipes, first_until, until)]
        for number, recipe in enumerate(recipes[1:], 2):
            is_late = session.is_past(until and until - trials[0].seconds)
            if not is_late and not self.ran_out_of_time and self._is_promising(recipe, trials):
                self._allot(len(recipes) - number + 1, trials[0])
                trials.append(self._try(recipe, f"trial {number} of {len(recipes)}", until))
        return trials

    def _moment(self, share: float) -> float | None:
        """When this share of the time that is left will have passed."""
        left = self._session.seconds_left()
        return None if left == math.inf else time.monotonic() + share * left

    def _first(
        self, recipes: Sequence[Recipe], first_until: float | None, until: float | None
    ) -> Trial:
        """It also settles which columns are used, and whether outputs share their trees."""
        session, stage = self._session, f"trial 1 of {len(recipes)}"
        self._allot(len(recipes), None)
        trial = self._try(recipes[0], stage, first_until)
        self.ran_out_of_time = trial.was_cut_short
        if trial.was_cut_short:
            return trial
        if self._screen(trial) and not session.is_past(until and until - trial.seconds):
            self._allot(len(recipes), trial)
            trial = self._try(recipes[0], stage, until)
        if tries_unshared(session) and not session.is_past(until and until - trial.seconds):
            self._allot(len(recipes), trial)
            trial = self._shared_or_not(trial, stage, until)
        return trial

    def _allot(self, n_trials: int, first: Trial | None) -> None:
        """Tell the outlook the next trial's share of the work that is left, in trees."""
        budget = self._budget
        self._likely_rounds = budget.trial_rounds / 2 if first is None else first.n_grown
        needed = self._likely_rounds if first is None else first.rounds_needed
        blend = min(budget.scoring_cost, LIKELY_MEMBERS * budget.slowdown * needed)
        trial = len(self._plans) * self.training_share * max(1, self._likely_rounds)
        self._session.outlook.allot(trial / (n_trials * trial + blend))

    @lazy
    def _joint_plans(self) -> list[Plan]:
        return [self._with_joint(plan) for plan in self._plans]

    def _is_promising(self, recipe: Recipe, trials: list[Trial]) -> bool:
        """The first shape is tried with and without joint features, and that guides the rest."""
        first = trials[0]
        if recipe.name == first.recipe.name:
            pairs = zip(self._plans, self._joint_plans, strict=True)
            return any(plain.table is not joint.table for plain, joint in pairs)
        joint = next((trial for trial in trials if trial.recipe.is_joint), None)
        if joint is None:
            return not recipe.is_joint
        gain = (first.score - joint.score) / (self._session.objective.loss_unit(first.score) or 1.0)
        if recipe.name == "deep" and self._session.settings.effort < 2:  # too slow to try twice
            return recipe.is_joint == (gain > CLEAR_GAIN)
        return gain > -CLEAR_GAIN if recipe.is_joint else gain < LARGE_GAIN

    def _shared_or_not(self, shared: Trial, stage: str, deadline: float | None) -> Trial:
        """The better of `shared` and a tree for each output, whose way later trials follow."""
        before = self._whole, self._plans
        self._whole = replace(self._whole, shared_trees=False)
        self._plans = [replace(plan, shared_trees=False) for plan in self._plans]
        if (unshared := self._try(shared.recipe, stage, deadline)).score < shared.score:
            return unshared
        self._whole, self._plans = before
        return shared

    def _screen(self, trial: Trial) -> bool:
        """Drop the columns that have no held-out value, and say whether they spoilt the trial."""
        session = self._session
        if session.control.checkpoint is not None:  # which has seen every fold
            return False
        found = screened(trial.folds)
        self.held_out_value = found.value if found.value.any() else None
        if not found.is_dropped.any():
            return False
        table = session.narrowed(self._whole.table, ~found.is_dropped)
        self._whole = replace(self._whole, table=table)
        self._finder.drop(found.is_dropped)
        self._plans = self._fold_plans()
        return found.noise > RETRIAL_NOISE * session.objective.loss_unit(trial.loss)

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
            for plan in (self._joint_plans if recipe.is_joint else self._plans)
        ]
        rate = float(settings.learning_rate)
        most = min(
            MOST_TRIAL_ROUNDS, math.ceil(budget.trial_rounds * max(1, budget.trial_rate / rate))
        )

        def waits(best: int) -> int:
            return settings.patience or int(PATIENT_DISTANCE / rate + PATIENT_SHARE * best)

        def likely(best: int) -> float:
            return max(self._likely_rounds, best + waits(best))

        started = time.monotonic()
        stopping = Stopping(most, waits, deadline=deadline, stage=stage, likely_rounds=likely)
        loop = session.loop(plans, stopping)

        def fold_at(number: int, n_rounds: int) -> FoldModel:
            forest = loop.boosters[number].backend.forest(n_rounds)
            model = session.extended(plans[number].start, forest, {}, chosen_in(settings))
            return FoldModel(plans[number], model)

        try:
            loop.run(session.control.callbacks, lambda n_rounds: fold_at(-1, n_rounds).model)
        except Interrupted as interruption:
            fold = FoldModel(plans[-1], interruption.model)
            interruption.held_out = partial(pooled_scores, [fold])
            raise
        if loop.was_told_to_stop:
            raise StoppedEarly(fold_at(-1, loop.n_rounds))
        seconds = max(session.data.communicator.gather(time.monotonic() - started))
        history, kept = loop.history(), loop.kept_rounds
        return Trial(
            recipe,
            settings,
            kept,
            float(history[loop.stopping.follows][kept]),
            [fold_at(number, kept) for number in range(len(plans))],
            float(history["validation_loss"][kept]),
            history,
            loop.n_rounds,
            seconds,
            kept * (FURTHER if kept > STILL_GAINING * most else 1.0),
            loop.was_stopped,
        )


def member_seed(session: Session, number: int) -> int:
    return int(hashed(session.settings.seed, Purpose.MEMBERS, [number])[0])
