"""The features that a fit derives: that they help, leak nothing, and keep every promise."""

import re
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from tables import in_memory
from thread_communicator import cut, on_threads

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.data.read_options import ReadOptions
from quickset.data.schema.encoding import encode
from quickset.model.derived import Arithmetic, Calendar, Lookup, Projection, TextScore
from quickset.model.file import model_bytes
from quickset.model.prediction import raw_scores
from quickset.training.checks import checked_settings
from quickset.training.derived import finder, text_scores
from quickset.training.derived.linear import product, ridge
from quickset.training.fitting import fit_model
from quickset.training.rows.dataset import prepare
from quickset.training.session import FitControl
from quickset.workflow.scoring.api import Scoring, Source

WORDS = np.array([f"{a}{b}{c}" for a in "bdgkmprt" for b in "aeiou" for c in ("ll", "ss", "nk")])
MOODS = np.random.default_rng(7).normal(size=len(WORDS))
CELLS = np.random.default_rng(8).normal(size=(8, 8))


def reviews(n_rows, seed):
    words = np.random.default_rng(seed).integers(len(WORDS), size=(n_rows, 9))
    return [" ".join(WORDS[row]) for row in words], MOODS[words].sum(axis=1) / 3


def orders(n_rows, seed=0):
    """Something for each kind of derived feature to find."""
    rng = np.random.default_rng(seed)
    (a, b, c), (shop, item) = rng.uniform(1, 3, (3, n_rows)), rng.integers(8, size=(2, n_rows))
    placed = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(800, size=n_rows), "D")
    wait, (texts, mood) = rng.integers(10, size=n_rows), reviews(n_rows, seed)
    X = pd.DataFrame({
        "a": a, "b": b, "c": c, "shop": WORDS[shop], "item": WORDS[item], "review": texts,
        "placed": placed, "sent": placed + pd.to_timedelta(wait, "D"),
    })  # fmt: skip
    return X, 3 * a / b + 2 * c + CELLS[shop, item] + mood + wait / 3 + 2.0 * (
        placed.day_of_week > 4
    )


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_the_default_finds_every_kind_and_they_lower_the_error():
    (X, y), later = orders(1200), orders(1000, 1)
    model = QuicksetRegressor(effort=0.5).fit(X, y)
    plain = QuicksetRegressor(effort=0.5, derive_features=False).fit(X, y)
    kinds = {Arithmetic, Calendar, Lookup, Projection, TextScore}
    assert set(map(type, model.model_.derived)) == kinds and not plain.model_.derived
    assert error(model, *later) < 0.65 * error(plain, *later)
    content = model_bytes(model.model_)
    assert not set(re.findall(rb"[a-z]+", content)) & {word.encode() for word in WORDS[8:]}


def test_local_slopes_follow_a_surface_that_no_one_sum_describes(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 6))
    y = np.abs(X @ rng.normal(size=6)) + np.abs(X @ rng.normal(size=6))
    fixed = QuicksetRegressor(n_estimators=150, derive_features=True)
    with_slopes = error(fixed.fit(X[:3000], y[:3000]), X[3000:], y[3000:])
    monkeypatch.setattr(finder, "N_SLOPES", 0)
    assert with_slopes < 0.95 * error(fixed.fit(X[:3000], y[:3000]), X[3000:], y[3000:])


def test_a_raw_date_does_as_well_on_later_rows_as_calendar_columns():
    days = pd.date_range("2019-01-01", periods=1400)
    y = 100 + 40 * (days.day_of_week > 4) + 30 * np.sin(days.month / 2) + 25 * (days.day == 1)
    y = np.asarray(y) + np.random.default_rng(0).normal(0, 8, len(y))
    raw = pd.DataFrame({"date": days})
    by_hand = raw.assign(weekday=days.day_of_week, month=days.month, day=days.day)
    ours = QuicksetRegressor().fit(raw[:1100], y[:1100])
    theirs = QuicksetRegressor(derive_features=False).fit(by_hand[:1100], y[:1100])
    assert error(ours, raw[1100:], y[1100:]) < 1.05 * error(theirs, by_hand[1100:], y[1100:])


def test_text_that_says_nothing_is_not_learnt_by_heart():
    X, y = pd.DataFrame({"review": reviews(1200, 0)[0]}), np.arange(1200) % 2
    model = QuicksetClassifier(effort=0.25).fit(X[:600], y[:600])
    assert np.abs(model.predict_proba(X[600:]) - 0.5).mean() < 0.05


def test_a_time_limit_bounds_the_text_that_is_learnt_from(monkeypatch):
    (texts, mood), (new, truth) = reviews(6000, 0), reviews(500, 1)
    sizes, fitted = [], text_scores._fitted
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(
        text_scores, "_fitted", lambda *given: sizes.append(len(given[1])) or fitted(*given)
    )
    model = QuicksetRegressor(time_limit=0.05, effort=0.1).fit(pd.DataFrame({"text": texts}), mood)
    assert len(sizes) == 1 and sizes[0] < 3000
    assert error(model, pd.DataFrame({"text": new}), truth) < 0.5 * truth.std()


