"""Calibration, thresholds and intervals: right on new rows, and learned without leaking."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import metrics
from tables import classes_of, in_memory, numeric
from thread_communicator import cut, on_threads

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.file import model_bytes
from quickset.model.intervals import prediction_interval, residual_quantiles
from quickset.model.prediction import predictions, raw_scores
from quickset.runtime.errors import DataError, ModelError, ParameterError
from quickset.training.calibration import calibrated
from quickset.training.checks import checked_settings
from quickset.training.fitting import cross_validate, fit_model
from quickset.training.rows.dataset import prepare
from quickset.training.rows.folds import folds_from_numbers

OVERFIT = {"n_estimators": 40, "learning_rate": 0.7, "min_samples_leaf": 2}


def noisy_labels(n_rows, seed, n_classes=2):
    X, y = numeric(n_rows, seed=seed)
    return X, classes_of(y + 1.5 * np.random.default_rng(seed + 50).normal(size=n_rows), n_classes)


def learned_from(raw, y, weight, **params):
    """A two-class model that takes these scores as its held-out ones."""
    options = checked_settings(params, "classification")
    data = prepare(in_memory(raw[:, None], y, weight), options)
    model = QuicksetClassifier(n_estimators=1).fit(raw[:, None], y).model_
    return calibrated(model, data, np.arange(len(y)), raw[:, None], options)


def scored_rows(n_rows=3000):
    rng = np.random.default_rng(0)
    raw = 4 * rng.normal(size=n_rows)
    return raw, (rng.random(n_rows) < expit(0.4 * raw - 2)) * 1, rng.integers(1, 5, n_rows) * 1.0


@pytest.mark.parametrize(("method", "n_classes"), [("sigmoid", 2), ("isotonic", 2), ("sigmoid", 4)])
def test_calibration_mends_an_overconfident_model(method, n_classes, tmp_path):
    (X, y), (new, truth) = noisy_labels(2000, 0, n_classes), noisy_labels(8000, 1, n_classes)
    plain = QuicksetClassifier(**OVERFIT).fit(X, y)
    model = QuicksetClassifier(calibration=method, **OVERFIT).fit(X, y)
    np.testing.assert_array_equal(model.decision_function(new), plain.decision_function(new))
    before, after = plain.predict_proba(new), model.predict_proba(new)
    assert metrics.log_loss(truth, after) < 0.85 * metrics.log_loss(truth, before)
    assert after.max(axis=1).mean() == pytest.approx(np.mean(model.predict(new) == truth), abs=0.03)
    model.save(tmp_path / "m.qs")
    np.testing.assert_array_equal(quickset.load(tmp_path / "m.qs").predict_proba(new), after)


def test_sigmoid_is_a_weighted_logistic_regression():
    raw, y, weight = scored_rows()
    ours = predictions(learned_from(raw, y, weight, calibration="sigmoid"), raw[:, None])
    best = minimize(lambda ab: weight @ np.logaddexp(0, (1 - 2 * y) * np.polyval(ab, raw)), [0, 0])
    np.testing.assert_allclose(ours[:, 1], expit(np.polyval(best.x, raw)), atol=2e-3)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_keeps_the_order_and_counts_weights_as_copies(method):
    raw, y, weight = scored_rows()
    grid, copies = np.linspace(-30, 30, 200)[:, None], weight.astype(int)
    weighted = predictions(learned_from(raw, y, weight, calibration=method), grid)[:, 1]
    repeated = learned_from(raw.repeat(copies), y.repeat(copies), None, calibration=method)
    np.testing.assert_allclose(weighted, predictions(repeated, grid)[:, 1], atol=1e-7)
    assert (np.diff(weighted) > 0).all()
    assert np.abs(weighted - expit(0.4 * grid[:, 0] - 2))[70:130].mean() < 0.025


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("sign", [1, 0, -1])
def test_separable_constant_and_contrary_scores_stay_uncertain(method, sign):
    y = np.arange(40) % 2
    raw = sign * (60.0 * y - 30)
    probability = predictions(learned_from(raw, y, None, calibration=method), raw[:, None])[:, 1]
    expected = y if sign > 0 else 0.5
    np.testing.assert_allclose(probability, expected, atol=0.05)
    assert 0.01 < probability.min() <= probability.max() < 0.99


@pytest.mark.parametrize("rule", ["f1", "accuracy", "balanced_accuracy", "cost"])
def test_the_threshold_is_the_best_of_all(rule):
    raw, y, weight = scored_rows(120)

    def merit(threshold):
        labels = expit(raw) >= threshold
        if rule == "cost":
            return -np.sum(weight * (labels != y) * np.where(y, 7, 1))
        return getattr(metrics, f"{rule}_score")(y, labels, sample_weight=weight)

    model = learned_from(raw, y, weight, threshold=rule, false_negative_cost=7)
    assert merit(model.threshold) == pytest.approx(max(map(merit, [*expit(raw), 1])))


def test_a_cost_threshold_nears_the_bayes_rule_and_is_saved(tmp_path):
    X, y = noisy_labels(6000, 0)
    model = QuicksetClassifier(calibration="sigmoid", threshold="cost", false_negative_cost=4)
    model.set_params(n_estimators=30).fit(X, y).save(tmp_path / "m.qs")
    loaded = quickset.load(tmp_path / "m.qs")
    assert loaded.threshold_ == pytest.approx(1 / 5, abs=0.06)
    np.testing.assert_array_equal(
        loaded.predict(X), model.predict_proba(X)[:, 1] >= model.threshold_
    )
    fixed = QuicksetClassifier(n_estimators=30, threshold=0.8).fit(X, y)
    np.testing.assert_array_equal(fixed.predict(X), fixed.predict_proba(X)[:, 1] >= 0.8)


@pytest.mark.parametrize("n_rows", [30, 400])
def test_default_fits_calibrate_too(n_rows):
    X, y = noisy_labels(n_rows, 0)
    model = QuicksetClassifier(effort=0.05, calibration="isotonic", threshold="f1").fit(X, y)
    assert model.model_.calibration is not None
    assert model.threshold_ != 0.5


@pytest.mark.parametrize("guide", ["groups", "times"])
def test_copies_of_a_row_do_not_vouch_for_each_other(guide):
    rng = np.random.default_rng(0)
    person = np.arange(200).repeat(6)
    X, y = rng.normal(size=(200, 4))[person], rng.integers(2, size=200)[person]
    model = QuicksetClassifier(calibration="sigmoid", **OVERFIT)
    assert model.fit(X, y).predict_proba(X).max(axis=1).mean() < 0.7
    X = X + 1e-6 * rng.normal(size=X.shape)
    assert model.fit(X, y).predict_proba(X).max(axis=1).mean() > 0.95
    assert model.fit(X, y, **{guide: person}).predict_proba(X).max(axis=1).mean() < 0.7


@pytest.mark.parametrize("size", [{"n_estimators": 10}, {"effort": 0.05}])
def test_a_fold_is_calibrated_without_the_rows_that_judge_it(size):
    X, y = noisy_labels(600, 0)
    numbers = np.arange(600) % 2
    options = checked_settings(
        {"calibration": "isotonic", "threshold": "f1"} | size, "classification"
    )

    def first_fold(labels):
        data = prepare(in_memory(X, labels), options)
        return cross_validate(data, options, folds_from_numbers(data, numbers, 2)[:1]).models[0]

    honest, spoilt = first_fold(y), first_fold(np.where(numbers == 0, 1 - y, y))
    assert honest.threshold == spoilt.threshold
    np.testing.assert_array_equal(honest.calibration.calibrated, spoilt.calibration.calibrated)


@pytest.mark.parametrize("size", [{"n_estimators": 10}, {"effort": 0.05}])
def test_validation_rows_do_not_calibrate(size):
    (X, y), (new, truth) = noisy_labels(600, 0), noisy_labels(300, 1)
    model = QuicksetClassifier(calibration="sigmoid", **size)
    expected = model.fit(X, y).model_.calibration.calibrated
    found = model.fit(X, y, eval_set=(new, 1 - truth)).model_.calibration.calibrated
    np.testing.assert_allclose(found, expected, rtol=0.05)


def test_a_checkpoint_is_calibrated_on_rows_that_it_never_saw():
    (X, y), new = noisy_labels(600, 0), noisy_labels(900, 1)
    model = QuicksetClassifier(calibration="sigmoid", **OVERFIT)
    whole = model_bytes(model.fit(X, y).model_)
    first = QuicksetClassifier(**OVERFIT | {"n_estimators": 25}).fit(X, y)
    resumed = model.set_params(n_estimators=15).fit(X, y, checkpoint=first).model_
    assert model_bytes(replace(resumed, params=resumed.params | OVERFIT)) == whole
    with pytest.raises(ParameterError, match="calibration needs rows that the checkpoint has not"):
        model.set_params(max_depth=3).fit(X, y, checkpoint=first)
    confidence = model.fit(X, y, checkpoint=first, eval_set=new).predict_proba(new[0]).max(axis=1)
    assert confidence.mean() == pytest.approx(model.score(*new), abs=0.03)


@pytest.mark.parametrize(
    ("n_classes", "params"),
    [
        (2, {"calibration": "isotonic", "threshold": "f1", "balance_classes": True}),
        (3, {"calibration": "sigmoid"}),
        (0, {"prediction_intervals": True}),
    ],
)
def test_workers_learn_what_one_process_does(n_classes, params):
    X, y = noisy_labels(1200, 0, n_classes) if n_classes else numeric(1200)
    rows = in_memory(X, y, np.random.default_rng(0).random(1200))
    task = "classification" if n_classes else "regression"
    options = checked_settings({"n_estimators": 5, "n_jobs": 1} | params, task)

    def work(communicator):
        own = cut(rows, [[0, 90], [], [90, 700, 1200]][communicator.rank])
        data = prepare(own, options, None, None, communicator)
        return model_bytes(fit_model(data, options).model)

    assert (
        on_threads(3, work) == [model_bytes(fit_model(prepare(rows, options), options).model)] * 3
    )


def test_too_few_groups_for_folds_name_the_option():
    X, y = noisy_labels(100, 0)
    with pytest.raises(DataError, match=r"threshold is learned from 4 folds.*groups"):
        QuicksetClassifier(n_estimators=2, threshold="f1").fit(X, y, groups=np.arange(100) % 2)


def spreading_rows(loss, n_rows, seed):
    """Targets whose spread grows with their mean, and any exposure."""
    rng = np.random.default_rng(seed)
    X, exposure = rng.uniform(-1, 1, (n_rows, 3)), rng.uniform(0.2, 2, n_rows)
    mean = np.exp(2 * X[:, 0])
    if loss == "poisson":
        return X, rng.poisson(0.3 * mean * exposure) * 1.0, {"exposure": exposure}
    return X, rng.gamma(3, mean / 3), {}


def inside(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "squared_error"},
        {"loss": "gamma"},
        {"loss": "poisson"},
        {"loss": "quantile", "quantile": [0.1, 0.5, 0.9]},
    ],
)
def test_intervals_cover_new_rows_at_both_ends_of_the_range(params, tmp_path):
    X, y, more = spreading_rows(params["loss"], 5000, 0)
    model = QuicksetRegressor(n_estimators=40, prediction_intervals=True, **params)
    model.fit(X, y, **more).save(tmp_path / "m.qs")
    X, y, more = spreading_rows(params["loss"], 20_000, 1)
    for coverage in (0.5, 0.9, 0.98):
        bounds = quickset.load(tmp_path / "m.qs").predict_interval(X, coverage, **more)
        covered = inside(bounds, y)
        most = 1 if params["loss"] == "poisson" else coverage + 0.03  # counts tie at zero
        assert coverage - 0.02 < covered.mean() < most
        assert min(covered[X[:, 0] < -0.6].mean(), covered[X[:, 0] > 0.6].mean()) > coverage - 0.05
        assert model.model_.link != "log" or bounds.min() >= 0
    raw = raw_scores(model.model_, X, **more)
    np.testing.assert_array_equal(prediction_interval(model.model_, raw, 0.98), bounds)


def test_few_rows_still_have_their_coverage_on_average():
    model = QuicksetRegressor(n_estimators=1).fit(*numeric(20)).model_
    rng, raw, shares = np.random.default_rng(0), np.zeros((19, 1)), []
    for _ in range(500):
        errors = residual_quantiles(model, raw, rng.random(19), np.ones(19))
        bounds = prediction_interval(replace(model, residual_quantiles=errors), raw[:1], 0.8)
        shares.append(np.ptp(bounds))
    assert np.mean(shares) == pytest.approx(0.8, abs=0.012)


def test_intervals_follow_the_weights():
    rng = np.random.default_rng(0)
    X, is_wild = np.zeros((900, 1)), np.arange(900) % 2 == 0
    y = rng.normal(size=900) * np.where(is_wild, 50, 1)
    model = QuicksetRegressor(n_estimators=1, prediction_intervals=True)
    bounds = model.fit(X, y, np.where(is_wild, 1e-4, 1)).predict_interval(X[:1])
    np.testing.assert_allclose(bounds[0], np.quantile(y[~is_wild], [0.05, 0.95]), atol=0.1)


def test_intervals_that_cannot_be_given_are_refused():
    X, y = numeric(60)
    with pytest.raises(ParameterError, match="prediction_intervals=True"):
        QuicksetRegressor(n_estimators=2).fit(X, y).predict_interval(X)
    model = QuicksetRegressor(effort=0.05, prediction_intervals=True).fit(X, y)
    assert model.predict_interval(X[:0]).shape == (0, 2)
    with pytest.raises(ParameterError, match=r"coverage up to 0\.966"):
        model.predict_interval(X, 0.99)
    with pytest.raises(ParameterError, match="between 0 and 1; got 90"):
        model.predict_interval(X, 90)
    damaged = replace(model.model_, residual_quantiles=np.array([3.0, 1, 2, 3]))
    with pytest.raises(ModelError, match="damaged"):
        prediction_interval(damaged, np.zeros((1, 1)))


@pytest.mark.parametrize(
    ("estimator", "name", "value"),
    [
        (QuicksetRegressor, "quantile", 0.9),
        (QuicksetRegressor, "tweedie_power", 1.2),
        (QuicksetRegressor, "huber_delta", 2.0),
        (QuicksetRegressor, "effort", 2.0),
        (QuicksetRegressor, "eval_metric", "mae"),
        (QuicksetRegressor, "early_stopping_rounds", 5),
        (QuicksetClassifier, "threshold", 0.3),
        (QuicksetClassifier, "threshold", "f1"),
        (QuicksetClassifier, "calibration", "isotonic"),
        (QuicksetClassifier, "false_negative_cost", 5),
        (QuicksetClassifier, "class_sampling_factors", [1, 2, 3]),
        (QuicksetClassifier, "max_after_balance_size", 2.0),
    ],
)
def test_an_option_that_cannot_act_is_refused(estimator, name, value):
    with pytest.raises(ParameterError, match=name) as caught:
        estimator(n_estimators=2, **{name: value}).fit(*noisy_labels(60, 0, 3))
    assert caught.value.name == name


@pytest.mark.parametrize("size", [{"n_estimators": 50}, {"effort": 0.2}])
def test_an_interrupted_fit_still_learns_what_was_asked_for(size):
    X, signal = numeric(600)

    def interrupt(progress):
        if progress.iteration == 10:
            raise KeyboardInterrupt

    model = QuicksetClassifier(**size, calibration="sigmoid", threshold="f1")
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, signal > 1, callbacks=[interrupt])
    assert model.n_estimators_ <= 10
    assert model.model_.calibration is not None and model.threshold_ != 0.5


def test_a_second_interruption_says_what_the_model_lacks():
    calls = []

    def loss(y, scores):
        calls.append(1)
        if len(calls) > 30:
            raise KeyboardInterrupt
        return scores - y, np.ones(len(y))

    model = QuicksetRegressor(loss=loss, n_estimators=50, prediction_intervals=True)
    with pytest.warns(UserWarning, match="prediction_intervals"), pytest.raises(KeyboardInterrupt):
        model.fit(*numeric())
    assert model.n_estimators_ > 0
