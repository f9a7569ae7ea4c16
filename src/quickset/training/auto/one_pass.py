"""When the default fit does without trials, and how its `Stages` become a model."""

from dataclasses import replace
from functools import partial

import numpy as np

from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.model import Model
from quickset.runtime.errors import DataError
from quickset.training.auto.held_out import pooled_history, pooled_scores, replayed_history
from quickset.training.auto.recipes import Budget
from quickset.training.auto.schedule import Schedule
from quickset.training.auto.shortlist import shortlist_size, shortlisted
from quickset.training.auto.stages import Stages
from quickset.training.booster import Booster, Plan
from quickset.training.defaults import chosen_in
from quickset.training.derived.finder import FeatureFinder
from quickset.training.evaluation.histories import stage_curve
from quickset.training.loop import Loop, Stopping
from quickset.training.results import FitResult
from quickset.training.rows.balancing import balance
from quickset.training.rows.folds import holding_out, training_only
from quickset.training.session import Session

# Rows times features and outputs, an output counting as several. Above it, trials take too long.
LARGE_WORK, WORK_PER_OUTPUT = 7_000_000, 8
ROUNDS_FOR_TRIALS = 600, 4000  # that a time limit must leave room for; few rows need fewer
# A round's usual time for each of those values, where searching its nodes counts as more rows.
SECONDS_PER_VALUE, SEARCH_ROWS = 1e-9, 12_000
TEXT_FITS = 12  # the trials' share of the time must hold one for each fold, and more
HELD_ROWS, HELD_SHARES = 25_000, (0.02, 0.15)
HELD_EVENTS, RARE_EVENTS = 1500, 0.1  # to hold out; and a share of the rows
# Classes of so few rows, on average, can spare fewer, if that still holds out enough in all.
THIN_CLASS, THIN_HELD_SHARE, FEWEST_THIN_ROWS = 50, 0.05, 4000


def affords_trials(session: Session, whole: Plan, roles: np.ndarray) -> bool:
    n_rows, n_outputs = session.count(roles, TRAIN), session.objective.n_outputs
    width = shortlist_size(len(whole.table.features), n_rows) + WORK_PER_OUTPUT * n_outputs
    if n_rows * width > LARGE_WORK * max(1.0, session.settings.effort):
        return False
    if session.deadline is None:
        return True
    n_threads = session.threads_for(1)[1] * session.data.communicator.size
    one_round = SECONDS_PER_VALUE * width * (n_rows / n_threads + SEARCH_ROWS)
    needed = one_round * float(np.clip(n_rows / 2, *ROUNDS_FOR_TRIALS))
    needed += TEXT_FITS * FeatureFinder(session, whole.start).text_seconds()
    return not session.is_past(session.deadline - needed)


def fit_in_one_pass(
    session: Session, whole: Plan, roles: np.ndarray, budget: Budget, steers: bool
) -> FitResult | None:
    """None where only trials can judge the loss, or where no rows can be held out."""
    settings = session.settings
    if session.objective.function is not None:
        return None
    held, n_rows, n_events = whole, session.count(roles, TRAIN), _count_events(session, roles)
    if not steers:
        share = float(
            np.clip(max(HELD_ROWS / n_rows, HELD_EVENTS / max(1, n_events)), *HELD_SHARES)
        )
        if FEWEST_THIN_ROWS <= n_rows < THIN_CLASS * len(session.objective.class_names):
            share = min(share, THIN_HELD_SHARE)
        try:
            fold = holding_out(session.data, share, settings.seed, training_only(roles))
        except DataError:  # too few groups or times
            return None
        held = replace(whole, balance=balance(session.data, fold, settings))
    held = FeatureFinder(session, whole.start).with_basics(shortlisted(session, held))
    schedule = Schedule(budget, n_rows, n_events < RARE_EVENTS * n_rows)
    stages = Stages(session, held, None if steers else whole.balance, budget, schedule, steers)
    result = _run(session, stages, held, budget, steers)
    is_watched = session.count(roles, VALIDATE) and not (
        steers or session.control.validation_only_judges
    )
    if settings.score_each_iteration or is_watched:
        history = result.model.history | replayed_history(whole, result.model)
        return replace(result, model=replace(result.model, history=history))
    return result


def _count_events(session: Session, roles: np.ndarray) -> int:
    """Training rows outside the commonest class, or else with a target other than 0."""
    targets, everyone = session.data.targets.take(roles == TRAIN), session.data.communicator
    n_rows = everyone.count(len(targets))
    n_strata = int(everyone.peak(targets.strata)) + 1
    n_events = n_rows - everyone.sum(np.bincount(targets.strata, minlength=n_strata)).max()
    return int(n_events or everyone.count(np.count_nonzero(targets.target)))


def _run(session: Session, stages: Stages, held: Plan, budget: Budget, steers: bool) -> FitResult:
    most, patience = 2 * budget.staged_rounds, session.settings.patience
    stopping = Stopping(most, (lambda best: patience or most) if steers else None)
    stopping = replace(stopping, deadline=session.deadline, likely_rounds=stages.likely_rounds)
    session.outlook.allot(1.0)
    booster = Booster(held, stages)
    loop = (
        session.watching([booster], stopping)
        if steers
        else Loop([booster], stopping, outlook=session.outlook)
    )

    def model_at(n_rounds: int) -> Model:
        history = {k: v for k, v in loop.history(n_rounds).items() if k.startswith("validation")}
        last = {"shape": "staged", "weight": 1.0, "rounds": n_rounds} | chosen_in(stages.settings)
        chosen = chosen_in(stages.settings) | {"members": [last]}
        chosen["learning_rate"] = stages.mean_rate(n_rounds)  # the last stage's is the slowest
        start = replace(held.start, held_out_value=stages.held_out_value)
        return session.extended(start, stages.forest(n_rounds), history, chosen)

    loop.run(session.control.callbacks, model_at)
    result = FitResult(model_at(loop.kept_rounds), was_stopped=loop.was_told_to_stop)
    folds = [stages.held_out or stages.so_far()]
    curve = stage_curve(stages.held_out_losses, loop.kept_rounds)
    return replace(
        result if steers else result.with_curves(curve),
        held_out=partial(pooled_scores, folds),
        held_out_history=partial(pooled_history, folds, loop.kept_rounds),
    )
