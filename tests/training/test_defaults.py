"""n_estimators='auto': trials, the blend, shared multiclass trees and target statistics."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from tables import classes_of, in_memory, mixed, numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.validation import validate
from quickset.training.checks import checked_settings
from quickset.training.derived.finder import FeatureFinder
from quickset.training.rows.dataset import prepare
from quickset.training.rows.folds import default_roles
from quickset.training.session import FitControl, Session

QUICK = {"effort": 0.5}


def error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def towns(n_rows, n_levels, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_levels, size=n_rows)
    effects = np.random.default_rng(99).normal(size=n_levels)
    X = pd.DataFrame({"town": codes.astype(str), "x": rng.normal(size=n_rows)})
    return X.assign(town="t" + X.town), effects[codes] + X.x.to_numpy() + rng.normal(size=n_rows)


def test_the_default_beats_a_plain_fit_and_says_what_it_chose():
    (X, y), (X_new, y_new) = numeric(1000), numeric(3000, seed=1)
    model = QuicksetRegressor().fit(X, y)
    validate(model.model_)
    assert error(model, X_new, y_new) < error(
        QuicksetRegressor(n_estimators=100).fit(X, y), X_new, y_new
    )
    members = model.chosen_params_["members"]
    assert sum(member["weight"] for member in members) == pytest.approx(1, abs=0.002)
    assert model.n_estimators_ == max(member["rounds"] for member in members)
    assert model.model_.forest.n_trees == sum(member["rounds"] for member in members)
    forest = model.model_.forest
    assert forest.rows[forest.tree_starts[:-1]].max() == len(X)


def test_noise_is_not_fitted():
    X, y = numeric(2000)
    y = np.random.default_rng(5).normal(size=len(y))
    assert QuicksetRegressor(**QUICK).fit(X, y).predict(X).std() < 0.1


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_blend_logs_explains_saves_and_resumes_as_one_model(n_classes, tmp_path):
    X, y = mixed(900)
    y = classes_of(y, n_classes)
    model = QuicksetClassifier(score_each_iteration=True, **QUICK).fit(X, y)
    assert model.model_.derived
    scores = model.decision_function(X[:20])
    np.testing.assert_allclose(model.explain(X[:20]).sum(axis=1), scores, atol=1e-9)
    model.save(tmp_path / "m.qs")
    more = QuicksetClassifier(n_estimators=3).fit(X, y, checkpoint=tmp_path / "m.qs")
    np.testing.assert_array_equal(more.decision_function(X[:20], model.n_estimators_), scores)
    assert log_loss(y, more.predict_proba(X)) < log_loss(y, model.predict_proba(X))


def test_validation_rows_choose_the_size_and_the_log_matches_them():
    (X, y), (X_new, y_new) = mixed(900), mixed(500, seed=3)
    model = QuicksetRegressor(**QUICK).fit(X, y, eval_set=(X_new, y_new))
    logged = model.history_["validation_mse"]
    assert logged.argmin() == model.n_estimators_ == len(logged) - 1
    staged = [np.mean((predicted - y_new) ** 2) for predicted in model.staged_predict(X_new)]
    np.testing.assert_allclose(logged[1:], staged)


def test_given_parameters_hold_for_every_member():
    X, y = numeric(600)
    model = QuicksetRegressor(max_depth=2, learning_rate=0.3, min_samples_leaf=25).fit(X, y)
    forest = model.model_.forest
    assert np.diff(forest.tree_starts).max() <= 7 and forest.rows.min() >= 25
    assert {member["learning_rate"] for member in model.chosen_params_["members"]} == {0.3}


def test_many_levels_are_learned_and_an_identifier_does_no_harm():
    (X, y), (X_new, y_new) = towns(6000, 600), towns(4000, 600, seed=1)
    plain = error(QuicksetRegressor(**QUICK).fit(X, y), X_new, y_new)
    assert plain < 1.3  # the noise alone is 1, and ignoring the towns gives 2
    for repeats in (1, 3):
        tagged = X.assign(id=[f"r{row // repeats}" for row in range(len(X))])
        model = QuicksetRegressor(**QUICK).fit(tagged, y)
        assert error(model, X_new.assign(id="new"), y_new) < 1.015 * plain


@pytest.mark.parametrize("kind", [None, "group", "time"])
def test_no_row_is_encoded_by_its_own_target(kind):
    X, y = towns(2000, 50)
    extra = {kind: np.arange(len(y)) // 10} if kind else {}

    def codes(target):
        options = checked_settings({}, "regression")
        session = Session(prepare(in_memory(X, target, **extra), options), options, FitControl())
        plan = session.plan(default_roles(session.data), options)
        return FeatureFinder(session, plan.start).with_basics(plan).table.features[-1].codes

    changed = y.copy()
    own = slice(1000, 1010) if kind else slice(1000, 1001)
    changed[own] += 30
    changed[:1000] -= (changed.sum() - y.sum()) / 1000
    shifts = codes(changed).astype(int) - codes(y)
    assert shifts[own].max() <= 1 < 3 < shifts.max()


def test_groups_keep_near_copies_of_a_row_from_vouching_for_each_other():
    X, y = numeric(150)
    y = np.random.default_rng(5).normal(size=len(y))
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), 8))
    visits = X[rows] + 1e-6 * np.random.default_rng(1).normal(size=X[rows].shape)
    fooled = QuicksetRegressor(**QUICK).fit(visits, y[rows])
    careful = QuicksetRegressor(**QUICK).fit(visits, y[rows], groups=rows)
    assert careful.predict(X).std() < 0.4 < 0.8 < fooled.predict(X).std()


def test_very_rare_classes_stay_stable():
    (X, y), (X_new, y_new) = numeric(4000), numeric(4000, seed=1)
    y, y_new = (y > 0).astype(int), (y_new > 0).astype(int)
    y[:6] = [2, 3, 3, 4, 4, 4]
    for model in (QuicksetClassifier(**QUICK), QuicksetClassifier(n_estimators=200)):
        assert log_loss(y_new, model.fit(X, y).predict_proba(X_new), labels=range(5)) < 0.25


def test_a_time_limit_gives_a_fitted_model(monkeypatch):
    X, y = numeric(2000)
    ticks = iter(np.arange(10**6) * 0.05)
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    model = QuicksetRegressor(time_limit=6.0, effort=20.0).fit(X, y)
    assert next(ticks) < 7.5
    assert error(model, X, y) < 0.5 * y.var()


@pytest.mark.parametrize("params", [{}, {"effort": 0.25}, {"n_estimators": 40}])
def test_the_share_done_follows_the_work_of_the_whole_fit(params):
    heard = []
    QuicksetRegressor(**params).fit(*numeric(1500), callbacks=[heard.append])
    shares = np.array([progress.share_done for progress in heard])
    assert (np.diff(shares) >= 0).all() and shares[-1] == pytest.approx(1)
    trees = np.cumsum([3 if progress.stage else 2 for progress in heard])  # roughly
    assert np.abs(shares - trees / trees[-1]).max() < 0.3


def test_stopping_during_a_trial_keeps_its_trees():
    X, y = numeric()
    stages = []

    def stop(progress):
        stages.append(progress.stage)
        return progress.iteration == 12

    model = QuicksetRegressor().fit(X, y, callbacks=[stop])
    assert model.n_estimators_ == 12 and set(stages) == {"trial 1 of 6"}


def test_fifty_rounds_at_the_automatic_rate_fit():
    X, y = numeric(2000)
    assert quickset.QuicksetRegressor(n_estimators=50).fit(X, y).score(X, y) > 0.93


def noisy_credit(n_rows=6000):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["strong", "fair", "weak"])
    y = X @ [1.0, 0.6, 0.4] + rng.logistic(size=n_rows) > 1
    noise = {f"noise{k}": rng.integers(k, size=n_rows).astype(str) for k in (20, 200)}
    return X.assign(**noise, gaussian=rng.normal(size=n_rows)), y


def test_columns_without_held_out_value_are_not_used():
    model = QuicksetClassifier(**QUICK).fit(*noisy_credit())
    assert not model.importance("weight")[3:].any()
    assert list(np.argsort(-model.feature_importances_)[:3]) == [0, 1, 2]


def test_a_weak_column_stays_where_noise_goes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(12000, 3)), columns=["strong", "fair", "weak"])
    y = X @ [1.0, 0.5, 0.25] + rng.logistic(size=len(X)) > 2
    X["noise"] = rng.integers(0, 200, len(X)).astype(str)
    *_, weak, noise = QuicksetClassifier().fit(X, y).feature_importances_
    assert weak > noise == 0


def test_a_higher_effort_blends_more_shapes_and_can_be_continued():
    X, y = numeric(200)
    model = QuicksetRegressor(effort=3, derive_features=False).fit(X, y)
    assert {"sampled", "random"} & {each["shape"] for each in model.chosen_params_["members"]}
    more = QuicksetRegressor(n_estimators=5).fit(X, y, checkpoint=model)
    assert more.chosen_params_["members"] == model.chosen_params_["members"]


def test_many_weak_columns_are_kept_for_what_they_do_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 20))
    model = QuicksetRegressor(**QUICK).fit(X, X.sum(axis=1) + 6 * rng.normal(size=1500))
    assert np.count_nonzero(model.importance("weight")) >= 17


def test_more_rounds_of_a_default_model_go_on_as_it_was():
    X, y = noisy_credit(3000)
    first = QuicksetClassifier().fit(X, y)
    more = QuicksetClassifier(n_estimators=20).fit(X, y, checkpoint=first)
    assert more.n_estimators_ == first.n_estimators_ + 20
    for name in ("learning_rate", "max_depth", "members"):
        assert more.chosen_params_[name] == first.chosen_params_[name]
    assert (more.importance("weight") > 0).tolist() == (first.importance("weight") > 0).tolist()
    assert 0 < np.abs(more.predict_proba(X) - first.predict_proba(X)).mean() < 0.01
    told = QuicksetClassifier(n_estimators=2, max_depth=1).fit(X, y, checkpoint=first)
    assert told.chosen_params_["max_depth"] == 1


def test_the_history_of_a_model_with_target_statistics_is_its_own():
    X, y = towns(2000, 50)
    model = QuicksetRegressor(**QUICK, score_each_iteration=True).fit(X, y)
    for count in (3, model.n_estimators_):
        error = np.mean((model.predict(X, count) - y) ** 2)
        assert model.history_["training_mse"][count] == pytest.approx(error)


def test_the_held_out_curve_ends_at_the_reported_error():
    X, y = towns(2000, 50)
    run = quickset.train(X.assign(y=y), "y")
    (curve,) = [each.mse for each in run.report.histories if each.rows == "out-of-fold"]
    assert curve[-1] == pytest.approx(run.metrics["mse"])
    assert curve[0] == pytest.approx(np.var(y))
