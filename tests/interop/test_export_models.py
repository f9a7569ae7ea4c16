"""Every kind of model gives Python's leaves and predictions in every format."""

from dataclasses import replace

import numpy as np
import pytest
from export_runners import (
    ALL,
    SOURCES,
    C,
    Java,
    Onnx,
    Refused,
    assert_same_scores,
    python_scores,
    raw_rows,
)
from onnx import helper, numpy_helper
from random_models import random_model, random_rows, reference_leaves

from quickset.data.matrix import Matrix
from quickset.data.schema import Schema
from quickset.interop.exporters import java as java_export
from quickset.interop.exporters.onnx_model import onnx_model
from quickset.interop.exporters.walk_tables import walk_tables
from quickset.model.forest import starts_of
from quickset.model.model import Calibration, Roles
from quickset.model.prediction import predictions, raw_scores


def with_sets(model, keep):
    """The model with only the first keep(node) levels of each set."""
    forest = model.forest
    sets = [forest.levels_of(node)[: keep(node)] for node in range(len(forest.feature))]
    starts = starts_of([len(each) for each in sets])
    return replace(
        model, forest=replace(forest, set_starts=starts, set_levels=np.concatenate(sets))
    )


def with_unknown_encodings(model):
    for encoding in model.derived:
        encoding.values[::3] = np.nan
        encoding.values[1] = model.forest.threshold[model.forest.feature >= len(model.schema)][0]
    return model


def without_trees(model):
    return replace(model, forest=model.forest.head(0))


MODELS = {
    **{f"seed {seed}": lambda seed=seed: random_model(seed, n_iterations=12) for seed in range(5)},
    "calibrated, with a threshold": lambda: replace(
        random_model(7, calibrated=True), threshold=0.3
    ),
    "one knot": lambda: replace(random_model(5), calibration=Calibration(np.ones(1), np.ones(1))),
    "label weights": lambda: replace(
        random_model(13, n_outputs=3, vector_leaves=False, calibrated=True),
        label_weights=np.array([1, 3, 0.5]),
    ),
    "wide leaves": lambda: random_model(8, n_outputs=200, vector_leaves=True, n_iterations=7),
    "logit regression": lambda: replace(random_model(12, n_outputs=2), classes=None),
    "deep": lambda: random_model(15, max_depth=40, split_chance=0.52, n_iterations=70),
    "few levels of many": lambda: with_sets(
        random_model(20, n_levels=1500, n_numbers=0, n_iterations=20), lambda node: node % 40
    ),
    "empty sets": lambda: with_sets(random_model(25), lambda node: node % 3),
    "formulas": lambda: random_model(31, n_encodings=2, n_formulas=10, n_iterations=20),
    "formulas of numbers": lambda: random_model(32, n_categories=0, n_formulas=5),
    "unknown encodings": lambda: with_unknown_encodings(random_model(30, n_encodings=3)),
    "only leaves": lambda: random_model(3, max_depth=0),
    "no trees": lambda: without_trees(random_model(2)),
}


@pytest.mark.parametrize("runner", ALL)
@pytest.mark.parametrize("case", MODELS)
def test_the_same_leaves_and_predictions(case, runner, tmp_path):
    model = MODELS[case]()
    X = random_rows(model, 120, 0)
    if case == "few levels of many":
        X[::2] %= 40
        assert len(walk_tables(model)["lists"])
    rows = raw_rows(model, X)
    assert_same_scores(runner(model, tmp_path).score(rows), python_scores(model, rows))


def walked(tables, model, x):
    """The scorers' walk in plain Python, which lets many more models be tried than compiled."""
    slots = [0]
    for column, kind, start, count in tables["features"]:
        value = -1 if np.isnan(x[column]) else None
        if kind:
            value = (value or int(x[column])) + 1
        elif value is None:
            value = np.sum(tables["thresholds"][start : start + count] < x[column])
        slots += [max(value, 0), count if value < 0 else value]
    bits = np.unpackbits(tables["bits"].view(np.uint8), bitorder="little")
    for node in tables["nodes"][: model.forest.n_trees]:
        while node[0]:
            node = tables["nodes"][node[2] + bits[node[1] + slots[node[0]]]]
        yield tables["leaf_numbers"][node[3]]


