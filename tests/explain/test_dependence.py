from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from random_models import random_model, random_rows, reference_raw_scores
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.inspection import partial_dependence as sklearn_dependence

from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import learn_schema
from quickset.explain.columns import sample_rows
from quickset.explain.dependence import interaction_strength, partial_dependence
from quickset.interop.importers import import_model
from quickset.model.builder import ModelBuilder
from quickset.model.prediction import raw_scores
from quickset.runtime.errors import DataError, ParameterError


def stump(n_features, feature, threshold):
    builder = ModelBuilder(n_features, 1)
    root = builder.add_split_node(builder.create_tree(3), None, 0, feature, threshold)
    builder.add_leaf_node(0, root, 0, -1.0)
    builder.add_leaf_node(0, root, 1, 1.0)
    return builder.get_model()


@pytest.mark.parametrize("seed", range(5))
def test_dependence_is_the_weighted_mean_with_the_columns_set(seed):
    model = random_model(seed, n_encodings=2, n_iterations=3)
    X, weights = random_rows(model, 30, seed), np.arange(30.0)
    names = ["number1", "category0"]
    result = partial_dependence(
        model, Matrix(X), names, n_points=4, sample_weight=weights, offset=weights, n_iterations=2
    )
    indices = [model.schema.names.index(name) for name in names]
    levels = model.schema.columns[indices[1]].levels
    assert result.values.shape[:2] == (4, 4)
    for i, j in np.ndindex(4, 4):
        level = result.grids[1][j]
        X[:, indices] = result.grids[0][i], np.nan if level is None else levels.index(level)
        scores = reference_raw_scores(model.head(2), X, weights)
        np.testing.assert_allclose(result.values[i, j], np.average(scores, 0, weights).squeeze())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_response_scale_agrees_with_scikit_learn(n_classes):
    X = np.random.default_rng(0).integers(6, size=(300, 3)).astype(float)
    source = HistGradientBoostingClassifier(max_iter=5).fit(X, (X[:, 0] + X[:, 1]) // 3 % n_classes)
    expected = sklearn_dependence(source, X, [0], method="brute")
    result = partial_dependence(import_model(source), X, 0, scale="response")
    np.testing.assert_array_equal(result.grids[0], expected["grid_values"][0])
    np.testing.assert_allclose(result.values, expected["average"].T.squeeze())
    np.testing.assert_allclose(result.shares[0], np.bincount(X[:, 0].astype(int)) / 300)


def test_grids_are_in_the_users_own_values():
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-01-01", "2024-06-01", "2024-06-01", None]),
            "flag": [True, False, True, True],
            "town": ["b", "a", None, "b"],
            "id": np.array([1, 2, 3, 3]) + 2**60,
            "empty": np.nan,
        }
    )
    schema, matrix = learn_schema(frame)
    model = replace(stump(5, 0, matrix.column(0)[0]), schema=schema)
    day = partial_dependence(model, frame, "day")
    np.testing.assert_array_equal(day.grids[0], frame["day"][:2])
    assert (day.values.tolist(), day.shares[0].tolist()) == ([-1, 1], [0.25, 0.5])
    grids = [partial_dependence(model, frame, name).grids[0].tolist() for name in frame.columns]
    assert grids[1:4] == [[False, True], ["a", "b", None], [2**60 + 1, 2**60 + 2, 2**60 + 3]]
    assert pd.isna(grids[4]).tolist() == [True]
    grid = {"day": ["2030-01-01", "2020-01-01"], "town": ["b"]}
    chosen = partial_dependence(model, frame, ["day", "town"], grid=grid)
    assert chosen.values.tolist() == [[1], [-1]]
    with pytest.raises(ParameterError, match="not seen"):
        partial_dependence(model, frame, "town", grid={"town": ["z"]})


def test_a_sample_is_fixed_and_keeps_heavy_rows():
    weights = np.ones(100_000)
    weights[777] = 100_000
    rows, shares = sample_rows(100_000, weights, 1000)
    assert shares[rows == 777] == pytest.approx(0.5, abs=0.03)
    assert rows.mean() == pytest.approx(50_000, rel=0.1)
    np.testing.assert_array_equal(rows, sample_rows(100_000, weights, 1000)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "x9"}, "'x9', which is not a predictor"),
        ({"columns": [1, "1"]}, "twice"),
        ({"columns": 0, "grid": np.arange(3)}, "grid must map"),
        ({"columns": [0, 0]}, "twice"),
        ({"columns": [0, 1, 2]}, "one column or two"),
        ({"columns": 0, "scale": "odds"}, "scale"),
        ({"columns": 0, "n_points": 1}, "n_points"),
        ({"columns": 0, "grid": {1: [1]}}, "'x1'"),
        ({"columns": 0, "sample_weight": [1, -1]}, "sample_weight"),
        ({"columns": 0, "sample_weight": [0, 0]}, "no rows"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises((ParameterError, DataError), match=message):
        partial_dependence(stump(3, 0, 0), np.zeros((2, 3)), **options)


def centred_dependence(model, X, weights, columns):
    crossed = np.tile(X, (len(X), 1))
    crossed[:, columns] = np.repeat(X[:, columns], len(X), axis=0)
    scores = raw_scores(model, Matrix(crossed)).reshape(len(X), len(X), -1)
    means = np.average(scores, 1, weights)
    return means - np.average(means, 0, weights)


@pytest.mark.parametrize("seed", range(5))
def test_interaction_strength_is_friedmans_h(seed):
    model = random_model(seed, n_numbers=3, n_iterations=3, max_depth=6)
    X, weights = random_rows(model, 70, seed), np.random.default_rng(seed).random(70)
    result = interaction_strength(model, Matrix(X), sample_weight=weights)
    found = dict(zip(result.pairs, zip(result.strength, result.h, strict=True), strict=True))
    alone = [centred_dependence(model, X, weights, [i]) for i in range(5)]
    for i, j in combinations(range(5), 2):
        joint = centred_dependence(model, X, weights, [i, j])
        parts = joint - alone[i] - alone[j], joint
        extra, whole = (np.sqrt(np.average((part**2).sum(axis=1), 0, weights)) for part in parts)
        pair = model.schema.names[i], model.schema.names[j]
        np.testing.assert_allclose(found.get(pair, (0, 0)), (extra, extra / whole), atol=1e-9)
    assert len(found) > 3
    assert (np.diff(result.strength) <= 0).all()
    serial = interaction_strength(model, Matrix(X), sample_weight=weights, n_jobs=1)
    np.testing.assert_array_equal(serial.h, result.h)
    only = interaction_strength(model, Matrix(X), result.pairs[1], sample_weight=weights)
    assert (only.pairs, only.h[0]) == ([result.pairs[1]], pytest.approx(result.h[1]))


@pytest.mark.parametrize("shape", [{"max_depth": 0}, {"max_depth": 1}, {"n_iterations": 0}])
def test_additive_models_have_no_interactions(shape):
    model = random_model(0, **shape)
    X = Matrix(random_rows(model, 50, 0))
    assert interaction_strength(model, X).pairs == []
    surface = partial_dependence(model, X, [0, 1]).values
    np.testing.assert_allclose(np.diff(np.diff(surface, axis=0), axis=1), 0, atol=1e-12)
