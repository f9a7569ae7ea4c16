"""Files that are no table, or hold no rows, are refused for that on every route."""

import gzip
import io

import pandas as pd
import pytest

import quickset
from quickset.cli import main
from quickset.data.files import ReadOptions, read_table
from quickset.data.files.paths import portable_name
from quickset.runtime.errors import DataError

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))
SVG = b'<svg xmlns="http://www.w3.org/2000/svg">\n<path d="M0,0"/>\n<path d="M1,1"/>\n</svg>'
ROWS = pd.DataFrame({"a": range(40), "y": [0.5, 1.5] * 20})


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", [None, "latin-1"])
@pytest.mark.parametrize(
    ("content", "what"),
    [
        (PNG, "a picture"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "a picture"),
        (b"BM\x3a\0\0\0\0\0\0\0\x36\0", "a picture"),
        (SVG, "a picture"),
        (b'<?xml version="1.0"?>\n<!-- drawn -->\n' + SVG, "a picture"),
        (b"%PDF-1.7\n1 0 obj\n", "a PDF"),
        (b"<!DOCTYPE html>\n<html><body>Sign in</body></html>", "a web page"),
        (b'<?xml version="1.0"?>\n<rows><row a="1"/></rows>', "XML"),
        (b'[\n {"a": 1, "b": 2},\n {"a": 3, "b": 4}\n]', "JSON"),
        (written(ROWS.to_excel), r"a zip archive.*\.xlsx"),
        (written(ROWS.to_parquet), r"Parquet.*\.parquet"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), r"compressed.*\.gz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_called_what_it_is_whatever_its_name(tmp_path, content, what, encoding):
    (path := tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(DataError, match=rf"rows\.csv: it is {what}"):
        read_table(path, ReadOptions(encoding=encoding))


@pytest.mark.parametrize(
    "first", ["BMI", "PK", "<5 years", "GIF", "{id}", "RIFF", "PAR1", "<tables>"]
)
def test_a_column_that_starts_like_another_format_is_a_column(tmp_path, first):
    (path := tmp_path / "rows.csv").write_text(f"{first},b\n1,2\n3,4\n")
    assert read_table(path).names == [first, "b"]


@pytest.mark.parametrize(("content", "what"), [(SVG, "a picture"), (b"a,y\n", "but no rows")])
def test_every_route_names_the_file_and_the_fault(tmp_path, capsys, content, what):
    (path := tmp_path / "Ventes été.csv").write_bytes(content)
    run, workspace = quickset.train(ROWS, "y", n_estimators=2), quickset.Workspace(tmp_path / "w")
    for use in (
        lambda: quickset.train(path, "y"),
        lambda: quickset.train(ROWS, "y", validation=path),
        lambda: quickset.evaluate(run.model, path),
        lambda: quickset.compare([run, run], path),
        lambda: quickset.drift(run, path),
        lambda: workspace.add_data("rows", path),
    ):
        with pytest.raises(DataError, match=rf"Ventes été\.csv.*{what}"):
            use()
    assert workspace.names("data") == []
    run.save(model := tmp_path / "model.qs")
    status = main(["predict", str(model), str(path), "-o", str(scores := tmp_path / "scores.csv")])
    assert what in " ".join(capsys.readouterr().err.split())
    assert (status == 0) == scores.exists() == (what == "but no rows")


def test_a_stored_copy_keeps_its_name_in_later_errors(tmp_path):
    (path := tmp_path / "Продажи.csv").write_text("sex,y\nmale,1\nfemale,2\n")
    workspace = quickset.Workspace(tmp_path / "w")
    workspace.add_data("rows", path, types={"sex": "boolean"})
    with pytest.raises(DataError, match=r"'sex' is set to boolean, .* of Продажи\.csv has 'male'"):
        quickset.train("rows", "y", workspace=workspace)


@pytest.mark.parametrize(
    ("name", "portable"),
    [
        ("Q1: <new>?.CSV.gz", "Q1_ _new__.CSV.gz"),
        ("nul.csv", "_nul.csv"),
        ("..", "data"),
        ("é" * 200 + ".csv.gz", "é" * 60 + ".csv.gz"),
    ],
    ids=["signs", "device", "dots", "long"],
)
def test_a_copy_has_a_name_that_every_system_allows(name, portable):
    assert portable_name(name) == portable
