"""A frame of one row takes a short cut, which must agree with the same row among others."""

import numpy as np
import pandas as pd
import pytest

from quickset.data.schema.encoding import encode, learn_schema


@pytest.mark.parametrize("strings", [object, "string[python]", "string[pyarrow]"])
def test_one_row_of_pandas_is_encoded_as_among_others(strings):
    frame = pd.DataFrame(
        {
            "town": pd.Series(["Ayr", "Wick", None, "", "NA", " Ayr"], dtype=strings),
            "price": pd.Series(["1.5", "2", None, "3", "4", "1,000.5"], dtype=strings),
            "size": [0.1, np.nan, np.inf, -0.0, 2.0, 3.0],
            "count": np.arange(6, dtype=np.int32),
            "code": [1.0, 2.5, np.nan, 1.0, 2.5, 7.0],
            "serial": 2**60 + np.arange(6),
            "flag": [True, False] * 3,
        }
    )
    schema = learn_schema(frame, ["code"])[0]
    frame.loc[1, "town"], frame.loc[1, "code"] = "Oban", 9.0
    for row in range(len(frame)):
        alone, doubled = {}, {}
        one = encode(schema, frame.iloc[[row]], alone)
        two = encode(schema, frame.iloc[[row, row]], doubled)
        for column in range(len(schema)):
            np.testing.assert_array_equal(one.column(column), two.column(column)[:1])
        assert {name: counts + counts for name, counts in alone.items()} == doubled
