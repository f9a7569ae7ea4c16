"""Leaf values, from full-precision sums of the rows, and their effect on the scores."""

import numpy as np

from quickset.engine.state import QUANTILES, SUM, Engine, Rules
from quickset.engine.sums import FULL_BITS, partials_of, rows_of, scale_for
from quickset.runtime.jit.intrinsics import atomic_read, call, view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, UInt16s
from quickset.runtime.team import share

CACHED_ROWS = 2**14


@inline
def plane_scale(engine: Engine, plane: int) -> float:
    """Planes 2k and 2k + 1 are the tree's k-th gradients and hessians; the last is weights."""
    peak = engine.weight_peak
    if plane < 2 * engine.tree.leaf_width:
        peak = engine.peaks[2 * engine.tree.output + plane]
    return scale_for(peak, FULL_BITS - engine.units.count_bits)


@inline
def _sums(engine: Engine, node: int, output: int) -> tuple[float, float]:
    """A node's gradient and hessian, once `totals` holds them."""
    at = node * (2 * engine.tree.leaf_width + 1) + 2 * output
    g = engine.totals[at] / plane_scale(engine, 2 * output)
    if engine.rows.has_unit_hessian:
        return g, float(engine.tree.nodes[node].count)
    return g, engine.totals[at + 1] / plane_scale(engine, 2 * output + 1)


@inline
def _newton_step(rules: Rules, g: float, h: float) -> float:
    shrunk = g - min(max(g, -rules.l1), rules.l1)
    return -shrunk / (h + rules.l2) if h + rules.l2 > 0 else 0.0


@inline
def _block_of(engine: Engine, values: Float64s, block: int) -> Float64s:
    """Read in order first, which is several times quicker than as each leaf's rows come up.

    So many prefetches at once would be dropped; the compiler cannot drop an atomic read.
    """
    size = engine.rows.block_size
    for i in range(block * size, (block + 1) * size if size > CACHED_ROWS else 0, 8):
        atomic_read(view(values, np.int64), i)
    return values[block * size :]


@inline
def _integer_sum(values: Float64s, rows: UInt16s, scale: float) -> int:
    result = 0
    for i in range(len(rows)):
        result += int(values[rows[i]] * scale)
    return result


@kernel
def sum_leaves(engine: Engine, block: int, thread: int) -> None:
    rows, tree, sums = engine.rows, engine.tree, partials_of(engine, thread)
    n_planes = 2 * tree.leaf_width + 1
    for plane in range(n_planes if len(rows.weight) else n_planes - 1):
        if plane == 1 and engine.rows.has_unit_hessian:
            continue
        values = rows.weight
        if plane < n_planes - 1:
            values = rows.hessians if plane & 1 else rows.gradients
            values = values[(tree.output + (plane >> 1)) * rows.stride :]
        values, scale = _block_of(engine, values, block), plane_scale(engine, plane)
        for node in range(tree.n_nodes):
            if not tree.nodes[node].left:
                members = rows_of(engine, 2 * block, node)
                sums[node * n_planes + plane] += _integer_sum(values, members, scale)


@kernel
def add_leaves(engine: Engine, block: int, thread: int) -> None:
    rows, tree = engine.rows, engine.tree
    for output in range(tree.leaf_width):
        scores = _block_of(engine, rows.scores[(tree.output + output) * rows.stride :], block)
        for node in range(tree.n_nodes):
            if tree.nodes[node].left:
                continue
            value = tree.values[node * tree.leaf_width + output]
            for segment in range(2 * block, 2 * block + 2):
                members = rows_of(engine, segment, node)
                for i in range(len(members)):
                    scores[members[i]] += value


