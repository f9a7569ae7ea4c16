import gc
import weakref
from dataclasses import replace
from itertools import combinations
from math import factorial

import numpy as np
import pytest
from random_models import _goes_left, random_model, random_rows, reference_raw_scores
from scipy.sparse import csr_array

from quickset.data.matrix import Matrix
from quickset.explain.reasons import reasons
from quickset.explain.shap import contributions, interaction_values
from quickset.model.builder import ModelBuilder
from quickset.model.forest import LEAF
from quickset.runtime.errors import DataError


def expectation(model, row, known):
    """The score when only the `known` columns are seen, and the rest follow the covers."""
    forest, score = model.forest, model.bias.copy()
    features = model.with_derived(Matrix(row[None])).dense()[0]

    def below(root, node):
        feature = forest.feature[node]
        if feature == LEAF:
            return forest.value[node]
        left, right = root + forest.left[node], root + forest.right[node]
        if model.sources.first_column[feature] in known:
            return below(root, left if _goes_left(model, node, features[feature]) else right)
        both = forest.cover[left] + forest.cover[right]
        share = forest.cover[left] / both if both else 0.5
        return share * below(root, left) + (1 - share) * below(root, right)

    for root, first in zip(forest.tree_starts, forest.tree_output, strict=False):
        score[first : first + forest.leaf_width] += below(root, root)
    return score


def enumerated(model, row):
    """Shapley values and interaction values from their definitions."""
    n = len(row)
    subsets = [frozenset(s) for size in range(n + 1) for s in combinations(range(n), size)]
    worth = {subset: expectation(model, row, subset) for subset in subsets}
    single, pairs = np.zeros((n + 1, model.n_outputs)), np.zeros((n + 1, n + 1, model.n_outputs))
    for s in subsets:
        for i in set(range(n)) - s:
            weight = factorial(len(s)) * factorial(n - len(s) - 1) / factorial(n)
            single[i] += weight * (worth[s | {i}] - worth[s])
            for j in set(range(n)) - s - {i}:
                weight = factorial(len(s)) * factorial(n - len(s) - 2) / factorial(n - 1) / 2
                pairs[i, j] += weight * (
                    worth[s | {i, j}] - worth[s | {i}] - worth[s | {j}] + worth[s]
                )
    single[n] = worth[frozenset()]
    pairs[range(n + 1), range(n + 1)] = single - pairs.sum(axis=1)
    return single, pairs


def with_zero_covers(model, seed):
    keep = np.random.default_rng(seed).random(len(model.forest.cover)) < 0.6
    return replace(model, forest=replace(model.forest, cover=model.forest.cover * keep))


