"""Ordered classes, on data drawn from proportional odds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import quickset
from quickset import QuicksetClassifier
from quickset.runtime.errors import ParameterError

GRADES = np.array(["poor", "fair", "good", "best"])
SMALL = {"loss": "ordinal", "n_estimators": 10, "max_depth": 3}


def drawn(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, np.digitize(2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.logistic(size=n_rows), [-2, 0, 3])


def test_the_cuts_are_learnt_and_the_order_pays():
    (X, y), (new, truth) = drawn(1500), drawn(5000, seed=1)
    ordered, plain = (
        QuicksetClassifier(loss=n, effort=0.2, derive_features=False).fit(X, y)
        for n in ("ordinal", "auto")
    )
    scores, shares = ordered.decision_function(new), ordered.predict_proba(new)
    assert (scores[:, 1:] == scores[0, 1:]).all()
    np.testing.assert_allclose(np.exp(scores[0, 1:]), [2, 3], rtol=0.25)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    at_most = shares.cumsum(axis=1)[np.argsort(scores[:, 0])]
    assert (np.diff(at_most, axis=0) < 1e-12).all()
    fits = [np.log(m.predict_proba(new)[np.arange(5000), truth]).mean() for m in (ordered, plain)]
    assert fits[0] > fits[1]


@pytest.mark.parametrize(
    "ordered",
    [
        lambda y: pd.Series(pd.Categorical(y, ["none", *GRADES], ordered=True)),
        lambda y: pl.Series(y, dtype=pl.Enum(GRADES.tolist())),
        lambda y: pa.array(pd.Categorical(y, GRADES, ordered=True)),
    ],
)
def test_the_order_comes_from_the_target(ordered, tmp_path):
    X, y = drawn(400)
    QuicksetClassifier(**SMALL).fit(X, ordered(GRADES[y])).save(tmp_path / "m.qs")
    model, coded = quickset.load(tmp_path / "m.qs"), QuicksetClassifier(**SMALL).fit(X, y)
    assert list(model.classes_) == list(GRADES)
    np.testing.assert_array_equal(model.predict_proba(X), coded.predict_proba(X))
    np.testing.assert_array_equal(model.predict(X), GRADES[coded.predict(X)])
    longer = QuicksetClassifier(**SMALL).fit(X, GRADES[y], checkpoint=model)
    whole = coded.set_params(n_estimators=20).fit(X, y)
    np.testing.assert_array_equal(longer.predict_proba(X), whole.predict_proba(X))


def test_a_run_on_a_frame_and_on_a_file(tmp_path):
    X, y = drawn(400)
    frame = pd.DataFrame(X.round(3), columns=list("abcd"))
    frame["grade"] = pd.Categorical(GRADES[y], GRADES, ordered=True)
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    run = quickset.train(frame, "grade", n_folds=3, **SMALL)
    assert run.report.confusion_matrix.labels == list(GRADES)
    assert run.model.reasons(frame[:50]).towards[0] == "higher"
    assert "gap at" not in run.report._repr_html_()
    again = quickset.train(path, "grade", n_folds=3, class_order=list(GRADES), **SMALL)
    assert again.metrics == run.metrics
    with pytest.raises(ParameterError, match="needs the order of"):
        quickset.train(path, "grade", **SMALL)


@pytest.mark.parametrize(
    "params", [{"class_weight": "balanced"}, {"calibration": "sigmoid"}, {"class_order": [0, 1, 2]}]
)
def test_what_cannot_work_is_refused_by_name(params):
    with pytest.raises(ParameterError, match=next(iter(params))):
        QuicksetClassifier(**SMALL, **params).fit(*drawn(100))
