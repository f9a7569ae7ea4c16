"""Growing one tree, a batch of nodes at a time.

A batch is every open node for which histogram slots suffice, or the single best one when leaves
are limited. A node's split depends only on its rows and its path, never on the batching.
"""

import numpy as np

from quickset.engine.splits.categories import LEFT, RIGHT
from quickset.engine.splits.exact import node_at
from quickset.engine.splits.numbers import can_split, found_at
from quickset.engine.splits.scores import beats, bounded_value, count_of
from quickset.engine.state import (
    HISTOGRAMS,
    NONE,
    WORD_ROWS,
    Engine,
    Format,
    Node,
    Search,
    Split,
)
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import call, copy_struct
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.team import share

# Below these sizes, handing work to another thread costs more than it saves.
ROWS_PER_PART = 1500
ROWS_TO_SHARE = 1500
PARTS_PER_THREAD = 4
ROWS_TO_BALANCE = 50_000
GAIN_TOLERANCE = 1 + 2.0**-40  # a gain equal to the minimum splits, however it was rounded


@inline
def _take_slot(search: Search) -> int:
    search.n_free -= 1
    return search.free_slots[search.n_free]


@inline
def _release_slot(search: Search, node: Node) -> None:
    if node.slot != NONE:
        search.free_slots[search.n_free] = node.slot
        search.n_free += 1
        node.slot = NONE


@inline
def _add_job(search: Search, built: int, derived: int) -> None:
    job = search.jobs[search.n_jobs]
    job.built, job.derived = built, derived
    search.n_jobs += 1


@inline
def _format_for(engine: Engine, count: int) -> Format:
    units = engine.units
    return units.packed if units.n_passes == 1 and count <= WORD_ROWS else units.wide


@inline
def _describe(engine: Engine, node: Node) -> None:
    """Fill in what follows from a new node's sums."""
    units = engine.units
    h, g = float(node.hc >> units.count_bits), float(node.g)
    node.left, node.slot, node.count = 0, NONE, count_of(units, node.hc)
    node.curvature = h + 2 * units.l2
    # A second leaf pays L2 again. The small extra keeps rounding from splitting a pure node.
    node.base_gain = -g * g / node.curvature * (units.l2 / (h + units.l2) + 2.0**-80)


@inline
def _list_levels(engine: Engine, split: Split, position: int) -> bool:
    """Record the levels that go against the missing way, if there is room."""
    search, tree, feature = engine.search, engine.tree, engine.search.features[split.feature]
    split.levels_start = split.levels_stop = tree.n_levels
    if not feature.is_category:
        return True
    sides = search.sides[position * search.n_sides + feature.first_side :]
    for level in range(1, feature.n_bins):
        if sides[level] == (RIGHT if split.missing_left else LEFT):
            if tree.n_levels == len(tree.levels):
                return False
            tree.levels[tree.n_levels] = level
            tree.n_levels += 1
    split.levels_stop = tree.n_levels
    return True


