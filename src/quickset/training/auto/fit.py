"""n_estimators='auto': try a few tree shapes on held-out rows, then blend them on all rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.model import Model
from quickset.runtime.team import Team
from quickset.training.auto.blend import Blend, Member, interleaved, side_by_side
from quickset.training.auto.continuing import continued_members
from quickset.training.auto.held_out import (
    FoldModel,
    pooled_history,
    pooled_scores,
    replayed_history,
)
from quickset.training.auto.one_pass import affords_trials, fit_in_one_pass
from quickset.training.auto.recipes import LARGEST_RATE, Budget, budget_for
from quickset.training.auto.sharing import shares_trees
from quickset.training.auto.trials import StoppedEarly, Trial, Trials, member_seed
from quickset.training.auto.weighing import Weighted, weighed
from quickset.training.booster import Booster, Plan
from quickset.training.defaults import chosen_in, plain_settings
from quickset.training.derived.finder import FeatureFinder
from quickset.training.evaluation.histories import trial_curves
from quickset.training.loop import Loop, Stopping
from quickset.training.parameters import AUTO
from quickset.training.results import FitResult
from quickset.training.rows.folds import training_only
from quickset.training.session import Session

FEWEST_ROWS = 50  # with fewer, held-out rows say nothing
UNTRIED_ROUNDS = 100
FEWEST_ROUNDS = 70
LEAST_SLOWDOWN = 0.7  # a model that would be slow to score takes longer steps than its trial
EXTRA_DISTANCE = 0.4  # more rows bear more boosting: this share of the increase in rows


def fit_automatically(session: Session, roles: np.ndarray) -> FitResult:
    settings, n_rows = session.settings, session.count(roles, TRAIN)
    whole = session.plan(roles, plain_settings(settings, session.objective, n_rows))
    if not settings.is_automatic:
        return _continued(session, whole)
    may_steer = settings.patience or not session.control.validation_only_judges
    steers = session.count(roles, VALIDATE) and settings.early_stopping_rounds and may_steer
    if not steers and n_rows < FEWEST_ROWS:
        whole = FeatureFinder(session, whole.start).with_basics(whole)
        loop = session.loop([whole], Stopping(UNTRIED_ROUNDS))
        return _run(session, loop, chosen_in(whole.settings))

    budget = budget_for(session.objective, n_rows, settings.effort)
    whole = replace(whole, shared_trees=shares_trees(session))
    in_one_pass = cache(partial(fit_in_one_pass, session, whole, roles, budget, bool(steers)))
    if not affords_trials(session, whole, roles) and (result := in_one_pass()):
        return result
    trials = Trials(session, whole, roles if steers else training_only(roles), budget)
    try:
        tried = trials.run()
    except StoppedEarly as stopped:
        return FitResult(stopped.fold.model, partial(pooled_scores, [stopped.fold]), True)
    if trials.ran_out_of_time and (result := in_one_pass()):
        return result
    return _blended(session, whole, budget, trials, weighed(session, tried), bool(steers))


def _blended(
    session: Session, whole: Plan, budget: Budget, trials: Trials, weighted: Weighted, steers: bool
) -> FitResult:
    if not any(trial.n_rounds for trial, _ in weighted):  # nothing improves on the checkpoint
        return FitResult(whole.start)
    more_rows = 0.0 if steers else 1 / trials.training_share - 1
    members = []
    for number, (trial, weight, n_rounds, rate) in enumerate(
        _sized(session, budget, weighted, more_rows)
    ):
        own = replace(trial.settings, learning_rate=rate, random_state=member_seed(session, number))
        members.append(Member(trials.plan_for(trial, own), n_rounds, weight))
    n_rounds = max(member.n_rounds for member in members)
    stopping = Stopping(n_rounds, (lambda best: n_rounds) if steers else None)
    session.outlook.allot(1.0)
    loop = _blending(session, whole, members, stopping)
    result = _run(session, loop, _described(members, weighted), trials.held_out_value)
    folds = cache(partial(_blended_folds, weighted, loop.kept_rounds))
    curves = trial_curves(weighted[0][0].history, weighted[0][0].n_rounds, loop.kept_rounds)
    return replace(
        result if steers else result.with_curves(curves),
        held_out=lambda: pooled_scores(folds()),
        held_out_history=lambda: pooled_history(folds()),
    )


def _continued(session: Session, whole: Plan) -> FitResult:
    settings, checkpoint = session.settings, session.control.checkpoint
    assert checkpoint is not None
    n_rounds, patience = int(settings.n_estimators) - session.control.rounds_done, settings.patience
    table, value = whole.table, checkpoint.held_out_value
    finder = FeatureFinder(session, whole.start)
    if value is not None:
        whole = replace(whole, table=session.narrowed(table, value > 0))
        finder.drop(value <= 0)
    members = continued_members(session, whole, finder)
    stopping = Stopping(n_rounds, None if patience is None else lambda best: patience)
    chosen = chosen_in(members[0].plan.settings) | {"members": checkpoint.chosen["members"]}
    return _run(session, _blending(session, whole, members, stopping), chosen, value)


def _blending(session: Session, whole: Plan, members: Sequence[Member], stopping: Stopping) -> Loop:
    team, measures = Team(session.threads_for(1)[1]), session.measures(whole.balance.roles)
    blend = Blend(members, session.scores(whole.start), team, measures)
    return session.watching([Booster(blend.plan, blend)], stopping)


def _run(
    session: Session, loop: Loop, chosen: dict[str, Any], value: np.ndarray | None = None
) -> FitResult:
    (booster,) = loop.boosters
    start = replace(booster.plan.start, held_out_value=value)
    is_cross_fitted = bool(booster.plan.cross_fitted)

    def model_at(n_rounds: int) -> Model:
        history = loop.history(n_rounds)
        if is_cross_fitted:
            # Training rows were boosted on statistics of other rows, which the model does not use.
            history = {k: v for k, v in history.items() if not k.startswith("training")}
        return session.extended(start, booster.backend.forest(n_rounds), history, chosen).pruned()

    loop.run(session.control.callbacks, model_at)
    model = model_at(loop.kept_rounds)
    if session.settings.score_each_iteration and is_cross_fitted:
        model = replace(model, history=model.history | replayed_history(booster.plan, model))
    return FitResult(model, was_stopped=loop.was_stopped)


def _blended_folds(weighted: Weighted, n_rounds: int) -> list[FoldModel]:
    """Each fold's trials, blended into as many rounds as the model has."""
    trials, weights = zip(*weighted, strict=True)
    blended = []
    for folds in zip(*(trial.folds for trial in trials), strict=True):
        joined = side_by_side([fold.model for fold in folds])
        sizes = [forest.n_iterations for forest in joined[1]]
        shares = [-(-np.arange(n_rounds + 1) * size // max(1, n_rounds)) for size in sizes]
        model = replace(joined[0], forest=interleaved(joined[1], shares, weights))
        blended.append(FoldModel(folds[0].plan, model))
    return blended


def _sized(
    session: Session, budget: Budget, weighted: Weighted, more_rows: float
) -> list[tuple[Trial, float, int, float]]:
    """Each member's rounds and rate. It goes a little past its trial, in shorter steps."""
    distance = budget.distance if session.settings.learning_rate == AUTO else 1.0
    distance *= 1 + EXTRA_DISTANCE * more_rows
    needed = [max(1.0, trial.rounds_needed * distance) for trial, _ in weighted]
    counts = needed
    if session.settings.learning_rate == AUTO:
        cost = math.fsum(n * t.cost_per_round for n, (t, _) in zip(needed, weighted, strict=True))
        least = max(LEAST_SLOWDOWN, budget.trial_rate / LARGEST_RATE)
        slowdown = max(least, min(budget.slowdown, budget.scoring_cost / cost))
        counts = [
            max(n * slowdown, FEWEST_ROUNDS * min(1.0, session.settings.effort)) for n in needed
        ]
    seconds = sum(n * t.seconds_per_round for n, (t, _) in zip(counts, weighted, strict=True))
    affordable = min(1.0, session.seconds_left() / (seconds * 2 * (1 + more_rows) or 1.0))
    sized = []
    for (trial, weight), n_needed, count in zip(weighted, needed, counts, strict=True):
        n_rounds, rate = (
            math.ceil(max(count * affordable, min(count, n_needed))),
            float(trial.settings.learning_rate),
        )
        if session.settings.learning_rate == AUTO:
            rate = float(f"{rate * n_needed / n_rounds:.3g}")
        sized.append((trial, weight, n_rounds, rate))
    return sized


def _described(members: Sequence[Member], weighted: Weighted) -> dict[str, Any]:
    """The heaviest member's settings, and a line about each."""
    described = [
        {"shape": trial.recipe.name, "weight": round(weight, 3), "rounds": member.n_rounds}
        | {"joint_features": trial.recipe.is_joint}
        | chosen_in(member.plan.settings)
        | {"trial_score": trial.score}
        for member, (trial, weight) in zip(members, weighted, strict=True)
    ]
    return chosen_in(members[0].plan.settings) | {"members": described}
