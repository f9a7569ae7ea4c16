"""What is given beside the features: its order, and the limit on rows."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import coo_array
from tables import mixed

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.runtime.errors import DataError, QuicksetWarning

X, Y = mixed(100)
ONES = pd.Series(1.0, X.index)


def fit(X, y=ONES, **more):
    return QuicksetRegressor(n_estimators=1, loss="poisson").fit(X, y, **more)


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset", "exposure", "groups", "times"])
def test_a_series_in_another_order_is_warned_of(name):
    with pytest.warns(QuicksetWarning, match=f"The {name} has the index of X in another") as caught:
        fit(X, **{name: ONES[::-1]})
    assert [each.filename for each in caught] == [__file__]


def test_so_is_one_of_the_validation_rows():
    with pytest.warns(QuicksetWarning, match="The validation y has"):
        fit(X, eval_set=(X.sample(frac=1, random_state=0), ONES.to_frame()))


def test_and_one_given_to_predict():
    with pytest.warns(QuicksetWarning, match="The exposure has"):
        fit(X, exposure=ONES).predict(X, exposure=ONES[::-1])


def test_an_equal_or_unrelated_index_is_not():
    with warnings.catch_warnings(action="error"):
        fit(X[::-1], ONES[::-1])
        fit(X[50:], ONES[:50])
        fit(X[::-1], ONES.to_numpy())
        fit(X.set_axis([f"r{row}" for row in range(100)]))


@pytest.mark.parametrize("kind", [QuicksetRegressor, QuicksetClassifier])
def test_too_many_rows_are_refused_before_any_is_read(kind):
    y = np.broadcast_to(np.int8(1), 2**31)
    for features in (np.broadcast_to(0.0, (2**31, 2)), coo_array((2**31, 2))):
        with pytest.raises(DataError, match=r"2,147,483,648 rows.* limit is 2,147,483,647"):
            kind().fit(features, y)


@pytest.mark.parametrize("options", [{}, {"keep_splits": True, "n_folds": 2}], ids=len)
def test_parquet_is_refused_on_its_metadata(tmp_path, options):
    pq.write_table(pa.table({"x": pa.nulls(2**23), "y": pa.nulls(2**23)}), tmp_path / "t.parquet")
    with pytest.raises(DataError, match="2,147,483,648 rows"):
        quickset.train([tmp_path / "t.parquet"] * 256, "y", **options)
