"""The memory that the boosting kernels share.

Sums are integers, so that their order cannot matter. `g` is a sum of scaled gradients, `hc` a sum
of scaled hessians above a row count in the low `count_bits`, and `w` a sum of scaled weights,
kept only when leaves have a minimum weight. A histogram's cells are cumulative over bins.

Rows are cut into blocks. Each block lists its rows in two segments, those that this round learns
from and those that are only scored, and every node owns a range of each segment.
"""

from typing import Annotated

import numpy as np

from quickset.objectives.pointwise import LossRows
from quickset.runtime.jit.memory import Bytes, Float64s, Int32s, Int64s, Struct, UInt16s, UInt32s
from quickset.runtime.team import Board

# A row's role. Undersampled rows are training rows that class balancing left out.
UNUSED, TRAIN, VALIDATE, UNDERSAMPLED = 0, 1, 2, 3
SUM, MAX, HISTOGRAMS, QUANTILES = 0, 1, 2, 3  # what workers exchange
NONE = -1
BLOCK_ROWS = 2**15  # a block's codes and gradients fit the L2 cache, and its rows a uint16
NOISE_MASK = 2**12 - 1  # Rules.noise has room for a start and an index up to this, and a vector
# Rows are first summed in one word per cell, whose lowest bits count them.
WORD_COUNT_BITS = 13
WORD_ROWS = 2**WORD_COUNT_BITS - 1


class Feature(Struct):
    n_bins: int
    is_category: int
    common_bin: int
    direction: int  # monotone: 1, -1 or 0
    first_side: int  # a category's place in Search.sides
    code_address: int
    code_stride: int
    code_size: int  # 0 where there are entries instead of codes
    entry_rows: Int32s
    entry_bins: UInt32s
    by_value: UInt32s


class Panel(Struct):
    first_cell: int
    n_cells: int
    tile_starts: Int64s
    features: Int64s  # by lane
    has_categories: int
    codes: Bytes
    n_codes: int  # in a dense row
    width: int  # the same, with padding
    code_starts: Int64s  # each bundle's cells: its one tile's, or else past the panel's own
    bundle_starts: Int64s  # each bundle's tiles
    row_starts: Int64s  # empty unless sparse, like the next
    common_cells: Int64s  # by lane
    accumulate: int
    finish: int  # 0, or the kernel that completes the tiles' cells after `accumulate`


class Format(Struct):
    """How a histogram holds its sums: in a plane each, or packed into one as words are.

    Packing halves the memory that small nodes move, which is most of their time.
    """

    n_planes: int
    g_shift: int
    h_mask: int
    h_shift: int
    count_mask: int


class Node(Struct):
    parent: int
    left: int  # 0 at a leaf; the right child follows the left
    depth: int
    key: int  # seeds this node's randomness
    slot: int
    format: Format
    count: int
    g: int
    hc: int
    w: int
    curvature: float  # hessians plus both children's L2
    base_gain: float  # what a split gains when its score is zero
    lower: float  # monotone bounds
    upper: float
    cover: float
    first_residual: int  # where a leaf's rows are gathered, to find their quantile


class Split(Struct):
    """A node's best split so far. Bins 1 to `cut` go left, or `levels` against the missing way."""

    score: float  # ranks splits of one node, rounded and penalised; 0 until one is found
    gain: float  # the plain score, until the split is chosen and its gain is known
    feature: int
    cut: int
    missing_left: int
    g: int  # sums on the left
    hc: int
    w: int
    levels_start: int
    levels_stop: int


class Job(Struct):
    """Sum one node's histogram from its rows, and get its sibling's by subtraction."""

    built: int
    derived: int
    n_parts: int
    skips_store: int  # nothing will need these histograms again, so they stay in a thread's cache


class Rules(Struct):
    seed: int
    learning_rate: float
    max_depth: int
    max_leaves: int
    best_first: int
    min_rows: int
    min_weight: float
    l1: float
    l2: float
    min_gain: float
    max_step: float
    target_total: float  # what predictions must add up to; 0 leaves them free
    rare_side: float  # 1 or -1 where that total is of the second or first class's probabilities
    subsample: float
    features_per_node: int
    features_per_tree: int
    groups: Bytes  # interaction constraints: (groups, features)
    lone_columns: Int32s  # where a tree may use only one column, each feature's; else empty
    category_mode: int
    category_smoothing: float
    midway: int
    is_constrained: int  # whether splits need the slower, general score
    ignores_hessian: int  # search for splits by squared error
    precise: int  # never pack gradients coarsely
    always_coarse: int
    split_noise: float  # added to scores, in gains of a split of pure noise
    split_jitter: float  # likewise, as a share of the score
    noise: Float64s  # roughly normal
    path_smoothing: float  # rows' worth of belief that a child's value is its parent's


