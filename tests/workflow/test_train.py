import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from tables import classes_of, mixed, numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.file import model_bytes
from quickset.model.model import Roles
from quickset.runtime.errors import DataError, ParameterError, QuicksetError
from quickset.workflow.rows import streamed_rows
from quickset.workflow.watcher import Watcher


def frame(n_classes=0, n_rows=400):
    X, y = numeric(n_rows)
    return pd.DataFrame(X, columns=list("abcde")).assign(
        y=np.take(list("pqr"), classes_of(y, n_classes)) if n_classes else y
    )


def train(data, **options):
    return quickset.train(data, **{"response": "y", "n_estimators": 8} | options)


def test_a_file_gives_the_estimators_model(tmp_path):
    X, y = mixed(500)
    X.assign(y=y, id=range(500)).to_csv(tmp_path / "rows.csv", index=False)
    run = train(tmp_path / "rows.csv", ignored_columns=["id"])
    expected = QuicksetRegressor(n_estimators=8).fit(X, y)
    np.testing.assert_array_equal(run.model.predict(X), expected.predict(X))
    assert run.model.get_params() == expected.get_params()
    assert run.model.model_.roles == Roles("y", ignored=("id",))
    assert run.oof_predictions is None


def test_the_mse_history_has_the_baseline_and_every_tree():
    data = frame(3)
    run = train(data, **quickset.params_from("h2o", ntrees=6))
    history, truth = run.report.mse_history, np.searchsorted(list("pqr"), data.y)
    staged = run.model.staged_predict_proba(data)
    expected = [(2 / 3) ** 2, *(np.mean((1 - p[np.arange(400), truth]) ** 2) for p in staged)]
    np.testing.assert_allclose(history, expected, rtol=1e-5)
    crossed = pd.crosstab(data.y, run.model.predict(data))
    np.testing.assert_array_equal(run.report.confusion_matrix, crossed)


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (RNG.integers(2, size=400), "classification"),
        (RNG.choice([-1.0, 1.0], 400), "classification"),
        (RNG.random(400) < 0.3, "classification"),
        (RNG.integers(10, size=400), "classification"),
        (RNG.choice(7, 400, p=[0.36, 0.42, 0.06, 0.02, 0.03, 0.05, 0.06]) + 1, "classification"),
        (RNG.choice(3, 400, p=[0.7, 0.2, 0.1]), "classification"),
        (pd.Categorical(RNG.poisson(1, 400)), "classification"),
        (RNG.poisson(0.15, 400), "regression"),
        (RNG.poisson(1, 400), "regression"),
        (RNG.poisson(4, 400), "regression"),
        (RNG.choice([100, 250, 990], 400), "regression"),
        (RNG.integers(100, size=400), "regression"),
        (RNG.choice([0.5, 1.5], 400), "regression"),
    ],
)
def test_the_task_is_inferred_and_stated(y, task):
    run = train(frame().assign(y=y), n_estimators=1)
    assert run.report.task == task
    assert f"({task})" in run.notes[0] and run.notes[0] in run.report.notes


def test_options_imply_or_set_the_task():
    data = frame().assign(y=np.arange(400) % 2)
    assert isinstance(train(data, loss="poisson").model, QuicksetRegressor)
    given = train(data, classification=False, balance_classes=False)
    assert isinstance(given.model, QuicksetRegressor) and not given.notes
    prices = data.assign(y=np.arange(400) % 3 * 100)
    assert isinstance(train(prices, balance_classes=True).model, QuicksetClassifier)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"response": "Yy"}, "no column 'Yy'"),
        ({}, {"response": None}, "Give the response"),
        ({}, {"classification": True}, "fractional"),
        ({"y": ["p", "q"] * 200}, {"classification": False}, "cannot be regressed"),
        ({"y": 3.5}, {}, "constant"),
        ({"y": np.nan}, {}, "missing in every"),
        ({"y": [f"id{i}" for i in range(400)]}, {}, "identifier"),
        ({"y": list("pqrs") * 100}, {"loss": "binary_log_loss"}, "two classes"),
        ({"a": 1, "b": np.nan}, {"ignored_columns": ["c", "d", "e"]}, "Every predictor"),
        ({}, {"ignored_columns": [0, 1, 2, 3, 4]}, "No column is left"),
        ({}, {"ignored_columns": [9]}, "no column 9"),
        ({}, {"ignored_columns": "y"}, "cannot be ignored"),
        ({}, {"weight_column": "y"}, "both response and weight"),
        ({"a": -1.0}, {"weight_column": "a"}, "negative"),
        ({}, {"n_folds": 3, "holdout_fraction": 0.2}, "not both"),
        ({}, {"n_folds": 3, "validation": frame()}, "not both"),
        ({}, {"validation": frame().drop(columns="y")}, "validation: .*'y'"),
        ({}, {"n_folds": 1}, "n_folds must"),
        ({}, {"holdout_fraction": 1}, "holdout_fraction must"),
        ({}, {"keep_splits": True}, "needs n_folds"),
        ({}, {"fold_column": "a", "n_folds": 3}, "400 distinct values"),
        ({}, {"ntrees": 3}, "calls it 'n_estimators'"),
        ({}, {"nfolds": 3}, "Did you mean 'n_folds'"),
        ({}, {"sort_by": "auc"}, "grid only"),
        ({}, {"max_depth": [3, 5]}, "use grid"),
    ],
)
def test_bad_input_names_its_cause(changes, options, message):
    with pytest.raises(QuicksetError, match=message):
        train(frame().assign(**changes), **options)


