"""CatBoost: a row goes right if its value, as float32, is over the border or is the level."""

import json
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from quickset.data.frames.table import as_table
from quickset.interop.importers.foreign import (
    Columns,
    ForeignModel,
    ForeignTree,
    Hints,
    float32_threshold,
    output_count,
    refuse,
    require_fitted,
)
from quickset.model.forest import LEAF
from quickset.objectives.links import IDENTITY, LOG, LOGIT, SOFTMAX, Link
from quickset.runtime.errors import ModelError

LIBRARY = "CatBoost"
LINKS: dict[str, Link] = {
    "Logloss": LOGIT, "CrossEntropy": LOGIT, "Focal": LOGIT, "MultiClass": SOFTMAX,
    "Poisson": LOG, "Tweedie": LOG, "MultiLogloss": LOGIT, "MultiCrossEntropy": LOGIT,
}  # fmt: skip
OTHER_LINKS = ("MultiClassOneVsAll", "RMSEWithUncertainty")
MULTI_LABEL = ("MultiLogloss", "MultiCrossEntropy")
SURVIVAL = ("Cox",)  # SurvivalAft gives log times, not risks
RANKING = ("Yeti", "Pair", "Query", "LambdaMart", "Stochastic", "GroupQuantile")  # how names start
PREDICTION_TYPES = {LOGIT: "Probability", SOFTMAX: "Probability", LOG: "Exponent"}
ABSENT_CLASS = -700.0  # the raw score of a class that no training row had
BINARY_START = b"CBM1"
HASH_MASK = 2**32 - 1  # a level's hash is signed in splits and unsigned in the list of levels
STATISTICS = "it uses target statistics (CTRs) of category columns"
NO_PROBABILITIES = "it is a classifier whose loss is not Logloss, CrossEntropy or MultiClass"
ONE_HOT_ADVICE = "A model trained with one_hot_max_size above its number of levels has none."

# A split as feature, threshold, missing_left, and the code of the level that it tests or -1.
Test = tuple[int, float, bool, int]
NO_TEST = (LEAF, 0.0, False, -1)


def load(path: Path) -> Any:
    from catboost import CatBoost

    with path.open("rb") as file:
        kind = "cbm" if file.read(len(BINARY_START)) == BINARY_START else "json"
    return CatBoost().load_model(str(path), kind)


def predict(source: Any, rows: Any, foreign: ForeignModel) -> Any:
    if type(source).__name__ == "CatBoost":  # which gives raw scores unless told
        return source.predict(rows, PREDICTION_TYPES.get(foreign.link, "RawFormulaVal"))
    return getattr(source, "predict_proba", source.predict)(rows)


def read_binary(path: Path, hints: Hints) -> ForeignModel:
    try:
        from catboost import CatBoostError
    except ImportError:
        raise ModelError(
            f"Reading {path} needs the catboost package. Install it, or save the model with "
            "format='json'."
        ) from None
    try:
        return read_object(load(path), hints)
    except CatBoostError as error:
        raise ModelError(f"CatBoost cannot read {path}: {error}") from None


def read_object(source: Any, hints: Hints) -> ForeignModel:
    if not hasattr(source, "is_fitted"):
        raise ModelError(f"CatBoost's {type(source).__name__} is not a model.")
    require_fitted(source.is_fitted(), source)
    if source.get_text_feature_indices() or source.get_embedding_feature_indices():
        refuse(LIBRARY, "it has text or embedding features")
    hints = _with_sampled_levels(hints, source.get_cat_feature_indices())
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        source.save_model(str(path), format="json", pool=_pool_of_levels(source, hints))
        foreign = read_document(json.loads(path.read_bytes()), hints)
    if hasattr(source, "predict_proba") and foreign.link is IDENTITY:
        refuse(LIBRARY, NO_PROBABILITIES)
    return foreign


