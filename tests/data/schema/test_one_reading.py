"""A column means the same as a file and as a frame, in pieces or whole, and again in scoring."""

import datetime as dt
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from quickset.data.arrow import from_strings
from quickset.data.files import ReadOptions, read_batches, read_table
from quickset.data.frames.spelling import Spelling
from quickset.data.schema import Column, Schema, conversion
from quickset.data.schema.cells import Cells
from quickset.data.schema.dates import first_year_of
from quickset.data.schema.encoding import encode, learn_schema, schema_from, summarise
from quickset.runtime.errors import DataError, QuicksetWarning

NAN = np.nan
DAY = 86400
COLUMNS = {
    "iso dates": (["2024-01-01", "", "2024-01-03T12:00"], "datetime", [0, NAN, 2.5 * DAY]),
    "day first": (["31/01/2024", "01/02/2024", "?"], "datetime", [0, DAY, NAN]),
    "month first": (["1/31/24 6:00 AM", "2/1/24"], "datetime", [0, 0.75 * DAY]),
    "months by name": (["31 Jan 2024", "Feb 1, 2024"], "datetime", [0, DAY]),
    "one day in both orders": (["01/01/24", "02/02/24"], "datetime", [0, 32 * DAY]),
    "across 1969": (["31/12/68", "01/01/69"], "datetime", [0, DAY]),
    "whole numbers and ?": (["130", "?", "95"], "number", [130, NAN, 95]),
    "decimal commas": (["2,5", "1.200", "3"], "number", [2.5, 1200, 3]),
    "money": (["$1,200.50", "(3)", "1,000"], "number", [1200.5, -3, 1000]),
    "unit": (["23.4 kmpl", "", "17 kmpl", "9kmpl", "0"], "number", [23.4, NAN, 17, 9, 0]),
    "unit with digits": (["0.5 L/100km", "7 L/100km"], "number", [0.5, 7]),
    "unit in another script": (["0.5 公斤", "7公斤"], "number", [0.5, 7]),
    "unit and comma": (["2,5 m²", "1.200 m²"], "number", [2.5, 1200]),
    "many whole amounts": ([f"{n} CC" for n in range(11)], "number", range(11)),
    "few whole amounts": (["36 months", "60 months"], "category", [0, 1]),
    "multipliers": (["1.5k", "2.5k", "900"], "category", [0, 1, 2]),
    "times of day": (["18:30", "1:00:05 AM"], "number", [66600, 3605]),
    "truths": (["TRUE", "false", "1", "?"], "boolean", [1, 0, 1, NAN]),
    "true and 1": (["True", "1", "maybe"], "category", [0, 0, 1]),
    "NA beside blanks": (["NA", "EU", "", "?"], "category", [1, 0, NAN, NAN]),
    "NA without blanks": (["NA", "EU", "N/A"], "category", [NAN, 0, NAN]),
    "NA among codes": (["007", "NA", ""], "category", [0, NAN, NAN]),
    "trailing zeros": (["2.0", "410", "410.0", *"ABCD"], "category", range(7)),
    "padding": (["a", " a ", "b\xa0", " "], "category", [0, 0, 1, NAN]),
    "accents": (["D\xe9", "De\u0301", "\xe0"], "category", [0, 0, 1]),
    "versions": (["1.2.10", "1.3.11"], "category", [0, 1]),
    "huge": ([str(2**60), str(2**60 + 1), "?"], "number", [0, 1, NAN]),
}


@pytest.fixture
def saved(tmp_path):
    def save(cells, separator="\t", name="t.csv"):
        lines = [f"{cell}{separator}k\n" for cell in cells]
        (tmp_path / name).write_text("".join([f"a{separator}b\n", *lines]), "utf-8")
        return tmp_path / name

    return save


def trained(path, **options):
    return learn_schema(read_table(path, ReadOptions(**options)).select(["a"]))[0]


def from_file(schema, path, batch_rows=None, **options):
    batches = read_batches(path, ReadOptions(**options), schema, batch_rows=batch_rows)
    return np.concatenate([encode(schema, batch).column(0) for batch in batches])


