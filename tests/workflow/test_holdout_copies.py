"""Copies of training rows do not flatter a holdout or a validation set."""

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


@pytest.mark.parametrize("low_memory", [False, True])
def test_training_rows_in_a_validation_set_are_refused_or_skipped(tmp_path, low_memory):
    NOISE[:400].to_csv(path := tmp_path / "some.csv", index=False)
    NOISE.to_csv(whole := tmp_path / "all.csv", index=False)
    for subset in (NOISE[:400].sample(30, random_state=0), NOISE[:50] * (1 + 2e-16)):
        with pytest.raises(ParameterError, match="or some of them"):
            train(path, validation=subset, low_memory=low_memory)
    run = train(path, validation=whole, low_memory=low_memory, report_by=["a"])
    assert run.metrics == train(path, validation=NOISE[400:]).metrics and run.report.to_json()
    assert "Validation rows skipped for being copies of training rows: 400." in run.notes


@pytest.mark.parametrize("n_values", [3, 30, 100])
def test_validation_rows_that_repeat_by_chance_all_count(n_values):
    values = np.random.default_rng(0).integers(n_values, size=(2000, 2))
    table = pd.DataFrame(values, columns=["a", "b"]).eval("y = a * b / 7")
    assert not any("copies" in note for note in train(table[:1500], validation=table[1500:]).notes)
