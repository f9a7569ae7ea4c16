"""Fitting one model, and cross-validating it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from quickset.engine.backend import VALIDATE
from quickset.model.model import Model
from quickset.runtime.errors import DataError, ParameterError
from quickset.training.auto.fit import fit_automatically
from quickset.training.calibration import calibrated
from quickset.training.checks import reject_unused
from quickset.training.dataset import Dataset
from quickset.training.defaults import chosen_in, plain_settings
from quickset.training.folds import default_roles, make_folds, training_only
from quickset.training.loop import Interrupted, Loop, Stopping
from quickset.training.parameters import AUTO, Settings
from quickset.training.profile import with_profile
from quickset.training.results import CrossValidation, FitResult, HeldOut
from quickset.training.session import FitControl, Session

HELD_OUT_FOLDS = 4
# Parameters that do not change what any one round grows.
AFTER_BOOSTING = {
    "n_estimators", "time_limit", "early_stopping_rounds", "eval_metric", "score_each_iteration",
    "calibration", "threshold", "false_negative_cost", "prediction_intervals", "result_dtype",
}  # fmt: skip


def fit_model(data: Dataset, settings: Settings, control: FitControl | None = None) -> FitResult:
    """Train on the training rows, stopping early on the validation rows if asked to."""
    session, roles = Session(data, settings, control or FitControl()), default_roles(data)
    validates = data.total_rows > data.total_train
    reject_unused(settings, len(session.objective.class_names), validates)
    _check_held_out(session, validates)
    if settings.is_automatic:
        result = fit_automatically(session, roles)
        result = replace(result, model=with_profile(session, result.model))
    else:
        fixed = _fit_fixed(session, [roles], profiles=True)
        result = FitResult(fixed.models[0], was_stopped=fixed.was_stopped)
    held_out = None if validates else result.held_out
    return replace(result, model=_finished(session, result.model, roles, held_out))


def cross_validate(
    data: Dataset,
    settings: Settings,
    folds: Sequence[np.ndarray],
    control: FitControl | None = None,
) -> CrossValidation:
    """One model for each fold, from one binning. Early stopping follows the folds' pooled score."""
    control = control or FitControl()
    session = Session(data, settings, control)
    reject_unused(settings, len(session.objective.class_names), validates=True)
    _check_held_out(session, validates=False)
    # A fold's model must size and calibrate itself without seeing the rows that will judge it.
    unseen = [training_only(roles) for roles in folds]
    if not settings.is_automatic:
        result = _fit_fixed(session, folds)
        pairs = zip(result.models, unseen, strict=True)
        return replace(result, models=[_finished(session, *pair) for pair in pairs])
    models = []
    for roles in unseen:
        own = Session(data, settings, replace(control, time_share=control.time_share / len(folds)))
        fitted = fit_automatically(own, roles)
        models.append(_finished(own, fitted.model, roles, fitted.held_out))
    return CrossValidation(models, {}, None)


def _needs_fresh_rows(session: Session) -> bool:
    """A checkpoint may have seen any training row, so folds must be able to grow it again."""
    if (checkpoint := session.control.checkpoint) is None:
        return False
    before, now = checkpoint.params, session.params
    changed = {name for name in now if before.get(name) != now[name]} - AFTER_BOOSTING
    return bool(changed) or AUTO in (before["n_estimators"], now["n_estimators"])


def _check_held_out(session: Session, validates: bool) -> None:
    names = session.settings.needing_held_out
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
    settings = session.settings
    if isinstance(settings.threshold, int | float):
        model = replace(model, threshold=float(settings.threshold))
    if not settings.needing_held_out:
        return model
    try:
        scored = _scored(session, model, roles) if _needs_fresh_rows(session) else None
        scored = scored or (held_out() if held_out else None)
        scored = scored or _out_of_fold(session, model, training_only(roles))
        return calibrated(model, session.data, *scored, settings)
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
    data, settings = session.data, replace(session.settings, time_limit=None)
    if settings.is_automatic:
        held_out = fit_automatically(Session(data, settings, FitControl()), roles).held_out
        if held_out is not None:
            return held_out()
    size = model.forest.n_iterations
    plain = replace(
        settings, n_estimators=size, early_stopping_rounds=None, score_each_iteration=False
    )
    quiet = Session(data, plain, FitControl())
    try:
        folds = make_folds(data, HELD_OUT_FOLDS, settings.seed, roles)
    except DataError as error:
        name = settings.needing_held_out[0]
        raise DataError(f"{name} is learned from {HELD_OUT_FOLDS} folds. {error}") from None
    members = _fit_fixed(quiet, [training_only(fold) for fold in folds]).models
    rows, raw = zip(*map(partial(_scored, quiet), members, folds), strict=True)
    return np.concatenate(rows), np.concatenate(raw)


def _fit_fixed(
    session: Session, folds: Sequence[np.ndarray], profiles: bool = False
) -> CrossValidation:
    settings = plain_settings(session.settings, session.objective, session.data.total_train)
    plans, patience = [session.plan(roles, settings) for roles in folds], settings.patience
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
        scores = loop.boosters[0].backend.scores if is_current else None
        models = [with_profile(session, models[0], scores)]
    return CrossValidation(models, loop.history(n_rounds), n_rounds, loop.was_stopped)
