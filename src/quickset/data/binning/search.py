"""Finding each value's place among ascending edges, many rows at once.

The search compares float32s, twice as many to a register, and is exact all the same. A float32
value exceeds an edge just when it exceeds the edge rounded down. A float64 value and the edges
are rounded to nearest, which can only turn an inequality into a tie; ties are settled in float64.
"""

from collections.abc import Sequence

import numpy as np

from quickset.data.matrix import Matrix
from quickset.runtime.jit.intrinsics import (
    array_at,
    clear,
    copy_items,
    one_if,
    optimization_barrier,
    prefetch,
    stack_array,
    view,
)
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.lookups import FLOAT_PAGE, REGISTER_BYTES, lookup, read_four_columns
from quickset.runtime.jit.memory import CACHE_LINE, Bytes, Float32s, Float64s, Int64s, Struct
from quickset.runtime.jit.vectors import Vector, convert, lane_bits, load, splat, store, where

MOST_EDGES = 254
TILE = 128  # rows searched in one column before the next, while their cache lines are at hand
SEARCH_LANES = REGISTER_BYTES  # four registers, to hide each step's latency
WINDOW = 4 * TILE
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.int64)


class Searches(Struct):
    """Each search turns one column into bytes. Its tables begin at `start` and have 2**depth items.

    The float32 tables hold a binary search tree, level d at items 2**d to 2**(d + 1). Within
    a level, bit j of an edge's place says whether the way to it passes the edge of level j.
    """

    column: Int64s
    start: Int64s
    depth: Int64s
    tie_depth: Int64s  # the halvings that tell apart edges which are equal in float32
    edges: Float64s  # ascending, then infinity
    rounded_down: Float32s
    rounded: Float32s


def plan_searches(columns: np.ndarray, edges: np.ndarray, counts: np.ndarray) -> Searches:
    """`edges` holds counts[0] edges for columns[0], then counts[1] for columns[1], and so on."""
    if counts.max(initial=0) > MOST_EDGES:
        raise ValueError(f"A byte cannot tell {counts.max()} edges apart.")
    depth = np.frexp(counts)[1].astype(np.int64)
    sizes = 1 << depth
    size = sizes.sum() + FLOAT_PAGE
    searches = Searches(
        column=np.ascontiguousarray(columns, np.int64),
        start=np.cumsum(sizes) - sizes,
        depth=depth,
        tie_depth=np.zeros(len(counts), np.int64),
        edges=np.full(size, np.inf),
        rounded_down=np.zeros(size, np.float32),
        rounded=np.zeros(size, np.float32),
    )
    given = np.ascontiguousarray(edges, np.float64), np.ascontiguousarray(counts, np.int64)
    _fill_tables(searches, *given, _REVERSED)
    return searches


@kernel
def _fill_tables(
    searches: Searches, edges: Float64s, counts: Int64s, reversed_bits: Int64s
) -> None:
    down_bits = view(searches.rounded_down, np.int32)
    for k in range(len(counts)):
        start, depth, run = searches.start[k], searches.depth[k], 0
        for i in range(counts[k]):
            optimization_barrier()
            searches.edges[start + i] = edges[i]
            run = run + 1 if i and np.float32(edges[i]) == np.float32(edges[i - 1]) else 1
            searches.tie_depth[k] += run >> searches.tie_depth[k]
        edges = edges[counts[k] :]
        for place in range(1 << depth):
            optimization_barrier()
            rank = (reversed_bits[max(place, 1)] >> (8 - depth)) - 1
            edge, at = searches.edges[start + max(rank, 0)], start + place
            searches.rounded[at] = searches.rounded_down[at] = edge
            # The next float32 down is one step from these bits: towards zero, if it is positive.
            down_bits[at] -= one_if(searches.rounded[at] > edge) * ((down_bits[at] >> 31) | 1)


