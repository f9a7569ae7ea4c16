"""Small jobs that reach every commonly used kernel, so that later ones find them compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from quickset.model.predict.scorer import scorer_of
from quickset.model.prediction import leaf_indices, predictions, raw_scores
from quickset.objectives.registry import DISTRIBUTIONS, losses_of
from quickset.workflow.example import IDENTIFIER, RESPONSE, churn_table
from quickset.workflow.train.api import train
from quickset.workflow.train.run import Run

N_ROWS = 3000  # enough for a fit to share its work between threads
QUICK_DEFAULT = {"n_estimators": "auto", "effort": 0.05}


def warmup_jobs() -> dict[str, Callable[[], Any]]:
    """By what each one prepares, the most common first."""
    jobs: dict[str, Callable[[], Any]] = {
        "two classes": partial(_fit, RESPONSE),
        "default settings": partial(_fit, RESPONSE, **QUICK_DEFAULT),
        "several classes": partial(_fit, "plan"),
        "default settings for several classes": partial(_fit, "plan", **QUICK_DEFAULT),
        "derived features": partial(_fit, RESPONSE, derive_features=True),
        "reports and explanations": _explain,
        "arrays": _arrays,
        "deep trees": partial(_fit, "monthly_fee", max_depth=12, min_samples_leaf=1),
        "best-first trees": partial(_fit, RESPONSE, max_leaves=31),
        "sampling": partial(_fit, RESPONSE, subsample=0.5, max_features=0.5),
        "sampling by gradients": partial(_fit, RESPONSE, subsample=0.25, sampling="gradient"),
        "weights": partial(_fit, RESPONSE, weight_column="monthly_fee", balance_classes=True),
        "constraints": partial(_fit, RESPONSE, monotonic_cst={"months": -1}),
        "many bins": partial(_fit, RESPONSE, max_bins=1024, split_criterion="squared_error"),
        "exact splits": partial(_fit, RESPONSE, max_bins=None, group_split=False),
    }
    for loss in losses_of("regression"):
        jobs[f"the {loss} loss"] = partial(_fit, "fee_share", loss=loss)
    jobs["ranking"] = partial(_fit, "fee_share", query_column="months")
    for loss in losses_of("survival"):
        jobs[f"the {loss} loss"] = partial(_fit, "fee_share", event_column="left", loss=loss)
    for family in DISTRIBUTIONS:
        jobs[f"the {family} distribution"] = partial(_fit, "calls", distribution=family)
    return jobs | {
        "ordered classes": partial(_fit, "calls", loss="ordinal"),
        "several targets": partial(_fit, "calls", other_responses=["monthly_fee"]),
        "several labels": partial(_fit, "is_dear", other_responses=["is_new"]),
    }


def _fit(response: str, **options: Any) -> Run:
    options = {"n_estimators": 3, "ignored_columns": IDENTIFIER, **options}
    table = churn_table(N_ROWS)
    if "derive_features" in options:
        table["note"] = np.array([f"a customer for {count} months" for count in table["months"]])
    if response == "fee_share":  # above 0 and at most 1, as suits every loss
        table[response] = table["monthly_fee"] / table["monthly_fee"].max()
    if "event_column" in options:
        table["left"] = np.arange(N_ROWS) % 2
    if response == "calls":
        table[response] = 1 + np.arange(N_ROWS) % 4
    if response == "is_dear":
        table[response], table["is_new"] = table["monthly_fee"] > 50, table["months"] < 12
    run = train(table, response, **options)
    if run.was_interrupted:
        raise KeyboardInterrupt
    for rows in (table, {name: values[:1] for name, values in table.items()}):
        predictions(run.model_, raw_scores(run.model_, rows))
    return run


def _explain() -> None:
    from quickset.explain.shap import contributions, interaction_values

    run, table = _fit(RESPONSE, n_folds=2), churn_table(20)
    run.make_report(effects=True)
    for explain in (contributions, interaction_values, leaf_indices):
        explain(run.model_, table)
    contributions(run.model_, churn_table(1))


def _arrays() -> None:
    from quickset.data.rows.source import InMemory
    from quickset.data.targets import Targets
    from quickset.training.fitting import fit_model
    from quickset.training.parameters import Settings
    from quickset.training.rows.dataset import prepare

    settings = Settings("regression", n_estimators=2, max_features_per_tree=0.5)
    for dtype in (np.float32, np.float64):
        X = np.random.default_rng(0).normal(size=(N_ROWS, 20)).astype(dtype)
        model = fit_model(prepare(InMemory(X, Targets(X[:, 0])), settings), settings).model
        raw_scores(model, X)
        scorer_of(model).predict_few(X[:1])
