from dataclasses import replace

import numpy as np
import pytest
from random_models import random_model

from quickset.explain.importance import KINDS, importance, importance_table, relative_importance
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