def test_a_search_that_starts_too_late_derives_nothing():
    model = QuicksetRegressor(n_estimators=5, derive_features=True, time_limit=1e-6)
    X, y = orders(300)
    assert not model.fit(X[["a", "b", "c"]], y).model_.derived


def test_text_tells_many_classes_apart():
    texts, y = reviews(900, 0)[0], np.arange(900) % 9
    X = pd.DataFrame({"note": [f"{text} topic{k}" for text, k in zip(texts, y, strict=True)]})
    assert QuicksetClassifier(effort=0.25).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95


def test_constraints_hold_for_derived_features():
    X, y = orders(600)
    groups = [["a", "b", "c"], ["shop", "item"]]
    fitted = QuicksetRegressor(
        n_estimators=30, derive_features=True, monotonic_cst={"a": 1}, interaction_cst=groups
    ).fit(X, y)
    model = fitted.model_
    used = np.flatnonzero(model.needed_features()[8:]) + 8
    behind = [set(model.sources.columns_of(feature).tolist()) for feature in used]
    assert any(len(each) > 1 for each in behind)
    assert all(any(each <= own for own in ({1, 2}, {3, 4}, {5, 6, 7})) for each in behind)
    rising = [fitted.predict(X.assign(a=a)) for a in np.linspace(1, 3, 9)]
    assert (np.diff(rising, axis=0) >= 0).all()


def fitted_model(rows, params, communicator=None, checkpoint=None):
    settings = checked_settings({"n_jobs": 1, **params}, "regression")
    data = prepare(rows, settings, None, checkpoint, *[communicator] * bool(communicator))
    return fit_model(data, settings, FitControl(checkpoint)).model


BRIEF = {"effort": 0.5, "learning_rate": 1.0, "max_depth": 2, "early_stopping_rounds": 1}


@pytest.mark.parametrize("params", [BRIEF, {"n_estimators": 8, "derive_features": True}])
def test_workers_derive_the_same_features(params):
    rows, layout = in_memory(*orders(500)), [[0, 1, 90], [], [90, 300, 500]]
    whole = model_bytes(fitted_model(rows, params))
    parts = on_threads(3, lambda own: fitted_model(cut(rows, layout[own.rank]), params, own))
    assert [model_bytes(each) == whole for each in parts] == [True] * 3


def test_a_checkpoint_goes_on_with_its_features():
    (X, y), params = orders(500), {"n_estimators": 5, "derive_features": True}
    half = fitted_model(in_memory(X, y), params)
    whole = fitted_model(in_memory(X, y), params | {"n_estimators": 10})
    resumed = fitted_model(in_memory(X, y), params, checkpoint=half)
    assert model_bytes(replace(resumed, params=whole.params)) == model_bytes(whole)
    other = fitted_model(in_memory(*orders(500, 1)), params, checkpoint=half)
    new = other.forest.feature[len(half.forest.feature) :]
    assert ((new >= 8) & (new < len(half.is_category))).any()
    assert other.with_derived(encode(other.schema, X)).n_columns > len(half.is_category)


def test_the_linear_algebra_is_numpys():
    rng = np.random.default_rng(0)
    X, targets, weights = rng.normal(size=(50, 19)), rng.normal(size=(50, 2)), rng.random(50)
    np.testing.assert_allclose(product(X.T, X), X.T @ X, atol=1e-12)
    wanted = np.linalg.solve(X.T * weights @ X + 2 * np.eye(19), X.T * weights @ targets)
    np.testing.assert_allclose(ridge(X, targets, weights, 2.0), wanted, atol=1e-12)


@pytest.mark.parametrize("columns", [slice(None), ["review"]])
def test_a_file_is_reported_on_and_scored_as_its_frame(columns, tmp_path):
    X, y = orders(400)
    X = X.loc[:, columns]
    X.assign(y=y).to_csv(path := tmp_path / "orders.csv", index=False)
    run = quickset.train(path, "y", n_estimators=10, derive_features=True)
    report = run.make_report(effects=True)
    assert "text score of review" in report.derived["feature"]
    assert "text score of review" in str(report)
    Scoring(run.model_).write(Source(path, ReadOptions()), tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")["prediction"]
    np.testing.assert_allclose(scores, raw_scores(run.model_, X)[:, 0], rtol=1e-6)


def test_stumps_stay_additive_and_sparse_rows_derive_as_dense_ones():
    X, y = orders(400)
    X, options = X[["a", "b", "c"]].to_numpy(), {"n_estimators": 10, "derive_features": True}
    assert not QuicksetRegressor(max_depth=1, **options).fit(X, y).model_.derived
    dense, sparse = (QuicksetRegressor(**options).fit(each, y) for each in (X, csr_array(X)))
    assert dense.model_.derived
    np.testing.assert_array_equal(sparse.predict(csr_array(X)), dense.predict(X))


def test_train_says_when_text_goes_unread():
    X, y = orders(100)
    run = quickset.train(X.assign(y=y), "y", n_estimators=2)
    assert any("derive_features" in note and "review" in note for note in run.notes)
