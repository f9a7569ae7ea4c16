import datetime as dt
import pickle
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from quickset.data.frames.values import level_text, sorted_levels
from quickset.data.schema import Column, Schema, levels, summary
from quickset.data.schema.encoding import (
    ColumnCountError,
    encode,
    learn_schema,
    row_count,
    schema_from,
    summarise,
    take_rows,
)
from quickset.runtime.errors import DataError, ParameterError

NAN = np.nan
FORMS = {
    "pandas": lambda frame: frame,
    "arrow-backed": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.table,
    "chunks": lambda frame: pa.concat_tables([pa.table(frame)[:1], pa.table(frame)[1:]]),
    "records": lambda frame: frame.to_dict("records"),
    "columns": lambda frame: frame.to_dict("list"),
    "rows": lambda frame: frame.to_numpy().tolist(),
    "object array": lambda frame: frame.to_numpy(),
}
EXPECTED = [
    [1.5, 1, 0, 1, 1, 0, 90, 1.25, NAN],
    [NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN],
    [-np.inf, 0, 1, 0, 3, 86400.5, 0.5, 3, NAN],
]


def mixed_frame(repeats=1):
    times = pd.to_datetime(["2020-01-01 01:00:00.0", None, "2020-01-02 01:00:00.5"])
    frame = pd.DataFrame(
        {
            "float": [1.5, None, -np.inf],
            "text": ["b", None, "a"],
            "category": pd.Categorical(["x", None, "y"], ["unused", "y", "x"]),
            "flag": pd.array([True, None, False]),
            "huge": pd.array([2**60 + 1, None, 2**60 + 3]),
            "time": times.tz_localize("CET"),
            "wait": pd.to_timedelta([90, None, 0.5], unit="s"),
            "price": [Decimal("1.25"), None, Decimal("3.00")],
            "blank": [None] * 3,
        }
    )
    return pd.concat([frame] * repeats, ignore_index=True)


def encoded(schema, X, **options):
    return encode(schema, X, **options).dense()


@pytest.mark.parametrize("repeats", [1, 400])
@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_same_schema_and_values(form, repeats):
    X = FORMS[form](mixed_frame(repeats))
    schema, matrix = learn_schema(X)
    assert [(column.kind, column.levels, column.origin) for column in schema.columns] == [
        ("number", (), 0),
        ("category", ("a", "b"), 0),
        ("category", ("x", "y"), 0),
        ("boolean", (), 0),
        ("number", (), 2**60),
        ("datetime", (), 1577836800),
        ("number", (), 0),
        ("number", (), 0),
        ("category", (), 0),
    ]
    assert_array_equal(matrix.dense(), EXPECTED * repeats)
    assert row_count(X) == 3 * repeats
    assert_array_equal(encoded(schema, take_rows(X, np.array([2, 0]))), [EXPECTED[2], EXPECTED[0]])
    assert encoded(schema, take_rows(X, slice(0))).shape == (0, 9)


@pytest.mark.parametrize("columns", [slice(None), slice(5), slice(1)])
@pytest.mark.parametrize("row", range(3))
def test_one_row_is_encoded_as_it_is_among_others(row, columns):
    frame = mixed_frame().iloc[:, columns]
    schema, matrix = learn_schema(frame)
    one = frame.iloc[[row]]
    for X in (one.to_dict("records")[0], one, pl.from_pandas(one), one.to_numpy().tolist()):
        assert_array_equal(encoded(schema, X), matrix.dense()[[row]])


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([2, 2.0, "2", "2.00", np.int8(2), np.float32(2), Decimal("2.0"), b"2"], "2"),
        ([0.1, np.float32(0.1), "0.1"], "0.1"),
        ([1e-5], "0.00001"),
        ([-0.0, 0], "0"),
        ([2**63 + 1], "9223372036854775809"),
        (["007"], "007"),
        (["3.10"], "3.10"),
        ([True, np.True_, "True", "TRUE"], "true"),
        ([dt.date(2024, 3, 1), pd.Timestamp("2024-03-01"), "2024-03-01"], "2024-03-01"),
        ([None, NAN, pd.NA, pd.NaT, "", np.datetime64("NaT", "s")], None),
    ],
)
def test_level_text(values, text):
    for value in values:
        assert level_text(value) == text


