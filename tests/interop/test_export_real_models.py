"""Trained, built and imported models give Python's leaves and predictions in every format."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from every_loss import each_loss
from export_runners import ALL, Onnx, assert_same_scores, python_scores
from tables import mixed

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor

TRAINING_ROWS, SCORED_ROWS = 1000, 25


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def on_thresholds(model, rows):
    """Copies of the rows with each number on, or next to, one of its thresholds."""
    rng, moved = np.random.default_rng(0), [dict(row) for row in rows]
    for index, column in enumerate(model.schema.columns):
        thresholds = model.forest.threshold[model.forest.feature == index]
        if column.kind == "number" and len(thresholds):
            near = rng.choice(thresholds, len(rows))
            near = np.nextafter(near, near + rng.integers(-1, 2, len(rows)))
            for row, value in zip(moved, near.tolist(), strict=True):
                row[column.name] = value
    return moved


def assert_exports_agree(model, rows, folder, **offsets):
    rows = rows + on_thresholds(model, rows)
    # ONNX cannot hash a text, so it flags as unseen the levels that were too rare to keep.
    columns = tuple(replace(column, rare_hashes=b"") for column in model.schema.columns)
    without_rare = replace(model, schema=replace(model.schema, columns=columns))
    for runner in ALL:
        wanted = python_scores(without_rare if runner is Onnx else model, rows, **offsets)
        assert_same_scores(runner(model, folder).score([row | offsets for row in rows]), wanted)


@pytest.mark.parametrize("name", ["adult", "airlines", "letter"])
def test_default_classifiers(name, shared_data, tmp_path):
    frame = pd.read_parquet(shared_data / f"{name}.parquet")
    frame = frame.sample(TRAINING_ROWS + SCORED_ROWS, random_state=0)
    y = frame.pop("target")
    fitted = QuicksetClassifier(effort=0.1).fit(frame[:TRAINING_ROWS], y[:TRAINING_ROWS])
    assert_exports_agree(fitted.model_, records(frame[TRAINING_ROWS:]), tmp_path)


def test_a_default_claim_frequency_model(shared_data, tmp_path):
    frame = pd.read_parquet(shared_data / "fremtpl2.parquet").sample(20_000, random_state=0)
    y, exposure = frame.pop("target"), frame.pop("Exposure")
    fitted = QuicksetRegressor(loss="poisson", effort=0.1).fit(frame, y, exposure=exposure.values)
    rows = records(frame[:SCORED_ROWS])
    assert_exports_agree(fitted.model_, rows, tmp_path, offset=np.log(0.5))


@each_loss()
def test_every_loss(case, tmp_path):
    frame, signal = mixed(400)
    fitted = case.model().fit(frame, case.target(signal))
    assert_exports_agree(fitted.model_, records(frame[:SCORED_ROWS]), tmp_path)


def towns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(size=600), "town": rng.choice(list("abcdefgh"), 600)})
    y = frame["age"] + frame["town"].isin(["b", "e", "h"]) > 0.4
    frame = frame.mask(rng.random(frame.shape) < 0.1).astype({"town": "category"})
    return frame, y, [*records(frame[:SCORED_ROWS]), {"age": 0.0, "town": "new"}]


@pytest.mark.parametrize(("library", "kind"), [("xgboost", "XGB"), ("lightgbm", "LGBM")])
def test_imported_models(library, kind, tmp_path):
    frame, y, rows = towns()
    options = {"enable_categorical": True} if library == "xgboost" else {"verbose": -1}
    peer = getattr(pytest.importorskip(library), f"{kind}Classifier")
    imported = quickset.import_model(peer(n_estimators=10, n_jobs=1, **options).fit(frame, y))
    assert_exports_agree(imported.model_, rows, tmp_path)


def test_a_built_model(tmp_path):
    builder = quickset.ModelBuilder(
        2, 1, 2, feature_names=["age", "town"], categorical_features={"town": list("abcdefgh")}
    )
    tree = builder.create_tree(5)
    root = builder.add_split_node(tree, None, None, "town", ["b", "e"])
    older = builder.add_split_node(tree, root, 1, "age", 0.1, default_left=True)
    for parent, position, response in ((older, 1, 2.0), (root, 0, -1.0), (older, 0, 0.0)):
        builder.add_leaf_node(tree, parent, position, response)
    assert_exports_agree(builder.get_model().model_, towns()[2], tmp_path)


def test_an_offset_moves_only_the_mean_of_a_distribution(tmp_path):
    frame, signal = mixed(200)
    fitted = QuicksetRegressor(distribution="normal", n_estimators=3)
    fitted.fit(frame, signal, offset=signal / 2)
    assert_exports_agree(fitted.model_, records(frame[:SCORED_ROWS]), tmp_path, offset=0.7)
