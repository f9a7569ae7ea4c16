"""How much of the blend each trial gets."""

import math
from collections.abc import Sequence

import numpy as np

from quickset.training.auto.held_out import pooled_scores
from quickset.training.auto.trials import Trial
from quickset.training.session import Session

HALF_WEIGHT_GAP = 0.04  # a score this much worse than the best's halves a weight
SMALLEST_WEIGHT = 0.12
N_PICKS = 10
NEAR_GAP = 0.05
# The share of the weight that is spread evenly, and how many trials stay, picked or not, if they
# are near the best. The fewer the rows, the less their picks can be trusted.
FEW_ROWS, WITH_FEW_ROWS, WITH_MANY_ROWS = 3000, (0.7, 5), (0.4, 3)

Weighted = Sequence[tuple[Trial, float]]


def weighed(session: Session, trials: Sequence[Trial]) -> Weighted:
    """The heaviest first. Some may be left out."""
    trials = sorted(trials, key=lambda trial: trial.score)
    unit = session.objective.loss_unit(trials[0].score) or 1.0
    gaps = [(trial.score - trials[0].score) / unit for trial in trials]
    follows_loss = session.settings.eval_metric == "loss" and session.objective.function is None
    picks = _picks(session, trials) if follows_loss and len(trials) > 1 else None
    odds = (
        _by_score(gaps)
        if picks is None
        else _by_picks(trials, gaps, picks, session.data.total_train)
    )
    pairs = [(trial, x / math.fsum(odds)) for trial, x in zip(trials, odds, strict=True) if x]
    return sorted(pairs, key=lambda pair: -pair[1])


def _by_score(gaps: list[float]) -> list[float]:
    """Nearly equal trials share the weight, since their errors partly cancel."""
    odds = [1 / (1 + (x := gap / HALF_WEIGHT_GAP) * min(x, 1e9)) for gap in gaps]
    kept = [value * (value >= SMALLEST_WEIGHT * math.fsum(odds)) for value in odds]
    return [1.0, *kept[1:]]


def _by_picks(
    trials: Sequence[Trial], gaps: list[float], picks: list[int], n_rows: int
) -> list[float]:
    """Joint features stay out of the model unless they lowered the held-out loss."""
    joins = any(count and trial.recipe.is_joint for trial, count in zip(trials, picks, strict=True))
    even_share, fewest = WITH_FEW_ROWS if n_rows < FEW_ROWS else WITH_MANY_ROWS
    stays = [count > 0 for count in picks]
    for place, (trial, gap) in enumerate(zip(trials, gaps, strict=True)):
        is_near = gap < NEAR_GAP and (joins or not trial.recipe.is_joint)
        stays[place] |= is_near and sum(stays) < fewest
    return [
        (1 - even_share) * count / N_PICKS + even_share * own / sum(stays)
        for count, own in zip(picks, stays, strict=True)
    ]


def _picks(session: Session, trials: Sequence[Trial]) -> list[int] | None:
    """Ensemble selection: add whichever trial most lowers the loss of the mean, again and again."""
    targets, everyone = session.data.targets, session.data.communicator
    rows, scores = zip(*(pooled_scores(trial.folds) for trial in trials), strict=True)
    if not everyone.count(len(rows[0])):
        return None
    order = np.argsort(rows[0])  # as on any number of workers
    own, scores = targets.take(rows[0][order]), tuple(each[order] for each in scores)
    objective, target = session.objective.among(own, everyone), own.target
    weight = 1.0 if own.weight is None else own.weight
    picks, total = [0] * len(trials), np.zeros(scores[0].shape)
    for count in range(1, N_PICKS + 1):
        means = ((total + each).T / count for each in scores)
        losses = [everyone.total(weight * objective.losses_at(target, m)) for m in means]
        best = losses.index(min(losses))
        picks[best] += 1
        total += scores[best]
    return picks
