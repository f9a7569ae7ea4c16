"""Quickset: gradient-boosted trees for tabular data."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that `import quickset` and `quickset --help` stay instant.
_HOMES = {
    "QuicksetClassifier": "quickset.estimators.classifier",
    "QuicksetRegressor": "quickset.estimators.regressor",
    "QuicksetRanker": "quickset.estimators.ranker",
    "QuicksetSurvival": "quickset.estimators.survival",
    "ModelBuilder": "quickset.estimators.model_io",
    "export": "quickset.estimators.model_io",
    "import_model": "quickset.estimators.model_io",
    "load": "quickset.estimators.model_io",
    "params_from": "quickset.training.foreign",
    "train": "quickset.workflow.train.api",
    "evaluate": "quickset.workflow.review.evaluating",
    "drift": "quickset.workflow.review.drifting",
    "compare": "quickset.workflow.review.comparing",
    "grid": "quickset.workflow.grid.api",
    "Workspace": "quickset.workflow.workspace.store",
    "select_columns": "quickset.estimators.selection",
    "OptunaPruning": "quickset.integrations.optuna",
    "log_to_mlflow": "quickset.integrations.mlflow",
    "load_from_mlflow": "quickset.integrations.mlflow",
    "plot": "quickset.reports.plots",
    "QuicksetError": "quickset.runtime.errors",
    "QuicksetWarning": "quickset.runtime.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quickset' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
