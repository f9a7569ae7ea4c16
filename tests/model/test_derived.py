"""Derived features against slow twins, and in every route by which a model scores or explains."""

import re
from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from export_runners import ALL, SOURCES, assert_same_scores, python_scores
from random_models import random_model, random_rows, reference_value, stumps_on

from quickset.data.matrix import Matrix
from quickset.data.schema import Column, Schema
from quickset.data.schema.encoding import learn_schema
from quickset.explain.dependence import interaction_strength, partial_dependence
from quickset.explain.importance import importance
from quickset.explain.on_rows import permutation_importance
from quickset.explain.shap import contributions, interaction_values
from quickset.interop.exporters.onnx_model import onnx_model
from quickset.model.derived import Arithmetic, Calendar, CalendarPart, Projection, TextScore
from quickset.model.derived.sources import feature_names
from quickset.model.derived.text import Grams
from quickset.model.file import model_bytes, model_from_bytes
from quickset.model.prediction import raw_scores
from quickset.runtime.errors import ModelError

ORIGIN = 1_500_000_000
DATES = Schema((Column("when", "datetime", origin=ORIGIN),))
PARTS = tuple(Calendar((0,), ORIGIN, part) for part in get_args(CalendarPart))
TEXTS = [
    "Not bad!", "  NOT   bad", "a", "", None, "?!", "N/A", "crème brûlée, 2 €", "很好吃", "12",
    "long words " * 3000, "it's [fine] @ `home`",
]  # fmt: skip


def text_model():
    schema = Schema((Column("x"), Column("review", "category", is_text=True)))
    weights = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 256)).astype(np.int16)
    frame = pd.DataFrame({"x": 1.0, "review": TEXTS})
    return stumps_on(schema, tuple(TextScore((1,), each) for each in weights), frame), frame


def test_calendar_parts_are_those_of_the_standard_library():
    days = np.r_[-30_000:50_000:7, 10_950:11_400, 47_480:47_900, -719_162, 2_932_896]
    seconds = days * 86_400.0 + np.random.default_rng(0).uniform(0, 86_399, len(days)) - ORIGIN
    model = replace(random_model(0), schema=DATES, derived=PARTS)
    found = model.with_derived(Matrix(np.append(seconds, np.nan)[:, None])).dense()
    expected = [[reference_value(part, row) for part in PARTS] for row in found]
    np.testing.assert_array_equal(found[:, 1:], expected)


@pytest.mark.parametrize("runner", ALL)
def test_exports_find_the_same_calendar_parts(runner, tmp_path):
    texts = ["1900-03-01", "1969-12-31T23:59:59.5", "2000-02-29T10:30", "2024-12-31", "2023-01-08"]
    moments = [np.datetime64(text, "ns") for text in texts]
    model = stumps_on(DATES, PARTS, pd.DataFrame({"when": moments}))
    rows = [{"when": text} for text in [*texts, None]]
    assert_same_scores(runner(model, tmp_path).score(rows), python_scores(model, rows))


def test_texts_share_hashes_where_they_share_grams():
    def grams_of(text):
        words = re.findall(rb"[a-z0-9\x80-\xff]+", text.encode().lower())
        line = b" ".join([b"", *words, b""])
        runs = [line[i : i + 4] for i in range(len(line) - 3)]
        return [*((word,) for word in words), *zip([b"", *words], words, strict=False), *runs]

    texts = [text for text in TEXTS if text and len(text) < 100]
    grams = Grams.of(np.array(texts, object))
    hashes = [Counter(part.tolist()) for part in np.split(grams.hashes, grams.starts[1:-1])]
    wanted = [Counter(grams_of(text)) for text in texts]
    shared = [[[(a & b).total() for a in each] for b in each] for each in (hashes, wanted)]
    assert shared[0] == shared[1]


def test_text_scores_by_every_route():
    model, frame = text_model()
    scores = raw_scores(model, frame)
    assert scores[0] == scores[1] != scores[2] and scores[3] == scores[4] == scores[5]
    for row, score in zip(frame.to_dict("records"), scores, strict=True):
        assert raw_scores(model, row) == score
    np.testing.assert_array_equal(raw_scores(model_from_bytes(model_bytes(model)), frame), scores)
    np.testing.assert_allclose(contributions(model, frame).sum(axis=1), scores[:, 0])
    assert contributions(model, frame)[:, 1].any()
    assert permutation_importance(model, frame, scores[:, 0])[1] > 0
    with pytest.raises(ModelError, match="text in column 'review'"):
        onnx_model(model)


@pytest.mark.parametrize("runner", SOURCES)
def test_exports_give_text_the_same_scores(runner, tmp_path):
    model, rows = text_model()[0], [{"x": 1.0, "review": text} for text in TEXTS]
    assert_same_scores(runner(model, tmp_path).score(rows), python_scores(model, rows))


def test_text_is_told_from_names_codes_and_categories():
    numbers = range(200)
    frame = pd.DataFrame({
        "review": [f"the {i % 150} of them arrived late and in a torn box" for i in numbers],
        "unique": [f"parcel number {i}" for i in numbers],
        "name": [f"First{i} Last{i}" for i in numbers],
        "code": [f"AB-{i}-X" for i in numbers],
        "answer": [f"I agree with point {i % 5}" for i in numbers],
    })  # fmt: skip
    schema = learn_schema(frame)[0]
    assert schema.text_columns == [0, 1] and not schema.columns[0].levels


@pytest.mark.parametrize("seed", range(4))
def test_explanations_of_joint_features_add_up(seed):
    model = random_model(seed, n_encodings=2, n_formulas=10)
    X = Matrix(random_rows(model, 70, seed))
    values = contributions(model, X).reshape(70, 7, -1)
    np.testing.assert_allclose(values.sum(axis=1), raw_scores(model, X), atol=1e-10)
    np.testing.assert_array_equal(contributions(model, X.take(slice(1))).ravel(), values[0].ravel())
    pairs = interaction_values(model, X).reshape(70, 7, 7, -1)
    np.testing.assert_allclose(pairs.sum(axis=2), values, atol=1e-10)
    np.testing.assert_allclose(importance(model).sum(), model.forest.gain.sum())
    np.testing.assert_array_equal(raw_scores(model.pruned(), X), raw_scores(model, X))


def test_a_pair_shares_equally_and_a_projection_by_its_terms():
    X, schema = np.array([[4.0, -1, 0], [-1, -2, 5], [0, 1, 1]]), Schema.of_numbers(3)
    ratio = stumps_on(schema, (Arithmetic((0, 1), "/"),), X)
    first, second, third, _ = contributions(ratio, X).T
    assert first.any() and (first == second).all() and not third.any()
    terms = np.tile([1.0, 0, -9, 9], (3, 1))
    total = stumps_on(schema, (Projection((0, 1, 2), terms),), X)
    assert np.sign(contributions(total, X)[0, :3]).tolist() == [1, -1, 0]
    assert feature_names(total.derived, schema)[3] == "weighted sum of x0, x1, x2"


def test_interaction_strength_of_joint_features_follows_partial_dependence():
    X = np.random.default_rng(0).normal(size=(12, 3))
    model = stumps_on(Schema.of_numbers(3), (Arithmetic((0, 2), "*"),), X)
    grid = partial_dependence(model, X, [0, 2], grid={0: X[:, 0], 2: X[:, 2]}).values
    extra = grid.diagonal() - grid.mean(axis=0) - grid.mean(axis=1)
    found = interaction_strength(model, X)
    assert found.pairs == [("x0", "x2")]
    np.testing.assert_allclose(found.strength, extra.std())
