import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from tables import classes_of, numeric

import quickset
from quickset.model.file import model_bytes
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.runtime.threads import thread_count
from quickset.training.rows import dataset
from quickset.workflow.rows.run_rows import RunRows
from quickset.workflow.watcher import Watcher

X, Y = numeric(300)
NUMBERS = pd.DataFrame(X, columns=list("abcde")).assign(y=Y)
DATA = NUMBERS.assign(y=classes_of(Y, 2))


@pytest.fixture
def fits(monkeypatch):
    """The parameters of every cross-validation."""
    seen, original = [], RunRows.cross_validate

    def recorded(self, params, *rest):
        seen.append(params)
        return original(self, params, *rest)

    monkeypatch.setattr(RunRows, "cross_validate", recorded)
    return seen


class StopAfter(Watcher):
    def __init__(self, count):
        self.left = count

    def scored(self, candidate):
        self.left -= 1

    def should_stop(self):
        return self.left <= 0


@pytest.mark.parametrize("judging", [{"n_folds": 3}, {"holdout_fraction": 0.3}])
def test_each_candidate_is_what_train_gives(judging):
    board = quickset.grid(
        DATA, "y", n_estimators="12, 6, 3", max_depth=[2, 4], subsample=0.8, **judging
    )
    losses = [each.metrics["log_loss"] for each in board]
    assert len(board) == 6 and losses == sorted(losses)
    for candidate in board:
        run = quickset.train(DATA, "y", subsample=0.8, **judging, **candidate.params)
        assert (candidate.metrics, candidate.fold_metrics) == (run.metrics, run.fold_metrics)
        assert model_bytes(candidate.model_) == model_bytes(run.model_)
    expected = quickset.train(DATA, "y", subsample=0.8, **judging, **board.best.params)
    assert board.best.report.to_json() == expected.report.to_json()


def test_one_binning_and_one_fit_for_all_tree_counts(fits, monkeypatch):
    binnings, bin_rows = [], dataset.bin_rows
    monkeypatch.setattr(dataset, "bin_rows", lambda *args: binnings.append(1) or bin_rows(*args))
    board = quickset.grid(DATA, "y", n_estimators="2:6:2", max_depth="1,2")
    assert board.best.report.rows == board.rows == "out-of-fold"
    assert [settings.n_estimators for settings in fits] == [6, 6] and len(binnings) == 1


def test_by_default_overfitting_does_not_win():
    noise = NUMBERS.assign(y=np.random.default_rng(5).normal(size=300))
    board = quickset.grid(noise, "y", n_estimators=[1, 40], min_samples_leaf=1)
    assert board.best.params == {"n_estimators": 1} and board.sort_by == "rmse"


