"""The decorators for compiled code.

A `@kernel` has one signature, read from its annotations (see `memory`), compiles on first use
and runs without the GIL. Python calls it like a function; another kernel calls it through
`intrinsics.call(address, ...)`, so that each is compiled once and optional ones never are.
Kernels allocate nothing and raise nothing. An `@inline` helper is compiled into its callers, and
a `@primitive` is an operation whose instructions `codegen` writes.

Importing and starting Numba takes half a second, so that happens only to compile. Cached machine
code is loaded by LLVM alone.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cached_property, partial, wraps
from inspect import get_annotations, isfunction
from pathlib import Path
from typing import Any, get_args

from llvmlite import binding

from quickset.runtime.jit.cache import cached, source_digests
from quickset.runtime.jit.memory import span_of
from quickset.runtime.jit.target import toolchain

# In Numba's convention a function first takes the places for its result and for an exception.
LEADING_ARGUMENTS = ctypes.c_void_p, ctypes.c_void_p
_C_TYPES: dict[Any, Any] = {int: ctypes.c_int64, float: ctypes.c_double}
_UNREAD = (ctypes.c_int64 * 2)()
_CODEGEN = sorted((Path(__file__).parent / "codegen").glob("*.py"))
_new_helpers: list[Callable[..., Any]] = []
_compiling = threading.Lock()


def primitive(declaration: Callable[..., Any]) -> Any:
    @wraps(declaration)
    def outside_a_kernel(*_: Any) -> None:
        raise TypeError(f"Only a kernel can use {declaration.__name__}.")

    return outside_a_kernel


def inline(function: Callable[..., Any]) -> Any:
    """The function also stays plain Python."""
    _new_helpers.append(function)
    return function


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        *self._parameters, self._returns = get_annotations(function).values()

    @cached_property
    def address(self) -> int:
        with _compiling:
            return _loaded(cached(self._function.__name__, self._identity(), self._compile))

    @cached_property
    def raw(self) -> Callable[..., None]:
        """Unchecked: a struct is its address or its bytes, and an array its address and size."""
        return self.bound(self._c_function)

    def bound(self, function: Any) -> Callable[..., None]:
        return partial(function, ctypes.addressof(_UNREAD), ctypes.addressof(_UNREAD) + 8)

    def __call__(self, *args: Any) -> Any:
        words: list[Any] = []
        for value, kind in zip(args, self._parameters, strict=True):
            if kind is int or kind is float:
                words.append(kind(value))
            elif get_args(kind):
                words.extend(span_of(value, kind))
            else:
                words.append(value.address)
        if self._returns is None:
            return self.raw(*words)
        result = _C_TYPES[self._returns]()
        self._c_function(ctypes.addressof(result), ctypes.addressof(_UNREAD), *words)
        return result.value

    @cached_property
    def _c_function(self) -> Any:
        words: list[Any] = []
        for kind in self._parameters:
            words += (
                [ctypes.c_int64] * 2 if get_args(kind) else [_C_TYPES.get(kind, ctypes.c_void_p)]
            )
        return ctypes.CFUNCTYPE(None, *LEADING_ARGUMENTS, *words)(self.address)

    def _identity(self) -> str:
        function = self._function
        variant = [cell.cell_contents for cell in function.__closure__ or ()]
        functions = [function, *filter(isfunction, variant)]
        variant = [getattr(value, "__qualname__", value) for value in variant]
        files = *(Path(each.__code__.co_filename) for each in functions), *_CODEGEN
        sources = sorted(frozenset().union(*map(source_digests, files)))
        return repr((function.__module__, function.__qualname__, variant, sources, toolchain()))

    def _compile(self) -> bytes:
        from quickset.runtime.jit.codegen.compiler import machine_code

        return machine_code(self._function, _new_helpers)


def kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function)


def _loaded(code: bytes) -> int:
    """The function's address. Each has a linker of its own, since symbols may repeat."""
    symbol, _, object_file = code.partition(b"\0")
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    linker = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    linker.add_object_file(binding.ObjectFileRef.from_data(object_file))
    linker.finalize_object()
    address = linker.get_function_address(symbol.decode())
    linker.detach()  # never unloaded, since a thread may still be running it at exit
    return int(address)
