"""Raw values, names and levels are read as Python reads them, and stay data."""

import datetime as dt
import locale
import re
import subprocess
from dataclasses import replace
from decimal import Decimal
from importlib.resources import files

import numpy as np
import pytest
from export_runners import (
    ALL,
    SOURCES,
    C,
    Java,
    Onnx,
    Refused,
    Typed,
    assert_same_scores,
    need,
    python_scores,
    raw_rows,
)
from random_models import random_model, random_rows

from quickset.data.frames.values import MISSING_TOKENS, level_text
from quickset.data.schema import Column, Schema
from quickset.data.schema.conversion import encode_value
from quickset.interop.exporters import class_name_for, export_model
from quickset.interop.exporters.java import JAVA_TYPES, java_source
from quickset.model.derived import Lookup
from quickset.runtime.errors import DataError, ModelError

RNG = np.random.default_rng(0)
DOUBLES = (RNG.normal(size=60) * 10.0 ** RNG.integers(-30, 30, 60)).tolist()
NUMBERS = [
    *DOUBLES, *map(repr, DOUBLES), 0, -0.0, 1, 1.0, 2, 2.0, 2.5, 0.1, 1e-5, 1e22, 2e23, 1e-320,
    np.inf, -np.inf, np.nan, 2**53 + 1, 2**62 + 12345, -(2**63), 2**64 - 1, True, False,
]  # fmt: skip
TEXTS = [
    *MISSING_TOKENS, " NA ", "na", "2", "2.0", "2.00", "2.", "02.0", "-0.0", "-2.0", "+2.0", "2.50",
    "007", " 2 ", ".5", "-.5e+1", "1E3", "1e", "e3", ".", "-", "1e999", "1e-999",
    "1,5", "1_0", "0x10", "1d", "1f", "1.2.3", "inf", "-INFINITY", "+Inf", "infinit", "true",
    "True", "  ", " 2.0 ", "True ", "\t2",
    "TRUE", "tRUE", "False", "yes", "4611686018427400249", "-4611686018427400249", "9" * 30,
    "18446744073709551615", "0." + "0" * 900 + "1e901", "9007199254740993." + "0" * 900 + "1",
    "1" + "0" * 900 + "e-900", "0e999999999999999",
]  # fmt: skip
DATES = [
    "2024-03-01", "20240301", " 2024-03-01 ", "2024-03-01T10", "2024-03-01 10:30",
    "20240301T103015", "2024-03-01T10:30:15.5",
    "2024-03-01T10:30:15,25", "2024-03-01T10:30:15.123456789",
    "2024-03-01T10:30:15.123456789123Z", "2024-03-01T10:30+02:00", "2024-03-01T10:30:15-0530",
    "2024-03-01 10:30:15 +01", "1969-12-31T23:59:59.75", "0001-01-01", "9999-12-31T23:59:59",
    "2000-02-29", "1900-02-29", "2023-02-29", "2024-04-31", "2024-13-01", "2024-0301", "2024-3-1",
    "2024-03-01T25:00", "2024-03-01T10:61", "2024-03-01T10:30x", "2024-03-01T", "01/03/2024",
]  # fmt: skip
OBJECTS = [
    np.float32(0.1), np.float32(2), Decimal("2.50"), Decimal("2.00"), Decimal("1E+3"),
    Decimal("4611686018427400249.0"), dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 10),
    dt.datetime(2024, 3, 1, 10, 30, 15, 500_000), np.datetime64("2024-03-01T10:30:15.000000001"),
]  # fmt: skip
VALUES = [None, *NUMBERS, *TEXTS, *DATES]
LEVELS = tuple(dict.fromkeys(filter(None, map(level_text, [*VALUES, *OBJECTS]))))
COLUMNS = (
    Column("number"),
    Column("id", origin=2**62 + 12000),
    Column("negative id", origin=-(2**62) - 12000),
    Column("unsigned id", origin=2**64 - 5000),
    Column("flag", "boolean"),
    Column("when", "datetime"),
    Column("recently", "datetime", origin=1_709_000_000),
    Column("every level", "category", LEVELS),
    Column("some levels", "category", LEVELS[::2], codes_unseen=True),
    Column("blank", "category"),
)
EMPTY_ROW = {column.name: None for column in COLUMNS}


def model_of(columns):
    model = random_model(0, n_numbers=7, n_categories=0, n_iterations=40)
    return replace(model, schema=Schema(tuple(columns)))


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    return Java(model_of(COLUMNS), tmp_path_factory.mktemp("java"))


@pytest.fixture(scope="module")
def c(tmp_path_factory):
    return C(model_of(COLUMNS), tmp_path_factory.mktemp("c"), optimisation="-O2")


