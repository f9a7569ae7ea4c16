"""The kernel behind Friedman's H: partial dependence on every column and pair in one walk.

Partial dependence on some columns, at a row, sums over the leaves whose tests on those columns
the row passes: the leaf's value times the weight of the rows that pass its *other* tests. Only
a leaf that tests both columns of a pair adds anything beyond their separate effects. So the
cost grows with the rows, where predicting every row with every other's values grows with
their square.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quickset.explain.walk import (
    BLOCK,
    LANES,
    Step,
    Steps,
    Trees,
    has_unseen_child,
    lanes_of,
    start_walk,
    step_down,
    step_up,
    trees_of,
)
from quickset.model.forest import LEAF, node_depths
from quickset.model.model import Model
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct, aligned_zeros
from quickset.runtime.jit.vectors import load, store, where
from quickset.runtime.threads import map_threads

BYTES = BLOCK // 8
TREE_GROUPS = 4  # fixed, so that sums do not depend on the number of threads
TREES_PER_CALL = 64


class Effects(Struct):
    """A walk for each block of rows, all in step, and the effects that they add to."""

    n_blocks: int
    depths: int
    blocks: Float64s  # (blocks, features, BLOCK)
    byte_weights: Float64s  # (blocks, BYTES, 256): the weight of each subset of eight rows
    place: Int64s  # (columns): position among the columns under study, or -1
    steps: Steps  # (blocks, depths)
    latest: Int64s  # (blocks, columns)
    failing: Int64s  # (blocks, 3): rows failing at least one, two and three of a leaf's columns
    chosen_depths: Int64s  # (depths): the leaf's last step on each chosen column
    alone: Float64s  # (depths): the weight that passes all the leaf's columns but that one
    single: Float64s  # (chosen, rows): out
    extra: Float64s  # (pairs, rows): out; pair i > j is at i(i - 1) / 2 + j


@inline
def _passing(effects: Any, block: int, depth: int) -> int:
    return effects.steps[block * effects.depths + depth].passing


@inline
def _weight_passing_others(effects: Any, first: int, second: int) -> float:
    """Of rows that fail at most the columns of these two depths; depth 0 stands for none."""
    weight = 0.0
    for block in range(effects.n_blocks):
        a, b = ~_passing(effects, block, first), ~_passing(effects, block, second)
        failing = effects.failing[3 * block :]
        rows = ~failing[0] | (~failing[1] & (a | b)) | (~failing[2] & a & b)
        if rows:
            table, part = effects.byte_weights[block * BYTES * 256 :], 0.0
            for byte in range(BYTES):
                part += table[byte * 256 + ((rows >> 8 * byte) & 255)]
            weight += part
    return weight


@inline
def _add(effects: Any, out: Any, first: int, second: int, amounts: Any) -> None:
    """Add one of three amounts to rows that pass at both depths, the first only, or the second."""
    both, only_first, only_second = amounts
    for block in range(effects.n_blocks):
        a, b = _passing(effects, block, first), _passing(effects, block, second)
        for lane in range(0, BLOCK, LANES):
            in_a, in_b, at = lanes_of(a, lane), lanes_of(b, lane), block * BLOCK + lane
            amount = where(in_a, where(in_b, both, only_first), where(in_b, only_second, 0.0))
            store(out, at, load(out, at, LANES) + amount)


@inline
def _survey_leaf(effects: Any, leaf_depth: int) -> int:
    """Fill in `failing` and `chosen_depths`, and return how many of the latter there are."""
    failing, count = effects.failing, 0
    for at in range(len(failing)):
        failing[at] = 0
    for depth in range(1, leaf_depth + 1):
        column = effects.steps[depth].column
        if effects.latest[column] != depth:
            continue
        for block in range(effects.n_blocks):
            fails = ~_passing(effects, block, depth)
            failing[3 * block + 2] |= failing[3 * block + 1] & fails
            failing[3 * block + 1] |= failing[3 * block] & fails
            failing[3 * block] |= fails
        if effects.place[column] >= 0:
            effects.chosen_depths[count] = depth
            count += 1
    return count


@inline
def _add_leaf(effects: Any, leaf_depth: int, value: float) -> None:
    n_rows, alone = effects.n_blocks * BLOCK, effects.alone
    for i in range(_survey_leaf(effects, leaf_depth)):
        first = effects.chosen_depths[i]
        place = effects.place[effects.steps[first].column]
        alone[i] = value * _weight_passing_others(effects, first, 0)
        if alone[i]:
            _add(effects, effects.single[place * n_rows :], first, 0, (alone[i], 0.0, 0.0))
        for j in range(i):
            second = effects.chosen_depths[j]
            joint = value * _weight_passing_others(effects, first, second)
            if joint:
                other = effects.place[effects.steps[second].column]
                high, low = max(place, other), min(place, other)
                out = effects.extra[(high * (high - 1) // 2 + low) * n_rows :]
                amounts = joint - alone[i] - alone[j], -alone[i], -alone[j]
                _add(effects, out, first, second, amounts)


@kernel
def add_effects(trees: Trees, effects: Effects, chosen_trees: Int64s, part: int) -> None:
    """Add these trees' effects, up to a constant, taking this part of each leaf's value."""
    steps, n_blocks, n_columns = effects.steps, effects.n_blocks, len(effects.place)
    block_size = len(effects.blocks) // n_blocks
    for index in range(len(chosen_trees)):
        for block in range(n_blocks):
            start_walk(trees, chosen_trees[index], steps[block * effects.depths :])
        depth = 0
        while depth or has_unseen_child(trees, steps[0]):
            goes_down = has_unseen_child(trees, steps[depth])
            for block in range(n_blocks):
                path, latest = steps[block * effects.depths :], effects.latest[block * n_columns :]
                if goes_down:
                    step_down(trees, path, depth + 1, latest, effects.blocks[block * block_size :])
                else:
                    step_up(path[depth], latest)
            depth += 1 if goes_down else -1
            node = steps[depth].node
            if trees.feature[node] == LEAF:
                _add_leaf(effects, depth, trees.value[node * trees.leaf_width + part])


def effects_by_output(
    model: Model, blocks: np.ndarray, weights: np.ndarray, chosen: np.ndarray, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each output, each chosen column's effect at each row, and what each pair adds."""
    forest, trees = model.forest, trees_of(model)
    depths, n_blocks = int(node_depths(forest).max(initial=0)) + 1, len(blocks)
    place = np.full(len(model.schema), -1, np.int64)
    place[chosen] = np.arange(len(chosen))
    subsets = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    byte_weights = (weights.reshape(n_blocks * BYTES, 1, 8) * subsets).sum(axis=2)
    n_effects = len(chosen) * (len(chosen) + 1) // 2

    def add_group(task: tuple[np.ndarray, int]) -> np.ndarray:
        group, part = task
        sums = aligned_zeros(n_effects * len(weights), np.float64).reshape(n_effects, len(weights))
        effects = Effects(
            n_blocks=n_blocks,
            depths=depths,
            blocks=blocks,
            byte_weights=byte_weights,
            place=place,
            steps=Step.zeros(n_blocks * depths),
            latest=np.zeros(n_blocks * len(place), np.int64),
            failing=np.zeros(n_blocks * 3, np.int64),
            chosen_depths=np.zeros(depths, np.int64),
            alone=np.zeros(depths),
            single=sums[: len(chosen)],
            extra=sums[len(chosen) :],
        )
        for start in range(0, len(group), TREES_PER_CALL):
            add_effects(trees, effects, group[start : start + TREES_PER_CALL], part)
        return sums

    for output in range(model.n_outputs):
        first, part = (output, 0) if forest.leaf_width == 1 else (0, output)
        groups = np.array_split(np.flatnonzero(forest.tree_output == first), TREE_GROUPS)
        sums = np.sum(map_threads(add_group, [(group, part) for group in groups], n_threads), 0)
        yield sums[: len(chosen)], sums[len(chosen) :]
