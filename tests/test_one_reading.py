"""One table, however it is spelt, gives one model, and one prediction by every route."""

import csv
import datetime as dt
import io
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import polars as pl
import pytest
from export_runners import C, Java, Onnx
from serving import serving

import quickset
from quickset.cli import main

N_ROWS, SENTINEL, SLICE = 240, -999, slice(100, 130)
SEEDS = range(2)
TOWNS = ["Zürich", "São Paulo", "Washington, D.C.", 'The "Hub"', "a;b", "L'Aquila", "=1+1", "Åre"]
PARAMS = {"n_estimators": 25, "max_depth": 4, "min_samples_leaf": 3, "missing": [str(SENTINEL)]}


def awkward_table(seed):
    """Rows of Python's own values, in which every column bears on `y`."""
    rng = random.Random(seed)
    draws = {
        "price": lambda: round(rng.uniform(-300, 9000), 2),
        "sensor": lambda: rng.choice([SENTINEL, rng.randrange(50), rng.randrange(50)]),
        "mileage": lambda: round(rng.uniform(5, 30), 1),
        "sold on": lambda: dt.date(1995, 1, 1) + dt.timedelta(rng.randrange(9000)),
        "opens": lambda: dt.time(rng.randrange(24), rng.randrange(60)),
        "town": lambda: rng.choice(TOWNS),
        "zip": lambda: rng.choice(["01100", "00420", "75001", "90210"]),
        "is new": lambda: rng.random() < 0.5,
    }
    names = rng.sample(list(draws), len(draws))
    rows = [
        {name: draws[name]() if rng.random() > 0.08 else None for name in names}
        for _ in range(N_ROWS)
    ]
    y = np.zeros(N_ROWS)
    for name in names:
        y += np.sin(pd.Series([row[name] for row in rows]).rank(pct=True).fillna(2) * 4)
    return rows, np.where(y > np.median(y), "yes", "no")


def grouped(x, marks):
    return f"{x:,.2f}".translate(str.maketrans(",.", marks))


@dataclass(frozen=True)
class Style:
    """How some program saves a table."""

    separator: str = ","
    encoding: str = "utf-8"
    line_end: str = "\n"
    titles: tuple[str, ...] = ()
    gap: str = ""
    cells: dict[str, Callable] = field(default_factory=dict)

    def spelt(self, row):
        return {
            name: self.gap if x is None else self.cells.get(name, str)(x) for name, x in row.items()
        }

    def lines(self, records):
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator, lineterminator=self.line_end).writerows(records)
        return text.getvalue()


STYLES = {
    "plain": Style(),
    "german": Style(";", "cp1252", "\r\n", ("Verkäufe", ""), cells={
        "price": lambda x: grouped(x, ".,") + " €",
        "sensor": lambda x: f"{x},0",
        "mileage": lambda x: f"{x} km".replace(".", ","),
        "sold on": lambda day: f"{day:%d.%m.%Y}",
        "opens": lambda time: f"{time:%H:%M}",
        "is new": lambda truth: str(truth).upper(),
    }),
    "american": Style("\t", "utf-16", "\r\n", gap="N/A", cells={
        "price": lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})",
        "sensor": lambda x: f"{x}.00",
        "mileage": lambda x: f"{x}mpg",
        "sold on": lambda day: f"{day.month}/{day.day}/{day:%y}",
        "opens": lambda time: f"{time:%I:%M %p}",
    }),
    "archive": Style("|", "utf-8-sig", gap="?", cells={
        "price": lambda x: grouped(x, "\u00a0.").replace("-", "\u2212"),
        "sold on": lambda day: f"{day.day} {day:%b %Y}",
        "town": lambda town: f" {town} ",
        "is new": lambda truth: str(truth).lower(),
    }),
}  # fmt: skip


