import numpy as np
import pytest

from quickset.data.binning.search import bin_columns, bin_rows, plan_columns
from quickset.data.matrix import Matrix

EDGE_COUNTS = (0, 1, 2, 3, 7, 8, 15, 16, 31, 33, 64, 127, 128, 200, 254)


def awkward_edges(rng, count, kind):
    draws = {
        "normal": rng.normal(size=count),
        "float32": rng.normal(size=count).astype(np.float32),
        "whole": np.arange(count) - 3,
        "crowded": 20_240_101 + np.arange(count) / 7,
        "vast": rng.normal(size=count) * 10.0 ** rng.integers(-320, 300, count),
        "infinite": np.append([-np.inf, np.inf], rng.normal(size=count))[:count],
    }
    return np.unique(draws[kind].astype(np.float64))


def probes(rng, edges, n):
    special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e300, -1e300, 1e-320]
    near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    return rng.choice(np.concatenate([*near, special, rng.normal(size=50)]), n)


def expected_bins(matrix, columns, edges):
    values = [matrix.column(column).astype(np.float64) for column in columns]
    pairs = zip(values, edges, strict=True)
    return np.array([np.where(np.isnan(x), 0, 1 + np.searchsorted(e, x)) for x, e in pairs])


ARRANGEMENTS = {
    "rows": Matrix,
    "columns": lambda X: Matrix(np.asfortranarray(X)),
    "reversed": lambda X: Matrix(X[::-1, ::-1].copy()[::-1, ::-1]),
    "every other": lambda X: Matrix(np.repeat(X, 2, axis=1)[:, ::2]),
    "frame": lambda X: Matrix.of_columns(list(X.T.copy())),
    "mixed": lambda X: Matrix(X[:, :10].copy(), tuple(X.T[10:].astype(np.float64))),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("kind", ["normal", "float32", "whole", "crowded", "vast", "infinite"])
def test_bins_equal_searchsorted(kind, arrangement, dtype):
    rng = np.random.default_rng(0)
    edges = [awkward_edges(rng, count, kind) for count in EDGE_COUNTS]
    with np.errstate(over="ignore"):
        X = np.column_stack([probes(rng, part, 1000) for part in edges]).astype(dtype)
    matrix, columns = ARRANGEMENTS[arrangement](X), range(len(edges))
    out = bin_columns(matrix, plan_columns(columns, edges))
    np.testing.assert_array_equal(out, expected_bins(matrix, columns, edges))


@pytest.mark.parametrize("n_rows", [0, 1, 127, 128, 129, 300_001])
def test_only_the_given_rows_are_written(n_rows):
    rng = np.random.default_rng(1)
    matrix, columns = Matrix(rng.normal(size=(n_rows, 9))), [8, 0, 3, 3, 7]
    edges = [np.sort(rng.normal(size=40)) for _ in columns]
    out = np.full((len(columns), n_rows + 12), 77, np.uint8)
    bin_rows(plan_columns(columns, edges), matrix.layout(), 0, n_rows, out.ravel()[5:], n_rows + 12)
    np.testing.assert_array_equal(out[:, 5:-7], expected_bins(matrix, columns, edges))
    assert (out[:, :5] == 77).all() and (out[:, -7:] == 77).all()


def test_too_many_edges_are_refused():
    with pytest.raises(ValueError, match="255 edges"):
        plan_columns([0], [np.arange(255.0)])
