"""The two decorators for compiled code.

A `@kernel` has one signature, read from its annotations (see `memory`), compiles on first use
and runs without the GIL. Python calls it like a function; another kernel calls it through
`intrinsics.call(address, ...)`, so that each is compiled once and optional ones never are.
Kernels allocate nothing and raise nothing. An `@inline` helper is compiled into its callers.
"""

import ctypes
from collections.abc import Callable
from functools import cached_property
from inspect import get_annotations
from typing import Any, get_args

import numba
from numba.extending import register_jitable

from quickset.runtime.cache import compile_cached
from quickset.runtime.memory import kernel_type, span_of

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_C_TYPES: dict[Any, Any] = {float: ctypes.c_double, None: None}


def inline(function: Callable[..., Any]) -> Any:
    """The function stays plain Python, so a kernel that closes over it can still be cached."""
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._parameters = get_annotations(function)
        self._returns = self._parameters.pop("return")

    @cached_property
    def _compiled(self) -> Any:
        signature = kernel_type(self._returns)(*map(kernel_type, self._parameters.values()))
        return compile_cached(
            self._function,
            lambda cache: numba.cfunc(signature, cache=cache, **_OPTIONS)(self._function),
        )

    @cached_property
    def address(self) -> int:
        return int(self._compiled.address)

    @cached_property
    def raw(self) -> Any:
        """The kernel as a C function: a struct is its address, an array its address and size."""
        words = [
            _C_TYPES.get(kind, ctypes.c_int64)
            for kind in self._parameters.values()
            for _ in range(2 if get_args(kind) else 1)
        ]
        return ctypes.CFUNCTYPE(_C_TYPES.get(self._returns, ctypes.c_int64), *words)(self.address)

    def __call__(self, *args: Any) -> Any:
        words: list[Any] = []
        for value, kind in zip(args, self._parameters.values(), strict=True):
            if kind is int or kind is float:
                words.append(kind(value))
            elif get_args(kind):
                words.extend(span_of(value, kind))
            else:
                words.append(value.address)
        return self.raw(*words)


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function)
