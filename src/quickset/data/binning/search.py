"""Finding each value's place among ascending edges, many rows at once.

The search compares float32s, twice as many to a register, and is exact all the same. A float32
value exceeds an edge just when it exceeds the edge rounded down. A float64 value and the edges
are rounded to nearest, which can only turn an inequality into a tie; ties are settled in float64.
"""

from collections.abc import Sequence
from typing import Annotated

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
from quickset.runtime.jit.lookups import (
    BYTE_PAGE,
    FLOAT_PAGE,
    REGISTER_BYTES,
    lookup,
    read_four_columns,
)
from quickset.runtime.jit.memory import CACHE_LINE, Bytes, Float32s, Float64s, Int64s, Struct
from quickset.runtime.jit.vectors import (
    Vector,
    convert,
    lane_bits,
    load,
    reinterpret,
    splat,
    store,
    where,
)

MOST_EDGES = 254
TILE = 128  # rows searched in one column before the next, while their cache lines are at hand
SEARCH_LANES = REGISTER_BYTES  # four registers, to hide each step's latency
WINDOW = 4 * TILE
# AVX2 looks up 8 floats among 8 at a time, but 32 bytes among 16, so a search of this depth or
# more compares the floats byte by byte.
BYTEWISE_DEPTH = 4 if REGISTER_BYTES == 32 else 0
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.int64)


Int8s = Annotated[np.ndarray, np.int8]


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
    planes: Int8s  # for each of the two, four tables: each byte of the items' `_sortable_bits`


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
        planes=np.zeros(8 * (size + BYTE_PAGE) if BYTEWISE_DEPTH else 0, np.int8),
    )
    given = np.ascontiguousarray(edges, np.float64), np.ascontiguousarray(counts, np.int64)
    _fill_tables(searches, *given, _REVERSED)
    return searches


@inline
def _sortable_bits(values: Vector) -> Vector:
    """Int32s whose bytes, taken as signed and from the highest, are in the order of the floats."""
    bits = reinterpret(values + 0.0, np.int32)  # the sum turns -0.0 into 0.0
    return bits ^ (bits >> 31 & 0x7FFFFFFF) ^ 0x808080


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
    if BYTEWISE_DEPTH:
        size = len(searches.planes) >> 3
        for table in range(2):
            items = searches.rounded if table else searches.rounded_down
            for at in range(0, len(items) - 7, 8):
                optimization_barrier()
                bits = _sortable_bits(load(items, at, 8))
                for byte in range(4):
                    part = convert(bits >> 8 * byte, np.int8)
                    store(searches.planes, (4 * table + byte) * size + at, part)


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
def _edge_bytes(planes: Int8s, size: int, at: int, way: Vector) -> tuple[Vector, ...]:
    first, second = lookup(planes, at, way), lookup(planes, size + at, way)
    return first, second, lookup(planes, 2 * size + at, way), lookup(planes, 3 * size + at, way)


@inline
def _exchanged(low: Vector, high: Vector, shift: int, kept: int) -> tuple[Vector, Vector]:
    return low & kept | (high & kept) << shift, low >> shift & kept | high & ~kept


@inline
def _value_bytes(values: Float32s) -> tuple[Vector, ...]:
    """The four `_sortable_bits` bytes of 64 values, and -1 for those that are not NaN.

    Value 16 * j + i goes to lane 4 * i + j, so that no byte has to leave its four.
    """
    w, x, y, z = (
        load(values, 0, 16),
        load(values, 16, 16),
        load(values, 32, 16),
        load(values, 48, 16),
    )
    a, c = _exchanged(reinterpret(w + 0.0, np.uint32), reinterpret(y + 0.0, np.uint32), 16, 0xFFFF)
    b, d = _exchanged(reinterpret(x + 0.0, np.uint32), reinterpret(z + 0.0, np.uint32), 16, 0xFFFF)
    (a, b), (c, d) = _exchanged(a, b, 8, 0xFF00FF), _exchanged(c, d, 8, 0xFF00FF)
    top, one = reinterpret(d, np.int8), splat(np.uint32(0xFF), 16)
    flip = where(top < 0, splat(np.int8(127), 64), -128)
    known = where(w == w, one, 0) | where(x == x, one << 8, 0)
    known |= where(y == y, one << 16, 0) | where(z == z, one << 24, 0)
    low, middle = reinterpret(a, np.int8) ^ flip, reinterpret(b, np.int8) ^ flip
    return (
        low,
        middle,
        reinterpret(c, np.int8) ^ flip,
        top ^ flip & 127,
        reinterpret(known, np.int8),
    )


@inline
def _search_bytewise(
    planes: Int8s,
    size: int,
    depth: int,
    values: Float32s,
    count: int,
    bins: Bytes,
    is_rounded: bool,
) -> int:
    """As `_search_tile`."""
    ones, is_tied = splat(np.int8(-1), 64), splat(np.int8(0), 64)
    for row in range(0, count, 64):
        a, b, c, d, is_known = _value_bytes(values[row:])
        way = below = splat(np.int8(0), 64)
        for level in range(depth):
            optimization_barrier()
            e, f, g, h = _edge_bytes(planes, size, 1 << level, way)
            for page in range(1, (1 << level) // BYTE_PAGE):
                optimization_barrier()
                is_reached = way > page * BYTE_PAGE - 1
                i, j, k, m = _edge_bytes(planes, size, (1 << level) + page * BYTE_PAGE, way)
                e, f = where(is_reached, i, e), where(is_reached, j, f)
                g, h = where(is_reached, k, g), where(is_reached, m, h)
            passed = where(b == f, where(a > e, ones, 0), where(b > f, ones, 0))
            passed = where(
                d > h, ones, where(d == h, where(c > g, ones, where(c == g, passed, 0)), 0)
            )
            way, below = way | passed & (1 << level), below + below - passed
            if is_rounded:
                optimization_barrier()
                is_tied |= where((a ^ e | b ^ f | c ^ g | d ^ h) == 0, ones, 0)
        fours = reinterpret(below + 1 & is_known, np.uint32)
        for byte in range(4):
            store(bins, row + 16 * byte, convert(fours >> 8 * byte, np.uint8))
    return lane_bits(is_tied < 0)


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
            start, depth, is_rounded = searches.start[k], searches.depth[k], item_size == 8
            if BYTEWISE_DEPTH and depth >= BYTEWISE_DEPTH:
                size = len(searches.planes) >> 3
                planes = searches.planes[4 * size * is_rounded + start :]
                ties = _search_bytewise(planes, size, depth, values, count, bins, is_rounded)
            else:
                tree = (searches.rounded if is_rounded else searches.rounded_down)[start:]
                ties = _search_tile(tree, depth, values, count, bins, is_rounded)
            if ties and is_rounded:
                _settle_ties(searches, k, address, stride, bins[:count])
            if count == TILE:
                store(out, k * out_stride + row, load(bins, 0, TILE))
            else:
                copy_items(out[k * out_stride + row :], bins[:count])
