"""Stack memory, addresses, and two ways to overrule the compiler."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from quickset.runtime.memory import BYTE_POINTER, CACHE_LINE, WORD, SpanType, make_span

# An array's data pointer directly follows the header that every Python object has.
_DATA_POINTERS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))


@intrinsic(prefer_literal=True)
def stack_array(_: Any, size: Any, dtype: Any) -> Any:
    """Uninitialised items that last until the kernel returns."""
    item = dtype.instance_type

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        room = ir.ArrayType(context.get_value_type(item), size.literal_value)
        with builder.goto_entry_block():
            pointer = builder.alloca(room)
        pointer.align = CACHE_LINE
        return make_span(builder, builder.bitcast(pointer, BYTE_POINTER), WORD(size.literal_value))

    return SpanType(item)(size, dtype), codegen


@intrinsic
def stack_struct(_: Any, like: Any) -> Any:
    """An uninitialised struct of the same type as `like`."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            pointer = builder.alloca(ir.ArrayType(WORD, like.struct.dtype.itemsize // 8))
        return builder.bitcast(pointer, BYTE_POINTER)

    return like(like), codegen


@intrinsic
def array_of_object(_: Any, identity: Any, size: Any) -> Any:
    """The data of the NumPy array with this `id`, as float64s."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        field = builder.add(args[0], WORD(object.__basicsize__))
        data = builder.load(builder.inttoptr(field, BYTE_POINTER.as_pointer()))
        return make_span(builder, data, args[1])

    return SpanType(types.float64)(types.int64, types.int64), codegen


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """The address of an array's first item."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(args[0], 0), WORD)

    return types.int64(array), codegen


@intrinsic
def as_written(_: Any) -> Any:
    """Keep LLVM from unrolling or vectorising the enclosing loop, or moving code across this line.

    On strided or short loops its guesses give slow gathers and spilled registers.
    """

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        nothing = ir.InlineAsm(
            ir.FunctionType(ir.VoidType(), []), "", "~{memory}", side_effect=True
        )
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.void(), codegen


@intrinsic
def one_if(_: Any, condition: Any) -> Any:
    """1 or 0, hidden from LLVM so that arithmetic on it never becomes an unpredictable branch."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        same = ir.InlineAsm(ir.FunctionType(WORD, [WORD]), "", "=r,0")
        return builder.call(same, [builder.zext(args[0], WORD)], attrs=("nounwind",))

    return types.int64(types.boolean), codegen


def data_address(array: np.ndarray) -> int:
    """`array.ctypes.data` in a tenth of the time, read where NumPy's C interface keeps it."""
    return _DATA_POINTERS[id(array) >> 3]