def test_no_rows():
    with pytest.raises(DataError, match="empty"):
        train(frame()[:0])


def test_rows_without_a_response_are_skipped_and_keep_their_numbers():
    data = frame(2).assign(w=1.0)
    data.loc[[0, 7], ["y", "w"]] = None
    data.loc[9, "w"] = 0
    run = train(data, n_folds=3, weight_column="w")
    assert "no response: 2." in run.notes[1] and "zero: 1." in run.notes[2]
    assert np.flatnonzero(np.isnan(run.oof_predictions[:, 0])).tolist() == [0, 7, 9]
    expected = train(data.drop([0, 7, 9]).drop(columns="w"), n_folds=3).oof_predictions
    np.testing.assert_array_equal(np.delete(run.oof_predictions, [0, 7, 9], 0), expected)
    data.loc[20, "w"] = -1
    with pytest.raises(DataError, match="rows 20 "):
        train(data, weight_column="w")


def test_the_holdout_is_the_end_and_equals_a_validation_set():
    data = frame(n_rows=100)
    held = train(data, holdout_fraction=0.07)  # 1 - 0.07 is just under 0.93 as a float
    given = train(data[:93], validation=data[93:])
    alone = train(data[:93])
    np.testing.assert_array_equal(held.model.predict(data), alone.model.predict(data))
    assert held.metrics == given.metrics == held.report.metrics
    assert (held.report.rows, given.report.rows) == ("holdout", "validation")
    assert held.metrics["mse"] == pytest.approx(
        np.mean((data.y - held.model.predict(data))[93:] ** 2)
    )


def test_a_holdout_follows_times_and_keeps_groups_whole():
    data = frame().assign(t=np.arange(400)[::-1], g=np.arange(400) % 10)
    by_time = train(data, holdout_fraction=0.25, time_column="t", ignored_columns="g")
    expected = train(data[100:], validation=data[:100], ignored_columns="g")
    assert by_time.metrics == expected.metrics
    by_group = train(data, holdout_fraction=0.2, group_column="g", ignored_columns="t")
    expected = train(data[data.g < 8], validation=data[data.g >= 8], ignored_columns=["t", "g"])
    assert by_group.metrics == expected.metrics


def test_sorted_data_that_leaves_a_class_out_says_so():
    data = frame(3).sort_values("y")
    with pytest.warns(UserWarning, match="holdout has no row of class 'p', 'q'.*shuffle"):
        train(data, holdout_fraction=0.2)
    with pytest.warns(UserWarning, match="training rows have none of class 'r'"):
        run = train(data, holdout_fraction=0.4)
    assert run.report.confusion_matrix.labels == list("pqr")
    assert run.report.confusion_matrix.class_errors[2] == 1
    with pytest.raises(DataError, match="none of class 'q', 'r'"):
        train(data, holdout_fraction=0.7)
    with pytest.raises(DataError, match="spelt"):
        train(data, validation=data.assign(y=data.y.str.upper()))


def test_validation_files_are_read_with_the_training_types(tmp_path):
    codes = np.array(["007", "7", "x1"] * 50)
    data = pd.DataFrame({"code": codes, "y": (codes == "007") * 1.5})
    data.to_csv(tmp_path / "train.csv", index=False)
    data[codes == "7"].to_csv(tmp_path / "held.csv", index=False)
    run = train(tmp_path / "train.csv", validation=tmp_path / "held.csv", learning_rate=1)
    assert run.metrics["rmse"] < 1e-3


