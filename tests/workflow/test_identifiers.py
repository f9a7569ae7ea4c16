"""`train` and `grid` leave out a row counter that is named as an identifier."""

import numpy as np
import pandas as pd
import pytest

import quickset
from quickset.cli import app
from quickset.runtime.errors import ParameterError
from quickset.workflow.rows import identifiers
from quickset.workflow.rows.identifiers import is_identifier_name

ROW = np.arange(200)
TABLE = pd.DataFrame({"id": ROW, "dose": ROW * 7 % 11, "store_id": ROW % 50, "y": ROW < 120})


def train(data=TABLE, **options):
    return quickset.train(data, "y", **{"n_estimators": 2, "importance": False} | options)


def predictors(*args, **options):
    return list(train(*args, **options).model.feature_names_in_)


def test_names():
    names = ["id", "ID", "PassengerId", "user_id", "id_loan", "Row No.", "RowNumber", "index"]
    assert all(map(is_identifier_name, [*names, "Unnamed: 0", "S.No", "customerID", "rowid"]))
    others = ["paid", "valid", "ACID", "price_index", "number_of_rooms", "width", "idle", "year"]
    assert not any(map(is_identifier_name, others))


@pytest.mark.parametrize(
    "counter",
    [ROW + 1, 1000 - 3 * ROW, ROW * 37 % 200, np.where(ROW == 5, np.nan, ROW), ROW.clip(1)],
    ids=["from one", "falling", "shuffled", "a gap", "a repeat"],
)
def test_a_counter_is_left_out_and_named(counter):
    run = train(TABLE.assign(id=counter))
    assert list(run.model.feature_names_in_) == ["dose", "store_id"]
    assert any("'id'" in note and "keep_row_counters" in note for note in run.notes)


def test_measurements_and_other_names_stay():
    assert "id" in predictors(TABLE.assign(id=ROW / 7))
    assert "day" in predictors(TABLE.rename(columns={"id": "day"}))


@pytest.mark.parametrize("low_memory", [False, True])
def test_the_first_rows_alone_do_not_make_a_counter(tmp_path, monkeypatch, low_memory):
    monkeypatch.setattr(identifiers, "FIRST_ROWS", 40)
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    assert predictors(path, low_memory=low_memory) == ["dose", "store_id"]


def test_it_can_be_kept(tmp_path):
    assert "id" in predictors(keep_row_counters=True)
    assert "id" in predictors(monotonic_cst={"id": -1}, interaction_cst=[["id", "dose"]])
    TABLE.to_csv(path := tmp_path / "t.csv", index=False)
    words = ["train", path, "-r", "y", "--n-estimators", 2, "-o", tmp_path / "m.qs"]
    assert app.run([*map(str, words), "--keep-row-counters"]) == 0
    assert "id" in quickset.load(tmp_path / "m.qs").feature_names_in_


def test_the_web_form_can_keep_it(tmp_path):
    from quickset.web.submission import arguments_for

    fields = {"response": "y", "keep_row_counters": "true"}
    assert (
        arguments_for(quickset.Workspace(tmp_path), "train", fields, {})["keep_row_counters"]
        is True
    )


@pytest.mark.parametrize("keep", [False, True])
def test_a_checkpoint_keeps_its_choice(keep):
    first = train(keep_row_counters=keep)
    assert ("id" in predictors(pd.concat([TABLE, TABLE]), checkpoint=first)) == keep


def test_a_grid_leaves_it_out(tmp_path):
    options = {"max_depth": [1, 2], "n_estimators": 2, "n_folds": 2, "output": tmp_path / "m.qs"}
    quickset.grid(TABLE, "y", **options)
    assert list(quickset.load(tmp_path / "m.qs").feature_names_in_) == ["dose", "store_id"]


@pytest.mark.parametrize("params", [{"categorical_features": [1]}, {"monotonic_cst": [0, 1, 0]}])
def test_positions_never_shift_unannounced(params):
    with pytest.raises(ParameterError, match="whether that counts the row counter 'id'"):
        train(**params)
    assert len(predictors(keep_row_counters=True, **params)) == 3


def test_a_counter_alone_is_nothing_to_learn_from():
    with pytest.raises(ParameterError, match=r"No column is left.*keep_row_counters"):
        train(TABLE[["id", "y"]])
