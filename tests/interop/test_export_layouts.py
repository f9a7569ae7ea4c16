"""Java's main reads any part of the training file as Python does, with no option repeated."""

import csv
import gzip
import io
import stat

import numpy as np
import pyarrow as pa
import pytest
from export_runners import Java

import quickset
from quickset.cli import main
from quickset.data.files.formulas import guarded

TOWNS = ["Zürich", "O'Hare", 'The "Hub"', "Ås, Sør", "two\nlines"]


def lines_of(quoted, separator, towns=TOWNS, end="\n"):
    """A header, then rows."""
    rows = [["id", "size", "town", "y"]]
    rows += [
        [f"r{i}", f"{i % 7}.5", towns[i % len(towns)], str(i % 7 * 3 + i % 5)] for i in range(90)
    ]
    return [separator.join([*row[:2], quoted(row[2]), row[3]]) + end for row in rows]


def doubled(text):
    return '"' + text.replace('"', '""') + '"'


def escaped(quote):
    return lambda text: quote + text.replace(quote, "\\" + quote) + quote


# By name: titles, the header and rows, the encoding, and what training is told.
FILES = {
    "titles": (
        ['Sales "2024\r\n', "\r\n"],
        lines_of(doubled, ";", end="\r\n"),
        "cp1252",
        {"encoding": "cp1252"},
    ),
    "many titles": (["size,town\n"] * 40, lines_of(doubled, ","), "utf-8-sig", {"skip_rows": 40}),
    "utf-16": ([], lines_of(doubled, "\t"), "utf-16", {}),
    "japanese": ([], lines_of(str, "|", ["東京", "①表", "能"]), "cp932", {"encoding": "cp932"}),
    "aligned": ([], lines_of(doubled, "  \t ", TOWNS[:4]), "utf-8", {"separator": "space"}),
    "escapes": ([], lines_of(escaped('"'), ", "), "utf-8", {}),
    "apostrophes": (
        [],
        lines_of(escaped("'"), ",", TOWNS[:4], "\r"),
        "latin-1",
        {"encoding": "latin-1"},
    ),
    "no quotes": ([], lines_of(str, "\t", ['"A', "B", 'C"']), "utf-8", {"quote": "none"}),
}


def trained(folder, content, response, **options):
    (folder / "train.csv").write_bytes(content)
    run = quickset.train(
        folder / "train.csv", response, n_estimators=5, min_samples_leaf=2, **options
    )
    run.model.save(folder / "model.qs")
    return Java(run.model_, folder)


def scores_of(java, content, name="rows.csv"):
    """Those of Java, once they are seen to be Python's."""
    rows, scores = java.folder / name, java.folder / "scores.csv"
    rows.write_bytes(content)
    result = java.main(rows)
    assert (result.returncode, b"unseen" in result.stderr) == (0, False), result.stderr
    assert main(["predict", str(java.folder / "model.qs"), str(rows), "-o", str(scores)]) == 0
    found = np.loadtxt(io.BytesIO(result.stdout), skiprows=1, ndmin=1)
    np.testing.assert_allclose(found, np.loadtxt(scores, skiprows=1, ndmin=1), rtol=1e-12)
    return found.tolist()


@pytest.mark.parametrize("case", FILES)
def test_the_whole_file_its_slices_and_a_plain_copy(case, tmp_path):
    titles, lines, encoding, told = FILES[case]
    whole = "".join(titles + lines).encode(encoding)
    java = trained(tmp_path, whole, "y", ignored_columns="id", **told)
    scores = scores_of(java, whole)
    assert len(scores) == 90 and len(set(scores)) > 5
    assert scores_of(java, "".join(lines[:1] + lines[31:41]).encode(encoding)) == scores[30:40]
    assert scores_of(java, "".join(lines[31:41]).encode(encoding)) == scores[30:40]
    town = java.model.schema.columns[1].levels[-1]
    assert (
        len(scores_of(java, f"town,size\n{town},1.5\n".replace("Ås, Sør", "Zürich").encode())) == 1
    )


def test_rows_above_a_repeated_header_are_no_titles(tmp_path):
    lines = lines_of(doubled, ",")
    java = trained(tmp_path, "".join(lines).encode(), "y", ignored_columns="id")
    joined, plain = (
        java.main("-", input="".join(each).encode(), check=True)
        for each in (lines[5:9] + lines[:3], lines[5:9] + lines[1:3])
    )
    assert joined.stdout == plain.stdout and plain.stdout.count(b"\n") == 7
    assert b"repeat the header" in joined.stderr


def test_a_file_without_a_header(tmp_path):
    lines = lines_of(doubled, ";")[1:]
    java = trained(tmp_path, "".join(lines).encode(), "x3", ignored_columns="x0")
    scores = scores_of(java, gzip.compress("".join(lines).encode()), "rows.csv.gz")
    assert scores_of(java, lines[2].encode()) == scores[2:3]
    assert scores_of(java, "0.5;Zürich\n".encode()) == scores[:1]


@pytest.fixture(scope="module")
def with_row_names(tmp_path_factory):
    """As R writes a table."""
    lines = [
        '"size","town","y"\n',
        *(f'"{line[1:].replace(",", chr(34) + ",", 1)}' for line in lines_of(doubled, ",")[1:]),
    ]
    return trained(tmp_path_factory.mktemp("r"), "".join(lines).encode(), "y"), lines


def test_row_names_repeated_headers_and_empty_rows(with_row_names):
    java, lines = with_row_names
    scores = scores_of(java, "".join(lines).encode())
    assert scores_of(java, "".join(lines[5:9]).encode()) == scores[4:8]
    joined = "size,town\n6.5,O'Hare\n\n,\n\ufeffsize,town\n6.5,O'Hare\n\n"
    first, empty, last = scores_of(java, joined.encode())
    assert first == last == scores[6] != empty


def test_a_header_of_other_names_is_not_scored_as_a_row(with_row_names):
    result = with_row_names[0].main("-", input="area,city\n0.5,Zürich\n".encode())
    assert result.returncode == 1
    assert b"no column 'size'" in result.stderr


def test_kept_cells_are_guarded_as_in_python_and_the_scores_stay_private(with_row_names):
    java, text = with_row_names[0], io.StringIO()
    ids = [
        "+",
        "-",
        "+47 (22) 555-0100 x12",
        "-1e5",
        "=1+1",
        "-x",
        " @a",
        "\tb",
        "a;=b",
        "a;-5",
        "c\n+d",
    ]
    csv.writer(text).writerows([["id", "size", "town"], *([each, 1, ""] for each in ids)])
    scores = java.folder / "private.csv"
    scores.touch(0o600)
    java.main("-", scores, "--keep", "id", input=text.getvalue().encode(), check=True)
    with scores.open(newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == guarded(pa.array(ids))[0].to_pylist()
    assert stat.S_IMODE(scores.stat().st_mode) == 0o600
