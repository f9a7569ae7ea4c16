"""Ranking's losses and metrics, against slow twins and scikit-learn."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

from quickset.data.targets import Targets
from quickset.objectives.metrics.by_query import QueryScores
from quickset.objectives.registry import objective_for
from quickset.runtime.communicator import ALONE

draw = np.random.default_rng(0)
QUERY = draw.permutation(np.repeat(np.arange(7), [1, 2, 5, 8, 9, 33, 150])).astype(np.int32)
GRADE = draw.integers(0, 4, len(QUERY)) * (QUERY != 2) * 1.0
SCORES = draw.normal(size=len(QUERY))
RELEVANT = [rows for q in range(7) if GRADE[rows := np.flatnonzero(q == QUERY)].any()]


def objective(loss="auto", **params):
    return objective_for({"loss": loss, **params}, None, "ranking")


def coupled(loss, weight=None):
    return objective(loss).couple(Targets(GRADE, weight, query=QUERY), ALONE)


def slow_lambdas(scores, grades):
    order = np.lexsort((grades, -scores))
    gains, discounts = 2**grades - 1, 1 / np.log2(2 + np.arange(len(order)))
    best = np.sort(gains)[::-1][:30] @ discounts[:30]
    gradients, hessians, pulls = np.zeros(len(order)), np.zeros(len(order)), 0.0
    for first, second in combinations(range(len(order)), 2):
        high, low = sorted(order[[first, second]], key=lambda row: -grades[row])
        if first >= 30 or grades[high] == grades[low]:
            continue
        change = (gains[high] - gains[low]) * (discounts[first] - discounts[second]) / best
        change /= 0.01 + abs(scores[high] - scores[low]) if np.ptp(scores) else 1
        wrong = 1 / (1 + np.exp(scores[high] - scores[low]))
        gradients[[high, low]] += [-change * wrong, change * wrong]
        hessians[[high, low]] += change * wrong * (1 - wrong)
        pulls += 2 * change * wrong
    return np.array([gradients, hessians]) * (np.log2(1 + pulls) / pulls if pulls else 0)


def test_lambdas_are_those_of_every_pair_whatever_came_before():
    loss = coupled("lambdamart")
    for scores in (SCORES, 0 * SCORES, np.round(SCORES), -20 * SCORES):
        found = np.array(loss.derivatives(scores))
        for rows in (np.flatnonzero(query == QUERY) for query in range(7)):
            expected = slow_lambdas(scores[rows], GRADE[rows])
            np.testing.assert_allclose(found[:, rows], expected, rtol=1e-6, atol=1e-12)


def test_squared_error_ignores_a_querys_level_and_has_its_own_gradient():
    weight = draw.uniform(0.5, 2, len(QUERY))
    loss = coupled("query_squared_error", weight)
    assert loss.loss(SCORES + 3.0 * QUERY) == pytest.approx(loss.loss(SCORES))
    assert loss.loss(GRADE - QUERY) == pytest.approx(0)
    step = 1e-5 * draw.normal(size=len(QUERY))
    change = (loss.loss(SCORES + step) - loss.loss(SCORES - step)) * weight.sum() / 4
    assert change == pytest.approx((weight * loss.derivatives(SCORES)[0]) @ step, rel=1e-6)


@pytest.mark.parametrize("gain", ["linear", "exponential"])
@pytest.mark.parametrize("scores", [SCORES, np.round(SCORES)], ids=["distinct", "tied"])
@pytest.mark.parametrize("cutoff", [1, 10, 1000])
def test_ndcg_is_scikit_learns(gain, scores, cutoff):
    grades, weight = GRADE * 0.75, 1.0 + QUERY
    own = objective(gain=gain, ndcg_at=cutoff)
    found = QueryScores(own, Targets(grades, query=QUERY), scores, weight)
    gains = grades if gain == "linear" else 2**grades - 1
    each = [ndcg_score([gains[r]], [scores[r]], k=cutoff) if len(r) > 1 else 1 for r in RELEVANT]
    expected = np.average(each, weights=[weight[rows[0]] for rows in RELEVANT])
    assert found.mean(found.ndcgs()) == pytest.approx(expected, rel=1e-12)


def test_map_and_mrr():
    found = QueryScores(objective(ndcg_at=1000), Targets(GRADE, query=QUERY), SCORES, 1 + 0 * GRADE)
    precisions = [average_precision_score(GRADE[rows] > 0, SCORES[rows]) for rows in RELEVANT]
    firsts = [1 + (GRADE[rows][np.argsort(-SCORES[rows])] > 0).argmax() for rows in RELEVANT]
    assert found.mean(found.average_precisions()) == pytest.approx(np.mean(precisions))
    assert found.mean(found.reciprocal_ranks()) == pytest.approx(np.mean(1 / np.array(firsts)))
    rows = Targets(np.array([0, 1, 1, 1, 0, 0, 1.0]), query=np.repeat([0, 1], [4, 3]))
    cut = QueryScores(objective(ndcg_at=2), rows, -np.arange(7.0), np.ones(7))
    assert cut.average_precisions().tolist() == [0.25, 0]
    assert cut.reciprocal_ranks().tolist() == [0.5, 0]