@pytest.mark.parametrize("case", COLUMNS)
def test_one_reading_by_every_route(saved, case, monkeypatch):
    cells, kind, expected = COLUMNS[case]
    cells, expected = [cell for cell in cells for _ in "ab"], np.repeat(expected, 2)
    path, values = saved(cells), [cell or None for cell in cells]
    schema = trained(path, separator="\t")
    assert schema.columns[0].kind == kind
    others = [learn_schema(library.DataFrame({"a": values}))[0] for library in (pd, pl)]
    others.append(schema_from(summarise({"a": [value]}) for value in values))
    batches = read_batches(path, ReadOptions("\t"), batch_rows=1)
    others.append(schema_from(summarise(batch.select(["a"])) for batch in batches))
    for other in others:
        assert other.columns == schema.columns
    assert_array_equal(from_file(schema, path, batch_rows=1), expected)
    assert_array_equal([encode(schema, {"a": cell}).column(0)[0] for cell in cells], expected)
    for threshold in (1, 1000):
        monkeypatch.setattr(conversion, "MANY_DATES", threshold)
        assert_array_equal(encode(schema, {"a": values}).column(0), expected)
    for cell, value in zip(cells[::2], expected[::2], strict=True):
        assert_array_equal(from_file(schema, saved([cell], name="slice.csv")), [value])


@pytest.mark.parametrize("mark", [".", ","])
def test_one_text_is_read_as_it_is_among_many(mark):
    parts = ["", "", "-", "+", "1", "23", "456", "0", ".", ",", " ", "$", "%", "(", ")", "e", "'"]
    texts = {"".join(row).strip() for row in np.random.default_rng(0).choice(parts, (6000, 5))}
    cells = Cells(
        from_strings(sorted(text for text in texts if not re.search("e[e. ]*$", text))), Spelling()
    )
    alone = [Spelling(decimal=mark).number(text) for text in cells.distinct.to_pylist()]
    assert sum(each is not None for each in alone) > 200
    assert_array_equal(cells.numbers(mark), np.array(alone, float))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2", "3", "-"], "'a' holds numbers.*'-'"),
        (["01/02/2024", "03/02/2024"], "'a' has '01/02/2024'.*date_format"),
        (["1,234", "2"], "'a' has '1,234'.*decimal"),
        ([f"{n}.5 kg" for n in range(9)] + ["heavy"], "'heavy'"),
    ],
)
def test_what_a_file_may_not_hold_a_frame_may_not(saved, cells, message):
    for X in (read_table(saved(cells)), pd.DataFrame({"a": cells})):
        with pytest.raises(DataError, match=message):
            learn_schema(X)
    assert learn_schema({"a": cells * 2}, ["a"])[0].columns[0].levels == tuple(sorted(cells))


def test_floats_beside_it_show_that_a_comma_groups():
    assert learn_schema({"a": ["1,234", "2"], "b": [0.5, 1]})[1].column(0).tolist() == [1234, 2]


def test_several_units_are_pointed_out():
    with pytest.warns(QuicksetWarning, match="'kg', 'lb'"):
        learn_schema({"a": [f"{n}.5 {unit}" for n in range(9) for unit in ("kg", "lb")] * 2})


def test_declared_levels_of_a_categorical_are_left_alone():
    levels = (" a", "1.5", "?", "N/A", "a")
    assert learn_schema({"a": pd.Categorical([*levels, None] * 2)})[0].columns[0].levels == levels


@pytest.mark.parametrize(
    ("endings", "first"),
    [(range(40, 90), 1940), ([95, 5], 1995), ([24], 2024), ([45, 99], 1945), ([20, 35], 2020)],
)
def test_the_century_of_two_digit_years(endings, first):
    assert first_year_of(set(endings)) == first


def test_later_two_digit_years_are_read_near_the_training_dates():
    schema = learn_schema({"a": ["25/03/1940", "25/03/1989"]})[0]
    assert encode(schema, {"a": "25/03/40"}).column(0) == 0


@pytest.mark.parametrize("token", ["-200", "-200,0", "-200.0", -200])
def test_sentinels_hold_in_every_container(saved, token):
    schema = trained(saved(["1,5", "-200,0", "-200"], ";"), missing=[token])
    rows = [-200, 1.5]
    for X in (
        *(np.array(rows, dtype)[:, None] for dtype in (np.float32, float, object)),
        *(library.DataFrame({"a": np.array(rows)}) for library in (pd, pl)),
        {"a": ["-200,0", "1,5"]},
    ):
        assert_array_equal(encode(schema, X).column(0), [NAN, 1.5])
    for X in ({"a": -200}, {"a": -200.0}, [[-200]], pd.Series({"a": -200}), np.array([[-200]])):
        assert np.isnan(encode(schema, X).column(0))


def test_sentinels_of_other_kinds_and_widths():
    told = Spelling(missing=("-99.9", "0", "-1", "none"))
    kinds = ("number", "boolean", "datetime", "category")
    schema = Schema(tuple(Column(k, k, ("5",) * (k == "category"), spelling=told) for k in kinds))
    unseen = {}
    for row in ([np.float32(-99.9), -1, -1, -1.0], ["none"] * 4):
        assert np.isnan(encode(schema, [row], unseen).dense()).all()
        assert np.isnan(encode(schema, [row, row], unseen).dense()).all()
    assert not unseen
    assert encode(schema, [[1, False, None, 5]]).column(1) == 0


