import pandas as pd
import pytest

from quickset.data.files import parquet, read_batches, read_table, write_batches
from quickset.data.schema.encoding import learn_schema

FRAME = pd.DataFrame({"a": [1.5, 2.5, 3.5]})


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (pd.Index([7, 3, 9]), ["__index_level_0__"]),
        (pd.Index(["p", "q", "r"], name="id"), ["id"]),
        (pd.RangeIndex(10, 16, 2, name="id"), ["id"]),
        (pd.MultiIndex.from_arrays([[1, 1, 2], [4, 5, 7]], names=["u", "v"]), ["u", "v"]),
    ],
)
def test_a_stored_index_can_be_kept_but_is_no_predictor(tmp_path, index, names):
    FRAME.set_axis(index).to_parquet(path := tmp_path / "a.parquet")
    write_batches(copy := tmp_path / "b.parquet", read_batches(path, batch_rows=2))
    for table in (read_table(path), read_table(copy)):
        assert table.index_names == names
        assert table.original(names[0]).to_pylist() == list(index.get_level_values(0))
        assert learn_schema(table)[0].names == ["a"]


def test_an_index_that_only_some_files_store(tmp_path):
    FRAME.to_parquet(tmp_path / "1.parquet")
    FRAME.set_axis([7, 3, 9]).to_parquet(tmp_path / "2.parquet")
    table = read_table(tmp_path)
    assert (len(table), learn_schema(table)[0].names) == (6, ["a"])


def test_names_in_another_case_and_wider_types(tmp_path):
    pd.DataFrame({"a": [1], "b": ["x"]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"B": ["y"], "A": [2.5]}).to_parquet(tmp_path / "2.parquet")
    assert read_table(tmp_path).head() == [[1, "x"], [2.5, "y"]]


def test_a_copy_of_a_text_file_keeps_its_layout_and_row_names(tmp_path):
    FRAME.to_csv(path := tmp_path / "a.csv", sep=";")
    write_batches(copy := tmp_path / "a.parquet", read_batches(path))
    table = read_table(copy)
    assert (table.layout, table.index_names) == (read_table(path).layout, ["x0"])
    assert pd.read_parquet(copy).shape == (3, 2)


def test_batches_of_repeated_long_texts_are_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 100_000)
    monkeypatch.setattr("quickset.data.files.batching.BATCH_BYTES", 100_000)
    pd.DataFrame({"text": ["x" * 1000] * 2000}).to_parquet(path := tmp_path / "a.parquet")
    lengths = list(map(len, read_batches(path)))
    assert sum(lengths) == 2000 and max(lengths) <= 200
