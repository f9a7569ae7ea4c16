"""Judging a default fit that has no validation by the folds that its trials held out."""

from collections.abc import Mapping, Sequence
from typing import Any

from quickset.model.model import Model
from quickset.training.auto.fit import HeldOut
from quickset.training.calibration import options_needing_held_out
from quickset.training.fitting import fit_with_trials
from quickset.training.loop import Callback
from quickset.training.parameters import AUTO
from quickset.workflow.rows.run_rows import Rows

NOTE = (
    "No validation was given, so the out-of-fold scores are those of the trials that sized this "
    "model, on rows that they held out. They are an estimate: n_folds, holdout_fraction or "
    "validation judges the whole fit."
)


def can_judge(rows: Rows, params: Mapping[str, Any]) -> bool:
    """Whatever is learnt from the trials' held-out rows cannot also be judged on them."""
    is_plain = params.get("threshold") is None and not options_needing_held_out(params)
    is_alone = rows.held_name is None and rows.remote is None
    return params["n_estimators"] == AUTO and is_plain and is_alone


def fit_keeping_trials(
    rows: Rows, params: Mapping[str, Any], callbacks: Sequence[Callback]
) -> tuple[Model, HeldOut | None]:
    """The model of `rows.fit`, and its trials' scores unless it stopped short of their size."""
    model, held_out = fit_with_trials(rows.data, params, None, callbacks)
    planned = max((member["rounds"] for member in model.chosen.get("members", ())), default=None)
    return model, held_out if planned == model.forest.n_iterations else None
