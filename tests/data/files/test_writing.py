import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from quickset.data.files import ReadOptions, read_table, write_batches
from quickset.data.frames.spelling import PLAIN
from quickset.data.schema.encoding import learn_schema
from quickset.runtime.errors import DataError


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_text_cannot_run_as_a_formula_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1"]
    harmless = ["-1.5", "-1e-3", "+7", 'a "b", c', "x-y", "two\nlines"]
    texts = [*formulas, *harmless, "a;=1"]
    with pytest.warns(UserWarning, match=r"apostrophe \(9\)"):
        write_batches(path := tmp_path / "out.csv", [{"=head": texts, "n": [-2.5] * len(texts)}])
    header, *rows = rows_of(path)
    assert header == ["'=head", "n"]
    assert all(row[0].startswith("'") for row in rows[: len(formulas)])
    assert [row[0] for row in rows[len(formulas) :]] == [*harmless, "a;'=1"]
    assert {row[1] for row in rows} == {"-2.5"}


def test_what_cannot_run_is_written_as_it_is(tmp_path):
    texts = [
        "+",
        "-",
        "--",
        "+/-",
        "=",
        "+1 (555) 010-4477",
        "+44-20-7946-0000 x12",
        "-$3",
        "A;+;-",
    ]
    assert write_batches(path := tmp_path / "out.csv", [{"id": [*texts, None]}]).n_guarded == 0
    assert [row[0] for row in rows_of(path)[1:-1]] == texts


@pytest.mark.filterwarnings("ignore:Cells that")
@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("+1 555 SUM(A1)", "'+1 555 SUM(A1)"),
        ("-1-A1", "'-1-A1"),
        ("a;-2+A1", "a;'-2+A1"),
        ("+1\n=A1;@B", "+1\n'=A1;'@B"),
        ("-(A1;1)", "'-(A1;1)"),
    ],
)
def test_a_formula_cannot_pass_for_a_number(tmp_path, text, written):
    assert write_batches(path := tmp_path / "out.csv", [{"id": [text, None, "b"]}]).n_guarded == 1
    assert rows_of(path)[1:] == [[written], [], ["b"]]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.parquet"])
def test_values_survive_a_round_trip(tmp_path, name):
    frame = pd.DataFrame(
        {
            "x": [0.1 + 0.2, np.nan, -1e-300, np.inf],
            "n": pd.array([2**60 + 1, None, 2**60, 2**60]),
            "s": [None, None, "007", "a,b"],
            "b": [True, False, True, True],
            "t": pd.to_datetime(["2024-01-02 03:04:05", None, None, "1900-01-01 00:00:00"]),
        }
    )
    assert write_batches(tmp_path / name, [frame[:2], frame[2:2], frame[2:]]) == (4, 0)
    schema, matrix = learn_schema(read_table(tmp_path / name))
    found = [replace(column, spelling=PLAIN) for column in schema.columns]
    assert found == [replace(column, spelling=PLAIN) for column in learn_schema(frame)[0].columns]
    assert_array_equal(matrix.dense(), learn_schema(frame)[1].dense())


def test_rows_stay_in_order_across_threads(tmp_path):
    write_batches(path := tmp_path / "a.csv", [{"n": np.arange(100_000)}])
    assert_array_equal(read_table(path)["n"], np.arange(100_000))


def test_a_lone_column_keeps_its_missing_rows(tmp_path):
    write_batches(path := tmp_path / "a.csv", [{"n": [None, 1.5, None]}])
    assert read_table(path).head() == [[None], [1.5], [None]]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_failure_leaves_the_earlier_file(tmp_path, name):
    (path := tmp_path / name).write_text("earlier")
    with pytest.raises(DataError, match="same columns"):
        write_batches(path, [{"a": [1]}, {"b": [2]}])
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_parquet_remembers_a_corrected_type(tmp_path):
    table = read_table({"grade": [1.5, 2.5]}, ReadOptions(types="grade=category"))
    write_batches(path := tmp_path / "a.parquet", [table])
    assert learn_schema(read_table(path))[0].columns[0].levels == ("1.5", "2.5")
