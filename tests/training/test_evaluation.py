"""Eval sets and metrics, as users of other libraries give them."""

from functools import partial

import numpy as np
import pytest
from every_loss import CASES
from sklearn import metrics
from tables import classes_of, numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor, QuicksetWarning
from quickset.runtime.errors import DataError, ParameterError
from quickset.training.auto import one_pass
from quickset.training.parameters import PARAMETERS
from quickset.workflow.option_text import text_of, value_from_text

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
STOPPING = {"n_estimators": 60, "learning_rate": 0.3, "early_stopping_rounds": 5}
X, Y = numeric(300)
NEW, TRUTH = numeric(300, seed=1)
WEIGHT = np.random.default_rng(0).uniform(0.2, 2, 300)


def of_labels(function, **options):
    return lambda y, p, **weights: function(y, p.argmax(axis=1), **options, **weights)


def of_second(function):
    return lambda y, p, **weights: function(y, p[:, 1], **weights)


EXPECTED = {
    0: {
        "rmse": metrics.root_mean_squared_error,
        "mape": metrics.mean_absolute_percentage_error,
        "r2": metrics.r2_score,
        "deviance": metrics.mean_squared_error,
    },
    2: {
        "auc": of_second(metrics.roc_auc_score),
        "log_loss": metrics.log_loss,
        "f1": of_labels(metrics.f1_score),
        "accuracy": of_labels(metrics.accuracy_score),
    },
    3: {
        "auc": partial(metrics.roc_auc_score, multi_class="ovr"),
        "log_loss": metrics.log_loss,
        "f1": of_labels(metrics.f1_score, average="macro"),
    },
}


@pytest.mark.parametrize("n_classes", EXPECTED)
def test_every_set_has_every_metric_under_its_name(n_classes, tmp_path):
    y, truth = (classes_of(each, n_classes) if n_classes else each for each in (Y, TRUTH))
    expected = EXPECTED[n_classes]
    kind = QuicksetClassifier if n_classes else QuicksetRegressor
    model = kind(n_estimators=6, eval_metric=list(expected))
    model.fit(X, y, eval_set=[(X, y, WEIGHT[::-1]), (NEW, truth, WEIGHT)]).save(tmp_path / "m.qs")
    model = quickset.load(tmp_path / "m.qs")
    predict = model.predict_proba if n_classes else model.predict
    for key, rows, target, weight in [("_0", X, y, WEIGHT[::-1]), ("", NEW, truth, WEIGHT)]:
        for name, function in expected.items():
            for count in (1, 6):
                value = function(target, predict(rows, count), sample_weight=weight)
                assert model.history_[f"validation{key}_{name}"][count] == pytest.approx(value)
    first = model.history_[f"validation_{next(iter(expected))}"]
    assert model.best_score_ == first[model.best_iteration_]
    assert model.best_score_ == (first.max() if n_classes else first.min())


@pytest.mark.parametrize("name", ["poisson", "quantiles", "multiclass"])
def test_a_set_scores_the_same_in_any_place(name):
    case = CASES[name]
    extra = {"exposure" if name == "poisson" else "offset": WEIGHT}
    rows = {"X": NEW, "y": case.target(TRUTH), "sample_weight": WEIGHT[::-1]} | extra
    model = case.model(n_estimators=5).fit(X, case.target(Y), **extra, eval_set=[rows, rows])
    for each in ("loss", "mse"):
        first, last = (model.history_[f"validation{place}_{each}"] for place in ("_0", ""))
        np.testing.assert_allclose(first, last, rtol=1e-7)


def test_a_bad_set_is_refused_before_any_tree():
    seen, model = [], QuicksetRegressor(loss="poisson", n_estimators=3)
    with pytest.raises(DataError, match="poisson"):
        model.fit(X, abs(Y), eval_set=[(NEW, TRUTH), (X, abs(Y))], callbacks=[seen.append])
    assert not seen