def test_the_tables_hold_any_random_forest():
    for seed in range(60):
        model = random_model(seed, n_numbers=seed % 4, n_levels=2 + seed, n_iterations=3)
        tables, X = walk_tables(model), random_rows(model, 15, seed)
        leaves = [list(walked(tables, model, x)) for x in model.with_derived(Matrix(X)).dense()]
        np.testing.assert_array_equal(leaves, reference_leaves(model, X))


def expected(model, X, **options):
    return predictions(model, raw_scores(model, Matrix(X), **options)).reshape(len(X), -1)


@pytest.mark.parametrize("runner", SOURCES)
def test_the_fast_form_and_iteration_limits(runner, tmp_path):
    model = random_model(3, vector_leaves=False, n_iterations=14)
    scorer, X = runner(model, tmp_path), random_rows(model, 30, 1)
    for count in (0, 1, 9, 14):
        wanted = expected(model, X, n_iterations=count)
        np.testing.assert_allclose(scorer.predict_encoded(X, count), wanted, rtol=1e-12)
        rows = raw_rows(model, X)
        wanted = expected(model, scorer.encode(rows), n_iterations=count)
        np.testing.assert_allclose(scorer.predict(rows, count), wanted, rtol=1e-12)
    for count in (-1, 15):
        with pytest.raises(Refused, match=r"(?i)iterations"):
            scorer.predict_encoded(X, count)
    offset = np.linspace(-1, 1, model.n_outputs)
    wanted = expected(model, X, offset=np.tile(offset, (len(X), 1)))
    np.testing.assert_allclose(scorer.predict_encoded(X, offset=offset), wanted, rtol=1e-12)

    strays = np.array([-1, -0.5, 0.5, 1e9, 1e300, np.inf, -np.inf])
    for index, column in enumerate(model.schema.columns):
        if column.kind == "category":
            stray, unseen = X[:7].copy(), X[:7].copy()
            stray[:, index] = strays
            unseen[:, index] = len(column.levels) if column.codes_unseen else np.nan
            np.testing.assert_allclose(scorer.predict_encoded(stray), expected(model, unseen))


@pytest.mark.parametrize("runner", ALL)
def test_offset_and_exposure_come_from_their_columns(runner, tmp_path):
    roles = Roles(offset="tariff", exposure="years")
    model = replace(random_model(1), needs_offset=True, roles=roles)
    scorer, X = runner(model, tmp_path), random_rows(model, 20, 2)
    offset, exposure = np.linspace(-1, 1, 20), np.linspace(0, 2, 20)
    plain = raw_rows(model, X)
    rows = [row | {"years": exposure[i], "tariff": offset[i]} for i, row in enumerate(plain)]
    wanted = python_scores(model, plain, offset=offset, exposure=exposure)
    assert_same_scores(scorer.score(rows), wanted)
    if runner is Onnx:
        assert {"tariff", "years"} < {each.name for each in scorer.session.get_inputs()}
        return
    for row in (plain[0], plain[0] | {"tariff": 0.0}):
        with pytest.raises(Refused, match=r"tariff|years"):
            scorer.predict([row])
    for fault in ({"years": -1.0}, {"years": None}, {"tariff": "NA"}, {"tariff": np.inf}):
        with pytest.raises(Refused, match=r"tariff|years|exposure"):
            scorer.predict([rows[0] | fault])
    with pytest.raises(Refused, match=r"(?i)offset"):
        scorer.predict_encoded(X)
    with pytest.raises(Refused, match=r"(?i)offset"):
        scorer.predict_encoded(X, offset=np.array([np.nan]))
    if runner is Java:
        assert scorer.call("predictWithExposure", X[0], 2.0) == pytest.approx(
            expected(model, X[:1], exposure=2.0)[0]
        )


