import datetime as dt
import json
import pickle
import zlib
from dataclasses import fields, is_dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from random_models import random_model, random_rows, reference_raw_scores

from quickset.data.matrix import Matrix
from quickset.data.schema import Column, Schema
from quickset.model.file import (
    CHECKSUM_BYTES,
    MAGIC,
    PREAMBLE,
    VERSION,
    load_model,
    model_bytes,
    model_from_bytes,
    save_model,
)
from quickset.model.model import Roles
from quickset.model.prediction import label_codes, leaf_indices, predictions, raw_scores
from quickset.runtime.errors import ModelError
from quickset.runtime.limits import MAX_MODEL_BYTES

FIXTURES = Path(__file__).parent / "fixtures"
ODD_VALUES = [
    None, True, -1, 0, 1, 2, 7, 2**31, 2**70, 0.5, float("nan"), "", "O", "<U1", "<f4", "|b1",
    "category", "softmax", "logit", [], [0], [3, 1], [2**40, 0], ["a"], [["int", "x"]], {},
]  # fmt: skip


def full_model(seed, **options):
    """With every optional part."""
    model = random_model(seed, calibrated=True, n_encodings=2, n_formulas=5, **options)
    return replace(
        model,
        threshold=0.3,
        label_weights=None if model.classes is None else np.arange(1.0, len(model.classes) + 1),
        residual_quantiles=np.linspace(-1, 1, 5),
        needs_offset=True,
        roles=Roles(response='y, "naïve" 年\ud800', exposure="years"),
        params={"max_depth": None, "learning_rate": 0.1, "monotonic_cst": {"number0": 1}},
        chosen={"n_estimators": 5, "limit": float("inf")},
        history={"loss": np.linspace(1, 0, model.forest.n_iterations + 1)},
    )


def assert_same(found, expected):
    assert type(found) is type(expected)
    if is_dataclass(expected):
        for field in fields(expected):
            assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, dict):
        assert_same(tuple(found.items()), tuple(expected.items()))
    elif isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == expected


def file_of(header, arrays, version=VERSION):
    size = PREAMBLE.size + len(header) + len(arrays) + CHECKSUM_BYTES
    body = PREAMBLE.pack(MAGIC, version, size, len(header)) + header + arrays
    return body + zlib.crc32(body).to_bytes(4, "little")


def parts_of(data):
    end = PREAMBLE.size + PREAMBLE.unpack_from(data)[3]
    return data[PREAMBLE.size : end], data[end:-CHECKSUM_BYTES]


@pytest.mark.parametrize("seed", range(5))
def test_everything_comes_back_and_saves_to_the_same_bytes(seed, tmp_path):
    model = full_model(seed, n_iterations=seed)
    save_model(model, tmp_path / "m.qs")
    loaded = load_model(tmp_path / "m.qs")
    assert_same(loaded, model)
    assert model_bytes(loaded) == model_bytes(model) == (tmp_path / "m.qs").read_bytes()
    X = random_rows(model, 300, 0)
    scores = raw_scores(loaded, Matrix(X), offset=0)
    np.testing.assert_array_equal(scores, reference_raw_scores(model, X))


def test_a_file_of_version_1_still_predicts_the_same():
    model = load_model(FIXTURES / "version1.qs")
    table = np.loadtxt(FIXTURES / "version1.csv", delimiter=",")
    X, expected = table[:, : len(model.schema)], table[:, len(model.schema) :]
    np.testing.assert_array_equal(
        predictions(model, raw_scores(model, Matrix(X), offset=0)), expected
    )