def _with_sampled_levels(hints: Hints, indices: list[int]) -> Hints:
    if hints.sample is None or not indices:
        return hints
    sampled = {
        index: list(dict.fromkeys(np.asarray(column, object).tolist()))
        for index, column in enumerate(as_table(hints.sample).natives)
        if index in indices
    }
    return replace(hints, categories={**sampled, **hints.categories})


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
        rows[:, index] = list(islice(cycle(map(_hashed_text, levels[index])), n_rows))
    return Pool(rows, cat_features=indices)


def _hashed_text(level: Any) -> str:
    return str(int(level) if isinstance(level, bool | np.bool_) else level)


def read_document(document: dict[str, Any], hints: Hints) -> ForeignModel:
    features, about = document["features_info"], document.get("model_info", {})
    loss = _loss(about)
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
    listed = set(columns.levels)
    test_of = _test_reader(features, columns)
    scale, bias = document.get("scale_and_bias", (1, 0))
    if "trees" in document:
        trees = [_nested_tree(tree, test_of) for tree in document["trees"]]
    else:
        trees = [_symmetric_tree(tree, test_of) for tree in document["oblivious_trees"]]
    trees = [replace(tree, value=tree.value * scale) for tree in trees]
    n_outputs = output_count(trees[0].value.shape[1] if trees else np.size(bias))
    intercept = np.broadcast_to(bias if np.size(bias) else 0.0, n_outputs)
    link = LINKS.get(loss, IDENTITY)
    foreign = ForeignModel(LIBRARY, columns, trees, np.arange(len(trees) + 1), intercept, link)
    foreign.splits_have_statistics = False
    foreign.unseen_goes_right = {
        each["flat_feature_index"] for each in features.get("categorical_features", ())
    }
    foreign.partly_listed = foreign.unseen_goes_right - listed
    if loss in SURVIVAL or loss.startswith(RANKING):
        foreign.special_task = "survival" if loss in SURVIVAL else "ranking"
    elif link in (LOGIT, SOFTMAX) and loss not in MULTI_LABEL:
        _find_classes(foreign, about.get("class_params", {}))
    elif link is IDENTITY and "class_params" in about:
        refuse(LIBRARY, NO_PROBABILITIES)
    if "binclass_probability_threshold" in about:
        foreign.threshold = float(np.nextafter(float(about["binclass_probability_threshold"]), 1))
    return foreign


def _loss(about: dict[str, Any]) -> str:
    """A sum of models has no parameters, but records the loss that its parts share."""
    if "params" in about and "loss_function" in about["params"]:
        return about["params"]["loss_function"]["type"]
    return json.loads(about.get("loss_function", "{}")).get("type", "")


def _find_classes(foreign: ForeignModel, recorded: dict[str, Any]) -> None:
    """The trees score only the classes that training saw, of those that were declared."""
    seen = recorded.get("class_to_label") or range(max(2, len(foreign.intercept)))
    present, names = np.array(seen, int), recorded.get("class_names")
    declared = output_count(len(names or ()) or recorded.get("classes_count") or len(present))
    if foreign.link is SOFTMAX and declared > len(present):

        def widened(values: np.ndarray, absent: float) -> np.ndarray:
            wide = np.full((*values.shape[:-1], declared), absent)
            wide[..., present] = values
            return wide

        foreign.trees = [replace(tree, value=widened(tree.value, 0.0)) for tree in foreign.trees]
        foreign.intercept, present = widened(foreign.intercept, ABSENT_CLASS), np.arange(declared)
    labels = np.array(names)[present] if names else present
    foreign.classes = (
        labels.astype(float) if recorded.get("class_label_type") == "Float" else labels
    )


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
                "Import the object or .cbm file with the training rows as sample=, or with "
                "categories={column: levels}; or save it with "
                "save_model(path, format='json', pool=training_pool).",
            )
        tested = [texts[value & HASH_MASK] for value in hashes]
        columns.levels[index] = list(
            dict.fromkeys([*tested, *map(_hashed_text, columns.levels.get(index, ()))])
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