def plan_columns(columns: Sequence[int], edges: Sequence[np.ndarray]) -> Searches:
    counts = np.array([len(part) for part in edges], np.int64)
    return plan_searches(np.array(columns), np.concatenate([np.zeros(0), *edges]), counts)


def bin_columns(matrix: Matrix, searches: Searches) -> np.ndarray:
    """(searches, rows) of bytes: 0 for NaN, or else 1 + the number of edges below the value."""
    out = np.empty((len(searches.column), len(matrix)), np.uint8)
    if not out.size:
        return out
    if matrix.is_sparse:  # only the wanted columns are made dense
        dense = Matrix(matrix.block[:, searches.column].toarray())  # type: ignore[union-attr]
        layout = np.zeros((matrix.n_columns, 3), np.int64)
        layout[searches.column] = dense.layout()
    else:
        layout = matrix.layout()
    bin_rows(searches, layout, 0, len(matrix), out, len(matrix))
    return out


@inline
def read_value(address: int, item_size: int) -> float:
    if item_size == 4:
        return np.float64(array_at(address, 1, np.float32)[0])
    return array_at(address, 1, np.float64)[0]


@inline
def bin_of(searches: Searches, k: int, value: float) -> int:
    """The byte that `bin_rows` gives one value."""
    edges, below = searches.edges[searches.start[k] :], 0
    step = (1 << searches.depth[k]) >> 1
    while step:
        optimization_barrier()
        below += step * one_if(edges[below + step - 1] < value)
        step >>= 1
    return (below + 1) * (value == value)


@inline
def _fetch_ahead(
    address: int, rows_address: int, stride: int, item_size: int, k: int, n: int
) -> None:
    """Prefetch search k's share of the next tile. Rows are quickest read whole and in order."""
    count, step = TILE * stride // CACHE_LINE, CACHE_LINE
    if stride > n * CACHE_LINE:  # most of a row is not wanted
        count, step = TILE, stride
    elif stride != item_size:
        count = count // n + 1
        address = rows_address + k * count * CACHE_LINE
    for line in range(count):
        optimization_barrier()
        prefetch(array_at(address, 0, np.uint8), TILE * stride + line * step)


@inline
def _read_window(address: int, stride: int, item_size: int, count: int, window: Float32s) -> None:
    """A column of a row-major array and the three after it, which are probably wanted next."""
    for row in range(0, count, 16):
        optimization_barrier()
        if item_size == 4:
            a, b, c, d = read_four_columns(address + row * stride, stride, np.float32)
        else:
            a, b, c, d = read_four_columns(address + row * stride, stride, np.float64)
        store(window, row, a)
        store(window, TILE + row, b)
        store(window, 2 * TILE + row, c)
        store(window, 3 * TILE + row, d)


@inline
def _read_rest(address: int, stride: int, item_size: int, done: int, values: Float32s) -> None:
    while stride == item_size and done + 16 <= len(values):
        optimization_barrier()
        if item_size == 4:
            part = load(array_at(address + 4 * done, 16, np.float32), 0, 16)
        else:
            part = convert(load(array_at(address + 8 * done, 16, np.float64), 0, 16), np.float32)
        store(values, done, part)
        done += 16
    for row in range(done, len(values)):
        optimization_barrier()
        values[row] = read_value(address + row * stride, item_size)


@inline
def _search_level(
    tree: Float32s,
    level: int,
    depth: int,
    value: Vector,
    way: Vector,
    next_edge: Vector,
    is_rounded: bool,
) -> tuple[Vector, Vector]:
    """The way taken so far is in the low byte, and the number of edges passed is above it."""
    optimization_barrier()
    edge, page = lookup(tree, 1 << level, way), FLOAT_PAGE
    while page < 1 << level:
        optimization_barrier()
        is_in_page = (way & (255 & -FLOAT_PAGE)) == page
        edge = where(is_in_page, lookup(tree, (1 << level) + page, way), edge)
        page += FLOAT_PAGE
    passed = value > edge
    way = where(passed, way + ((1 << level) + (128 << (depth - level))), way)
    if is_rounded:
        optimization_barrier()
        next_edge = where(value > edge, next_edge, edge)
    return way, next_edge


