"""Models that come from somewhere other than `fit`, and go somewhere other than `predict`."""

import os
from pathlib import Path
from typing import Any, get_args

from quickset.estimators.base import model_of
from quickset.estimators.classifier import QuicksetClassifier
from quickset.estimators.ranker import QuicksetRanker
from quickset.estimators.regressor import QuicksetRegressor
from quickset.estimators.survival import QuicksetSurvival
from quickset.model import builder
from quickset.model.file import load_model
from quickset.model.model import Model

Estimator = QuicksetClassifier | QuicksetRegressor | QuicksetRanker | QuicksetSurvival


def estimator_of(model: Model) -> Estimator:
    by_task = {each._task: each for each in get_args(Estimator)}
    return by_task[model.objective.task].from_model(model)


def load(path: str | os.PathLike[str]) -> Estimator:
    """The fitted estimator in a model file."""
    return estimator_of(load_model(path))


def import_model(source: Any, **options: Any) -> Estimator:
    """An XGBoost, LightGBM, CatBoost or scikit-learn booster, or its file, as an estimator.

    `feature_names` and `categories` supply what the source does not record. With `sample`,
    some rows as the source takes them, the import is refused unless it predicts what the source
    does, or what `expected` says that it does.
    """
    from quickset.interop import importers

    return estimator_of(importers.import_model(source, **options))


def export(model: Any, format: str, path: str | os.PathLike[str]) -> list[Path]:
    """Write a fitted estimator or a model file as "java", "c" or "onnx"; return the files."""
    from quickset.interop.exporters import export_model

    return export_model(model_of(model), format, path)


class ModelBuilder(builder.ModelBuilder):
    __doc__ = builder.ModelBuilder.__doc__

    def get_model(self) -> Estimator:
        return estimator_of(super().get_model())
