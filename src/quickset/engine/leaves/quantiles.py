"""Leaf values that are weighted quantiles, as `objectives.quantiles` defines them."""

import numpy as np

from quickset.engine.state import Engine
from quickset.engine.sums import rows_of, scale_for
from quickset.objectives.quantiles import WEIGHT_BITS
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import view
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s


@inline
def _select(values: Float64s, weights: Int64s, wanted: float) -> float:
    """Quickselect, keeping at each step only the side that holds the answer."""
    size, next_above = len(values), np.inf
    while True:
        pivot = values[(mix(size, 0) & 0xFFFFFFFF) * size >> 32]
        below = through = 0
        for i in range(size):
            weight = weights[i]
            below += weight if values[i] < pivot else 0
            through += weight if values[i] <= pivot else 0
        if below < wanted < through or not np.isfinite(pivot):
            return pivot
        if wanted == through:
            for i in range(size):
                next_above = min(next_above, values[i] if values[i] > pivot else np.inf)
            return 0.5 * (pivot + next_above)
        keeps_low, kept = wanted <= below, 0
        sign = 1.0 if keeps_low else -1.0
        for i in range(size):
            value = values[i]
            values[kept], weights[kept] = value, weights[i]
            kept += value * sign < pivot * sign
        size = kept
        next_above, wanted = (pivot, wanted) if keeps_low else (next_above, wanted - through)


@kernel
def leaf_quantile(engine: Engine, index: int, thread: int) -> None:
    rows, tree = engine.rows, engine.tree
    node = tree.nodes[index]
    if node.left or not node.count:
        return
    values = engine.residuals[node.first_residual :][: node.count]
    weights = view(engine.residuals, np.int64)[rows.stride + node.first_residual :][: node.count]
    scale = scale_for(engine.weight_peak, WEIGHT_BITS - engine.units.count_bits)
    target, scores, given = rows.target, rows.scores[tree.output * rows.stride :], rows.weight
    size = whole = 0
    for block in range(rows.n_blocks):
        members, first = rows_of(engine, 2 * block, index), block * rows.block_size
        for i in range(len(members)):
            row = first + members[i]
            weight = int(np.ceil(given[row] * scale)) if len(given) else 1
            values[size], weights[size] = target[row] - scores[row], weight
            size, whole = size + 1, whole + weight
    tree.values[index] = _select(values, weights, rows.loss_settings[tree.output] * whole)
