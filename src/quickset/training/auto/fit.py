"""n_estimators='auto': try a few tree shapes on held-out rows, then blend them on all rows."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.model import Model
from quickset.runtime.team import Team
from quickset.training.auto.blend import Blend, Member
from quickset.training.auto.recipes import LARGEST_RATE, Budget, budget_for
from quickset.training.auto.target_statistics import TargetStatistics
from quickset.training.auto.trials import StoppedEarly, Trial, Trials, member_seed
from quickset.training.booster import Booster
from quickset.training.defaults import chosen_in, plain_settings
from quickset.training.folds import training_only
from quickset.training.loop import Loop, Stopping
from quickset.training.parameters import AUTO
from quickset.training.results import FitResult
from quickset.training.session import Session

FEWEST_ROWS = 50  # with fewer, held-out rows say nothing
UNTRIED_ROUNDS = 100
HALF_WEIGHT_GAP = 0.04  # a score this much worse than the best's halves a weight
SMALLEST_WEIGHT = 0.12
FEWEST_ROUNDS = 100
LEAST_SLOWDOWN = 0.7  # a model that would be slow to score takes longer steps than its trial
EXTRA_DISTANCE = 0.4  # more rows bear more boosting: this share of the increase in rows

Weighted = Sequence[tuple[Trial, float]]


def fit_automatically(session: Session, roles: np.ndarray) -> FitResult:
    settings, n_rows = session.settings, session.count(roles, TRAIN)
    may_steer = settings.patience or not session.control.validation_only_judges
    steers = session.count(roles, VALIDATE) and settings.early_stopping_rounds and may_steer
    whole = session.plan(roles, plain_settings(settings, session.objective, n_rows))
    if not steers and n_rows < FEWEST_ROWS:
        loop = session.loop([whole], Stopping(UNTRIED_ROUNDS))
        return _run(session, loop, chosen_in(whole.settings))

    budget = budget_for(session.objective, n_rows, settings.effort)
    whole = replace(whole, shared_trees=budget.shared_trees)
    statistics = TargetStatistics(session, whole.start)
    trials = Trials(session, whole, roles if steers else training_only(roles), statistics, budget)
    try:
        weighted = _weigh(trials.run())
    except StoppedEarly as stopped:
        return FitResult(stopped.model, was_stopped=True)
    if not any(trial.n_rounds for trial, _ in weighted):  # nothing improves on the checkpoint
        return FitResult(whole.start)
    more_rows = 0.0 if steers else 1 / trials.training_share - 1
    members = []
    for number, (trial, weight, n_rounds, rate) in enumerate(
        _sized(session, budget, weighted, more_rows)
    ):
        own = replace(trial.settings, learning_rate=rate, random_state=member_seed(session, number))
        plan = replace(whole, settings=own, regularization=trial.recipe.regularization)
        members.append(Member(statistics.added(plan), n_rounds, weight))
    team = Team(session.threads_for(1)[1])
    blend = Blend(members, session.scores(whole.start), team, session.measures(roles))
    stopping = Stopping(blend.n_rounds, (lambda best: blend.n_rounds) if steers else None)
    loop = session.watching([Booster(members[0].plan, blend)], stopping)
    result = _run(session, loop, _described(members, weighted))
    return replace(result, held_out=lambda: trials.held_out(weighted))


def _run(session: Session, loop: Loop, chosen: dict[str, Any]) -> FitResult:
    (booster,) = loop.boosters

    def model_at(n_rounds: int) -> Model:
        forest = booster.backend.forest(n_rounds)
        return session.extended(booster.plan.start, forest, loop.history(n_rounds), chosen)

    loop.run(session.control.callbacks, model_at)
    return FitResult(model_at(loop.kept_rounds), was_stopped=loop.was_stopped)


def _weigh(trials: Sequence[Trial]) -> Weighted:
    """Nearly equal trials share the weight, since their errors partly cancel. Best first."""
    trials = sorted(trials, key=lambda trial: trial.score)
    best = trials[0].score
    gaps = [(trial.score - best) / (abs(best) or 1.0) / HALF_WEIGHT_GAP for trial in trials]
    odds = [1 / (1 + gap * min(gap, 1e9)) for gap in gaps]
    kept = [value for value in odds if value >= SMALLEST_WEIGHT * math.fsum(odds)] or [1.0]
    return [(trial, value / math.fsum(kept)) for trial, value in zip(trials, kept, strict=False)]


def _sized(
    session: Session, budget: Budget, weighted: Weighted, more_rows: float
) -> list[tuple[Trial, float, int, float]]:
    """Each member's rounds and rate. It goes as far as its trial, in steps as short as allowed."""
    needed = [max(1.0, trial.n_rounds * (1 + EXTRA_DISTANCE * more_rows)) for trial, _ in weighted]
    counts = needed
    if session.settings.learning_rate == AUTO:
        cost = math.fsum(n * t.cost_per_round for n, (t, _) in zip(needed, weighted, strict=True))
        least = max(LEAST_SLOWDOWN, budget.trial_rate / LARGEST_RATE)
        slowdown = max(least, min(budget.slowdown, budget.scoring_cost / cost))
        counts = [
            max(n * slowdown, FEWEST_ROUNDS * min(1.0, session.settings.effort)) for n in needed
        ]
    affordable = 1.0
    if session.deadline is not None:
        seconds = sum(n * t.seconds_per_round for n, (t, _) in zip(counts, weighted, strict=True))
        left = min(session.data.communicator.gather(session.deadline - time.monotonic()))
        affordable = min(1.0, max(0.0, left) / (seconds * 2 * (1 + more_rows)))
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
        | chosen_in(member.plan.settings)
        | {"trial_score": trial.score}
        for member, (trial, weight) in zip(members, weighted, strict=True)
    ]
    return chosen_in(members[0].plan.settings) | {"members": described}
