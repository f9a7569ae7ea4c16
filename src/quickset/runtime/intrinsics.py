"""Machine operations that Numba lacks: calls by address, atomics, prefetch and raw reads."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from quickset.runtime.memory import (
    BYTE_POINTER,
    WORD,
    SpanType,
    call_llvm,
    item_pointer,
    item_size,
    make_span,
)

_INT32 = ir.IntType(32)


@intrinsic
def call(_: Any, address: Any, *args: Any) -> Any:
    """Run the kernel at `address`, which returns nothing. Integers are passed as int64."""
    passed = [types.int64 if isinstance(arg, types.Integer) else arg for arg in args]

    def codegen(context: Any, builder: Any, sig: Any, values: Any) -> None:
        given = zip(cgutils.unpack_tuple(builder, values[1]), sig.args[1], passed, strict=True)
        cast = [context.cast(builder, *conversion) for conversion in given]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in cast])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), cast)

    return types.void(types.int64, types.StarArgTuple.from_types(args)), codegen


@intrinsic
def address_of(_: Any, struct: Any) -> Any:
    return types.int64(struct), lambda context, builder, sig, args: builder.ptrtoint(args[0], WORD)


@intrinsic
def array_at(_: Any, address: Any, size: Any, dtype: Any) -> Any:
    """`size` items of memory that the caller keeps alive."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return make_span(builder, builder.inttoptr(args[0], BYTE_POINTER), args[1])

    return SpanType(dtype.instance_type)(types.int64, types.int64, dtype), codegen


@intrinsic
def view(_: Any, array: Any, dtype: Any) -> Any:
    """The same memory, as items of another type."""
    target = SpanType(dtype.instance_type)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        n_bytes = builder.mul(builder.extract_value(args[0], 1), WORD(item_size(array)))
        return builder.insert_value(args[0], builder.udiv(n_bytes, WORD(item_size(target))), 1)

    return target(array, dtype), codegen


@intrinsic
def copy_struct(_: Any, target: Any, source: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        cgutils.raw_memcpy(builder, *args, WORD(1), target.struct.dtype.itemsize)

    return types.void(target, source), codegen


@intrinsic
def clear(_: Any, array: Any) -> Any:
    """Set a whole array to zero."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        n_bytes = builder.mul(builder.extract_value(args[0], 1), WORD(item_size(array)))
        cgutils.memset(builder, builder.extract_value(args[0], 0), n_bytes, 0)

    return types.void(array), codegen


@intrinsic
def copy_items(_: Any, target: Any, source: Any) -> Any:
    """Copy all of `source` to the start of `target`; the two may overlap."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        count = builder.extract_value(args[1], 1)
        start = item_pointer(builder, target, args[0], WORD(0), count)
        cgutils.raw_memmove(
            builder, start, builder.extract_value(args[1], 0), count, item_size(source)
        )

    return types.void(target, source), codegen


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]`, which need not exist."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        offset = builder.mul(args[1], WORD(item_size(array)))
        pointer = builder.gep(builder.extract_value(args[0], 0), [offset])
        read, keep, data = _INT32(0), _INT32(3), _INT32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep, data)

    return types.void(array, types.int64), codegen


@intrinsic
def pause(_: Any) -> Any:
    """Tell the processor that this is a spin loop."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        if platform.machine() in ("x86_64", "AMD64"):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), codegen


def _counter(builder: Any, sig: Any, args: Any) -> Any:
    return builder.bitcast(item_pointer(builder, sig.args[0], *args[:2]), WORD.as_pointer())


@intrinsic
def atomic_read(_: Any, counters: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load_atomic(_counter(builder, sig, args), "acquire", 8)

    return types.int64(counters, types.int64), codegen


@intrinsic
def atomic_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Add to an int64 and return its new value."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        before = builder.atomic_rmw("add", _counter(builder, sig, args), args[2], "acq_rel")
        return builder.add(before, args[2])

    return types.int64(counters, types.int64, types.int64), codegen


@intrinsic
def atomic_replace(_: Any, counters: Any, index: Any, expected: Any, new: Any) -> Any:
    """Set an int64 to `new` if it holds `expected`, and say whether it did."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(_counter(builder, sig, args), *args[2:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, types.int64, types.int64, types.int64), codegen