@pytest.fixture(scope="module", params=SEEDS)
def table(request):
    """The rows and their targets, and the model of the frame that holds them with their types."""
    rows, y = awkward_table(request.param)
    frame = pd.DataFrame(rows).astype({"sold on": "datetime64[s]", "zip": "category"})
    frame["sensor"] = frame["sensor"].replace(SENTINEL, np.nan)
    model = quickset.train(frame.assign(y=y), "y", **PARAMS | {"missing": []}).model
    assert len(np.unique(model.model_.forest.feature)) == 1 + frame.shape[1]  # and the leaves' mark
    return rows, y, model, model.predict_proba(frame)[SLICE, 1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("workspace")) as server:
        yield server


def assert_same_model(found, wanted):
    for one, other in zip(found.schema.columns, wanted.schema.columns, strict=True):
        assert (one.name, one.kind, one.levels) == (other.name, other.kind, other.levels)
    np.testing.assert_equal(found.forest.arrays(), wanted.forest.arrays())


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_one_model_and_one_prediction(table, style, server, tmp_path):
    rows, y, reference, wanted = table
    cells = [style.spelt(row) for row in rows]
    records = [[*row.values(), label] for row, label in zip(cells, y, strict=True)]
    top = "".join(title + style.line_end for title in style.titles) + style.lines([[*rows[0], "y"]])
    whole, part, scores = (tmp_path / name for name in ("whole.csv", "part.csv", "scores.csv"))
    whole.write_bytes((top + style.lines(records)).encode(style.encoding))
    part.write_bytes(style.lines(records[SLICE]).encode(style.encoding))

    told = {"encoding": "cp1252"} if style.encoding == "cp1252" else {}
    stored = {"workspace": server.workspace, "destination": tmp_path.name}
    model = quickset.train(whole, "y", **PARAMS, **told, **stored).model
    assert_same_model(model.model_, reference.model_)

    text = style.lines([[*rows[0], "y"], *records])
    by_pandas = pd.read_csv(io.StringIO(text), sep=style.separator, dtype={"zip": str})
    by_polars = pl.read_csv(text.encode(), separator=style.separator, schema_overrides={"zip": str})
    for frame in (by_pandas, by_polars):
        assert_same_model(quickset.train(frame, "y", **PARAMS).model_, reference.model_)

    model.save(tmp_path / "model.qs")
    assert main(["predict", str(tmp_path / "model.qs"), str(part), "--output", str(scores)]) == 0
    java, c, onnx = (export(model.model_, tmp_path) for export in (Java, C, Onnx))
    answer = server.post(f"/api/models/{tmp_path.name}/predict", json={"rows": cells[SLICE]})
    assert answer.status_code == 200, answer.text
    # What a program holds once it has parsed the text, with zip codes taken for integers.
    parsed = [
        row | {"zip": row["zip"] and int(row["zip"]), "opens": seconds_of(row["opens"])}
        for row in rows[SLICE]
    ]
    untyped = pd.read_csv(io.StringIO(text), sep=style.separator)
    with warnings.catch_warnings(action="error"):  # no level is unseen
        found = {
            "pandas": model.predict_proba(untyped[SLICE])[:, 1],
            "Polars": model.predict_proba(by_polars[SLICE])[:, 1],
            "texts": [model.predict_proba(row)[0, 1] for row in cells[SLICE]],
            "values": [model.predict_proba(row)[0, 1] for row in rows[SLICE]],
            "CLI": pd.read_csv(scores)["p_yes"],
            "JSON": answer.json()["columns"]["p_yes"],
            "Java's main": pd.read_csv(io.BytesIO(java.main(part, check=True).stdout))["p_yes"],
            "Java": java.predict(cells[SLICE])[:, 1],
            "Java's values": java.predict(parsed)[:, 1],
            "C": c.predict(cells[SLICE])[:, 1],
            "ONNX": onnx.predict(parsed)[:, 1],
        }
    for route, probabilities in found.items():
        np.testing.assert_allclose(probabilities, wanted, rtol=1e-11, err_msg=route)


def seconds_of(time):
    return time and time.hour * 3600 + time.minute * 60
