"""Look-ups and shuffles, in the instructions that the processor has."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from quickset.runtime.jit import lookups
from quickset.runtime.jit.codegen.binding import implements
from quickset.runtime.jit.codegen.memory import INT32, WORD, SpanType, call_llvm, item_pointer
from quickset.runtime.jit.codegen.vectors import VectorType
from quickset.runtime.jit.lookups import BYTE_PAGE, FLOAT_PAGE, REGISTER_BYTES


def _shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(order))(list(order)))


def _split(builder: Any, vector: Any, lanes: int) -> list[Any]:
    starts = range(0, vector.type.count, lanes)
    return [_shuffle(builder, vector, vector, range(start, start + lanes)) for start in starts]


def _concatenated(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


def _loaded(builder: Any, kind: SpanType, span: Any, index: Any, lanes: int) -> Any:
    pointer = item_pointer(builder, kind, span, index, WORD(lanes))
    vector = VectorType(kind.item, lanes).llvm
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def _permute(builder: Any, page: Any, index: Any) -> Any:
    """page[index % len(page)] in a form that LLVM turns into one instruction where it can."""
    result = ir.VectorType(page.type.element, index.type.count)(None)
    for lane in range(index.type.count):
        place = builder.extract_element(index, INT32(lane))
        item = builder.extract_element(page, builder.and_(place, place.type(page.type.count - 1)))
        result = builder.insert_element(result, item, INT32(lane))
    return result


def _permute_bytes(builder: Any, page: Any, index: Any) -> Any:
    if BYTE_PAGE == 64:
        return call_llvm(builder, "llvm.x86.avx512.permvar.qi.512", index.type, page, index)
    if REGISTER_BYTES == 16:
        return _permute(builder, page, index)
    name = "avx512.pshuf.b.512" if REGISTER_BYTES == 64 else "avx2.pshuf.b"
    repeated = _shuffle(builder, page, page, list(range(16)) * (REGISTER_BYTES // 16))
    return call_llvm(builder, f"llvm.x86.{name}", index.type, repeated, index)


def _permute_floats(builder: Any, page: Any, index: Any) -> Any:
    if REGISTER_BYTES == 16:
        return _permute(builder, page, index)
    if REGISTER_BYTES == 32:
        return call_llvm(builder, "llvm.x86.avx2.permps", page.type, page, index)
    low, high = _split(builder, page, 16)
    return call_llvm(builder, "llvm.x86.avx512.vpermi2var.ps.512", low.type, low, index, high)


@implements(lookups.lookup)
def _lookup(_: Any, table: Any, start: Any, index: Any) -> Any:
    is_float = table.item == types.float32
    size, permute = (FLOAT_PAGE, _permute_floats) if is_float else (BYTE_PAGE, _permute_bytes)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        page = _loaded(builder, table, args[0], args[1], size)
        parts = _split(builder, args[2], REGISTER_BYTES * 8 // table.item.bitwidth)
        return _concatenated(builder, [permute(builder, page, part) for part in parts])

    return VectorType(table.item, index.lanes)(table, types.int64, index), codegen


def _unpack(builder: Any, first: Any, second: Any, bits: int) -> list[Any]:
    """The low and the high halves of each 16 bytes, the two vectors' items alternating."""
    item_bits = getattr(first.type.element, "width", 32)  # float32 has no width
    count, group = first.type.count * item_bits // bits, 128 // bits
    first, second = (
        builder.bitcast(v, ir.VectorType(ir.IntType(bits), count)) for v in (first, second)
    )
    orders = [
        [
            start + half + i // 2 + i % 2 * count
            for start in range(0, count, group)
            for i in range(group)
        ]
        for half in (0, group // 2)
    ]
    return [_shuffle(builder, first, second, order) for order in orders]


def _transposed(builder: Any, rows: list[Any], bits: int) -> list[Any]:
    """Within each 16 bytes, item 0 of every row, then item 1 of every row, and so on."""
    groups = [[row] for row in rows]
    while len(groups) > 1:
        groups = [
            [half for pair in zip(a, b, strict=True) for half in _unpack(builder, *pair, bits)]
            for a, b in zip(groups[::2], groups[1::2], strict=True)
        ]
        bits *= 2
    return groups[0]


@implements(lookups.lookup_planes)
def _lookup_planes(_: Any, planes: Any, start: Any, n_pages: Any, index: Any) -> Any:
    lanes = index.lanes
    numbers, groups = VectorType(types.float64, lanes), lanes // 16

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        # Unpacking moves byte 16 * a + 2 * b + c to number 2 * (groups * b + a) + c.
        order = [
            2 * (groups * b + a) + c for a in range(groups) for b in range(8) for c in range(2)
        ]
        places = _shuffle(builder, args[3], args[3], order)

        def read(page: Any) -> list[Any]:
            at = builder.add(args[1], builder.mul(page, WORD(8 * BYTE_PAGE)))
            rows = [
                _loaded(builder, planes, args[0], builder.add(at, WORD(BYTE_PAGE * i)), BYTE_PAGE)
                for i in range(8)
            ]
            return [_permute_bytes(builder, row, places) for row in rows]

        found = [cgutils.alloca_once_value(builder, plane) for plane in read(WORD(0))]
        with cgutils.for_range(builder, args[2], start=WORD(1)) as loop:
            first = builder.trunc(builder.mul(loop.index, WORD(BYTE_PAGE)), places.type.element)
            first = builder.insert_element(places.type(None), first, INT32(0))
            reached = builder.icmp_unsigned(
                ">=", places, _shuffle(builder, first, first, [0] * lanes)
            )
            for slot, plane in zip(found, read(loop.index), strict=True):
                builder.store(builder.select(reached, plane, builder.load(slot)), slot)
        parts = _transposed(builder, [builder.load(slot) for slot in found], 8)
        return builder.bitcast(_concatenated(builder, parts), numbers.llvm)

    return numbers(planes, types.int64, types.int64, index), codegen


@implements(lookups.gather, literal=True)
def _gather(_: Any, table: Any, indices: Any, start: Any, lanes: Any) -> Any:
    vector = VectorType(table.item, lanes.literal_value)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        def item(kind: SpanType, span: Any, index: Any) -> Any:
            pointer = item_pointer(builder, kind, span, index)
            return builder.load(
                builder.bitcast(pointer, context.get_value_type(kind.item).as_pointer())
            )

        result = vector.llvm(None)
        for lane in range(vector.lanes):
            index = builder.zext(item(indices, args[1], builder.add(args[2], WORD(lane))), WORD)
            result = builder.insert_element(result, item(table, args[0], index), INT32(lane))
        return result

    return vector(table, indices, types.int64, lanes), codegen


@implements(lookups.read_four_columns)
def _read_four_columns(_: Any, address: Any, stride: Any, dtype: Any) -> Any:
    column = VectorType(types.float32, 16)
    result = types.UniTuple(column, 4)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        def row(index: int) -> Any:
            place = builder.add(args[0], builder.mul(args[1], WORD(index)))
            kind = VectorType(dtype.instance_type, 4).llvm.as_pointer()
            return builder.load(builder.inttoptr(place, kind), align=1)

        rows = [_concatenated(builder, [row(i) for i in range(first, 16, 4)]) for first in range(4)]
        if dtype.instance_type == types.float64:
            rows = [builder.fptrunc(part, column.llvm) for part in rows]
        columns = [builder.bitcast(part, column.llvm) for part in _transposed(builder, rows, 32)]
        return context.make_tuple(builder, result, columns)

    return result(types.int64, types.int64, dtype), codegen


@implements(lookups.join)
def _join(_: Any, first: Any, second: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _concatenated(builder, list(args))

    return VectorType(first.item, 2 * first.lanes)(first, second), codegen


@implements(lookups.interleave)
def _interleave(_: Any, even: Any, odd: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        order = [i // 2 + i % 2 * even.lanes for i in range(2 * even.lanes)]
        return _shuffle(builder, args[0], args[1], order)

    return VectorType(even.item, 2 * even.lanes)(even, odd), codegen


@implements(lookups.compacted)
def _compacted(_: Any, vector: Any, bits: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        name = "llvm.x86.avx512.mask.compress.v32i16"
        mask = builder.bitcast(builder.trunc(args[1], INT32), ir.VectorType(ir.IntType(1), 32))
        return call_llvm(builder, name, vector.llvm, args[0], args[0], mask)

    return vector(vector, types.int64), codegen


@implements(lookups.shuffled)
def _shuffled(_: Any, vector: Any, places: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if REGISTER_BYTES == 16:
            return _permute(builder, *args)
        return call_llvm(builder, "llvm.x86.ssse3.pshuf.b.128", vector.llvm, *args)

    return vector(vector, places), codegen


@implements(lookups.picked)
def _picked(_: Any, low: Any, index: Any, high: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.x86.avx512.vpermi2var.hi.512", low.llvm, *args)

    return low(low, index, high), codegen


@implements(lookups.count_ones)
def _count_ones(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, sig, args: builder.ctpop(args[0])
