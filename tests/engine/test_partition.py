"""Moving rows to a node's children, against a boolean mask."""

import numpy as np
import pytest
from engine_parts import SQUARED, Root, codes_of, training_rows

from quickset.engine.backend import TreeParams

N_ROWS = 35_003


def numbers(rng):
    return rng.normal(size=(N_ROWS, 3))


TABLES = {
    "bytes": lambda rng: (numbers(rng), {}),
    "two bytes": lambda rng: (numbers(rng), {"max_bins": 900}),
    "no columns": lambda rng: (numbers(rng), {"low_memory": True}),
    "levels": lambda rng: (rng.integers(250, size=(N_ROWS, 3)) * 1.0, {"n_levels": 250}),
    "many levels": lambda rng: (rng.integers(700, size=(N_ROWS, 3)) * 1.0, {"n_levels": 700}),
    "entries": lambda rng: (
        rng.normal(size=(N_ROWS, 20)) * (rng.random((N_ROWS, 20)) < 0.005),
        {"sparse": True},
    ),
}


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("layout", TABLES)
def test_each_child_gets_its_rows_in_order(layout, n_threads):
    """Down to nodes of a few rows, since dense and scattered rows take different code."""
    rng = np.random.default_rng(0)
    X, storage = TABLES[layout](rng)
    X[rng.random(X.shape) < 0.005] = np.nan
    given, params = training_rows(X, **storage), TreeParams(max_depth=7, subsample=0.8)
    assert (given.table.features[0].codes is None) == (layout == "entries")
    root = Root(given, SQUARED, params, *rng.random((2, N_ROWS)), n_threads=n_threads)
    tree, partition, codes, n_levels = root.tree, root.partition, codes_of(given, X), 0
    for depth in range(7):
        parents, expected = range(2**depth - 1, 2 ** (depth + 1) - 1), {}
        for node in parents:
            feature, missing_left = rng.integers(len(codes)), rng.integers(2)
            bins, split = given.table.features[feature].bins, tree.splits[node]
            split["feature"], split["missing_left"] = feature, missing_left
            split["cut"], tree.nodes["left"][node] = rng.integers(1, bins.count), 2 * node + 1
            goes_left = np.where(codes[feature] == 0, missing_left, codes[feature] <= split["cut"])
            if bins.is_category:
                levels = 1 + np.flatnonzero(rng.random(bins.count - 1) < 0.4)
                split["levels_start"], n_levels = n_levels, n_levels + len(levels)
                split["levels_stop"], tree.levels[n_levels - len(levels) : n_levels] = (
                    n_levels,
                    levels,
                )
                goes_left = np.isin(codes[feature], levels) != missing_left
            for segment in range(2):
                rows = root.rows_in(node, segment)
                expected[2 * node + 1, segment] = rows[goes_left[rows] == 1]
                expected[2 * node + 2, segment] = rows[goes_left[rows] == 0]
        partition.nodes[: len(parents)], partition.n_nodes = parents, len(parents)
        partition.n_tasks = root.rows.blocks.count if depth % 2 else 1
        with root.team:
            root.team.run(partition.run_task, partition, partition.n_tasks)
        for child, rows in expected.items():
            np.testing.assert_array_equal(root.rows_in(*child), rows)
    assert sum(map(len, expected.values())) == N_ROWS
