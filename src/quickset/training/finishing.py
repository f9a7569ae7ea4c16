"""What a model learns after boosting, from scores for rows that its trees did not see."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.model import Model
from quickset.objectives.coupled import CoupledObjective
from quickset.runtime.errors import DataError, ParameterError
from quickset.training.calibration import calibrated, shift_to_true_shares
from quickset.training.fixed import fit_fixed
from quickset.training.loop import Interrupted
from quickset.training.parameters import AUTO, Settings
from quickset.training.results import HeldOut
from quickset.training.rows.dataset import Dataset
from quickset.training.rows.folds import make_folds, training_only
from quickset.training.session import FitControl, Session

HELD_OUT_FOLDS = 4
FOLD_SHARE = 1 - 1 / HELD_OUT_FOLDS  # of the rows, that a fold learns from
ROWS_FOR_SHARES = 5000  # held-out rows that measure the classes' predicted shares well enough
# Parameters that do not change what any one round grows.
AFTER_BOOSTING = {
    "n_estimators", "time_limit", "early_stopping_rounds", "eval_metric", "score_each_iteration",
    "calibration", "threshold", "false_negative_cost", "prediction_intervals", "result_dtype",
}  # fmt: skip


def _needs_fresh_rows(session: Session) -> bool:
    """A checkpoint may have seen any training row, so folds must be able to grow it again."""
    if (checkpoint := session.control.checkpoint) is None:
        return False
    before, now = checkpoint.params, session.params
    changed = {name for name in now if before.get(name) != now[name]} - AFTER_BOOSTING
    return bool(changed) or AUTO in (before["n_estimators"], now["n_estimators"])


def check_held_out(session: Session, validates: bool) -> None:
    names = session.settings.needing_held_out
    if names and not validates and _needs_fresh_rows(session):
        raise ParameterError(
            f"{names[0]} needs rows that the checkpoint has not seen. Give validation rows, or "
            "continue a fixed number of rounds with unchanged parameters.",
            names[0],
        )


def finished(
    session: Session, model: Model, roles: np.ndarray, held_out: HeldOut | None = None
) -> Model:
    """With its threshold, calibration and intervals. Validation rows stay fit to judge them."""
    settings = session.settings
    if session.objective.couples_rows:
        return _with_learnt(session, model, roles, held_out)
    if isinstance(settings.threshold, int | float):
        model = replace(model, threshold=float(settings.threshold))
    corrects = _corrects_shares(session.data, settings)
    if not (settings.needing_held_out or corrects):
        return model
    try:
        if corrects and held_out is None:
            model = _with_training_shares(session, model, roles)
        is_fresh = _needs_fresh_rows(session) and session.count(roles, VALIDATE)
        scored = _scored(session, model, roles) if is_fresh else None
        scored = scored or (held_out() if held_out else None)
        scored = scored or _out_of_fold(session, model, training_only(roles))
        if scored is None:
            return model
        rows, raw = scored
        if corrects:
            shift = shift_to_true_shares(model, session.data, roles, rows, raw)
            # A fold's trees learnt fewer rows, and so overfit them more than the model's.
            model = replace(model, prior_shift=FOLD_SHARE * shift + model.prior_shift)
            raw = raw + shift
        if not settings.needing_held_out:
            return model
        return calibrated(model, session.data, rows, raw, settings)
    except KeyboardInterrupt:  # which may carry the model of an inner fold
        raise Interrupted(model) from None


def _with_learnt(
    session: Session, model: Model, roles: np.ndarray, held_out: HeldOut | None
) -> Model:
    """What the loss fits beside the trees, such as a baseline hazard."""
    data, objective = session.data, cast(CoupledObjective, session.objective)
    if not objective.learns(data.targets):
        return model
    if held_out and objective.learns_from_held_out:
        rows, raw = held_out()
    else:
        rows, raw = _scored(session, model, roles, TRAIN)
    order = np.argsort(rows)  # as on any number of workers
    coupling = objective.couple(data.targets.take(rows[order]), data.communicator)
    return replace(model, learnt=dict(coupling.learnt(raw[order, 0])))


def lacking_note(model: Model) -> str | None:
    """For a model that was stopped before it could learn what its parameters ask for."""
    params = model.params
    lacks = {
        "calibration": params.get("calibration") and model.calibration is None,
        "threshold": params.get("threshold") not in (None, 0.5) and model.threshold == 0.5,
        "prediction_intervals": params.get("prediction_intervals")
        and model.residual_quantiles is None,
    }
    names = " or ".join(name for name, is_lacking in lacks.items() if is_lacking)
    note = f"The fit was interrupted before it learnt its {names}, so the model has none."
    return note if names else None


def _corrects_shares(data: Dataset, settings: Settings) -> bool:
    """Two classes keep their shares tree by tree, but for more that leaves a rare one short."""
    return settings.matches_class_shares and int(data.communicator.peak(data.targets.strata)) > 1


def _fold_count(data: Dataset, settings: Settings) -> int:
    if settings.needing_held_out:
        return HELD_OUT_FOLDS
    enough = math.ceil(ROWS_FOR_SHARES * HELD_OUT_FOLDS / data.total_train)
    return min(HELD_OUT_FOLDS, enough) * _corrects_shares(data, settings)


def extra_fits(data: Dataset, settings: Settings) -> float:
    """What `finished` will cost, in fits of all the rows."""
    return 0.0 if settings.is_automatic else _fold_count(data, settings) * FOLD_SHARE


def _with_training_shares(session: Session, model: Model, roles: np.ndarray) -> Model:
    """Most of what a rare class lacks shows on the training rows, and depends on their number."""
    shift = shift_to_true_shares(model, session.data, roles, *_scored(session, model, roles, TRAIN))
    return replace(model, prior_shift=shift + model.prior_shift)


def _scored(
    session: Session, model: Model, roles: np.ndarray, role: int = VALIDATE
) -> tuple[np.ndarray, np.ndarray]:
    rows, shape = np.flatnonzero(roles == role), (len(roles), model.n_outputs)
    raw = np.broadcast_to(session.scores(model).T, shape)[rows]
    return rows, raw if model.prior_shift is None else raw + model.prior_shift


def _out_of_fold(
    session: Session, model: Model, roles: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Scores for training rows, from new folds that are grown as `model` was."""
    data, settings = session.data, replace(session.settings, time_limit=None)
    if settings.is_automatic and settings.needing_held_out:
        from quickset.training.auto.fit import fit_automatically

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
        if not settings.needing_held_out:
            return None
        name = settings.needing_held_out[0]
        raise DataError(f"{name} is learned from {HELD_OUT_FOLDS} folds. {error}") from None
    folds = folds[-_fold_count(data, settings) :]
    members = fit_fixed(quiet, [training_only(fold) for fold in folds]).models
    if _corrects_shares(data, settings):
        members = list(map(partial(_with_training_shares, quiet), members, folds))
    rows, raw = zip(*map(partial(_scored, quiet), members, folds), strict=True)
    return np.concatenate(rows), np.concatenate(raw)
