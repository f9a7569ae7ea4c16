"""A sweep is one pass up the bins of a tile, with the missing values on one side."""

from functools import cache
from typing import NamedTuple

import numpy as np

from quickset.data.binning.panels import TILE_LANES
from quickset.engine.backend import TreeParams
from quickset.engine.noise import noise_table
from quickset.engine.splits.scores import SplitRules
from quickset.engine.tree import Node
from quickset.runtime.jit.memory import Float32s, Float64s, Int64s, Struct
from quickset.runtime.jit.vectors import Vector


class NumberScan(Struct):
    """What all the sweeps of a fit share."""

    rules: SplitRules
    noise: Float64s
    paired_noise: Float32s  # each item, and then that of the next bin
    loudness: float  # `SplitRegularization.noise`
    jitter: float


class Sweep(NamedTuple):
    node: Node
    gs: Int64s  # the planes, from the tile's missing bin on
    hcs: Int64s  # this one ends with the tile
    ws: Int64s
    g0: Vector  # to take from each plane: the missing bin, if that goes right
    hc0: Vector
    w0: Vector
    signs: Vector  # monotone directions
    noise_at: int
    loudness: float  # as a score of this node


@cache
def _paired_noise() -> np.ndarray:
    table = noise_table().astype(np.float32)
    return np.stack([table, np.roll(table, -TILE_LANES)], axis=1)


def make_number_scan(rules: SplitRules, params: TreeParams) -> NumberScan:
    return NumberScan(
        rules=rules,
        noise=noise_table(),
        paired_noise=_paired_noise(),
        loudness=params.regularization.noise,
        jitter=params.regularization.jitter,
    )
