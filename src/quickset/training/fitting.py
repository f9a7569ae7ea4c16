"""Fitting one model, and cross-validating it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from quickset.engine.backend import VALIDATE
from quickset.model.model import Model
from quickset.runtime.errors import DataError, ParameterError
from quickset.training.auto.fit import HeldOut, fit_automatically
from quickset.training.calibration import calibrated, options_needing_held_out
from quickset.training.checks import reject_inert
from quickset.training.dataset import Dataset
from quickset.training.defaults import plain_settings
from quickset.training.folds import default_roles, make_folds, training_only
from quickset.training.loop import Callback, History, Interrupted, Loop, Stopping
from quickset.training.parameters import AUTO, parameters_for
from quickset.training.session import Session

HELD_OUT_FOLDS = 4
# Parameters that do not change what any one round grows.
AFTER_BOOSTING = {
    "n_estimators", "time_limit", "early_stopping_rounds", "eval_metric", "score_each_iteration",
    "calibration", "threshold", "false_negative_cost", "prediction_intervals", "result_dtype",
}  # fmt: skip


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
    return fit_with_trials(data, params, checkpoint, callbacks)[0]


def fit_with_trials(
    data: Dataset,
    params: Mapping[str, Any],
    checkpoint: Model | None,
    callbacks: Sequence[Callback],
) -> tuple[Model, HeldOut | None]:
    """The model and, if trials sized it, their scores on rows that they held out."""
    session, roles = Session(data, params, checkpoint, callbacks), default_roles(data)
    validates = data.total_rows > data.total_train
    reject_inert(session, validates)
    _check_held_out(session, validates)
    if session.options["n_estimators"] == AUTO:
        model, held_out = fit_automatically(session, roles)
        return _finished(session, model, roles, None if validates else held_out), held_out
    return _finished(session, _fit_fixed(session, [roles]).models[0], roles), None


def cross_validate(
    data: Dataset,
    params: Mapping[str, Any],
    folds: Sequence[np.ndarray],
    checkpoint: Model | None = None,
    callbacks: Sequence[Callback] = (),
) -> CrossValidation:
    """One model for each fold, from one binning. Early stopping follows the folds' pooled score."""
    session = Session(data, params, checkpoint, callbacks)
    reject_inert(session, validates=True)
    _check_held_out(session, validates=False)
    # A fold's model must size and calibrate itself without seeing the rows that will judge it.
    unseen = [training_only(roles) for roles in folds]
    if session.options["n_estimators"] != AUTO:
        result = _fit_fixed(session, folds)
        pairs = zip(result.models, unseen, strict=True)
        return replace(result, models=[_finished(session, *pair) for pair in pairs])
    models = []
    for roles in unseen:
        model, held_out = fit_automatically(session, roles)
        models.append(_finished(session, model, roles, held_out))
    return CrossValidation(models, {}, None)


def _needs_fresh_rows(session: Session) -> bool:
    """A checkpoint may have seen any training row, so folds must be able to grow it again."""
    if session.checkpoint is None:
        return False
    before, now = session.checkpoint.params, session.params
    changed = {name for name in now if before.get(name) != now[name]} - AFTER_BOOSTING
    return bool(changed) or AUTO in (before["n_estimators"], now["n_estimators"])


def _check_held_out(session: Session, validates: bool) -> None:
    names = options_needing_held_out(session.options)
    if names and not validates and _needs_fresh_rows(session):
        raise ParameterError(
            f"{names[0]} needs rows that the checkpoint has not seen. Give validation rows, or "
            "continue a fixed number of rounds with unchanged parameters.",
            names[0],
        )


def _finished(
    session: Session, model: Model, roles: np.ndarray, held_out: HeldOut | None = None
) -> Model:
    """With its threshold, calibration and intervals. Validation rows stay fit to judge them."""
    options = session.options
    if isinstance(options.get("threshold"), int | float):
        model = replace(model, threshold=float(options["threshold"]))
    if not options_needing_held_out(options):
        return model
    try:
        scored = _scored(session, model, roles) if _needs_fresh_rows(session) else None
        scored = scored or (held_out() if held_out else None)
        scored = scored or _out_of_fold(session, model, training_only(roles))
        return calibrated(model, session.data, *scored, options)
    except KeyboardInterrupt:  # which may carry the model of an inner fold
        raise Interrupted(model) from None


def _scored(session: Session, model: Model, roles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, shape = np.flatnonzero(roles == VALIDATE), (len(roles), model.n_outputs)
    raw = np.broadcast_to(session.scores(model).T, shape)[rows]
    return rows, raw if model.prior_shift is None else raw + model.prior_shift


def _out_of_fold(
    session: Session, model: Model, roles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Scores for the training rows, from new folds that are grown as `model` was."""
    data = session.data
    params = {name: session.options[name] for name in parameters_for(data.task)}
    params["time_limit"] = None
    is_automatic = params["n_estimators"] == AUTO
    if is_automatic and (scored := fit_automatically(Session(data, params), roles)[1]()):
        return scored
    params |= {"n_estimators": model.forest.n_iterations, "early_stopping_rounds": None}
    quiet = Session(data, params | {"score_each_iteration": False})
    try:
        folds = make_folds(data, HELD_OUT_FOLDS, params["random_state"], roles)
    except DataError as error:
        name = options_needing_held_out(params)[0]
        raise DataError(f"{name} is learned from {HELD_OUT_FOLDS} folds. {error}") from None
    members = _fit_fixed(quiet, [training_only(fold) for fold in folds]).models
    rows, raw = zip(*map(partial(_scored, quiet), members, folds), strict=True)
    return np.concatenate(rows), np.concatenate(raw)


def _fit_fixed(session: Session, folds: Sequence[np.ndarray]) -> CrossValidation:
    options, data = session.options, session.data
    validates = data.communicator.count((folds[0] == VALIDATE).sum()) > 0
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
