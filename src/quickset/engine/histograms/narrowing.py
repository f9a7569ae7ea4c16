"""Narrowing panels to the features that a tree may use, so that the others cost nothing.

A narrowed panel keeps its place in a histogram and its rows of codes, but has fewer lanes, and so
fewer tiles to fill, subtract and search.
"""

import numpy as np

from quickset.data.binning.panels import PANEL_FEATURES, TILE_LANES
from quickset.engine.batch import Batch
from quickset.engine.histograms.layout import Histograms
from quickset.engine.panels import accumulate_by_tiles
from quickset.engine.table import Features, KernelTable, Panels
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Bytes, Int64s, Struct
from quickset.runtime.jit.steps import Step, step

MOST_STARTS = PANEL_FEATURES // TILE_LANES + 1


class Narrowing(Struct):
    batch: Batch
    features: Features
    whole: Panels
    narrowed: Panels  # the result
    places: Int64s  # of the panels to narrow
    # What each of those points to:
    lanes: Bytes
    lane_features: Int64s
    tile_starts: Int64s


def narrowing_step(table: KernelTable, batch: Batch, histograms: Histograms) -> Step | None:
    """`histograms` gets panels of its own."""
    places = np.flatnonzero(table.panels["can_narrow"])
    if not (len(places) and batch.samples_trees):
        return None
    histograms.panels = table.panels.copy()
    histograms.panels["accumulate"][places] = accumulate_by_tiles.address  # it can pick lanes
    stage = Narrowing(
        batch=batch,
        features=table.features,
        whole=table.panels,
        narrowed=histograms.panels,
        places=places,
        lanes=np.zeros((len(places), PANEL_FEATURES), np.uint8),
        lane_features=np.zeros((len(places), PANEL_FEATURES), np.int64),
        tile_starts=np.zeros((len(places), MOST_STARTS), np.int64),
    )
    return step(_narrow, stage)


@kernel
def _narrow(stage: Narrowing) -> None:
    """When the batch is a tree's root."""
    for index in range(len(stage.places) if stage.batch.jobs[0].built == 0 else 0):
        whole, panel = stage.whole[stage.places[index]], stage.narrowed[stage.places[index]]
        lanes = stage.lanes[index * PANEL_FEATURES :]
        features = stage.lane_features[index * PANEL_FEATURES :]
        starts, count, n_tiles = stage.tile_starts[index * MOST_STARTS :], 0, 0
        for lane in range(len(whole.features)):
            feature = whole.features[lane]
            if not stage.batch.of_tree[feature]:
                continue
            if count % TILE_LANES == 0:  # a tile's first feature is its tallest
                starts[n_tiles + 1] = starts[n_tiles] + stage.features[feature].n_bins * TILE_LANES
                n_tiles += 1
            lanes[count], features[count] = lane, feature
            count += 1
        panel.lanes, panel.features, panel.n_codes = lanes, features[:count], count
        panel.tile_starts, panel.code_starts = starts[: n_tiles + 1], starts[:n_tiles]
        panel.n_cells = starts[n_tiles]
