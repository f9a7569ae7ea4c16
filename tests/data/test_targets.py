import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from quickset.data.targets import Targets, codes_of, labels_of, numbers_of
from quickset.runtime.errors import DataError
from quickset.runtime.jit.array_math import logarithms

CONTAINERS = [list, pd.Series, pd.array, pl.Series, pa.array, pd.DataFrame, pd.Categorical]


@pytest.mark.parametrize("container", CONTAINERS)
def test_missing_values_in_every_container(container):
    assert_array_equal(numbers_of(container([3, None, 1]), "y"), [3, np.nan, 1])
    for high, low in ((10, -1), ("stay", "churn"), (True, False)):
        classes, codes = labels_of(container([high, None, low]), "y")
        assert classes.tolist() == [low, high]
        assert codes.tolist() == [1, -1, 0]


@pytest.mark.parametrize("n_rows", [2, 2000])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32, "U1", object])
def test_classes_keep_their_dtype(dtype, n_rows):
    labels = (np.arange(n_rows) % 2).astype(dtype)
    classes, codes = labels_of(labels, "y")
    assert_array_equal(classes[codes], labels)
    assert classes.dtype == (np.int64 if dtype is object else dtype)


def test_labels_match_by_value():
    assert codes_of(np.array([2, 10]), ["10", 2.0, None], "y").tolist() == [1, 0, -1]
    assert codes_of(np.array([False, True]), ["True", 0], "y").tolist() == [1, 0]
    assert codes_of(np.array(["1", "1.0"]), ["1", "1.0"], "y").tolist() == [0, 1]
    assert codes_of(["a"], pd.Categorical(["a"], ["a", "unused"]), "y").tolist() == [0]


def test_errors_name_the_column_and_the_value():
    with pytest.raises(DataError, match=r"churn.*'maybe'"):
        codes_of(np.array(["no", "yes"]), ["maybe"], "churn")
    with pytest.raises(DataError, match=r"'weight' holds 'heavy' in row 1 .counting from 0."):
        numbers_of([1, "heavy"], "weight")
    with pytest.raises(DataError, match=r"weight.*\(3, 2\)"):
        numbers_of(np.ones((3, 2)), "weight")


def test_targets_are_taken_and_joined_whole():
    first = Targets(np.arange(6.0).reshape(3, 2), np.array([1.0, 0, 2]), group=np.arange(3))
    second = Targets(np.ones((1, 2)), exposure=np.array([np.e]))
    taken = Targets.concat([first, second]).take(np.array([2, 3]))
    assert {name: values.tolist() for name, values in taken.given().items()} == {
        "target": [[4, 5], [1, 1]],
        "weight": [2, 1],
        "exposure": [1, np.e],
        "group": [2, -1],
    }
    np.testing.assert_allclose(taken.score_offset, [[0, 1]], atol=1e-15)
    assert first.rows_that_count().tolist() == [True, False, True]
    with pytest.raises(DataError, match="target must have as many columns"):
        Targets.concat([first, Targets(np.ones(1))])


def test_exposure_does_not_go_through_numpys_logarithm():
    """Whose last bit depends on the processor."""
    exposure = np.random.default_rng(0).random(1000)
    assert np.array_equal(Targets(exposure=exposure).score_offset[0], logarithms(exposure))
