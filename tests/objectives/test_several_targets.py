"""Several targets in one model, against a model for each and scikit-learn's metrics."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from tables import numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.runtime.errors import DataError, ParameterError

SMALL = {"n_estimators": 10, "max_depth": 3}


def rows(n_rows=600, has_gaps=True):
    X, signal = numeric(n_rows, digits=2)
    rng = np.random.default_rng(0)
    Y = pd.DataFrame({"a": signal, "b": 100 * (X[:, 0] + rng.normal(size=n_rows)), "c": -signal})
    X = pd.DataFrame(X).add_prefix("x")
    return X, Y.mask(rng.random(Y.shape) < 0.15 * has_gaps)


def labels_of(Y):
    return (Y > 0).astype(float).mask(Y.isna())


def test_unshared_trees_are_those_of_a_model_for_each():
    X, Y = rows(has_gaps=False)
    joint = QuicksetRegressor(**SMALL).fit(X, Y).predict(X)
    alone = [QuicksetRegressor(**SMALL).fit(X, Y[name]).predict(X) for name in Y]
    np.testing.assert_allclose(joint, np.transpose(alone), rtol=1e-9)
    joint = QuicksetClassifier(**SMALL).fit(X, Y > 0)
    alone = [QuicksetClassifier(**SMALL).fit(X, Y[name] > 0).predict_proba(X)[:, 1] for name in Y]
    np.testing.assert_allclose(joint.predict_proba(X), np.transpose(alone), rtol=1e-9)
    np.testing.assert_array_equal(joint.predict(X), np.transpose(alone) >= 0.5)


@pytest.mark.parametrize("params", [SMALL | {"shared_trees": True}, {"effort": 0.05}])
def test_a_targets_units_change_nothing(params):
    X, Y = rows()
    units = np.array([1, 2.0**30, 2.0**-30])
    expected = QuicksetRegressor(**params).fit(X, Y).predict(X)
    found = QuicksetRegressor(**params).fit(X, Y * units).predict(X) / units
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_the_loss_counts_errors_in_variances_and_skips_missing_targets():
    X, Y = rows()
    model = QuicksetRegressor(**SMALL, shared_trees=True).fit(
        X, Y, eval_set=(X, Y[["c", "a", "b"]])
    )
    squares = ((model.predict(X) - Y) ** 2 / Y.var(ddof=0)).fillna(0)
    assert model.history_["validation_loss"][-1] == pytest.approx(squares.to_numpy().mean())
    np.testing.assert_allclose(model.model_.intercept, Y.mean())


def test_the_default_shares_trees_only_where_that_pays():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2, 1000, 6))
    alike, unrelated = (X[:, 0] * X[:, 1])[:, None] + 2 * noise, np.sin(3 * X) + noise / 10
    fits = [
        QuicksetRegressor(effort=0.1, derive_features=False).fit(X, Y).model_
        for Y in (alike, unrelated)
    ]
    assert [fit.forest.leaf_width for fit in fits] == [6, 1]


@pytest.mark.parametrize("kind", [QuicksetRegressor, QuicksetClassifier])
def test_a_file_a_checkpoint_and_explanations(kind, tmp_path):
    X, Y = rows()
    Y, params = labels_of(Y) if kind is QuicksetClassifier else Y, SMALL | {"shared_trees": True}
    kind(**params).fit(X, Y).save(tmp_path / "m.qs")
    loaded = quickset.load(tmp_path / "m.qs")
    assert type(loaded) is kind
    assert list(loaded.target_names_) == ["a", "b", "c"]
    longer = kind(**params).fit(X, Y[["b", "c", "a"]], checkpoint=loaded)
    whole = kind(**params | {"n_estimators": 20}).fit(X, Y)
    raw = "raw_predict" if kind is QuicksetRegressor else "decision_function"
    np.testing.assert_array_equal(getattr(longer, raw)(X), getattr(whole, raw)(X))
    values = whole.explain(X)
    np.testing.assert_allclose(values.sum(axis=1), getattr(whole, raw)(X), atol=1e-9)
    strongest = whole.reasons(X, 1, towards="b").contributions[:, 0]
    largest = values[:, :-1, 1].max(axis=1)
    np.testing.assert_allclose(strongest[largest > 1e-6], largest[largest > 1e-6])
    with pytest.raises(ParameterError, match="towards must be one of 'a', 'b', 'c'"):
        whole.reasons(X)


@pytest.mark.parametrize(
    ("convert", "metric", "formula"),
    [(pd.DataFrame, "r2", metrics.r2_score), (labels_of, "auc", metrics.roc_auc_score)],
)
def test_a_run_is_judged_target_by_target(convert, metric, formula, tmp_path):
    X, Y = rows()
    Y, path = convert(Y), tmp_path / "rows.csv"
    X.join(Y).to_csv(path, index=False)
    run = quickset.train(path, ["a", "b", "c"], n_folds=3, **SMALL)

    def expected(predicted):
        pairs = zip(Y.to_numpy().T, predicted.T, strict=True)
        return [formula(y[~np.isnan(y)], p[~np.isnan(y)]) for y, p in pairs]

    assert run.report.tables["targets"][metric] == pytest.approx(expected(run.oof_predictions))
    low, high = run.report.intervals[metric]
    assert low < run.metrics[metric] == pytest.approx(np.mean(expected(run.oof_predictions)))
    assert run.metrics[metric] < high
    assert "By target" in str(run.report)
    assert "By target" in run.report._repr_html_()
    predicted = getattr(run.model, "predict_proba", run.model.predict)(X)
    report = quickset.evaluate(run.model, path)
    assert report.tables["targets"][metric] == pytest.approx(expected(predicted))


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (QuicksetRegressor, {"loss": "poisson"}),
        (QuicksetRegressor, {"distribution": "normal"}),
        (QuicksetRegressor, {"prediction_intervals": True}),
        (QuicksetRegressor, {"shared_trees": True, "monotonic_cst": {"x0": 1}}),
        (QuicksetClassifier, {"class_weight": "balanced"}),
        (QuicksetClassifier, {"calibration": "sigmoid"}),
        (QuicksetClassifier, {"threshold": "f1"}),
    ],
)
def test_what_cannot_work_is_refused_by_name(kind, params):
    X, Y = rows()
    with pytest.raises(ParameterError, match=next(iter(params))):
        kind(**SMALL, **params).fit(X, labels_of(Y))


def test_bad_targets_are_named():
    X, Y = rows(has_gaps=False)
    with pytest.raises(DataError, match="'b' is missing in every training row"):
        QuicksetRegressor(**SMALL).fit(X, Y.assign(b=np.nan))
    with pytest.raises(DataError, match="has the targets 'a', 'b', not 'a', 'b', 'c'"):
        QuicksetRegressor(**SMALL).fit(X, Y, eval_set=(X, Y[["a", "b"]]))
    with pytest.raises(DataError, match="validation y has several columns"):
        QuicksetRegressor(**SMALL).fit(X, Y["a"], eval_set=(X, Y))
    labels = labels_of(Y)
    labels.iloc[7, 1] = 2
    with pytest.raises(DataError, match=r"0 or 1.* in rows 7 "):
        QuicksetClassifier(**SMALL).fit(X, labels)


def test_a_constant_target_is_predicted_as_it_is():
    X, Y = rows()
    predicted = QuicksetRegressor(effort=0.05).fit(X, Y.assign(b=0.1)).predict(X)
    np.testing.assert_allclose(predicted[:, 1], 0.1)
    assert metrics.r2_score(rows(has_gaps=False)[1]["a"], predicted[:, 0]) > 0.6
