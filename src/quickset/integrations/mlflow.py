"""A model in MLflow, stored as its own model file and so with no pickle.

Logged models name this module as their loader, so it must keep its name.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickset import __version__
from quickset.estimators.base import model_of
from quickset.estimators.model_io import Estimator, load
from quickset.model.file import save_model
from quickset.runtime.errors import ParameterError

METHODS = ("predict", "predict_proba", "decision_function", "raw_predict")


def log_to_mlflow(model: Any, name: str = "model", method: str = "predict", **options: Any) -> Any:
    """Log a fitted estimator or a model file to the active run, and return MLflow's `ModelInfo`.

    `method` is the one that MLflow's `predict` calls. Other options go to
    `mlflow.pyfunc.log_model`.
    """
    import mlflow.pyfunc

    fitted = model_of(model)
    if not {"pip_requirements", "extra_pip_requirements", "conda_env"} & set(options):
        options["pip_requirements"] = [f"quickset=={__version__}", "pandas"]
    options.setdefault("params", {name: str(value) for name, value in fitted.params.items()})
    with tempfile.TemporaryDirectory() as folder:
        save_model(fitted, path := Path(folder, "model.qs"))
        _Served(load(path), method)
        return mlflow.pyfunc.log_model(
            name=name,
            loader_module=__name__,
            data_path=str(path),
            model_config={"method": method},
            **options,
        )


def load_from_mlflow(model_uri: str) -> Estimator:
    """The estimator that `log_to_mlflow` logged."""
    import mlflow.pyfunc

    return mlflow.pyfunc.load_model(model_uri).get_raw_model()


@dataclass(frozen=True)
class _Served:
    estimator: Estimator
    method: str

    def __post_init__(self) -> None:
        known = [name for name in METHODS if hasattr(self.estimator, name)]
        if self.method not in known:
            message = f"method must be one of {', '.join(known)}; got {self.method!r}."
            raise ParameterError(message, "method")

    def predict(self, X: Any, params: Any = None) -> Any:
        return getattr(self.estimator, self.method)(X)

    def get_raw_model(self) -> Estimator:
        return self.estimator


def _load_pyfunc(path: str, model_config: dict[str, Any]) -> _Served:
    """MLflow calls this by name."""
    return _Served(load(path), model_config["method"])