def test_column_kinds_and_origins_come_back():
    model = random_model(0, n_numbers=3, n_categories=0)
    columns = (
        Column("id", origin=2**63 + 5),
        Column("when", "datetime", origin=-7),
        Column("", "boolean"),
    )
    model = replace(model, schema=Schema(columns))
    assert model_from_bytes(model_bytes(model)).schema == model.schema


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-3, 4], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([0.1, 0.2], np.float32),
        np.array(["", "日本"], "U7"),
        np.array([b"a", b"\xff"]),
        np.array(["a", "b"], np.dtypes.StringDType()),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([1, 2], "m8[15m]"),
        *(
            np.array(pair, object)
            for pair in [
                ("no", "yes"),
                (False, True),
                (1, 2**80),
                (0.5, float("inf")),
                (b"a", b"\xff"),
                (Decimal("1.10"), Decimal(2)),
                (dt.date(2020, 1, 1), dt.date(2021, 1, 1)),
                (dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, 0, 0, 0, 5, dt.UTC)),
                (dt.time(1), dt.time(2)),
                (dt.timedelta(-1), dt.timedelta(microseconds=3)),
            ]
        ),
    ],
    ids=str,
)
def test_labels_keep_their_type(classes):
    model = replace(random_model(0, link="logit", n_iterations=1), classes=classes)
    loaded = model_from_bytes(model_bytes(model)).classes
    assert loaded.dtype == classes.dtype
    assert_same(tuple(loaded.tolist()), tuple(classes.tolist()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": np.array([object(), object()])}, "cannot hold the label"),
        ({"classes": np.array([1j, 2j])}, "cannot hold an array of complex128"),
        ({"params": {"loss": print}}, "cannot hold <built-in function print>"),
        ({"link": "probit"}, "probit"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved_and_the_old_file_stays(changes, message, tmp_path):
    model, path = random_model(0, link="logit"), tmp_path / "m.qs"
    save_model(model, path)
    with pytest.raises(ModelError, match=message):
        save_model(replace(model, **changes), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == model_bytes(model)


def test_every_truncation_and_every_changed_byte_is_noticed():
    data = model_bytes(random_model(0, n_iterations=1, max_depth=1))
    for place in range(1, len(data)):
        with pytest.raises(ModelError, match="truncated"):
            model_from_bytes(data[:place])
        with pytest.raises(ModelError):
            model_from_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])


def test_other_files_are_refused_by_name_and_cause(tmp_path):
    data = model_bytes(random_model(0))
    causes = [
        (b"", "not a Quickset model"),
        (b"a,b\n1,2\n", "not a Quickset model"),
        (pickle.dumps([1, 2]), "not a Quickset model"),
        (data + b"\n", "damaged"),
        (data[:-40] + bytes(40), "checksum"),
        (file_of(*parts_of(data), version=VERSION + 1), "newer"),
        (file_of(b"[" * 100_000, b""), "header is malformed"),
    ]
    for content, cause in causes:
        (tmp_path / "m.qs").write_bytes(content)
        with pytest.raises(ModelError, match=rf"m\.qs.*{cause}"):
            load_model(tmp_path / "m.qs")


def test_the_size_limit_holds_for_saving_and_loading(tmp_path, monkeypatch):
    model, path = random_model(0), tmp_path / "m.qs"
    save_model(model, path)
    assert path.stat().st_size < MAX_MODEL_BYTES
    monkeypatch.setattr("quickset.model.file.MAX_MODEL_BYTES", path.stat().st_size - 1)
    for action in (lambda: load_model(path), lambda: save_model(model, path)):
        with pytest.raises(ModelError, match="the limit is"):
            action()


def with_odd_header(header, arrays, rng):
    root = json.loads(header)
    places, waiting = [], [root]
    for parent in waiting:
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            places.append((parent, key))
            if isinstance(parent[key], dict | list):
                waiting.append(parent[key])
    parent, key = places[rng.integers(len(places))]
    if rng.random() < 0.1:
        del parent[key]
    elif type(parent[key]) is int and rng.random() < 0.5:
        parent[key] += int(rng.choice([-8, -1, 1, 4, 8]))
    else:
        parent[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return json.dumps(root).encode(), arrays


def with_odd_arrays(header, arrays, rng):
    words = np.frombuffer(arrays, np.int32).copy()
    for place in rng.integers(len(words), size=rng.integers(1, 4)):
        extremes = [-1, 0, 2**31 - 1, -(2**31), 0x7FF00000, 0x7FF80000, 0x7FE00000]
        words[place] = rng.choice([*extremes, *rng.integers(12, size=6), rng.choice(words)])
    return header, words.tobytes()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("damage", [with_odd_header, with_odd_arrays])
def test_fuzzed_files_with_valid_checksums_are_refused_or_predict(damage, seed, n_files=200):
    rng, n_loaded = np.random.default_rng(seed), 0
    parts = parts_of(model_bytes(full_model(seed, n_iterations=3, max_depth=3, n_levels=4)))
    for _ in range(n_files):
        try:
            model = model_from_bytes(file_of(*damage(*parts, rng)))
        except ModelError:
            continue
        n_loaded += 1
        with np.errstate(all="ignore"):
            X = random_rows(model, 3, 0)
            expected = reference_raw_scores(model, X)
        for copies in (1, 200):
            scores = raw_scores(model, Matrix(np.tile(X, (copies, 1))), offset=0)
            np.testing.assert_array_equal(scores[-3:], expected)
        assert leaf_indices(model, Matrix(X)).shape == (3, model.forest.n_trees)
        if model.classes is not None:
            assert label_codes(model, predictions(model, scores)).max() < len(model.classes)
        assert model_bytes(model_from_bytes(model_bytes(model))) == model_bytes(model)
    assert 0 < n_loaded < n_files
