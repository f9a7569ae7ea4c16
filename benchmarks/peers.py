"""Quickset and its peers behind one interface, at matched settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from timing import THREADS, sized

import quickset

Predict = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Settings:
    trees: int = sized(100, 3)
    depth: int | None = 6
    leaves: int | None = None
    rate: float = 0.1
    subsample: float = 1.0
    features: float = 1.0  # of the columns, for each node
    tree_features: float = 1.0
    bins: int = 256


@dataclass(frozen=True)
class Job:
    X: Any
    y: np.ndarray
    n_classes: int  # 0 for regression
    weight: np.ndarray | None = None
    settings: Settings = Settings()

    def briefly(self, trees: int = 2) -> "Job":
        return replace(self, settings=replace(self.settings, trees=trees))

    @property
    def role(self) -> str:
        return "Classifier" if self.n_classes else "Regressor"

    @property
    def text_columns(self) -> list[str]:
        if not isinstance(self.X, pd.DataFrame):
            return []
        return [name for name in self.X if not pd.api.types.is_numeric_dtype(self.X[name])]


def _predictor(model: Any, job: Job, convert: Callable[[Any], Any] = lambda X: X) -> Predict:
    method = model.predict_proba if job.n_classes else model.predict
    return lambda X: method(convert(X))


def _as_categories(job: Job) -> Callable[[Any], Any]:
    """What a user must do to strings before XGBoost or LightGBM takes them."""
    kinds = {name: pd.CategoricalDtype(job.X[name].dropna().unique()) for name in job.text_columns}
    return (lambda X: X.astype(kinds)) if kinds else (lambda X: X)


def fit_quickset(job: Job) -> Predict:
    s = job.settings
    model = getattr(quickset, f"Quickset{job.role}")(
        n_estimators=s.trees, max_depth=s.depth, max_leaves=s.leaves, learning_rate=s.rate,
        max_bins=s.bins, min_samples_leaf=20, l2_regularization=1.0, subsample=s.subsample,
        max_features=s.features, max_features_per_tree=s.tree_features, n_jobs=THREADS,
    )  # fmt: skip
    return _predictor(model.fit(job.X, job.y, job.weight), job)


def fit_xgboost(job: Job) -> Predict:
    import xgboost

    s, convert = job.settings, _as_categories(job)
    model = getattr(xgboost, f"XGB{job.role}")(
        n_estimators=s.trees, max_depth=s.depth or 0, max_leaves=s.leaves or 0,
        grow_policy="lossguide" if s.leaves else "depthwise", learning_rate=s.rate, max_bin=s.bins,
        min_child_weight=1 if job.n_classes else 20, subsample=s.subsample,
        colsample_bynode=s.features, colsample_bytree=s.tree_features, enable_categorical=True,
        n_jobs=THREADS,
    )  # fmt: skip
    return _predictor(model.fit(convert(job.X), job.y, sample_weight=job.weight), job, convert)


def fit_lightgbm(job: Job, quantized: bool = False) -> Predict:
    import lightgbm

    s, convert = job.settings, _as_categories(job)
    model = getattr(lightgbm, f"LGBM{job.role}")(
        n_estimators=s.trees, max_depth=s.depth or -1, num_leaves=s.leaves or 2 ** (s.depth or 0),
        learning_rate=s.rate, max_bin=min(s.bins, 255), reg_lambda=1.0, subsample=s.subsample,
        subsample_freq=int(s.subsample < 1), feature_fraction_bynode=s.features,
        colsample_bytree=s.tree_features, use_quantized_grad=quantized, n_jobs=THREADS, verbose=-1,
    )  # fmt: skip
    return _predictor(model.fit(convert(job.X), job.y, sample_weight=job.weight), job, convert)


def fit_catboost(job: Job) -> Predict:
    import catboost

    s, text = job.settings, job.text_columns
    shape = {"grow_policy": "Lossguide", "max_leaves": s.leaves} if s.leaves else {}
    sampling = {"bootstrap_type": "Bernoulli", "subsample": s.subsample}
    model = getattr(catboost, f"CatBoost{job.role}")(
        iterations=s.trees, depth=s.depth or 16, learning_rate=s.rate, l2_leaf_reg=1.0,
        border_count=min(s.bins, 255) - 1, rsm=s.features * s.tree_features, thread_count=THREADS,
        verbose=0, allow_writing_files=False, **shape,
        **(sampling if s.subsample < 1 else {"bootstrap_type": "No"}),
    )  # fmt: skip

    def convert(X: Any) -> Any:
        return X.fillna(dict.fromkeys(text, "")) if text else X

    model.fit(convert(job.X), job.y, sample_weight=job.weight, cat_features=text or None)
    return _predictor(model, job, convert)


def fit_onedal(job: Job) -> Predict:
    import daal4py

    daal4py.daalinit(THREADS)
    s = job.settings
    precision = "float" if getattr(job.X, "dtype", None) == np.float32 else "double"
    options = {
        "fptype": precision, "maxIterations": s.trees, "maxTreeDepth": s.depth,
        "shrinkage": s.rate, "maxBins": s.bins, "minObservationsInLeafNode": 20,
        "observationsPerTreeFraction": s.subsample,
        "featuresPerNode": int(s.features * job.X.shape[1]) if s.features < 1 else 0,
    }  # fmt: skip
    y = job.y.astype(np.float32 if precision == "float" else float)[:, None]
    if not job.n_classes:
        model = daal4py.gbt_regression_training(**options).compute(job.X, y).model
        regress = daal4py.gbt_regression_prediction
        return lambda X: regress(fptype=precision).compute(X, model).prediction[:, 0]
    model = daal4py.gbt_classification_training(job.n_classes, **options).compute(job.X, y).model
    wanted = {"fptype": precision, "resultsToEvaluate": "computeClassProbabilities"}
    classify = daal4py.gbt_classification_prediction
    return lambda X: classify(job.n_classes, **wanted).compute(X, model).probabilities


def libraries(job: Job) -> dict[str, Callable[[Job], Predict]]:
    """Everyone who can do the job."""
    able: dict[str, Callable[[Job], Predict]] = {
        "quickset": fit_quickset,
        "xgboost": fit_xgboost,
        "lightgbm": fit_lightgbm,
        "quantized": lambda job: fit_lightgbm(job, quantized=True),
        "catboost": fit_catboost,
    }
    is_plain = isinstance(job.X, np.ndarray | pd.DataFrame) and not job.text_columns
    is_complete = is_plain and not np.isnan(np.asarray(job.X)).any()
    suits_onedal = not job.settings.leaves and job.settings.tree_features == 1
    if is_complete and job.weight is None and suits_onedal:
        able["onedal"] = fit_onedal
    if scipy.sparse.issparse(job.X) and job.X.shape[1] > 1000:
        del able["catboost"]  # many times slower than the others
    return able