@kernel
def smooth_leaves(engine: Engine) -> None:
    """From the root down, pull each node's value towards its parent's: thin ones the most."""
    tree, rules, totals, values = engine.tree, engine.rules, engine.totals, engine.tree.values
    width, n_planes = tree.leaf_width, 2 * tree.leaf_width + 1
    for index in range(tree.n_nodes - 1, -1, -1):
        left = tree.nodes[index].left * n_planes
        for plane in range(n_planes if left else 0):
            totals[index * n_planes + plane] = (
                totals[left + plane] + totals[left + n_planes + plane]
            )
    for output in range(width):
        pull = _sums(engine, 0, output)[1] * rules.path_smoothing / max(1, tree.nodes[0].count)
        for index in range(tree.n_nodes):
            g, h = _sums(engine, index, output)
            above = values[tree.nodes[index].parent * width + output] if index else 0.0
            values[index * width + output] = _newton_step(rules, g - pull * above, h + pull)


@kernel
def constrain_leaves(engine: Engine) -> None:
    """Make the tree monotone, whatever set its values.

    Each constrained split gets a value that one side's leaves stay below and the other's above.
    It lies between the two sides where they do not overlap, so that nothing is then changed.
    """
    tree, values = engine.tree, engine.tree.values
    lowest, highest = engine.bounds, engine.bounds[tree.max_nodes :]
    for index in range(tree.n_nodes - 1, -1, -1):
        left = tree.nodes[index].left
        lowest[index] = min(lowest[left], lowest[left + 1]) if left else values[index]
        highest[index] = max(highest[left], highest[left + 1]) if left else values[index]
        if left:
            share_left = tree.nodes[left].count / tree.nodes[index].count
            values[index] = share_left * values[left] + (1 - share_left) * values[left + 1]
    tree.nodes[0].lower, tree.nodes[0].upper = -np.inf, np.inf
    for index in range(tree.n_nodes):
        node = tree.nodes[index]
        values[index] = min(max(values[index], node.lower), node.upper)
        if not node.left:
            continue
        direction = engine.search.features[tree.splits[index].feature].direction
        low, high = node.left + (direction < 0), node.left + (direction >= 0)
        a, b = highest[low], lowest[high]
        middle = min(max(0.5 * (values[low] + values[high]), min(a, b)), max(a, b))
        middle = min(max(middle, node.lower), node.upper)
        tree.nodes[low].lower, tree.nodes[high].upper = node.lower, node.upper
        tree.nodes[low].upper = middle if direction else node.upper
        tree.nodes[high].lower = middle if direction else node.lower


@kernel
def fit_leaves(engine: Engine) -> None:
    tree, rules, steps, totals = engine.tree, engine.rules, engine.steps, engine.totals
    width, values = tree.leaf_width, tree.values
    n_planes = 2 * width + 1
    share(engine.board, steps.sum_leaves, engine, engine.rows.n_blocks)
    call(steps.combine, engine, tree.n_nodes * n_planes, SUM)
    n_gathered = 0
    for index in range(tree.n_nodes - 1, -1, -1):
        node, sums = tree.nodes[index], totals[index * n_planes :]
        if node.left:
            node.cover = tree.nodes[node.left].cover + tree.nodes[node.left + 1].cover
            continue
        node.cover = node.count
        if len(engine.rows.weight):
            node.cover = sums[n_planes - 1] / plane_scale(engine, n_planes - 1)
        node.first_residual = n_gathered
        n_gathered += node.count
        for output in range(width):
            g, h = _sums(engine, index, output)
            values[index * width + output] = _newton_step(rules, g, h)
    if steps.smooth_leaves:
        call(steps.smooth_leaves, engine)
    if steps.leaf_quantile and steps.exchange:
        call(steps.exchange, QUANTILES, 0)
    elif steps.leaf_quantile:
        share(engine.board, steps.leaf_quantile, engine, tree.n_nodes)
    if steps.constrain_leaves:
        call(steps.constrain_leaves, engine)
    if steps.restore_total:
        call(steps.restore_total, engine)
    for i in range(tree.n_nodes * width):
        step = min(max(values[i], -rules.max_step), rules.max_step)
        values[i] = 0.0 if tree.nodes[i // width].left else step * rules.learning_rate
    share(engine.board, steps.add_leaves, engine, engine.rows.n_blocks)
