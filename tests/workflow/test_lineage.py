import json
import os
import shlex
import shutil
import unicodedata
from pathlib import Path

import pytest
from tables import mixed

import quickset
from quickset import Workspace
from quickset.cli import main
from quickset.model.file import model_bytes
from quickset.runtime.errors import ParameterError
from quickset.workflow.claims import Claims, NameTakenError
from quickset.workflow.grid.saving import NO_MODEL
from quickset.workflow.watcher import Watcher
from quickset.workflow.workspace.entry import UnknownNameError
from quickset.workflow.workspace.names import name_from

X, Y = mixed(200, n_levels=4)
DATA = X.assign(y=Y, code=range(200)).eval("code = code % 3")
QUICK = {"n_estimators": 2, "importance": False}
RELEASE_0_1_0 = Path(__file__).parents[1] / "model/fixtures/release_0_1_0/workspace"


@pytest.fixture
def shelf(tmp_path):
    shelf = Workspace(tmp_path / "shelf")
    shelf.add_data("rows", DATA)
    return shelf


def trained(shelf, name, data="rows", **options):
    return quickset.train(data, "y", workspace=shelf, destination=name, **QUICK | options)


def states(shelf, name, kind="models"):
    return {role: (trace.name, trace.state) for role, trace in shelf.sources(kind, name).items()}


def repeated(recipe):
    return eval(recipe.python_line).model_


@pytest.mark.parametrize("name", ["Ventes été", "Продажи (2)", "売上・2024", "बिक्री", "Straße"])
def test_a_name_is_in_any_script_and_its_folder_is_portable(shelf, name):
    assert name_from(name) == name
    entry = shelf.add_data(unicodedata.normalize("NFD", name), DATA)
    assert entry.name == name and shelf.entry("data", name.upper()) == entry
    assert entry.folder.parent.name.isascii() and " " not in entry.folder.parent.name
    with pytest.raises(NameTakenError):
        shelf.add_data(name.lower(), DATA)


def test_renaming_keeps_the_id_the_links_and_the_recipe(shelf, tmp_path):
    shelf.add_data("later", DATA[:50].assign(a=0))
    first, before = trained(shelf, "first"), shelf.entry("data", "rows")
    longer = trained(shelf, "longer", checkpoint="first", validation="later")
    assert main(["rename", "data", "rows", "Ventes été", "--workspace", str(shelf.folder)]) == 0
    shelf.rename("models", "first", "FIRST")
    shelf.rename("models", f"@{first.id}", "début")
    shelf.add_data("rows", DATA[:99])
    assert shelf.entry("data", before.reference).name == "Ventes été"
    assert states(shelf, "longer") == {
        "data": ("Ventes été", "same"),
        "validation": ("later", "same"),
        "checkpoint": ("début", "same"),
    }
    assert [each.name for each in shelf.users("data", "Ventes été")] == ["longer", "début"]
    assert shelf.users("data", "rows") == []

    moved = Workspace(shutil.move(shelf.folder, tmp_path / "moved"))
    recipe = moved.recipe("models", "longer")
    assert recipe.changes == [] and model_bytes(repeated(recipe)) == model_bytes(longer.model_)
    assert main([*shlex.split(recipe.shell_line)[1:], "--destination", "again", "--quiet"]) == 0
    assert model_bytes(moved.raw_model("again")) == model_bytes(longer.model_)


def test_renaming_takes_no_name_that_is_used_and_survives_a_kill(shelf, monkeypatch):
    for name in "ab":
        shelf.add("grids", name, lambda _: {})
    with Claims() as claims:
        shelf.claim(claims, "grids", "c")
        for name in "BC":
            with pytest.raises(NameTakenError):
                shelf.rename("grids", "a", name)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "rename", lambda *_: 1 / 0)
        shelf.rename("grids", "a", "c")
    assert shelf.names("grids") == ["a", "b"]
    assert shelf.rename("grids", "a", "c").earlier_names == ("a",)


def test_a_recipe_says_what_became_of_the_data(shelf, capsys):
    run, entry = trained(shelf, "m"), shelf.entry("data", "rows")

    def changes():
        return shelf.recipe("models", "m").changes

    shelf.set_read_options("rows", types={"code": "category"})
    assert changes() == [
        "The data set 'rows' is now read differently: the type of 'code' was automatic, and is "
        "category."
    ]
    shelf.add_data("rows", DATA[:99], overwrite=True)
    assert changes() == ["The data set 'rows' is gone, and another has its name."]
    with pytest.raises(UnknownNameError, match="deleted or replaced"):
        trained(shelf, "stale", entry)
    shelf.add_data("rows", DATA, overwrite=True)
    assert changes() == []
    assert model_bytes(repeated(shelf.recipe("models", "m"))) == model_bytes(run.model_)
    main(["remove", "data", "rows", "--workspace", str(shelf.folder)])
    assert "'m'" in capsys.readouterr().err
    shelf.add_data("copy", DATA)
    assert changes() == ["The data set 'rows' has been deleted."]


