"""Optuna and MLflow, with the real packages and stores on this machine."""

import numpy as np
import optuna
import pytest
from tables import mixed

import quickset
from quickset import QuicksetClassifier
from quickset.runtime.errors import ParameterError

(X, Y), (NEW, TRUTH) = mixed(400, n_levels=5), mixed(400, seed=1, n_levels=5)


@pytest.mark.parametrize(("metric", "direction"), [("auc", "maximize"), ("log_loss", "minimize")])
def test_optuna_prunes_the_trial_that_lags(metric, direction):
    def objective(trial):
        depth = 1 if trial.number else 4
        model = QuicksetClassifier(n_estimators=10, max_depth=depth, eval_metric=metric)
        model.fit(X, Y > 1, eval_set=(NEW, TRUTH > 1), callbacks=[quickset.OptunaPruning(trial)])
        trial.set_user_attr("curve", model.history_[f"validation_{metric}"][1:].tolist())
        return model.best_score_

    study = optuna.create_study(direction=direction, pruner=optuna.pruners.MedianPruner(1, 3))
    study.optimize(objective, n_trials=2)
    whole, pruned = study.trials
    assert list(whole.intermediate_values.values()) == whole.user_attrs["curve"]
    assert (pruned.state.name, pruned.last_step) == ("PRUNED", 3)


def test_pruning_needs_validation_rows():
    pruning = quickset.OptunaPruning(optuna.create_study().ask())
    with pytest.raises(ParameterError, match="give an eval_set"):
        QuicksetClassifier(n_estimators=2).fit(X, Y > 1, callbacks=[pruning])


def test_mlflow_logs_and_loads_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'runs.db'}")
    import mlflow.sklearn

    model = QuicksetClassifier(n_estimators=5).fit(X, np.where(Y > 1, "high", "low"))
    with mlflow.start_run():
        logged = quickset.log_to_mlflow(model, method="predict_proba")
        pickled = mlflow.sklearn.log_model(
            model, name="pickled", serialization_format="cloudpickle", pip_requirements=[]
        )
        with pytest.raises(ParameterError, match="method must be one of"):
            quickset.log_to_mlflow(model, method="save")
    for predict in (
        mlflow.pyfunc.load_model(logged.model_uri).predict,
        quickset.load_from_mlflow(logged.model_uri).predict_proba,
        mlflow.sklearn.load_model(pickled.model_uri).predict_proba,
    ):
        np.testing.assert_array_equal(predict(NEW), model.predict_proba(NEW))
    assert mlflow.get_logged_model(logged.model_id).params["n_estimators"] == "5"
