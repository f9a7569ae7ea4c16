"""Labels come back as they were given, or are refused at `fit`."""

import datetime as dt
import enum
import json
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import quickset
from quickset import QuicksetClassifier
from quickset.runtime.errors import DataError

CODES = np.arange(80) % 2
X = CODES[:, None] * 1.0
Verdict = enum.Enum("Verdict", "KEEP DROP")
PARIS = dt.timezone(dt.timedelta(hours=1))
KEPT = [
    ("b", "a"),
    (True, False),
    (3, -1),
    (1, "a"),
    (b"\xff", b"a"),
    (Decimal(2), Decimal(1)),
    (dt.date(2024, 3, 1), dt.date(2023, 1, 1)),
    (dt.datetime(2024, 3, 1, 10, 30), dt.datetime(2023, 1, 1)),
    (dt.datetime(2024, 3, 1, tzinfo=PARIS), dt.datetime(2023, 1, 1, tzinfo=PARIS)),
    (dt.time(9, 30, 0, 500), dt.time(8)),
    (dt.timedelta(days=1), dt.timedelta(milliseconds=1)),
]
REFUSED = [
    (Verdict.KEEP, Verdict.DROP),
    ("keep", Verdict.DROP),
    (pd.Interval(0, 1), pd.Interval(1, 2)),
    (pd.Period("2024-01"), pd.Period("2024-02")),
    (uuid.UUID(int=1), uuid.UUID(int=2)),
    (("a", 1), ("b", 2)),
]


def spread(pair):
    return [pair[code] for code in CODES]


def fitted(y, **more):
    return QuicksetClassifier(n_estimators=3).fit(X, y, **more)


@pytest.mark.parametrize("pair", KEPT, ids=repr)
def test_python_values_keep_their_type_through_a_pickle(pair):
    y = spread(pair)
    for given in (
        y,
        np.array(y, object),
        pd.Series(y, dtype=object),
        pd.DataFrame(y, dtype=object),
    ):
        model = fitted(given, eval_set=(X, given))
        for each in (model, pickle.loads(pickle.dumps(model))):
            assert list(map(repr, each.predict(X).tolist())) == list(map(repr, y))


@pytest.mark.parametrize("pair", [pair for pair in KEPT if pair != (1, "a")], ids=repr)
@pytest.mark.parametrize("column", [pd.Series, pd.Categorical, pl.Series, pa.array])
def test_typed_columns_equal_their_predictions(pair, column):
    model = pickle.loads(pickle.dumps(fitted(column(spread(pair)))))
    assert pd.Series(model.predict(X)).tolist() == pd.Series(spread(pair)).tolist() or (
        model.predict(X).tolist() == spread(pair)
    )


@pytest.mark.parametrize("pair", REFUSED, ids=repr)
def test_labels_that_no_file_can_hold_are_refused(pair):
    y = spread(pair)
    for given in (y, pd.Series(y), pd.Series(y, dtype="category")):
        with pytest.raises(DataError, match="y"):
            fitted(given)
    with pytest.raises(DataError, match="verdict"):
        quickset.train(pd.DataFrame({"x": CODES, "verdict": y}), "verdict", classification=True)


@pytest.mark.parametrize("pair", [(1, "a"), KEPT[4], (dt.time(9, 30), dt.time(8))], ids=repr)
def test_train_keeps_the_labels_of_a_frame(pair, tmp_path):
    frame = pd.DataFrame({"x": CODES, "y": pd.Series(spread(pair), dtype=object)})
    options = {"n_estimators": 3, "holdout_fraction": 0.2, "output": tmp_path / "m.qs"}
    run = quickset.train(frame, "y", classification=True, **options)
    assert quickset.load(tmp_path / "m.qs").predict(frame).tolist() == spread(pair)
    assert json.loads(run.report.to_json()) and run.metrics["error"] == 0


@pytest.mark.parametrize("kind", [Decimal, dt.timedelta])
def test_a_response_of_quantities_is_still_regressed(kind):
    frame = pd.DataFrame({"x": CODES, "y": [kind(5 * row) for row in range(80)]})
    assert quickset.train(frame, "y", n_estimators=1, importance=False).model_.classes is None


def test_a_mark_for_missing_among_numbers_is_not_a_class():
    frame = pd.DataFrame({"x": CODES, "y": ["?", *CODES[1:].tolist()]})
    classes = quickset.train(frame, "y", n_estimators=1, importance=False).model.classes_
    assert classes.tolist() == [0, 1] and classes.dtype != object