def test_the_frame_and_the_file(tmp_path):
    board = quickset.grid(
        DATA, "y", n_estimators=3, max_depth=[1, None], max_leaves=9, sort_by="auc"
    )
    frame = board.to_frame()
    assert frame["rank"].tolist() == [1, 2] and frame.auc.is_monotonic_decreasing
    assert frame.max_depth.tolist() == ["none", "1"]
    assert board.to_frame("polars").shape == frame.shape
    board.save(tmp_path / "board.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "board.csv").auc, frame.auc)
    assert "ranked by auc" in repr(board) and "<td>none</td>" in board._repr_html_()


def test_losses_are_compared_on_one_scale():
    losses = {"loss": "squared_error,absolute_error", "n_estimators": 3}
    assert quickset.grid(NUMBERS, "y", **losses).sort_by == "rmse"
    for metric in ("deviance", "auc"):
        with pytest.raises(ParameterError, match=f"sort_by cannot be '{metric}'"):
            quickset.grid(NUMBERS, "y", sort_by=metric, **losses)


def test_a_failed_candidate_loses_no_other():
    def broken(y, scores):
        raise RuntimeError("no gradient today")

    board = quickset.grid(NUMBERS, "y", n_estimators=2, loss=[broken, "huber"], max_depth=[0, 2])
    assert [each.error is None for each in board] == [True, False, False, False]
    assert "RuntimeError: no gradient today" in board.to_frame().failure.tolist()
    with pytest.raises(QuicksetError, match="has no model"):
        _ = board[-1].model
    with pytest.raises(ParameterError, match="max_depth must"):
        quickset.grid(NUMBERS, "y", n_estimators=2, max_depth=[0, -1])


def test_a_random_subset_is_seeded_and_needs_no_listing():
    huge = {"n_estimators": 2, "min_samples_leaf": "1:9000", "l2_regularization": "0:900:0.1"}
    huge |= {"max_depth": "1:9000", "holdout_fraction": 0.3}
    with pytest.raises(ParameterError, match="the limit is 10,000"):
        quickset.grid(DATA, "y", **huge)
    boards = [quickset.grid(DATA, "y", max_candidates=3, random_state=s, **huge) for s in (0, 0, 1)]
    tried = [[each.params for each in board] for board in boards]
    assert len(tried[0]) == 3 and tried[0] == tried[1] != tried[2]


def test_a_spent_time_budget_still_gives_one_candidate():
    options = {"n_estimators": 2, "max_depth": "1:50", "grid_parallelism": 1}
    board = quickset.grid(DATA, "y", time_budget=1e-9, **options)
    assert len(board) == 1 and "time budget after 1 of 50" in board.notes[-1]


def test_parallel_candidates_share_the_threads_and_give_the_same_board(fits):
    options = {"n_estimators": 4, "max_depth": "1:6", "n_folds": 2}
    alone = quickset.grid(DATA, "y", grid_parallelism=1, **options)
    threads = set()

    class Threads(Watcher):
        def scored(self, candidate):
            threads.add(threading.get_ident())

    fits.clear()
    together = quickset.grid(DATA, "y", grid_parallelism=64, watcher=Threads(), **options)
    assert [each.metrics for each in together] == [each.metrics for each in alone]
    assert len(threads) * max(settings.n_jobs for settings in fits) <= thread_count(None)


def test_an_interrupted_grid_resumes(tmp_path, fits):
    path = tmp_path / "progress"
    options = {"n_estimators": 3, "max_depth": "1:5", "grid_parallelism": 1, "resume_file": path}
    part = quickset.grid(DATA, "y", watcher=StopAfter(2), **options)
    assert len(part) == 2 and part.was_stopped
    with path.open("ab") as file:
        file.write(b'\n[2, {"par')  # a kill in the middle of a line
    with pytest.raises(ParameterError, match="not the resume file"):
        quickset.grid(DATA[1:], "y", **options)
    fits.clear()
    resumed = quickset.grid(DATA, "y", **options)
    assert [settings.max_depth for settings in fits] == [3, 4, 5] and not path.exists()
    fresh = quickset.grid(DATA, "y", **options)
    assert [(c.params, c.metrics) for c in resumed] == [(c.params, c.metrics) for c in fresh]


def test_a_grid_in_a_workspace(tmp_path, fits):
    options = {"n_estimators": 3, "max_depth": "1:3", "grid_parallelism": 1, "n_folds": 2}
    options |= {"workspace": tmp_path, "destination": "g", "keep_models": 2}
    assert quickset.grid(DATA, "y", watcher=StopAfter(1), **options).name == "g-stopped"
    board, shelf = quickset.grid(DATA, "y", **options), quickset.Workspace(tmp_path)
    assert [settings.max_depth for settings in fits[:3]] == [1, 2, 3]
    assert [each.name for each in shelf.leaderboard("g")] == ["g", "g-rank2", None]
    assert shelf.report("g-rank2").metrics == board[1].metrics
    with pytest.raises(ParameterError, match="already has"):
        quickset.grid(DATA, "y", **options)


def test_a_grid_from_a_checkpoint():
    first = quickset.train(DATA[:200], "y", n_estimators=4)
    with pytest.raises(ParameterError, match="needs validation rows"):
        quickset.grid(DATA[:200], checkpoint=first, n_estimators=[1, 2])
    board = quickset.grid(DATA[:200], checkpoint=first, n_estimators=[1, 2], validation=DATA[200:])
    assert sorted(each.n_rounds for each in board) == [5, 6]


def test_h2o_options_make_a_grid():
    board = quickset.grid(DATA, "y", **quickset.params_from("h2o", ntrees="4, 2", min_rows="5:6"))
    assert len(board) == 4 and set(board.best.params) == {"n_estimators", "min_samples_leaf"}


def test_a_pickled_leaderboard_keeps_its_scores_and_trained_runs():
    X, y = numeric(200)
    board = quickset.grid(pd.DataFrame(X).assign(y=y), "y", n_estimators=[2, 4], n_folds=2)
    best = board.best.run
    copy = pickle.loads(pickle.dumps(board))
    assert copy.record() == board.record()
    assert model_bytes(copy.best.model_) == model_bytes(best.model_)
    with pytest.raises(QuicksetError, match="pickled leaderboard has no rows"):
        _ = copy[1].model
    assert board[1].model.n_estimators_ == 2
