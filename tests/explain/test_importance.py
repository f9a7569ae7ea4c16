from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from random_models import random_model, random_rows
from sklearn.inspection import permutation_importance

from quickset import QuicksetClassifier
from quickset.data.matrix import Matrix
from quickset.explain.importance import KINDS, importance, importance_table, relative_importance
from quickset.explain.on_rows import mean_shap
from quickset.explain.shap import contributions
from quickset.model.inspection import traverse
from quickset.runtime.errors import ParameterError


@pytest.mark.parametrize("seed", range(5))
def test_the_five_kinds_count_encodings_with_their_columns(seed):
    model = random_model(seed, n_encodings=2)
    nodes = [node for tree in range(model.forest.n_trees) for node in traverse(model, tree)]
    for index, name in enumerate(model.schema.names):
        rows, gains = np.array([(n.rows, n.gain) for n in nodes if n.column == name]).T
        expected = len(rows), rows.sum(), rows.mean(), gains.sum(), gains.mean()
        np.testing.assert_allclose([importance(model, kind)[index] for kind in KINDS], expected)


def test_the_table_is_ranked_and_divided_by_iterations_and_classes():
    model = random_model(0, link="logit", n_iterations=5)
    table, gains = importance_table(model), importance(model)
    assert table.columns == [model.schema.names[i] for i in np.argsort(-gains)]
    np.testing.assert_allclose(table.raw, np.sort(gains)[::-1] / 10)
    np.testing.assert_allclose(table.scaled, table.raw / table.raw[0])
    np.testing.assert_allclose(table.percent, 100 * table.raw / table.raw.sum())


def test_without_gains_shares_count_splits():
    model = random_model(0)
    model = replace(model, forest=replace(model.forest, gain=model.forest.gain * 0))
    counts = importance(model, "weight")
    np.testing.assert_allclose(relative_importance(model), counts / counts.sum())


@pytest.mark.parametrize("shape", [{"max_depth": 0}, {"n_iterations": 0}])
def test_without_splits_everything_is_zero(shape):
    model = random_model(0, **shape)
    table = importance_table(model)
    for values in (table.raw, table.scaled, table.percent, *(importance(model, k) for k in KINDS)):
        assert values.tolist() == [0] * 6


def test_another_systems_spelling_suggests_ours():
    with pytest.raises(ParameterError, match="Did you mean 'total_gain'"):
        importance(random_model(0), "totalGain")


def test_permutation_agrees_with_scikit_learn_and_finds_noise_worthless():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(8000, 2)), columns=["a", "b"])
    X["shop"], X["noise"] = (rng.integers(0, n, 8000).astype(str) for n in (40, 200))
    y = X.a + X.b / 2 + X.shop.astype(int) % 3 + rng.logistic(size=8000) > 1
    model = QuicksetClassifier(n_estimators=30, max_depth=4).fit(X[:4000], y[:4000])
    found = model.importance("permutation", X[4000:], y[4000:], n_repeats=8)
    peer = permutation_importance(model, X[4000:], y[4000:], scoring="neg_log_loss", random_state=0)
    np.testing.assert_allclose(found, peer.importances_mean, atol=0.01)
    assert found[3] < 0.01 * found.sum() and model.feature_importances_[3] > 0.05
    assert model.importance_measure_ == "gain"
    for arguments in (["permutation", X], ["shap"], ["gain", X], ["held_out"]):
        with pytest.raises(ParameterError):
            model.importance(*arguments)


@pytest.mark.parametrize("seed", [0, 3])
def test_mean_shap_is_weighted_and_pooled_over_outputs(seed):
    model, weight = random_model(seed), np.arange(90) % 3
    X = Matrix(random_rows(model, 90, 0))
    sizes = abs(contributions(model, X)[:, :-1]).reshape(90, 6, -1).mean(axis=2)
    expected = np.average(sizes, axis=0, weights=weight)
    np.testing.assert_allclose(mean_shap(model, X, sample_weight=weight), expected)


def test_held_out_value_ranks_the_columns_where_it_was_recorded():
    model = replace(random_model(0), held_out_value=np.array([0, 3, -2, 1, 0, 0.0]))
    assert relative_importance(model).tolist() == [0, 0.75, 0, 0.25, 0, 0]
    assert importance(model, "held_out")[2] == -2
