"""Keeping a log-link model's predicted total at the training rows' actual total.

The gamma and Tweedie losses do not do so by themselves, and Poisson does only once converged.
Each tree's leaves all move by the one amount that restores the total, so that it holds after
any number of rounds and a checkpoint has nothing to undo.
"""

import numpy as np

from quickset.runtime.intrinsics import call, view
from quickset.runtime.kernels import kernel
from quickset.runtime.team import share
from quickset.runtime.vector_math import exp, log
from quickset.runtime.vectors import largest, load, splat, store, where
from quickset.training.peers import Peers
from quickset.training.state import MAX, SUM, TRAIN, Engine
from quickset.training.sums import FULL_BITS, partials_of, rows_of, scale_for

FEWEST_EFFECTIVE_ROWS = 10


def total_to_match(weighted_targets: np.ndarray, peers: Peers) -> float:
    """0 where a few outliers make up the total, since matching it would inflate all other rows."""
    total = peers.total(weighted_targets)
    is_spread = total and peers.total((weighted_targets / total) ** 2) < 1 / FEWEST_EFFECTIVE_ROWS
    return total if is_spread else 0.0


@kernel
def fill_means(engine: Engine, block: int, thread: int) -> None:
    """Overwrite the gradients, which have served, with the training rows' weighted means."""
    rows, peaks = engine.rows, view(partials_of(engine, thread), np.float64)
    scores, weight, roles, means = rows.scores, rows.weight, rows.roles, rows.gradients
    peak = splat(peaks[0], 8)
    for i in range(block * rows.block_size, (block + 1) * rows.block_size, 8):
        mean = exp(load(scores, i, 8))
        if len(weight):
            mean *= load(weight, i, 8)
        mean = where(load(roles, i, 8) == TRAIN, mean, 0.0)
        store(means, i, mean)
        peak = max(mean, peak)
    peaks[0] = largest(peak)


@kernel
def sum_means(engine: Engine, block: int, thread: int) -> None:
    """For each leaf, over its rows whether or not this round drew them."""
    rows, tree, sums = engine.rows, engine.tree, partials_of(engine, thread)
    means, scale = rows.gradients[block * rows.block_size :], engine.units.mean_scale
    for node in range(tree.n_nodes):
        for segment in range(2 * block, 2 * block + (0 if tree.nodes[node].left else 2)):
            members, whole = rows_of(engine, segment, node), 0
            for i in range(len(members)):
                whole += int(means[members[i]] * scale)
            sums[node] += whole


@kernel
def restore_total(engine: Engine) -> None:
    """Shift the tree's values, which have not yet been bounded or shrunk."""
    tree, rules, steps, values = engine.tree, engine.rules, engine.steps, engine.tree.values
    share(engine.board, steps.fill_means, engine, engine.rows.n_blocks)
    call(steps.combine, engine, 1, MAX)
    scale = scale_for(view(engine.totals, np.float64)[0], FULL_BITS - engine.units.count_bits)
    engine.units.mean_scale = scale
    share(engine.board, steps.sum_means, engine, engine.rows.n_blocks)
    call(steps.combine, engine, tree.n_nodes, SUM)
    top = -np.inf
    for node in range(tree.n_nodes):
        values[node] = min(max(values[node], -rules.max_step), rules.max_step)
        top = top if tree.nodes[node].left else max(top, values[node])
    predicted = 0  # an integer, since the order of nodes depends on the threads
    for node in range(tree.n_nodes):
        growth = exp(splat((values[node] - top) * rules.learning_rate, 8))[0]
        predicted += 0 if tree.nodes[node].left else int(engine.totals[node] * growth)
    if predicted:
        shift = log(splat(rules.target_total * scale / predicted, 8))[0] / rules.learning_rate - top
        for node in range(tree.n_nodes):
            values[node] += shift
