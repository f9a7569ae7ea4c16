"""The Java export gives the reasons that Python gives."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from export_runners import Java, Refused, raw_rows
from random_models import random_model, random_rows

import quickset
from quickset.explain.reasons import reasons
from quickset.workflow.references import source_of
from quickset.workflow.scoring.api import Scoring


def assert_same_reasons(java, rows, towards=None, **offsets):
    expected = reasons(java.model, rows, 4, towards=towards, **offsets)
    found = java.each("reasons", [[row, 4, *filter(None, [towards])] for row in rows])
    assert [[name for name, _ in row] for row in found] == [
        list(filter(None, names)) for names in expected.columns
    ]
    sizes = expected.contributions[~np.isnan(expected.contributions)]
    np.testing.assert_allclose([size for row in found for _, size in row], sizes, atol=1e-11)


@pytest.mark.parametrize(
    ("seed", "shape", "towards"),
    [
        (3, {"n_encodings": 2, "n_formulas": 10}, None),
        (0, {"n_levels": 3000, "n_encodings": 2}, "lower"),
        (1, {"max_depth": 12, "n_numbers": 14, "n_iterations": 2}, "lower"),
        (2, {"calibrated": True}, "predicted"),
        (3, {"vector_leaves": True}, "10"),
        (8, {"vector_leaves": False}, "20"),
        (4, {"vector_leaves": True}, "lower"),
        (7, {"max_depth": 0}, "no"),
    ],
)
def test_random_models(tmp_path, seed, shape, towards):
    model = random_model(seed, **shape)
    if seed in (1, 8):  # an import's covers need not add up, or be known
        cover = np.random.default_rng(0).random(len(model.forest.cover)) * (seed == 1)
        model = replace(model, forest=replace(model.forest, cover=cover))
    java, rows = Java(model, tmp_path), raw_rows(model, random_rows(model, 60, seed))
    assert_same_reasons(java, rows)
    assert_same_reasons(java, rows, towards)
    for arguments, word in (([4, "sideways"], "towards"), ([0], "count")):
        with pytest.raises(Refused, match=word):
            java.call("reasons", rows[0], *arguments)


@pytest.mark.parametrize("task", ["default", "three classes", "counts", "spread", "grades"])
def test_trained_models_by_row_and_by_file(tmp_path, task):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b", "base"])
    town = rng.integers(0, 40, 600)
    frame["town"], frame["years"] = [f"t{code}" for code in town], rng.uniform(0.5, 2, 600)
    signal = frame.a + frame.b * (town % 3) / 2 + rng.normal(size=600)
    y, options = {
        "default": (np.where(signal > 0, "bad", "good"), {}),
        "three classes": (pd.cut(signal, 3, labels=list("xyz")), {"n_estimators": 20}),
        "counts": (
            rng.poisson(np.exp(signal / 2)),
            {"loss": "poisson", "exposure_column": "years", "offset_column": "base"},
        ),
        "spread": (
            rng.poisson(np.exp(signal / 2)),
            {"distribution": "negative_binomial", "n_estimators": 5}
            | {"exposure_column": "years", "offset_column": "base"},
        ),
        "grades": (pd.cut(signal, 4, labels=list("zxyw")), {"loss": "ordinal", "n_estimators": 5}),
    }[task]
    model = quickset.train(frame.assign(y=y), "y", n_jobs=1, **options).model_
    java, frame = Java(model, tmp_path), frame[:50]
    offsets = {"offset": frame.base, "exposure": frame.years} if model.needs_offset else {}
    assert_same_reasons(java, frame.to_dict("records"), **offsets)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    Scoring(model, reasons=9).write(source_of(tmp_path / "rows.csv", {}), tmp_path / "python.csv")
    printed = java.main("rows.csv", "--reasons", "9").stdout
    pd.testing.assert_frame_equal(
        pd.read_csv(io.BytesIO(printed)), pd.read_csv(tmp_path / "python.csv")
    )


def test_several_targets_need_one_named(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4)), columns=list("abuv"))
    model = quickset.train(frame, ["u", "v"], n_estimators=5, shared_trees=True).model_
    java, rows = Java(model, tmp_path), frame[:20].to_dict("records")
    assert_same_reasons(java, rows, "v")
    with pytest.raises(Refused, match="towards"):
        java.call("reasons", rows[0], 4)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert java.main("rows.csv").stdout.startswith(b"prediction_u,prediction_v\n")
