"""Allocating an engine's memory for one fit."""

import itertools
import math
from functools import cache
from typing import Any

import numpy as np

from quickset.data.binning.bins import BYTE_CODES
from quickset.data.binning.panels import TILE_LANES, BinnedFeature, BinnedPanel
from quickset.engine import gradients, growing, partition, rounds
from quickset.engine.histograms import accumulation
from quickset.engine.histograms import building as histograms
from quickset.engine.kernel_table import steps_for
from quickset.engine.leaves import match_totals as totals
from quickset.engine.splits import categories as category_search
from quickset.engine.splits import exact as exact_search
from quickset.engine.state import (
    BLOCK_ROWS,
    NOISE_MASK,
    TRAIN,
    WORD_ROWS,
    Engine,
    Feature,
    Format,
    Job,
    Node,
    Panel,
    Rows,
    Rules,
    Search,
    Split,
    Tree,
    Units,
)
from quickset.objectives.pointwise import LossRows
from quickset.objectives.quantiles import exponent_of
from quickset.runtime.hashing import Purpose, uniform
from quickset.runtime.jit.memory import aligned_zeros
from quickset.runtime.limits import MAX_DEPTH, MAX_LEAVES
from quickset.runtime.team import Board
from quickset.training.constraints import NO_INTERACTIONS, interaction_groups, monotone_directions
from quickset.training.plan import Plan

ROWS_PER_THREAD = 1500
PRECISE_ROWS = 2048  # below this, a second pass costs little beside the search
HISTOGRAM_BYTES = 2**28
CACHED_BYTES = 2**23
LOW_MEMORY_BYTES = 2**21
SLOTS_PER_THREAD = 24
SLOT_RANGE = 4, 8192
SPARE_NODES = 2**13
BUNDLE_CELLS = 2 * BYTE_CODES * TILE_LANES  # a panel has room for two bundles of several tiles
MOST_TREES = 2**12  # between two returns to Python


@cache
def _noise() -> np.ndarray:
    """Sums of three uniforms: the same on every machine, and bounded at three deviations."""
    draws = uniform(0, Purpose.NOISE, np.arange(3 * (2 * NOISE_MASK + 16))).reshape(3, -1)
    return 2 * (draws[0] + draws[1] + draws[2]) - 3


def build_engine(plan: Plan, board: Board) -> Engine:
    data, options, n_threads = plan.data, plan.options, board.n_threads
    is_training = plan.balance.roles == TRAIN
    n_training = data.communicator.count(is_training.sum())
    rules = _rules(plan, n_training)
    tree = _tree(plan, rules, n_training)
    rows = _rows(plan, n_threads, tree.max_nodes)
    search = _search(plan, rules, rows, tree, n_threads)
    rules.is_constrained = bool(rules.l1 or rules.min_weight or search.features["direction"].any())
    bits = max(1, n_training.bit_length())
    wide = Format(n_planes=search.n_planes, h_mask=-1, h_shift=bits, count_mask=2**bits - 1)
    units = Units(count_bits=bits, wide=wide, packed=Format(n_planes=1, count_mask=WORD_ROWS))
    units.h_is_count = rules.ignores_hessian and plan.balance.weight is None

    def training_peak(values: np.ndarray) -> float:
        return data.communicator.peak(values[: len(data)][is_training]) if len(values) else 1.0

    if rules.min_weight:
        peak = training_peak(rows.size_weight)
        units.w_scale = 2.0 ** (gradients.SUM_BITS - units.count_bits - exponent_of(peak))
    if options["match_totals"]:
        rules.target_total, rules.rare_side = totals.total_to_match(data, plan.loss, plan.balance)
    n_totals = max(2 * rows.n_outputs, tree.max_nodes * (2 * tree.leaf_width + 1)) + 16
    n_nodes = tree.max_nodes + SPARE_NODES
    return Engine(
        board=board,
        steps=steps_for(plan, rules, search),
        rules=rules,
        units=units,
        rows=rows,
        search=search,
        tree=tree,
        round=plan.first_round,
        partials=np.zeros(n_threads * n_totals, np.int64),
        totals=np.zeros(n_totals, np.int64),
        peaks=np.zeros(2 * rows.n_outputs + 2),
        direction=np.zeros(rows.n_outputs),
        weight_peak=training_peak(rows.weight),
        spare=np.zeros(n_threads * rows.block_size, np.uint16),
        flags=aligned_zeros(n_threads * (rows.block_size + partition.TABLE_SIZE), np.uint8),
        listed=np.zeros(len(search.sorting), np.uint8),
        residuals=np.empty(2 * rows.stride * plan.loss.quantile_leaves),
        bounds=np.empty(2 * tree.max_nodes * bool(options["monotonic_cst"])),
        node_buffer=Node.zeros(n_nodes),
        split_buffer=Split.zeros(n_nodes),
        value_buffer=np.zeros((n_nodes, tree.leaf_width)),
        level_buffer=np.empty(tree.max_levels + min(64 * tree.max_levels, 2**20), np.int32),
        tree_sizes=np.zeros(n_nodes, np.int64),
        history=np.zeros((MOST_TREES + 1, rounds.N_MEASURES)),
    )


