import numpy as np
import pytest
from evaluations import evaluation_of
from sklearn import metrics as sk
from tables import classes_of, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.prediction import predictions, raw_scores
from quickset.objectives.metrics.ranking import Ranking
from quickset.objectives.metrics.registry import METRICS
from quickset.reports import evaluation
from quickset.reports.evaluation import metrics_of
from quickset.reports.report import build_report
from quickset.runtime.errors import DataError

X, Y = numeric(600)
WEIGHT = np.random.default_rng(1).gamma(2, size=len(Y))
SMALL = {"n_estimators": 4, "max_depth": 2}  # few leaves, so that scores tie


def check(found, **expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_classes_agree_with_scikit_learn(n_classes, weight):
    y, given = classes_of(Y, n_classes), {"sample_weight": weight}
    model = QuicksetClassifier(**SMALL).fit(X, y)
    probabilities, labels = model.predict_proba(X), model.predict(X)
    report = build_report(model.model_, [evaluation_of("new", y, weight=weight, table=X)])
    check(
        report.metrics,
        log_loss=sk.log_loss(y, probabilities, **given),
        deviance_explained=sk.d2_log_loss_score(y, probabilities, **given),
        accuracy=sk.accuracy_score(y, labels, **given),
        balanced_accuracy=sk.balanced_accuracy_score(y, labels, **given),
        f1=sk.f1_score(y, labels, average="binary" if n_classes == 2 else "macro", **given),
        mse=np.average((1 - probabilities[np.arange(len(y)), y]) ** 2, weights=weight),
        error=report.confusion_matrix.error,
    )
    expected = sk.confusion_matrix(y, labels, **given)
    np.testing.assert_allclose(np.asarray(report.confusion_matrix), expected)
    assert np.asarray(report.confusion_matrix).dtype.kind == expected.dtype.kind
    recalls = sk.recall_score(y, labels, average=None, **given)
    assert report.confusion_matrix.class_errors == pytest.approx(1 - recalls)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_binary_curves_agree_with_scikit_learn(weight):
    y, given = (Y > 1).astype(int), {"sample_weight": weight}
    model = QuicksetClassifier(**SMALL).fit(X, y)
    p = model.predict_proba(X)[:, 1]
    report = build_report(model.model_, [evaluation_of("new", y, weight=weight, table=X)])
    false_rate, true_rate, _ = sk.roc_curve(y, p, drop_intermediate=False, **given)
    check(
        report.metrics,
        auc=sk.roc_auc_score(y, p, **given),
        average_precision=sk.average_precision_score(y, p, **given),
        ks=(true_rate - false_rate).max(),
    )
    check(report.tables["roc"], recall=pytest.approx(true_rate.tolist()))
    row = {name: values[25] for name, values in report.tables["thresholds"].items()}
    check(
        row,
        precision=sk.precision_score(y, p >= 0.25, **given),
        recall=sk.recall_score(y, p >= 0.25, **given),
        f1=sk.f1_score(y, p >= 0.25, **given),
        accuracy=sk.accuracy_score(y, p >= 0.25, **given),
    )
    best = max(np.unique(p), key=lambda cut: sk.f1_score(y, p >= cut, **given))
    assert report.main.max_f1_matrix.threshold == best
    np.testing.assert_allclose(
        report.main.max_f1_matrix, sk.confusion_matrix(y, p >= best, **given)
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("by_themselves", [False, True])
def test_a_ranking_tells_apart_scores_that_differ_in_their_last_bit(by_themselves, weighted):
    rng = np.random.default_rng(4)
    near = 1 + np.finfo(float).eps * rng.integers(50, size=290)
    scores = rng.permutation([*near, *-near, *rng.normal(size=16), 0.0, -0.0, 5e-324, 1e3])
    rates, weight = scores if by_themselves else Y, WEIGHT if weighted else np.ones(600)
    ranking = Ranking.of(scores, weight if weighted else None, rates)
    np.testing.assert_array_equal(ranking.scores, np.unique(scores)[::-1])
    reaches = scores >= ranking.scores[:, None]
    np.testing.assert_allclose(ranking.rows, reaches @ weight)
    np.testing.assert_allclose(ranking.outcomes, reaches @ (weight * rates), atol=1e-9)


def test_gains_count_the_positives_among_the_highest_scores():
    y, rng = (Y > 1).astype(int), np.random.default_rng(0)
    raw = Y[:, None] + rng.normal(size=(600, 1))
    model = QuicksetClassifier(**SMALL).fit(X, y).model_
    gains = build_report(
        model, [evaluation_of("new", y, predictions=predictions(model, raw))]
    ).tables["gains"]
    ranked = y[np.argsort(-raw[:, 0])]
    tenth, fifth = gains["share"].index(0.1), gains["share"].index(0.2)
    assert gains["gain"][tenth] == pytest.approx(ranked[:60].sum() / y.sum())
    assert gains["lift"][fifth] == pytest.approx(ranked[60:120].mean() / y.mean())


@pytest.mark.parametrize(
    ("params", "deviance", "explained", "options"),
    [
        ({}, sk.mean_squared_error, None, {}),
        ({"loss": "absolute_error"}, sk.mean_absolute_error, sk.d2_absolute_error_score, {}),
        (
            {"loss": "quantile", "quantile": 0.8},
            sk.mean_pinball_loss,
            sk.d2_pinball_score,
            {"alpha": 0.8},
        ),
        ({"loss": "poisson"}, sk.mean_tweedie_deviance, sk.d2_tweedie_score, {"power": 1}),
        ({"loss": "gamma"}, sk.mean_tweedie_deviance, sk.d2_tweedie_score, {"power": 2}),
        (
            {"loss": "tweedie", "tweedie_power": 1.3},
            sk.mean_tweedie_deviance,
            sk.d2_tweedie_score,
            {"power": 1.3},
        ),
    ],
)
def test_regression_agrees_with_scikit_learn(params, deviance, explained, options):
    y, given = np.exp(Y / 2), {"sample_weight": WEIGHT}
    model = QuicksetRegressor(**SMALL, **params).fit(X, y)
    predicted = model.predict(X)
    found = metrics_of(model.model_, evaluation_of("new", y, predictions=predicted, weight=WEIGHT))
    check(
        found,
        rmse=sk.root_mean_squared_error(y, predicted, **given),
        mae=sk.mean_absolute_error(y, predicted, **given),
        r2=sk.r2_score(y, predicted, **given),
        deviance=deviance(y, predicted, **options, **given),
    )
    if explained:
        check(found, deviance_explained=explained(y, predicted, **options, **given))
    assert METRICS[model.model_.objective.main_metric].higher_is_better is False


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "absolute_error"])
def test_a_constant_target_leaves_nothing_to_explain(loss):
    model = QuicksetRegressor(**SMALL, loss=loss).fit(X, np.exp(Y)).model_
    for value in (0.1, 3.0, 123.4):
        found = metrics_of(model, evaluation_of("new", np.full(600, value), weight=WEIGHT, table=X))
        assert found["deviance"] > 0
        assert found["deviance_explained"] is found["r2"] is found["normalised_gini"] is None


