"""Boosting in plain NumPy, trying every split by brute force: the trainer's slow twin."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Rules:
    depth: int = 3
    min_rows: int = 5
    l2: float = 0.0
    l1: float = 0.0
    min_weight: float = 0.0
    max_leaves: int = 10**9


def _worth(g, h, rules):
    return max(abs(g.sum()) - rules.l1, 0) ** 2 / (h.sum() + rules.l2)


def _best_split(X, g, h, w, rows, rules):
    best_gain, best = 1e-12, None
    g, h, w = g[rows], h[rows], w[rows]
    for x in X[rows].T:
        for value in np.unique(x[~np.isnan(x)]):
            for left in (x <= value, (x <= value) | np.isnan(x)):
                if min(left.sum(), (~left).sum()) < rules.min_rows:
                    continue
                if min(w[left].sum(), w[~left].sum()) < rules.min_weight:
                    continue
                sides = _worth(g[left], h[left], rules) + _worth(g[~left], h[~left], rules)
                if (gain := sides - _worth(g, h, rules)) > best_gain * (1 + 1e-9):
                    best_gain, best = gain, (rows[left], rows[~left])
    return best_gain, best


def grow_leaves(X, g, h, w, rules):
    """The rows of each leaf of a tree grown best first."""

    def leaf(rows, depth):
        found = _best_split(X, g, h, w, rows, rules) if depth < rules.depth else (0, None)
        return *found, rows, depth

    leaves = [leaf(np.arange(len(X)), 0)]
    while len(leaves) < rules.max_leaves:
        leaves.sort(key=lambda entry: entry[0] if entry[1] else -1)
        if leaves[-1][1] is None:
            break
        _, children, _, depth = leaves.pop()
        leaves += [leaf(rows, depth + 1) for rows in children]
    return [entry[2] for entry in leaves]


def newton_scores(X, start, derivatives, n_rounds, rate, rules, weight=None):
    """`derivatives(scores)` gives gradients and hessians, both (rows, outputs)."""
    w = np.ones(len(X)) if weight is None else weight
    scores = np.tile(np.atleast_1d(start).astype(float), (len(X), 1))
    for _ in range(n_rounds):
        gradients, hessians = derivatives(scores)
        for k, (g, h) in enumerate(zip(gradients.T * w, hessians.T * w, strict=True)):
            for rows in grow_leaves(X, g, h, w, rules):
                shrunk = np.sign(g[rows].sum()) * max(abs(g[rows].sum()) - rules.l1, 0)
                scores[rows, k] -= rate * shrunk / (h[rows].sum() + rules.l2)
    return scores


def softmax(scores):
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def h2o_page_probabilities(X, y, n_rounds, rate, rules):
    """The algorithm as H2O's GBM page prints it, one tree for each class."""
    n_classes, ones = y.max() + 1, np.ones(len(y))
    scores = np.zeros((len(y), n_classes))
    for _ in range(n_rounds):
        residuals = np.eye(n_classes)[y] - softmax(scores)
        for k, r in enumerate(residuals.T):
            for rows in grow_leaves(X, r, ones, ones, rules):
                step = r[rows].sum() / (np.abs(r[rows]) * (1 - np.abs(r[rows]))).sum()
                scores[rows, k] += rate * (n_classes - 1) / n_classes * step
    return softmax(scores)
