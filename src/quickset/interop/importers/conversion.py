"""From what a reader found to a valid model."""

from dataclasses import replace

import numpy as np

from quickset.data.schema import Column, Schema
from quickset.interop.importers.foreign import Foreign, ForeignTree
from quickset.interop.importers.missing_range import with_missing_range
from quickset.model.assembly import forest_of, level_texts, summed_upwards
from quickset.model.forest import Forest, splits_by_depth
from quickset.model.model import Model
from quickset.model.validation import validate
from quickset.runtime.errors import ModelError


def converted(foreign: Foreign) -> Model:
    schema, codes = _schema(foreign)
    if foreign.link == "softmax" and len(foreign.intercept) == 2:
        foreign = _as_log_odds(foreign)
    trees = [_with_level_sets(tree, codes, foreign.missing_range) for tree in foreign.trees]
    model = Model(
        schema=replace(schema, refuses_sparse=foreign.absent_is_missing),
        forest=forest_of(trees, foreign.iteration_starts, schema),
        intercept=np.array(foreign.intercept, np.float64),
        link=foreign.link,
        classes=foreign.classes,
        threshold=foreign.threshold,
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


def _schema(foreign: Foreign) -> tuple[Schema, dict[int, np.ndarray]]:
    """Also, for each category, the source's code for each of its levels."""
    given = foreign.columns
    columns, codes = [Column(given.name(index)) for index in range(given.count)], {}
    split_on: dict[int, set[int]] = {index: set() for index in {*given.levels, *foreign.coded}}
    for tree in foreign.trees:
        for node, levels in tree.left_levels.items():
            split_on.get(tree.feature[node], set()).update(levels.tolist())
    for index, used in split_on.items():
        if index in given.levels:
            texts = level_texts(given.name(index), given.levels[index])
            codes[index] = np.arange(len(texts))
            if max(used, default=-1) >= len(texts):
                raise ModelError(
                    f"Column {given.name(index)!r} has {len(texts):,} levels, but the trees use "
                    f"the code {max(used)}. Give them all, in the order of their codes."
                )
        else:
            codes[index] = np.array(sorted(used.union(foreign.coded[index])), int)
            texts = level_texts(given.name(index), codes[index].tolist())
        columns[index] = Column(
            given.name(index), "category", texts, codes_unseen=index in foreign.unseen_goes_right
        )
    return Schema(tuple(columns), named=given.names is not None), codes


def _as_log_odds(foreign: Foreign) -> Foreign:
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
    return replace(foreign, trees=trees, intercept=np.diff(foreign.intercept), link="logit")


def _with_level_sets(
    tree: ForeignTree, codes: dict[int, np.ndarray], missing_range: tuple[float, float]
) -> ForeignTree:
    """Every split on a category as a set of our codes, even one that compares the source's."""
    if not codes and not tree.left_levels:
        return tree
    sets, (low, high) = {}, missing_range
    range_is_missing = np.broadcast_to(tree.range_is_missing, len(tree.feature))
    for node in {*np.flatnonzero(np.isin(tree.feature, list(codes))).tolist(), *tree.left_levels}:
        known = codes[tree.feature[node]]
        if node in tree.left_levels:
            goes_left = np.isin(known, tree.left_levels[node])
        else:
            goes_left = known <= tree.threshold[node]
        if range_is_missing[node]:
            goes_left[(low <= known) & (known <= high)] = tree.missing_left[node]
        sets[node] = np.flatnonzero(goes_left)
    return replace(tree, left_levels=sets)
