"""Which columns `train` learns from, at first and when it continues a model."""

import warnings

import numpy as np
import pandas as pd
import pytest

import quickset
from quickset.runtime.errors import DataError

ROW = np.random.default_rng(0).permutation(300)
TABLE = pd.DataFrame({"day": ROW // 2, "x": ROW % 7, "shop": ROW % 10, "y": ROW / 3})


def train(data=TABLE, **options):
    return quickset.train(
        data, **{"response": "y", "n_estimators": 3, "importance": False} | options
    )


def test_the_time_column_is_a_predictor_unless_it_is_ignored():
    assert train(time_column="day").model_.schema.names == ["day", "x", "shop"]
    run = train(time_column="day", ignored_columns=["day"], holdout_fraction=0.2)
    assert run.model_.schema.names == ["x", "shop"]


@pytest.mark.parametrize(
    "options",
    [
        {"group_column": "shop"},
        {"time_column": "day"},
        {"time_column": "day", "ignored_columns": ["day", "x"]},
    ],
    ids=str,
)
def test_a_continued_model_holds_out_the_same_rows(tmp_path, options):
    train(holdout_fraction=0.2, output=tmp_path / "m.qs", **options)
    with warnings.catch_warnings(action="error"):
        longer = train(holdout_fraction=0.2, checkpoint=tmp_path / "m.qs")
    assert longer.metrics == train(holdout_fraction=0.2, n_estimators=6, **options).metrics


def test_a_continued_model_leaves_out_what_it_did_and_takes_nothing_new():
    first = train(fold_column="shop")
    longer = train(checkpoint=first)
    assert longer.model_.schema.names == ["day", "x"]
    assert train(checkpoint=longer).model.n_estimators_ == 9
    with pytest.raises(DataError, match="'extra'"):
        train(TABLE.assign(extra=ROW), checkpoint=first)
    with pytest.raises(DataError, match="'x'"):
        train(TABLE.drop(columns="x"), checkpoint=first)


def test_new_rows_need_not_have_the_groups():
    first = train(group_column="shop")
    assert train(TABLE.drop(columns="shop"), checkpoint=first).model.n_estimators_ == 6
