"""Where a node's histogram is, and how to read its cells. See `state.Format`."""

from typing import Any

from quickset.engine.state import Engine, Node, Panel, Search
from quickset.engine.sums import part_of
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Int64s


@inline
def histogram_of(search: Search, node: Node, panel: Panel) -> Int64s:
    start = (node.slot * search.n_cells + panel.first_cell) * search.n_planes
    return search.slots[start : start + panel.n_cells * search.n_planes]


@inline
def own_histogram(engine: Engine, thread: int) -> Int64s:
    """Room for one panel's histogram that stays in the thread's cache."""
    return part_of(engine.search.merging, thread, engine.board.n_threads)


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
def as_sums(engine: Engine, node: Node, first: int, second: int) -> tuple[int, int]:
    """`g` and `hc`, as nodes hold them."""
    g, h, count = decoded(node, first, second)
    return g, (h << engine.units.count_bits) + count
