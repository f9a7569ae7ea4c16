"""Labels, stored indexes, identifiers, unseen levels and new levels, as an estimator meets them."""

import warnings
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from random_models import random_model

import quickset
from quickset.data.files import ReadOptions, read_table
from quickset.data.schema.encoding import encode, learn_schema, schema_from, summarise
from quickset.model.file import model_bytes
from quickset.model.new_levels import with_schema
from quickset.model.prediction import raw_scores
from quickset.model.validation import validate

pytestmark = pytest.mark.filterwarnings("error::quickset.QuicksetWarning")


def regressor(**params):
    return quickset.QuicksetRegressor(**{"n_estimators": 40, "learning_rate": 0.3} | params)


def slope(labels=("u", "v")):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=list(labels))
    return X, 3 * X.iloc[:, 0].to_numpy()


@pytest.mark.parametrize("labels", [[0, 1], [1, 0], [1, 2], ["x0", "x1"], [("a", 1), ("a", 2)]])
def test_labels_win_over_positions(labels):
    X, y = slope(labels)
    model = regressor().fit(X, y)
    expected, other = model.predict(X), X.iloc[:, ::-1]
    for rows in (other, other.to_dict("list"), other.to_dict("records")):
        assert_array_equal(model.predict(rows), expected)
    for row in (other.iloc[0], other.iloc[0].to_dict(), other[:1], [other.iloc[0]]):
        assert_array_equal(model.predict(row), expected[:1])
    with pytest.raises(quickset.QuicksetError, match="no column"):
        model.predict(X.set_axis([labels[0], 7], axis=1))


def test_a_model_of_an_array_takes_any_frame_in_order():
    X, y = slope([1, 0])
    model = regressor().fit(X.to_numpy(), y)
    assert_array_equal(model.predict(X), model.predict(X.to_numpy()))
    assert_array_equal(model.predict({"x1": X[0], "x0": X[1]}), model.predict(X))


def test_named_tuples_have_names():
    X, y = slope()
    model, Row = regressor().fit(list(X.itertuples(index=False)), y), namedtuple("Row", "v u")
    assert_array_equal(model.predict(list(X[["v", "u"]].itertuples())), model.predict(X))
    assert model.predict(Row(0.0, 1.0)) == model.predict({"u": 1.0, "v": 0.0})


def test_options_name_columns_by_their_labels():
    X, y = slope([1, 2])
    for given in ({1: -1}, [-1, 0]):
        low, high = regressor(monotonic_cst=given).fit(X, y).predict({1: [-1, 1], 2: [0, 0]})
        assert high <= low
    with pytest.raises(quickset.QuicksetError, match="monotonic_cst names 0"):
        regressor(monotonic_cst={0: -1}).fit(X, y)
    for labels in ([1, 2], [("a", 1), ("a", 2)]):
        schema = learn_schema(slope(labels)[0].round(), [labels[0]])[0]
        assert [column.kind for column in schema.columns] == ["category", "number"]


def test_tuples_in_options_survive_saving(tmp_path):
    X, y = slope(labels := [("a", 1), ("a", 2)])
    options = {"monotonic_cst": {labels[0]: -1}, "interaction_cst": [[each] for each in labels]}
    regressor(**options).fit(X, y).save(path := tmp_path / "m.qs")
    model = quickset.load(path).fit(X, y, checkpoint=path)
    low, high = model.predict({labels[0]: [-1, 1], labels[1]: [0, 0]})
    assert high <= low
    run = quickset.train(X, labels[1], n_estimators=1)
    assert run.model.feature_names_in_.tolist() == [str(labels[0])]


def test_labels_from_zero_are_found_among_others_and_in_a_file(tmp_path):
    X, y = slope([0, 1])
    model, other = regressor().fit(X, y), X[[1, 0]].assign(y=y)
    other.to_csv(tmp_path / "t.csv", index=False)
    assert_array_equal(model.predict(other), model.predict(X))
    assert quickset.evaluate(model, other, response="y").metrics["r2"] > 0.9
    table = read_table(tmp_path / "t.csv", ReadOptions(header=True), model.model_.schema)
    assert_array_equal(model.predict(table), model.predict(X))


