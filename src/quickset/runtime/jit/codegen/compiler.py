"""From a kernel's Python function to machine code that needs nothing from Numba to run."""

from collections.abc import Callable
from inspect import get_annotations
from typing import Any

import numba
from numba.extending import register_jitable

from quickset.runtime.jit.codegen import intrinsics, lookups, vectors  # noqa: F401 - they register
from quickset.runtime.jit.codegen.memory import kernel_type

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def machine_code(function: Callable[..., Any], new_helpers: list[Any]) -> bytes:
    """The function's symbol, a zero byte, and an object file. Empties `new_helpers`."""
    while new_helpers:
        register_jitable(forceinline=True, **_OPTIONS)(new_helpers.pop())
    *parameters, returns = map(kernel_type, get_annotations(function).values())
    compile_now = numba.njit(returns(*parameters), no_cpython_wrapper=True, **_OPTIONS)
    (compiled,) = compile_now(function).overloads.values()
    _, _, (code, _) = compiled.library.serialize_using_object_code()
    return compiled.fndesc.llvm_func_name.encode() + b"\0" + code