@inline
def _bins_of(value: Vector, way: Vector) -> Vector:
    return convert(where(value == value, (way >> 8) + 1, 0), np.uint8)


@inline
def _search_tile(
    tree: Float32s, depth: int, values: Float32s, count: int, bins: Bytes, is_rounded: bool
) -> int:
    """Returns non-zero if the values were rounded and one equals an edge.

    Two vectors take turns, since each level waits for the one before it.
    """
    ties = 0
    for row in range(0, count, 2 * SEARCH_LANES):
        first, second = (
            load(values, row, SEARCH_LANES),
            load(values, row + SEARCH_LANES, SEARCH_LANES),
        )
        way = more_way = splat(np.int32(0), SEARCH_LANES)
        edge = more_edge = splat(np.float32(np.nan), SEARCH_LANES)
        for level in range(depth):
            way, edge = _search_level(tree, level, depth, first, way, edge, is_rounded)
            more_way, more_edge = _search_level(
                tree, level, depth, second, more_way, more_edge, is_rounded
            )
        if is_rounded:
            ties |= lane_bits((first == edge) | (second == more_edge))
        store(bins, row, _bins_of(first, way))
        store(bins, row + SEARCH_LANES, _bins_of(second, more_way))
    return ties


@inline
def _settle_ties(searches: Searches, k: int, address: int, stride: int, bins: Bytes) -> None:
    edges, last = searches.edges[searches.start[k] :], (1 << searches.depth[k]) - 1
    step = (1 << searches.tie_depth[k]) >> 1
    while step:
        for row in range(len(bins)):
            optimization_barrier()
            edge = edges[min(max(bins[row] + step - 2, 0), last)]
            bins[row] += step * one_if(edge < array_at(address + row * stride, 1, np.float64)[0])
        step >>= 1


@kernel
def bin_rows(
    searches: Searches, layout: Int64s, first_row: int, n_rows: int, out: Bytes, out_stride: int
) -> None:
    """Write search k's bytes from out[k * out_stride] on. Columns of item size 0 are skipped."""
    window, bins = stack_array(WINDOW, np.float32), stack_array(TILE, np.uint8)
    clear(window)
    for row in range(0, n_rows, TILE):
        count = min(TILE, n_rows - row)
        # A window reads past its column, so it stops three rows short of what may be the end.
        windowed, held, held_kind = min(TILE, max(n_rows - row - 3, 0) & -16), 0, 0
        rows_address = 0
        for k in range(len(searches.column)):
            column = searches.column[k]
            stride, item_size = layout[3 * column + 1], layout[3 * column + 2]
            if not item_size:
                continue
            address = layout[3 * column] + (first_row + row) * stride
            rows_address = address if stride != held_kind >> 4 else rows_address
            _fetch_ahead(address, rows_address, stride, item_size, k, len(searches.column))
            # The window serves this column if it holds the same kind from 0 to 3 items earlier.
            kind, done, place = 16 * stride + item_size, 0, 0
            if stride <= item_size:
                held_kind = 0
            else:
                if kind != held_kind or (address - held) & ~(3 * item_size):
                    _read_window(address, stride, item_size, windowed, window)
                    held, held_kind = address, kind
                done, place = windowed, (address - held) // item_size
            values = window[place * TILE :]
            _read_rest(address, stride, item_size, done, values[:count])
            tree = (searches.rounded if item_size == 8 else searches.rounded_down)[
                searches.start[k] :
            ]
            if _search_tile(tree, searches.depth[k], values, count, bins, item_size == 8):
                _settle_ties(searches, k, address, stride, bins[:count])
            if count == TILE:
                store(out, k * out_stride + row, load(bins, 0, TILE))
            else:
                copy_items(out[k * out_stride + row :], bins[:count])
