"""The score of an estimator whose targets are more than one number for each row."""

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.rows.source import Part
from quickset.data.rows.target_checks import read_targets
from quickset.data.targets import Targets
from quickset.model.model import Model
from quickset.model.prediction import raw_scores
from quickset.objectives.metrics.outcomes import Outcomes
from quickset.objectives.metrics.registry import metrics_from


def main_metric(model: Model, rows: Matrix, given: Targets, n_jobs: int | None) -> float:
    """NaN if these rows give it no meaning."""
    checked = read_targets([Part(len(rows), rows, given)], False)
    own, kept = checked.targets, slice(None) if checked.kept is None else checked.kept
    scores = raw_scores(model, rows, offset=given.offset, n_jobs=n_jobs)[kept, 0]
    weight, name = (
        np.ones(len(own)) if own.weight is None else own.weight,
        model.objective.main_metric,
    )
    outcomes = Outcomes(
        model.objective, kept, own.target, weight, True, own.target, scores, targets=own
    )
    value = metrics_from(outcomes, [name])[name]
    return np.nan if value is None else value