@pytest.mark.parametrize("runner", ALL)
def test_an_offset_without_a_column_is_never_taken_from_a_predictor(runner, tmp_path):
    model = random_model(6, n_categories=0)
    columns = (replace(model.schema.columns[0], name="offset"), *model.schema.columns[1:])
    model = replace(model, schema=Schema(columns), needs_offset=True)
    scorer, rows = runner(model, tmp_path), raw_rows(model, random_rows(model, 5, 0))
    wanted = python_scores(model, rows, exposure=2.0).predictions
    np.testing.assert_allclose(
        scorer.predict([row | {"offset_": np.log(2)} for row in rows]), wanted
    )
    if runner is not Onnx:
        np.testing.assert_allclose(scorer.predict([row | {"exposure": 2} for row in rows]), wanted)
        with pytest.raises(Refused, match="offset_"):
            scorer.predict(rows)


@pytest.mark.parametrize("runner", ALL)
def test_rows_whose_calibrated_probability_is_the_threshold(runner, tmp_path):
    model = random_model(2, n_iterations=8)
    rows = raw_rows(model, random_rows(model, 60, 0))
    knots = np.quantile(raw_scores(model, Matrix(random_rows(model, 60, 0))), [0.4, 0.6])
    model = replace(model, calibration=Calibration(knots, np.array([-1.9, 1.1])))
    model = replace(model, threshold=python_scores(model, rows).predictions[:, 1].max())
    wanted = python_scores(model, rows)
    assert 5 < wanted.labels.sum() < 55
    assert_same_scores(runner(model, tmp_path).score(rows), wanted)


@pytest.mark.parametrize("runner", ALL)
def test_ten_thousand_trees_and_fifty_thousand_levels(runner, tmp_path, monkeypatch):
    monkeypatch.setattr(java_export, "CHUNKS_PER_CLASS", 20)
    model = random_model(0, n_numbers=400, n_levels=50_000, n_iterations=8000, max_depth=1)
    assert model.forest.n_trees > 9900
    rows = raw_rows(model, random_rows(model, 8, 0))
    assert_same_scores(runner(model, tmp_path).score(rows), python_scores(model, rows))


@pytest.mark.parametrize("case", MODELS)
def test_onnx_avoids_what_older_runtimes_misread(case):
    """Those runtimes themselves are run by `./run platforms`."""
    nodes = onnx_model(MODELS[case]()).graph.node
    assert len({node.name for node in nodes} - {""}) == len(nodes)
    for node in nodes:
        if node.op_type != "TreeEnsemble":
            continue
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        true, false = given["nodes_truenodeids"], given["nodes_falsenodeids"]
        assert all(true[root] != false[root] for root in given["tree_roots"])
        listed = given.get("membership_values", numpy_helper.from_array(np.empty(0)))
        sizes = iter(
            np.diff(np.flatnonzero(np.isnan(numpy_helper.to_array(listed))), prepend=-1) - 1
        )
        copies = [
            next(sizes) if mode else 1 for mode in numpy_helper.to_array(given["nodes_modes"])
        ]
        unrolled = [0] * len(true)
        for at in reversed(range(len(true))):
            members = 1 if given["nodes_trueleafs"][at] else unrolled[true[at]]
            others = 1 if given["nodes_falseleafs"][at] else unrolled[false[at]]
            unrolled[at] = int(copies[at]) * (1 + members) + others
        assert sum(unrolled[root] for root in given["tree_roots"]) < 100 * len(true)


def test_c_takes_rows_too_wide_for_the_stack(tmp_path):
    model = random_model(0, n_numbers=1500, n_iterations=200)
    assert len(walk_tables(model)["features"]) > 1024
    rows = raw_rows(model, random_rows(model, 3, 0))
    assert_same_scores(
        C(model, tmp_path, optimisation="-O2").score(rows), python_scores(model, rows)
    )


def test_onnx_takes_one_matrix_for_a_model_trained_on_an_array(tmp_path):
    model = replace(random_model(0, n_categories=0), schema=Schema.of_numbers(4))
    session, X = Onnx(model, tmp_path).session, random_rows(model, 50, 0)
    (predicted,) = session.run(["prediction"], {"X": X})
    np.testing.assert_allclose(predicted, expected(model, X)[:, 0], rtol=1e-12)