def test_levels_sort_by_value_only_if_all_are_numbers():
    assert sorted_levels(["10", "9", "-1.5", "007"]) == ("-1.5", "007", "9", "10")
    assert sorted_levels(["10", "9", "a", "B"]) == ("10", "9", "B", "a")


def test_levels_match_by_value_and_unseen_ones_are_counted():
    schema, _ = learn_schema(pd.DataFrame({"code": [10, 2, 3]}), ["code"])
    for values in ([3.0, NAN, 7.0, 7.0], ["3", None, "03", "x"], pd.Categorical([3, None, 7, 8])):
        unseen = {"code": Counter(earlier=1)}
        result = encoded(schema, pd.DataFrame({"code": values}), unseen=unseen)
        assert_array_equal(result[:, 0], [1, NAN, NAN, NAN])
        assert unseen["code"].total() == 3
    imported = Schema((Column("code", "category", ("a",), codes_unseen=True),))
    assert_array_equal(encoded(imported, {"code": ["a", "z", None]})[:, 0], [0, 1, NAN])
    assert encoded(imported, {"code": "z"})[0, 0] == 1


def test_a_few_rows_of_a_column_with_many_declared_levels():
    values = pd.Categorical(["c7", None, "c900"], [f"c{i}" for i in range(1000)])
    schema, matrix = learn_schema(pd.DataFrame({"a": values}))
    assert schema.columns[0].levels == ("c7", "c900")
    assert_array_equal(matrix.column(0), [0, NAN, 1])


def test_identifiers_leave_nothing_in_the_schema():
    schema, matrix = learn_schema({"id": ["often"] * 5 + [f"u{i}" for i in (0, *range(255))]})
    assert schema.columns[0].levels == ("often",)
    assert np.isnan(matrix.column(0)[5:]).all()
    for n_rows in (4, 30, 255):
        assert learn_schema({"id": [f"u{i}" for i in range(n_rows)]})[0].columns[0].is_blank


