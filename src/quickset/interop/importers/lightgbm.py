"""LightGBM: a row goes left if its float64 value is at most the threshold."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from quickset.data.frames.spelling import PLAIN
from quickset.interop.importers.foreign import (
    ForeignModel,
    ForeignTree,
    Hints,
    drop_classes,
    label_classes,
    output_count,
    refuse,
    require_fitted,
    set_bits,
)
from quickset.model.forest import LEAF
from quickset.objectives.links import IDENTITY, LOG, LOGIT, SOFTMAX, Link
from quickset.runtime.errors import ModelError, warn

LIBRARY = "LightGBM"
LINKS: dict[str, Link] = {
    "binary": LOGIT, "cross_entropy": LOGIT, "multiclass": SOFTMAX,
    "poisson": LOG, "gamma": LOG, "tweedie": LOG,
    "regression": IDENTITY, "regression_l1": IDENTITY, "huber": IDENTITY,
    "fair": IDENTITY, "quantile": IDENTITY, "mape": IDENTITY,
    "lambdarank": IDENTITY, "rank_xendcg": IDENTITY, "custom": IDENTITY,
}  # fmt: skip
RANKING = ("lambdarank", "rank_xendcg")
ZERO = float(np.float32(1e-35))  # LightGBM reads anything no larger than this as zero
IS_CATEGORICAL, DEFAULT_LEFT = 1, 2  # bits of a split's decision type; the next two follow
NOTHING_IS_MISSING, ZERO_IS_MISSING = 0, 1
EXACT_IN_FLOAT32 = 2**24
NAME_CATEGORIES = (
    "Give some rows of the training frame as sample=, or every such column's levels, in the "
    "order of their codes, as categories={column: levels}."
)


def load(path: Path) -> Any:
    from lightgbm import Booster

    return Booster(model_file=path)


def predict(source: Any, rows: Any, foreign: ForeignModel) -> Any:
    return getattr(source, "predict_proba", source.predict)(rows)


def read_object(source: Any, hints: Hints) -> ForeignModel:
    booster = source
    if hasattr(source, "__sklearn_is_fitted__"):
        require_fitted(source.__sklearn_is_fitted__(), source)
        booster = source.booster_
    if not hasattr(booster, "dump_model"):
        raise ModelError(f"LightGBM's {type(source).__name__} is not a single model.")
    foreign = read_text(booster.model_to_string(), hints)  # which stops at the best iteration
    if hasattr(source, "classes_"):
        label_classes(foreign, source.classes_)
    elif booster is not source:
        drop_classes(foreign)
    return foreign


def read_text(text: str, hints: Hints) -> ForeignModel:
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
    foreign = ForeignModel(
        LIBRARY,
        hints.columns(int(header["max_feature_idx"]) + 1, names if is_named else None),
        [_tree(block, index % n_outputs, scale) for index, block in enumerate(blocks)],
        np.arange(0, len(blocks) + 1, n_outputs),
        np.zeros(n_outputs),
        link,
        np.arange(max(2, n_outputs)) if objective in ("binary", "multiclass") else None,
        special_task="ranking" if objective in RANKING else None,
        missing_range=(-ZERO, ZERO),
    )
    foreign.rounds_integers = any(
        np.any(np.isfinite(tree.threshold) & (abs(tree.threshold) >= EXACT_IN_FLOAT32))
        for tree in foreign.trees
    )
    _find_categories(foreign, header["feature_infos"].split(), footer, hints)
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


def _find_categories(foreign: ForeignModel, ranges: list[str], footer: str, hints: Hints) -> None:
    """A column's range is "[least:most]", its codes as "-1:0:2", or "none" if it went unused."""
    for index, text in enumerate(ranges):
        if text != "none" and not text.startswith("["):
            foreign.coded[index] = [code for code in map(int, text.split(":")) if code >= 0]
    recorded = re.search(r"^pandas_categorical:(.*)", footer, re.MULTILINE)
    lists = (json.loads(recorded[1]) if recorded else None) or []
    positions: list[int | None] = list(hints.sample_categories())
    if len(positions) != len(lists):
        if len(foreign.columns.levels) >= len(lists):
            return
        listed = re.search(r"^\[categorical_feature: ([\d,]+)\]", footer, re.MULTILINE)
        declared = {*foreign.coded, *map(int, listed[1].split(",") if listed else ())}
        positions = _inferred_positions(lists, ranges, declared)
    for position, levels in zip(positions, lists, strict=True):
        if position is not None:
            foreign.columns.levels.setdefault(position, levels)


