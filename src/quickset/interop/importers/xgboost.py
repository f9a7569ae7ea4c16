"""XGBoost: a row goes left if its value, as float32, is under the threshold."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from quickset.interop.importers import ubjson
from quickset.interop.importers.foreign import (
    ForeignModel,
    ForeignTree,
    Hints,
    drop_classes,
    float32_threshold,
    label_classes,
    output_count,
    refuse,
    require_fitted,
)
from quickset.model.forest import LEAF
from quickset.objectives.links import IDENTITY, LOG, LOGIT, SOFTMAX, SORTED, Link
from quickset.runtime.errors import ModelError

LIBRARY = "XGBoost"
LINKS: dict[str, Link] = {
    "binary:logistic": LOGIT, "reg:logistic": LOGIT, "binary:logitraw": IDENTITY,
    "multi:softprob": SOFTMAX, "multi:softmax": SOFTMAX,
    "count:poisson": LOG, "reg:gamma": LOG, "reg:tweedie": LOG,
    "survival:cox": LOG, "survival:aft": LOG,
    "reg:squarederror": IDENTITY, "reg:linear": IDENTITY, "reg:squaredlogerror": IDENTITY,
    "reg:pseudohubererror": IDENTITY, "reg:absoluteerror": IDENTITY,
    "reg:quantileerror": IDENTITY, "reg:expectileerror": IDENTITY,
    "rank:pairwise": IDENTITY, "rank:ndcg": IDENTITY, "rank:map": IDENTITY,
}  # fmt: skip
SPECIAL_TASKS: dict[str, Any] = {
    "rank": "ranking",
    "survival:cox": "survival",
}  # AFT gives times, not risks
DELETED = 2**31 - 1  # the feature of a pruned node
FIRST_VERSION_WITH_LEVELS = [3, 1]
FIRST_VERSION_SORTING = [3, 4]  # each row's quantiles
FIRST_VERSION_WITH_UNICODE = [3, 4]
GIVE_LEVELS = (
    "Give some rows of the training frame as sample=, or the levels, in the order of their codes, "
    "as categories={column: levels}."
)


def load(path: Path) -> Any:
    """As a Booster, or as the kind of estimator that saved it."""
    from xgboost import Booster, XGBClassifier, XGBRanker, XGBRegressor

    booster = Booster(model_file=path)
    if (recorded := booster.attr("scikit_learn")) is None:
        return booster
    kinds = {"classifier": XGBClassifier, "ranker": XGBRanker}
    estimator = kinds.get(json.loads(recorded).get("_estimator_type"), XGBRegressor)()
    estimator.load_model(path)
    return estimator


def predict(source: Any, rows: Any, foreign: ForeignModel) -> Any:
    from xgboost import DMatrix

    if hasattr(source, "get_booster"):
        return getattr(source, "predict_proba", source.predict)(rows)
    matrix = DMatrix(rows, enable_categorical=True)
    return source.predict(matrix, validate_features=matrix.feature_names is not None)


def read_object(source: Any, hints: Hints) -> ForeignModel:
    if hasattr(source, "get_booster"):
        require_fitted(source.__sklearn_is_fitted__(), source)
    booster = source.get_booster() if hasattr(source, "get_booster") else source
    if not hasattr(booster, "save_raw"):
        raise ModelError(f"XGBoost's {type(source).__name__} is not a model.")
    try:
        saved = bytes(booster.save_raw("ubj"))
    except ValueError as error:
        raise ModelError("XGBoost cannot save this booster. Has it been trained?") from error
    estimator = {
        "classes_": getattr(source, "classes_", None),
        "missing": getattr(source, "missing", None),
    }
    return _read(ubjson.loads(saved), hints, None if booster is source else estimator)


def read_document(document: dict[str, Any], hints: Hints) -> ForeignModel:
    """The file of an estimator, unlike that of a Booster, has a record of the estimator."""
    recorded = document["learner"]["attributes"].get("scikit_learn")
    return _read(document, hints, None if recorded is None else json.loads(recorded))


def _as_its_estimator(foreign: ForeignModel, estimator: dict[str, Any]) -> None:
    if (classes := estimator.get("classes_")) is not None:
        label_classes(foreign, classes)
    elif estimator.get("_estimator_type") != "classifier":
        drop_classes(foreign)
    missing = estimator.get("missing")
    if missing is not None and not np.isnan(missing):
        _treat_as_missing(foreign, np.float32(missing))


def _treat_as_missing(foreign: ForeignModel, value: np.float32) -> None:
    if value == -np.inf:
        refuse(LIBRARY, "it treats -inf as missing")
    low = np.nextafter(float32_threshold(value, strict=True), np.inf)
    foreign.absent_is_missing = bool(value != 0)
    foreign.missing_range = float(low), float(float32_threshold(value))
    for tree in foreign.trees:
        tree.range_is_missing = True
    if value.is_integer() and abs(value) < 2**62:
        foreign.coded = {index: [int(value)] for index in foreign.coded}


def _read(document: dict[str, Any], hints: Hints, estimator: dict[str, Any] | None) -> ForeignModel:
    learner = document["learner"]
    booster, settings = learner["gradient_booster"], learner["learner_model_param"]
    objective = learner["objective"]["name"]
    if booster["name"] not in ("gbtree", "dart"):
        refuse(LIBRARY, f"its booster is {booster['name']!r}, which has no trees")
    n_outputs = output_count(max(int(settings["num_class"]), int(settings.get("num_target", 1))))
    link = _link(objective, n_outputs, list(document["version"]))
    model = booster.get("gbtree", booster)["model"]
    attributes = learner["attributes"]
    starts = _iteration_starts(attributes, model, n_outputs)
    if estimator is not None and "best_score" in attributes:  # a Booster predicts with all rounds
        starts = starts[: int(attributes.get("best_iteration", len(starts))) + 2]
    weights = booster.get("weight_drop", model.get("weight_drop", []))
    trees = [
        _tree(model["trees"][i], int(model["tree_info"][i]), weights[i] if len(weights) else 1)
        for i in range(starts[-1])
    ]
    columns = hints.columns(int(settings["num_feature"]), learner.get("feature_names") or None)
    foreign = ForeignModel(
        LIBRARY, columns, trees, starts, _intercept(settings, link, n_outputs), link
    )
    if link is SOFTMAX or (objective == "binary:logistic" and n_outputs == 1):
        foreign.classes = np.arange(max(2, n_outputs))
    foreign.absent_is_missing = True
    foreign.special_task = SPECIAL_TASKS.get("rank" if objective.startswith("rank:") else objective)
    _find_categories(foreign, document, model, hints)
    if estimator is not None:
        _as_its_estimator(foreign, estimator)
    return foreign


def _link(objective: str, n_outputs: int, version: list[int]) -> Link:
    if objective not in LINKS or (objective == "reg:expectileerror" and n_outputs > 1):
        refuse(LIBRARY, f"its objective {objective!r} has no equivalent link")
    if objective == "reg:quantileerror" and n_outputs > 1 and version >= FIRST_VERSION_SORTING:
        return SORTED
    return LINKS[objective]


def _iteration_starts(attributes: dict[str, str], model: dict[str, Any], n_outputs: int) -> Any:
    if "iteration_indptr" in model:
        return model["iteration_indptr"]
    n_parallel = int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    if n_outputs > 1:  # an output's trees lie together
        n_parallel = int(np.argmax(np.append(model["tree_info"], 1) != 0))
    elif "best_ntree_limit" in attributes:  # before 1.6, the only trace of a forest's size
        n_parallel = int(attributes["best_ntree_limit"]) // (int(attributes["best_iteration"]) + 1)
    n_trees = len(model["trees"])
    return [*range(0, n_trees, n_outputs * max(1, n_parallel)), n_trees]


def _intercept(settings: dict[str, Any], link: Link, n_outputs: int) -> np.ndarray:
    base = np.array(json.loads(settings["base_score"]), np.float32)
    with np.errstate(all="ignore"):  # the validator refuses what is not finite
        if link is LOGIT:
            base = -np.log(1 / base - 1)  # in float32, as XGBoost does
        elif link is LOG:
            base = np.log(base)
    return np.broadcast_to(base, n_outputs)


def _tree(fields: dict[str, Any], output: int, weight: float) -> ForeignTree:
    def column(name: str, dtype: Any) -> np.ndarray:
        return np.asarray(fields[name], dtype)

    left, right = column("left_children", np.int32), column("right_children", np.int32)
    is_leaf, feature = left == LEAF, column("split_indices", np.int64)
    conditions = column("split_conditions", np.float32).astype(np.float64)
    value, width = conditions, int(fields["tree_param"]["size_leaf_vector"])
    if width > 1 and "leaf_weights" in fields:  # a leaf's right child is its place among these
        value = column("leaf_weights", np.float32).reshape(-1, width)[np.where(is_leaf, right, 0)]
    elif width > 1:
        value = column("base_weights", np.float32).reshape(-1, width)
    spans = (fields.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes"))
    sets = {
        int(node): np.array(fields["categories"][start : start + size], np.int64)
        for node, start, size in zip(*spans, strict=True)
        if not is_leaf[node]
    }
    # XGBoost sends listed levels right, and no value is under -inf: such splits change sides.
    is_mirrored = conditions == -np.inf
    threshold = np.where(is_mirrored, np.inf, float32_threshold(conditions, strict=True))
    is_mirrored[list(sets)] = True
    kept = feature != DELETED
    number = np.cumsum(kept) - 1

    def children(usual: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.where(is_leaf, LEAF, number[np.where(is_mirrored, other, usual) * ~is_leaf])[kept]

    def statistic(name: str) -> Any:
        return column(name, np.float32)[kept] if len(fields.get(name, ())) else 0.0

    return ForeignTree(
        feature=np.where(is_leaf, LEAF, feature)[kept],
        threshold=threshold[kept],
        missing_left=(column("default_left", bool) != is_mirrored)[kept],
        left=children(left, right),
        right=children(right, left),
        value=value[kept] * np.float64(np.float32(weight)),
        cover=statistic("sum_hessian"),
        gain=statistic("loss_changes"),
        left_levels={int(number[node]): codes for node, codes in sets.items()},
        output=output,
    )


def _find_categories(
    foreign: ForeignModel, document: dict[str, Any], model: dict[str, Any], hints: Hints
) -> None:
    learner, columns, version = document["learner"], foreign.columns, list(document["version"])
    recorded, sampled = model.get("cats", {}).get("enc", []), hints.sample_categories()
    indices = {index for index, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    indices |= {int(tree.feature[node]) for tree in foreign.trees for node in tree.left_levels}
    for index in sorted(indices - columns.levels.keys()):
        name, record = columns.name(index), recorded[index] if index < len(recorded) else {}
        is_recorded = len(record.get("values", ())) or len(record.get("offsets", ())) > 1
        if is_recorded and (levels := _levels(record, version)) is not None:
            columns.levels[index] = levels
        elif index in sampled and (not is_recorded or _could_be(sampled[index], record)):
            columns.levels[index] = sampled[index]
        elif is_recorded:
            problem = f"versions before 3.4 garble the non-ASCII levels of {name!r}"
            refuse(LIBRARY, problem, GIVE_LEVELS)
        elif learner.get("feature_names") and version < FIRST_VERSION_WITH_LEVELS:
            problem = f"versions before 3.1 do not record the levels of {name!r}"
            refuse(LIBRARY, problem, GIVE_LEVELS)
        else:
            foreign.coded[index] = []
            foreign.unseen_goes_right.add(index)
            foreign.partly_listed.add(index)


def _levels(record: dict[str, Any], version: list[int]) -> list[Any] | None:
    """None if they are garbled."""
    if "offsets" not in record:
        return np.asarray(record["values"]).tolist()
    text = _text_of(record)
    if version < FIRST_VERSION_WITH_UNICODE and not text.isascii():
        return None
    return [text[start:stop].decode() for start, stop in pairwise(record["offsets"])]


def _could_be(levels: Any, garbled: dict[str, Any]) -> bool:
    """A garbled record holds the start of the levels' text."""
    text = "".join(map(str, levels)).encode()
    return len(levels) == len(garbled["offsets"]) - 1 and text.startswith(_text_of(garbled))


def _text_of(record: dict[str, Any]) -> bytes:
    return np.asarray(record["values"]).astype(np.uint8).tobytes()