def test_huber_deviance_is_the_training_loss():
    model = QuicksetRegressor(**SMALL, loss="huber", score_each_iteration=True).fit(X, Y).model_
    check(
        metrics_of(model, evaluation_of("new", Y, table=X)),
        deviance=model.history["training_loss"][-1],
    )


def test_gini_with_exposure_counts_ordered_pairs():
    rng = np.random.default_rng(2)
    exposure = rng.choice([0.25, 0.5, 1.0], 600)
    claims = rng.poisson(exposure * np.exp(Y / 2))
    model = QuicksetRegressor(**SMALL, loss="poisson").fit(X, claims, exposure=exposure)
    rates = model.predict(X, exposure=1)
    rows = evaluation_of(
        "new", claims, predictions=rates * exposure, weight=WEIGHT, exposure=exposure
    )
    report = build_report(model.model_, [rows])
    volume, losses = WEIGHT * exposure, WEIGHT * claims
    pairs = losses @ np.sign(rates[:, None] - rates) @ volume
    check(
        report.metrics,
        gini=pairs / losses.sum() / volume.sum(),
        actual_over_expected=losses.sum() / (volume * rates).sum(),
        deviance_explained=sk.d2_tweedie_score(
            claims / exposure, rates, sample_weight=volume, power=1
        ),
    )
    curve = report.tables["lorenz"]
    check(report.metrics, gini=1 - 2 * np.trapezoid(curve["model"], curve["share"]))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_weights_equal_repeated_rows_in_any_batches(n_classes, monkeypatch):
    y = classes_of(Y, n_classes) if n_classes else np.exp(Y)
    model = (QuicksetClassifier if n_classes else QuicksetRegressor)(**SMALL).fit(X, y).model_
    counts = np.random.default_rng(3).integers(4, size=600)
    repeated = evaluation_of(
        "a",
        y.repeat(counts),
        predictions=predictions(model, raw_scores(model, X)).repeat(counts, axis=0),
    )
    expected = metrics_of(model, repeated)
    monkeypatch.setattr(evaluation, "BATCH_VALUES", 250)
    monkeypatch.setattr("quickset.objectives.metrics.outcomes.CACHED_ROWS", 70)
    check(metrics_of(model, evaluation_of("b", y, weight=counts, table=X)), **expected)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "need predictions"),
        ({"table": X[:5]}, "5 new rows but 600 targets"),
        ({"table": X, "weight": -WEIGHT}, "weight of the new rows"),
        ({"table": X, "weight": 0 * WEIGHT}, "none with both"),
    ],
)
def test_unusable_rows_are_refused(fields, message):
    model = QuicksetRegressor(**SMALL).fit(X, Y).model_
    with pytest.raises(DataError, match=message):
        metrics_of(model, evaluation_of("new", Y, **fields))
