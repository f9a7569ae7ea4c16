import csv
import datetime as dt
import gzip
import io
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from quickset.data.files import ReadOptions, read_batches, read_table, text_file
from quickset.data.names import find_column
from quickset.data.schema import Column, Schema
from quickset.data.schema.encoding import encode, learn_schema
from quickset.data.targets import codes_of, labels_of
from quickset.runtime.errors import DataError, ParameterError

PLAIN = 'n,price,name\n1,2.5,"Lee, A"\n2,,Bo\n3,-1.25,Cy\n4,1000.5,Dé\n'
ROWS = [[1, 2.5, "Lee, A"], [2, None, "Bo"], [3, -1.25, "Cy"], [4, 1000.5, "Dé"]]
SEMICOLONS = "n;price;name\n1;2,5;Lee, A\n2;NA;Bo\n3;-1,25;Cy\n4;1.000,5;Dé\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def column(saved):
    """Reads cells as one column of a file, and checks that batches agree with the whole."""

    def read(cells, separator="\t", schema=None, **options):
        lines = [f"{cell}{separator}k\n" for cell in cells]
        path = saved("".join([f"a{separator}b\n", *lines]))
        options = ReadOptions(separator=separator, **options)
        values = read_table(path, options, schema)["a"].tolist()
        batches = read_batches(path, options, schema, batch_rows=max(len(cells) // 3, 1))
        assert repr([value for batch in batches for value in batch["a"].tolist()]) == repr(values)
        return values

    return read


SPELLINGS = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2),
    "no last line end": PLAIN.strip(),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "decimal commas": SEMICOLONS,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "title": "Sales report\n\n" + PLAIN,
    "padded title": "Sales report,,\n,,\n" + PLAIN,
    "comment": "# made on 1 May, by hand\n" + PLAIN,
    "empty rows": PLAIN.replace("\n3", "\n\n  \n3") + ",,\n,,\n\n",
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "separator after data only": PLAIN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces after commas": PLAIN.replace(",", ", ").replace(",  ", ", "),
    "aligned": 'n  price\tname\n1  2.5 "Lee, A"\n2  ?\tBo\n 3  -1.25 Cy \n4  1000.5   Dé\n',
    "single quotes": PLAIN.replace('"', "'"),
    "padded single quotes": PLAIN.replace('"Lee, A"', " 'Lee, A' "),
    "pipes": PLAIN.replace(",", "|").replace('"Lee| A"', "Lee, A"),
    "combining accent": PLAIN.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_table_however_it_is_saved(saved, spelling):
    table = read_table(saved(SPELLINGS[spelling]))
    assert (table.names, table.head()) == (["n", "price", "name"], ROWS)


def test_apostrophes_and_backslashes(saved):
    assert read_table(saved("a,b\n'007,1\n'008,2\n"))["a"].tolist() == ["'007", "'008"]
    assert read_table(saved('a,b\n"say \\"hi\\", go",1\n'))["a"].tolist() == ['say "hi", go']
    assert read_table(saved('a,b\n"C:\\dir\\",1\n'))["a"].tolist() == ["C:\\dir\\"]


def test_gzip_encodings_and_awkward_paths(saved):
    assert read_table(saved(gzip.compress(PLAIN.encode()), "A.CSV.GZ")).head() == ROWS
    saved("other\n1\n", "it's a; --1.csv")
    assert read_table(saved(PLAIN, "it's a; --[1].csv")).head() == ROWS
    path = saved(PLAIN.encode("cp1252"))
    assert read_table(path, ReadOptions(encoding="cp1252")).head() == ROWS
    with pytest.raises(DataError, match="encoding"):
        read_table(path)


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Sales")
    for row in [["Report"], [], ["n", "price", "name", "day"], *ROWS]:
        sheet.append(row)
    sheet["D4"] = dt.datetime(2024, 2, 1)
    book.save(path := tmp_path / "book.xlsx")
    table = read_table(path, ReadOptions(sheet="Sales"))
    assert table.drop(["day"]).head() == ROWS
    assert table["day"].tolist() == ["2024-02-01", None, None, None]
    with pytest.raises(DataError, match="Did you mean 'Sales'"):
        read_table(path, ReadOptions(sheet="sale"))


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,?,a\n2,3,b\n", ["x0", "x1", "x2"], 2),
        ("1,2.5,ann\n2,3,bob\n3,4,cy\n", ["x0", "x1", "x2"], 3),
        ("1,5;2\n2,5;3\n7;4\n", ["x0", "x1"], 3),
        ("p,x\ne,x\np,y\n", ["x0", "x1"], 3),
        ("ann,p,x\nbob,e,x\ncy,p,y\n", ["x0", "x1", "x2"], 3),
        ("y,colour\ny,red\nn,blue\n", ["y", "colour"], 2),
        ("1,inf,0.2,7\n0,0.5,0.1,3\n", ["x0", "x1", "x2", "x3"], 2),
        ("1,#DIV/0!,0.2,7\n0,0.5,0.1,3\n", ["x0", "x1", "x2", "x3"], 2),
        ("y,400.5,401,401.5\n0,0.5,0.1,3\n", ["y", "400.5", "401", "401.5"], 1),
        ("city,size\nBern,small\n", ["city", "size"], 1),
        ("y,2019,2020\n1,5,6\n0,7,8\n", ["y", "2019", "2020"], 2),
        ("0,1,2\n.5,.25,.1\n", ["0", "1", "2"], 1),
        ("0,1,2\n3,4,5\n", ["x0", "x1", "x2"], 2),
        ("land,2019,2020,2021\nPeru,5,6,7\n", ["land", "2019", "2020", "2021"], 1),
        ("2024-01-01,5\n2024-01-02,6\n", ["x0", "x1"], 2),
        (",a\n0,5\n1,6\n", ["x0", "a"], 2),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', ["x0", "a", "b"], 2),
        ("home town\nNew York\nSan Jose\n", ["home town"], 2),
        ("a\n1\n\n2\n", ["a"], 3),
        ("a,b\n", ["a", "b"], 0),
        ("a,b", ["a", "b"], 0),
        ('"a\nb",c\n1,2\n3,4\n', ["a\nb", "c"], 2),
        ("u,,,\nv,1,2,3\nw,4,5,6\n", ["u", "x1", "x2", "x3"], 2),
    ],
)
def test_headers(saved, text, names, n_rows):
    table = read_table(saved(text))
    assert (table.names, len(table)) == (names, n_rows)


