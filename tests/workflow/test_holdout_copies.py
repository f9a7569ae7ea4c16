"""Copies of training rows do not flatter a holdout."""

import numpy as np
import pandas as pd
import pytest

import quickset
from quickset.runtime.errors import ParameterError

RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(RNG.normal(size=(600, 5)), columns=list("abcdy"))
SOURCES = RNG.permutation(1200) // 2


def train(data, **options):
    settings = {
        "n_estimators": 30,
        "min_samples_leaf": 1,
        "learning_rate": 0.5,
        "importance": False,
    }
    return quickset.train(data, "y", **settings | options)


@pytest.mark.parametrize("low_memory", [False, True])
def test_only_new_rows_judge_the_model(tmp_path, low_memory):
    table = NOISE.loc[SOURCES].assign(side=NOISE.a[SOURCES] > 0)
    table.to_parquet(path := tmp_path / "t.parquet", index=False)
    run = train(path, holdout_fraction=0.25, low_memory=low_memory, report_by=["side"])
    is_new = ~np.isin(SOURCES[900:], SOURCES[:900])
    assert run.metrics == train(table[:900], validation=table[900:][is_new]).metrics
    assert run.metrics["r2"] < 0.1 and run.report.to_json()
    assert (
        f"Holdout rows skipped for being copies of training rows: {(~is_new).sum()}." in run.notes
    )


def test_rows_that_repeat_by_nature_all_count():
    table = pd.DataFrame(RNG.integers(3, size=(600, 2)), columns=["a", "b"]).eval("y = a * b / 7")
    assert not any("copies" in note for note in train(table, holdout_fraction=0.25).notes)


def test_a_holdout_of_copies_alone_is_refused():
    with pytest.raises(ParameterError, match="Every row of the holdout is a copy"):
        train(pd.concat([NOISE, NOISE]), holdout_fraction=0.25)
