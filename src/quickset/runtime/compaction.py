"""AVX-512's instructions for sorting 32 uint16s into two sides. Use only if `CAN_COMPACT`."""

from typing import Any

from numba.extending import intrinsic

from quickset.runtime.memory import call_llvm
from quickset.runtime.vectors import has_feature

CAN_COMPACT = has_feature("avx512vbmi2")


@intrinsic
def compacted(_: Any, vector: Any, mask: Any) -> Any:
    """The masked lanes, in order, followed by arbitrary ones."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        name = "llvm.x86.avx512.mask.compress.v32i16"
        return call_llvm(builder, name, vector.llvm, args[0], args[0], args[1])

    return vector(vector, mask), codegen


@intrinsic
def picked(_: Any, low: Any, index: Any, high: Any) -> Any:
    """Lane `index % 64` of `low` followed by `high`."""

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.x86.avx512.vpermi2var.hi.512", low.llvm, *args)

    return low(low, index, high), codegen


@intrinsic
def count_ones(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, sig, args: builder.ctpop(args[0])
