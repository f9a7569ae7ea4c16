"""Fitting one model, and cross-validating it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.training.automatic import fit_automatically
from quickset.training.dataset import Dataset
from quickset.training.defaults import plain_settings
from quickset.training.folds import default_roles
from quickset.training.loop import Callback, History, Loop, Stopping
from quickset.training.parameters import AUTO
from quickset.training.session import Session
from quickset.training.state import TRAIN, VALIDATE


@dataclass(frozen=True, eq=False)
class CrossValidation:
    models: list[Model]
    history: History  # pooled over the folds; empty when each fold chose its own size
    n_rounds: int | None  # that every fold's model has, early stopping included
    was_stopped: bool = False  # by a callback or the time limit


def fit_model(
    data: Dataset,
    params: Mapping[str, Any],
    checkpoint: Model | None = None,
    callbacks: Sequence[Callback] = (),
) -> Model:
    """Train on the training rows, stopping early on the validation rows if asked to."""
    session = Session(data, params, checkpoint, callbacks)
    roles, options = default_roles(data), session.options
    if options["n_estimators"] == AUTO:
        return fit_automatically(session, roles)[0]
    if isinstance(options["early_stopping_rounds"], int) and data.total_rows == data.total_train:
        message = "early_stopping_rounds needs validation rows or folds, or n_estimators='auto'."
        raise ParameterError(message, "early_stopping_rounds")
    return _fit_fixed(session, [roles]).models[0]


def cross_validate(
    data: Dataset,
    params: Mapping[str, Any],
    folds: Sequence[np.ndarray],
    checkpoint: Model | None = None,
    callbacks: Sequence[Callback] = (),
) -> CrossValidation:
    """One model for each fold, from one binning. Early stopping follows the folds' pooled score."""
    session = Session(data, params, checkpoint, callbacks)
    if session.options["n_estimators"] != AUTO:
        return _fit_fixed(session, folds)
    # A fold's model must choose its size without seeing the rows that will judge it.
    unseen = [np.where(roles == TRAIN, roles, 0) for roles in folds]
    return CrossValidation([fit_automatically(session, roles)[0] for roles in unseen], {}, None)


def _fit_fixed(session: Session, folds: Sequence[np.ndarray]) -> CrossValidation:
    options, data = session.options, session.data
    validates = data.peers.count((folds[0] == VALIDATE).sum()) > 0
    runs, chosen = [], []
    for roles in folds:
        start, balanced = session.start(roles)
        chosen.append(plain_settings(options, session.loss, data.total_train, start))
        measures = {"measures": validates or options["score_each_iteration"]}
        runs.append((start, session.plan(start, balanced, chosen[-1] | measures)))
    patience = options["early_stopping_rounds"]
    waits = (lambda best: patience) if isinstance(patience, int) else None
    loop = session.loop(runs, Stopping(options["n_estimators"], waits))

    def model_at(fold: int, n_rounds: int) -> Model:
        booster = loop.boosters[fold]
        history = (loop if len(folds) == 1 else Loop([booster], Stopping(0))).history(n_rounds)
        return session.extended(runs[fold][0], booster.forest(n_rounds), history, chosen[fold])

    loop.run(session.callbacks, partial(model_at, 0))
    n_rounds = loop.kept_rounds
    models = [model_at(fold, n_rounds) for fold in range(len(folds))]
    return CrossValidation(models, loop.history(n_rounds), n_rounds, loop.was_stopped)
