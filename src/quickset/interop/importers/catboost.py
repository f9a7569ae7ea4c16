"""CatBoost: a row goes right if its value, as float32, is over the border or is the level."""

import json
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from quickset.interop.importers.foreign import (
    Columns,
    Foreign,
    ForeignTree,
    Hints,
    float32_threshold,
    output_count,
    refuse,
    require_fitted,
)
from quickset.model.forest import LEAF
from quickset.objectives.links import LinkName
from quickset.runtime.errors import ModelError

LIBRARY = "CatBoost"
LINKS: dict[str, LinkName] = {
    "Logloss": "logit", "CrossEntropy": "logit", "Focal": "logit", "MultiClass": "softmax",
    "Poisson": "log", "Tweedie": "log",
}  # fmt: skip
OTHER_LINKS = ("MultiClassOneVsAll", "MultiLogloss", "MultiCrossEntropy", "RMSEWithUncertainty")
HASH_MASK = 2**32 - 1  # a level's hash is signed in splits and unsigned in the list of levels
STATISTICS = "it uses target statistics (CTRs) of category columns"
ONE_HOT_ADVICE = "A model trained with one_hot_max_size above its number of levels has none."

# A split as feature, threshold, missing_left, and the code of the level that it tests or -1.
Test = tuple[int, float, bool, int]
NO_TEST = (LEAF, 0.0, False, -1)


def read_binary(path: Path, hints: Hints) -> Foreign:
    try:
        from catboost import CatBoost, CatBoostError
    except ImportError:
        raise ModelError(
            f"Reading {path} needs the catboost package. Install it, or save the model with "
            "format='json'."
        ) from None
    try:
        return read_object(CatBoost().load_model(str(path)), hints)
    except CatBoostError as error:
        raise ModelError(f"CatBoost cannot read {path}: {error}") from None


def read_object(source: Any, hints: Hints) -> Foreign:
    if not hasattr(source, "is_fitted"):
        raise ModelError(f"CatBoost's {type(source).__name__} is not a model.")
    require_fitted(source.is_fitted(), source)
    if source.get_text_feature_indices() or source.get_embedding_feature_indices():
        refuse(LIBRARY, "it has text or embedding features")
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        source.save_model(str(path), format="json", pool=_pool_of_levels(source, hints))
        foreign = read_document(json.loads(path.read_bytes()), hints)
    if hasattr(source, "predict_proba") and foreign.classes is None:
        refuse(LIBRARY, "it is a classifier whose loss is not Logloss, CrossEntropy or MultiClass")
    return foreign


def _pool_of_levels(source: Any, hints: Hints) -> Any:
    """Rows holding every given level, from which CatBoost writes out the levels' hashes."""
    from catboost import Pool

    levels = hints.columns(len(source.feature_names_), source.feature_names_).levels
    indices = source.get_cat_feature_indices()
    n_rows = max((len(levels[index]) for index in indices if index in levels), default=0)
    if not n_rows:
        return None
    rows = np.zeros((n_rows, len(source.feature_names_)), object)
    for index in levels.keys() & indices:
        rows[:, index] = list(islice(cycle(map(str, levels[index])), n_rows))
    return Pool(rows, cat_features=indices)


def read_document(document: dict[str, Any], hints: Hints) -> Foreign:
    features, about = document["features_info"], document.get("model_info", {})
    loss = about.get("params", {}).get("loss_function", {}).get("type")
    if loss in OTHER_LINKS:
        refuse(LIBRARY, f"its loss {loss!r} has no equivalent link")
    if features.get("ctrs"):
        refuse(LIBRARY, STATISTICS, ONE_HOT_ADVICE)
    if features.get("text_features") or features.get("embedding_features"):
        refuse(LIBRARY, "it has text or embedding features")
    described = [*features.get("float_features", ()), *features.get("categorical_features", ())]
    names = {each["flat_feature_index"]: each.get("feature_id", "") for each in described}
    is_named = any(name not in ("", str(index)) for index, name in names.items())
    columns = hints.columns(len(names), [names[i] for i in range(len(names))] if is_named else None)
    test_of = _test_reader(features, columns)
    scale, bias = document.get("scale_and_bias", (1, 0))
    if "trees" in document:
        trees = [_nested_tree(tree, test_of) for tree in document["trees"]]
    else:
        trees = [_symmetric_tree(tree, test_of) for tree in document["oblivious_trees"]]
    trees = [replace(tree, value=tree.value * scale) for tree in trees]
    n_outputs = output_count(trees[0].value.shape[1] if trees else np.size(bias))
    intercept = np.broadcast_to(bias if np.size(bias) else 0.0, n_outputs)
    link = LINKS.get(loss, "identity")
    foreign = Foreign(LIBRARY, columns, trees, np.arange(len(trees) + 1), intercept, link)
    foreign.splits_have_statistics = False
    foreign.unseen_goes_right = {
        each["flat_feature_index"] for each in features.get("categorical_features", ())
    }
    if link in ("logit", "softmax"):
        foreign.classes = _classes(about, max(2, n_outputs))
    if "binclass_probability_threshold" in about:
        foreign.threshold = float(np.nextafter(float(about["binclass_probability_threshold"]), 1))
    return foreign


