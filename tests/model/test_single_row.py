import numpy as np
import pytest
from tables import classes_of, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.single_row import shortcut_for


@pytest.mark.parametrize("kind", [2, 5, "squared_error", "poisson"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_row_gets_the_bits_that_it_gets_in_a_batch(kind, dtype):
    X, y = numeric(missing=0.1)
    X = X.astype(dtype)
    if isinstance(kind, int):
        model = QuicksetClassifier(n_estimators=70).fit(X, classes_of(y, kind))
        batch = model.predict_proba(X)
    else:
        model = QuicksetRegressor(n_estimators=70, loss=kind).fit(X, np.abs(y))
        batch = model.predict(X)
    shortcut = shortcut_for(model.model_)
    np.testing.assert_array_equal(np.concatenate([shortcut(row[None]) for row in X]), batch)
    assert model.predict(X[:1]) == model.predict(X)[0]


def test_anything_else_takes_the_general_path():
    X, y = numeric()
    model = QuicksetRegressor(n_estimators=5).fit(X, y)
    others = [X[:2], X[:1, :4], X[:1].astype(int), np.asfortranarray(X)[:1], X[:1].astype(">f8")]
    assert [shortcut_for(model.model_)(rows) for rows in others] == [None] * 5
    assert shortcut_for(model.fit(X, y, offset=y).model_)(X[:1]) is None