@pytest.mark.parametrize("seed", range(15))
def test_values_equal_enumeration_of_subsets(seed):
    n_levels = 300 if seed % 4 == 0 else 12
    model = random_model(seed, n_numbers=3, n_iterations=2, max_depth=7, n_levels=n_levels)
    model = with_zero_covers(model, seed) if seed % 3 == 0 else model
    X = random_rows(model, 90, seed)
    single, pairs = contributions(model, Matrix(X)), interaction_values(model, Matrix(X))
    for row in (0, 37, 63, 89):
        expected_single, expected_pairs = enumerated(model, X[row])
        np.testing.assert_allclose(single[row], expected_single.squeeze(), atol=1e-12)
        np.testing.assert_allclose(pairs[row], expected_pairs.squeeze(), atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_values_sum_to_the_raw_score_with_offsets(seed):
    model = random_model(seed, n_numbers=20, max_depth=11, n_iterations=3)
    X, offset = random_rows(model, 150, seed), np.linspace(-1, 1, 150)
    for n_iterations in (None, 2):
        expected = reference_raw_scores(model.head(n_iterations), X, offset).squeeze()
        options = {"offset": offset, "n_iterations": n_iterations}
        single = contributions(model, Matrix(X), **options)
        np.testing.assert_allclose(single.sum(axis=1), expected, atol=1e-11)
        pairs = interaction_values(model, Matrix(X), **options)
        np.testing.assert_allclose(pairs.sum(axis=2), single, atol=1e-11)


def test_exposure_joins_the_bias_and_is_required():
    model = replace(random_model(1), needs_offset=True)
    X = Matrix(random_rows(model, 5, 0))
    change = contributions(model, X, exposure=np.e) - contributions(model, X, exposure=1)
    np.testing.assert_allclose(change, [[0] * 6 + [1]] * 5, atol=1e-12)
    with pytest.raises(DataError, match="exposure"):
        contributions(model, X)


@pytest.mark.parametrize("n", [16, 17, 400])
def test_a_path_through_many_columns_keeps_its_precision(n):
    builder = ModelBuilder(n, 1)
    tree, parent = builder.create_tree(2 * n + 1), None
    for column in range(n):
        parent = builder.add_split_node(tree, parent, 0, column, 0.5)
        builder.add_leaf_node(tree, parent, 1, 0.0)
    builder.add_leaf_node(tree, parent, 0, 1.0)
    values = contributions(builder.get_model(), np.zeros((1, n)))
    np.testing.assert_allclose(values[0, :-1], (1 - 0.5**n) / n, rtol=1e-9)  # by symmetry


@pytest.mark.parametrize("shape", [{"max_depth": 0}, {"max_depth": 1}, {"n_iterations": 0}])
@pytest.mark.parametrize("n_rows", [0, 1, 3])
def test_stumps_and_models_without_splits(shape, n_rows):
    model = random_model(3, **shape)
    X = random_rows(model, n_rows, 0)
    expected = reference_raw_scores(model, X)
    np.testing.assert_allclose(contributions(model, Matrix(X)).sum(axis=1), expected)
    np.testing.assert_allclose(interaction_values(model, Matrix(X)).sum(axis=(1, 2)), expected)
    assert reasons(model, Matrix(X), 4).columns.shape == (n_rows, 4)


def test_results_ignore_threads_batches_and_layout():
    model = random_model(0, n_numbers=40, n_categories=0, max_depth=3)
    X = np.nan_to_num(random_rows(model, 1500, 0), posinf=0, neginf=0).astype(np.float32)
    expected = contributions(model, Matrix(X.astype(float)), n_jobs=1)
    for matrix in (Matrix(X), Matrix(csr_array(X)), Matrix.of_columns(list(X.T))):
        np.testing.assert_array_equal(contributions(model, matrix, n_jobs=2), expected)
    np.testing.assert_array_equal(contributions(model, Matrix(X[700:701])), expected[700:701])


@pytest.mark.parametrize("seed", range(15))
def test_a_row_alone_gets_the_same_bits_as_in_a_batch(seed):
    shape = {"n_numbers": (2, 9, 20)[seed % 3], "max_depth": seed, "n_levels": 1 + 20 * seed}
    model = random_model(seed, n_iterations=3, **shape)
    model = with_zero_covers(model, seed) if seed % 4 == 0 else model
    X = random_rows(model, 40, seed)
    for n_iterations in (None, 2):
        alone = [contributions(model, Matrix(row[None]), n_iterations=n_iterations) for row in X]
        together = contributions(model, Matrix(X), n_iterations=n_iterations)
        assert np.concatenate(alone).tobytes() == together.tobytes()


def test_an_enormous_result_is_refused():
    model = random_model(0, n_numbers=2000, n_categories=0)
    with pytest.raises(DataError, match="fewer rows"):
        interaction_values(model, Matrix(np.zeros((1000, 2000))))


def test_explaining_does_not_keep_a_model_alive():
    model = random_model(0)
    contributions(model, Matrix(random_rows(model, 1, 0)))
    alive = weakref.ref(model.forest.value)
    del model
    gc.collect()
    assert alive() is None