def test_out_of_fold_predictions_come_from_models_that_never_saw_the_row():
    data = frame(2).round(1)  # few values, so that bins do not depend on the rows
    run = train(data, n_folds=4, keep_splits=True, min_samples_leaf=5)
    held = np.concatenate([split.holdout_rows for split in run.splits])
    assert sorted(held) == list(range(400))
    for split, model, metrics in zip(run.splits, run.fold_models, run.fold_metrics, strict=True):
        assert sorted([*split.train_rows, *split.holdout_rows]) == list(range(400))
        assert split.holdout["y"].tolist() == data.y[split.holdout_rows].tolist()
        assert (data.y[split.holdout_rows] == "p").sum() == 50
        found = model.predict_proba(data.iloc[split.holdout_rows])
        np.testing.assert_array_equal(run.oof_predictions[split.holdout_rows], found)
        assert metrics["log_loss"] == pytest.approx(log_loss(data.y[split.holdout_rows], found))
        alone = train(split.train, min_samples_leaf=5).model.predict_proba(split.train)
        np.testing.assert_allclose(model.predict_proba(split.train), alone, atol=0.02)
    assert run.metrics["auc"] == pytest.approx(roc_auc_score(data.y, run.oof_predictions[:, 1]))
    assert run.report.mse_history[-1] == pytest.approx(run.metrics["mse"], rel=1e-5)
    whole = train(data, min_samples_leaf=5).model
    np.testing.assert_array_equal(run.model.predict_proba(data), whole.predict_proba(data))


def test_every_fold_knows_a_one_row_class():
    data = frame(2)
    data.loc[5, "y"] = "z"
    run = train(data, n_folds=3)
    assert all(model.classes_.tolist() == list("pqz") for model in run.fold_models)
    np.testing.assert_allclose(run.oof_predictions.sum(axis=1), 1)


