import pickle

import numpy as np
import pandas as pd
import pytest
from evaluations import evaluation_of
from scipy.sparse import csr_array
from tables import classes_of, mixed, numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.data.schema.encoding import encode
from quickset.reports import histories
from quickset.reports.report import Report, build_report
from quickset.runtime.errors import DataError, ParameterError

FRAME, Y = mixed(800)


def report_of(estimator, X, y, name="training", **options):
    return build_report(estimator.model_, [evaluation_of(name, np.asarray(y), table=X)], **options)


def survives(report):
    """Every form of it can be made, and it comes back from JSON and pickle unchanged."""
    assert Report.from_json(report.to_json()) == report == pickle.loads(pickle.dumps(report))
    assert "Importance" in str(report)
    assert 'id="importance"' in report.to_html()
    return report


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_replayed_history_is_the_recorded_one(n_classes):
    y, weight = classes_of(Y, n_classes) if n_classes else Y, np.arange(800) % 3 + 0.5
    kind = QuicksetClassifier if n_classes else QuicksetRegressor
    found = []
    for records in (True, False):
        model = kind(n_estimators=6, score_each_iteration=records).fit(
            FRAME, y, sample_weight=weight
        )
        rows = evaluation_of("training", y, weight=weight, table=FRAME)
        found.append(survives(build_report(model.model_, [rows])))
    assert len(found[0].mse_history) == 7
    assert found[0].mse_history == pytest.approx(found[1].mse_history)
    assert found[0].mse_history[-1] == pytest.approx(found[0].metrics["mse"])


def test_a_sampled_history_says_so(monkeypatch):
    monkeypatch.setattr(histories, "REPLAYED_LEAVES", 10)
    report = report_of(QuicksetRegressor(n_estimators=3).fit(FRAME, Y), FRAME, Y, "new data")
    assert report.histories[0].rows == "new data (a sample of 500)"


def test_the_most_honest_rows_lead():
    estimator = QuicksetRegressor(n_estimators=5).fit(
        FRAME[:600], Y[:600], eval_set=(FRAME[600:], Y[600:])
    )
    whole = evaluation_of("all", Y, predictions=estimator.predict(FRAME))
    training, holdout = whole.part("training", slice(600)), whole.part("holdout", slice(600, None))
    report = build_report(estimator.model_, [holdout, training])
    assert (report.rows, report.main.n_rows, report.notes) == ("holdout", 200, [])
    assert [history.rows for history in report.histories] == ["holdout", "training"]
    assert report.mse_history[-1] == pytest.approx(report.metrics["mse"])
    assert "trained on" in build_report(estimator.model_, [training]).notes[0]

    folds = [whole.part(f"fold {i}", slice(i, None, 3)) for i in range(3)]
    pooled = [whole.part("out-of-fold", slice(None)), training]
    history = {"validation_mse": np.arange(6.0)}
    report = survives(build_report(estimator.model_, pooled, folds=folds, fold_history=history))
    assert (report.rows, report.mse_history) == ("out-of-fold", [0, 1, 2, 3, 4, 5])
    errors = [fold.metrics["mae"] for fold in report.folds]
    assert report.fold_spread["mae"] == pytest.approx((np.mean(errors), np.std(errors, ddof=1)))


def test_actual_against_expected_by_any_column():
    rng = np.random.default_rng(0)
    exposure, weight = rng.uniform(0.2, 1, 800), rng.uniform(1, 2, 800)
    claims = rng.poisson(exposure * np.exp(Y / 4))
    estimator = QuicksetRegressor(loss="poisson", n_estimators=5).fit(
        FRAME, claims, exposure=exposure
    )
    table = FRAME.assign(
        year=rng.integers(2020, 2024, 800), day=pd.date_range("2020-01-01", periods=800)
    )
    rows = evaluation_of("new", claims, weight=weight, exposure=exposure, table=table)
    report = survives(
        build_report(estimator.model_, [rows], by=["colour", "year", "day", "town", "a"])
    )
    sums = pd.DataFrame(
        {
            "weight": exposure,
            "actual": claims,
            "expected": estimator.predict(FRAME, exposure=exposure),
        }
    ).mul(weight, axis=0)
    for name in ("colour", "year"):
        expected = sums.groupby(table[name].fillna("(missing)").astype(str)).sum()
        expected[["actual", "expected"]] = expected[["actual", "expected"]].div(
            expected.weight, axis=0
        )
        found = pd.DataFrame(report.actual_expected[name]).set_index("group").sort_index()
        pd.testing.assert_frame_equal(found, expected, check_names=False, check_index_type=False)
    assert report.actual_expected["day"]["group"][0].startswith("2020-01-01 to 2020-03")
    assert report.actual_expected["town"]["group"][-1] == "(18 others)"
    for groups in report.actual_expected.values():
        assert sum(groups["weight"]) == pytest.approx(sums.weight.sum())
    with pytest.raises(quickset.QuicksetError, match="colour"):
        build_report(estimator.model_, [rows], by="color")


