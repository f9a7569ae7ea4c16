"""Bins chosen for many columns at once, against each column by itself in plain NumPy."""

import numpy as np
import pytest
import scipy.sparse

from quickset.data.binning.bins import BinRules, choose_bins
from quickset.data.binning.edges import bin_edges
from quickset.data.matrix import Matrix
from quickset.data.schema import Column, Schema


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("rules", [BinRules(), BinRules(7, 3, midway=False), BinRules(None)])
def test_columns_together_get_the_bins_of_each_alone(rules, is_sparse):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(400, 300)) * 10.0 ** rng.integers(-1, 4, 300)).round()
    X[rng.random(X.shape) < rng.random(300) ** 3] = np.nan
    X[rng.random(X.shape) < rng.random(300) ** 3] = 0
    X[:, 0], X[:, 1], X[:9, 2], X[9:20, 2] = np.nan, 4, np.inf, -np.inf
    schema = Schema(tuple(Column(f"x{index}", "number") for index in range(300)))
    matrix = Matrix(scipy.sparse.csr_array(X) if is_sparse else X)
    found = {bins.column: bins for bins in choose_bins(schema, matrix, len(X), rules, 2)[0]}
    for index, x in enumerate(X.T):
        values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
        edges = bin_edges(values, counts, rules.max_bins or 400, rules.min_bin_size, rules.midway)
        n_missing = np.isnan(x).sum()
        assert (index in found) == bool(len(values) and (len(edges) or n_missing))
        if bins := found.get(index):
            np.testing.assert_array_equal(bins.edges, edges)
            commonest = np.nan if n_missing > counts.max() else values[counts.argmax()]
            assert bins.common_bin == bins.codes(np.array([commonest]))[0]
            assert bins.density == 1 - max(n_missing, counts.max()) / 400


def test_edges_lie_midway_or_on_the_lower_value():
    values, counts = np.array([-np.inf, 1, 2, np.nextafter(2, 3), np.inf]), np.ones(5, np.int64)
    assert list(bin_edges(values, counts, 9, 1, True)) == [-np.inf, 1.5, 2, values[3]]
    assert list(bin_edges(values, counts, 9, 1, False)) == list(values[:-1])
    assert list(bin_edges(np.arange(100.0), np.ones(100, np.int64), 4, 1, True)) == [
        24.5,
        49.5,
        74.5,
    ]