def test_folds_by_column_group_and_time():
    data = frame().assign(key=np.arange(400) // 10)
    by_column = train(data.assign(key=np.take(["x", "y"], data.key % 2)), fold_column="key")
    assert by_column.splits[1].holdout_rows.tolist() == np.flatnonzero(data.key % 2).tolist()
    assert "key" not in by_column.model.feature_names_in_
    for split in train(data, n_folds=3, group_column="key").splits:
        assert not set(data.key[split.train_rows]) & set(data.key[split.holdout_rows])
    by_time = train(data, n_folds=3, time_column="key")
    assert all(split.train_rows.max() < split.holdout_rows.min() for split in by_time.splits)
    assert np.isnan(by_time.oof_predictions).tolist() == [True] * 100 + [False] * 300
    errors = (data.y - by_time.oof_predictions)[100:]
    assert by_time.report.metrics["mse"] == pytest.approx(np.mean(errors**2))


def test_early_stopping_on_the_folds_is_followed_by_a_refit():
    data, common = frame(), {"n_folds": 3, "learning_rate": 0.8}
    curve = train(data, n_estimators=40, **common).report.mse_history
    run = train(data, n_estimators=500, early_stopping_rounds=25, **common)
    best = int(np.argmin(curve))
    assert best < 15 and run.model.n_estimators_ == run.fold_models[0].n_estimators_ == best
    expected = train(data, n_estimators=best, learning_rate=0.8).model.predict(data)
    np.testing.assert_array_equal(run.model.predict(data), expected)


def test_default_settings_with_folds():
    run = quickset.train(frame(n_rows=150), "y", n_folds=2, effort=0.05)
    assert run.report.rows == "out-of-fold" and np.isfinite(run.oof_predictions).all()
    assert len(run.report.mse_history) == run.model.n_estimators_ + 1


def test_roles_reach_the_fit_the_folds_and_the_model():
    rng = np.random.default_rng(1)
    X = frame().drop(columns="y")
    roles = {
        "w": rng.integers(1, 4, 400),
        "o": rng.normal(size=400) / 5,
        "t": rng.random(400) + 0.1,
    }
    data = X.assign(
        y=rng.poisson(roles["t"] * np.exp(X.a / 2)), **roles, shop=rng.integers(3, size=400)
    )
    names = {"weight_column": "w", "offset_column": "o", "exposure_column": "t"}
    run = train(data, loss="poisson", n_folds=2, ignored_columns="shop", report_by="shop", **names)
    extras = {"offset": data.o, "exposure": data.t}
    expected = QuicksetRegressor(loss="poisson", n_estimators=8).fit(X, data.y, data.w, **extras)
    np.testing.assert_array_equal(run.model.predict(X, **extras), expected.predict(X, **extras))
    assert run.model_.roles == Roles("y", "w", "o", "t", ignored=("shop",))
    rows = run.splits[0].holdout_rows
    found = run.fold_models[0].predict(X, **extras)[rows]
    np.testing.assert_allclose(run.oof_predictions[rows], found, rtol=1e-12)
    assert len(run.report.actual_expected["shop"]["group"]) == 3


def interrupt_at(iteration, stage=1):
    seen = []

    def callback(progress):
        seen.extend([progress] * (progress.iteration == iteration))
        if len(seen) == stage:
            raise KeyboardInterrupt

    return callback


def test_an_interrupt_keeps_a_usable_model_and_report():
    data = frame(2)
    run = train(data, n_estimators=100, n_folds=3, callbacks=[interrupt_at(5)])
    assert run.was_stopped and run.was_interrupted and run.oof_predictions is None
    expected = train(data, n_estimators=5)
    np.testing.assert_array_equal(run.model.predict_proba(data), expected.model.predict_proba(data))
    assert run.report.mse_history == expected.report.mse_history


def test_an_interrupt_in_the_folds_keeps_what_there_is():
    whole = train(frame(), n_folds=3, callbacks=[interrupt_at(5, stage=2)])
    assert (whole.model.n_estimators_, whole.fold_models, whole.report.rows) == (8, [], "training")
    part = train(frame(), n_folds=3, early_stopping_rounds=9, callbacks=[interrupt_at(5)])
    assert part.model.n_estimators_ == 5 and "first fold's" in part.notes[-1]


def test_a_watcher_follows_and_stops_a_run():
    class Impatient(Watcher):
        rounds = 0

        def advanced(self, progress):
            self.rounds, self.scores = progress.iteration, progress.scores

        def should_stop(self):
            return self.rounds == 3

    run = train(frame(), holdout_fraction=0.2, watcher=(watcher := Impatient()))
    assert run.was_interrupted and run.model.n_estimators_ == 3
    assert watcher.scores["validation_mse"] == run.report.mse_history[-1]


def test_changing_the_frame_afterwards_changes_no_score():
    X, y = numeric()
    columns = {"a": X[:, 0].copy(), "c": X[:, 2].copy(), "y": y}
    expected = train(columns, n_folds=2).metrics
    run = train(columns, n_folds=2)
    for values in columns.values():
        values[:] = 0
    assert run.metrics == expected


def test_importance_can_be_left_out():
    report = train(frame(), importance=False).report
    assert report.importance["column"] == [] == report.dependence
    assert "RMSE" in str(report) and "RMSE" in report.to_html()


def test_an_output_is_checked_first_and_replaced_only_when_asked(tmp_path):
    path, source = tmp_path / "m.qs", tmp_path / "rows.csv"
    frame().to_csv(source, index=False)
    train(source, output=path)
    with pytest.raises(ParameterError, match="exists already"):
        train(source, output=path, callbacks=[pytest.fail])
    with pytest.raises(ParameterError, match="also uses"):
        train(source, output=source, overwrite=True)
    stopped = train(source, output=path, overwrite=True, callbacks=[interrupt_at(2)])
    assert [quickset.load(p).n_estimators_ for p in (path, stopped.path)] == [8, 2]
    train(source, output=path, overwrite=True, n_estimators=3)
    assert quickset.load(path).n_estimators_ == 3


@pytest.mark.filterwarnings("ignore:.* was left as it is")
def test_a_file_that_appears_during_the_fit_is_not_replaced(tmp_path):
    path = tmp_path / "m.qs"
    run = train(frame(), output=path, callbacks=[lambda _: path.write_text("theirs") and None])
    assert path.read_text() == "theirs" and quickset.load(run.path).n_estimators_ == 8


def test_a_holdout_judges_the_default_model_without_choosing_it():
    X, y = mixed(500)
    frame = X.assign(y=y)
    run = quickset.train(frame, response="y", holdout_fraction=0.2, effort=0.2)
    alone = quickset.QuicksetRegressor(effort=0.2).fit(X[:400], y[:400])
    np.testing.assert_array_equal(run.model.predict(X), alone.predict(X))
    judged = quickset.evaluate(run.model, frame[400:]).metrics
    assert judged["rmse"] == pytest.approx(run.report.metrics["rmse"])


QUICK_DEFAULT = {"n_estimators": "auto", "effort": 0.3}


def noisy(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("abcde"))
    return data.assign(y=data.a * data.b + data.c + rng.normal(size=n_rows))


@pytest.mark.parametrize("classifies", [False, True])
def test_a_default_fit_leads_with_scores_that_hold_on_new_rows(classifies):
    data, new = (
        each.assign(y=each.y > 0) if classifies else each for each in (noisy(1500), noisy(9000, 1))
    )
    run = train(data, **QUICK_DEFAULT)
    estimator = (QuicksetClassifier if classifies else QuicksetRegressor)(effort=0.3)
    expected = estimator.fit(data.drop(columns="y"), data.y).model_
    np.testing.assert_array_equal(run.model_.forest.value, expected.forest.value)
    assert (run.model_.params, run.model_.chosen) == (expected.params, expected.chosen)
    assert run.metrics_rows == run.report.rows == "out-of-fold"
    assert run.report.metrics == run.metrics
    assert run.report.main.n_rows == len(data)
    assert not any("flatter" in note for note in run.report.notes)
    truth = quickset.evaluate(run.model, new).metrics["mse"]
    assert run.metrics["mse"] == pytest.approx(truth, rel=0.12)
    assert run.report.evaluations["training"].metrics["mse"] < 0.85 * truth


@pytest.mark.parametrize("streams", [False, True])
def test_one_trial_fold_judges_a_large_default_fit(tmp_path, monkeypatch, streams):
    monkeypatch.setattr(streamed_rows, "SAMPLE_ROWS", (5000, 5000))
    data = noisy(9000).assign(base=np.arange(9000) % 7 * 10, w=np.arange(9000) % 3 + 1)
    data.assign(y=data.y + data.base).to_csv(tmp_path / "rows.csv", index=False)
    roles = {"offset_column": "base", "weight_column": "w", "report_by": "w"}
    run = train(tmp_path / "rows.csv", low_memory=streams, **roles, **QUICK_DEFAULT)
    assert run.report.main.n_rows == pytest.approx(1250 if streams else 2250, rel=0.1)
    trial_loss = run.model.chosen_params_["members"][0]["trial_score"]
    assert run.metrics["mse"] == pytest.approx(trial_loss, rel=0.1 if streams else 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"callbacks": [lambda progress: progress.iteration == 2]},
        {"callbacks": [lambda progress: progress.iteration == 2 and not progress.stage]},
        {"prediction_intervals": True},
    ],
)
def test_trials_do_not_speak_for_a_model_that_differs_from_them(options):
    run = train(noisy(200), **QUICK_DEFAULT, **options)
    assert run.metrics_rows == "training"
    assert not any("out-of-fold" in note for note in run.notes)