def assert_read_alike(scorer, column, values):
    for value in values:
        row = EMPTY_ROW | {column.name: value}
        try:
            wanted = encode_value(column, value, None)
        except DataError:
            with pytest.raises(Refused, match=column.name):
                scorer.encode([row])
        else:
            found = scorer.encode([row])[0, COLUMNS.index(column)]
            np.testing.assert_equal(found + 0.0, wanted + 0.0, err_msg=repr(value))


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: column.name)
def test_values_are_read_as_in_python(java, c, column):
    assert_read_alike(java, column, VALUES + OBJECTS)
    assert_read_alike(c, column, VALUES)


def test_c_ignores_a_locale_with_decimal_commas(c, tmp_path, monkeypatch):
    need("localedef")
    (tmp_path / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3;3\nEND LC_NUMERIC\n'
    )
    names = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    (tmp_path / "characters").write_text(f"<code_set_name> ASCII\nCHARMAP\n{names}END CHARMAP\n")
    command = ["localedef", "-c", "-i", "./source", "-f", "./characters", "./commas"]
    subprocess.run(command, cwd=tmp_path, capture_output=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "commas")
    try:
        assert locale.localeconv()["decimal_point"] == ","
        for column in (COLUMNS[0], COLUMNS[7]):
            assert_read_alike(c, column, VALUES)
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (Typed("LocalDate", "2024-03-01"), dt.date(2024, 3, 1)),
        (Typed("SqlDate", "2024-03-01"), dt.date(2024, 3, 1)),
        (Typed("LocalDateTime", "2024-03-01T10:00"), dt.datetime(2024, 3, 1, 10)),
        (Typed("OffsetDateTime", "2024-03-01T12:00+02:00"), dt.datetime(2024, 3, 1, 10)),
        (
            Typed("ZonedDateTime", "2024-03-01T11:00+01:00[Europe/Oslo]"),
            dt.datetime(2024, 3, 1, 10),
        ),
        (Typed("Calendar", "2024-03-01T11:00+01:00[Europe/Oslo]"), dt.datetime(2024, 3, 1, 10)),
        (Typed("Date", "2024-03-01T10:30:15.5Z"), OBJECTS[-2]),
        (Typed("Timestamp", "2024-03-01T10:30:15.000000001Z"), OBJECTS[-1]),
        (Typed("Duration", "PT2.5S"), dt.timedelta(seconds=2.5)),
        (Typed("LocalTime", "00:00:02"), dt.time(0, 0, 2)),
    ],
)
def test_java_time_objects(java, given, meant):
    for index in (6 if isinstance(meant, dt.date | np.datetime64) else 0, 7):
        found = java.encode([EMPTY_ROW | {COLUMNS[index].name: given}])[0, index]
        assert found == encode_value(COLUMNS[index], meant, None)


def test_absent_and_repeated_columns_are_named(java, c):
    short = {name: None for name in EMPTY_ROW if name != "flag"}
    for scorer in (java, c):
        with pytest.raises(Refused, match="flag"):
            scorer.predict([short | {"flog": 1}])
        assert np.isfinite(scorer.predict([EMPTY_ROW | {"extra": "ignored"}])).all()
    with pytest.raises(Refused, match=r"REPEATED_COLUMN.*flag"):
        c.predict([[*EMPTY_ROW.items(), ("flag", "1")]])
    assert java.encode([short | {" FLAG": True}])[0, 4] == 1
    with pytest.raises(Refused, match="More than one column is called 'flag'"):
        java.encode([short | {"FLAG": True, "Flag": False}])
    with pytest.raises(Refused, match="has 3 columns"):
        java.call("predict", np.zeros(3))


@pytest.mark.parametrize("runner", ALL)
def test_big_integers_dates_and_respelt_levels_reach_the_same_leaves(runner, tmp_path):
    columns = (*COLUMNS[:5], replace(COLUMNS[5], origin=-1), COLUMNS[6])
    columns += (Column("code", "category", ("2", "true", "2.5", "a b", " a b")), COLUMNS[-1])
    codes = ("2.0", "True", 2.5, "3", " 2.0 ", "a b  ", " a b", "a  b", "  ", "\t2")
    codes = codes[:-1] if runner is Onnx else codes  # ONNX can strip spaces, but no other blanks
    rng = np.random.default_rng(1)
    model = replace(model_of(columns), derived=(Lookup.of_levels(7, np.linspace(-1, 1, 6)),))
    model.forest.feature[model.forest.feature == 4] = len(columns)
    model.forest.feature[np.flatnonzero(model.forest.feature == 0)[::2]] = 4
    rows = []
    for i in range(150):
        row = {column.name: column.origin + int(rng.integers(-3, 4)) for column in columns[:4]}
        for column in columns[5:7]:
            nanoseconds = column.origin * 10**9 + int(rng.integers(-20, 20)) * 10**8 + i % 3 - 1
            row[column.name] = np.datetime64(nanoseconds, "ns")
        row |= {"flag": i % 3 == 0, "code": codes[i % len(codes)], "blank": "any"}
        rows.append({name: None if rng.random() < 0.1 else value for name, value in row.items()})
    scorer = runner(model, tmp_path)
    for each in (rows, [rows[0] | {"code": " "}]):
        assert_same_scores(scorer.score(each), python_scores(model, each))


