from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from evaluations import evaluation_of
from scipy.special import expit, softmax
from scipy.stats import ttest_1samp

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.objectives.metrics.confidence import influences_on, interval_of, margins
from quickset.objectives.metrics.registry import metrics_from
from quickset.reports.evaluation import outcomes_of

TASKS = ("two classes", "three classes", "numbers", "counts", "quantiles")


@cache
def model_for(task):
    """Only its objective matters."""
    y = np.arange(60) % (2 if task == "two classes" else 3)
    options = {
        "counts": {"loss": "poisson"},
        "quantiles": {"loss": "quantile", "quantile": [0.1, 0.9]},
    }
    kind = QuicksetClassifier if "classes" in task else QuicksetRegressor
    return kind(n_estimators=1, **options.get(task, {})).fit(np.arange(60.0)[:, None], y).model_


def drawn(task, n_rows, rng, weighted=False):
    """Rows with a fair model's predictions, which are rounded so that some tie."""
    x, fields = rng.normal(size=n_rows), {}
    seen = np.round(x + rng.normal(size=n_rows) / 2, 1)
    if task == "two classes":
        y, p = rng.random(n_rows) < expit(1.5 * x - 1.5), expit(seen - 1.2)
        predicted = np.column_stack([1 - p, p])
    elif task == "three classes":
        y = (np.outer(x, [-1, 0, 1]) + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)
        predicted = softmax(np.outer(seen, [-1, 0, 1]) + np.array([0, 0.5, 0]), axis=1)
    elif task == "counts":
        fields["exposure"] = exposure = rng.choice([0.25, 0.5, 1.0], n_rows)
        y, predicted = rng.poisson(exposure * np.exp(x / 2)), exposure * np.exp(seen / 2)
    else:
        y = x + rng.standard_t(8, n_rows)
        predicted = seen if task == "numbers" else seen[:, None] + [-1.5, 1.5]
    weight = rng.gamma(2, size=n_rows) if weighted else None
    return evaluation_of(
        "new", y.astype(int) if "classes" in task else y, predicted, weight=weight, **fields
    )


@pytest.mark.parametrize("task", TASKS)
def test_an_influence_is_the_change_when_a_row_gains_weight(task):
    model, rows = model_for(task), drawn(task, 200, np.random.default_rng(0), weighted=True)
    outcomes = outcomes_of(model, rows)
    before = metrics_from(outcomes)
    for row in range(0, 200, 20):
        weight = rows.targets.weight * (1 + 1e-6 * (np.arange(200) == row))
        nudged = replace(rows, targets=replace(rows.targets, weight=weight))
        for name, value in metrics_from(outcomes_of(model, nudged)).items():
            slope = (value - before[name]) / 1e-6
            assert influences_on(name, outcomes)[row] == pytest.approx(slope, abs=1e-7), name


@pytest.mark.parametrize(
    ("task", "weighted", "names"),
    [
        ("two classes", False, ["log_loss", "auc", "average_precision", "error"]),
        ("two classes", True, ["log_loss", "auc"]),
        ("numbers", False, ["rmse", "mae", "r2"]),
        ("counts", True, ["deviance", "deviance_explained", "gini"]),
    ],
)
def test_intervals_cover_the_truth_as_often_as_they_say(task, weighted, names):
    model, rng, covered = model_for(task), np.random.default_rng(1), []
    truth = metrics_from(outcomes_of(model, drawn(task, 500_000, rng)), names)
    for _ in range(600):
        rows = outcomes_of(model, drawn(task, 400, rng, weighted))
        values = metrics_from(rows, names)
        bounds = {
            name: interval_of(name, values[name], influences_on(name, rows)) for name in names
        }
        covered.append([low <= truth[name] <= high for name, (low, high) in bounds.items()])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_a_symmetric_mean_gets_students_interval():
    values = np.linspace(-1, 1, 30)
    expected = ttest_1samp(values, 0).confidence_interval(0.9)
    assert margins(values / 30, 0.9) == pytest.approx(tuple(expected), rel=1e-3)


def test_copies_within_a_group_do_not_narrow_an_interval():
    model, rows = model_for("numbers"), drawn("numbers", 50, np.random.default_rng(0))
    copies = rows.part("new", group := np.arange(200) // 4)
    copies = replace(copies, targets=replace(copies.targets, group=3 * group))
    one, other = (
        margins(influences_on("rmse", outcomes_of(model, each))) for each in (rows, copies)
    )
    assert one == pytest.approx(other)


def test_rows_that_show_no_variation_give_no_interval():
    assert margins(np.zeros(40)) is None
    assert margins(np.ones(1)) is None
