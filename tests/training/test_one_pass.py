"""The default fit of large, wide and time-limited tables."""

import itertools
import time

import numpy as np
import pytest
import scipy.sparse
from tables import classes_of, in_memory, mixed, numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.engine import cpu
from quickset.model.file import model_bytes
from quickset.objectives.registry import objective_for
from quickset.training.auto import one_pass
from quickset.training.auto.recipes import budget_for
from quickset.training.auto.schedule import Review, Schedule
from quickset.training.auto.shortlist import shortlisted
from quickset.training.parameters import Settings
from quickset.training.rows.dataset import prepare
from quickset.training.rows.folds import default_roles
from quickset.training.session import FitControl, Session


@pytest.fixture
def all_tables_are_large(monkeypatch):
    monkeypatch.setattr(one_pass, "LARGE_WORK", 0)


def test_one_pass_is_nearly_as_good_as_trials_and_the_same_on_any_threads(monkeypatch):
    (X, y), (new, truth) = mixed(8000), mixed(4000, seed=1)
    tried = QuicksetRegressor(effort=0.4).fit(X, y)
    monkeypatch.setattr(one_pass, "LARGE_WORK", 0)
    one, two = (QuicksetRegressor(n_jobs=count).fit(X, y) for count in (1, 2))
    assert one.chosen_params_["members"][0]["shape"] == "staged"
    assert model_bytes(one.model_) == model_bytes(two.model_)
    assert one.model_.forest.rows[one.model_.forest.tree_starts[-2]] == len(y)
    assert one.score(new, truth) > tried.score(new, truth) - 0.02


@pytest.mark.usefixtures("all_tables_are_large")
@pytest.mark.parametrize("params", [{}, {"eval_metric": "mae"}, {"early_stopping_rounds": None}])
def test_validation_rows_get_the_history_of_the_model(params):
    (X, y), (new, truth) = numeric(2000), numeric(500, seed=1)
    model = QuicksetRegressor(effort=0.1, **params).fit(X, y, eval_set=(new, truth))
    for count in (5, model.n_estimators_):
        error = np.mean((model.predict(new, count) - truth) ** 2)
        assert model.history_["validation_mse"][count] == pytest.approx(error)


@pytest.mark.usefixtures("all_tables_are_large")
def test_a_run_is_judged_on_the_held_out_rows_and_can_be_continued():
    X, y = mixed(3000)
    run = quickset.train(X.assign(y=classes_of(y, 3)), "y", effort=0.1, classification=True)
    assert run.report.rows == "out-of-fold"
    assert run.report.mse_history[-1] == pytest.approx(run.metrics["mse"])
    more = QuicksetClassifier(n_estimators=3).fit(X, classes_of(y, 3), checkpoint=run.model)
    assert more.n_estimators_ == run.model.n_estimators_ + 3


@pytest.mark.parametrize("are_events_rare", [False, True])
def test_overfitting_makes_trees_shallower_or_with_rare_events_slower(are_events_rare):
    budget = budget_for(
        objective_for(Settings("regression").given(), None, "regression"), 10**6, 1.0
    )
    schedule = Schedule(budget, 10**6, are_events_rare)
    before = schedule.shape
    schedule.revise(Review(confirmed=0.1, pace=1e-3, gain_by_level=np.ones(6)), progress=0.1)
    changes = schedule.shape.depth < before.depth, schedule.shape.rate < before.rate
    assert changes == (not are_events_rare, are_events_rare)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_shortlist_holds_the_columns_that_matter(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 1500)) * (rng.random((800, 1500)) < 0.01)
    X[:, :3] = rng.normal(size=(800, 3))
    X[:, 3] = np.where(np.arange(800) < 10, 10 + np.arange(800), 0)
    settings = Settings("regression")
    data = prepare(in_memory(form(X), X[:, :4].sum(axis=1)), settings)
    session = Session(data, settings, FitControl())
    table = shortlisted(session, session.plan(default_roles(data), settings)).table
    kept = [feature.bins.column for feature in table.features]
    assert len(kept) == 250 and kept[:4] == [0, 1, 2, 3]


def test_a_wide_table_of_noise_gets_no_out_of_fold_score():
    rng = np.random.default_rng(0)
    table = {f"x{i}": rng.normal(size=300) for i in range(1500)}
    assert quickset.train(table, "x0", effort=0.3).metrics["r2"] < 0.05


@pytest.mark.usefixtures("all_tables_are_large")
def test_the_share_done_rises_to_one():
    heard = []
    QuicksetRegressor(effort=0.2).fit(*numeric(2000), callbacks=[heard.append])
    shares = [progress.share_done for progress in heard]
    assert shares == sorted(shares) and shares[0] < 0.1 and shares[-1] == 1


@pytest.mark.parametrize(("seconds", "has_trials"), [(0.02, False), (1000, True)])
def test_a_limit_chooses_between_trials_and_one_pass_without_growing_a_tree(
    monkeypatch, seconds, has_trials
):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    if has_trials:
        monkeypatch.setattr(one_pass, "Stages", None)
    heard = []
    QuicksetRegressor(time_limit=seconds, effort=0.1).fit(*numeric(2000), callbacks=[heard.append])
    assert any(progress.stage for progress in heard) == has_trials


@pytest.mark.parametrize("seconds", [0.4, 3, 12, 60])
@pytest.mark.parametrize("more", [{}, {"n_estimators": 10**5, "calibration": "sigmoid"}])
def test_a_time_limit_is_kept_by_a_clock_that_counts_trees(monkeypatch, seconds, more):
    X, signal = numeric(2000)
    grown, boost = itertools.count(), cpu.boost
    clock = [0.0]

    def one_tree(rounds, n_trees):
        boost(rounds, 1)
        clock[0] = 0.01 * next(grown)

    monkeypatch.setattr(cpu, "boost", one_tree)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    model = QuicksetClassifier(time_limit=seconds, n_jobs=1, **more).fit(X, signal > 0)
    # Four folds of three quarters of the rows count here as four trees, but cost three.
    assert clock[0] <= seconds * (1.3 if more else 1.1) + 0.1
    assert model.score(X, signal > 0) > 0.8
