"""Narrowing panels to the features that a tree or a node may use, so that the others cost nothing.

A narrowed panel keeps its place in a histogram and its rows of codes, but has fewer lanes, and so
fewer tiles to fill, subtract and search. Nodes with features of their own cannot subtract one
another's histograms, so each sums all its rows. That pays only if their features are few.
"""

import math

import numpy as np

from quickset.data.binning.panels import PANEL_FEATURES, TILE_LANES
from quickset.engine.backend import TreeParams
from quickset.engine.batch import Batch
from quickset.engine.histograms.layout import Histograms, panel_of
from quickset.engine.panels import Accumulate, Panel, accumulate_by_tiles, accumulate_chosen
from quickset.engine.rows import BlockedRows
from quickset.engine.splits.feature_sampling import feature_counts
from quickset.engine.table import Features, KernelTable, Panels
from quickset.engine.tree import Tree
from quickset.runtime.jit.intrinsics import optimization_barrier
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Bytes, Int64s, Struct
from quickset.runtime.jit.steps import Step, step

MOST_STARTS = PANEL_FEATURES // TILE_LANES + 1
# Costs, in additions of one row to one cell.
ROW_COST, CELL_COST = 8, 2  # of fetching a row of a panel, and of finishing and searching a cell
SMALLER_SHARE = 0.35  # of a node's rows, in the child that is summed


class Narrowing(Struct):
    batch: Batch
    features: Features
    whole: Panels
    histograms: Histograms  # whose panels are the result
    places: Int64s  # of the panels to narrow
    # What each of those points to:
    lanes: Bytes
    lane_features: Int64s
    tile_starts: Int64s
    accumulate_few: Accumulate[Panel]
    accumulate_many: Accumulate[Panel]


def narrows_nodes(rows: BlockedRows, table: KernelTable, params: TreeParams, tree: Tree) -> bool:
    per_node, per_tree = feature_counts(params, len(table.features))
    n_splits, panels = len(tree.nodes) // 2, table.panels
    if per_node >= per_tree or not n_splits:
        return False
    n_rows, n_levels = params.subsample * rows.n_training, n_splits.bit_length()

    def cost(n_features: int, passes: float) -> float:
        sizes = panels["features"][:, 1]
        lanes = np.where(panels["can_narrow"], sizes * n_features / len(table.features), sizes)
        cells = panels["n_cells"] * np.ceil(lanes / TILE_LANES) / np.ceil(sizes / TILE_LANES)
        return math.fsum(passes * n_rows * (lanes + ROW_COST) + n_splits * CELL_COST * cells)

    return cost(per_node, n_levels) < cost(per_tree, 1 + SMALLER_SHARE * (n_levels - 1))


def narrowing_step(
    table: KernelTable, batch: Batch, histograms: Histograms, by_node: bool
) -> Step | None:
    """`histograms` gets panels of its own."""
    places, n_sets = np.flatnonzero(table.panels["can_narrow"]), len(batch.jobs) if by_node else 1
    if not (len(places) and (by_node or batch.samples_trees)):
        return None
    histograms.panels, histograms.by_node = np.tile(table.panels, (n_sets, 1)), by_node
    stage = Narrowing(
        batch=batch,
        features=table.features,
        whole=table.panels,
        histograms=histograms,
        places=places,
        lanes=np.zeros((n_sets, len(places), PANEL_FEATURES), np.uint8),
        lane_features=np.zeros((n_sets, len(places), PANEL_FEATURES), np.int64),
        tile_starts=np.zeros((n_sets, len(places), MOST_STARTS), np.int64),
        accumulate_few=accumulate_chosen,
        accumulate_many=accumulate_by_tiles,
    )
    return step(_narrow, stage)


@inline
def _keep_lanes(stage: Narrowing, whole: Panel, kept: Bytes, index: int, panel: Panel) -> None:
    lanes = stage.lanes[index * PANEL_FEATURES :]
    features = stage.lane_features[index * PANEL_FEATURES :]
    starts, count = stage.tile_starts[index * MOST_STARTS :], 0
    for lane in range(len(whole.features)):
        optimization_barrier()
        lanes[count], features[count] = lane, whole.features[lane]
        count += kept[whole.features[lane]]
    n_tiles = (count + TILE_LANES - 1) // TILE_LANES
    for tile in range(n_tiles):  # whose first feature is its tallest
        height = stage.features[features[tile * TILE_LANES]].n_bins
        starts[tile + 1] = starts[tile] + height * TILE_LANES
    panel.lanes, panel.features, panel.n_codes = lanes, features[:count], count
    panel.tile_starts, panel.code_starts = starts[: n_tiles + 1], starts[:n_tiles]
    panel.n_cells = starts[n_tiles]
    panel.accumulate = stage.accumulate_few if n_tiles <= 2 else stage.accumulate_many


@kernel
def _narrow(stage: Narrowing) -> None:
    """For each job, or else once, when the batch is a tree's root."""
    batch, places, by_node = stage.batch, stage.places, stage.histograms.by_node
    for job in range(batch.n_jobs if by_node or batch.jobs[0].built == 0 else 0):
        kept = batch.allowed[2 * job * batch.n_features :] if by_node else batch.of_tree
        for index in range(len(places)):
            panel = panel_of(stage.histograms, job, places[index])
            _keep_lanes(stage, stage.whole[places[index]], kept, job * len(places) + index, panel)
