"""Ways to do less work that must leave the trees and the scores as they are."""

from functools import cache

import numpy as np
import pytest
from engine_parts import POISSON, SQUARED, softmax_of, training_rows

from quickset.engine import cpu, growing
from quickset.engine.backend import TreeParams
from quickset.engine.splits import numbers, search
from quickset.runtime.jit.kernels import inline
from quickset.runtime.team import Team

N_ROWS = 9001


def assert_same_without(monkeypatch, module, name, given, objective, params):
    """With `name` returning None, after it has been seen to return something."""

    def grown(n_threads):
        backend = cpu.CpuBackend(given, objective, params, np.zeros((1, 1)), Team(n_threads))
        return backend.forest(backend.grow_to(4)).arrays(), backend.scores

    shortcut, results = getattr(module, name), []
    monkeypatch.setattr(module, name, lambda *args: results.append(shortcut(*args)) or results[-1])
    quick = grown(3)
    assert [bool(result) for result in results] == [True]
    monkeypatch.setattr(module, name, lambda *args: None)
    np.testing.assert_equal(quick, grown(1))


@pytest.mark.parametrize("depth", [1, 6, 11])
@pytest.mark.parametrize("kind", ["numbers", "levels", "both", "shared", "classes", "no split"])
def test_rows_that_descend_reach_the_leaves_of_partitioned_ones(monkeypatch, kind, depth):
    rng = np.random.default_rng(0)
    X = rng.integers(250, size=(N_ROWS, 4)) * 1.0
    y = np.sin(X / 30).sum(axis=1) + rng.normal(size=N_ROWS)
    X[rng.random(X.shape) < 0.1] = np.nan
    has_classes = kind in ("shared", "classes")
    given = training_rows(
        X,
        np.digitize(y, [-1, 1]) if has_classes else y,
        n_levels=250 * (kind in ("levels", "both")),
        roles=rng.choice(np.uint8([0, 1, 1, 1, 2]), N_ROWS),
    )
    for feature in given.table.features[1:] if kind == "both" else ():
        object.__setattr__(feature.bins, "is_category", False)
    params = TreeParams(
        max_depth=depth,
        subsample=0.7,
        shared_trees=kind == "shared",
        min_split_gain=1e9 * (kind == "no split"),
    )
    objective = softmax_of(3) if has_classes else SQUARED
    assert_same_without(monkeypatch, cpu, "descent_pays", given, objective, params)


@pytest.mark.parametrize(
    ("per_tree", "per_node"), [(1, 0.8), (0.3, 0.8), (0.9, 0.8), (1.0, 1), (0.9, 0.15), (1.0, 0.6)]
)
@pytest.mark.parametrize(("n_columns", "n_levels"), [(11, 0), (75, 0), (27, 40)])
def test_narrowed_panels_give_the_trees_of_whole_ones(
    monkeypatch, n_columns, n_levels, per_tree, per_node
):
    rng = np.random.default_rng(0)
    X = rng.integers(rng.integers(20, n_levels or 250, n_columns), size=(N_ROWS, n_columns)) * 1.0
    y = rng.poisson(X.mean(axis=1) / 10) * 1.0
    X[rng.random(X.shape) < 0.05] = np.nan
    params = TreeParams(max_features_per_tree=per_tree, max_features=per_node)
    monkeypatch.setattr(growing, "narrows_nodes", lambda *_: per_node != 0.8)
    given = training_rows(X, y, n_levels=n_levels)
    assert_same_without(monkeypatch, growing, "narrowing_step", given, POISSON, params)


@pytest.mark.parametrize("max_bins", [255, 2000])
@pytest.mark.parametrize("kind", ["far apart", "counts", "weights", "few rows", "least hessian"])
def test_bounds_on_scores_never_hide_the_best_cut(monkeypatch, kind, max_bins):
    rng, n_rows = np.random.default_rng(1), 700 if kind == "few rows" else 20_000
    X = rng.normal(size=(n_rows, 11))
    y = rng.poisson(np.exp(np.sin(2 * X).sum(axis=1) / 3)) * 1.0
    y += 1e9 * (X[:, 0] > 0) * (kind == "far apart")
    X[:, 3:7][rng.random((n_rows, 4)) < 0.2] = np.nan
    weight = rng.lognormal(sigma=4, size=n_rows) if kind == "weights" else None
    given = training_rows(X, y, max_bins, weight=weight)
    params = TreeParams(max_depth=9, min_hessian_leaf=30.0 * (kind == "least hessian"))
    objective = SQUARED if kind == "far apart" else POISSON

    def grown():
        backend = cpu.CpuBackend(given, objective, params, np.zeros((1, 1)), Team(1))
        return backend.forest(backend.grow_to(3)).arrays()

    quick = grown()
    monkeypatch.setattr(search, "number_scanner", unbounded_scanner)
    np.testing.assert_equal(quick, grown())


@pytest.mark.parametrize("subsample", [1.0, 0.8, 0.4])
@pytest.mark.parametrize("n_classes", [4, 7])
def test_wide_leaves_have_the_values_of_narrow_ones(monkeypatch, n_classes, subsample):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 3))
    y = (3 * X[:, 0] + X[:, 1] + rng.normal(size=N_ROWS)).astype(int) % n_classes
    roles = rng.choice(np.uint8([0, 1, 1, 1, 2]), N_ROWS)
    given = training_rows(X, y, roles=roles, weight=rng.uniform(0.5, 2, N_ROWS))
    params = TreeParams(shared_trees=True, subsample=subsample, l2_regularization=1.0)

    def scores(measures):
        start, team = np.zeros((1, 1)), Team(3)
        backend = cpu.CpuBackend(given, softmax_of(n_classes), params, start, team, 0, measures)
        backend.grow_to(3)
        return backend.scores

    wide = scores(measures=False)
    np.testing.assert_array_equal(scores(measures=True), wide)
    for module in ("values", "scores"):
        monkeypatch.setattr(f"quickset.engine.leaves.{module}.FEWEST_WIDE", 100)
    monkeypatch.setattr(cpu, "descent_pays", lambda *_: False)
    np.testing.assert_allclose(scores(measures=False), wide, atol=1e-11)


@cache
def unbounded_scanner(score_of, is_noisy):
    """Only the scores that the scanner knows get bounds."""

    @inline
    def same_score(units, node, g, h, w, sign):
        return score_of(units, node, g, h, w, sign)

    return numbers.number_scanner(same_score, is_noisy)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_waves_of_blocks_give_the_trees_of_whole_jobs(monkeypatch, n_threads):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 3))
    given = training_rows(X, rng.poisson(np.exp(np.sin(X).sum(axis=1))) * 1.0)
    monkeypatch.setattr("quickset.engine.rows.BLOCK_ROWS", 2048)

    def grown():
        backend = cpu.CpuBackend(given, POISSON, TreeParams(), np.zeros((1, 1)), Team(n_threads))
        return backend.forest(backend.grow_to(3)).arrays()

    in_waves = grown()
    monkeypatch.setattr("quickset.engine.histograms.building.MOST_WAVE_CELLS", 0)
    np.testing.assert_equal(in_waves, grown())
