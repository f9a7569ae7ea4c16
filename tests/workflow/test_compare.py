import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import roc_auc_score
from tables import mixed

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.cli import main
from quickset.reports.comparison import Comparison

X, Y = mixed(2000)
DATA = X.assign(y=Y, w=np.arange(2000) % 3)
OLD, NEW = DATA[:1000], DATA[1000:]


def trained(n_estimators, ignored_columns=("w",), **options):
    options |= {"n_estimators": n_estimators, "ignored_columns": list(ignored_columns)}
    return quickset.train(OLD, "y", **options).model


def test_a_difference_is_paired_and_the_best_comes_first():
    weak, strong = trained(20), trained(21)
    found = quickset.compare({"weak": weak, "strong": strong, "twin": strong}, NEW, metric="mae")
    errors = [abs(model.predict(NEW) - NEW.y) for model in (weak, strong)]
    assert (found.best, found.models["is_best"]) == ("strong", [True, False, False])
    assert found.models["value"] == pytest.approx([errors[i].mean() for i in (1, 1, 0)])
    pairs = pd.DataFrame(found.differences).set_index(["model", "against"])
    gap, lower, upper, is_clear = pairs.loc["weak", "strong"]
    expected = ttest_rel(*errors).confidence_interval()
    assert (lower, upper) == pytest.approx(tuple(expected), abs=(upper - lower) / 30)
    assert gap > 0 and is_clear and found.models["lower"][2] < found.models["upper"][0]
    assert pairs.loc["twin", "strong"].tolist() == [0, 0, 0, False]
    assert Comparison.from_json(found.to_json()) == found
    assert "best" in str(found) and 'id="differences"' in found.to_html()


def test_estimators_are_compared_on_given_targets():
    y = np.where(Y > 1, "high", "low")
    models = [QuicksetClassifier(n_estimators=n).fit(X[:1000], y[:1000]) for n in (1, 30)]
    found = quickset.compare(models, X[1000:], y[1000:], metric="auc")
    expected = [roc_auc_score(y[1000:], m.predict_proba(X[1000:])[:, 1]) for m in models[::-1]]
    assert (found.best, found.models["value"]) == ("model 2", pytest.approx(expected))


def test_every_model_is_judged_with_the_same_weights_and_metric():
    models = [trained(5, (), weight_column="w"), trained(5, loss="huber")]
    found = quickset.compare(models, NEW)
    errors = [np.average((m.predict(NEW) - NEW.y) ** 2, weights=NEW.w) ** 0.5 for m in models]
    assert (found.metric, found.models["value"]) == ("rmse", pytest.approx(sorted(errors)))
    assert found.n_rows == np.count_nonzero(NEW.w)
    with pytest.raises(quickset.QuicksetError, match="losses differ"):
        quickset.compare(models, NEW, metric="deviance")


def test_what_cannot_be_compared_is_refused():
    one, bare = trained(2), QuicksetRegressor(n_estimators=2).fit(X, Y)
    classifier = QuicksetClassifier(n_estimators=2).fit(X, Y > 1)
    for models, options, message in [
        ([one], {}, "two or more"),
        ([one, classifier], {}, "predicts numbers"),
        ([one, one], {"metric": "auc"}, "metric must be"),
        ([one, one], {"level": 95}, "level"),
        ([bare, bare], {}, "response"),
        ([bare, bare], {"response": Y[:5]}, "5 targets"),
    ]:
        with pytest.raises(quickset.QuicksetError, match=message):
            quickset.compare(models, NEW, **options)


def test_the_command_gives_what_python_does(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trained(2).save("a.qs")
    trained(9).save("b.qs")
    NEW.to_csv("new.csv", index=False)
    assert (
        main(
            [
                "compare",
                "a.qs",
                "b.qs",
                "new.csv",
                "--level",
                "0.9",
                "--group-column",
                "w",
                "-o",
                "c.json",
            ]
        )
        == 0
    )
    expected = quickset.compare(["a.qs", "b.qs"], "new.csv", level=0.9, group_column="w")
    assert Comparison.from_json((tmp_path / "c.json").read_text()) == expected
    assert expected.best == "b.qs" and "90% interval" in capsys.readouterr().out


@pytest.mark.parametrize("most_rows", [100_000, 150])
def test_runs_are_compared_on_the_rows_that_all_held_out(monkeypatch, most_rows):
    monkeypatch.setattr("quickset.workflow.review.held_out.MOST_ROWS", most_rows)
    rows = OLD.assign(y=OLD.y.where(OLD.index % 10 > 0))
    options = {"weight_column": "w", "max_depth": 3}
    folds = quickset.train(rows, "y", n_estimators=20, n_folds=3, **options)
    holdout = quickset.train(rows, "y", n_estimators=3, holdout_fraction=0.5, **options)
    found = quickset.compare({"folds": folds, "holdout": holdout}, metric="mae")
    shared = rows.iloc[np.intersect1d(folds.held_out.places, holdout.held_out.places)]
    assert found.n_rows == len(shared) > 50 and len(folds.held_out.places) <= most_rows + 1
    predicted = folds.oof_predictions[shared.index], holdout.model.predict(shared)
    errors = [np.average(abs(each - shared.y), weights=shared.w) for each in predicted]
    assert found.models["value"] == pytest.approx(errors)


def test_held_out_rows_must_be_there_and_of_one_table():
    first, second = (quickset.train(each, "y", n_estimators=2, n_folds=2) for each in (OLD, NEW))
    with pytest.raises(quickset.QuicksetError, match="'model 2' held out other rows"):
        quickset.compare([first, second])
    with pytest.raises(quickset.QuicksetError, match="'model 2' has no held-out predictions"):
        quickset.compare([first, quickset.train(OLD, "y", n_estimators=2)])


@pytest.mark.parametrize("judging", [{"n_folds": 2}, {"holdout_fraction": 0.5}])
def test_a_sample_of_streamed_rows_knows_its_places(tmp_path, monkeypatch, judging):
    monkeypatch.setattr("quickset.workflow.rows.streamed_rows.SAMPLE_ROWS", (200, 200))
    OLD.to_parquet(path := tmp_path / "rows.parquet")
    run = quickset.train(path, "y", n_estimators=2, weight_column="w", low_memory=True, **judging)
    assert 100 < len(run.held_out.places) < 300
    np.testing.assert_array_equal(run.held_out.targets.target, OLD.y[run.held_out.places])
