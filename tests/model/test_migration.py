"""What release 0.1.0 saved still opens, and gains what its files recorded.

That release made the fixtures from rows.csv, with missing=["-999", "none"] and
date_format="%d/%m/%Y". scores.csv is what its `quickset predict` gave. run.pickle and
leaderboard.pickle hold runs of two folds, the first with keep_splits.
"""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quickset
from quickset.model.file import model_bytes, model_from_bytes
from quickset.workflow.references import source_of
from quickset.workflow.scoring.api import Scoring

SAVED = Path(__file__).parent / "fixtures" / "release_0_1_0"
SCORES = np.loadtxt(SAVED / "scores.csv")


@pytest.fixture
def workspace(tmp_path):
    return quickset.Workspace(shutil.copytree(SAVED / "workspace", tmp_path / "workspace"))


def scored(model, path):
    return next(Scoring(model.model_).batches(source_of(path, {})))["prediction"]


def test_every_route_now_gives_what_the_command_line_gave(workspace):
    frame = pd.read_csv(SAVED / "rows.csv", na_values="none")  # which reads the codes as floats
    for model in (
        workspace.model("sizes"),
        pickle.loads((SAVED / "estimator.pickle").read_bytes()),
    ):
        assert "reading" not in model.model_.params
        assert_array_equal(scored(model, SAVED / "rows.csv"), SCORES)
        assert_array_equal(model.predict(frame), SCORES)
        assert model.predict(frame.iloc[0].to_dict()) == SCORES[0]
        assert model_from_bytes(model_bytes(model.model_)).schema == model.model_.schema


def test_its_workspace_trains_on(workspace):
    assert workspace.report("sizes").to_json()
    run = quickset.train("rows", "y", workspace=workspace, checkpoint="sizes", n_estimators=2)
    assert_array_equal(run.model.predict(pd.read_csv(SAVED / "rows.csv"), 6), SCORES)


def test_a_headerless_model_knows_the_width_of_its_file(tmp_path):
    model, path = quickset.load(SAVED / "headerless.qs"), tmp_path / "t.csv"
    for row in ("9.5;31;2\n", "31;2\n"):
        path.write_text(row * 3)
        assert_array_equal(scored(model, path), model.predict({"x1": [31] * 3, "x2": [2] * 3}))
    path.write_text("9.5,31,2,7\n" * 3)
    with pytest.raises(quickset.QuicksetError, match="needs the 3 of the training data"):
        scored(model, path)


def test_its_pickled_run_and_leaderboard_hold_all_that_they_did():
    frame = pd.read_csv(SAVED / "rows.csv", na_values="none")
    board = pickle.loads((SAVED / "leaderboard.pickle").read_bytes())
    assert [each.params["n_estimators"] for each in board] == [6, 2]
    assert board.id is None and len(board.to_frame()) == 2
    saved = pickle.loads((SAVED / "run.pickle").read_bytes())
    saved = pickle.loads(pickle.dumps(saved))
    again = pickle.dumps(saved)
    assert b"workflow.run" not in again
    for run in (saved, pickle.loads(again), board.best.run):
        assert_array_equal(run.model.predict(frame), np.loadtxt(SAVED / "run_scores.csv"))
        assert run.metrics == run.report.metrics and not run.was_renamed
        assert "RMSE" in str(run.report) and run.report.to_html() and run.report.to_json()
    for split, model in zip(saved.splits, saved.fold_models, strict=True):
        assert_array_equal(model.predict(split.holdout), saved.oof_predictions[split.holdout_rows])