def test_rows_without_names_get_a_warning_from_a_model_that_has_them():
    X, y = slope()
    model = regressor().fit(X, y)
    for rows in (X.to_numpy(), X.to_numpy()[:1], [[1.0, 2.0]], pd.DataFrame(X.to_numpy())):
        with pytest.warns(quickset.QuicksetWarning, match="no column names") as caught:
            model.predict(rows)
        assert [each.filename for each in caught] == [__file__]
    with pytest.warns(quickset.QuicksetWarning, match="no column names"):
        regressor().fit(X, y, eval_set=(X.to_numpy(), y))


def test_a_stored_index_is_no_predictor(tmp_path):
    X, y = slope()
    shuffled = X.sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "t.csv")
    shuffled.to_parquet(tmp_path / "t.parquet")
    for frame in (
        pa.table(shuffled),
        pa.table(shuffled.rename_axis("key")),
        pd.read_csv(tmp_path / "t.csv"),
        pl.read_csv(tmp_path / "t.csv"),
        pl.read_parquet(tmp_path / "t.parquet"),
    ):
        model = regressor(n_estimators=2).fit(frame, y)
        assert list(model.feature_names_in_) == ["u", "v"]
        assert len(regressor(n_estimators=1).fit(frame, y, checkpoint=model).predict(frame)) == 200


def test_pandas_without_its_private_method(monkeypatch):
    X = slope()[0].assign(shop=["a", None] * 100)
    expected = learn_schema(X)[1].dense()
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    assert_array_equal(learn_schema(X)[1].dense(), expected)


@pytest.mark.parametrize("n_people", [8, 200, 3000])
@pytest.mark.parametrize("extra", ["none", "repeats", "filler"])
def test_near_unique_text_stays_out_of_the_model(n_people, extra):
    mail = [f"p{i}@example.com" for i in range(n_people)]
    mail += {"none": [], "repeats": mail[: n_people // 20], "filler": ["unknown"] * n_people}[extra]
    X = pd.DataFrame({"mail": mail, "n": np.arange(len(mail))})
    model = regressor(n_estimators=2).fit(X, X.n)
    assert b"example.com" not in model_bytes(model.model_)
    assert model.unseen(X) == {}


def test_unseen_levels_are_told_from_rare_ones(tmp_path):
    X = pd.DataFrame({"shop": ["north", "south"] * 200 + [f"{i:04}" for i in range(300)]})
    regressor().fit(X, np.arange(700) % 2).save(tmp_path / "m.qs")
    model = quickset.load(tmp_path / "m.qs")
    new = {"shop": ["east", "0007", 7, "north", " east ", "West", None, "?"]}
    assert model.unseen(new) == {"shop": {"east": 2, "West": 1}}
    with pytest.warns(quickset.QuicksetWarning, match=r"'shop' \(3\): 'east', 'West'"):
        model.predict(new)
    with pytest.warns(quickset.QuicksetWarning, match="'east'"):
        model.explain({"shop": "east"})
    model.predict(X)


@pytest.mark.parametrize("n_estimators", [40, "auto"])
def test_continued_training_learns_new_levels_and_columns(n_estimators):
    shop = np.arange(2400) % 80
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "late": np.where(shop % 2, shop, np.nan)})
    y, old = shop % 7 * 3.0, shop % 2 == 0
    first = quickset.QuicksetRegressor(n_estimators=n_estimators).fit(X[old], y[old])
    second = regressor(n_estimators=80).fit(X, y, checkpoint=first)
    assert_allclose(second.predict(X), y, atol=0.2)
    assert second.model_.schema.columns[1].kind == "number"
    with warnings.catch_warnings(action="ignore"):
        assert_array_equal(second.predict(X, first.n_estimators_), first.predict(X))


@pytest.mark.parametrize("seed", range(6))
def test_old_trees_take_new_levels_as_unseen(seed):
    model, random = random_model(seed, n_encodings=2), np.random.default_rng(seed)
    X = {
        column.name: random.choice([*column.levels, "new", "newer", None], 3000).tolist()
        if column.kind == "category"
        else random.normal(size=3000)
        for column in model.schema.columns
    }
    wider = with_schema(model, schema_from([summarise(X, None, model.schema)], model.schema))
    validate(wider)
    encode(wider.schema, X, unseen := {})
    assert not unseen
    X = {name: ["other" if v == "newer" else v for v in values] for name, values in X.items()}
    assert_array_equal(raw_scores(wider, X), raw_scores(model, X))
