"""Ordinary but awkward training data: it is learned from, or refused by name."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from tables import in_memory, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.data.binning import bins as binning
from quickset.runtime.errors import DataError, ParameterError
from quickset.training.checks import checked_settings
from quickset.training.fitting import cross_validate
from quickset.training.rows.dataset import prepare
from quickset.training.rows.folds import folds_from_numbers, make_folds

SIZES = pytest.mark.parametrize(
    "size", [{"n_estimators": 20}, {"effort": 0.05}], ids=["20", "auto"]
)
STEPS = np.random.default_rng(0).permutation(200)
X, Y = numeric(200)


def spoilt(values, bad):
    return np.where(np.arange(len(values)) == 17, bad, values)


@pytest.mark.parametrize(
    "column",
    [
        20240101 + STEPS,
        2**53 - 200 + STEPS,
        np.datetime64("2024-01-01", "ns") + STEPS * np.timedelta64(1, "us"),
        1 + STEPS * 2.0**-52,
        STEPS * 1e-310,
        (STEPS - 100) * 1e306,
    ],
    ids=["dates", "ids", "nanoseconds", "neighbours", "subnormal", "huge"],
)
def test_values_that_float32_would_merge_stay_apart(column):
    frame = pd.DataFrame({"when": column})
    model = QuicksetClassifier(n_estimators=20).fit(frame, STEPS > 76)
    np.testing.assert_array_equal(model.predict(frame), STEPS > 76)


@SIZES
def test_blank_and_constant_columns_are_ignored_even_once_filled(size):
    frame = pd.DataFrame({"blank": np.nan, "fixed": 7.0, "useful": X[:, 2]})
    model = QuicksetRegressor(**size).fit(frame, Y)
    filled = frame.assign(blank=Y, fixed=-Y)
    np.testing.assert_array_equal(model.predict(filled), model.predict(frame))
    useless = frame[["blank", "fixed"]]
    np.testing.assert_allclose(model.fit(useless, Y).predict(useless), Y.mean(), atol=0.02)


def test_a_column_that_is_blank_within_one_fold():
    numbers, options = np.arange(200) % 2, checked_settings({"n_estimators": 5}, "regression")
    rows = np.column_stack([np.where(numbers, np.nan, Y), X[:, 2]])
    data = prepare(in_memory(rows, Y), options)
    blind, seeing = cross_validate(data, options, folds_from_numbers(data, numbers, 2)).models
    assert 0 not in blind.forest.feature
    assert 0 in seeing.forest.feature


@SIZES
def test_every_fold_knows_a_class_of_one_row(size):
    y, options = spoilt((X[:, 0] > 0) * 1, 2), checked_settings(size, "classification")
    data = prepare(in_memory(X, y), options)
    for model in cross_validate(data, options, make_folds(data, 2, 0)).models:
        estimator = QuicksetClassifier.from_model(model)
        assert estimator.predict_proba(X).shape == (200, 3)
        assert estimator.score(X, y) > 0.95


@SIZES
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "poisson", "gamma"])
@pytest.mark.parametrize("n_rows", [1, 200])
def test_one_row_or_a_constant_target_predicts_that_target(size, loss, n_rows):
    model = QuicksetRegressor(loss=loss, **size).fit(X[:n_rows], np.full(n_rows, 2.5))
    np.testing.assert_allclose(model.predict(X), 2.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": spoilt(Y, np.nan)}, "y is missing.* rows 17 "),
        ({"y": spoilt(Y, np.inf)}, "y is infinite.* rows 17 "),
        ({"y": Y[1:]}, "199 rows, but X has 200"),
        ({"X": X[:0], "y": Y[:0]}, "0 rows"),
        ({"sample_weight": spoilt(np.ones(200), -1)}, "sample_weight is negative in rows 17 "),
        ({"sample_weight": np.zeros(200)}, "weight or exposure is zero"),
        ({"offset": spoilt(Y, np.nan)}, "offset is missing.* rows 17 "),
        ({"offset": Y, "eval_set": (X, Y)}, "both training and validation"),
    ],
)
def test_bad_rows_are_named(changes, message):
    with pytest.raises(DataError, match=message):
        QuicksetRegressor(n_estimators=1).fit(**{"X": X, "y": Y} | changes)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(np.ones(200), "only one class"), (Y, "continuous"), (STEPS, "identifier")],
)
def test_targets_that_are_not_classes_are_refused(labels, message):
    with pytest.raises(DataError, match=message):
        QuicksetClassifier(n_estimators=1).fit(X, labels)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, csr_array])
@pytest.mark.parametrize(("usual", "rare"), [(0.0, 1.0), (5.0, 0.0), (0.0, np.nan), (np.nan, 2.0)])
def test_a_flag_that_the_sample_for_bins_misses_is_still_learned(monkeypatch, form, usual, rare):
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 100)
    sampled = binning.spread_rows(5000, binning.BinRules(max_bins=3).sample_size(5000))
    y = np.isin(np.arange(5000), np.setdiff1d(np.arange(5000), sampled)[::1000])
    X = form(np.column_stack([np.ones(5000), np.arange(5000) % 3, np.where(y, rare, usual)]))
    options = {"learning_rate": 1.0, "min_samples_leaf": 1, "l2_regularization": 0.0, "max_bins": 3}
    model = QuicksetRegressor(n_estimators=1, **options).fit(X, y.astype(float))
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)


def test_a_lone_callback_is_called_and_anything_else_is_refused():
    X, y = np.arange(100.0)[:, None], np.arange(100.0)
    model = QuicksetRegressor(n_estimators=9)
    assert model.fit(X, y, callbacks=lambda progress: progress.iteration == 4).n_estimators_ == 4
    with pytest.raises(ParameterError, match="callbacks must be functions"):
        model.fit(X, y, callbacks=["early_stopping"])
