import shutil

import numpy as np
import pandas as pd
import pytest
from tables import classes_of, mixed

import quickset
from quickset.model.file import model_bytes
from quickset.runtime.errors import ParameterError, QuicksetError

X, Y = mixed(500)
DATA = X.assign(y=classes_of(Y, 3))
SAMPLING = {"subsample": 0.7, "max_features": 0.6, "learning_rate": 0.3}


class Killed(BaseException):
    """Nothing catches it, so only what is on disk survives."""


def kill_at(iteration):
    def callback(progress):
        if progress.iteration == iteration:
            raise Killed

    return callback


def test_five_rounds_then_three_equal_eight(tmp_path):
    path = tmp_path / "m.qs"
    quickset.train(DATA, "y", n_estimators=5, output=path, **SAMPLING)
    before = path.read_bytes()
    longer = quickset.train(DATA, checkpoint=path, n_estimators=3)
    whole = quickset.train(DATA, "y", n_estimators=8, **SAMPLING)
    np.testing.assert_array_equal(longer.model.predict_proba(X), whole.model.predict_proba(X))
    assert longer.report.mse_history == whole.report.mse_history
    assert path.read_bytes() == before
    quickset.train(DATA, checkpoint=path, n_estimators=3, overwrite_checkpoint=True)
    assert path.read_bytes() == model_bytes(longer.model_)


def test_a_checkpoint_by_name_or_from_a_run(tmp_path):
    first = quickset.train(DATA, "y", n_estimators=2, destination="m", workspace=tmp_path)
    assert quickset.train(DATA, checkpoint=first).model.n_estimators_ == 4
    copy = quickset.train(DATA, checkpoint="m", workspace=tmp_path, n_estimators=1)
    quickset.train(DATA, checkpoint="m", workspace=tmp_path, overwrite_checkpoint=True)
    shelf = quickset.Workspace(tmp_path)
    assert [shelf.model(name).n_estimators_ for name in (copy.name, "m")] == [3, 4]
    assert len(shelf.report("m").mse_history) == 5


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.drop(columns="a"), {}, "'a'"),
        (DATA.assign(extra=1.0), {}, "'extra'"),
        (DATA.assign(y=DATA.y + 1), {}, "classes"),
        (DATA, {"classification": False}, "must stay"),
        (DATA, {"n_folds": 3}, "already learnt"),
        (DATA, {"overwrite_checkpoint": True}, "in a file"),
        (DATA, {"checkpoint": "absent.qs"}, "no model file absent.qs"),
    ],
)
def test_what_a_checkpoint_refuses(data, options, message):
    first = quickset.train(DATA, "y", n_estimators=2)
    with pytest.raises(QuicksetError, match=message):
        quickset.train(data, **{"checkpoint": first.model} | options)


@pytest.mark.filterwarnings("error")
def test_a_holdout_that_the_checkpoint_may_have_seen_is_flagged():
    held = quickset.train(DATA, "y", n_estimators=2, holdout_fraction=0.2)
    assert len(quickset.train(DATA, checkpoint=held, holdout_fraction=0.2).report.mse_history) == 5
    with pytest.warns(UserWarning, match="not judged on this holdout"):
        quickset.train(DATA, checkpoint=held, holdout_fraction=0.4)


COUNTS = X.assign(y=np.random.default_rng(0).poisson(np.exp(Y / 4)))
STOPPING = {"holdout_fraction": 0.3, "early_stopping_rounds": 10, "learning_rate": 0.9}


@pytest.mark.parametrize(
    ("data", "options", "last_round", "note"),
    [
        (DATA, SAMPLING | {"balance_classes": True}, 7, "Resumed after round 7"),
        (DATA, {}, 20, "Resumed after round 19"),
        (DATA, {"n_folds": 2}, 7, "Resumed after round 7"),
        (COUNTS, {"loss": "poisson", "holdout_fraction": 0.2}, 7, "Resumed after round 7"),
        (DATA, STOPPING, 1, "Resumed"),
        (DATA, STOPPING, 9, "Resumed"),
        (DATA, STOPPING | {"eval_metric": "error"}, 9, "Resumed"),
        (DATA, {"calibration": "sigmoid"}, 7, "started again"),
        (DATA, {"n_estimators": "auto", "effort": 0.05}, 7, "started again"),
    ],
)
def test_a_killed_fit_resumes_to_the_identical_model(tmp_path, data, options, last_round, note):
    path, options = tmp_path / "progress.qs", {"n_estimators": 20} | options
    with pytest.raises(Killed):
        callbacks = [kill_at(last_round)]
        quickset.train(data, "y", resume_file=path, save_every=0, callbacks=callbacks, **options)
    assert len(quickset.load(path).predict(X)) == len(X)
    resumed = quickset.train(data, "y", resume_file=path, **options)
    assert model_bytes(resumed.model_) == model_bytes(quickset.train(data, "y", **options).model_)
    assert note in " ".join(resumed.notes) and not path.exists()


def test_a_resume_file_that_cannot_be_written_does_not_end_the_fit(tmp_path):
    (folder := tmp_path / "gone").mkdir()
    options = {"resume_file": folder / "progress.qs", "save_every": 0, "n_estimators": 3}
    with pytest.warns(UserWarning, match="could not be written"):
        remove = [lambda _: shutil.rmtree(folder, ignore_errors=True)]
        assert quickset.train(DATA, "y", callbacks=remove, **options).model.n_estimators_ == 3


def test_a_resume_file_of_other_work_is_left_alone(tmp_path):
    path, options = tmp_path / "progress.qs", {"n_estimators": 9, "response": "y"}
    quickset.train(DATA, resume_file=path, callbacks=[lambda p: p.iteration == 4], **options)
    saved = path.read_bytes()
    others = [(pd.concat([DATA[1:], DATA[:1]]), {}), (DATA, {"max_depth": 2})]
    for data, changes in others:
        with pytest.raises(ParameterError, match="not the resume file"):
            quickset.train(data, resume_file=path, **options | changes)
    assert path.read_bytes() == saved


def test_a_checkpoint_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    X, y = mixed(200)
    quickset.train(X.assign(y=y), "y", n_estimators=2, output="~/m.qs")
    quickset.train(X.assign(y=y), checkpoint="~/m.qs", overwrite_checkpoint=True)
    assert quickset.load(tmp_path / "m.qs").n_estimators_ == 4
