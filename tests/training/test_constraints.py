"""Monotone and interaction constraints, and the limits on a leaf."""

import numpy as np
import pandas as pd
import pytest
from every_loss import CASES, each_loss
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import classes_of, mixed, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.runtime.errors import ParameterError

DIRECTIONS = {"a": 1, "c": -1, "rare": 1}
OPTIONS = st.fixed_dictionaries(
    {"max_depth": st.sampled_from([2, 5, None]), "min_samples_leaf": st.sampled_from([1, 10])},
    optional={
        "learning_rate": st.just(1.0),
        "max_leaves": st.just(9),
        "max_bins": st.sampled_from([None, 8, 600]),
        "subsample": st.just(0.6),
        "max_features": st.just(0.5),
        "max_features_per_tree": st.just(4),
        "l1_regularization": st.just(0.5),
        "l2_regularization": st.sampled_from([0.0, 20.0]),
        "min_weight_leaf": st.just(8.0),
        "max_leaf_step": st.just(0.3),
        "group_split": st.sampled_from([False, "one_vs_rest"]),
        "split_criterion": st.just("squared_error"),
        "interaction_cst": st.just([["a", "b", "town"]]),
        "low_memory": st.just(True),
    },
)


def assert_monotone(model, X, **more):
    answer = getattr(model, "predict_proba", model.predict)
    for name, direction in DIRECTIONS.items():
        values = np.r_[-np.inf, np.linspace(-3, 3, 41), np.inf]
        swept = X.iloc[np.arange(60).repeat(len(values))].assign(**{name: np.tile(values, 60)})
        curves = answer(swept, **more).reshape(60, len(values), -1)
        if model.model_.classes is not None:  # the chance of each class or a later one
            curves = curves[..., :0:-1].cumsum(axis=2)
        assert (direction * np.diff(curves, axis=1) >= -1e-12).all(), name


@each_loss("multiclass")
@settings(max_examples=8)
@given(OPTIONS, st.integers(0, 99), st.booleans())
def test_constraints_hold_under_every_loss_and_option(case, options, seed, is_weighted):
    X, signal = mixed(500, seed, n_levels=12)
    rng = np.random.default_rng(seed)
    weight = rng.lognormal(size=500) if is_weighted else None
    model = case.model(monotonic_cst=DIRECTIONS, **options)
    model.fit(X, case.target(signal), weight, offset=rng.normal(size=500) / 3)
    assert_monotone(model, X, offset=0)


@each_loss("multiclass")
def test_constraints_hold_in_a_default_fit(case):
    X, signal = mixed(600)
    model = case.estimator(monotonic_cst=DIRECTIONS, effort=0.05, **case.params)
    assert_monotone(model.fit(X, case.target(signal)), X)


@pytest.mark.parametrize("options", [{"calibration": "isotonic"}, {"balance_classes": True}])
def test_constraints_hold_on_many_rows_and_through_corrections(options):
    X, signal = mixed(12_000)
    model = QuicksetClassifier(n_estimators=10, monotonic_cst=DIRECTIONS, **options)
    assert_monotone(model.fit(X, signal > 2), X)


@each_loss("multiclass")
def test_a_true_constraint_costs_no_accuracy(case):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 3))
    y = case.target(3 * X[:, 0] - 2 * X[:, 1] ** 3 + np.cos(4 * X[:, 2]) + rng.normal(size=4000))
    free, bound = (
        case.model(n_estimators=40, learning_rate=0.2, monotonic_cst=directions)
        .fit(X[:2000], y[:2000], eval_set=(X[2000:], y[2000:]))
        .history_["validation_loss"][-1]
        for directions in (None, [1, -1, 0])
    )
    assert bound < free + 0.02 * abs(free)


def test_a_checkpoint_must_already_obey_the_constraints():
    X, y = mixed(400)
    model = QuicksetRegressor(n_estimators=3, monotonic_cst=DIRECTIONS)
    with pytest.raises(ParameterError, match=r"monotonic_cst.*checkpoint"):
        model.fit(X, y, checkpoint=QuicksetRegressor(n_estimators=3).fit(X, y))
    assert_monotone(model.fit(X, y, checkpoint=model.fit(X, y).model_), X)


