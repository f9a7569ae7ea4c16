"""The kernels against brute force, and every way of storing rows against the others."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from plain_boosting import Rules, newton_scores, softmax
from sklearn.ensemble import HistGradientBoostingRegressor
from tables import classes_of, mixed, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.data.binning import panels
from quickset.model.validation import validate


def like(rules, **more):
    return {
        "n_estimators": 3,
        "learning_rate": 0.5,
        "max_depth": rules.depth,
        "max_leaves": rules.max_leaves if rules.max_leaves < 100 else None,
        "min_samples_leaf": rules.min_rows,
        "min_weight_leaf": rules.min_weight,
        "l2_regularization": rules.l2,
        "l1_regularization": rules.l1,
        "max_leaf_step": None,
    } | more


RULES = st.builds(
    Rules,
    depth=st.integers(1, 4),
    min_rows=st.integers(1, 12),
    l2=st.sampled_from([0.0, 2.5]),
    l1=st.sampled_from([0.0, 1.5]),
    min_weight=st.sampled_from([0.0, 20.0]),
    max_leaves=st.sampled_from([3, 6, 10**9]),
)


@given(RULES, st.integers(0, 99), st.sampled_from([0.0, 0.2]), st.booleans())
def test_regression_matches_brute_force(rules, seed, missing, is_weighted):
    X, y = numeric(90, 3, seed, missing, digits=1)
    weight = np.random.default_rng(seed).integers(1, 4, len(y)) * 1.0 if is_weighted else None
    model = QuicksetRegressor(**like(rules)).fit(X, y, weight)
    validate(model.model_)

    def derivatives(scores):
        return scores - y[:, None], np.ones_like(scores)

    start = np.average(y, weights=weight)
    expected = newton_scores(X, start, derivatives, 3, 0.5, rules, weight)
    np.testing.assert_allclose(model.predict(X), expected[:, 0], atol=1e-9)


@pytest.mark.parametrize("max_bins", [None, 1000])
@pytest.mark.parametrize("rules", [Rules(l2=1.0), Rules(5, 3, 1.0, 0.2, 12.0, max_leaves=7)])
def test_exact_and_wide_bins_match_brute_force(max_bins, rules):
    X, y = numeric(320, 3, missing=0.1)
    X[:, 1] = X[:, 1].round(1)
    y = classes_of(y, 3)
    model = QuicksetClassifier(**like(rules, max_bins=max_bins, n_estimators=2)).fit(X, y)

    def derivatives(scores):
        p = softmax(scores)
        return p - np.eye(3)[y], 1.5 * p * (1 - p)

    expected = newton_scores(X, np.log(np.bincount(y)), derivatives, 2, 0.5, rules)
    np.testing.assert_allclose(model.predict_proba(X), softmax(expected), atol=1e-9)


def test_many_rows_match_scikit_learn():
    X, y = numeric(70_000, 11, digits=1, missing=0.02)
    shared = {"max_depth": 5, "min_samples_leaf": 20, "l2_regularization": 1.0}
    theirs = HistGradientBoostingRegressor(
        max_iter=5, max_leaf_nodes=None, early_stopping=False, **shared
    ).fit(X, y)
    ours = QuicksetRegressor(n_estimators=5, **shared).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


def test_coarse_gradients_lose_nothing_measurable():
    X, y = numeric(40_000, digits=1)
    y = classes_of(y, 2)
    losses = [
        QuicksetClassifier(n_estimators=30, max_bins=max_bins, score_each_iteration=True)
        .fit(X, y)
        .history_["training_loss"][-1]
        for max_bins in (255, None)  # the same bins; exact mode never packs coarsely
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.005)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_one_huge_target_leaves_the_other_rows_their_resolution(is_weighted):
    X, y = numeric(20_000, digits=1)
    weight = np.random.default_rng(0).uniform(0.5, 1.5, len(y)) if is_weighted else None
    options = {"n_estimators": 12, "learning_rate": 1.0, "min_samples_leaf": 1}
    errors = []
    for outlier in (1e4, 1e9):
        X[0], y[0] = 9, outlier
        model = QuicksetRegressor(l2_regularization=0, **options).fit(X, y, weight)
        errors.append(np.mean((model.predict(X) - y)[1:] ** 2))
    assert errors[1] == pytest.approx(errors[0], rel=0.02)


@given(st.integers(0, 99), st.integers(1, 40))
def test_no_leaf_has_too_few_rows(seed, fewest):
    X, y = mixed(600, seed)
    model = QuicksetClassifier(n_estimators=3, min_samples_leaf=fewest, max_depth=None)
    leaves = model.fit(X, y > 0).apply(X)
    forest = model.model_.forest
    for tree, reached in enumerate(leaves.T):
        nodes, counts = np.unique(reached, return_counts=True)
        assert counts.min() >= fewest
        np.testing.assert_array_equal(forest.rows[forest.tree_starts[tree] + nodes], counts)


@pytest.mark.parametrize("n_levels", [9, 300, 70_000])
def test_a_set_split_finds_any_grouping_of_levels(n_levels):
    codes = np.repeat(np.arange(n_levels), 2)
    y = np.random.default_rng(0).integers(2, size=n_levels)[codes] * 1.0
    stump = like(Rules(1, 1), n_estimators=1, learning_rate=1.0, category_smoothing=0)
    model = QuicksetRegressor(categorical_features=[0], **stump).fit(codes[:, None], y)
    np.testing.assert_allclose(model.predict(codes[:, None]), y, atol=1e-12)


def test_unseen_and_missing_levels_follow_the_heavier_child():
    X = pd.DataFrame({"town": ["a"] * 30 + ["b"] * 70})
    for y in (np.arange(100) < 30, np.arange(100) >= 30):
        model = QuicksetRegressor(n_estimators=5).fit(X, y * 1.0)
        answers = model.predict(pd.DataFrame({"town": ["b", "new", None, "a"]}))
        assert answers[0] == answers[1] == answers[2] != answers[3]


def test_infinity_is_a_value_and_missing_is_not():
    X = np.repeat([-np.inf, 0, 1, np.inf, np.nan], 20)[:, None]
    for target in (np.isnan(X[:, 0]), X[:, 0] == np.inf, X[:, 0] == -np.inf):
        model = QuicksetClassifier(n_estimators=20, max_depth=1).fit(X, target)
        np.testing.assert_array_equal(model.predict(X), target)


@pytest.mark.parametrize("options", [{}, {"low_memory": True}, {"min_weight_leaf": 30.0}])
def test_storage_never_changes_the_model(options, monkeypatch):
    rng = np.random.default_rng(0)
    densities = np.r_[1, 0.5, np.geomspace(0.2, 0.004, 60)]
    X = rng.normal(size=(6000, 62)) * (rng.random((6000, 62)) < densities)
    X[rng.random(6000) < 0.02, 5] = np.nan
    y = np.nansum(X * np.arange(62), axis=1) > 0

    def fit(rows):
        model = QuicksetClassifier(n_estimators=8, max_depth=9, subsample=0.7, **options)
        return model.fit(rows, y).model_.forest.arrays()

    forests = [fit(X), fit(scipy.sparse.csr_array(X)), fit(np.asfortranarray(X))]
    monkeypatch.setattr(panels, "SPARSE_SAVING", np.inf)
    options = options | {"low_memory": False}
    for forest in forests:
        np.testing.assert_equal(forest, fit(X))


@pytest.mark.parametrize("options", [{}, {"min_weight_leaf": 30.0}, {"max_bins": None}])
@pytest.mark.parametrize(
    "n_values",
    [
        [2] * 32,
        [3] * 43,
        [15] * 32,
        [16] * 30,
        [200] * 3 + [5] * 22,
        list(range(2, 40)),
        [127] * 8 + [1],
    ],
    ids=lambda n_values: f"{len(n_values)} columns",
)
def test_bundles_never_change_the_model(n_values, options, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(20_000, len(n_values))).astype(float)
    X[rng.random(X.shape) < 0.02] = np.nan
    y = np.nansum(X / n_values * rng.normal(size=len(n_values)), axis=1)

    def fit():
        model = QuicksetRegressor(n_estimators=4, max_depth=8, **options)
        return model.fit(X, y).model_.forest.arrays()

    forest = fit()
    monkeypatch.setattr("quickset.data.binning.bundles.ROWS_PER_CODE", len(X))
    np.testing.assert_equal(forest, fit())


@pytest.mark.parametrize("max_leaves", [None, 40])
def test_running_out_of_histogram_slots_changes_nothing(max_leaves, monkeypatch):
    X, y = mixed()
    model = QuicksetRegressor(n_estimators=4, max_depth=8, max_leaves=max_leaves, max_features=0.6)
    expected = model.fit(X, y).model_.forest.arrays()
    monkeypatch.setattr("quickset.engine.histograms.layout.HISTOGRAM_BYTES", 1)
    np.testing.assert_equal(model.fit(X, y).model_.forest.arrays(), expected)


def test_leaf_and_gain_limits():
    X, y = numeric(2000)
    forest = QuicksetRegressor(n_estimators=5, max_leaves=11).fit(X, y).model_.forest
    assert (np.diff(forest.tree_starts) == 21).all()
    forest = QuicksetRegressor(n_estimators=5, min_split_gain=30.0).fit(X, y).model_.forest
    assert forest.gain[forest.feature >= 0].min() >= 30


def test_sampling_draws_the_asked_shares():
    X, y = numeric(8000, 10)
    model = QuicksetRegressor(n_estimators=20, subsample=0.3, max_features_per_tree=2).fit(X, y)
    forest = model.model_.forest
    assert forest.rows[forest.tree_starts[:-1]].mean() == pytest.approx(2400, rel=0.02)
    used = [set(part) - {-1} for part in np.split(forest.feature, forest.tree_starts[1:-1])]
    assert max(map(len, used)) == 2
    assert len(set().union(*used)) > 7
    forest = QuicksetRegressor(n_estimators=60, max_features=1).fit(X, y).model_.forest
    assert len(set(forest.feature[forest.tree_starts[:-1]])) == 10


def test_column_order_does_not_break_ties():
    X, y = numeric()
    frame = pd.DataFrame({"first": X[:, 2], "twin": X[:, 2], "other": X[:, 0]})
    fresh = frame.assign(twin=0.0)
    model = QuicksetRegressor(n_estimators=10, max_features=2)
    expected = model.fit(frame, y).predict(fresh)
    np.testing.assert_array_equal(model.fit(frame.iloc[:, ::-1], y).predict(fresh), expected)