def test_options_overrule_the_sniffer(saved):
    path = saved("a:b\n1:2\n3:4\n")
    assert read_table(path, ReadOptions(":", header=True, skip_rows=1)).names == ["1", "2"]
    assert read_table(path, ReadOptions(":", header=False)).head(1) == [["a", "b"]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2.0", "?"], [1, 2, None]),
        (["1", "2", "2.5"], [1.0, 2.0, 2.5]),
        (["7", "8", "007"], ["7", "8", "007"]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["1" * 25], ["1" * 25]),
        (["1,234", "1,234.5"], [1234.0, 1234.5]),
        (["1.234", "2", "0,5"], [1234.0, 2.0, 0.5]),
        (["$1,200.50", "(3.5)", "2-", "12%", "1e2"], [1200.5, -3.5, -2.0, 12.0, 100.0]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["0", "1", "2", "3+", "3+"], ["0", "1", "2", "3+", "3+"]),
        (["18:30", "1:00:05 AM"], [66600.0, 3605.0]),
        (["2024-02-01", "9999-12-31"], ["2024-02-01", "9999-12-31"]),
        (["2024-02-01T00:30-01:30", "2024-02-01 02:00"], ["2024-02-01T02:00"] * 2),
        (["01/02/2024", "", "13/02/2024"], ["2024-02-01", None, "2024-02-13"]),
        (["1/2/24 3:04 PM", "2/13/24"], ["2024-01-02T15:04", "2024-02-13"]),
        (["01.02.2024"], ["2024-02-01"]),
        (["1-Feb-24", "22nd August 2024"], ["2024-02-01", "2024-08-22"]),
        (["Feb 1, 2024"], ["2024-02-01"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    ],
)
def test_values(column, cells, values):
    assert repr(column(cells)) == repr(values)


@pytest.mark.parametrize(
    ("cells", "message", "option", "first"),
    [
        (["01/02/2024"], "date_format to %d/%m/%Y or", {"date_format": "%m/%d/%Y"}, "2024-01-02"),
        (["24-03-15"], "%y-%m-%d", {"date_format": "%y-%m-%d"}, "2024-03-15"),
        (["1,234"], "'1,234'.*decimal", {"decimal": ","}, 1.234),
        (["1.234"], "'1.234'.*decimal", {"decimal": ","}, 1234),
        (["1.5", "2", "3", "oops"], "'a'.*row 4.*'oops'.*missing", {"missing": "oops"}, 1.5),
        (["-", "1.5", "2", "3"], "row 1.*types", {"types": ["a=category"]}, "-"),
        (["2024-01-01"] * 3 + ["2024-02-30"], "not a date", {"types": {"a": "category"}}, None),
    ],
)
def test_doubt_names_the_option_that_settles_it(column, cells, message, option, first):
    with pytest.raises(DataError, match=message):
        column(cells, ";")
    assert column(cells, ";", **option)[0] == (first or cells[0])


def test_types_and_missing_options(column):
    assert column(["-200", "-200.0", "1", "NA"], missing=[-200]) == [None, None, 1, None]
    assert column(["007"], types={"A": "number"}) == [7]
    assert column(["NA", "EU"], types={"a": "category"}) == ["NA", "EU"]
    assert column(["20240201"], types={"a": "datetime"}, date_format="%Y%m%d") == ["2024-02-01"]
    frame = pd.DataFrame({"a": [1, -9], "b": ["1,5", "x"], "c": [3, 4]})
    table = read_table(frame, ReadOptions(missing=["-9", "x"], types=["b=number", "c=category"]))
    assert table.head() == [[1, 1.5, 3], [None, None, 4]]
    assert [each.kind for each in table.columns()] == ["number", "number", "category"]


def test_a_column_in_doubt_does_no_harm_once_dropped(saved):
    table = read_table(saved("day,y\n01/02/2024,1\n01/03/2024,0\n"))
    assert table.drop(["day"]).head() == [[1], [0]]
    with pytest.raises(DataError, match="date_format"):
        table["day"]
    assert labels_of(table["Y "], "y")[0].dtype == np.int64


def test_lookalike_levels_are_pointed_out(saved):
    with pytest.warns(UserWarning, match="'male' and 'MALE'"):
        read_table(saved("sex,y\n" + "male,1\n" * 30 + "MALE,0\n"))


@pytest.mark.parametrize(
    ("levels", "cells", "codes"),
    [
        (("007", "7", "x"), ["7", "007"], [1, 0]),
        (("2", "2.5"), ["2.0", "2.50", "2,5", "02"], [0, 1, 1, np.nan]),
        ((" Private", "NA"), ["NA", " Private", "?"], [1, 0, np.nan]),
        (("2024-02-13",), ["13/02/2024"], [0]),
    ],
)
def test_scoring_reads_categories_as_the_schema_says(saved, levels, cells, codes):
    schema = Schema((Column("a", "category", levels),))
    table = read_table(saved("a\tb\n" + "".join(f"{cell}\t1\n" for cell in cells)), schema=schema)
    assert_array_equal(encode(schema, table).column(0), codes)


def test_scoring_reads_numbers_and_dates_as_the_schema_says(column):
    numbers, dates = Schema((Column("a"),)), Schema((Column("a", "datetime"),))
    assert column(["007", "", "1.234", "0,5"], schema=numbers) == [7, None, 1234, 0.5]
    assert column(["", "01/02/2024", "13/02/2024"], schema=dates)[1] == "2024-02-01"
    assert column(["1", "0"], schema=Schema((Column("a", "boolean"),))) == [True, False]
    with pytest.raises(DataError, match=r"'a'.*row 2.*'x'"):
        column(["1", "x"], schema=numbers)


def test_a_predictor_can_keep_its_text(saved):
    batches = read_batches(saved("a,b\n1.50,1\n"), schema=Schema((Column("a"),)), verbatim=["A"])
    assert next(batches).original("a").to_pylist() == ["1.50"]


def test_scoring_files_without_a_header(saved):
    labelled = saved("1,a,5\n0,b,6\n1,a,7\n")
    schema, matrix = learn_schema(read_table(labelled).drop(["x0"]))
    for path in (labelled, saved("a,5\nb,6\na,7\n", "bare.csv")):
        assert_array_equal(encode(schema, read_table(path, schema=schema)).dense(), matrix.dense())
    with pytest.raises(DataError, match="exactly these 2"):
        read_table(labelled, schema=Schema((Column("age"), Column("pay"))))


def test_other_columns_keep_their_text_and_one_type(saved):
    path = saved("id,a,w\n1.50,1,1\nNA,2,2\n 007,3,2.5\n")
    batches = list(read_batches(path, schema=Schema((Column("a"),)), batch_rows=1))
    assert [batch.original("ID").to_pylist() for batch in batches] == [["1.50"], ["NA"], [" 007"]]
    assert repr([batch["w"].tolist() for batch in batches]) == "[[1.0], [2.0], [2.5]]"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_folders_and_globs(tmp_path, suffix):
    parts = {10: {"b": ["z"], "a": [2.5]}, 2: {"a": [1, 2], "b": ["x", "y"]}}
    parts[3] = {"a": np.zeros(0, int), "b": pd.array([], "str")}
    for number, part in parts.items():
        getattr(pd.DataFrame(part), f"to_{suffix}")(tmp_path / f"p-{number}.{suffix}", index=False)
    (tmp_path / "README.txt").write_text("Notes")
    rows = [[1, "x"], [2, "y"], [2.5, "z"]]
    assert read_table(tmp_path).head() == read_table(tmp_path / "p-*").head() == rows
    assert [each.head() for each in read_batches(tmp_path, batch_rows=2)] == [rows[:2], rows[2:]]
    getattr(pd.DataFrame({"a": [1], "c": 2}), f"to_{suffix}")(tmp_path / f"q.{suffix}", index=False)
    with pytest.raises(DataError, match=r"q\..*'b', 'c'"):
        read_table(tmp_path)


def test_partitioned_parquet_keeps_its_partition_column(tmp_path):
    pd.DataFrame({"a": [1, 2], "land": ["de", "fr"]}).to_parquet(tmp_path, partition_cols=["land"])
    assert read_table(tmp_path).head() == [[1, "de"], [2, "fr"]]


def test_quotes_and_line_breaks_far_into_a_file(saved, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1)
    path = saved("a,b\n" + "1,x\n" * 1000 + '2,"say ""hi"",\nthen go"\n' * 2000)
    assert read_table(path)["b"].tolist() == ["x"] * 1000 + ['say "hi",\nthen go'] * 2000


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_blocks_are_never_cut_inside_quotes(saved, monkeypatch, line_end):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1)
    cells = ['12"', '"a,"', '"\n"', '""', '"""\n,""\n"', '",\n1,2\n"', 'b""', "c", '"d"e"']
    rows = np.random.default_rng(0).choice(cells, (9000, 2))
    text = line_end.join(["a,b", *["x,y"] * 400, *(",".join(row) for row in rows), "x,y"])
    expected = [row for row in csv.reader(io.StringIO(text, newline="")) if any(row)][1:]
    schema = Schema((Column("a", "category"),))
    table = read_table(saved(text), schema=schema, n_jobs=2)
    found = zip(table.original("a").to_pylist(), table.original("b").to_pylist(), strict=True)
    assert [[a or "", b or ""] for a, b in found] == expected


