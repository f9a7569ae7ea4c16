"""Atomics, stack memory and raw reads."""

import platform
from typing import Any

from llvmlite import ir
from numba import TypingError, types
from numba.core import cgutils

from quickset.runtime.jit import intrinsics
from quickset.runtime.jit.codegen.binding import implements
from quickset.runtime.jit.codegen.memory import (
    BYTE_POINTER,
    INT32,
    WORD,
    ReferenceType,
    SpanType,
    call_llvm,
    item_pointer,
    item_size,
    make_span,
)
from quickset.runtime.jit.memory import CACHE_LINE
from quickset.runtime.jit.signatures import Signature


@implements(intrinsics.taking_address)
def _taking_address(_: Any, kernel: Any, struct: Any) -> Any:
    (first, *others), returns = kernel.signature
    if first is not struct.struct:
        raise TypingError(f"A kernel of the form {kernel.signature} cannot take {struct}.")
    erased = ReferenceType(Signature((int, *others), returns))
    return erased(kernel, struct), lambda context, builder, sig, args: args[0]


@implements(intrinsics.address_of)
def _address_of(_: Any, struct: Any) -> Any:
    return types.int64(struct), lambda context, builder, sig, args: builder.ptrtoint(args[0], WORD)


@implements(intrinsics.array_at)
def _array_at(_: Any, address: Any, size: Any, dtype: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return make_span(builder, builder.inttoptr(args[0], BYTE_POINTER), args[1])

    return SpanType(dtype.instance_type)(types.int64, types.int64, dtype), codegen


@implements(intrinsics.view)
def _view(_: Any, array: Any, dtype: Any) -> Any:
    target = SpanType(dtype.instance_type)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        n_bytes = builder.mul(builder.extract_value(args[0], 1), WORD(item_size(array)))
        return builder.insert_value(args[0], builder.udiv(n_bytes, WORD(item_size(target))), 1)

    return target(array, dtype), codegen


@implements(intrinsics.copy_struct)
def _copy_struct(_: Any, target: Any, source: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        cgutils.raw_memcpy(builder, *args, WORD(1), target.struct.dtype.itemsize)

    return (types.void(target, source), codegen) if target == source else None


@implements(intrinsics.clear)
def _clear(_: Any, array: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        n_bytes = builder.mul(builder.extract_value(args[0], 1), WORD(item_size(array)))
        cgutils.memset(builder, builder.extract_value(args[0], 0), n_bytes, 0)

    return types.void(array), codegen


@implements(intrinsics.copy_items)
def _copy_items(_: Any, target: Any, source: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        count = builder.extract_value(args[1], 1)
        start = item_pointer(builder, target, args[0], WORD(0), count)
        cgutils.raw_memmove(
            builder, start, builder.extract_value(args[1], 0), count, item_size(source)
        )

    return (types.void(target, source), codegen) if target == source else None


def _fetch(builder: Any, pointer: Any, nearness: int, writes: bool = False) -> None:
    hints = INT32(int(writes)), INT32(nearness), INT32(1)  # the last says data, not code
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *hints)


def _item_fetch(array: Any, writes: bool) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        offset = builder.mul(args[1], WORD(item_size(array)))
        _fetch(builder, builder.gep(builder.extract_value(args[0], 0), [offset]), 3, writes)

    return types.void(array, types.int64), codegen


@implements(intrinsics.prefetch)
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    return _item_fetch(array, writes=False)


@implements(intrinsics.prefetch_to_write)
def _prefetch_to_write(_: Any, array: Any, index: Any) -> Any:
    return _item_fetch(array, writes=True)


@implements(intrinsics.prefetch_far)
def _prefetch_far(_: Any, address: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        _fetch(builder, builder.inttoptr(args[0], BYTE_POINTER), 2)

    return types.void(types.int64), codegen


@implements(intrinsics.pause)
def _pause(_: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        if platform.machine() in ("x86_64", "AMD64"):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), codegen


def _counter(builder: Any, sig: Any, args: Any) -> Any:
    return builder.bitcast(item_pointer(builder, sig.args[0], *args[:2]), WORD.as_pointer())


@implements(intrinsics.atomic_read)
def _atomic_read(_: Any, counters: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load_atomic(_counter(builder, sig, args), "acquire", 8)

    return types.int64(counters, types.int64), codegen


@implements(intrinsics.atomic_add)
def _atomic_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        before = builder.atomic_rmw("add", _counter(builder, sig, args), args[2], "acq_rel")
        return builder.add(before, args[2])

    return types.int64(counters, types.int64, types.int64), codegen


@implements(intrinsics.atomic_replace)
def _atomic_replace(_: Any, counters: Any, index: Any, expected: Any, new: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(_counter(builder, sig, args), *args[2:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, types.int64, types.int64, types.int64), codegen


@implements(intrinsics.stack_array, literal=True)
def _stack_array(_: Any, size: Any, dtype: Any) -> Any:
    item = dtype.instance_type

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        room = ir.ArrayType(context.get_value_type(item), size.literal_value)
        with builder.goto_entry_block():
            pointer = builder.alloca(room)
        pointer.align = CACHE_LINE
        return make_span(builder, builder.bitcast(pointer, BYTE_POINTER), WORD(size.literal_value))

    return SpanType(item)(size, dtype), codegen


@implements(intrinsics.stack_struct)
def _stack_struct(_: Any, like: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            pointer = builder.alloca(ir.ArrayType(WORD, like.struct.dtype.itemsize // 8))
        return builder.bitcast(pointer, BYTE_POINTER)

    return like(like), codegen


@implements(intrinsics.array_of_object)
def _array_of_object(_: Any, identity: Any, size: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        field = builder.add(args[0], WORD(object.__basicsize__))
        data = builder.load(builder.inttoptr(field, BYTE_POINTER.as_pointer()))
        return make_span(builder, data, args[1])

    return SpanType(types.float64)(types.int64, types.int64), codegen


@implements(intrinsics.start_of)
def _start_of(_: Any, array: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(args[0], 0), WORD)

    return types.int64(array), codegen


@implements(intrinsics.optimization_barrier)
def _optimization_barrier(_: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        nothing = ir.InlineAsm(
            ir.FunctionType(ir.VoidType(), []), "", "~{memory}", side_effect=True
        )
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.void(), codegen


@implements(intrinsics.one_if)
def _one_if(_: Any, condition: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        same = ir.InlineAsm(ir.FunctionType(WORD, [WORD]), "", "=r,0")
        return builder.call(same, [builder.zext(args[0], WORD)], attrs=("nounwind",))

    return types.int64(types.boolean), codegen
