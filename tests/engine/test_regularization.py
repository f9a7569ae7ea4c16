"""Split noise, smoothing and shared trees, against boosting by recursion in plain NumPy.

The twin shares with the engine only its random numbers: the hash, and the table of noise.
"""

import numpy as np
import pytest
from engine_parts import POISSON, SQUARED, codes_of, softmax_of, training_rows
from plain_boosting import softmax

from quickset.engine.backend import PLAIN, SplitRegularization, TreeParams
from quickset.engine.cpu import CpuBackend
from quickset.engine.noise import NOISE_MASK, noise_table
from quickset.runtime.hashing import Purpose, mix
from quickset.runtime.team import Team

N_ROUNDS = 4


def hashed(key, *indices):
    for index in indices:
        key = int(mix(np.array([key]), np.array([index]))[0])
    return key


def best_split(codes, g, h, key, noise_gain, params):
    """Each feature offers the cut that sounds best; the offer that truly is best wins."""
    l2, added = params.l2_regularization, params.regularization
    shakes = noise_table()[hashed(key, 0) & NOISE_MASK :]
    best_score, best = g.sum() ** 2 * (1 / (h.sum() + l2) - 1 / (h.sum() + 2 * l2)), None
    for lane, column in enumerate(codes):
        loudest, offer = 0, (0, None)
        for cut in range(1, column.max(initial=0)):
            left = column <= cut
            if min(left.sum(), (~left).sum()) < params.min_samples_leaf:
                continue
            if min(h[left].sum(), h[~left].sum()) < params.min_hessian_leaf:
                continue
            score = sum(g[side].sum() ** 2 / (h[side].sum() + l2) for side in (left, ~left))
            score -= g.sum() ** 2 / (h.sum() + 2 * l2)
            heard = score + shakes[8 * cut + lane] * (
                score * added.jitter + noise_gain * added.noise
            )
            if heard > loudest:
                loudest, offer = heard, (score, left)
        if offer[0] > best_score * (1 + 1e-7):
            best_score, best = offer
    return best


def tree_values(codes, G, H, key, params):
    """What one tree adds to each row. G and H are (rows, outputs)."""
    direction, l2, values = np.ones(1), params.l2_regularization, np.zeros_like(G)
    if params.shared_trees:
        direction = noise_table()[[hashed(key, -2 - k) & NOISE_MASK for k in range(G.shape[1])]]
        direction = direction - direction.mean()
    g, h = G @ direction, H @ direction**2
    noise_gain, pull = (g**2).sum() / (h.sum() + l2), params.regularization.smoothing * H.mean(0)

    def descend(rows, key, depth, above):
        values[rows] = value = (pull * above - G[rows].sum(0)) / (H[rows].sum(0) + pull + l2)
        if depth < params.max_depth:
            left = best_split(codes[:, rows], g[rows], h[rows], key, noise_gain, params)
            for side, part in enumerate([] if left is None else [left, ~left]):
                descend(rows[part], hashed(key, side), depth + 1, value)

    descend(np.arange(len(G)), key, 0, 0.0)
    return params.learning_rate * values


def twin_scores(codes, derivatives, n_outputs, params):
    scores = np.zeros((codes.shape[1], n_outputs))
    for number in range(N_ROUNDS):
        G, H = derivatives(scores)
        for k in range(1 if params.shared_trees else n_outputs):
            outputs = slice(None) if params.shared_trees else slice(k, k + 1)
            key = hashed(params.seed, Purpose.TREES, number, k)
            scores[:, outputs] += tree_values(codes, G[:, outputs], H[:, outputs], key, params)
    return scores


@pytest.mark.parametrize("task", ["regression", "classes", "shared trees"])
@pytest.mark.parametrize(
    "added",
    [PLAIN, *(SplitRegularization(*a) for a in [(2, 0, 0), (0, 3, 0), (0, 0, 10), (1, 0.5, 20)])],
    ids=["plain", "noise", "jitter", "smoothing", "all"],
)
def test_scores_equal_the_twins(added, task):
    rng = np.random.default_rng(0)
    X = rng.integers([30, 20, 12, 5], size=(600, 4)) * 1.0  # by falling bins, as lanes are
    y = np.sin(X[:, 0] / 5) + X[:, 1] * X[:, 3] / 40 + rng.normal(size=600)
    objective = SQUARED if task == "regression" else softmax_of(4)
    if task != "regression":
        y = np.digitize(y, [-0.5, 0.5, 1.5])
    given = training_rows(X, y)
    params = TreeParams(
        learning_rate=0.5,
        max_depth=3,
        min_samples_leaf=10,
        l2_regularization=1.5,
        exact=True,
        shared_trees=task == "shared trees",
        regularization=added,
        seed=7,
    )

    def derivatives(scores):
        if task == "regression":
            return scores - y[:, None], np.ones_like(scores)
        p = softmax(scores)
        return p - np.eye(4)[y], p * (1 - p)

    backend = CpuBackend(given, objective, params, np.zeros((1, 1)), Team(1))
    backend.grow_to(N_ROUNDS)
    expected = twin_scores(codes_of(given, X), derivatives, objective.n_outputs, params)
    np.testing.assert_allclose(backend.scores.T, expected, atol=1e-9)
    assert backend.forest(N_ROUNDS).leaf_width == (4 if params.shared_trees else 1)


def test_a_split_leaves_enough_hessian_on_each_side():
    rng = np.random.default_rng(0)
    X = rng.integers([30, 20, 12], size=(600, 3)) * 1.0
    y = rng.poisson(np.exp(X[:, 0] / 10 - X[:, 1] / 10)) * 1.0
    given, scores = training_rows(X, y), []

    def derivatives(scores):
        return np.exp(scores) - y[:, None], np.exp(scores)

    for least in (0.0, 45.5):
        params = TreeParams(0.2, 3, min_hessian_leaf=least, l2_regularization=1.5)
        backend = CpuBackend(given, POISSON, params, np.zeros((1, 1)), Team(1))
        backend.grow_to(N_ROUNDS)
        scores.append(twin_scores(codes_of(given, X), derivatives, 1, params))
        np.testing.assert_allclose(backend.scores.T, scores[-1], atol=1e-9)
    assert not np.allclose(*scores)
