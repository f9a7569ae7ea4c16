import numpy as np
import pytest
from tables import classes_of, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.shortcut import shortcut_for


@pytest.mark.parametrize("kind", [2, 5, "squared_error", "poisson"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_rows_get_the_bits_that_they_get_in_a_batch(kind, dtype):
    X, y = numeric(600, missing=0.1)
    X = X.astype(dtype)
    if isinstance(kind, int):
        model = QuicksetClassifier(n_estimators=70).fit(X, classes_of(y, kind))
        batch = model.predict_proba(np.asfortranarray(X))
    else:
        model = QuicksetRegressor(n_estimators=70, loss=kind).fit(X, np.abs(y))
        batch = model.predict(np.asfortranarray(X))
    shortcut = shortcut_for(model.model_)
    np.testing.assert_array_equal(np.concatenate([shortcut(row[None]) for row in X]), batch)
    for n_rows in (2, 3, 63, 129, 512):
        np.testing.assert_array_equal(shortcut(X[-n_rows:]), batch[-n_rows:])
    assert model.predict(X[:1]) == model.predict(X)[0]


def test_anything_else_takes_the_general_path():
    X, y = numeric()
    model = QuicksetRegressor(n_estimators=5).fit(X, y)
    others = [X[:0], np.resize(X, (513, X.shape[1])), X[:1, :4], X[:4:2], np.asfortranarray(X)[:1]]
    others += [X[:1].astype(int), X[:1].astype(">f8")]
    assert [shortcut_for(model.model_)(rows) for rows in others] == [None] * 7
    assert shortcut_for(model.fit(X, y, offset=y).model_)(X[:1]) is None
