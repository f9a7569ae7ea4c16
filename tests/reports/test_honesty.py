"""A report says what its figures are of, and when they are too good to be true."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from evaluations import evaluation_of
from sklearn.metrics import mean_poisson_deviance

import quickset
from quickset.reports.report import build_report

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(3000, 3)), columns=["a", "b", "c"])
Y = X.a + X.b / 2 + RNG.normal(size=3000) / 2
GRADE = pd.qcut(Y, 4, labels=list("wxyz")).astype(str)
RARE = np.quantile(Y, 0.99) < Y


def leaks(notes):
    return [note.split("'")[1] for note in notes if "all but equals" in note]


@pytest.mark.parametrize(
    ("y", "leak"),
    [
        (Y, -np.exp(Y + RNG.normal(size=3000) / 50)),
        (Y, Y.round(1).map("band {}".format)),
        (GRADE, GRADE.map({"w": 2, "x": 0, "y": 3, "z": 1})),
        (GRADE, GRADE.str.upper().where(X.index % 200 > 0, "W")),
        (RARE, X.c.where(RARE)),
    ],
)
def test_a_column_that_tells_the_target_is_named(y, leak):
    run = quickset.train(X.assign(leak=leak, y=y), "y", n_estimators=5)
    assert leaks(run.notes) == leaks(run.report.notes) == ["leak"]
    assert leaks(quickset.evaluate(run.model, X.assign(leak=leak, y=y)).notes) == ["leak"]


@pytest.mark.parametrize("y", [Y, GRADE, RARE])
def test_strong_columns_in_a_sorted_table_are_not_leaks(y):
    frame = X.assign(flag=X.a > 0, shop=(X.index // 3).map("s{}".format), y=y).sort_values("y")
    assert leaks(quickset.train(frame, "y", n_estimators=5).notes) == []


@pytest.mark.parametrize("low_memory", [False, True])
def test_training_rows_are_refused_as_validation(tmp_path, low_memory):
    frame = X.assign(a=X.a.where(X.b > -1), y=GRADE, town=GRADE[::-1].to_numpy())
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    frame.sample(frac=1, random_state=0).iloc[:, ::-1].to_parquet(tmp_path / "shuffled.parquet")
    options = {"n_estimators": 2, "low_memory": low_memory}
    for validation in (path, tmp_path / "shuffled.parquet"):
        with pytest.raises(quickset.QuicksetError, match="are the training rows"):
            quickset.train(path, "y", validation=validation, **options)
    frame.assign(c=-X.c).to_csv(other := tmp_path / "other.csv", index=False)
    assert quickset.train(path, "y", validation=other, **options).metrics_rows == "validation"


def test_rare_levels_and_training_rows_are_called_so():
    town = np.where(X.index % 5 > 0, GRADE, X.index.map("hamlet {}".format))
    report = quickset.train(X.assign(town=town, y=Y), "y", n_estimators=9, n_folds=2).report
    assert report.actual_expected["town"]["group"][-1] == "(missing or rare)"
    assert report.dependence[0].grids[0][-1] == "(missing or rare)"
    assert (report.rows, report.effect_rows) == ("out-of-fold", "training (a sample of 256)")
    assert sum(report.reasons["first"]) <= 1 and 'id="reasons"' in report.to_html()
    lower, upper = report.intervals["rmse"]
    assert lower < report.metrics["rmse"] < upper and "95% interval" in str(report)


def test_deviance_explained_gives_no_credit_for_the_offset():
    counts, tariff = RNG.poisson(np.exp(X.a + X.b / 4)), X.a.to_numpy()
    model = quickset.QuicksetRegressor(loss="poisson", n_estimators=9).fit(X, counts, offset=tariff)
    report = build_report(model.model_, [evaluation_of("new", counts, table=X, offset=tariff)])
    null = np.exp(tariff) * counts.sum() / np.exp(tariff).sum()
    left = mean_poisson_deviance(counts, model.predict(X, offset=tariff))
    expected = 1 - left / mean_poisson_deviance(counts, null)
    assert report.metrics["deviance_explained"] == pytest.approx(expected)


def test_importance_says_which_measure_ranks_it():
    frame = X.assign(y=Y)
    model = quickset.train(frame, "y", n_estimators=9).model
    by_gain = quickset.evaluate(model, frame)
    assert (by_gain.importance_measure, by_gain.importance["column"][0]) == ("gain", "a")
    for kind in ("permutation", "shap"):
        report = quickset.evaluate(model, frame, importance=kind)
        assert report.importance_measure == kind
        assert report.importance["value"] == model.importance(kind, X, Y).tolist()
    valued = replace(model.model_, held_out_value=np.array([1.0, 3.0, -1.0]))
    report = build_report(valued, [evaluation_of("new", Y, table=X)])
    assert (report.importance["column"][0], report.importance["share"]) == ("b", [0.75, 0.25, 0])
    assert report.importance["percent"][1] == by_gain.importance["percent"][0]
    assert "Held-out value" in str(report)