def _rules(plan: Plan, n_training: int) -> Rules:
    options, n_features = plan.options, len(plan.table.features)
    depth = options["max_depth"] or MAX_DEPTH
    possible_leaves = min(2 ** min(depth, 62), max(1, n_training // options["min_samples_leaf"]))
    columns = plan.source_columns[[feature.bins.column for feature in plan.table.features]]
    groups = interaction_groups(options["interaction_cst"], plan.data.schema)[:, columns]
    shape = plan.extras
    modes = {True: category_search.BY_MEAN, False: category_search.BY_CODE}

    def feature_count(option: str) -> int:
        given = options[option]
        return given if isinstance(given, int) else max(1, math.ceil(given * n_features - 1e-9))

    return Rules(
        seed=options["random_state"],
        learning_rate=options["learning_rate"],
        max_depth=depth,
        max_leaves=min(possible_leaves, options["max_leaves"] or MAX_LEAVES),
        best_first=(options["max_leaves"] or possible_leaves) < possible_leaves,
        min_rows=min(options["min_samples_leaf"], n_training + 1),
        min_weight=options["min_weight_leaf"],
        l1=options["l1_regularization"] * options["weight_unit"],
        l2=options["l2_regularization"] * options["weight_unit"],
        min_gain=options["min_split_gain"] * options["weight_unit"],
        max_step=options["max_leaf_step"] or np.inf,
        subsample=options["subsample"],
        features_per_node=min(n_features, feature_count("max_features")),
        features_per_tree=min(n_features, feature_count("max_features_per_tree")),
        groups=np.ascontiguousarray(groups, np.uint8),
        lone_columns=columns if options["interaction_cst"] == NO_INTERACTIONS else columns[:0],
        category_mode=modes.get(options["group_split"], category_search.ONE_VS_REST),
        category_smoothing=options["category_smoothing"],
        midway=options["split_point"] == "middle",
        ignores_hessian=plan.loss.flat_hessian or options["split_criterion"] == "squared_error",
        precise=options["max_bins"] is None or n_training < PRECISE_ROWS * plan.extras.is_plain,
        split_noise=shape.noise,
        split_jitter=shape.jitter,
        noise=_noise(),
        path_smoothing=0 if plan.loss.quantile_leaves else shape.smoothing,
        always_coarse=plan.loss.has_bounded_gradients and plan.balance.weight is None,
    )


def _tree(plan: Plan, rules: Rules, n_training: int) -> Tree:
    max_nodes = 2 * rules.max_leaves - 1
    most_levels = max((f.bins.count for f in plan.table.features if f.bins.is_category), default=0)
    return Tree(
        max_nodes=max_nodes,
        max_levels=min(max_nodes * most_levels, n_training * min(rules.max_depth, 256)),
        leaf_width=plan.loss.n_outputs if plan.shares_trees else 1,
        open_nodes=np.zeros(max_nodes, np.int64),
        batch=np.zeros(max_nodes, np.int64),
    )


def _rows(plan: Plan, n_threads: int, max_nodes: int) -> Rows:
    data, count, n_outputs = plan.data, len(plan.data), plan.loss.n_outputs
    sharers = max(1, min(n_threads, count // ROWS_PER_THREAD))
    n_blocks = sharers * max(1, math.ceil(count / BLOCK_ROWS / sharers))
    block_size = 64 * max(1, math.ceil(count / n_blocks / 64))
    stride = n_blocks * block_size

    def padded(values: np.ndarray | None, dtype: Any = np.float64) -> np.ndarray:
        result = aligned_zeros(0 if values is None else stride, dtype)
        result[:count] = 0 if values is None else values
        return result

    def planes(n_planes: int, dtype: Any = np.float64) -> np.ndarray:
        return aligned_zeros(n_planes * stride, dtype).reshape(n_planes, stride)

    sizes = None
    if plan.options["min_weight_leaf"]:
        factors = [values for values in (data.weight, data.exposure) if values is not None]
        sizes = np.prod(factors, axis=0) if factors else None
    weight, shift = padded(plan.balance.weight), plan.balance.prior_shift
    rows = Rows(
        count=count,
        stride=stride,
        block_size=block_size,
        n_blocks=n_blocks,
        first_global=data.first_row,
        measure_bits=data.total_rows.bit_length(),
        n_outputs=n_outputs,
        has_unit_hessian=plan.loss.has_unit_hessian and plan.balance.weight is None,
        roles=padded(plan.balance.roles, np.uint8),
        target=data.padded_target(stride) if data.classes is None else padded(None),
        weight=weight,
        score_weight=weight if plan.balance.weight is data.weight else padded(data.weight),
        size_weight=padded(sizes),
        scores=planes(n_outputs),
        gradients=planes(n_outputs + plan.shares_trees),
        hessians=planes(n_outputs + plan.shares_trees),
        words=planes(3, np.int64),  # passes that never run are never paged in
        order=aligned_zeros(stride + 32, np.uint16),  # a vector may run past the end
        ranges=np.zeros((2 * n_blocks, max_nodes, 2), np.uint16),
        loss_settings=plan.loss.settings,
        score_shift=np.zeros(n_outputs) if shift is None else shift,
    )
    shared = ("stride", "n_outputs", "target", "scores", "gradients", "hessians", "score_shift")
    rows.loss = LossRows(
        **{name: getattr(rows, name) for name in shared},
        labels=padded(None if data.classes is None else data.target, np.uint16),
        settings=rows.loss_settings,
        skips_hessians=rows.has_unit_hessian,
        losses=rows.gradients,
        squared_errors=rows.hessians,
    )
    return rows


def _search(plan: Plan, rules: Rules, rows: Rows, tree: Tree, n_threads: int) -> Search:
    table, schema = plan.table, plan.data.schema
    is_multiclass = plan.loss.outputs_compete
    directions = monotone_directions(plan.options["monotonic_cst"], schema, is_multiclass)
    side_starts = np.cumsum([0] + [f.bins.count * f.bins.is_category for f in table.features])
    features = [
        _feature(feature, directions[plan.source_columns[feature.bins.column]], int(first_side))
        for feature, first_side in zip(table.features, side_starts, strict=False)
    ]
    places = {feature: place for place, feature in enumerate(table.features)}
    cell_starts = np.cumsum([0] + [panel.tile_starts[-1] for panel in table.panels])
    panels = [_panel(*pair, places) for pair in zip(table.panels, cell_starts, strict=False)]
    presorted = [places[feature] for feature in table.features if feature.by_value is not None]
    n_planes = 3 if rules.min_weight else 2
    n_cells, panel_cells = int(cell_starts[-1]), int(np.diff(cell_starts).max(initial=0))
    n_slots = _slot_count(plan, rules, 8 * n_planes * n_cells, bool(presorted), n_threads)
    n_positions = 2 * n_slots
    samples = min(rules.features_per_node, rules.features_per_tree) < len(features)
    has_masks = samples or len(rules.groups) > 1 or len(rules.lone_columns) > 0
    most_sides = int(np.diff(side_starts).max(initial=0))

    def per_thread(size: int) -> np.ndarray:
        return aligned_zeros(n_threads * (size // 16 + 1) * 16, np.int64)

    return Search(
        features=Feature.gather(features),
        panels=Panel.gather(panels),
        presorted=np.array(presorted, np.int64),
        n_planes=n_planes,
        n_cells=n_cells,
        slots=aligned_zeros(n_slots * n_planes * n_cells, np.int64).reshape(n_slots, -1),
        free_slots=np.arange(n_slots, dtype=np.int64)[::-1].copy(),
        n_free=n_slots,
        jobs=Job.zeros(n_slots),
        tasks=np.zeros(4 * (n_slots + growing.PARTS_PER_THREAD * n_threads), np.int64),
        gates=np.zeros(2 * n_slots * len(panels), np.int64),
        found=Split.zeros(n_positions * (len(panels) + len(presorted))),
        allowed=np.zeros((n_positions + 1) * len(features) * has_masks, np.uint8),
        sides=np.zeros(n_positions * side_starts[-1], np.uint8),
        n_sides=side_starts[-1],
        listed_rows=per_thread(histograms.LISTED_ROWS // 2),
        packed=per_thread(panel_cells + BUNDLE_CELLS),
        merging=per_thread(n_planes * panel_cells),
        sorting=per_thread(category_search.SCRATCH_PER_BIN * most_sides),
        tagged=aligned_zeros(exact_search.TAG_SIZE * rows.stride * bool(presorted), np.int64),
        walkers=per_thread(exact_search.WALKER_SIZE * n_positions * bool(presorted)),
    )


def _slot_count(plan: Plan, rules: Rules, slot_bytes: int, is_exact: bool, n_threads: int) -> int:
    """Few enough histograms to stay in cache, unless a small batch would cost more."""
    wanted = 2 * rules.max_leaves
    if not (rules.best_first or is_exact or plan.data.communicator.size > 1):
        to_share = SLOTS_PER_THREAD * n_threads // max(1, len(plan.table.panels))
        along_a_path = min(rules.max_depth, SLOTS_PER_THREAD) + 3
        wanted = min(wanted, max(CACHED_BYTES // max(1, slot_bytes), to_share, along_a_path))
    budget = LOW_MEMORY_BYTES if plan.options["low_memory"] else HISTOGRAM_BYTES
    return int(np.clip(min(wanted, budget // max(1, slot_bytes)), *SLOT_RANGE))


def _feature(feature: BinnedFeature, direction: int, first_side: int) -> Feature:
    bins = feature.bins
    result = Feature(
        n_bins=bins.count,
        is_category=bins.is_category,
        common_bin=bins.common_bin,
        direction=direction,
        first_side=first_side,
    )
    if feature.codes is not None:
        result.code_address, result.code_size = feature.codes.ctypes.data, feature.codes.itemsize
        result.code_stride = feature.codes.strides[0]
    for name in ("entry_rows", "entry_bins", "by_value"):
        if getattr(feature, name) is not None:
            setattr(result, name, getattr(feature, name))
    return result


def _panel(panel: BinnedPanel, first_cell: int, places: dict[BinnedFeature, int]) -> Panel:
    accumulate, finish = accumulation.accumulate_sparse, accumulation.fill_common_bins
    if not panel.is_sparse:
        accumulate = accumulation.dense_accumulator(panel.codes.itemsize)
        finish = accumulation.unbundle
    tile_starts, bundle_starts = panel.tile_starts, [tiles.start for tiles in panel.bundles]
    free = itertools.count(tile_starts[-1], BYTE_CODES * TILE_LANES)
    code_starts = [next(free) if tiles[1:] else tile_starts[tiles[0]] for tiles in panel.bundles]
    return Panel(
        first_cell=first_cell,
        n_cells=tile_starts[-1],
        tile_starts=tile_starts,
        features=np.array([places[feature] for feature in panel.features], np.int64),
        has_categories=any(feature.bins.is_category for feature in panel.features),
        codes=panel.codes.view(np.uint8),
        n_codes=panel.n_codes,
        width=panel.codes.shape[-1],
        code_starts=np.array(code_starts, np.int64),
        bundle_starts=np.array([*bundle_starts, len(panel.heights)], np.int64),
        row_starts=panel.row_starts,
        common_cells=panel.common_cells,
        accumulate=accumulate.address,
        finish=finish.address if len(panel.bundles) < len(panel.heights) else 0,
    )