def _classes(about: dict[str, Any], count: int) -> np.ndarray:
    recorded = about.get("class_params", {})
    names, present = recorded.get("class_names"), recorded.get("class_to_label") or range(count)
    labels = np.array([names[int(i)] for i in present] if names else list(present))
    return labels.astype(float) if recorded.get("class_label_type") == "Float" else labels


def _test_reader(features: dict[str, Any], columns: Columns) -> Callable[[Any], Test]:
    """Also gives each category column its levels."""
    numbers = {each["feature_index"]: each for each in features.get("float_features", ())}
    texts = {each["hash"]: each["value"] for each in features.get("cat_features_hash", ())}
    categories = {}
    for each in features.get("categorical_features", ()):
        index, hashes = each["flat_feature_index"], each.get("values", ())
        if any(value & HASH_MASK not in texts for value in hashes):
            refuse(
                LIBRARY,
                f"it records only hashes of the levels of {columns.name(index)!r}",
                "Import the object or .cbm file with categories={column: levels}, or save it with "
                "save_model(path, format='json', pool=training_pool).",
            )
        tested = [texts[value & HASH_MASK] for value in hashes]
        columns.levels[index] = list(
            dict.fromkeys([*tested, *map(str, columns.levels.get(index, ()))])
        )
        categories[each["feature_index"]] = (
            index,
            {value: code for code, value in enumerate(hashes)},
        )

    def test_of(split: dict[str, Any]) -> Test:
        if split["split_type"] == "OneHotFeature":
            index, codes = categories[split["cat_feature_index"]]
            return index, 0.0, False, codes[split["value"]]
        if split["split_type"] != "FloatFeature":
            refuse(LIBRARY, f"it has splits of type {split['split_type']!r}")
        number = numbers[split["float_feature_index"]]
        missing_left = number.get("nan_value_treatment") != "AsTrue"
        return number["flat_feature_index"], split["border"], missing_left, -1

    return test_of


def _symmetric_tree(tree: dict[str, Any], test_of: Callable[[Any], Test]) -> ForeignTree:
    """Each depth has one test; the last listed is the root's."""
    tests = [*map(test_of, reversed(tree["splits"] or ())), NO_TEST]
    n_leaves = 2 ** (len(tests) - 1)
    values = np.array(tree["leaf_values"], np.float64).reshape(n_leaves, -1)
    weights = np.broadcast_to(tree.get("leaf_weights") or 0.0, n_leaves)
    return _tree(np.repeat(tests, 2 ** np.arange(len(tests)), axis=0), values, weights)


def _nested_tree(root: dict[str, Any], test_of: Callable[[Any], Test]) -> ForeignTree:
    nodes = [root]
    for node in nodes:
        nodes.extend((node["left"], node["right"]) if "split" in node else ())
    leaves = [node for node in nodes if "split" not in node]
    return _tree(
        np.array([test_of(node["split"]) if "split" in node else NO_TEST for node in nodes]),
        np.array([leaf["value"] for leaf in leaves], np.float64).reshape(len(leaves), -1),
        np.array([leaf.get("weight", 0.0) for leaf in leaves]),
    )


def _tree(tests: np.ndarray, leaf_values: np.ndarray, leaf_weights: np.ndarray) -> ForeignTree:
    """From tests in breadth-first order, and the leaves in the same order."""
    feature, border, missing_left, code = tests.T
    is_split, is_set = feature != LEAF, code >= 0
    first = 2 * np.cumsum(is_split) - 1
    value, cover = np.zeros((len(tests), leaf_values.shape[1])), np.zeros(len(tests))
    value[~is_split], cover[~is_split] = leaf_values, leaf_weights
    return ForeignTree(
        feature=feature.astype(np.int32),
        threshold=float32_threshold(border.astype(np.float32)),
        missing_left=missing_left.astype(bool),
        left=np.where(is_split, first + is_set, LEAF),  # the level tested goes left here
        right=np.where(is_split, first + ~is_set, LEAF),
        value=value,
        cover=cover,
        left_levels={node: np.array([int(code[node])]) for node in np.flatnonzero(is_set).tolist()},
    )
