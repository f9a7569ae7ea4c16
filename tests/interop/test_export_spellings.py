"""What training learned of a column's text is applied by exports as by Python."""

import datetime as dt
import random
import subprocess
import unicodedata
import zlib
from dataclasses import replace

import numpy as np
import pytest
from export_runners import ALL, C, Java, Onnx, Refused, assert_same_scores, need, python_scores
from random_models import random_model

from quickset.data.frames.spelling import Spelling
from quickset.data.schema import Column, Schema
from quickset.data.schema.conversion import encode_value
from quickset.interop.exporters import export_model
from quickset.model.model import Roles
from quickset.model.prediction import raw_scores
from quickset.runtime.errors import DataError

MISSING = ("-999", "-200,0", "0.1", "unknown", "99999999")
NUMBER_COLUMNS = [
    Column("plain"),
    Column("point", spelling=Spelling(MISSING, ".", "kmpl")),
    Column("comma", spelling=Spelling(MISSING, ",", "m²")),
    Column("clock", spelling=Spelling(is_clock=True)),
    Column("id", origin=2**62, spelling=Spelling(MISSING, ",")),
    Column("flag", "boolean", spelling=Spelling(("0", "9"))),
]
FORMATS = [
    "", "%d/%m/%Y", "%m/%d/%y %H:%M", "%y.%m.%d", "%Y%m%d", "%d%m%y", "%b %Y", "%Y-%m", "%Y-%j",
    "%A, %d %B %Y %I:%M %p", "%a %d %b %y", "%Y%m%d%H%M%S.%f", "%Y/%d/%m", "%Y-%m-%d %Ih%M%p",
]  # fmt: skip
DATE_COLUMNS = [
    Column(f"date {i}", "datetime", spelling=Spelling(MISSING, date_format=each, first_year=1931))
    for i, each in enumerate(FORMATS)
]
LEVELS = ("01100", "true", "0", "410", "410.5", "1,50", "NA", "Zürich", " a b", "-999", "x-1")
RARE = np.array(sorted(zlib.crc32(each.encode()) for each in ("seldom", "sjælden", "7")), "<u4")
CATEGORY = Column(
    "code", "category", LEVELS, spelling=Spelling(MISSING, ","), rare_hashes=RARE.tobytes(),
    rare_mask=2**32 - 1, forgot_levels=True,
)  # fmt: skip
COLUMNS = [*NUMBER_COLUMNS, *DATE_COLUMNS, CATEGORY]
NUMBER_TEXTS = [
    "1,234.5", "1.234,5", "1 234 567", "1\u00a0234,5", "1'234.50", "12\u2019345", "1,234", "1.234",
    "$1,200.50", "1.200,50 €", "£-5", "-¥ 5", "(1.5)", "($ 2,5)", "1,5-", "\u22123,5e2", "12.5%",
    "23.4 kmpl", "23,4m²", "7kmpl", "-999", "-999.0", "-999,00 m²", "-200,0", "-200", ",1", "0.1",
    "unknown", "\u2003NA\u3000", "-inf", "True", "9", "0", "9:05", "12:30:15.25 AM", "1:02:03,5pm",
    "4.611.686.018.427.387.911", "(4611686018427387911)",
]  # fmt: skip
DATE_TEXTS = [
    "3/4/2024", "13/04/24", "04-13-2024", "5.5.29", "31. 12. 30", "2024/3/1", "1st March 2024",
    "01-Sept-31", "2JAN2020", "Mar 3rd, 2024", "29 feb 1900", "3/4/2024 9:05 PM", "unknown",
    "1 May 2024, 23:59:59.1234567 +05:30", "3/4/24T7:00 UTC", "13/4/2024:10:00:00 -0800",
    "2024-03-01T10:30Z", "20240301", "99999999", "2024111", "2023-366",
]  # fmt: skip
NUMBERS = [
    -999,
    -999.0,
    -200.0,
    0.1,
    float(np.float32(0.1)),
    9.0,
    0.0,
    1,
    20240301.0,
    99999999.0,
    2.5,
]


def model_of(columns):
    model = random_model(0, n_numbers=len(columns), n_categories=0, n_iterations=30)
    return replace(model, schema=Schema(tuple(columns)))


@pytest.fixture(scope="module", params=[Java, C])
def scorer(request, tmp_path_factory):
    return request.param(model_of(COLUMNS), tmp_path_factory.mktemp("scorer"))


def with_slips(texts, count):
    """The texts, and others that lack, repeat or borrow a character."""
    rng, slipped = random.Random(0), []
    for text in rng.choices(texts, k=count):
        at = rng.randrange(len(text))
        put = rng.choice(["", text[at], rng.choice(rng.choice(texts))])
        slipped.append(text[:at] + put + text[at + rng.randrange(2) :])
    return [*texts, *slipped]


def assert_read_alike(scorer, column, values):
    empty, n_read = dict.fromkeys(scorer.model.schema.names), 0
    for value in values:
        try:
            wanted = encode_value(column, value, None)
        except DataError:
            wanted = "refused"
        try:
            found = scorer.encode([empty | {column.name: value}])[0, COLUMNS.index(column)]
        except Refused:
            found = "refused"
        assert found == wanted or (found != found and wanted != wanted), repr(value)
        n_read += found != "refused"
    assert n_read > 5


@pytest.mark.parametrize("column", NUMBER_COLUMNS, ids=lambda column: column.name)
def test_numbers(scorer, column):
    assert_read_alike(scorer, column, with_slips(NUMBER_TEXTS, 200) + NUMBERS)