@pytest.mark.parametrize("size", [STOPPING, {"effort": 0.05}])
@pytest.mark.parametrize("name", ["auc", "average_precision", "ks"])
def test_an_undefined_metric_gives_way_to_the_loss(name, size):
    rows = NEW[TRUTH < 0], TRUTH[TRUTH < 0] > 0
    with pytest.warns(QuicksetWarning, match=f"{name}.* undefined.*loss is followed") as caught:
        model = QuicksetClassifier(eval_metric=name, **size).fit(X, Y > 0, eval_set=rows)
    plain = QuicksetClassifier(**size).fit(X, Y > 0, eval_set=rows)
    assert len(caught) == 1
    assert model.n_estimators_ == plain.n_estimators_ > 1
    assert model.best_score_ == plain.best_score_


@pytest.mark.parametrize("name", ["f1", "precision", "recall", "error"])
def test_a_metric_that_is_slow_to_move_is_waited_for(name):
    cut = np.quantile(Y, 0.8)
    model = QuicksetClassifier(**STOPPING | {"learning_rate": 0.03}, eval_metric=name)
    model.fit(X, cut < Y, eval_set=(NEW, cut < TRUTH))
    assert len(set(model.history_["validation_metric"][:7])) == 1
    assert model.predict(NEW).any()


@pytest.mark.parametrize(
    ("given", "name", "n_classes"),
    [
        (metrics.roc_auc_score, "auc", 2),
        (metrics.f1_score, "f1", 2),
        (metrics.log_loss, "log_loss", 2),
        (metrics.accuracy_score, "accuracy", 3),
        (partial(metrics.f1_score, average="macro"), "f1", 3),
        (metrics.get_scorer("roc_auc"), "auc", 2),
        (metrics.get_scorer("neg_log_loss"), "log_loss", 3),
        (metrics.get_scorer("neg_mean_absolute_error"), "mae", 0),
        (metrics.r2_score, "r2", 0),
        (metrics.mean_absolute_error, "mae", 0),
        (lambda y, p, w: metrics.roc_auc_score(y, p, sample_weight=w), "auc", 2),
        (lambda y, p, w: ("own", metrics.r2_score(y, p, sample_weight=w), True), "r2", 0),
    ],
)
def test_a_function_or_scorer_stops_where_its_metric_does(given, name, n_classes):
    names = np.array(["a", "b", "c"])
    y, truth = (names[classes_of(each, n_classes)] if n_classes else each for each in (Y, TRUTH))
    kind = QuicksetClassifier if n_classes else QuicksetRegressor
    ours, theirs = (
        kind(eval_metric=each, **STOPPING).fit(X, y, eval_set=(NEW, truth, WEIGHT))
        for each in (name, given)
    )
    assert theirs.best_iteration_ == ours.n_estimators_ > 1
    assert theirs.best_score_ == pytest.approx(ours.best_score_)


@pytest.mark.parametrize(
    ("function", "sign"),
    [
        (lambda y, p, w: abs(p.mean() - y.mean()), 1),
        (lambda y, p, w: abs((y <= p).mean() - 0.5), 1),
        (lambda y, p, w: -metrics.r2_score(y, p), 1),
        (lambda y, p: -np.abs(y - p).mean(), -1),
        (lambda y, p: np.corrcoef(y, p)[0, 1] if np.ptp(p) else np.nan, -1),
    ],
)
def test_a_function_is_minimised_unless_it_clearly_rises(function, sign):
    model = QuicksetRegressor(n_estimators=3, eval_metric=function).fit(X, Y, eval_set=(NEW, TRUTH))
    own, followed = model.history_["validation_custom"], model.history_["validation_metric"]
    np.testing.assert_array_equal(followed[1:], sign * own[1:])


def test_a_function_that_cannot_serve_says_so():
    model = QuicksetRegressor(n_estimators=2, eval_metric=lambda p, data: data.get_label())
    with pytest.raises(ParameterError, match=r"eval_metric custom failed.*\(y, predictions\)"):
        model.fit(X, Y, eval_set=(NEW, TRUTH))
    with pytest.warns(QuicksetWarning, match="takes no weights"):
        model.set_params(eval_metric=metrics.max_error).fit(X, Y, eval_set=(NEW, TRUTH, WEIGHT))
    with pytest.raises(ParameterError, match="calls it 'log_loss'"):
        model.set_params(eval_metric=["auc", "logloss"]).fit(X, Y, eval_set=(NEW, TRUTH))