@pytest.mark.parametrize(
    ("later", "last"),
    [
        (["NA", "", " 7 "], 7.0),
        (["-9", "-9.0"], None),
        (["$1,200.50"], 1200.5),
        ([f"word{i}" for i in range(900)], "word899"),
    ],
)
def test_decimals_that_later_turn_into_something_else(column, monkeypatch, later, last):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1)
    values = column(["2.50"] * 20_000 + later, missing=["-9"])
    assert values[-1] == last and len(values) == 20_000 + len(later)
    assert set(values[:20_000]) == {"2.50" if isinstance(last, str) else 2.5}


def test_a_row_of_missing_values_is_a_row_but_an_empty_one_is_not(saved):
    table = read_table(saved("a,b\n0.5,1.5\nNA,NA\n,\n2.5,3.5\n"))
    assert table.head() == [[0.5, 1.5], [None, None], [2.5, 3.5]]


def test_a_wide_file(saved):
    X = np.random.default_rng(0).normal(size=(4, 1500))
    text = pd.DataFrame(X).add_prefix("c").to_csv(index=False, sep=";")
    assert_array_equal(learn_schema(read_table(saved(text)))[1].dense(), X)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 fields"),
        ("a.csv", "a,b,c\n1,2\n4,5,6\n6,7,8\n", "line 2 has 2 fields"),
        ("a.csv", "a,b\n" + "1,2\n" * 400 + "1,2,3\n", "line 402 has 3 fields"),
        ("a.csv", "a,b\n" + "1,x\n" * 400 + '2,"y\n3,z\n', "line 402 is never closed"),
        ("a.csv", "id,n\n1,2\n2,3\nTotal,5\n", "totals"),
        ("a.csv", b"a,b\n" + b"1,x\n" * 9000 + b"2,\xe9\n", "encoding"),
        ("a.csv.gz", gzip.compress(PLAIN.encode(), mtime=0)[:-12], "a.csv.gz"),
        ("a.xlsx", PLAIN, "not an xlsx"),
        ("a.parquet", PLAIN, "as Parquet"),
        ("a.xls", PLAIN, "save it as"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_damaged_files_are_explained(saved, name, content, message):
    with pytest.raises(DataError, match=message):
        read_table(saved(content, name))


def test_misspelt_names(saved):
    with pytest.raises(DataError, match=r"Did you mean 'data\.csv'"):
        read_table(saved(PLAIN).with_name("dta.csv"))
    with pytest.raises(DataError, match="Did you mean 'Survived'"):
        find_column(["Age", "Survived"], "survive")
    with pytest.raises(ParameterError, match="Did you mean 'price'"):
        read_table(saved(PLAIN), ReadOptions(types=["prize=number"]))


@pytest.mark.parametrize(
    "option",
    [{"separator": "ab"}, {"decimal": ";"}, {"skip_rows": -1}, {"encoding": "x"}, {"types": "a=b"}],
)
def test_bad_options(option):
    with pytest.raises(ParameterError, match=next(iter(option))):
        ReadOptions(**option)


def test_files_do_not_need_pandas(saved, tmp_path):
    script = """
import sys
from quickset.data.files import read_table, write_batches
assert "pyarrow" not in sys.modules
write_batches("a.parquet", [read_table(sys.argv[1])])
write_batches("a.csv", [read_table("a.parquet")])
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, saved(SEMICOLONS)], cwd=tmp_path, check=True)
    assert read_table(tmp_path / "a.csv").head() == ROWS


@pytest.mark.parametrize(
    ("name", "shape", "first_cells"),
    [
        ("AirQualityUCI.csv", (9357, 15), ["2004-03-10", 64800, 2.6]),
        ("Auto.data", (397, 9), [18, 8, 307, 130, 3504]),
        ("breast-cancer.csv", (286, 10), ["40-49", "premeno"]),
        ("ecology_model.csv", (1000, 14), [1, 0, 16, -0.1]),
        ("higgs_binary.test.tsv", (500, 29), [1, 0.644]),
        ("horse-colic.csv", (300, 28), [2, 1, 530101, 38.5, 66, 28, 3, 3, None]),
        ("planes.csv", (3322, 9), ["N10156", 2004]),
        ("prostate.csv", (380, 9), [1, 0, 65]),
        ("titanic_train.csv", (891, 12), [1, 0, 3, "Braund, Mr. Owen Harris"]),
        ("winequality-red.csv", (1599, 12), [7.4, 0.7]),
    ],
)
def test_real_files(shared_data, name, shape, first_cells):
    path = shared_data / "raw" / name
    table = read_table(path)
    assert (len(table), len(table.names)) == shape
    assert table.head(1)[0][: len(first_cells)] == first_cells
    schema, matrix = learn_schema(table)
    batches = read_batches(path, schema=schema, batch_rows=500)
    assert_array_equal(np.vstack([encode(schema, x).dense() for x in batches]), matrix.dense())


def test_a_model_of_a_padded_file_scores_the_same_file_read_by_pandas(saved):
    path = saved("sale,y\nWD , no\nNew, yes\n")
    table, frame = read_table(path), pd.read_csv(path)
    schema, _ = learn_schema(table.drop(["y"]))
    assert_array_equal(encode(schema, frame).column(0), [1, 0])
    assert encode(schema, {"sale": "WD "}).column(0) == 1
    assert codes_of(labels_of(table["y"], "y")[0], frame.y, "y").tolist() == [0, 1]
