import gc
import multiprocessing
import os
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from random_models import random_model, random_rows, reference_leaves, reference_raw_scores
from scipy.sparse import csr_array

from quickset.data.matrix import Matrix
from quickset.data.schema import Schema
from quickset.model.predict.blocks import BlockScorer
from quickset.model.predict.layout import MOST_EXITS
from quickset.model.predict.masks import FEW_ROWS, NARROW_WIDTH, WIDTH
from quickset.model.predict.program import program_of
from quickset.model.predict.slots import slots_of
from quickset.model.predict.tails import MOST_LEAVES
from quickset.model.prediction import add_trees, leaf_indices, raw_scores, staged_raw_scores
from quickset.runtime.errors import DataError, ParameterError

SHAPES = {
    "no iterations": {"n_iterations": 0},
    "no splits": {"max_depth": 0},
    "stumps": {"max_depth": 1, "n_iterations": 30},
    "64 leaves": {"max_depth": 6, "split_chance": 1, "n_iterations": 2},
    "256 leaves": {"max_depth": 8, "split_chance": 1, "n_iterations": 1},
    "1,024 leaves": {"max_depth": 10, "split_chance": 1, "n_iterations": 1},
    "past 256 leaves": {"max_depth": 10, "split_chance": 0.93, "n_iterations": 2},
    "tails": {"max_depth": 11, "split_chance": 0.99, "n_iterations": 1, "n_levels": 300},
    "early tails": {"max_depth": 10, "split_chance": 0.97, "n_iterations": 4},
    "tails of numbers": {"max_depth": 11, "split_chance": 1, "n_iterations": 1, "n_categories": 0},
    "ragged": {"max_depth": 25, "split_chance": 0.6, "n_iterations": 5},
    "many thresholds": {"n_numbers": 1, "n_categories": 0, "max_depth": 9, "split_chance": 0.95},
    "formulas": {"n_encodings": 2, "n_formulas": 10, "n_iterations": 20},
    "only categories": {"n_numbers": 0, "n_encodings": 0},
    "many levels": {"n_levels": 1500, "max_depth": 4},
    "wide": {"n_numbers": 300, "max_depth": 7},
}
ARRANGEMENTS = {
    "rows": Matrix,
    "columns": lambda X: Matrix(np.asfortranarray(X)),
    "reversed": lambda X: Matrix(X[::-1].copy()[::-1]),
    "frame": lambda X: Matrix.of_columns(list(X.T.copy())),
    "sparse": lambda X: Matrix(csr_array(X)),
    "sparse and dense": lambda X: Matrix(csr_array(X[:, :3]), tuple(X.T[3:])),
}


def block_scores(model, matrix, probed_share=0.0):
    """By blocks, even where walking would be chosen."""
    slots = slots_of(model)
    is_probed = np.random.default_rng(0).random(len(slots.feature)) < probed_share
    is_probed[slots.first_category :] = False
    program = program_of(model.forest, slots, is_probed)
    scores = np.empty((len(matrix), model.n_outputs))
    scorer = BlockScorer(program, model.bias, NARROW_WIDTH if len(matrix) <= FEW_ROWS else WIDTH)
    scorer.score(matrix, True, model.forest.n_trees, True, scores, 2, 1)
    return scores


@pytest.mark.parametrize("seed", [0, 3, 4, 8])
@pytest.mark.parametrize("shape", SHAPES)
def test_both_methods_equal_the_reference_to_the_last_bit(shape, seed):
    model = random_model(seed, **SHAPES[shape])
    X = random_rows(model, 150, seed)
    expected = reference_raw_scores(model, X)
    np.testing.assert_array_equal(raw_scores(model, Matrix(X[:2])), expected[:2])
    np.testing.assert_array_equal(leaf_indices(model, Matrix(X)), reference_leaves(model, X))
    many = np.random.default_rng(seed).integers(len(X), size=1100)
    for probed_share in (0, 0.5, 1):
        scores = block_scores(model, Matrix(X[many]), probed_share)
        np.testing.assert_array_equal(scores, expected[many])


