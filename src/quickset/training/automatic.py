"""n_estimators='auto': the average of early-stopped fold models."""

from collections.abc import Callable
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.runtime.hashing import Purpose, hashed
from quickset.training.balancing import balance
from quickset.training.defaults import plain_settings, settled
from quickset.training.folds import make_folds
from quickset.training.harvest import averaged
from quickset.training.loop import Stopping
from quickset.training.session import Session
from quickset.training.state import TRAIN, VALIDATE

FEWEST_ROWS = 50

# Rows that some fold model did not learn from, and its raw scores for them: (rows, outputs).
HeldOut = Callable[[], tuple[np.ndarray, np.ndarray] | None]


def fit_automatically(session: Session, roles: np.ndarray) -> tuple[Model, HeldOut]:
    data, options = session.data, session.options
    n_rows = data.peers.count((roles == TRAIN).sum())
    validates = data.peers.count((roles == VALIDATE).sum()) > 0
    start, _ = session.start(roles)
    proposed = {
        "learning_rate": 0.05,
        "max_depth": 6,
        "min_samples_leaf": 10,
        "l2_regularization": 1.0,
        "subsample": 0.8,
        "max_features": 0.5,
    }
    chosen: dict[str, Any] = settled(proposed, options, session.loss, start)
    patience = options["early_stopping_rounds"]
    stopping = Stopping(
        int(2000 * options["effort"]),
        lambda best: patience if isinstance(patience, int) else 50,
        is_size_known=False,
    )
    folds = [roles]
    if not validates and n_rows < FEWEST_ROWS:
        chosen, stopping = plain_settings(options, session.loss, n_rows, start), Stopping(100)
    elif not validates:
        folds = make_folds(data, 4, options["random_state"], roles)
    seeds = hashed(options["random_state"], Purpose.MEMBERS, np.arange(len(folds)))
    runs = [
        (
            start,
            session.plan(
                start,
                balance(data, fold, options),
                chosen | {"measures": True, "random_state": seed},
            ),
        )
        for fold, seed in zip(folds, seeds, strict=True)
    ]
    loop = session.loop(runs, stopping)

    def model_at(n_rounds: int) -> Model:
        forest = averaged([booster.forest(n_rounds) for booster in loop.boosters])
        return session.extended(
            start, forest, loop.history(n_rounds), chosen | {"notes": {"fold_models": len(folds)}}
        )

    loop.run(session.callbacks, model_at)

    def held_out() -> tuple[np.ndarray, np.ndarray] | None:
        rows, scores = [], []
        for (member, plan), booster in zip(runs, loop.boosters, strict=True):
            rows.append(np.flatnonzero(plan.balance.roles == VALIDATE))
            member = session.extended(member, booster.forest(loop.kept_rounds), {}, {})
            shift = 0.0 if plan.balance.prior_shift is None else plan.balance.prior_shift
            scores.append(session.scores(member).T[rows[-1]] + shift)
        return (np.concatenate(rows), np.concatenate(scores)) if stopping.patience else None

    return model_at(loop.kept_rounds), held_out
