"""Fitting one model, and cross-validating it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quickset.training.checks import reject_unused
from quickset.training.finishing import check_held_out, extra_fits, finished
from quickset.training.fixed import fit_fixed
from quickset.training.loop import Interrupted
from quickset.training.parameters import Settings
from quickset.training.profile import with_profile
from quickset.training.results import CrossValidation, FitResult
from quickset.training.rows.dataset import Dataset
from quickset.training.rows.folds import default_roles, training_only
from quickset.training.session import FitControl, Session


def fit_model(data: Dataset, settings: Settings, control: FitControl | None = None) -> FitResult:
    """Train on the training rows, stopping early on the validation rows if asked to."""
    session, roles = _session(data, settings, control or FitControl()), default_roles(data)
    validates = data.total_rows > data.total_train
    reject_unused(settings, len(session.objective.class_names), validates)
    check_held_out(session, validates)
    try:
        if session.is_blended:
            result = _fit_automatically(session, roles)
            result = replace(result, model=with_profile(session, result.model))
        else:
            fixed = fit_fixed(session, [roles], profiles=True)
            result = FitResult(fixed.models[0], was_stopped=fixed.was_stopped)
    except Interrupted as stop:  # a second Ctrl-C does without what `finished` adds
        if data.communicator.size == 1 and stop.model.forest.n_iterations:
            stop.model = finished(session, stop.model, roles, None if validates else stop.held_out)
        raise
    held_out = None if validates and settings.needing_held_out else result.held_out
    return replace(result, model=finished(session, result.model, roles, held_out))


def _fit_automatically(session: Session, roles: np.ndarray) -> FitResult:
    from quickset.training.auto.fit import fit_automatically  # a fixed fit starts sooner

    return fit_automatically(session, roles)


def _session(data: Dataset, settings: Settings, control: FitControl) -> Session:
    share = control.time_share / (1 + extra_fits(data, settings))
    return Session(data, settings, replace(control, time_share=share))


def cross_validate(
    data: Dataset,
    settings: Settings,
    folds: Sequence[np.ndarray],
    control: FitControl | None = None,
) -> CrossValidation:
    """One model for each fold, from one binning. Early stopping follows the folds' pooled score."""
    control = control or FitControl()
    session = _session(data, settings, control)
    reject_unused(settings, len(session.objective.class_names), validates=True)
    check_held_out(session, validates=False)
    # A fold's model must size and calibrate itself without seeing the rows that will judge it.
    unseen = [training_only(roles) for roles in folds]
    if not session.is_blended:
        result = fit_fixed(session, folds)
        pairs = zip(result.models, unseen, strict=True)
        return replace(result, models=[finished(session, *pair) for pair in pairs])
    models = []
    for roles in unseen:
        own = _session(data, settings, replace(control, time_share=control.time_share / len(folds)))
        fitted = _fit_automatically(own, roles)
        models.append(finished(own, fitted.model, roles, fitted.held_out))
    return CrossValidation(models, {}, None)