def test_names_and_positions_mean_the_same_column():
    X, y = mixed(400)
    forests = [
        QuicksetRegressor(n_estimators=3, monotonic_cst=directions).fit(X, y).model_.forest.arrays()
        for directions in ({"c": -1}, {2: -1}, [0, 0, -1, 0, 0, 0, 0], np.eye(7, dtype=int)[2] * -1)
    ]
    for forest in forests[1:]:
        np.testing.assert_equal(forest, forests[0])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": {"rar": 1}}, "Did you mean 'rare'"),
        ({"monotonic_cst": {7: 1}}, "not a predictor"),
        ({"monotonic_cst": {"a": 2}}, "'a' must be 1, 0 or -1"),
        ({"monotonic_cst": [1, 0]}, "2 entries"),
        ({"monotonic_cst": {"town": 1}}, "'town', a category"),
        ({"monotonic_cst": {"a": 1, 0: -1}}, "'a' twice"),
        ({"monotonic_cst": {"a": 1}}, "three or more classes"),
        ({"interaction_cst": [[True, False]]}, "True, which is not"),
        ({"interaction_cst": ["a", "b"]}, "list of lists"),
        ({"interaction_cst": [["a", "z"]]}, "'z', which is not"),
    ],
)
def test_bad_constraints_are_named(params, message):
    X, y = mixed(100)
    with pytest.raises(ParameterError, match=message):
        QuicksetClassifier(n_estimators=1, **params).fit(X, classes_of(y, 3))


def branches(model):
    """The set of columns on the way to each node."""
    forest, columns = model.model_.forest, model.model_.sources.first_column
    names, above = model.model_.schema.names, {}
    for node in np.flatnonzero(forest.feature >= 0):
        root = forest.tree_starts[np.searchsorted(forest.tree_starts, node, "right") - 1]
        used = above.get(node, frozenset()) | {names[columns[forest.feature[node]]]}
        above[root + forest.left[node]] = above[root + forest.right[node]] = used
    return set(above.values())


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 30},
        {"n_estimators": 30, "max_bins": None, "max_features": 1, "max_leaves": 12},
        {"effort": 0.05},
    ],
)
def test_branches_stay_within_a_group(options):
    X, y = mixed(1000)
    y += 2 * np.nan_to_num(X.a + X.b)
    model = QuicksetRegressor(interaction_cst=[["a", "b"], [1, "town"]], **options).fit(X, y)
    groups = [{"a", "b"}, {"b", "town"}, {"c", "d", "colour", "rare"}]
    assert all(any(used <= group for group in groups) for used in branches(model))
    assert {frozenset("ab"), frozenset(["b", "town"])} <= branches(model)
    model.set_params(interaction_cst="no_interactions").fit(X, y)
    assert max(map(len, branches(model))) == 1


@each_loss()
def test_l1_shrinks_leaves_and_enough_of_it_leaves_none(case):
    X, signal = numeric()
    sizes = [
        np.abs(model.fit(X, case.target(signal)).model_.forest.value).sum()
        for model in (case.model(l1_regularization=penalty) for penalty in (0, 8, 1e6))
    ]
    assert sizes[0] > sizes[1] > 1e-9 > sizes[2]


@each_loss()
def test_steps_are_bounded(case):
    X, signal = numeric()
    model = case.model(max_leaf_step=0.05, learning_rate=0.5).fit(X, case.target(signal))
    assert np.abs(model.model_.forest.value).max() == pytest.approx(0.025)


@pytest.mark.parametrize("n_rows", [800, 9000])
def test_every_leaf_has_its_weight_times_exposure(n_rows):
    X, signal = mixed(n_rows)
    rng, least = np.random.default_rng(0), n_rows / 40
    weight, exposure = rng.lognormal(size=n_rows), rng.uniform(0.01, 1, n_rows)
    model = CASES["poisson"].model(min_weight_leaf=least, min_samples_leaf=1, max_depth=None)
    model.fit(X, CASES["poisson"].target(signal), weight, exposure=exposure)
    sizes = [pd.Series(weight * exposure).groupby(leaves).sum() for leaves in model.apply(X).T]
    assert least * (1 - 1e-6) <= min(map(min, sizes)) < 1.05 * least


def test_constraints_may_come_as_a_series_by_name_or_as_arrays():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=["a", "b", "c"])

    def predicted(**options):
        return QuicksetRegressor(n_estimators=5, **options).fit(X, X.a * X.b - X.c).predict(X)

    directions = {"c": -1, "b": 0, "a": 1}
    np.testing.assert_array_equal(
        predicted(monotonic_cst=pd.Series(directions), interaction_cst=[np.array([0, 2])]),
        predicted(monotonic_cst=directions, interaction_cst=[[0, 2]]),
    )