class Units(Struct):
    """How this tree's gradients became integers, and the rules in those units."""

    g_scale: float
    h_scale: float
    w_scale: float
    wide: Format
    packed: Format  # serves only trees of one pass
    count_bits: int
    h_is_count: int
    n_passes: int
    g_shift: int  # where the gradient starts in the first pass's word
    dither: float
    spread_scale: float
    mean_scale: float
    l1: float
    l2: float
    min_w: float
    noise_gain: float  # what a split of pure noise would gain


class Rows(Struct):
    """Arrays have `stride` rows, padded with unused ones; some repeat for each output."""

    count: int
    stride: int
    block_size: int
    n_blocks: int
    first_global: int
    measure_bits: int  # enough to count every worker's rows of any role
    n_outputs: int
    has_unit_hessian: int  # every row's is 1, so none is stored or summed
    roles: Bytes
    target: Float64s
    loss: LossRows
    weight: Float64s  # empty when all are 1, like the next two
    score_weight: Float64s  # the user's weights, without class balancing
    size_weight: Float64s  # what the minimum weight of a leaf counts
    scores: Float64s
    gradients: Float64s
    hessians: Float64s
    words: Int64s  # for each pass
    order: UInt16s  # each block's rows, grouped by segment and node
    ranges: UInt16s  # (segments, max_nodes, 2)
    loss_settings: Float64s  # for each output
    score_shift: Float64s  # for each output, added before measuring


class Search(Struct):
    """Histograms, and the search for a batch of nodes' splits. Node 2j + 1 is job j's derived."""

    features: Annotated[np.ndarray, Feature]
    panels: Annotated[np.ndarray, Panel]
    presorted: Int64s  # features that are searched exactly
    n_planes: int
    n_cells: int
    slots: Int64s  # (slots, n_planes * n_cells)
    free_slots: Int64s
    n_free: int
    jobs: Annotated[np.ndarray, Job]
    n_jobs: int
    tasks: Int64s  # pairs of job and part
    gates: Int64s  # (jobs, panels, 2): parts that have arrived, and been merged
    found: Annotated[np.ndarray, Split]  # (2 * jobs, panels + presorted)
    allowed: Bytes  # (2 * jobs + 1, features); empty when all features always are
    sides: Bytes  # (2 * jobs, category bins): where each level went
    n_sides: int
    listed_rows: Int64s  # per thread
    packed: Int64s  # per thread
    merging: Int64s  # per thread
    sorting: Int64s  # per thread
    tagged: Int64s  # exact search: (rows, 4)
    walkers: Int64s  # exact search: per thread


class Tree(Struct):
    """The tree being grown, which is a window on the buffers of finished trees."""

    output: int
    key: int
    nodes: Annotated[np.ndarray, Node]
    splits: Annotated[np.ndarray, Split]
    values: Float64s  # (nodes, leaf_width)
    levels: Int32s
    n_nodes: int
    n_levels: int
    max_nodes: int
    max_levels: int
    leaf_width: int
    open_nodes: Int64s
    n_open: int
    batch: Int64s
    n_batch: int
    n_batch_tasks: int


class Steps(Struct):
    """Kernels by address. One that a fit does not need is 0, and is never compiled."""

    derivatives: int
    losses: int
    weigh: int
    combine: int
    exchange: int
    prepare: int
    project: int
    project_block: int
    quantize: int
    split_rows: int
    grow: int
    choose_batch: int
    find_splits: int
    choose_features: int
    build: int
    sum_rows: int
    scan: int
    scan_numbers: int
    scan_categories: int
    tag_rows: int
    scan_exactly: int
    partition: int
    flag_rows: int
    fit_leaves: int
    sum_leaves: int
    leaf_quantile: int
    smooth_leaves: int
    constrain_leaves: int
    restore_total: int
    fill_means: int
    sum_means: int
    add_leaves: int
    measure: int
    sum_losses: int


class Engine(Struct):
    board: Board
    steps: Steps
    rules: Rules
    units: Units
    rows: Rows
    search: Search
    tree: Tree
    round: int
    failed: int
    measuring: int
    partials: Int64s  # per thread
    totals: Int64s
    peaks: Float64s  # (outputs + 1, 2): the largest gradient and hessian; the last is projected
    weight_peak: float
    spare: UInt16s  # per thread
    flags: Bytes  # per thread: a table of codes, then a block's rows
    listed: Bytes  # per thread: a wide category's levels, zero between uses
    residuals: Float64s  # leaf quantiles: (2, rows)
    direction: Float64s  # that this tree's gradients are projected on
    bounds: Float64s  # monotone leaves: (2, nodes)
    node_buffer: Annotated[np.ndarray, Node]
    split_buffer: Annotated[np.ndarray, Split]
    value_buffer: Float64s
    level_buffer: Int32s
    tree_sizes: Int64s
    history: Float64s  # (rounds, 4): loss and squared error of training, then validation rows
    n_trees: int
    n_nodes: int
    n_measured: int
