"""No row or column goes missing or moves, however a file is laid out."""

import bz2
import csv
import gzip
import io
import tracemalloc
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from quickset.data.files import ReadOptions, batching, lines, read_batches, read_table, text_file
from quickset.data.files.delimited import Parser
from quickset.data.layout import Layout
from quickset.data.schema import Column, Schema
from quickset.runtime.errors import DataError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def saved(tmp_path):
    def save(*rows, name="data.csv"):
        (path := tmp_path / name).write_bytes("".join(f"{row}\n" for row in rows).encode())
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(rows, **cells):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for place, value in cells.items():
            book.active[place] = value
        book.save(path := tmp_path / "book.xlsx")
        return path

    return save


@pytest.mark.parametrize("seed", range(20))
def test_blocks_give_the_cells_that_the_csv_module_gives(seed):
    rng = np.random.default_rng(seed)
    cells = ['12"', '"a,"', '"\n"', '""', '"""\n,""\n"', '"x\n\n1,2\r\n"', "c", "", '"d"e"', "x"]
    width = rng.integers(2, 5)
    text = "".join(",".join(row) + "\n" for row in rng.choice(cells, (60, width)))
    blocks = lines._whole_lines(io.BytesIO(text.encode()), rng.integers(1, 80))
    parser = Parser(Layout(n_columns=int(width), trusts_quotes=True))
    rows = [row for block in parser.blocks(blocks, 1, 2) for row in block.batch.to_pylist()]
    assert [list(row.values()) for row in rows] == list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("start", [3, 700])
@pytest.mark.parametrize("position", [0, 1, 2])
def test_stray_quotes_do_not_swallow_rows(saved, separator, start, position):
    rows = [["ok", "ok", "ok"] for _ in range(800)]
    rows[start][position], rows[start + 6][position] = '"as new', 'screen 24"'
    path = saved(*map(separator.join, [["a", "b", "c"], *rows]))
    with pytest.raises(DataError, match=f"quote in line {start + 2} .* 7 rows.* quote to none"):
        read_table(path)
    assert read_table(path, ReadOptions(quote="none")).head(800) == rows
    assert len(read_table(path, ReadOptions(quote='"'))) == 794


def test_a_quote_that_is_closed_in_another_column_is_named(saved):
    path = saved("a,b,c", *["1,x,y"] * 9, '2,"x,y', "3,x,y", '4,x,y"', "5,x,y")
    with pytest.raises(DataError, match=r"line 11 has 2 fields.*quote in it runs on to line 13"):
        read_table(path)


def test_text_of_several_lines_is_one_cell(saved):
    path = saved("label,text", '1,"Dear Ann,\nthanks, and farewell"', "0,hello")
    assert read_table(path)["text"].tolist() == ["Dear Ann,\nthanks, and farewell", "hello"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_errors_number_lines_as_an_editor_does(tmp_path, monkeypatch, end):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1)
    rows = ["Title", "", "a,b", *['1,"x', 'y"', "", "2,z"] * 2000, "3,z,z", "4,z"]
    (path := tmp_path / "a.csv").write_bytes(end.join(rows).encode())
    with pytest.raises(DataError, match="line 8,004 has 3 fields"):
        read_table(path)


@pytest.mark.parametrize("n_rows", [3, 1000])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_repeated_header_is_not_data(saved, n_rows, mark):
    block = [f"{mark}size,label", *(f"{i}.5,{'ab'[i % 2]}" for i in range(n_rows))]
    with pytest.warns(UserWarning, match=r"repeat the header were left out \(2\)"):
        table = read_table(saved(*block * 3))
    assert table.names == ["size", "label"]
    assert table["size"].tolist() == [i + 0.5 for i in range(n_rows)] * 3


@pytest.mark.parametrize("title", [[], ["Sales"], ["Sales;;;"], ["Sales;;;", ";;;", "in EUR;;;"]])
@pytest.mark.parametrize("header", ["Region;2021;2022;2023", "Region;2020;2010;2000"])
def test_a_header_of_years(saved, title, header):
    table = read_table(saved(*title, header, *(f"r{i};{i};{i};{i}" for i in range(30))))
    assert (table.names, len(table)) == (header.split(";"), 30)


def test_a_first_row_of_years_is_data_above_other_years(saved):
    assert len(read_table(saved("ann,1950,2001", "bob,1961,2011", "cy,1944,1999"))) == 3


def test_first_rows_with_gaps_are_not_titles(saved):
    assert len(read_table(saved(",blue,2", ",red,3", "0.5,red,4", "0.25,blue,5"))) == 4


def test_a_title_of_as_many_words_as_there_are_columns(saved):
    assert read_table(saved("Sales report", "a\tb", "1\t2", "3\t4")).names == ["a", "b"]


def test_a_wide_file_of_decimal_commas(saved):
    numbers = np.random.default_rng(0).integers(1, 9999, (8, 4000)) / 100
    rows = (";".join(map(str, row)).replace(".", ",") for row in numbers)
    file = text_file.text_files([saved(*rows)], ReadOptions(), None)[0]
    assert (file.layout.separator, file.width) == (";", 4000)


def test_text_alone(saved):
    rows = [f"person{i},{['red', 'blue'][i % 2]}" for i in range(40)]
    assert len(read_table(saved(*rows))) == 40
    assert read_table(saved("name,colour", *rows)).names == ["name", "colour"]
    assert len(read_table(saved(*["a,b", "c,d"] * 20))) == 40
    unique = saved(*(f"person{i},town{i}" for i in range(40)))
    with pytest.warns(UserWarning, match="'person0', was taken for a header"):
        assert len(read_table(unique)) == 39
    assert len(read_table(unique, ReadOptions(header=False))) == 40