@inline
def _plan_tasks(engine: Engine) -> int:
    """Cut large jobs into parts, and list them first, so that threads finish together."""
    search, nodes, n_threads = engine.search, engine.tree.nodes, engine.board.n_threads
    n_rows = 1
    for index in range(search.n_jobs):
        n_rows += nodes[search.jobs[index].built].count
    wanted = n_threads * (PARTS_PER_THREAD if n_rows > ROWS_TO_BALANCE else 1)
    n_tasks = 0
    for wants_large in range(1, -1, -1):
        for index in range(search.n_jobs):
            job = search.jobs[index]
            count = nodes[job.built].count
            if (count * search.n_jobs >= n_rows) != wants_large:
                continue
            parts = int(count / n_rows * wanted / len(search.panels) + 0.7) if n_threads > 1 else 1
            job.n_parts = max(1, min(parts, min(engine.rows.n_blocks, count // ROWS_PER_PART)))
            is_last = nodes[job.built].depth + 1 == engine.rules.max_depth
            job.skips_store = is_last and job.n_parts == 1 and not engine.steps.exchange
            for part in range(job.n_parts):
                search.tasks[2 * n_tasks], search.tasks[2 * n_tasks + 1] = index, part
                n_tasks += 1
    return n_tasks


@kernel
def find_splits(engine: Engine) -> None:
    """Run the jobs, and open each of their nodes that has a split worth making."""
    search, tree, steps, units = engine.search, engine.tree, engine.steps, engine.units
    n_panels = len(search.panels)
    for position in range(2 * search.n_jobs if steps.choose_features else 0):
        if node_at(search, position) != NONE:
            call(steps.choose_features, engine, node_at(search, position), position)
    if n_panels:
        share(engine.board, steps.build, engine, _plan_tasks(engine) * n_panels)
    if steps.exchange:
        call(steps.exchange, HISTOGRAMS, 0)
        if engine.failed:
            return
        share(engine.board, steps.scan, engine, search.n_jobs * n_panels)
    if len(search.presorted):
        share(engine.board, steps.tag_rows, engine, engine.rows.n_blocks)
        share(engine.board, steps.scan_exactly, engine, len(search.presorted))
    for position in range(2 * search.n_jobs):
        index = node_at(search, position)
        if index == NONE:
            continue
        node, split = tree.nodes[index], tree.splits[index]
        split.score = split.gain = 0.0
        for place in range(n_panels + len(search.presorted)):
            found = found_at(search, position, place)
            if beats(found.score, found.feature, split):
                copy_struct(split, found)
        gain = split.gain * node.curvature + (
            0.0 if engine.rules.is_constrained else node.base_gain
        )
        split.gain = gain / units.g_scale * (units.h_scale / units.g_scale)
        is_worth_it = gain > 0 and split.gain * GAIN_TOLERANCE >= engine.rules.min_gain
        if is_worth_it and _list_levels(engine, split, position):
            tree.open_nodes[tree.n_open] = index
            tree.n_open += 1
        else:
            _release_slot(search, node)


@inline
def _make_children(engine: Engine, index: int) -> None:
    tree, units = engine.tree, engine.units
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
        child.format = _format_for(engine, node.count)  # siblings must agree
        _describe(engine, child)
        h = float(child.hc >> units.count_bits)
        middle += 0.5 * bounded_value(units, node, float(child.g), h)
    direction = engine.search.features[split.feature].direction
    if direction > 0:
        left.upper = right.lower = middle
    elif direction < 0:
        left.lower = right.upper = middle


@inline
def _plan_histograms(engine: Engine, node: Node) -> None:
    """The larger child takes over its parent's histogram, if that was kept."""
    search, nodes = engine.search, engine.tree.nodes
    is_right_smaller = nodes[node.left + 1].count < nodes[node.left].count
    small, large = node.left + is_right_smaller, node.left + 1 - is_right_smaller
    if not can_split(engine, nodes[large]) or engine.tree.n_nodes == engine.tree.max_nodes:
        _release_slot(search, node)
        return
    nodes[small].slot = _take_slot(search)
    if node.slot == NONE:
        nodes[large].slot = _take_slot(search)
        _add_job(search, large, NONE)
        _add_job(search, small, NONE)
    else:
        nodes[large].slot, node.slot = node.slot, NONE
        _add_job(search, small, large)


@kernel
def choose_batch(engine: Engine) -> None:
    """Split the next open nodes, and plan the jobs for their children."""
    search, tree, waiting = engine.search, engine.tree, engine.tree.open_nodes
    size = max(1, search.n_free >> 1)
    if engine.rules.best_first:
        size, best = 1, 0
        for place in range(1, tree.n_open):
            if tree.splits[waiting[place]].gain > tree.splits[waiting[best]].gain:
                best = place
        waiting[best], waiting[tree.n_open - 1] = waiting[tree.n_open - 1], waiting[best]
    oldest = 0
    while search.n_free < 2:
        _release_slot(search, tree.nodes[waiting[oldest]])
        oldest += 1
    search.n_jobs = tree.n_batch = 0
    while tree.n_open and tree.n_batch < size and tree.n_nodes < tree.max_nodes:
        tree.n_open -= 1
        tree.batch[tree.n_batch] = waiting[tree.n_open]
        tree.n_batch += 1
        _make_children(engine, waiting[tree.n_open])
        _plan_histograms(engine, tree.nodes[waiting[tree.n_open]])


@kernel
def grow(engine: Engine) -> None:
    search, tree, root = engine.search, engine.tree, engine.tree.nodes[0]
    root.depth, root.key, root.lower, root.upper = 0, tree.key, -np.inf, np.inf
    _describe(engine, root)
    root.format = _format_for(engine, root.count)
    tree.n_nodes, tree.n_open, search.n_jobs = 1, 0, 0
    if can_split(engine, root):
        root.slot = _take_slot(search)
        _add_job(search, 0, NONE)
    while True:
        if search.n_jobs:
            call(engine.steps.find_splits, engine)
        if not tree.n_open or tree.n_nodes == tree.max_nodes or engine.failed:
            break
        call(engine.steps.choose_batch, engine)
        n_rows = 0
        for member in range(tree.n_batch):
            n_rows += tree.nodes[tree.batch[member]].count
        tree.n_batch_tasks = engine.rows.n_blocks if n_rows > ROWS_TO_SHARE else 1
        share(engine.board, engine.steps.partition, engine, tree.n_batch_tasks)
    for place in range(tree.n_open):
        _release_slot(search, tree.nodes[tree.open_nodes[place]])
