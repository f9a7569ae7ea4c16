"""From a kernel's Python function to machine code that needs nothing from Numba to run."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from quickset.runtime.jit.codegen import intrinsics, lookups, vectors  # noqa: F401 - they register
from quickset.runtime.jit.codegen.calls import check_convention
from quickset.runtime.jit.codegen.memory import kernel_type
from quickset.runtime.jit.codegen.pipeline import compiled
from quickset.runtime.jit.signatures import Signature


def machine_code(
    function: Callable[..., Any], signature: Signature, new_helpers: list[Any]
) -> bytes:
    """The function's symbol, a zero byte, and an object file. Empties `new_helpers`."""
    returns, *parameters = map(kernel_type, (signature.returns, *signature.parameters))
    with global_compiler_lock, _without_collecting():
        while new_helpers:
            _define_helper(new_helpers.pop())
        result = compiled(function, tuple(parameters), returns)
        _, _, (code, _) = result.library.serialize_using_object_code()
    check_convention(result, signature)
    return result.fndesc.llvm_func_name.encode() + b"\0" + code


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Compiling makes so many objects that looking for garbage would take an eighth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _define_helper(function: Callable[..., Any]) -> None:
    @cache
    def version(*parameters: Any) -> Any:
        return compiled(function, parameters)

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, args: Any, keywords: Any) -> Any:
            return None if keywords else version(*args).signature

    infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        helper = version(*sig.args)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, sig, args)