def test_a_header_that_is_one_name_short(saved):
    remarks = [f"{i},{i}.5,{'recheck' * (i == 5)}" for i in range(20)]
    assert read_table(saved("code,price", *remarks)).names == ["code", "price", "x2"]
    row_names = saved('"dose","y"', *(f'"{i}",5,6' for i in range(20)))
    assert read_table(row_names).names == ["x0", "dose", "y"]
    full = [f"{i},{i}.5,ok" for i in range(20)]
    with pytest.warns(UserWarning, match="last column was taken to have none"):
        assert read_table(saved("id,price", *full)).names == ["id", "price", "x2"]
    with pytest.warns(UserWarning, match="taken for row names"):
        assert read_table(saved("price,state", *full)).names == ["x0", "price", "state"]


def scored_rows(path, *names):
    schema = Schema(tuple(map(Column, names)))
    batches = read_batches(path, schema=schema, keeps_empty_rows=True)
    return [row for batch in batches for row in batch.head(len(batch))]


def test_scoring_keeps_empty_rows_and_counts_blank_lines(saved, workbook):
    rows = [[None, None], [1.5, 1], [None, None], [2.5, 2], [None, None]]
    assert scored_rows(saved("u,v", ",", "1.5,1", ",", "2.5,2", ",", "", ""), "u", "v") == rows
    assert scored_rows(workbook([["u", "v"], *rows]), "u", "v") == rows[:-1]
    with pytest.warns(UserWarning, match=r"blank lines.*\(1\)"):
        assert len(scored_rows(saved("u,v", "1,1", "", "2,2", ""), "u", "v")) == 2


@pytest.mark.parametrize("place", ["XFD1", "XFD7", "A1048576", "XFD1048576"])
def test_a_note_in_a_far_corner_costs_nothing(workbook, place):
    rows = [[i, i + 0.5] for i in range(500)]
    path = workbook([["a", "b"], *rows], **{place: "checked"})
    with pytest.warns(UserWarning, match=f"left out: '{place}'"):
        file = text_file.text_files([path], ReadOptions(), None)[0]
    assert file.names == ["a", "b"]
    assert sum(batch.num_rows for batch in file.batches((), 1)) == 500


def test_a_far_column_of_values_is_kept(workbook):
    table = read_table(workbook([["a"], [1], [2]], XFD1="b", XFD2=5, XFD3=6))
    assert (table.names, table.head()) == (["a", "b"], [[1, 5], [2, 6]])


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_a_workbooks_numbers_ignore_the_decimal_mark(workbook, decimal):
    path = workbook([["a", "b", "c"], [1.125, "12,5", "0,5"], [3.625, 1.125, "1,5"]])
    table = read_table(path, ReadOptions(decimal=decimal))
    assert table.head() == [[1.125, 12.5, 0.5], [3.625, 1.125, 1.5]]


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize(
    ("start", "filling", "message"),
    [
        (b"", b"x", "line is over the limit"),
        (b"a,b\n" + b"1,2\n" * 40_000, b"x,", "line is over the limit"),
        (b'a,b\n1,2\n3,"\n', b"no end\n", "line 3 is never closed"),
        (b"", b"\n", "empty"),
    ],
    ids=["line", "later line", "quote", "blank lines"],
)
def test_endless_input_is_refused_in_little_memory(
    tmp_path, monkeypatch, suffix, start, filling, message
):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 18)
    monkeypatch.setattr("quickset.data.files.delimited.MAX_LINE_BYTES", 1 << 18)
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1 << 16)
    compress = COMPRESSORS[suffix]
    path = tmp_path / f"a.csv.{suffix}"
    path.write_bytes(compress(start + filling) + compress(filling * (1 << 16)) * 500)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=message), warnings.catch_warnings(action="ignore"):
            read_table(path, n_jobs=1)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_batches_of_long_texts_are_cut_short_and_lose_no_row(saved, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 1)
    monkeypatch.setattr(batching, "BATCH_BYTES", 20_000)
    cells = [*(f"{i}.50000000000000000000" for i in range(6000)), "$7"]
    path = saved("a,b", *(f"{cell},{'x' * 20}" for cell in cells))
    batches = list(read_batches(path, schema=Schema((Column("a"),))))
    assert max(map(len, batches)) < 1000
    assert [x for batch in batches for x in batch["a"].tolist()] == [*np.arange(6000) + 0.5, 7]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_that_memory_cannot_hold_is_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(batching, "BATCH_BYTES", 1000)
    monkeypatch.setattr(batching, "_machine_memory", lambda: 5000)
    getattr(pd.DataFrame({"a": range(9000)}), f"to_{suffix}")(path := tmp_path / f"a.{suffix}")
    with pytest.raises(DataError, match=r"does not fit in memory.*low_memory"):
        read_table(path)
    assert sum(map(len, read_batches(path))) == 9000


def test_a_file_split_below_its_header_is_one_table(saved, tmp_path):
    saved("Report", "a;b", "1;x", "2;y", name="part-1.csv")
    saved("3;z", name="part-2.csv")
    saved("b,a", "w,4", name="part-3.csv")
    assert read_table(tmp_path).head() == [[1, "x"], [2, "y"], [3, "z"], [4, "w"]]
