"""A node's histogram, against `np.bincount` of each feature."""

import numpy as np
import pytest
from engine_parts import POISSON, SQUARED, Root, codes_of, training_rows

from quickset.engine.backend import TreeParams
from quickset.engine.batch import make_batch
from quickset.engine.histograms.building import make_builder
from quickset.engine.histograms.layout import make_histograms
from quickset.engine.quantization import WORD_ROWS
from quickset.engine.tree import NONE

TABLES = {
    "dense": lambda rng, n: (rng.normal(size=(n, 37)), {}),
    "bundled": lambda rng, n: (rng.integers(3, size=(n, 27)) * 1.0, {}),
    "two-byte bundles": lambda rng, n: (rng.integers(19, size=(n, 27)) * 1.0, {}),
    "sparse, padded": lambda rng, n: (np.eye(90)[rng.integers(90, size=n)], {}),
    "two bytes": lambda rng, n: (rng.normal(size=(n, 3)), {"max_bins": 700}),
    "sparse": lambda rng, n: (rng.normal(size=(n, 30)) * (rng.random((n, 30)) < 0.05), {}),
}
SETTINGS = {
    "counts": (SQUARED, TreeParams()),
    "coarse": (POISSON, TreeParams(subsample=0.7)),
    "three passes": (POISSON, TreeParams(subsample=0.7, exact=True, min_weight_leaf=1.0)),
}


def built(root, n_parts):
    """The root's sums of gradients, hessians, rows and weights, in each panel's cells."""
    units, tree, n_planes = root.units, root.tree, root.units.wide.n_planes
    histograms = make_histograms(root.rows, root.table, tree, n_planes, False, False)
    batch, n_panels = make_batch(root.table, 1), len(root.table.panels)
    node_rows = root.partition.node_rows
    builder = make_builder(root.rows, tree, node_rows, units, batch, histograms, False)
    is_packed = units.n_passes == 1 and len(root.rows_in(0, 0)) <= WORD_ROWS
    form = units.packed if is_packed else units.wide
    tree.nodes["format"][0], batch.jobs[0] = form.address, (0, NONE, n_parts, 0)
    builder.parts[1 : 2 * n_parts : 2] = range(n_parts)
    completed = [builder.build(builder, task, 0) for task in range(n_parts * n_panels)]
    assert completed == [NONE] * (n_parts - 1) * n_panels + list(range(n_panels))
    for first, size in root.table.panels[["first_cell", "n_cells"]]:
        planes = histograms.slots[0, first * n_planes :][: size * form.n_planes].reshape(-1, size)
        rest, weights = planes[min(1, len(planes) - 1)], planes[-1] * (len(planes) == 3)
        h, count = (rest & form.h_mask) >> form.h_shift, rest & form.count_mask
        yield np.array([planes[0] >> form.g_shift, h, count, weights])


@pytest.mark.parametrize(("n_rows", "n_parts"), [(3001, 1), (40_000, 1), (40_000, 2)])
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("layout", TABLES)
def test_cells_hold_the_sums_up_to_their_bin(layout, setting, n_rows, n_parts):
    rng = np.random.default_rng(0)
    X, storage = TABLES[layout](rng, n_rows)
    X[rng.random(X.shape) < (1e-4 if "padded" in layout else 0.01)] = np.nan
    given = training_rows(X, size_weight=rng.uniform(1, 2, n_rows), **storage)
    assert given.table.panels[0].is_sparse == layout.startswith("sparse")
    assert (len(given.table.panels[0].row_starts) > 0) == (layout == "sparse")
    root = Root(given, *SETTINGS[setting], rng.normal(size=n_rows), rng.random(n_rows))
    codes = dict(zip(given.table.features, codes_of(given, X), strict=True))
    integers = root.integers()
    for panel, sums in zip(given.table.panels, built(root, n_parts), strict=True):
        for place, feature in enumerate(panel.features):
            n_bins = feature.bins.count
            cells = panel.tile_starts[place // 8] + 8 * np.arange(n_bins) + place % 8
            expected = [np.bincount(codes[feature], each, n_bins).cumsum() for each in integers]
            np.testing.assert_array_equal(sums[:, cells], expected)