@pytest.mark.parametrize("n_rows", [1, 15, 17, 127, 128, 129, 511, 513])
@pytest.mark.parametrize("busy_share", [-1, 0.5, np.inf])
def test_any_count_of_rows_through_tails_of_any_kind(busy_share, n_rows, monkeypatch):
    monkeypatch.setattr("quickset.model.predict.tails.BUSY_SHARE", busy_share)
    model, X, expected = mixed_trees()
    for probed_share in (0, 0.5):
        scores = block_scores(model, Matrix(X[:n_rows]), probed_share)
        np.testing.assert_array_equal(scores, expected[:n_rows])


@cache
def mixed_trees():
    shape = {"max_depth": 15, "split_chance": 0.82, "n_iterations": 8}
    model = random_model(1, link="sorted", n_outputs=3, vector_leaves=True, **shape)
    has_tail = np.diff(model.forest.tree_starts) > 2 * MOST_EXITS
    assert has_tail.any() and not has_tail.all()
    X = random_rows(model, 513, 0)
    return model, X, reference_raw_scores(model, X)


@pytest.mark.parametrize("n_outputs", [2, 8, 9, 26])
def test_vector_leaves_of_any_width(n_outputs):
    model = random_model(1, link="sorted", n_outputs=n_outputs, vector_leaves=True)
    X = random_rows(model, 200, 1)
    np.testing.assert_array_equal(block_scores(model, Matrix(X)), reference_raw_scores(model, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("probes", [False, True])
def test_layout_batch_size_and_threads_change_nothing(probes, arrangement, dtype, monkeypatch):
    if probes:
        monkeypatch.setattr("quickset.model.predict.program.FEWEST_PROBED", 0)
        monkeypatch.setattr("quickset.model.predict.program.RARELY_TESTED", np.inf)
    model = random_model(3, n_encodings=2, n_iterations=8)
    with np.errstate(over="ignore"):
        X = random_rows(model, 200, 0).astype(dtype)
    expected, leaves = reference_raw_scores(model, X), reference_leaves(model, X)
    for n_rows, n_jobs in [(0, 2), (1, 1), (7, 2), (513, 1), (20_001, 2)]:
        rows = np.random.default_rng(n_rows).integers(len(X), size=n_rows)
        matrix = ARRANGEMENTS[arrangement](X[rows])
        np.testing.assert_array_equal(raw_scores(model, matrix, n_jobs=n_jobs), expected[rows])
        np.testing.assert_array_equal(leaf_indices(model, matrix, n_jobs=n_jobs), leaves[rows])


@pytest.mark.parametrize("depth", [15, 16])
def test_the_largest_tree_that_blocks_hold_and_the_next(depth):
    model = random_model(0, max_depth=0, n_iterations=1, n_numbers=1, n_categories=0)
    n_splits = 2**depth - 1
    node = np.arange(2 * n_splits + 1, dtype=np.int32)
    is_split, level = node < n_splits, np.log2(node + 1).astype(int)
    zeros = np.zeros(len(node) + 1, np.int64)
    forest = replace(
        model.forest,
        iteration_starts=np.array([0, 1]),
        tree_starts=np.array([0, len(node)]),
        tree_output=np.zeros(1, np.int32),
        feature=is_split.astype(np.int32) - 1,
        threshold=(2 * (node + 1 - 2**level) + 1) * 2.0 ** (depth - 1 - level) - 0.5,
        missing_left=is_split,
        left=np.where(is_split, 2 * node + 1, -1),
        right=np.where(is_split, 2 * node + 2, -1),
        value=np.maximum(node - n_splits, 0.0)[:, None],
        set_starts=zeros,
        cover=2.0**-level,
    )
    X = np.arange(0.0, 2**depth, 3)[:, None]
    model = replace(model, forest=forest, intercept=np.zeros(1))
    np.testing.assert_array_equal(raw_scores(model, Matrix(X)), X)
    if 2**depth <= MOST_LEAVES:
        np.testing.assert_array_equal(block_scores(model, Matrix(X)), X)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_rows", [1, 400])
def test_stages_equal_each_number_of_iterations(seed, n_rows, monkeypatch):
    monkeypatch.setattr("quickset.model.prediction.STAGED_LEAVES", 2 * n_rows)
    model = random_model(seed)
    X, offset = Matrix(random_rows(model, n_rows, seed)), np.linspace(0, 1, n_rows)
    stages = list(staged_raw_scores(model, X, offset=offset))
    assert len(stages) == model.forest.n_iterations
    for count, stage in enumerate(stages, 1):
        np.testing.assert_array_equal(
            stage, raw_scores(model, X, n_iterations=count, offset=offset)
        )
    np.testing.assert_array_equal(stages[1], reference_raw_scores(model.head(2), X.block, offset))
    np.testing.assert_array_equal(stages[-1], raw_scores(model, X, n_iterations=0, offset=offset))
    assert len(list(staged_raw_scores(model, X, n_iterations=2))) == 2
    assert leaf_indices(model, X, n_iterations=2).shape[1] == model.forest.iteration_starts[2]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_rows", [2, 600])
def test_add_trees_uses_the_encodings_that_it_is_given(n_rows, order):
    model = random_model(3, n_encodings=2)
    others = tuple(replace(encoding, values=-encoding.values) for encoding in model.derived)
    other, X = replace(model, derived=others), random_rows(model, n_rows, 0)
    scores = np.tile(model.bias, (n_rows, 1)).copy(order)
    add_trees(model, other.with_derived(Matrix(X)), scores, 2)
    np.testing.assert_array_equal(scores, reference_raw_scores(other, X))


def test_raw_rows_are_matched_by_name_and_level():
    pandas = pytest.importorskip("pandas")
    model = random_model(1, n_encodings=2)
    X, frame = random_rows(model, 300, 0), {}
    for values, column in zip(X.T, model.schema.columns, strict=True):
        if column.kind == "category":
            texts = [*column.levels, "never seen"]
            values = [None if np.isnan(code) else texts[int(code)] for code in values]
        frame[column.name] = values
    reordered = pandas.DataFrame(frame).iloc[:, ::-1]
    np.testing.assert_array_equal(raw_scores(model, reordered), reference_raw_scores(model, X))


def test_sparse_rows_are_never_made_dense():
    model = random_model(0, n_numbers=50, n_categories=0)
    X = np.nan_to_num(random_rows(model, 100, 0), posinf=0, neginf=0)
    expected = reference_raw_scores(model, X)
    model = replace(model, schema=Schema.of_numbers(100_000))
    sparse = csr_array(np.tile(X, (20, 1)))
    sparse.resize(2000, 100_000)
    raw_scores(model, Matrix(sparse[:1])), leaf_indices(model, Matrix(sparse[:1]))
    tracemalloc.start()
    scores, _ = raw_scores(model, Matrix(sparse)), leaf_indices(model, Matrix(sparse))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(scores[:100], expected)
    assert peak < 20 * 2**20


def test_wrong_widths_and_iteration_counts_are_refused_at_the_call():
    model = random_model(0)
    X = random_rows(model, 3, 0)
    for function in (raw_scores, staged_raw_scores, leaf_indices):
        with pytest.raises(DataError, match="needs 6 columns, not 5"):
            function(model, Matrix(X[:, :5]))
        with pytest.raises(ParameterError, match="n_iterations"):
            function(model, Matrix(X), n_iterations=6)


def test_scoring_does_not_keep_a_model_alive():
    model = random_model(0)
    raw_scores(model, Matrix(random_rows(model, 2000, 0)))
    forest = weakref.ref(model.forest)
    del model
    gc.collect()
    assert forest() is None


def test_concurrent_first_calls_agree():
    model = random_model(3)
    X = np.tile(random_rows(model, 50, 0), (200, 1))
    expected, sizes = np.tile(reference_raw_scores(model, X[:50]), (200, 1)), [1, 10_000, 600] * 8
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: raw_scores(model, Matrix(X[:n])), sizes)
    for n, scores in zip(sizes, results, strict=True):
        np.testing.assert_array_equal(scores, expected[:n])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_predicts():
    model = random_model(0)
    X = Matrix(random_rows(model, 100_000, 0))
    expected = raw_scores(model, X, n_jobs=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(raw_scores(model, X, n_jobs=2), expected),
        daemon=True,
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
