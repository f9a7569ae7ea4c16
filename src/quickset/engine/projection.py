"""One tree for all classes: its splits follow a random mix of the classes' gradients.

Each leaf still gets a full Newton step for every class, and over the rounds the mixes cover all
directions. That needs a fraction of the trees, and classes borrow strength from each other.
"""

import numpy as np

from quickset.engine.state import MAX, NOISE_MASK, TRAIN, Engine
from quickset.engine.sums import partials_of
from quickset.runtime.hashing import mix
from quickset.runtime.jit.intrinsics import call, view
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.vectors import largest, load, splat, store, where
from quickset.runtime.team import share


@kernel
def project_block(engine: Engine, block: int, thread: int) -> None:
    """Write the mix into the plane after the classes'."""
    rows, peaks = engine.rows, view(partials_of(engine, thread), np.float64)
    gradients, hessians, direction = rows.gradients, rows.hessians, engine.direction
    g_peak, h_peak, stride = splat(peaks[0], 8), splat(peaks[1], 8), rows.stride
    for i in range(block * rows.block_size, (block + 1) * rows.block_size, 8):
        g = h = splat(0.0, 8)
        for output in range(len(direction)):
            g += direction[output] * load(gradients, output * stride + i, 8)
            h += direction[output] * direction[output] * load(hessians, output * stride + i, 8)
        store(gradients, len(direction) * stride + i, g)
        store(hessians, len(direction) * stride + i, h)
        trains = load(rows.roles, i, 8) == TRAIN
        g_peak, h_peak = max(where(trains, abs(g), 0.0), g_peak), max(where(trains, h, 0.0), h_peak)
    peaks[0], peaks[1] = largest(g_peak), largest(h_peak)


@kernel
def project(engine: Engine) -> None:
    direction, mean = engine.direction, 0.0
    for output in range(len(direction)):
        direction[output] = engine.rules.noise[mix(engine.tree.key, -2 - output) & NOISE_MASK]
        mean += direction[output] / len(direction)
    for output in range(len(direction)):
        direction[output] -= mean  # a row's gradients sum to zero, so the mean adds only hessian
    share(engine.board, engine.steps.project_block, engine, engine.rows.n_blocks)
    call(engine.steps.combine, engine, 2, MAX)
    for plane in range(2):
        engine.peaks[2 * len(direction) + plane] = view(engine.totals, np.float64)[plane]
