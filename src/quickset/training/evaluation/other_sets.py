"""Eval sets that only watch. They decide nothing, so they are scored once the model is whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.targets import Targets
from quickset.model.model import Model
from quickset.model.outputs import predictions
from quickset.model.prediction import staged_raw_scores
from quickset.objectives.objective import Sample
from quickset.runtime.communicator import ALONE
from quickset.training.evaluation.histories import RECORDED, with_recorded
from quickset.training.evaluation.judged import Judged
from quickset.training.evaluation.metrics import yardsticks
from quickset.training.parameters import Settings
from quickset.training.results import History
from quickset.training.rows.dataset import Dataset
from quickset.training.session import FitControl, Session


@dataclass(frozen=True, eq=False)
class OtherSet:
    features: Matrix
    targets: Targets

    @classmethod
    def of(cls, data: Dataset, settings: Settings) -> "OtherSet":
        """The validation rows of `data`, once they are known to suit the loss."""
        Session(data, settings, FitControl())
        rows = np.arange(data.n_train, len(data))
        ((_, features),) = data.chunks_at(rows)
        return cls(features, data.targets.take(rows))


def with_other_sets(model: Model, sets: Sequence[OtherSet], settings: Settings) -> Model:
    history = {
        key.replace("validation", f"validation_{number}", 1): values
        for number, rows in enumerate(sets)
        for key, values in _replayed(model, rows, settings).items()
    }
    return replace(model, history=model.history | history) if history else model


def _replayed(model: Model, rows: OtherSet, settings: Settings) -> History:
    model, targets = replace(model, calibration=None, needs_offset=False), rows.targets
    objective, y = model.objective.among(targets, ALONE), targets.target
    offset = None if targets.score_offset is None else targets.score_offset.T
    start = model.bias + (np.zeros((len(y), 1)) if offset is None else offset)
    mean = Sample(y, targets.weight, ALONE).mean
    metrics = yardsticks(settings, [Judged(model, targets, predictions(model, start))])

    def scores(raw: np.ndarray) -> list[float]:
        judged = Judged(model, targets, predictions(model, raw))
        errors = objective.losses_at(y, raw.T), objective.squared_errors(judged.predicted, y)
        return [*map(mean, errors), *(metric.value(judged) for metric in metrics)]

    stages = staged_raw_scores(model, rows.features, offset=offset, n_jobs=settings.n_jobs)
    columns = np.transpose([scores(start), *map(scores, stages)]).copy()
    keys = [f"validation_{name}" for name in ("loss", "mse", *(each.name for each in metrics))]
    if objective.couples_rows:
        del keys[1]
        columns = np.delete(columns, 1, axis=0)
    also = [name for name in RECORDED if name in settings.metrics]
    return with_recorded(dict(zip(keys, columns, strict=True)), also)