HOSTILE = [
    'say "hi"', "two\nlines\r", "*/ int x; /*", "// gone", "\\u000a", "\\u002a\\u002f", "back\\",
    "??/", "??)", "nul\0byte", "nul\0other", "class", "int", "%s%n", "{{ 7 * 7 }}", "$x `y`",
    "عمر", "é", "e\u0301", "😀", "\u2028", " padded ", "label", "probabilities", "v40",
    "年齢", "x" * 70_000,
]  # fmt: skip


@pytest.mark.parametrize("runner", ALL)
def test_hostile_names_and_levels_stay_data(runner, tmp_path):
    texts = HOSTILE + ["\ud800", "\udfff low"] * (runner is not Onnx)
    names = texts + [""] * (runner is not Onnx)
    options = {"n_numbers": len(names) - 1, "n_categories": 1, "n_levels": len(texts)}
    model = random_model(3, n_outputs=len(texts), vector_leaves=True, n_iterations=30, **options)
    columns = [
        replace(column, name=name, levels=tuple(texts) if column.levels else ())
        for column, name in zip(model.schema.columns, names, strict=True)
    ]
    model = replace(model, schema=Schema(tuple(columns)), classes=np.array(texts, object))
    category = next(i for i, column in enumerate(columns) if column.levels)
    X = random_rows(model, len(texts), 0)
    X[:, category] = range(len(texts))
    scorer, rows = runner(model, tmp_path), raw_rows(model, X)
    rows = rows if runner is not Java else rows[-12:]  # every row repeats the longest name
    assert_same_scores(scorer.score(rows), python_scores(model, rows))
    if runner is Java:
        assert scorer.call("names") == names
        assert scorer.call("levels", category) == scorer.call("classes") == texts
        assert (
            scorer.call("columnIndex", names[4])
            == scorer.call("levelCode", category, texts[4])
            == 4
        )
    if runner is C:
        assert [scorer.text("column_name", i) for i in range(len(names) + 1)] == [*names, None]
        for function in (["level_name", category], ["class_name"]):
            assert [scorer.text(*function, i) for i in range(len(texts) + 1)] == [*texts, None]


@pytest.mark.parametrize(
    ("column", "named"),
    [
        (Column(""), "name is empty"),
        (Column("a\ud800"), r"column name 'a\\ud800'"),
        (Column("town", "category", ("\udc00",)), r"'town'.*'\\udc00'"),
    ],
)
def test_onnx_refuses_text_that_it_cannot_hold(column, named, tmp_path):
    with pytest.raises(ModelError, match=named):
        export_model(model_of([*COLUMNS, column]), "onnx", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("runner", SOURCES)
@pytest.mark.parametrize("stem", ["String", "Map", "java", "read", '2024 "churn" * v1.2??', "模型"])
def test_any_file_name_compiles(runner, stem, tmp_path):
    model = random_model(2)
    rows = raw_rows(model, random_rows(model, 3, 0))
    assert_same_scores(runner(model, tmp_path, stem).score(rows), python_scores(model, rows))


def test_every_library_type_in_the_java_templates_is_listed():
    """A type that is not listed would be hidden by a class of the same name."""
    folder = files("quickset.interop.exporters") / "templates" / "java"
    text = "".join(each.read_text() for each in folder.iterdir())
    not_code = r"""(?s)\{\{.*?\}\}|/\*.*?\*/|//[^\n]*|'(\\.|[^\\])'|"(\\.|[^"\\])*\""""
    types = re.findall(r"(?<![\w.])[A-Z]+[a-z]\w*|UUID|CRC32", re.sub(not_code, "", text))
    assert set(types) - {"NaN", "Csv", "Shap", "Part"} == set(JAVA_TYPES)


def test_class_names():
    names = ["Churn", "my model-2", "2024", "class", "", "_", "Math", "9" * 300]
    wanted = ["Churn", "my_model_2", "Model_2024", "Model_class", "Model", "Model", "Math"]
    assert [class_name_for(name) for name in names[:-1]] == wanted
    assert all(class_name_for(class_name_for(name)) == class_name_for(name) for name in names)
    assert "public final class Churn " in java_source(random_model(0), "Churn")
    assert "\nfinal class a_b " in java_source(random_model(0), "a{b")
