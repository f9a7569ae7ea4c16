"""What training relies on: deadlines, loss sums, and set-up that is done once for a table."""

import gc
import weakref

import numpy as np
import pytest
from engine_parts import POISSON, SQUARED, softmax_of, training_rows

from quickset.engine import table
from quickset.engine.backend import TRAIN, UNDERSAMPLED, VALIDATE, TreeParams
from quickset.engine.cpu import CpuBackend, CpuLossMeter
from quickset.runtime.team import Team

ZERO, PAST = np.zeros((1, 1)), 0.0


@pytest.fixture(scope="module")
def wide():
    X = np.random.default_rng(0).normal(size=(300, 3000))
    return training_rows(X, np.digitize(X[:, 0] + X[:, 1], [-1, 1]))


def test_a_deadline_interrupts_a_tree_and_changes_nothing(wide):
    whole, halting = (
        CpuBackend(wide, softmax_of(3), TreeParams(max_features=0.5), ZERO, Team(2), measures=True)
        for _ in range(2)
    )
    assert whole.grow_to(2) == 2
    n_calls = 1
    while (done := halting.grow_to(2, PAST)) < 2:
        assert halting.forest(done).n_iterations == done == len(halting.loss_sums()) - 1
        n_calls += 1
    assert n_calls > whole.forest(2).n_trees
    np.testing.assert_equal(halting.forest(2).arrays(), whole.forest(2).arrays())
    np.testing.assert_array_equal(halting.loss_sums(), whole.loss_sums())
    np.testing.assert_array_equal(halting.scores, whole.scores)


def test_a_table_is_described_once_and_an_extended_one_only_in_its_new_part(wide, monkeypatch):
    before, described = table.table_of(wide.table), []
    describe = table._features
    monkeypatch.setattr(table, "_features", lambda new: described.append(len(new)) or describe(new))
    CpuBackend(wide, softmax_of(3), TreeParams(), ZERO, Team(1))
    more = table.table_of(wide.table.beside(training_rows(np.eye(300)[:, :2]).table))
    assert described == [2]
    assert more.panels["first_cell"][-1] == before.n_cells
    assert len(more.features) == 3002


def test_loss_sums_follow_roles_and_weights_whatever_was_measured_before():
    rng = np.random.default_rng(0)
    y, weight = rng.normal(size=5001), rng.random(5001)
    roles = rng.integers(4, size=5001).astype(np.uint8)
    given = training_rows(y[:, None], y, roles=roles, score_weight=weight, score_shift=np.ones(1))
    measure = CpuLossMeter(given, SQUARED, Team(2))
    for size in (1, 1e12, 1e-3, 1e-3):
        scores = y - 1 + size * rng.normal(size=5001)
        errors = weight * (scores + 1 - y) ** 2
        parts = errors[np.isin(roles, (TRAIN, UNDERSAMPLED))], errors[roles == VALIDATE]
        expected = np.repeat([part.sum() for part in parts], 2)
        np.testing.assert_allclose(measure(scores), expected, rtol=1e-12)
        np.testing.assert_array_equal(
            measure(scores), CpuLossMeter(given, SQUARED, Team(1))(scores)
        )


def test_a_backend_is_freed_without_the_cycle_collector():
    def remains_of_a_fit():
        X = np.random.default_rng(0).normal(size=(500, 3))
        given = training_rows(X, np.exp(X[:, 0]))
        backend = CpuBackend(
            given, POISSON, TreeParams(), ZERO, Team(1), 0, True, np.array([800.0])
        )
        backend.grow_to(3)
        assert np.exp(backend.scores).sum() == pytest.approx(800)
        return [weakref.ref(each) for each in (backend.scores.base, given.table, given.target)]

    remains_of_a_fit()  # compiling leaves cycles that hold the frames above it
    gc.disable()
    try:
        assert [each() is None for each in remains_of_a_fit()] == [True] * 3
    finally:
        gc.enable()
