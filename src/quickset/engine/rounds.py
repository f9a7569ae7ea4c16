"""The boosting step: gradients, a tree for each output, and the errors that result."""

import numpy as np

from quickset.engine.state import MAX, SUM, TRAIN, UNDERSAMPLED, VALIDATE, Engine
from quickset.engine.sums import FULL_BITS, partials_of, scale_for
from quickset.runtime.hashing import Purpose, mix
from quickset.runtime.jit.intrinsics import call, view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.vectors import convert, load, splat, total, where
from quickset.runtime.team import share

TREE_STREAM = int(Purpose.TREES)
N_MEASURES = 4


@inline
def _loss_scale(engine: Engine, plane: int) -> float:
    return scale_for(engine.peaks[plane], FULL_BITS - engine.rows.measure_bits)


@kernel
def sum_losses(engine: Engine, block: int, thread: int) -> None:
    rows, sums = engine.rows, partials_of(engine, thread)
    for plane in range(2):
        values, scale = rows.hessians if plane else rows.gradients, _loss_scale(engine, plane)
        training = validation = splat(0, 8)
        for i in range(block * rows.block_size, (block + 1) * rows.block_size, 8):
            value, role = convert(load(values, i, 8) * scale, np.int64), load(rows.roles, i, 8)
            training += where((role == TRAIN) | (role == UNDERSAMPLED), value, 0)
            validation += where(role == VALIDATE, value, 0)
        sums[plane] += total(training)
        sums[2 + plane] += total(validation)


@inline
def _fill_planes(engine: Engine, measuring: int) -> None:
    engine.measuring = measuring
    count = 2 if measuring else 2 * engine.rows.n_outputs
    share(engine.board, engine.steps.weigh, engine, engine.rows.n_blocks)
    call(engine.steps.combine, engine, count, MAX)
    for plane in range(count):
        engine.peaks[plane] = view(engine.totals, np.float64)[plane]


@kernel
def measure(engine: Engine) -> None:
    """Append the weighted sums of losses and squared errors to the history."""
    _fill_planes(engine, 1)
    share(engine.board, engine.steps.sum_losses, engine, engine.rows.n_blocks)
    call(engine.steps.combine, engine, N_MEASURES, SUM)
    for i in range(N_MEASURES):
        value = engine.totals[i] / _loss_scale(engine, i & 1)
        engine.history[N_MEASURES * engine.n_measured + i] = value
    engine.n_measured += 1


@kernel
def boost(engine: Engine, n_trees: int) -> None:
    """Grow up to `n_trees` more trees, stopping short when the buffers might not hold another."""
    tree, steps, width = engine.tree, engine.steps, engine.tree.leaf_width
    for _ in range(n_trees):
        has_nodes = engine.n_nodes + tree.max_nodes <= len(engine.node_buffer)
        has_levels = tree.n_levels + tree.max_levels <= len(engine.level_buffer)
        if engine.failed or not (has_nodes and has_levels):
            return
        if tree.output == 0:
            _fill_planes(engine, 0)
        tree.key = mix(mix(mix(engine.rules.seed, TREE_STREAM), engine.round), tree.output)
        tree.nodes = engine.node_buffer[engine.n_nodes :]
        tree.splits = engine.split_buffer[engine.n_nodes :]
        tree.values = engine.value_buffer[engine.n_nodes * width :]
        tree.levels = engine.level_buffer[: tree.n_levels + tree.max_levels]
        if steps.project:
            call(steps.project, engine)
        call(steps.prepare, engine)
        call(steps.grow, engine)
        if engine.failed:
            return
        call(steps.fit_leaves, engine)
        engine.tree_sizes[engine.n_trees] = tree.n_nodes
        engine.n_trees += 1
        engine.n_nodes += tree.n_nodes
        tree.output += width
        if tree.output == engine.rows.n_outputs:
            tree.output = 0
            engine.round += 1
            if steps.measure:
                call(steps.measure, engine)
