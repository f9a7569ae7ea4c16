"""Calling a kernel through a typed reference, in Numba's calling convention."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from quickset.runtime.jit.codegen.memory import INT32, WORD, ReferenceType, kernel_type
from quickset.runtime.jit.kernels import FAILED
from quickset.runtime.jit.signatures import Signature, item_type


@lower_builtin(ReferenceType, ReferenceType, types.VarArg(types.Any))
def _call(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    result, exception = cgutils.alloca_once(builder, WORD), cgutils.alloca_once(builder, WORD)
    passed = [result, exception, *args[1:]]
    kind = ir.FunctionType(INT32, [value.type for value in passed])
    status = builder.call(builder.inttoptr(args[0], kind.as_pointer()), passed)
    with builder.if_then(builder.icmp_signed("==", status, INT32(FAILED)), likely=False):
        builder.ret(status)
    if sig.return_type == types.void:
        return context.get_dummy_value()
    returned = context.get_value_type(sig.return_type)
    return builder.load(builder.bitcast(result, returned.as_pointer()))


def _define_truth(function: Any, comparison: str) -> None:
    @type_callable(function)
    def typing(_: Any) -> Any:
        return lambda value: types.boolean if isinstance(value, ReferenceType) else None

    @lower_builtin(function, ReferenceType)
    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.icmp_unsigned(comparison, args[0], WORD(0))


_define_truth(bool, "!=")
_define_truth(operator.not_, "==")


def check_convention(compiled: Any, signature: Signature) -> None:
    """Callers pass the places of the result and of an exception, then the arguments as they are."""
    words = {types.int64: "i64", types.float64: "double"}
    expected = ["ptr", "ptr"] + [
        "{ ptr, i64 }"
        if item_type(kind)
        else "i64"
        if isinstance(kind, Signature)
        else words.get(kernel_type(kind), "ptr")
        for kind in signature.parameters
    ]
    found = str(compiled.library.get_function(compiled.fndesc.llvm_func_name).global_value_type)
    if found != f"i32 ({', '.join(expected)})":
        raise RuntimeError(f"This version of Numba calls functions in an unknown way: {found}.")
