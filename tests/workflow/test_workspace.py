import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from tables import mixed

import quickset
from quickset import Workspace
from quickset.runtime.errors import DataError, ParameterError, QuicksetError
from quickset.workflow.claims import NameTakenError
from quickset.workflow.workspace.entry import UnknownNameError
from quickset.workflow.workspace.names import is_valid_name, name_from

X, Y = mixed(200)
DATA = X.assign(y=Y)


@pytest.fixture
def shelf(tmp_path):
    return Workspace(tmp_path / "shelf")


def note(text):
    return lambda folder: {"size": (folder / "note").write_text(text)}


def test_named_data_trains_a_named_model_with_its_report_and_folds(shelf):
    shelf.add_data("Rows", DATA)
    options = {"n_estimators": 3, "n_folds": 2, "keep_splits": True}
    run = quickset.train("rows", "y", workspace=shelf, destination="First", **options)
    again = Workspace(shelf.folder)
    assert (again.names("data"), again.names("models"), run.name) == (["Rows"], ["First"], "First")
    np.testing.assert_array_equal(again.model("first").predict(X), run.model.predict(X))
    assert again.report("First").to_json() == run.report.to_json()
    folder = again.entry("models", "First").folder
    stored = pd.read_parquet(folder / "out_of_fold.parquet")
    np.testing.assert_array_equal(stored.prediction, run.oof_predictions)
    held = pd.read_parquet(folder / "fold_1_holdout.parquet")
    found = quickset.load(folder / "fold_1.qs").predict(held)
    np.testing.assert_array_equal(found, stored.prediction[stored.fold == 1])


def test_no_name_is_silently_overwritten(shelf):
    options = {"response": "y", "n_estimators": 1, "workspace": shelf}
    assert [quickset.train(DATA, **options).name for _ in "ab"] == ["y-model", "y-model-2"]
    with pytest.raises(NameTakenError):
        quickset.train(DATA, destination="Y-MODEL", callbacks=[pytest.fail], **options)
    quickset.train(DATA, destination="y-model", overwrite=True, **options | {"n_estimators": 2})
    assert shelf.model("y-model").n_estimators_ == 2
    assert len(list(shelf.entry("models", "y-model").folder.parent.iterdir())) == 2


def test_a_name_taken_during_the_fit_loses_neither_model(shelf):
    other = quickset.train(DATA, "y", n_estimators=2).model
    take = [lambda _: shelf.add_model("m", other) and None]
    with pytest.warns(UserWarning, match="this model is m-2"):
        run = quickset.train(
            DATA, "y", n_estimators=1, workspace=shelf, destination="m", callbacks=take
        )
    assert [shelf.model(name).n_estimators_ for name in ("m", run.name)] == [2, 1]


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "../x", "a/b", "a\\b", "/x", "c:x", "a.", "a\n", "NUL", "com1.x", "x" * 101],
)
def test_names_stay_inside_the_folder(shelf, name):
    for use in (shelf.model, shelf.table, lambda name: shelf.add_data(name, DATA)):
        with pytest.raises(ParameterError, match="cannot be a name"):
            use(name)
    assert is_valid_name(name_from(name))


def test_a_failed_write_leaves_the_earlier_entry(shelf, tmp_path):
    shelf.add_data("rows", DATA)
    (tmp_path / "bad.parquet").write_text("not a table")
    with pytest.raises(DataError, match=r"bad\.parquet"):
        shelf.add_data("rows", tmp_path / "bad.parquet", overwrite=True)
    assert len(shelf.table("rows")) == 200 and not list((shelf.folder / ".drafts").iterdir())


def test_a_corrected_type_is_used_from_then_on(shelf, tmp_path):
    (source := tmp_path / "a.csv").write_text("zip;y\n" + "10;1.5\n20;2.5\n-9;3\n" * 9)
    assert shelf.add_data("a", source).details["columns"][0]["kind"] == "number"
    source.unlink()
    entry = shelf.set_read_options("a", types={"zip": "category"}, missing="-9")
    assert entry.details["columns"][0]["missing"] == 9
    run = quickset.train("a", "y", workspace=shelf, n_estimators=1)
    assert run.model_.schema.columns[0].levels == ("10", "20")


def test_removal_damage_and_versions(shelf):
    for name in ("one", "two"):
        shelf.add("grids", name, note(name))
    shelf.remove("grids", "ONE")
    with pytest.raises(UnknownNameError, match="no grid named 'one'"):
        shelf.remove("grids", "one")
    record = shelf.folder / "grids" / "two" / "entry.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": "../.."}))
    assert shelf.entries("grids") == []
    with pytest.raises(QuicksetError, match="damaged"):
        shelf.entry("grids", "two")
    (shelf.folder / "workspace.json").write_text('{"format": 2}')
    with pytest.raises(ParameterError, match="format 2"):
        Workspace(shelf.folder)


RACER = """
import sys
from quickset.workflow.claims import NameTakenError
from quickset.workflow.workspace.store import Workspace
shelf, me = Workspace(sys.argv[1]), sys.argv[2]
write = lambda folder: {"by": me, "size": (folder / "note").write_text(me * 1000)}
for turn in range(10):
    try:
        print(shelf.add("grids", f"once{turn}", write).name)
    except NameTakenError:
        pass
    shelf.add("grids", "each", write, rename=True)
    shelf.add("grids", "shared", write, overwrite=True)
    assert len(set(text := shelf.read("grids", "shared", "note"))) == 1 and len(text) == 1000
"""


def test_processes_racing_for_names(tmp_path):
    racers = {
        me: subprocess.Popen([sys.executable, "-c", RACER, tmp_path, me], stdout=subprocess.PIPE)
        for me in "abcd"
    }
    won = {me: racer.communicate(timeout=120)[0].decode().split() for me, racer in racers.items()}
    assert [racer.returncode for racer in racers.values()] == [0] * 4
    shelf = Workspace(tmp_path)
    assert sum(map(len, won.values())) == 10 and len(shelf.names("grids")) == 10 + 40 + 1
    for me, names in won.items():
        assert all(shelf.entry("grids", name).details["by"] == me for name in names)


def test_a_misspelt_kind_is_not_an_empty_list(shelf):
    with pytest.raises(ParameterError, match="kind must be one of"):
        shelf.names("model")


def test_an_entry_of_another_workspace_is_not_taken_for_its_namesake(shelf, tmp_path):
    X, y = mixed(200)
    data, other = X.assign(y=y), Workspace(tmp_path / "other")
    for workspace, size in ((shelf, 2), (other, 5)):
        quickset.train(data, "y", n_estimators=size, workspace=workspace, destination="m")
    options = {"checkpoint": other.entry("models", "m"), "n_estimators": 1}
    assert quickset.train(data, workspace=shelf, **options).model.n_estimators_ == 6
    for workspace in (shelf, None):
        with pytest.raises(ParameterError, match="in a file or in the workspace"):
            quickset.train(data, workspace=workspace, overwrite_checkpoint=True, **options)
    assert shelf.model("m").n_estimators_ == 2