def test_a_blank_column_accepts_anything_later():
    schema, _ = learn_schema(pd.DataFrame({"a": [1.0, 2.0], "b": NAN}))
    for value in ("text", 3, dt.date(2020, 1, 1), [1, 2]):
        assert_array_equal(encoded(schema, pd.DataFrame({"a": [1], "b": [value]})), [[1, NAN]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_not_copied(dtype):
    X = np.random.default_rng(0).normal(size=(9, 4)).astype(dtype)[::-1, ::2]
    assert learn_schema(X)[1].block is X
    assert np.shares_memory(learn_schema(X, [0])[1].column(1), X)
    for frame in (pd.DataFrame({"a": X[:, 0]}), pl.DataFrame({"a": np.tile(X[:, 0], 99)})):
        assert np.shares_memory(learn_schema(frame)[1].column(0), frame["a"].to_numpy())


@pytest.mark.parametrize(
    "start", [0, 2**24 - 1000, 20240101, 2**53 - 9, -(2**63), 2**63 - 2001, 2**64 - 2001]
)
def test_consecutive_integers_stay_apart(start):
    X = np.array([[start + step] for step in range(2000)], np.uint64 if start > 2**63 else np.int64)
    schema, matrix = learn_schema(X)
    assert_array_equal(np.diff(matrix.dense()[:, 0]), 1)
    assert encoded(schema, [[str(start + 5)]])[0, 0] == matrix.column(0)[5]


def test_integers_that_cannot_stay_exact_get_a_warning():
    with pytest.warns(UserWarning, match="'id'"):
        learn_schema({"id": [0, 2**62]})


def test_datetimes_agree_across_units_and_keep_nanoseconds():
    days = np.array(["1960-05-05", "2024-02-29"], "datetime64[D]")
    schema, matrix = learn_schema({"t": days})
    for unit in ("s", "ms", "us", "ns"):
        assert_array_equal(encoded(schema, {"t": days.astype(f"M8[{unit}]")}), matrix.dense())
    texts = ["1960-05-05", "2024-02-29T02:00+02:00"]
    assert_array_equal(encoded(schema, {"t": texts}), matrix.dense())
    last = (dt.date(9999, 12, 31) - dt.date(1960, 5, 5)).total_seconds()
    for X in ({"t": dt.date(9999, 12, 31)}, pl.DataFrame({"t": [dt.date(9999, 12, 31)] * 2})):
        assert encoded(schema, X)[0, 0] == last
    ticks = np.datetime64("2024-01-01", "ns") + np.arange(5).astype("m8[ns]")
    assert_array_equal(learn_schema({"t": ticks})[1].column(0), np.arange(5) / 1e9)


def test_sparse_input_becomes_canonical_and_the_callers_is_untouched():
    X = scipy.sparse.csr_matrix(([1.0, 2, 4, 0], [1, 0, 1, 2], [0, 3, 4]), (2, 3))
    _, matrix = learn_schema(X)
    assert matrix.block.has_canonical_format
    assert_array_equal(matrix.dense(), [[2, 5, 0], [0, 0, 0]])
    assert X.indices.tolist() == [1, 0, 1, 2] and X.data.tolist() == [1, 2, 4, 0]
    schema, matrix = learn_schema(X.tocoo().astype(int), [1])
    assert matrix.is_sparse
    assert_array_equal(matrix.dense(), encoded(schema, X.toarray()))
    assert_array_equal(matrix.column(1), [1, 0])


@pytest.mark.parametrize("dtype", [int, float])
def test_declared_categories_of_an_array_are_coded(dtype):
    schema, matrix = learn_schema(np.array([[70, 5], [30, 6]], dtype), [True, False])
    assert schema.columns[0].levels == ("30", "70")
    assert_array_equal(matrix.dense(), [[1, 5], [0, 6]])


def test_masked_values_are_missing():
    X = np.ma.masked_equal([[1, -9], [2, 3]], -9)
    assert_array_equal(learn_schema(X)[1].dense(), [[1, NAN], [2, 3]])


def test_numbers_held_as_strings():
    array = np.array([[1, "a", "007"], [20, "b", "8"]])
    assert [each.kind for each in learn_schema(array)[0].columns] == ["number", *["category"] * 2]
    frame = pd.DataFrame({"power": ["1.5", "?"], "zip": ["10001", "94110"]})
    assert_array_equal(learn_schema(frame)[1].dense(), [[1.5, 0], [NAN, 1]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_columns_match_by_name(frame):
    schema, _ = learn_schema({"age": [1.0], "Pay": [2.0]})
    assert_array_equal(encoded(schema, frame({"pay ": [5], "id": [9], "age": [4]})), [[4, 5]])
    with pytest.raises(DataError, match=r"'Pay'.*Did you mean 'Pays'"):
        encode(schema, frame({"age": [1], "Pays": [2]}))
    with pytest.raises(DataError, match="could be any of"):
        encode(schema, frame({"age": [1], "pay": [2], "PAY": [3]}))


def test_duplicate_columns_are_refused():
    twice = pd.DataFrame([[1, 2]], columns=["a", "a"])
    with pytest.raises(DataError, match=r"Duplicate.*'a'"):
        learn_schema(twice)
    with pytest.raises(DataError, match=r"Duplicate.*'a'"):
        encode(Schema((Column("a"),)), twice)


def test_without_names_columns_match_by_position():
    assert_array_equal(encoded(Schema.of_numbers(2), pd.DataFrame({"b": [1], "a": 2})), [[1, 2]])
    with pytest.raises(ColumnCountError) as caught:
        encode(Schema.of_numbers(4), np.zeros((2, 1)))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.found, error.expected) == (1, 4)


def test_text_in_a_number_column():
    schema = Schema((Column("age"),))
    assert_array_equal(encoded(schema, {"age": [" 1e2", "NA", 3]})[:, 0], [100, NAN, 3])
    with pytest.raises(DataError, match=r"'age' holds 'old' in row 1 .counting from 0."):
        encode(schema, {"age": ["1", "old"]})
    with pytest.raises(DataError, match="'age' holds '2020-01-01' in row 0"):
        encode(schema, {"age": [dt.date(2020, 1, 1)]})


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros(3), "Reshape your data"),
        ([1, 2], "Reshape your data"),
        (np.zeros((2, 2), complex), "Complex data not supported"),
        (np.zeros((3, 0)), r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        (np.zeros((0, 3)), "no rows"),
        ([[1, 2], [3]], "different lengths"),
        ({"a": [1], "b": [1, 2]}, "'b' has 2 rows"),
        (np.array([[1, {}]], object), "argument must be .* string.* number"),
        ("train.csv", "path"),
        (scipy.sparse.csr_array((1, 1_000_001)), "limit"),
    ],
)
def test_bad_input_is_explained(X, message):
    with pytest.raises(DataError, match=message):
        learn_schema(X)


@pytest.mark.parametrize("features", [["nope"], [2], [1.5], [True]])
def test_bad_categorical_features(features):
    with pytest.raises(ParameterError, match="categorical_features"):
        learn_schema({"a": [1], "b": [2]}, features)


def test_too_many_levels(monkeypatch):
    monkeypatch.setattr(levels, "MAX_LEVELS", 2)
    with pytest.raises(DataError, match="'a' has 3 levels"):
        learn_schema({"a": ["x", "y", "z"]})


@pytest.mark.parametrize("seed", range(4))
def test_the_schema_does_not_depend_on_how_rows_are_cut(seed):
    random = np.random.default_rng(seed)
    frame = mixed_frame(200).assign(
        many=random.integers(0, 500, 600),
        mixed=np.array([1, 2.0, "a", None, True, "2"] * 100, object),
        late=[None] * 599 + ["x"],
    )
    cuts = [0, 0, 1, 2, *np.sort(random.integers(2, 600, 4)), 600]
    pieces = [summarise(frame[cuts[i] : cuts[i + 1]], ["many"]) for i in range(len(cuts) - 1)]
    assert schema_from(pickle.loads(pickle.dumps(pieces))) == learn_schema(frame, ["many"])[0]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("step", [1, -1])
def test_a_few_rows_of_mixed_widths_stay_exact(library, step):
    columns = {"a": np.float32([0.1, 2]), "b": np.int32([2**24 + 1, 0]), "c": [True, False]}
    schema = Schema((Column("a"), Column("b"), Column("c", "boolean"))[::step])
    expected = np.array([[float(np.float32(0.1)), 2**24 + 1, 1], [2, 0, 0]])[:, ::step]
    assert_array_equal(encoded(schema, library.DataFrame(columns)), expected)


@pytest.mark.parametrize("names", ["a", "b", "ab", "abc"])
def test_a_few_rows_keep_their_gaps(names):
    frame = pl.DataFrame({"a": [True, None], "b": [3, None], "c": [0.5, None]}).select(list(names))
    schema, matrix = learn_schema(frame)
    for X in (frame, frame.to_pandas().convert_dtypes()):
        assert_array_equal(encoded(schema, X), matrix.dense())


def test_a_few_rows_of_numbers_are_no_booleans():
    with pytest.raises(DataError, match="true or false"):
        encoded(Schema((Column("a", "boolean"),)), pd.DataFrame({"a": [1, 2]}))


def test_too_many_levels_are_refused_before_any_is_spelt(monkeypatch):
    monkeypatch.setattr(summary, "MAX_LEVELS", 9)
    monkeypatch.setattr(levels, "MAX_LEVELS", 9)
    numbers = [f"{i}.5" for i in range(10)] * 2
    assert learn_schema({"a": numbers})[0].columns[0].kind == "number"
    monkeypatch.delattr(summary, "cell_texts")
    for values, declared in ((numbers, "a"), ([*range(10)] * 2, "a"), ([*"abcdefghij"] * 2, None)):
        with pytest.raises(DataError, match="'a' has 10 levels"):
            learn_schema({"a": values}, declared)


@pytest.mark.parametrize("other", [pd.to_datetime([0]), pd.Categorical(["x"]), [1j]])
def test_a_short_frame_does_not_turn_other_types_into_floats(other):
    with pytest.raises(DataError, match="'b'"):
        encode(Schema((Column("a"), Column("b"))), pd.DataFrame({"a": [0.5], "b": other}))