def test_the_callers_sentinels_stay():
    X = np.array([[-1.0]])
    encode(Schema((Column("a", spelling=Spelling(("-1",))),)), X)
    assert X[0, 0] == -1


def test_a_file_saved_another_way_is_read_that_way(saved):
    schema = trained(saved(['"1,200.5"', "2.5"], ","))
    assert from_file(schema, saved(['"1,200"'], ",")) == 1200
    assert from_file(schema, saved(["1,200", "2,5"], ";"), 1, separator=";").tolist() == [1.2, 2.5]
    with pytest.raises(DataError, match="decimal"):
        from_file(schema, saved(["1,200", "3"], ";"), separator=";")
    assert from_file(schema, saved(["1,200", "3"], ";"), decimal=",")[0] == 1.2


def test_day_and_month_never_swap(saved):
    schema = trained(saved(["31/01/2024"]))
    assert from_file(schema, saved(["1.2.24", "2024-02-01", "1 Feb 2024"])).tolist() == [DAY] * 3
    with pytest.raises(DataError, match="written as %d/%m/%Y"):
        encode(schema, {"a": "02/13/2024"})
    with pytest.raises(DataError, match=r"written as %d/%m/%Y.*date_format"):
        from_file(schema, saved(["02/13/2024"]))
    assert from_file(schema, saved(["02/01/2024"]), date_format="%m/%d/%Y") == DAY


def test_dates_as_numbers_follow_the_told_format(saved):
    options = {"types": "a=datetime", "date_format": "%Y%m%d"}
    schema = trained(saved(["20240131", "20240201"]), **options)
    assert trained({"a": [20240131, 20240201]}, **options).columns == schema.columns
    assert encode(schema, pd.DataFrame({"a": [20240201, 20240202]})).column(0)[0] == DAY


@pytest.mark.parametrize("text", ["12:30", "5 lb", "2,5", "1,234"])
def test_a_number_takes_no_spelling_that_training_did_not_have(text):
    with pytest.raises(DataError, match="not a number"):
        encode(learn_schema({"a": [0.5, 2]})[0], {"a": text})


def test_times_of_day_in_a_frame_may_be_text_later(saved):
    schema = learn_schema({"a": [dt.time(18, 30), dt.time(1)]})[0]
    assert encode(schema, {"a": "18:30:00"}).column(0) == from_file(schema, saved(["18:30"]))


@pytest.mark.parametrize(
    ("levels", "values", "codes"),
    [
        (("01100", "2A"), [1100, 1100.0, "1100", "001100"], [0, 0, 0, NAN]),
        (("01", "001"), [1, "01"], [NAN, 0]),
        (("007", "7"), [7, "007"], [1, 0]),
        (("410", "410.0"), [410.0, "410.0", "410.00"], [0, 1, 0]),
        (("false", "true"), [1, 0.0, "TRUE"], [1, 0, 1]),
        (("0", "1", "2"), [True, "False"], [1, 0]),
        (("2.50",), [2.5], [0]),
    ],
)
def test_a_level_is_found_from_what_a_library_makes_of_it(levels, values, codes):
    schema = Schema((Column("a", "category", levels),))
    assert_array_equal(encode(schema, {"a": values}).column(0), codes)
    assert_array_equal([encode(schema, {"a": value}).column(0)[0] for value in values], codes)


@pytest.mark.parametrize("cells", [["7.25", "1"], ["0.5", "1"], ["2", "1"], ["0:00", "0:00"]])
def test_setting_a_type_truncates_nothing(saved, cells):
    for source in (saved(cells), {"a": cells}):
        with pytest.raises(DataError, match="'a' cannot be boolean"):
            trained(source, types="a=boolean")


def test_setting_a_type_makes_no_level_of_missing_values(saved):
    cells = ["1", "2", "?", "NA", "NULL", "-9"] * 2
    for source in (saved(cells), {"a": cells}):
        assert trained(source, types="a=category", missing=-9).columns[0].levels == ("1", "2")


def test_a_type_that_is_set_is_read_from_all_batches_of_a_parquet_file(tmp_path):
    pd.DataFrame({"a": ["01/02/2024", "01/13/2024"]}).to_parquet(path := tmp_path / "t.parquet")
    batches = read_batches(path, ReadOptions(types="a=datetime"), batch_rows=1)
    (column,) = schema_from(map(summarise, batches)).columns
    assert replace(column.spelling, first_year=1969) == Spelling(date_format="%m/%d/%Y")