def _inferred_positions(lists: list[list[Any]], ranges: list[str], declared: set[int]) -> Any:
    """LightGBM records the levels of a frame's category columns, but not which columns they were.

    They are usually the ones that it split as categories. But it splits an ordered category as a
    number, and can be told that a column of integers is a category, which leaves the same record.
    A wrong guess about levels of text would show, as text in a column of numbers. One about levels
    that are numbers would not, so no column of numbers may suit them as well.
    """
    highest = [_highest_code(text) for text in ranges]
    are_numbers = [all(map(_reads_as_number, each)) for each in lists]

    def holds(item: int, column: int) -> bool:
        return highest[column] < len(lists[item])

    def is_usual(item: int, column: int) -> bool:
        return column in declared and holds(item, column)

    def is_possible(item: int, column: int) -> bool:
        return (column in declared or are_numbers[item]) and holds(item, column)

    def fills(item: int, column: int) -> bool:
        return highest[column] == len(lists[item]) - 1

    def is_likely(item: int, column: int) -> bool:
        return is_possible(item, column) and (column in declared or fills(item, column))

    items, columns = range(len(lists)), range(len(ranges))
    usual = _matched(items, columns, is_usual)
    others_fit_better = not all(map(fills, items, usual)) and _matched(items, columns, fills)
    has_usual_places = bool(usual) and not others_fit_better
    found = _sole_positions(lists, len(ranges), is_likely if has_usual_places else holds)
    doubt = f"records the levels of {len(lists)} pandas category column(s), but not which they are"
    if found is None:
        refuse(LIBRARY, f"it {doubt}", NAME_CATEGORIES)
    if has_usual_places and _sole_positions(lists, len(ranges), is_possible) is None:
        warn(f"This {LIBRARY} model {doubt}, so the likeliest were taken. {NAME_CATEGORIES}")
    return found


def _sole_positions(
    lists: list[list[Any]], n_columns: int, suits: Callable[[int, int], bool]
) -> list[int | None] | None:
    """Each list's column, if there is one way to place them in order.

    Levels that equal their codes need no column, so theirs may stay unknown.
    """
    items, columns = range(len(lists)), range(n_columns)
    earliest = _matched(items, columns, suits)
    latest = _matched(items[::-1], columns[::-1], suits)[::-1]
    found = [first if first == last else None for first, last in zip(earliest, latest, strict=True)]
    is_known = found and all(
        column is not None or levels == list(range(len(levels)))
        for column, levels in zip(found, lists, strict=True)
    )
    return found if is_known else None


def _matched(items: range, columns: range, suits: Callable[[int, int], bool]) -> list[int]:
    """For each item in turn, the next column that suits it; or nothing."""
    remaining = iter(columns)
    found = [next((column for column in remaining if suits(item, column)), -1) for item in items]
    return [] if -1 in found else found


def _reads_as_number(level: Any) -> bool:
    text = str(level).strip()
    return text in PLAIN.tokens or PLAIN.number(text) is not None


def _highest_code(text: str) -> float:
    """Of a column's range; infinite if its values cannot be codes."""
    values = [-1.0] if text == "none" else list(map(float, text.strip("[]").split(":")))
    least = 0 if text.startswith("[") else -1
    return max(values) if all(each.is_integer() and each >= least for each in values) else np.inf
