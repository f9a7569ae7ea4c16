"""Drawing rows by their gradients, against the same rule in plain NumPy."""

import numpy as np
import pytest
from engine_parts import POISSON, SQUARED, Root, training_rows

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.engine.backend import TRAIN, TreeParams
from quickset.runtime.hashing import Purpose, mix

N_ROWS = 40_001
BY_GRADIENTS = {"subsample": 0.25, "sampling": "gradient"}


def drawn_from(g, h, objective=POISSON, n_threads=1, **fields):
    given = training_rows(np.arange(len(g))[:, None] * 1.0, **fields)
    return Root(given, objective, TreeParams(**BY_GRADIENTS), g, h, n_threads=n_threads)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_row_is_drawn_by_its_gradient_and_weighted_by_its_chance(n_threads):
    rng = np.random.default_rng(0)
    weight, roles = rng.uniform(1, 2, N_ROWS), rng.choice(np.uint8([1, 1, 1, 2]), N_ROWS)
    g, h = weight * rng.standard_t(2, N_ROWS), weight * rng.uniform(0.1, 3, N_ROWS)
    root = drawn_from(g, h, n_threads=n_threads, weight=weight, roles=roles)
    rows, factor = root.rows_in(0, 0), root.rows.tree_weight[:N_ROWS] / weight
    slopes = (0.25 / factor[rows] - 0.25 / 16) / np.abs(g[rows]), h[rows] / np.abs(g[rows])
    slope = np.median(slopes[0][(slopes[1] < 1) & (factor[rows] > 0.26)])
    least = np.median((slopes[0] / slopes[1])[slopes[1] > 20])
    assert least / slope == pytest.approx(0.4 * np.abs(g).sum() / h.sum(), rel=0.15)
    chance = np.minimum(1, np.maximum(slope * np.abs(g), least * h) + 0.25 / 16)
    draws = mix(mix(np.array([5]), np.array([Purpose.ROWS])), np.arange(N_ROWS)) % 2**32 / 2**32
    drawn = (draws < chance) & (roles == TRAIN)
    np.testing.assert_array_equal(rows, np.flatnonzero(drawn))
    np.testing.assert_allclose(factor, drawn * 0.25 / chance)
    np.testing.assert_allclose(root.gradients.gradients[0, :N_ROWS], g * factor)
    np.testing.assert_allclose(root.gradients.hessians[0, :N_ROWS], h * factor)
    np.testing.assert_allclose(root.gradients.peaks[:2], np.abs([g * factor, h * factor]).max(1))
    assert drawn.sum() == pytest.approx(0.25 * np.sum(roles == TRAIN), rel=0.06)


def test_reweighted_sums_are_those_of_a_uniform_sample():
    g = np.random.default_rng(0).lognormal(size=N_ROWS)
    root = drawn_from(g, np.ones(N_ROWS), SQUARED)
    node, units = root.tree.nodes[0], root.units
    assert node["g"] / units.g_scale == pytest.approx(0.25 * g.sum(), rel=0.02)
    assert (node["hc"] >> units.count_bits) / units.h_scale == pytest.approx(N_ROWS / 4, rel=0.04)


def test_the_only_rows_with_a_gradient_are_all_drawn():
    g = np.zeros(N_ROWS)
    g[[7, 20_000, 39_000]] = 1e-30
    assert {7, 20_000, 39_000} <= set(drawn_from(g, np.ones(N_ROWS)).rows_in(0, 0))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 5))
    return X, X[:, 0] * X[:, 1] + X[:, 2] + 0.2 * rng.normal(size=len(X))


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "huber"])
def test_neither_threads_nor_a_checkpoint_change_the_model(table, loss):
    def fitted(n_estimators, n_jobs, **given):
        model = QuicksetRegressor(n_estimators=n_estimators, n_jobs=n_jobs, loss=loss)
        return model.set_params(**BY_GRADIENTS).fit(*table, **given)

    continued = fitted(6, 3, checkpoint=fitted(3, 2))
    whole = fitted(continued.model_.forest.n_iterations, 1)
    np.testing.assert_array_equal(continued.predict(table[0]), whole.predict(table[0]))


def test_leaves_of_a_skewed_quantile_stay_unbiased(table):
    X, y = table[0], np.random.default_rng(1).normal(size=len(table[0]))
    model = QuicksetRegressor(n_estimators=30, max_depth=2, loss="quantile", quantile=0.9)
    below = y < model.set_params(**BY_GRADIENTS).fit(X, y).predict(X)
    assert below.mean() == pytest.approx(0.9, abs=0.015)


def test_gradients_beat_a_uniform_sample_of_a_rare_class(table):
    X, y = table[0], table[1] > 3

    def loss(sampling):
        model = QuicksetClassifier(n_estimators=40, subsample=0.05, sampling=sampling)
        chances = model.fit(X[:9000], y[:9000]).predict_proba(X[9000:])[:, 1]
        return -np.log(np.where(y[9000:], chances, 1 - chances)).mean()

    assert loss("gradient") < 0.8 * loss("uniform")


def test_shared_trees_draw_the_same_rows_whatever_a_target_is_measured_in(table):
    X, y = table

    def predicted(unit):
        model = QuicksetRegressor(n_estimators=4, shared_trees=True, **BY_GRADIENTS)
        assert model.fit(X, np.c_[y, X[:, 3] * unit]).model_.forest.n_trees == 4
        return model.predict(X) / [1, unit]

    np.testing.assert_allclose(predicted(1024), predicted(1), atol=1e-9)


def test_a_tree_may_draw_no_row_at_all():
    model = QuicksetRegressor(n_estimators=5, subsample=1e-9, sampling="gradient")
    np.testing.assert_array_equal(model.fit(np.eye(4), [0, 1, 2, 5]).predict(np.eye(4)), [2] * 4)


def test_the_seed_changes_nothing_when_nothing_is_sampled(table):
    X, y = table[0], table[1] > 0
    models = (QuicksetClassifier(n_estimators=5, random_state=s).fit(X, y) for s in (0, 1))
    np.testing.assert_array_equal(*(model.predict_proba(X) for model in models))
