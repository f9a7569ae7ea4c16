"""Quickset: gradient-boosted trees for tabular data."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `import quickset` and `quickset --help` stay instant.
_HOMES = {
    "QuicksetClassifier": "quickset.estimators.classifier",
    "QuicksetRegressor": "quickset.estimators.regressor",
    "ModelBuilder": "quickset.estimators.exchange",
    "export": "quickset.estimators.exchange",
    "import_model": "quickset.estimators.exchange",
    "load": "quickset.estimators.exchange",
    "params_from": "quickset.training.foreign",
    "train": "quickset.workflow.train",
    "evaluate": "quickset.workflow.scoring",
    "grid": "quickset.workflow.grid",
    "Workspace": "quickset.workflow.workspace",
    "plot": "quickset.reports.plots",
    "QuicksetError": "quickset.runtime.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quickset' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