def test_a_pickled_run_keeps_its_results_and_not_its_rows(tmp_path):
    frame(2).to_csv(path := tmp_path / "rows.csv", index=False)
    run = train(path, n_folds=3, keep_splits=True)
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(run))))
    assert model_bytes(copy.model.model_) == model_bytes(run.model_)
    assert list(map(model_bytes, copy.fold_models_)) == list(map(model_bytes, run.fold_models_))
    assert copy.report.to_json() == run.report.to_json()
    for name in ("metrics", "metrics_rows", "fold_metrics", "notes", "shell_line"):
        assert getattr(copy, name) == getattr(run, name)
    np.testing.assert_array_equal(copy.oof_predictions, run.oof_predictions)
    assert copy.splits[1].holdout["a"].tolist() == run.splits[1].holdout["a"].tolist()
    with pytest.raises(ParameterError, match="also uses that file"):
        copy.save(path, overwrite=True)
    many = noisy(50_000)
    assert len(pickle.dumps(train(many))) < many.memory_usage().sum() / 10


def test_a_run_is_saved_after_its_data_file_is_gone(tmp_path):
    frame().to_csv(path := tmp_path / "rows.csv", index=False)
    run = train(path, callbacks=[lambda _: path.unlink(missing_ok=True)])
    run.save(tmp_path / "m.qs")
    assert quickset.load(tmp_path / "m.qs").n_estimators_ == 8


def test_training_from_a_file_imports_no_library_that_it_does_not_use(tmp_path):
    frame(2).to_csv(tmp_path / "rows.csv", index=False)
    code = "import sys, quickset; quickset.train('rows.csv', 'y', n_estimators=2, output='m.qs')"
    command = [sys.executable, "-c", f"{code}.metrics; print(*sys.modules)"]
    modules = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert not {"sklearn", "pandas", "scipy.sparse", "plotly", "jinja2", "dask"} & set(modules)
