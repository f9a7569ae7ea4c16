"""Where a node's histogram is, and how to read its cells, which are cumulative over bins.

A histogram takes one of a limited number of slots. Within it each panel has its planes together:
of gradients, of hessians and counts, and perhaps of weights. See `quantization.Format`.
"""

from typing import Any

import numpy as np

from quickset.engine.panels import Panel
from quickset.engine.quantization import Quantization
from quickset.engine.rows import BlockedRows, part_of
from quickset.engine.table import KernelTable, Panels
from quickset.engine.tree import NONE, Node, Tree
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Int64s, Struct, aligned_zeros
from quickset.runtime.jit.vectors import Vector, reinterpret

HISTOGRAM_BYTES = 2**28
CACHED_BYTES = 2**23
LOW_MEMORY_BYTES = 2**21
SLOTS_PER_THREAD = 24
SLOT_RANGE = 4, 8192
SIGN_BIT = -(2**63)


class Histograms(Struct):
    panels: Panels  # see `panel_of`
    n_panels: int
    by_node: int  # each node has panels of its own, so none is derived by subtraction
    n_planes: int
    n_cells: int  # in one plane of all panels
    slots: Int64s  # (slots, n_planes * n_cells)
    free_slots: Int64s
    n_free: int
    own: Int64s  # for each thread
    n_threads: int


def make_histograms(
    rows: BlockedRows,
    table: KernelTable,
    tree: Tree,
    n_planes: int,
    wants_all: bool,
    low_memory: bool,
) -> Histograms:
    """Few enough to stay in cache, unless small batches would cost more and one `wants_all`."""
    slot_size, wanted = n_planes * table.n_cells, len(tree.nodes) + 1
    slot_bytes = max(1, 8 * slot_size)
    if not wants_all:
        to_share = SLOTS_PER_THREAD * rows.n_threads // max(1, len(table.panels))
        along_a_path = min(tree.max_depth, SLOTS_PER_THREAD) + 3
        wanted = min(wanted, max(CACHED_BYTES // slot_bytes, to_share, along_a_path))
    budget = LOW_MEMORY_BYTES if low_memory else HISTOGRAM_BYTES
    n_slots = min(max(min(wanted, budget // slot_bytes), SLOT_RANGE[0]), SLOT_RANGE[1])
    return Histograms(
        panels=table.panels,
        n_panels=len(table.panels),
        n_planes=n_planes,
        n_cells=table.n_cells,
        slots=aligned_zeros(n_slots * slot_size, np.int64).reshape(n_slots, slot_size),
        free_slots=np.arange(n_slots, dtype=np.int64)[::-1].copy(),
        n_free=n_slots,
        own=rows.per_thread(n_planes * int(table.panels["n_cells"].max(initial=0))),
        n_threads=rows.n_threads,
    )


@inline
def take_slot(histograms: Histograms) -> int:
    histograms.n_free -= 1
    return histograms.free_slots[histograms.n_free]


@inline
def release_slot(histograms: Histograms, node: Node) -> None:
    if node.slot != NONE:
        histograms.free_slots[histograms.n_free] = node.slot
        histograms.n_free += 1
        node.slot = NONE


@inline
def panel_of(histograms: Histograms, job: int, place: int) -> Panel:
    return histograms.panels[job * histograms.by_node * histograms.n_panels + place]


@inline
def histogram_of(histograms: Histograms, node: Node, panel: Panel) -> Int64s:
    start = (node.slot * histograms.n_cells + panel.first_cell) * histograms.n_planes
    return histograms.slots[start : start + panel.n_cells * histograms.n_planes]


@inline
def own_histogram(histograms: Histograms, thread: int) -> Int64s:
    """Room for one panel's histogram that stays in the thread's cache."""
    return part_of(histograms.own, thread, histograms.n_threads)


@inline
def planes_of(node: Node, panel: Panel, histogram: Int64s) -> tuple[Int64s, Int64s, Int64s]:
    """Where the gradients, hessians and weights are. The first plane stands in for absent ones."""
    n_planes, size = node.format.n_planes, panel.n_cells
    return histogram, histogram[size * (n_planes > 1) :], histogram[2 * size * (n_planes > 2) :]


@inline
def decoded(node: Node, first: Any, second: Any) -> tuple[Any, Any, Any]:
    """The gradient, hessian and count in cells of the first two planes, or in a difference."""
    form = node.format
    return first >> form.g_shift, (second & form.h_mask) >> form.h_shift, second & form.count_mask


@inline
def _shifted_down(bits: Vector, shift: int) -> Vector:
    return reinterpret(reinterpret(bits, np.uint64) >> shift, np.int64)


@inline
def decoded_lanes(node: Node, first: Vector, second: Vector) -> tuple[Vector, Vector, Vector]:
    """The same for vectors, by unsigned shifts, since AVX2 takes three steps for a signed one."""
    form = node.format
    g = _shifted_down(first + SIGN_BIT, form.g_shift) + (SIGN_BIT >> form.g_shift)
    return g, _shifted_down(second & form.h_mask, form.h_shift), second & form.count_mask


@inline
def as_sums(units: Quantization, node: Node, first: int, second: int) -> tuple[int, int]:
    """`g` and `hc`, as nodes hold them."""
    g, h, count = decoded(node, first, second)
    return g, (h << units.count_bits) + count
