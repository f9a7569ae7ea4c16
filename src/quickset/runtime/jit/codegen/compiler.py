"""From a kernel's Python function to machine code that needs nothing from Numba to run."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable

from quickset.runtime.jit.codegen import intrinsics, lookups, vectors  # noqa: F401 - they register
from quickset.runtime.jit.codegen.calls import check_convention
from quickset.runtime.jit.codegen.memory import kernel_type
from quickset.runtime.jit.signatures import Signature

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def machine_code(
    function: Callable[..., Any], signature: Signature, new_helpers: list[Any]
) -> bytes:
    """The function's symbol, a zero byte, and an object file. Empties `new_helpers`."""
    while new_helpers:
        register_jitable(forceinline=True, **_OPTIONS)(new_helpers.pop())
    returns, *parameters = map(kernel_type, (signature.returns, *signature.parameters))
    compile_now = numba.njit(returns(*parameters), no_cpython_wrapper=True, **_OPTIONS)
    (compiled,) = compile_now(function).overloads.values()
    check_convention(compiled, signature)
    _, _, (code, _) = compiled.library.serialize_using_object_code()
    return compiled.fndesc.llvm_func_name.encode() + b"\0" + code