def test_the_log_names_each_metric_once(capsys):
    model = QuicksetClassifier(n_estimators=1, eval_metric=["auc", "f1"], verbose=1)
    line = model.fit(X, Y > 0, eval_set=(NEW, TRUTH > 0)) and capsys.readouterr().out
    assert "validation_auc 0." in line and "validation_f1 0." in line and "_metric" not in line


def test_several_metrics_can_be_a_flag():
    parameter, names = PARAMETERS["eval_metric"], ["auc", "f1"]
    for text in ("AUC, f1", text_of(parameter, names)):
        assert value_from_text(parameter, text) == names


@pytest.mark.parametrize("in_one_pass", [False, True])
def test_a_default_fit_has_a_history_and_settings_to_pass_on(in_one_pass, monkeypatch):
    if in_one_pass:
        monkeypatch.setattr(one_pass, "LARGE_WORK", 0)
    model = QuicksetRegressor(effort=0.2, max_bins=63).fit(*numeric(1500))
    curve, error = model.history_["held_out_loss"], np.mean((model.predict(NEW) - TRUTH) ** 2)
    assert len(curve) == model.best_iteration_ + 1
    assert curve[0] == pytest.approx(Y.var(), rel=0.3)
    assert model.best_score_ == curve[-1] == pytest.approx(error, rel=0.5)
    again = QuicksetRegressor(**model.best_params_).fit(*numeric(1500))
    assert again.max_bins == 63
    assert again.score(NEW, TRUTH) > model.score(NEW, TRUTH) - 0.05
    with pytest.raises(ParameterError, match="best_params_"):
        QuicksetRegressor(**model.chosen_params_)


@pytest.mark.parametrize("metric", ["r2", metrics.r2_score])
def test_the_best_score_of_a_default_fit_is_its_metric(metric):
    model = QuicksetRegressor(effort=0.1, eval_metric=metric).fit(X, Y)
    assert model.best_score_ == pytest.approx(model.score(NEW, TRUTH), abs=0.15)


def test_the_settings_of_a_stopped_fit_give_its_trees():
    model = QuicksetRegressor(loss="huber", eval_metric="mae", **STOPPING)
    model.fit(X, Y, eval_set=(NEW, TRUTH))
    again = QuicksetRegressor(**model.best_params_).fit(X, Y)
    np.testing.assert_array_equal(again.predict(NEW), model.predict(NEW))
    assert not hasattr(again, "best_iteration_")


@pytest.mark.parametrize(
    ("keyword", "hint"),
    [
        ("early_stopping_rounds", "Give early_stopping_rounds to the constructor"),
        ("cat_features", "Give categorical_features to the constructor"),
        ("base_margin", "Give offset"),
        ("init_model", "Give checkpoint"),
        ("eval_sample_weight", "Put the weights in the set"),
        ("group", "QuicksetRanker query"),
        ("exposur", "Did you mean 'exposure'"),
    ],
)
def test_a_foreign_keyword_is_told_its_equivalent(keyword, hint):
    with pytest.raises(ParameterError, match=hint):
        QuicksetRegressor().fit(X, Y, **{keyword: 1})


def test_a_foreign_callback_is_told_its_equivalent():
    import lightgbm
    import xgboost

    for callback, hint in [
        (lightgbm.early_stopping(5), "early_stopping_rounds"),
        (lightgbm.log_evaluation(), "verbose"),
        (xgboost.callback.EarlyStopping(rounds=5), "early_stopping_rounds"),
        (type("Own", (xgboost.callback.TrainingCallback,), {})(), "takes a Progress"),
    ]:
        with pytest.raises(ParameterError, match=hint):
            QuicksetRegressor().fit(X, Y, callbacks=[callback])
