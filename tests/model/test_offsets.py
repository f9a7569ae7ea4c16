from dataclasses import replace

import numpy as np
import pytest
from random_models import random_model, random_rows, reference_raw_scores

from quickset.data.matrix import Matrix
from quickset.model.prediction import predictions, raw_scores, row_offsets, staged_raw_scores
from quickset.runtime.errors import DataError, ParameterError

COUNTS = replace(random_model(0, link="log"), needs_offset=True)
ROWS = Matrix(random_rows(COUNTS, 4, 0))


@pytest.mark.parametrize("function", [raw_scores, staged_raw_scores])
def test_a_model_trained_with_an_offset_never_predicts_without_one(function):
    with pytest.raises(DataError, match="exposure=1 asks for the rate"):
        function(COUNTS, ROWS)
    with pytest.raises(DataError, match="offset=0"):
        function(replace(COUNTS, link="identity"), ROWS)


def test_exposure_scales_the_rate_and_zero_predicts_zero():
    rate = raw_scores(COUNTS, ROWS, exposure=1)
    np.testing.assert_array_equal(rate, raw_scores(COUNTS, ROWS, offset=0))
    np.testing.assert_array_equal(rate, reference_raw_scores(COUNTS, ROWS.block))
    exposure = [0, 0.25, 3, 1e9]
    found = predictions(COUNTS, raw_scores(COUNTS, ROWS, exposure=exposure, offset=2))
    np.testing.assert_allclose(found, np.exp(rate[:, 0] + 2) * exposure, rtol=1e-13)


@pytest.mark.parametrize("n_rows", [3, 700])
@pytest.mark.parametrize("per_output", [False, True])
def test_offsets_are_added_before_the_trees(n_rows, per_output):
    model = random_model(1, link="softmax", n_outputs=3)
    X, offset = random_rows(model, n_rows, 0), np.random.default_rng(0).normal(size=(3, n_rows)).T
    offset = offset if per_output else offset[:, 0]
    given = offset.copy()
    expected = reference_raw_scores(model, X, offset)
    np.testing.assert_array_equal(raw_scores(model, Matrix(X), offset=offset), expected)
    np.testing.assert_array_equal(offset, given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"offset": [1, 2]}, "one for each of the 4 rows"),
        ({"offset": np.zeros((4, 2))}, r"its shape is \(4, 2\)"),
        ({"offset": [0, 1, None, 3]}, "offset must be finite, but row 2 has nan"),
        ({"offset": np.inf}, "offset must be finite"),
        ({"offset": list("abcd")}, "offset must hold only numbers"),
        ({"offset": np.ones(4) * 1j}, "offset must hold only numbers"),
        ({"offset": np.arange(4).astype("M8[D]")}, "offset must hold only numbers"),
        ({"exposure": [1, -2, 1, 1]}, "exposure must not be negative, but row 1 has -2"),
    ],
)
def test_bad_values_are_named(given, message):
    with pytest.raises(DataError, match=message):
        row_offsets(COUNTS, 4, given.get("offset"), given.get("exposure"))


def test_exposure_needs_the_log_link():
    with pytest.raises(ParameterError, match="log link"):
        row_offsets(random_model(0, link="logit"), 4, None, 1)
