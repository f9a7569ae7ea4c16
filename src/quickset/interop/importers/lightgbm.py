"""LightGBM: a row goes left if its float64 value is at most the threshold."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from quickset.interop.importers.foreign import (
    Foreign,
    ForeignTree,
    Hints,
    label_classes,
    output_count,
    refuse,
    require_fitted,
    set_bits,
)
from quickset.model.forest import LEAF
from quickset.objectives.links import LinkName
from quickset.runtime.errors import ModelError

LIBRARY = "LightGBM"
LINKS: dict[str, LinkName] = {
    "binary": "logit", "cross_entropy": "logit", "multiclass": "softmax",
    "poisson": "log", "gamma": "log", "tweedie": "log",
    "regression": "identity", "regression_l1": "identity", "huber": "identity",
    "fair": "identity", "quantile": "identity", "mape": "identity",
    "lambdarank": "identity", "rank_xendcg": "identity", "custom": "identity",
}  # fmt: skip
ZERO = float(np.float32(1e-35))  # LightGBM reads anything no larger than this as zero
IS_CATEGORICAL, DEFAULT_LEFT = 1, 2  # bits of a split's decision type; the next two follow
NOTHING_IS_MISSING, ZERO_IS_MISSING = 0, 1


def read_object(source: Any, hints: Hints) -> Foreign:
    booster = source
    if hasattr(source, "__sklearn_is_fitted__"):
        require_fitted(source.__sklearn_is_fitted__(), source)
        booster = source.booster_
    if not hasattr(booster, "dump_model"):
        raise ModelError(f"LightGBM's {type(source).__name__} is not a single model.")
    foreign = read_text(booster.model_to_string(), hints)  # which stops at the best iteration
    if hasattr(source, "classes_"):
        label_classes(foreign, source.classes_)
    return foreign


def read_text(text: str, hints: Hints) -> Foreign:
    body, end, footer = text.partition("\nend of trees")
    if not end:
        raise ModelError("This LightGBM model is cut short: it has no 'end of trees' line.")
    header, *blocks = (
        dict(line.partition("=")[::2] for line in block.split("\n"))
        for block in body.split("\nTree=")
    )
    objective, *options = header.get("objective", "custom").split()
    if objective not in LINKS or "sqrt" in options:
        refuse(LIBRARY, f"its objective {header['objective']!r} has no equivalent link")
    link, n_outputs = LINKS[objective], output_count(int(header["num_tree_per_iteration"]))
    scale = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    if "average_output" in header:
        scale /= max(1, len(blocks) // n_outputs)
    names = header["feature_names"].split(" ")
    is_named = names != [f"Column_{index}" for index in range(len(names))]
    foreign = Foreign(
        LIBRARY,
        hints.columns(int(header["max_feature_idx"]) + 1, names if is_named else None),
        [_tree(block, index % n_outputs, scale) for index, block in enumerate(blocks)],
        np.arange(0, len(blocks) + 1, n_outputs),
        np.zeros(n_outputs),
        link,
        np.arange(max(2, n_outputs)) if objective in ("binary", "multiclass") else None,
        missing_range=(-ZERO, ZERO),
    )
    _find_categories(foreign, header["feature_infos"].split(), footer)
    return foreign


def _tree(fields: dict[str, str], output: int, scale: float) -> ForeignTree:
    """The splits, and after them the leaves."""
    if fields.get("is_linear", "0") != "0":
        refuse(LIBRARY, "it has linear trees, whose leaves are not constants")

    def numbers(name: str, dtype: Any = np.float64) -> np.ndarray:
        return np.array(fields.get(name, "").split(), dtype)

    def padded(of_splits: np.ndarray, fill: Any = 0) -> np.ndarray:
        return np.concatenate([of_splits, np.full(len(values), fill, of_splits.dtype)])

    def children(name: str) -> np.ndarray:
        child = numbers(name, np.int32)
        return padded(np.where(child < 0, len(kinds) + ~child, child), LEAF)

    values, kinds = numbers("leaf_value") * scale, numbers("decision_type", np.int32)
    threshold, is_set, missing = numbers("threshold"), kinds & IS_CATEGORICAL > 0, kinds >> 2 & 3
    sets = {}
    if is_set.any():
        words, bounds = numbers("cat_threshold", np.uint32), numbers("cat_boundaries", np.int64)
        for node in np.flatnonzero(is_set).tolist():
            sets[node] = set_bits(
                words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]]
            )
    missing_left = np.where(missing == NOTHING_IS_MISSING, threshold >= 0, kinds & DEFAULT_LEFT > 0)
    around_zero = np.where(threshold >= 0, ZERO, np.nextafter(-ZERO, -np.inf))
    rows = np.concatenate([numbers("internal_count", np.int64), numbers("leaf_count", np.int64)])
    return ForeignTree(
        feature=padded(numbers("split_feature", np.int32), LEAF),
        threshold=padded(np.where(abs(threshold) <= ZERO, around_zero, threshold)),
        missing_left=padded(missing_left & ~is_set),
        left=children("left_child"),
        right=children("right_child"),
        value=np.concatenate([np.zeros(len(kinds)), values]),
        cover=rows if len(rows) else 0,  # LightGBM's own SHAP values count rows
        rows=rows if len(rows) else 0,
        gain=padded(numbers("split_gain")),
        left_levels=sets,
        output=output,
        range_is_missing=padded((missing == ZERO_IS_MISSING) & ~is_set),
    )


def _find_categories(foreign: Foreign, ranges: list[str], footer: str) -> None:
    """A column's range is "[least:most]", its codes as "-1:0:2", or "none" if it went unused."""
    for index, text in enumerate(ranges):
        if text != "none" and not text.startswith("["):
            foreign.coded[index] = [code for code in map(int, text.split(":")) if code >= 0]
    recorded = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    lists = (json.loads(recorded[1]) if recorded else None) or []
    if len(foreign.columns.levels) >= len(lists):
        return
    listed = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.MULTILINE)
    declared = sorted({*foreign.coded, *map(int, listed[1].split(",") if listed else ())})
    # LightGBM records the levels of a frame's category columns, but not which columns they were.
    for candidates in (declared, list(range(len(ranges)))):
        earliest = _matched(lists, candidates, ranges)
        if earliest and earliest == _matched(lists[::-1], candidates[::-1], ranges)[::-1]:
            for index, levels in zip(earliest, lists, strict=True):
                foreign.columns.levels.setdefault(index, levels)
            return
    refuse(
        LIBRARY,
        f"it records the levels of {len(lists)} pandas category column(s), but not which they are",
        "Give every such column's levels, in the order of their codes, as "
        "categories={column: levels}.",
    )


def _matched(lists: list[list[Any]], candidates: Iterable[int], ranges: list[str]) -> list[int]:
    """For each list of levels in turn, the next column that could hold its codes; or nothing."""
    remaining, found = iter(candidates), []
    for levels in lists:
        found.append(next((i for i in remaining if _holds_codes(ranges[i], len(levels))), -1))
    return [] if -1 in found else found


def _holds_codes(text: str, n_levels: int) -> bool:
    values = [] if text == "none" else map(float, text.strip("[]").split(":"))
    return all(value.is_integer() and -1 <= value < n_levels for value in values)
