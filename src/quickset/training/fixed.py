"""A fit of a given number of rounds, on one set of rows or on each of several folds."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from quickset.model.model import Model
from quickset.training.defaults import chosen_in, plain_settings
from quickset.training.loop import Loop, Stopping
from quickset.training.profile import with_profile
from quickset.training.results import CrossValidation
from quickset.training.session import Session


def fit_fixed(
    session: Session, folds: Sequence[np.ndarray], profiles: bool = False
) -> CrossValidation:
    settings = plain_settings(session.settings, session.objective, session.data.total_train)
    plans, patience = [session.plan(roles, settings) for roles in folds], settings.patience
    if session.derives_features:
        from quickset.training.derived.finder import FeatureFinder

        plans = list(map(FeatureFinder(session, plans[0].start).as_requested, plans))
    waits = None if patience is None else lambda best: patience
    loop = session.loop(
        plans, Stopping(int(settings.n_estimators) - session.control.rounds_done, waits)
    )

    def model_at(fold: int, n_rounds: int) -> Model:
        booster = loop.boosters[fold]
        history = (loop if len(folds) == 1 else Loop([booster], Stopping(0))).history(n_rounds)
        forest = booster.backend.forest(n_rounds)
        return session.extended(plans[fold].start, forest, history, chosen_in(settings))

    loop.run(session.control.callbacks, partial(model_at, 0))
    n_rounds = loop.kept_rounds
    models = [model_at(fold, n_rounds) for fold in range(len(folds))]
    if profiles:
        is_current = n_rounds == loop.n_rounds and not loop.was_stopped  # no tree was dropped
        scores = (
            loop.boosters[0].backend.scores if is_current and not plans[0].cross_fitted else None
        )
        models = [with_profile(session, models[0], scores)]
    return CrossValidation(models, loop.history(n_rounds), n_rounds, loop.was_stopped)
