"""Ways to do less work that must leave the trees and the scores as they are."""

import numpy as np
import pytest
from engine_parts import POISSON, SQUARED, softmax_of, training_rows

from quickset.engine import cpu, growing
from quickset.engine.backend import TreeParams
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


@pytest.mark.parametrize("per_tree", [1, 0.3, 0.9])
@pytest.mark.parametrize(("n_columns", "n_levels"), [(11, 0), (75, 0), (27, 40)])
def test_narrowed_panels_give_the_trees_of_whole_ones(monkeypatch, n_columns, n_levels, per_tree):
    rng = np.random.default_rng(0)
    X = rng.integers(rng.integers(20, n_levels or 250, n_columns), size=(N_ROWS, n_columns)) * 1.0
    y = rng.poisson(X.mean(axis=1) / 10) * 1.0
    X[rng.random(X.shape) < 0.05] = np.nan
    params = TreeParams(max_features_per_tree=per_tree, max_features=0.8)
    given = training_rows(X, y, n_levels=n_levels)
    assert_same_without(monkeypatch, growing, "narrowing_step", given, POISSON, params)
