import errno
import os
import shutil
from pathlib import Path

import pytest
from tables import mixed

import quickset
from quickset.model.file import model_bytes
from quickset.runtime.errors import ParameterError
from quickset.workflow.claims import NameTakenError
from quickset.workflow.train import fold_files
from quickset.workflow.train.run import Run
from quickset.workflow.watcher import NoteWarning, Watcher

X, Y = mixed(200)
DATA = X.assign(y=Y)
SPLITS = {"output": "m.qs", "keep_splits": True}
STORED = {"workspace": "w", "destination": "m"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def train(**options):
    return quickset.train(DATA, "y", **{"n_estimators": 2} | options)


def grid(**options):
    return quickset.grid(DATA, "y", n_estimators=2, max_depth="1:3", n_folds=2, **options)


class Meanwhile(Watcher):
    """Does something once a run has read its rows."""

    def __init__(self, action):
        self.action, self.results = action, []

    def loaded(self, *_):
        self.results.append(self.action())


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "Error writing bytes")


@pytest.mark.parametrize("command", [train, grid])
@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("place", [{"output": "m.qs"}, STORED, {"resume_file": "r"}], ids=str)
def test_a_second_run_to_one_place_is_refused_before_it_reads(command, place, overwrite):
    def second():
        with pytest.raises(NameTakenError, match="Another run"):
            command(watcher=Meanwhile(pytest.fail), overwrite=overwrite, **place)

    command(watcher=(watcher := Meanwhile(second)), overwrite=overwrite, **place)
    assert len(watcher.results) == 1 and not list(Path().rglob(".quickset-*"))
    command(overwrite=True, **place)


def test_one_grid_twice_at_once_has_two_journals_and_two_names():
    watcher = Meanwhile(lambda: None)
    watcher.started = lambda *_: watcher.results.append(grid(workspace="w"))
    first = grid(workspace="w", watcher=watcher)
    stored = quickset.Workspace("w")
    for board in (first, watcher.results[1]):
        assert stored.entry("models", board.best.name).details["grid"] == board.name
    assert len(stored.names("grids")) == len(watcher.results)


def test_a_file_that_another_program_writes_meanwhile_stays():
    with pytest.warns(NoteWarning, match="this model is m-2.qs"):
        run = train(output="m.qs", watcher=Meanwhile(lambda: Path("m.qs").write_text("theirs")))
    assert run.was_renamed and Path("m.qs").read_text() == "theirs"
    assert Path("m-2.qs").read_bytes() == model_bytes(run.model_)


@pytest.mark.parametrize("name", ["n" * 300, "n" * 252], ids=len)
def test_a_name_that_is_too_long_is_refused_before_the_fit(name):
    with pytest.raises(ParameterError, match=f"Cannot write {name}"):
        train(output=name, keep_splits=True, n_folds=2, watcher=Meanwhile(pytest.fail))


@pytest.mark.skipif(os.name != "posix", reason="removes a folder that is in use")
def test_a_model_whose_folder_is_gone_is_kept_elsewhere():
    Path("out").mkdir()
    with pytest.raises(OSError, match=r"Cannot write out/m\.qs.* is kept in") as caught:
        train(output="out/m.qs", watcher=Meanwhile(lambda: shutil.rmtree("out")))
    assert caught.value.run.path.read_bytes() == model_bytes(train().model_)


def test_a_model_outlives_a_failure_to_write_its_folds_or_report(monkeypatch):
    monkeypatch.setattr(fold_files, "write_batches", full_disk)
    with pytest.raises(OSError, match=r"Cannot write m_folds: No space.* kept in m\.qs"):
        train(n_folds=2, **SPLITS)
    assert os.listdir() == ["m.qs"]
    monkeypatch.setattr(Run, "make_report", full_disk)
    with pytest.raises(OSError, match="No space") as caught:
        train(**STORED)
    assert ".quickset-" not in str(caught.value)
    assert caught.value.run.path.read_bytes() == model_bytes(train().model_)


def test_a_model_outlives_an_error_in_its_folds():
    def started(stage, *_):
        if stage != "Training":
            raise MemoryError

    (watcher := Watcher()).started = started
    with pytest.raises(MemoryError) as caught:
        train(output="m.qs", n_folds=2, watcher=watcher)
    (kept,) = Path.cwd().glob("quickset-model-*/*")
    assert str(kept) in caught.value.__notes__[0] and quickset.load(kept).n_estimators_ == 2


def test_a_journal_that_cannot_be_written_does_not_end_the_grid():
    watcher = Meanwhile(lambda: Path("journal").mkdir())
    with pytest.warns(UserWarning, match="resume file journal could not be written"):
        assert len(grid(resume_file="journal", watcher=watcher)) == 3


def test_overwriting_replaces_the_folds_and_leaves_the_users_files():
    train(n_folds=3, **SPLITS)
    Path("m_folds/notes.txt").touch()
    run = train(n_folds=2, n_estimators=3, overwrite=True, **SPLITS)
    assert run.folds_path == Path("m_folds") and len(os.listdir("m_folds")) == 2 * 3 + 2
    assert Path("m_folds/fold_1.qs").read_bytes() == model_bytes(run.fold_models_[1])
    run.save("m.qs", overwrite=True)
    assert Path("m_folds/fold_1.qs").exists()
    train(output="m.qs", overwrite=True)
    assert os.listdir("m_folds") == ["notes.txt"] and sorted(os.listdir()) == ["m.qs", "m_folds"]


def test_folds_are_deleted_only_with_their_own_model():
    train(n_folds=2, **SPLITS)
    train(n_folds=2, **SPLITS | {"output": "m.v2"})
    Path("m.qs").rename("kept.qs")
    assert "m_folds-earlier" in train(n_folds=2, **SPLITS).notes[-1]
    quickset.train(
        "m_folds/fold_0_train.parquet", "y", n_estimators=1, output="m.qs", overwrite=True
    )
    folders = sorted(each.name for each in Path().iterdir() if each.is_dir())
    assert folders == ["m.v2_folds", "m_folds-earlier", "m_folds-earlier-2"]
    train().save("m.v2", overwrite=True)
    assert not Path("m.v2_folds").exists()


def test_overwriting_a_grid_removes_its_models_and_no_others():
    grid(keep_models=2, **STORED)
    stored = quickset.Workspace("w")
    stored.add_model("m-rank3", train(n_estimators=7))
    board = grid(keep_models=3, overwrite=True, **STORED)
    assert [each.name for each in board] == ["m", "m-rank2", "m-rank3-2"]
    grid(overwrite=True, **STORED)
    assert stored.names("models") == ["m", "m-rank3"] and stored.model("m-rank3").n_estimators_ == 7


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_overwriting_keeps_side_files_and_entries_private():
    def files():
        return [
            Path("m_folds/fold_0_train.parquet"),
            quickset.Workspace("w").entry("models", "m").path,
        ]

    train(n_folds=2, **SPLITS, **STORED)
    for file in files():
        file.chmod(0o600)
    train(n_folds=2, overwrite=True, **SPLITS, **STORED)
    assert [file.stat().st_mode & 0o777 for file in files()] == [0o600] * 2
