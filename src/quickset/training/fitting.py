"""Fitting one model, and cross-validating it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quickset.training.checks import reject_unused
from quickset.training.constraints import NO_INTERACTIONS, interaction_groups, monotone_directions
from quickset.training.evaluation.metrics import check_metric_names
from quickset.training.finishing import check_held_out, extra_fits, finished
from quickset.training.fixed import fit_fixed
from quickset.training.loop import Interrupted
from quickset.training.parameters import Settings
from quickset.training.profile import with_profile
from quickset.training.results import CrossValidation, FitResult
from quickset.training.rows.balancing import balance
from quickset.training.rows.dataset import Dataset
from quickset.training.rows.folds import default_roles, training_only
from quickset.training.session import FitControl, Session


def fit_model(data: Dataset, settings: Settings, control: FitControl | None = None) -> FitResult:
    """Train on the training rows, stopping early on the validation rows if asked to."""
    session, roles = _checked_session(data, settings, control or FitControl()), default_roles(data)
    validates = data.total_rows > data.total_train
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


def check_fit(data: Dataset, settings: Settings, control: FitControl, has_folds: bool) -> None:
    """Raise what a fit would before its first tree, without the cost of binning."""
    session = _checked_session(data, settings, control, has_folds)
    balance(data, default_roles(data), settings)
    monotone_directions(settings.monotonic_cst, data.schema, session.objective.outputs_compete)
    if settings.interaction_cst not in (None, NO_INTERACTIONS):
        interaction_groups(settings.interaction_cst, data.schema)
    check_metric_names(settings, session.objective)


def _checked_session(
    data: Dataset, settings: Settings, control: FitControl, has_folds: bool = False
) -> Session:
    session, validates = _session(data, settings, control), data.total_rows > data.total_train
    reject_unused(settings, session.objective, validates or has_folds)
    check_held_out(session, validates and not has_folds)
    return session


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
    session = _checked_session(data, settings, control, has_folds=True)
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
