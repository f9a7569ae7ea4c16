"""scikit-learn: GradientBoosting compares float32 values, HistGradientBoosting float64 ones."""

from typing import Any

import numpy as np

from quickset.data.frames.values import plain
from quickset.interop.importers.foreign import (
    Columns,
    ForeignModel,
    ForeignTree,
    Hints,
    float32_threshold,
    refuse,
    require_fitted,
    set_bits,
)
from quickset.model.forest import LEAF
from quickset.objectives.links import IDENTITY, LOG, LOGIT, SOFTMAX, Link
from quickset.runtime.errors import ModelError

LIBRARY = "scikit-learn"
# Each link as ours, and what its raw scores are multiplied by.
LINKS: dict[str, tuple[Link, int]] = {
    "IdentityLink": (IDENTITY, 1), "LogLink": (LOG, 1), "LogitLink": (LOGIT, 1),
    "HalfLogitLink": (LOGIT, 2), "MultinomialLogit": (SOFTMAX, 1),
}  # fmt: skip


def predict(source: Any, rows: Any, foreign: ForeignModel) -> Any:
    return getattr(source, "predict_proba", source.predict)(rows)


def read_object(source: Any, hints: Hints) -> ForeignModel:
    kinds = {kind.__name__ for kind in type(source).__mro__}
    if not kinds & {"BaseGradientBoosting", "BaseHistGradientBoosting"}:
        raise ModelError(
            f"Cannot import a {type(source).__name__}: it is not a GradientBoosting or "
            "HistGradientBoosting estimator. If it wraps a booster, import that."
        )
    require_fitted(hasattr(source, "estimators_") or hasattr(source, "_predictors"), source)
    link_name = type(source._loss.link).__name__
    if link_name not in LINKS:
        refuse(LIBRARY, f"its link {link_name} has no equivalent")
    link, scale = LINKS[link_name]
    columns = hints.columns(source.n_features_in_, getattr(source, "feature_names_in_", None))
    is_exact = "BaseGradientBoosting" in kinds
    trees, intercept = _exact(source, scale) if is_exact else _binned(source, scale, columns)
    starts = np.arange(0, len(trees) + 1, len(intercept))
    classes = getattr(source, "classes_", None)
    foreign = ForeignModel(LIBRARY, columns, trees, starts, intercept * scale, link, classes)
    if is_exact:
        foreign.threshold = 0.5
    return foreign


def _exact(source: Any, scale: int) -> tuple[list[ForeignTree], np.ndarray]:
    start = source.init_
    is_dummy = type(start).__name__ in ("DummyRegressor", "DummyClassifier")
    if start != "zero" and (not is_dummy or start.strategy == "stratified"):
        refuse(LIBRARY, f"its init estimator, {start!r}, does not predict a constant")
    trees = [
        _exact_tree(estimator.tree_, output, source.learning_rate * scale)
        for iteration in source.estimators_
        for output, estimator in enumerate(iteration)
    ]
    return trees, source._raw_predict_init(np.zeros((1, source.n_features_in_)))[0]


def _exact_tree(tree: Any, output: int, scale: float) -> ForeignTree:
    left, right = tree.children_left, tree.children_right
    impurity = tree.impurity * tree.weighted_n_node_samples
    return ForeignTree(
        feature=np.where(left == LEAF, LEAF, tree.feature),
        threshold=float32_threshold(tree.threshold),
        missing_left=tree.missing_go_to_left,
        left=left,
        right=right,
        value=tree.value[:, 0, 0] * scale,
        cover=tree.weighted_n_node_samples,
        rows=tree.n_node_samples,
        gain=impurity - impurity[left] - impurity[right],
        output=output,
    )


def _binned(source: Any, scale: int, columns: Columns) -> tuple[list[ForeignTree], np.ndarray]:
    order = np.arange(columns.count)
    if source.is_categorical_ is not None:  # the trees see the categories first, as codes
        order = np.argsort(~source.is_categorical_, kind="stable")
        encoder = source._preprocessor.named_transformers_["encoder"]
        for index, levels in zip(order.tolist(), encoder.categories_, strict=False):
            is_nan = levels[-1] is not None and plain(levels[-1]) is None
            columns.levels[index] = levels[:-1] if is_nan else levels
            if is_nan and any(level is None for level in levels):
                problem = f"it tells None from NaN in {columns.name(index)!r}"
                refuse(LIBRARY, problem, "Train it with one of them for missing values.")
    trees = [
        _binned_tree(predictor, order, output, scale)
        for iteration in source._predictors
        for output, predictor in enumerate(iteration)
    ]
    return trees, source._baseline_prediction.ravel()


def _binned_tree(predictor: Any, order: np.ndarray, output: int, scale: int) -> ForeignTree:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"].astype(bool)
    return ForeignTree(
        feature=np.where(is_leaf, LEAF, order[nodes["feature_idx"]]),
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        left=np.where(is_leaf, LEAF, nodes["left"].astype(np.int64)),
        right=np.where(is_leaf, LEAF, nodes["right"].astype(np.int64)),
        value=nodes["value"] * scale,
        cover=nodes["count"],
        rows=nodes["count"],
        gain=nodes["gain"],
        left_levels={
            node: set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
            for node in np.flatnonzero(nodes["is_categorical"] & ~is_leaf).tolist()
        },
        output=output,
    )