@pytest.mark.parametrize("column", DATE_COLUMNS, ids=FORMATS)
def test_dates(scorer, column):
    moments = [dt.datetime(2024, 3, 1, 0, 5, 7, 250_000), dt.datetime(1931, 12, 31, 12, 30)]
    own = [moment.strftime(column.spelling.date_format or "%c") for moment in moments]
    assert_read_alike(scorer, column, with_slips(DATE_TEXTS, 80) + with_slips(own, 40) + NUMBERS)


def test_known_readings(scorer):
    row = dict.fromkeys(scorer.model.schema.names)
    row |= {"point": "1,234.5 kmpl", "comma": "(1.234,5)", "clock": "1:30 PM", "flag": "9"}
    row |= {"date 1": "02/01/1970", "date 2": "02/01/70 0:01", "code": 1100}
    found = dict(zip(row, scorer.encode([row])[0], strict=True))
    assert {name: x for name, x in found.items() if x == x} == {
        "point": 1234.5, "comma": -1234.5, "clock": 48_600, "date 1": 86_400,
        "date 2": 31 * 86_400 + 60, "code": 0,
    }  # fmt: skip


CODES = [
    *LEVELS, 1100, "1100.0", True, 1, "1", "TRUE", False, 410.0, "410.00", 410.5, 1.5, "1.5", "?",
    "N/A", " null ", "unknown", -999.0, -200, unicodedata.normalize("NFD", "Zürich"), "a b", "new",
]  # fmt: skip
UNTIDY = ["\ta\u00a0b\u2003", "x\u22121", "\t410.0", "seldom", " sjælden", 7.0, "seldom2"]


@pytest.mark.parametrize("runner", ALL)
def test_levels_and_which_are_unseen(runner, tmp_path):
    shape = {"n_numbers": 0, "n_categories": 1, "n_encodings": 0, "n_iterations": 30}
    model = replace(random_model(0, n_levels=len(LEVELS) - 1, **shape), schema=Schema((CATEGORY,)))
    rows = [{"code": code} for code in CODES + UNTIDY * (runner is not Onnx)]
    scorer, wanted = runner(model, tmp_path), python_scores(model, rows)
    assert_same_scores(scorer.score(rows), wanted)
    assert sum(map(len, wanted.unseen)) == 1 + (runner is not Onnx)
    if runner is not Onnx:
        assert scorer.unseen_levels({"code": "new"}) == {"code": "new"}
        assert scorer.unseen_levels({"code": "seldom"}) == {}


@pytest.mark.parametrize("runner", ALL)
def test_sentinels_are_missing_in_every_format(runner, tmp_path):
    columns = [each for each in NUMBER_COLUMNS if each.spelling.missing]
    model = replace(model_of(columns), needs_offset=True, roles=Roles(offset="prior"))
    rows = [
        {"point": x, "comma": x, "id": -999, "flag": 9.0, "prior": 0.0}
        for x in (-999.0, -200.0, 0.1, float(np.float32(0.1)))
    ]
    empty = [dict.fromkeys(model.schema.names)] * len(rows)
    scorer = runner(model, tmp_path)
    assert_same_scores(scorer.score(rows), python_scores(model, empty, offset=0.0))
    if runner is Onnx:
        assert np.isnan(scorer.predict([rows[0] | {"prior": -999.0}])).all()
    else:
        with pytest.raises(Refused, match="prior"):
            scorer.predict([rows[0] | {"prior": -999.0}])


def test_onnx_finds_sentinels_in_a_matrix(tmp_path):
    columns = [Column(f"x{i}", spelling=Spelling(("-999", "7")[:i])) for i in range(3)]
    model = replace(model_of(columns), schema=Schema(tuple(columns), named=False))
    X = np.array([[-999.0] * 3, [7.0] * 3])
    meant = np.array([[-999, np.nan, np.nan], [7, 7, np.nan]])
    (found,) = Onnx(model, tmp_path).session.run(["prediction"], {"X": X})
    np.testing.assert_allclose(found, raw_scores(model, meant)[:, 0])


EVERY_PREFIX = r"""
#include <stdlib.h>
#include <string.h>
#include "scorer.h"
int main(int n_arguments, char **arguments) {
    double row[SCORER_N_COLUMNS];
    scorer_report report;
    for (int i = 1; i < n_arguments; i++) {
        for (size_t size = 1; size <= strlen(arguments[i]); size++) {
            char *text = memcpy(malloc(size), arguments[i], size);
            for (int column = 0; column < SCORER_N_COLUMNS; column++) {
                scorer_value value = {scorer_column_name(column, NULL), text, NULL, 0, size};
                scorer_status status = scorer_encode(&value, 1, row, &report);
                if (status != SCORER_ABSENT_COLUMN && status != SCORER_BAD_VALUE) return 1;
            }
            free(text);
        }
    }
    return 0;
}
"""


def test_c_stays_within_a_text_that_is_cut_short(tmp_path):
    need("cc")
    export_model(model_of(COLUMNS), "c", tmp_path / "scorer.c")
    (tmp_path / "main.c").write_text(EVERY_PREFIX)
    checks = ["-fsanitize=undefined,address", "-fno-sanitize-recover=all"]
    subprocess.run(["cc", *checks, "main.c", "scorer.c", "-lm"], cwd=tmp_path, check=True)
    own = [dt.datetime(2024, 3, 1).strftime(each) for each in FORMATS[1:]]
    texts = with_slips(
        [*NUMBER_TEXTS, *DATE_TEXTS, *own, *LEVELS, *UNTIDY[:3], "1:00:00." + "9" * 40], 300
    )
    result = subprocess.run([tmp_path / "a.out", *texts], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
