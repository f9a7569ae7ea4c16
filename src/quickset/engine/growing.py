"""Growing one tree, a batch of nodes at a time.

A batch is every open node for which histogram slots suffice, or the single best one when leaves
are limited. A node's split depends only on its rows and its path, never on the batching.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from quickset.engine.backend import TreeParams
from quickset.engine.batch import LEFT, RIGHT, Batch, found_at, make_batch, node_at
from quickset.engine.histograms.layout import Histograms, make_histograms, release_slot, take_slot
from quickset.engine.histograms.narrowing import narrowing_step, narrows_nodes
from quickset.engine.partition import Partition
from quickset.engine.quantization import WORD_ROWS, Format, Quantization
from quickset.engine.rows import BlockedRows
from quickset.engine.splits.exact import exact_step
from quickset.engine.splits.feature_sampling import sampling_step
from quickset.engine.splits.scores import (
    SplitRules,
    beats,
    bounded_value,
    count_of,
    make_split_rules,
)
from quickset.engine.splits.search import histogram_steps
from quickset.engine.table import KernelTable
from quickset.engine.tree import NONE, Node, Split, Tree, can_split, possible_leaves
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import copy_struct
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Int64s, Struct
from quickset.runtime.jit.steps import Steps, run_steps, steps
from quickset.runtime.team import share

ROWS_TO_SHARE = 1500  # with fewer, handing work to another thread costs more than it saves
GAIN_TOLERANCE = 1 + 2.0**-40  # a gain equal to the minimum splits, however it was rounded
# A kernel can see neither Ctrl-C nor a deadline, so it returns after about this much work, even in
# the middle of a tree. The unit is adding one row to one cell, which takes under a nanosecond.
# Work is counted, not timed, so that all workers return at the same place.
WORK_PER_CALL = 5 * 10**7
WORK_PER_CELL = 8  # of a job's two histograms
WORK_PER_SORTED_ROW = 16
WORK_PER_JOB = 2000
WORK_PER_OPEN_NODE = 8  # among which the best is looked for


class Grower(Struct):
    tree: Tree
    rules: SplitRules
    batch: Batch
    histograms: Histograms
    partition: Partition
    search: Steps  # they fill `batch.found`
    best_first: int
    min_gain: float
    open_nodes: Int64s  # those whose split is found, but not yet made
    n_open: int
    work: int  # since the last return to Python
    work_per_row: int
    work_per_job: int
    work_per_batch: int
    find_splits: Callable[[Self], None]
    choose_batch: Callable[[Self], None]


def make_grower(
    rows: BlockedRows,
    table: KernelTable,
    params: TreeParams,
    partition: Partition,
    units: Quantization,
) -> Grower:
    tree, node_rows, n_presorted = partition.tree, partition.node_rows, len(table.presorted)
    best_first = 0 < (params.max_leaves or 0) < possible_leaves(params, rows.n_training)
    wants_all = best_first or n_presorted > 0 or rows.communicator.size > 1
    n_planes = units.wide.n_planes
    histograms = make_histograms(rows, table, tree, n_planes, wants_all, params.low_memory)
    batch = make_batch(table, len(histograms.slots))
    rules = make_split_rules(rows, table, params, tree, batch, units)
    return Grower(
        tree=tree,
        rules=rules,
        batch=batch,
        histograms=histograms,
        partition=partition,
        search=steps(
            sampling_step(table, params, tree, batch),
            narrowing_step(table, batch, histograms, narrows_nodes(rows, table, params, tree)),
            *histogram_steps(rows, table, params, rules, node_rows, histograms),
            exact_step(rows, table, rules, node_rows),
        ),
        best_first=best_first,
        min_gain=params.min_split_gain,
        open_nodes=np.zeros(len(tree.nodes), np.int64),
        work_per_row=len(table.features) // 2 + 8,
        work_per_job=WORK_PER_CELL * table.n_cells + WORK_PER_JOB,
        work_per_batch=WORK_PER_SORTED_ROW * n_presorted * rows.total_rows,
        find_splits=_find_splits,
        choose_batch=_choose_batch,
    )


@inline
def _add_job(batch: Batch, built: int, derived: int) -> None:
    job = batch.jobs[batch.n_jobs]
    job.built, job.derived = built, derived
    batch.n_jobs += 1


@inline
def _format_for(units: Quantization, count: int) -> Format:
    return units.packed if units.n_passes == 1 and count <= WORD_ROWS else units.wide


@inline
def _describe(units: Quantization, node: Node) -> None:
    """Fill in what follows from a new node's sums."""
    h, g = float(node.hc >> units.count_bits), float(node.g)
    node.left, node.slot, node.count = 0, NONE, count_of(units, node.hc)
    node.curvature = h + 2 * units.l2
    # A second leaf pays L2 again. The small extra keeps rounding from splitting a pure node.
    node.base_gain = -g * g / node.curvature * (units.l2 / (h + units.l2) + 2.0**-80)


@inline
def _list_levels(grower: Grower, split: Split, position: int) -> bool:
    """Record the levels that go against the missing way, if there is room."""
    batch, tree, feature = grower.batch, grower.tree, grower.rules.features[split.feature]
    split.levels_start = split.levels_stop = tree.n_levels
    if not feature.is_category:
        return True
    sides = batch.sides[position * batch.n_sides + feature.first_side :]
    for level in range(1, feature.n_bins):
        if sides[level] == (RIGHT if split.missing_left else LEFT):
            if tree.n_levels == len(tree.levels):
                return False
            tree.levels[tree.n_levels] = level
            tree.n_levels += 1
    split.levels_stop = tree.n_levels
    return True


