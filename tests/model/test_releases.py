"""What each release since 0.2.0 stored opens whole, and predicts what it did then."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from saved_release import FIXTURES, observed

import quickset
from quickset.model.derived import KINDS
from quickset.reports.report import Report

RELEASES = sorted(path.parent.name for path in FIXTURES.glob("*/observed.json"))
EXACT = ("predict", "predict_proba")  # the rest are worked out by formulas that may improve


@pytest.fixture(params=RELEASES)
def saved(request, tmp_path):
    return shutil.copytree(FIXTURES / request.param, tmp_path / "saved")


def assert_as_recorded(model, saved, name):
    recorded, found = (
        json.loads((saved / "observed.json").read_text())[name],
        observed(model, saved),
    )
    for part, values in recorded.items():
        if part in EXACT:
            assert found[part] == values, (name, part)
        else:
            np.testing.assert_allclose(found[part], values, 1e-9, 1e-12, err_msg=f"{name} {part}")


def unpickled(saved, name):
    return pickle.loads((saved / f"{name}.pickle").read_bytes())


def test_this_release_has_its_fixtures():
    assert f"release_{quickset.__version__.replace('.', '_')}" in RELEASES


def test_model_files(saved):
    models = {path.stem: quickset.load(path) for path in (saved / "models").iterdir()}
    assert len(models) >= 14
    assert set(map(type, models["derived"].model_.derived)) == set(KINDS.values())
    for name, model in models.items():
        assert_as_recorded(model, saved, name)


def test_pickles(saved):
    for name, model in unpickled(saved, "estimators").items():
        assert_as_recorded(model, saved, name)
    run, board = unpickled(saved, "run"), unpickled(saved, "leaderboard")
    assert_as_recorded(run.model, saved, "run")
    assert_as_recorded(board.best.model, saved, "candidate")
    assert run.report.to_json() == Report.from_json((saved / "report.json").read_text()).to_json()
    assert board.best.metrics["rmse"] == pytest.approx(run.metrics["rmse"])
    for split, model in zip(run.splits, run.fold_models, strict=True):
        assert (model.predict(split.holdout) == run.oof_predictions[split.holdout_rows]).all()


def test_a_run_and_its_folder_of_folds(saved):
    assert_as_recorded(quickset.load(saved / "run.qs"), saved, "run")
    run, folds = unpickled(saved, "run"), saved / "run_folds"
    models, tables = (sorted(folds.glob(pattern)) for pattern in ("*.qs", "*holdout*"))
    for split, model, table in zip(run.splits, models, tables, strict=True):
        predicted = quickset.load(model).predict(pd.read_parquet(table))
        assert (predicted == run.oof_predictions[split.holdout_rows]).all()


def test_a_resume_file_is_a_checkpoint(saved):
    assert_as_recorded(start := quickset.load(saved / "resume.qs"), saved, "resume")
    longer = quickset.train(
        saved / "rows.csv", checkpoint=saved / "resume.qs", n_estimators=2
    ).model
    rows = pd.read_csv(saved / "rows.csv", sep=";", decimal=",")
    assert longer.n_estimators_ == start.n_estimators_ + 2
    assert (longer.predict(rows, start.n_estimators_) == start.predict(rows)).all()


def test_a_workspace_with_its_grid_and_lineage(saved):
    workspace = quickset.Workspace(saved / "workspace")
    assert sorted(workspace.names("models")) == ["longer", "sizes", "sizes-rank2"]
    for name in workspace.names("models"):
        assert_as_recorded(workspace.model(name), saved, name)
        assert "RMSE" in workspace.report(name).to_html()
    assert [each.name for each in workspace.leaderboard("sizes")] == ["sizes", "sizes-rank2"]
    ranked = {name: workspace.entry("models", name) for name in ("sizes-rank2", "sizes")}
    assert quickset.compare(ranked).best == "sizes"  # by the held-out predictions that they kept
    sources = workspace.sources("models", "longer")
    assert {role: (each.entry.name, each.state) for role, each in sources.items()} == {
        "data": ("Größen", "same"),
        "checkpoint": ("sizes", "same"),
    }
    table = workspace.table("Größen")
    assert (len(table), table["day"].kind) == (160, "datetime") and table["a"].is_missing().any()
