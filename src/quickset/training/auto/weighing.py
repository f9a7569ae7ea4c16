"""How much of the blend each trial gets."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from quickset.objectives.objective import Objective
from quickset.runtime.lazy import lazy
from quickset.training.auto.held_out import pooled_scores
from quickset.training.auto.trials import Trial
from quickset.training.session import Session

HALF_WEIGHT_GAP = 0.04  # a score this much worse than the best's halves a weight
SMALLEST_WEIGHT = 0.12
N_PICKS = 10
NEAR_GAP, NEAR_ERRORS = 0.05, 2.0  # a trial is near the best if it is within either
# The share of the weight that is spread evenly, and how many trials stay, picked or not, if they
# are near the best. The fewer the rows, the less their picks can be trusted.
FEW_ROWS, WITH_FEW_ROWS, WITH_MANY_ROWS = 3000, (0.7, 5), (0.4, 3)

Weighted = Sequence[tuple[Trial, float]]


class _HeldOut:
    """The trials' scores for the rows that they held out."""

    def __init__(self, session: Session, trials: Sequence[Trial]) -> None:
        self._everyone = everyone = session.data.communicator
        rows, scores = zip(*(pooled_scores(trial.folds) for trial in trials), strict=True)
        order = np.argsort(rows[0])  # as on any number of workers
        self._targets = session.data.targets.take(rows[0][order])
        self.n_rows, self._scores = everyone.count(len(order)), [each[order].T for each in scores]
        self._objective = session.objective

    @lazy
    def _among(self) -> Objective:
        return self._objective.among(self._targets, self._everyone)

    def _losses(self, scores: np.ndarray) -> np.ndarray:
        weight: Any = 1.0 if self._targets.weight is None else self._targets.weight
        return np.asarray(weight * self._among.losses_at(self._targets.target, scores))

    def picks(self) -> list[int]:
        """Ensemble selection: again and again, add the trial that most lowers the mean's loss."""
        picks, total = [0] * len(self._scores), np.zeros_like(self._scores[0])
        for count in range(1, N_PICKS + 1):
            means = ((total + each) / count for each in self._scores)
            losses = [self._everyone.total(self._losses(mean)) for mean in means]
            best = losses.index(min(losses))
            picks[best] += 1
            total += self._scores[best]
        return picks

    def may_equal_first(self, place: int) -> bool:
        """Whether the trial's higher loss could be chance, as when a few rows make most of it."""
        excess = self._losses(self._scores[place]) - self._losses(self._scores[0])
        error = math.sqrt(self._everyone.total(np.square(excess)))
        return self._everyone.total(excess) < NEAR_ERRORS * error


def weighed(session: Session, trials: Sequence[Trial]) -> Weighted:
    """The heaviest first. Some may be left out."""
    trials = sorted(trials, key=lambda trial: trial.score)
    unit = session.objective.loss_unit(trials[0].score) or 1.0
    gaps = [(trial.score - trials[0].score) / unit for trial in trials]
    follows_loss = session.settings.eval_metric == "loss" and session.objective.function is None
    if follows_loss and len(trials) > 1 and (held_out := _HeldOut(session, trials)).n_rows:
        odds = _by_picks(session, trials, gaps, held_out)
    else:
        odds = _by_score(gaps)
    pairs = [(trial, x / math.fsum(odds)) for trial, x in zip(trials, odds, strict=True) if x]
    return sorted(pairs, key=lambda pair: -pair[1])


def _by_score(gaps: list[float]) -> list[float]:
    """Nearly equal trials share the weight, since their errors partly cancel."""
    odds = [1 / (1 + (x := gap / HALF_WEIGHT_GAP) * min(x, 1e9)) for gap in gaps]
    kept = [value * (value >= SMALLEST_WEIGHT * math.fsum(odds)) for value in odds]
    return [1.0, *kept[1:]]


def _by_picks(
    session: Session, trials: Sequence[Trial], gaps: list[float], held_out: _HeldOut
) -> list[float]:
    """Joint features stay out of the model unless they lowered the held-out loss."""
    picks = held_out.picks()
    joins = any(count and trial.recipe.is_joint for trial, count in zip(trials, picks, strict=True))
    even_share, fewest = WITH_FEW_ROWS if session.data.total_train < FEW_ROWS else WITH_MANY_ROWS
    fewest = round(fewest * math.sqrt(max(1.0, session.settings.effort)))
    stays = [count > 0 for count in picks]
    for place, (trial, gap) in enumerate(zip(trials, gaps, strict=True)):
        if not stays[place] and sum(stays) < fewest and (joins or not trial.recipe.is_joint):
            stays[place] = gap < NEAR_GAP or held_out.may_equal_first(place)
    return [
        (1 - even_share) * count / N_PICKS + even_share * own / sum(stays)
        for count, own in zip(picks, stays, strict=True)
    ]
