"""From what a reader found to a valid model."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.data.frames.values import level_text
from quickset.data.schema import Column, Schema
from quickset.interop.importers.foreign import ForeignModel, ForeignTree
from quickset.interop.importers.missing_range import with_missing_range
from quickset.model.assembly import forest_of, summed_upwards
from quickset.model.forest import Forest, splits_by_depth
from quickset.model.model import Model
from quickset.model.validation import validate
from quickset.objectives.links import LOGIT, SOFTMAX
from quickset.runtime.errors import ModelError, listing

MISSING = -1  # the source's code for a missing value, unless that is one of its levels


def converted(foreign: ForeignModel) -> Model:
    schema, codes, missing_codes = _schema(foreign)
    if foreign.link is SOFTMAX and len(foreign.intercept) == 2:
        foreign = _as_log_odds(foreign)
    trees = [
        _with_level_sets(tree, codes, missing_codes, foreign.missing_range)
        for tree in foreign.trees
    ]
    model = Model(
        schema=replace(
            schema,
            refuses_sparse=foreign.absent_is_missing,
            rounds_integers=foreign.rounds_integers,
        ),
        forest=forest_of(trees, foreign.iteration_starts, schema),
        intercept=np.array(foreign.intercept, np.float64),
        link=foreign.link.name,
        classes=foreign.classes,
        threshold=foreign.threshold,
        chosen={"task": foreign.special_task} if foreign.special_task else {},
    )
    validate(model)
    if not foreign.splits_have_statistics:
        model = replace(model, forest=_with_split_statistics(model.forest))
    if not any(np.any(tree.range_is_missing) for tree in trees):
        return model
    affected = np.concatenate([np.broadcast_to(t.range_is_missing, len(t.left)) for t in trees])
    model = replace(model, forest=with_missing_range(model, affected, *foreign.missing_range))
    validate(model)
    return model


def _with_split_statistics(forest: Forest) -> Forest:
    """Covers from the leaves', and as gain the variance of the leaves that a split explains."""
    cover, gain = summed_upwards(forest, forest.cover), np.zeros(len(forest.cover))
    divisor = np.where(cover > 0, cover, 1)
    means = summed_upwards(forest, forest.value * forest.cover[:, None]) / divisor[:, None]
    for splits, left, right in splits_by_depth(forest):
        distance = ((means[left] - means[right]) ** 2).sum(axis=1)
        gain[splits] = distance * cover[left] * cover[right] / divisor[splits]
    return replace(forest, cover=cover, gain=gain)


def _schema(foreign: ForeignModel) -> tuple[Schema, dict[int, np.ndarray], dict[int, int]]:
    """Also, for each category, the source's code for each of its levels and for a missing value."""
    given = foreign.columns
    columns, codes = [Column(given.name(index)) for index in range(given.count)], {}
    missing_codes = {}
    split_on: dict[int, set[int]] = {index: set() for index in {*given.levels, *foreign.coded}}
    for tree in foreign.trees:
        for node, levels in tree.left_levels.items():
            split_on.get(tree.feature[node], set()).update(levels.tolist())
    for index, used in split_on.items():
        name = given.name(index)
        if index not in given.levels:
            by_text: Any = {str(code): code for code in sorted(used.union(foreign.coded[index]))}
        elif max(used, default=-1) < len(given.levels[index]):
            by_text = _codes_by_text(name, given.levels[index])
        else:
            raise ModelError(
                f"Column {name!r} has {len(given.levels[index]):,} levels, but the trees use "
                f"the code {max(used)}. Give them all, in the order of their codes."
            )
        missing_codes[index] = by_text.pop(None, MISSING)
        codes[index] = np.array(list(by_text.values()), int)
        codes_unseen = index in foreign.unseen_goes_right
        columns[index] = Column(name, "category", tuple(by_text), codes_unseen=codes_unseen)
        if index in foreign.partly_listed:  # so any other counts as rare, and none as unseen
            columns[index] = replace(columns[index], rare_hashes=bytes(4), rare_mask=0)
    return Schema(tuple(columns), named=given.names is not None), codes, missing_codes


def _codes_by_text(name: str, levels: Sequence[Any]) -> dict[str | None, int]:
    """A string is its own text, since the source tells "1" from "1.0", and "" from missing."""
    try:
        texts = [str(level) if isinstance(level, str) else level_text(level) for level in levels]
    except TypeError as error:
        raise ModelError(f"Column {name!r} has a level that cannot be used: {error}.") from None
    if repeated := [text for text, count in Counter(texts).items() if count > 1]:
        raise ModelError(f"Column {name!r} has several levels that read as {listing(repeated)}.")
    codes = {text: code for code, text in enumerate(texts)}
    for code, level in enumerate(levels):
        if (text := _text_before_widening(level)) is not None:
            codes.setdefault(text, code)
    return codes


def _text_before_widening(level: Any) -> str | None:
    """The source may have recorded a float32, or an interval's integer ends, in float64."""
    if isinstance(level, float) and abs(level) < 2**24 and float(np.float32(level)) == level:
        return level_text(np.float32(level))
    return re.sub(r"\.0\b", "", str(level)) if type(level).__name__ == "Interval" else None


def _as_log_odds(foreign: ForeignModel) -> ForeignModel:
    """Two classes have one score here: the second's less the first's."""
    trees = [
        replace(
            tree,
            value=np.diff(tree.value)
            if tree.value.ndim == 2
            else tree.value * (2 * tree.output - 1),
            output=0,
        )
        for tree in foreign.trees
    ]
    return replace(foreign, trees=trees, intercept=np.diff(foreign.intercept), link=LOGIT)


def _with_level_sets(
    tree: ForeignTree,
    codes: dict[int, np.ndarray],
    missing_codes: dict[int, int],
    missing_range: tuple[float, float],
) -> ForeignTree:
    """Every split on a category as a set of our codes, even one that compares the source's."""
    if not codes and not tree.left_levels:
        return tree
    sets, (low, high), missing_left = {}, missing_range, tree.missing_left.copy()
    range_is_missing = np.broadcast_to(tree.range_is_missing, len(tree.feature))
    for node in {*np.flatnonzero(np.isin(tree.feature, list(codes))).tolist(), *tree.left_levels}:
        known = np.append(codes[tree.feature[node]], missing_codes[tree.feature[node]])
        if node in tree.left_levels:
            goes_left = np.isin(known, tree.left_levels[node])
        else:
            goes_left = known <= tree.threshold[node]
        if range_is_missing[node]:
            goes_left[(low <= known) & (known <= high)] = tree.missing_left[node]
        if known[-1] != MISSING:
            missing_left[node] = goes_left[-1]
        sets[node] = np.flatnonzero(goes_left[:-1])
    return replace(tree, left_levels=sets, missing_left=missing_left)
