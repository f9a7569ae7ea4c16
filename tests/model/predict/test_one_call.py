import numpy as np
import pandas as pd
import polars as pl
import pytest
from tables import classes_of, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.predict.scorer import scorer_of


@pytest.mark.parametrize("kind", [2, 5, "squared_error", "poisson"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_rows_get_the_bits_that_they_get_in_a_batch(kind, dtype):
    X, y = numeric(600, missing=0.1)
    X = X.astype(dtype)
    if isinstance(kind, int):
        model = QuicksetClassifier(n_estimators=70).fit(X, classes_of(y, kind))
        batch = model.predict_proba(X)
    else:
        model = QuicksetRegressor(n_estimators=70, loss=kind).fit(X, np.abs(y))
        batch = model.predict(X)
    predict_few = scorer_of(model.model_).predict_few
    np.testing.assert_array_equal(np.concatenate([predict_few(row[None]) for row in X]), batch)
    for n_rows in (2, 3, 63, 129, 512):
        np.testing.assert_array_equal(predict_few(X[-n_rows:]), batch[-n_rows:])
    np.testing.assert_array_equal(predict_few(np.asfortranarray(X)[::-3]), batch[::-3])
    assert model.predict(X[:1]) == model.predict(X)[0]


@pytest.mark.parametrize("has_text", [False, True])
def test_rows_that_need_encoding_get_their_bits_too(has_text):
    X, y = numeric(600)
    frame = pd.DataFrame({"a": X[:, 0], "b": (9 * X[:, 1]).astype(int), "c": X[:, 2] > 0})
    if has_text:
        frame["d"] = (20 * y).astype(int).astype(str)
    model = QuicksetRegressor(effort=0.05).fit(frame, y)
    batch = model.predict(pd.concat([frame] * 8))[:600]
    for rows in (frame[:1], frame[:100], frame[:100].iloc[:, ::-1], pl.from_pandas(frame[:100])):
        np.testing.assert_array_equal(model.predict(rows), batch[: len(rows)])
    assert [model.predict(row)[0] for row in frame[:50].to_dict("records")] == list(batch[:50])


def test_anything_else_takes_the_general_path():
    X, y = numeric()
    model = QuicksetRegressor(n_estimators=5).fit(X, y)
    others = [X[:0], np.resize(X, (513, X.shape[1])), X[:1, :4]]
    others += [X[:1].astype(int), X[:1].astype(">f8")]
    assert [scorer_of(model.model_).predict_few(rows) for rows in others] == [None] * 5
    assert scorer_of(model.fit(X, y, offset=y).model_).predict_few(X[:1]) is None
