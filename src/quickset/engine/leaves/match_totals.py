"""Keeping a model's predicted total at the training rows' actual total.

The gamma and Tweedie losses do not do so by themselves, and Poisson does only once converged.
Nor do two rebalanced classes: trees overfit the rare one's heavy rows, so that undoing the prior
alone can leave it a third of its share. Its probabilities are treated like log-link means, which
is nearly true, and each round mends what the last one missed.

Each tree's leaves all move by the one amount that restores the total, so that it holds after
any number of rounds and a checkpoint has nothing to undo.
"""

import numpy as np

from quickset.engine.state import MAX, SUM, TRAIN, UNDERSAMPLED, Engine
from quickset.engine.sums import FULL_BITS, partials_of, rows_of, scale_for
from quickset.objectives.objective import Objective, Sample
from quickset.runtime.jit.intrinsics import call, view
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.vector_math import exp, log
from quickset.runtime.jit.vectors import largest, load, splat, store, where
from quickset.runtime.team import share
from quickset.training.balancing import Balance
from quickset.training.dataset import Dataset


def total_to_match(data: Dataset, objective: Objective, balance: Balance) -> tuple[float, float]:
    """`Rules.target_total` and `Rules.rare_side`."""
    if not objective.matches_total(is_rebalanced=balance.prior_shift is not None):
        return 0.0, 0.0
    rows = np.isin(balance.roles, (TRAIN, UNDERSAMPLED))
    weight = None if data.weight is None else data.weight[rows]
    return objective.total_to_match(Sample(data.target[rows], weight, data.communicator))


@kernel
def fill_means(engine: Engine, block: int, thread: int) -> None:
    """Overwrite the gradients, which have served, with the training rows' weighted means."""
    rows, peaks = engine.rows, view(partials_of(engine, thread), np.float64)
    scores, weight, roles, means = rows.scores, rows.score_weight, rows.roles, rows.gradients
    peak, side, shift = splat(peaks[0], 8), engine.rules.rare_side, rows.score_shift[0]
    for i in range(block * rows.block_size, (block + 1) * rows.block_size, 8):
        score, role = load(scores, i, 8) + shift, load(roles, i, 8)
        mean = 1.0 / (1.0 + exp(-side * score)) if side else exp(score)
        if len(weight):
            mean *= load(weight, i, 8)
        mean = where((role == TRAIN) | (role == UNDERSAMPLED), mean, 0.0)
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
    scale = scale_for(view(engine.totals, np.float64)[0], FULL_BITS - engine.rows.measure_bits)
    engine.units.mean_scale = scale
    share(engine.board, steps.sum_means, engine, engine.rows.n_blocks)
    call(steps.combine, engine, tree.n_nodes, SUM)
    top, side = -np.inf, rules.rare_side or 1.0
    for node in range(tree.n_nodes):
        values[node] = min(max(values[node], -rules.max_step), rules.max_step)
        top = top if tree.nodes[node].left else max(top, side * values[node])
    predicted = 0  # an integer, since the order of nodes depends on the threads
    for node in range(tree.n_nodes):
        growth = exp(splat((side * values[node] - top) * rules.learning_rate, 8))[0]
        predicted += 0 if tree.nodes[node].left else int(engine.totals[node] * growth)
    if predicted:
        shift = log(splat(rules.target_total * scale / predicted, 8))[0] / rules.learning_rate - top
        for node in range(tree.n_nodes):
            values[node] += side * shift