@kernel
def _find_splits(grower: Grower) -> None:
    """Run the jobs, and open each of their nodes that has a split worth making."""
    batch, tree, units = grower.batch, grower.tree, grower.rules.units
    run_steps(grower.search)
    for position in range(2 * batch.n_jobs):
        index = node_at(batch, position)
        if index == NONE:
            continue
        node, split = tree.nodes[index], tree.splits[index]
        split.score = split.gain = 0.0
        for place in range(batch.n_places):
            found = found_at(batch, position, place)
            if beats(found.score, found.feature, split):
                copy_struct(split, found)
        gain = split.gain * node.curvature + (
            0.0 if grower.rules.is_constrained else node.base_gain
        )
        split.gain = gain / units.g_scale * (units.h_scale / units.g_scale)
        is_worth_it = gain > 0 and split.gain * GAIN_TOLERANCE >= grower.min_gain
        is_open = is_worth_it and _list_levels(grower, split, position)
        if is_open:
            grower.open_nodes[grower.n_open] = index
            grower.n_open += 1
        if not is_open or grower.histograms.by_node:
            release_slot(grower.histograms, node)


@inline
def _make_children(grower: Grower, index: int) -> None:
    tree, units = grower.tree, grower.rules.units
    node, split = tree.nodes[index], tree.splits[index]
    node.left = tree.n_nodes
    tree.n_nodes += 2
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    left.g, left.hc, left.w = split.g, split.hc, split.w
    right.g, right.hc, right.w = node.g - split.g, node.hc - split.hc, node.w - split.w
    middle = 0.0
    for side in range(2):
        child = tree.nodes[node.left + side]
        child.parent, child.depth, child.key = index, node.depth + 1, mix(node.key, side)
        child.lower, child.upper = node.lower, node.upper
        child.format = _format_for(units, node.count)  # siblings must agree
        _describe(units, child)
        h = float(child.hc >> units.count_bits)
        middle += 0.5 * bounded_value(units, node, float(child.g), h)
    direction = grower.rules.directions[split.feature]
    if direction > 0:
        left.upper = right.lower = middle
    elif direction < 0:
        left.lower = right.upper = middle


@inline
def _plan_histograms(grower: Grower, node: Node) -> None:
    """The larger child takes over its parent's histogram, if that was kept."""
    tree, nodes = grower.tree, grower.tree.nodes
    is_right_smaller = nodes[node.left + 1].count < nodes[node.left].count
    small, large = node.left + is_right_smaller, node.left + 1 - is_right_smaller
    if not can_split(tree, nodes[large]) or tree.n_nodes == len(nodes):
        release_slot(grower.histograms, node)
        return
    if node.slot == NONE:
        for child in (large, small):
            if can_split(tree, nodes[child]):
                nodes[child].slot = take_slot(grower.histograms)
                _add_job(grower.batch, child, NONE)
    else:
        nodes[small].slot = take_slot(grower.histograms)
        nodes[large].slot, node.slot = node.slot, NONE
        _add_job(grower.batch, small, large)


@kernel
def _choose_batch(grower: Grower) -> None:
    """Split the next open nodes, and plan the jobs for their children."""
    tree, partition, waiting = grower.tree, grower.partition, grower.open_nodes
    size = max(1, grower.histograms.n_free >> 1)
    if grower.best_first:
        size, best = 1, 0
        for place in range(1, grower.n_open):
            if tree.splits[waiting[place]].gain > tree.splits[waiting[best]].gain:
                best = place
        waiting[best], waiting[grower.n_open - 1] = waiting[grower.n_open - 1], waiting[best]
    oldest = 0
    while grower.histograms.n_free < 2:
        release_slot(grower.histograms, tree.nodes[waiting[oldest]])
        oldest += 1
    partition.n_nodes = 0
    while grower.n_open and partition.n_nodes < size and tree.n_nodes < len(tree.nodes):
        grower.n_open -= 1
        partition.nodes[partition.n_nodes] = waiting[grower.n_open]
        partition.n_nodes += 1
        _make_children(grower, waiting[grower.n_open])
        _plan_histograms(grower, tree.nodes[waiting[grower.n_open]])


@kernel
def grow(grower: Grower) -> int:
    """Begin a tree, or carry on with one. Returns 1 once it is grown, and 0 if time is up."""
    tree, batch, partition, root = grower.tree, grower.batch, grower.partition, grower.tree.nodes[0]
    if not tree.n_nodes:
        root.depth, root.key, root.lower, root.upper = 0, tree.key, -np.inf, np.inf
        _describe(grower.rules.units, root)
        root.format = _format_for(grower.rules.units, root.count)
        tree.n_nodes, tree.n_levels, grower.n_open = 1, 0, 0
        if can_split(tree, root):
            root.slot = take_slot(grower.histograms)
            _add_job(batch, 0, NONE)
    while True:
        if batch.n_jobs:
            grower.find_splits(grower)
            grower.work += grower.work_per_batch + batch.n_jobs * grower.work_per_job
            batch.n_jobs = 0
        if not grower.n_open or tree.n_nodes == len(tree.nodes):
            break
        if grower.work > WORK_PER_CALL:
            return 0
        grower.choose_batch(grower)
        n_rows = 0
        for member in range(partition.n_nodes):
            n_rows += tree.nodes[partition.nodes[member]].count
        partition.n_tasks = partition.blocks.count if n_rows > ROWS_TO_SHARE else 1
        share(partition.blocks.board, partition.run_task, partition, partition.n_tasks)
        grower.work += n_rows * grower.work_per_row + WORK_PER_OPEN_NODE * grower.n_open
    for place in range(grower.n_open):
        release_slot(grower.histograms, tree.nodes[grower.open_nodes[place]])
    return 1
