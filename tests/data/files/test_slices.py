"""A model remembers its training file's layout, so any slice of that file scores untold."""

from dataclasses import dataclass, field

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quickset
from quickset.model.file import load_model
from quickset.runtime.errors import DataError
from quickset.workflow.references import source_of
from quickset.workflow.scoring.api import Scoring

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TOWNS = ["Zürich", "Bern, Ost", "São Paulo"]
FRAME = pd.DataFrame(
    {
        "town": [TOWNS[i % 3] for i in range(60)],
        "area": [i * 7 % 23 + 0.25 for i in range(60)],
        "rent": [i % 3 * 50 + i * 7 % 23 + 0.5 for i in range(60)],
    }
)


@dataclass
class Saved:
    row: str
    header: str | None
    titles: tuple[str, ...] = ()
    options: dict = field(default_factory=dict)
    decimal: str = "."

    def lines(self):
        return [
            self.row.format(town, *(str(x).replace(".", self.decimal) for x in numbers), i=i)
            for i, (town, *numbers) in enumerate(FRAME.itertuples(index=False))
        ]


LAYOUTS = {
    "plain": Saved('"{}",{},{}', "town,area,rent"),
    "german": Saved(
        "{};{};{}", "town;area;rent", ("Mieten, März;;", ""), {"encoding": "cp1252"}, ","
    ),
    "colons": Saved("{}:{}:{}", "town:area:rent", (), {"separator": ":"}),
    "full titles": Saved("{}|{}|{}", "town|area|rent", ("a|b|c", "1|2|3"), {"skip_rows": 2}),
    "headerless": Saved("{}\t{}\t{}", None, ("Rents",)),
    "header skipped": Saved("{};{};{}", None, ("1;2;3",), {"skip_rows": 1, "header": False}),
    "single quotes": Saved("'{}',{},{}", None),
    "aligned": Saved('"{}"   {}  {}', "town area  rent"),
    "row names": Saved('"{i}" "{}" {} {}', '"town" "area" "rent"'),
    "pandas": Saved('{i},"{}",{},{}', ",town,area,rent"),
    "utf-16": Saved("{}\t{}\t{}", "town\tarea\trent", (), {"encoding": "utf-16"}),
}


def trained(path, response, **options):
    run = quickset.train(path, response, n_estimators=20, min_samples_leaf=2, n_jobs=1, **options)
    run.model.save(saved := path.with_name("model.qs"))
    return load_model(saved), run.model


def scores(model, path):
    batches = Scoring(model).batches(source_of(path, {}))
    return np.concatenate([batch["prediction"] for batch in batches])


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_slice_scores_and_so_does_a_clean_file(tmp_path, name):
    layout, path = LAYOUTS[name], tmp_path / "rows.csv"
    header, lines = [layout.header] if layout.header else [], layout.lines()

    def save(*rows):
        path.write_text("\n".join(rows) + "\n", layout.options.get("encoding", "utf-8"))
        return path

    frame = FRAME if header else FRAME.set_axis(["x0", "x1", "x2"], axis=1)
    whole = save(*layout.titles, *header, *lines)
    model, estimator = trained(whole, frame.columns[-1], **layout.options)
    assert model.schema.names == list(frame.columns[:2])
    expected = estimator.predict(frame.iloc[:, :2])
    assert len(set(expected)) > 10
    for top in ([*layout.titles, *header], header, []):
        for rows in (slice(0, 60), slice(30, 33), slice(3, 4), slice(4, 5)):
            assert_array_equal(scores(model, save(*top, *lines[rows])), expected[rows])
    for n_rows in (1, 60):
        frame.iloc[:n_rows, :2].to_csv(path, index=False, header=bool(header))
        assert_array_equal(scores(model, path), expected[:n_rows])


def test_another_header_is_not_read_as_a_row(tmp_path):
    FRAME.to_csv(path := tmp_path / "rows.csv", index=False)
    model, _ = trained(path, "rent")
    FRAME.set_axis(["a", "b", "c"], axis=1).to_csv(path, index=False)
    with pytest.raises(DataError, match="no columns 'town', 'area'"):
        scores(model, path)


def test_a_slice_of_joined_exports_loses_no_row(tmp_path):
    FRAME.to_csv(path := tmp_path / "rows.csv", index=False)
    model, estimator = trained(path, "rent")
    path.write_text(
        FRAME[:3].to_csv(index=False, header=False) + FRAME[3:5].to_csv(index=False), "utf-8"
    )
    with pytest.warns(UserWarning, match="repeat the header"):
        assert_array_equal(scores(model, path), estimator.predict(FRAME[:5]))


def test_decimal_commas_do_not_pass_for_the_training_files_separator(tmp_path):
    FRAME[["area", "rent"]].to_csv(path := tmp_path / "rows.csv", index=False)
    model, estimator = trained(path, "rent")
    path.write_text("area;rent\n1,25;7\n12,75;8\n")
    assert_array_equal(scores(model, path), estimator.predict({"area": [1.25, 12.75]}))


def test_the_first_letter_beyond_ascii_shows_the_encoding(tmp_path):
    FRAME.to_csv(path := tmp_path / "rows.csv", index=False, encoding="cp1252")
    model, estimator = trained(path, "rent", encoding="cp1252")
    late = FRAME.iloc[[1] * 9000 + [0]]
    for encoding in ("cp1252", "utf-8"):
        late.to_csv(path, index=False, encoding=encoding)
        assert_array_equal(scores(model, path), estimator.predict(late))


def test_the_sheet_is_remembered(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Flats")
    for row in [["Rents"], [], list(FRAME), *FRAME.itertuples(index=False)]:
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    model, estimator = trained(path, "rent", sheet="Flats")
    assert_array_equal(scores(model, path), estimator.predict(FRAME))
    FRAME[:1].to_excel(path, index=False)
    assert_array_equal(scores(model, path), estimator.predict(FRAME[:1]))