def test_encoded_and_sparse_rows_give_the_same_report():
    estimator = QuicksetRegressor(n_estimators=5).fit(FRAME, Y)
    matrix = encode(estimator.model_.schema, FRAME)
    raw, encoded = (report_of(estimator, rows, Y) for rows in (FRAME, matrix))
    assert (raw.dependence, raw.actual_expected["a"]) == (
        encoded.dependence,
        encoded.actual_expected["a"],
    )
    X, y = numeric()
    estimator = QuicksetRegressor(n_estimators=5).fit(X, y)
    assert report_of(estimator, X, y) == report_of(estimator, csr_array(X), y)


def test_effects_find_the_interaction():
    X, y = numeric(2000)
    estimator = QuicksetRegressor(n_estimators=40).fit(X, y)
    report = report_of(estimator, X, y)
    assert (report.interactions["first"][0], report.interactions["second"][0]) == ("x0", "x1")
    assert report.dependence[-1].columns == ["x0", "x1"]
    assert report.effect_rows == "training (a sample of 256)"
    assert sum(report.importance["percent"]) == pytest.approx(100)
    assert report_of(estimator, X, y, effects=False).dependence == []


def test_tree_statistics_and_settings():
    estimator = QuicksetRegressor(n_estimators=4, max_leaves=5).fit(FRAME, Y)
    report = report_of(estimator, FRAME, Y)
    depths = [max(node.depth for node in estimator.traverse(tree)) for tree in range(4)]
    assert (report.trees["mean_depth"], report.trees["max_leaves"]) == (np.mean(depths), 5)
    assert report.parameters == {"n_estimators": 4, "max_leaves": 5}
    assert report.chosen["learning_rate"] == estimator.model_.chosen["learning_rate"]


def test_the_default_fit_shows_its_blend():
    estimator = QuicksetRegressor(effort=0.05).fit(FRAME, Y)
    report = survives(report_of(estimator, FRAME, Y))
    assert len(report.mse_history) == estimator.model_.forest.n_iterations + 1
    assert report.chosen["members"][0]["shape"] in str(report).partition("Blend")[2]


@pytest.mark.parametrize("levels", [0.9, [0.1, 0.5, 0.9]])
def test_quantile_models(levels):
    estimator = QuicksetRegressor(loss="quantile", quantile=levels, n_estimators=8).fit(FRAME, Y)
    report = survives(report_of(estimator, FRAME, Y))
    below = (Y[:, None] <= estimator.predict(FRAME).reshape(800, -1)).mean(axis=0)
    assert report.tables["quantiles"]["below"] == pytest.approx(below)


def test_rows_of_one_class_and_missing_targets():
    y = classes_of(Y, 2)
    estimator = QuicksetClassifier(n_estimators=3).fit(FRAME, y)
    report = survives(report_of(estimator, FRAME, np.where(y, -1, 0), "new data"))
    assert report.metrics["auc"] is None
    assert report.confusion_matrix.class_errors[1] is None
    assert report.main.n_rows == 400
    assert len(report.notes) == 2


@pytest.mark.parametrize("n_rows", [1, 50])
def test_a_model_without_splits_and_a_constant_target(n_rows):
    X, y = np.ones((50, 2)), np.full(50, 3.0)
    report = survives(
        report_of(QuicksetRegressor(n_estimators=2).fit(X, y), X[:n_rows], y[:n_rows])
    )
    assert (report.metrics["rmse"], report.metrics["r2"]) == (0, None)
    assert "No tree has a split" in report.notes[-1]


def test_many_classes_stay_small():
    X, y = numeric(3000)
    labels = classes_of(y, 300)
    report = survives(
        report_of(QuicksetClassifier(n_estimators=1, max_depth=2).fit(X, labels), X, labels)
    )
    assert np.asarray(report.confusion_matrix).sum(axis=1).tolist() == [10] * 300
    assert len(report.to_json()) < 100_000
    assert len(str(report)) < 5000


def test_odd_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9999, size=800), "s"),
            "flag": rng.random(800) < 0.5,
            "huge": 2**60 + rng.integers(100, size=800),
            "endless": rng.choice([-np.inf, np.inf, np.nan, 1.0], 800),
        }
    )
    estimator = QuicksetRegressor(n_estimators=8).fit(frame, Y)
    report = survives(report_of(estimator, frame, Y))
    assert report.actual_expected["endless"]["group"] == ["-inf", "1", "inf", "(missing)"]
    assert report.actual_expected["flag"]["group"] == ["false", "true"]
    matrix = encode(estimator.model_.schema, frame)
    huge = survives(report_of(estimator, matrix, Y)).actual_expected["huge"]
    assert huge == report.actual_expected["huge"]
    assert huge["group"][0].startswith(f"{2**60} to ")


def test_saving(tmp_path):
    report = report_of(QuicksetRegressor(n_estimators=2).fit(FRAME, Y), FRAME, Y)
    report.save(tmp_path / "r.json")
    assert Report.from_json((tmp_path / "r.json").read_bytes()) == report
    with pytest.raises(ParameterError, match="html"):
        report.save(tmp_path / "r.pdf")
    with pytest.raises(DataError, match="not a Quickset report"):
        Report.from_json('{"title": 1}')