def test_a_recipe_says_what_else_keeps_it_from_giving_the_same_model(shelf, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("a.csv", index=False)
    trained(shelf, "in place")
    trained(shelf, None, checkpoint="in place", overwrite_checkpoint=True)
    trained(shelf, "frame", DATA)
    trained(shelf, "timed", time_limit=100)
    trained(shelf, "stopped", callbacks=[lambda _: True])
    run = trained(shelf, "file", "a.csv")
    monkeypatch.chdir(shelf.folder)
    recipe = shelf.recipe("models", "file")
    assert recipe.changes == [] and model_bytes(repeated(recipe)) == model_bytes(run.model_)
    os.utime(tmp_path / "a.csv", (0, 0))
    for name, words in {
        "in place": "took the place of",
        "frame": "what Python gave as 'data'",
        "timed": "machine's speed",
        "stopped": "was stopped in round 1",
        "file": "has been modified",
    }.items():
        (change,) = shelf.recipe("models", name).changes
        assert words in change


def test_a_grid_knows_its_models_from_their_namesakes(shelf):
    options = {"workspace": shelf, "destination": "g", "max_depth": [1, 2, 3], "n_folds": 2} | QUICK
    quickset.grid("rows", "y", keep_models=3, **options)
    assert [each.name for each in shelf.users("models", "g-rank2")] == ["g"]
    shelf.rename("models", "g", "winner")
    shelf.remove("models", "g-rank2")
    other = trained(shelf, "g-rank2")
    assert [each.name for each in shelf.leaderboard("g")] == ["winner", None, "g-rank3"]
    quickset.grid("rows", "y", overwrite=True, **options)
    assert shelf.names("models") == ["g", "g-rank2", "winner"]
    assert shelf.entry("models", "g-rank2").id == other.id


def test_the_model_of_a_grid_of_one_fold_has_a_true_recipe(shelf, monkeypatch):
    monkeypatch.setattr("quickset.workflow.grid.api.ROWS_FOR_ONE_FOLD", 1)
    options = QUICK | {"n_estimators": 60, "early_stopping_rounds": 1, "learning_rate": [0.9, 1]}
    best = quickset.grid("rows", "y", workspace=shelf, **options).best
    again = eval(shelf.recipe("models", best.name).python_line).model
    assert again.n_estimators_ < 60 and (again.predict(DATA) == best.model.predict(DATA)).all()


def test_a_stopped_grid_says_that_it_has_no_model(shelf):
    class Stopping(Watcher):
        def scored(self, candidate):
            self.should_stop = lambda: True

    options = QUICK | {"max_depth": [1, 2], "grid_parallelism": 1}
    board = quickset.grid("rows", "y", workspace=shelf, watcher=Stopping(), **options)
    assert NO_MODEL in shelf.leaderboard(board.name).notes and shelf.names("models") == []


def test_a_workspace_of_0_1_0_is_traced_without_being_changed(tmp_path):
    shelf = Workspace(shutil.copytree(RELEASE_0_1_0, tmp_path / "old"))
    records = {path: path.read_bytes() for path in shelf.folder.rglob("*.json")}
    assert states(shelf, "sizes") == {"data": ("rows", "same")}
    assert "0.1.0" in shelf.recipe("models", "sizes").changes[0]
    assert records == {path: path.read_bytes() for path in shelf.folder.rglob("*.json")}
    shelf.rename("data", "rows", "old rows")
    assert repeated(shelf.recipe("models", "sizes")).forest.n_iterations == 6
    shelf.remove("data", "old rows")
    later = shelf.add_data("rows", DATA)
    record = later.folder.parent / "entry.json"  # whatever this machine's clock says
    created = shelf.entry("models", "sizes").created + 1
    record.write_text(json.dumps(json.loads(record.read_text()) | {"created": created}))
    assert states(shelf, "sizes") == {"data": ("rows", "replaced")}


def test_an_id_is_no_name_to_give(shelf):
    with pytest.raises(ParameterError, match="cannot be a name"):
        shelf.add_data(shelf.entry("data", "rows").reference, DATA, overwrite=True)
