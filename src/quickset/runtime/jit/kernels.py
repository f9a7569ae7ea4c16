"""The decorators for compiled code.

A `@kernel` has one signature, read from its annotations (see `memory`), compiles on first use
and runs without the GIL. Python calls it like a function; another kernel calls it through a
typed field of a struct (see `signatures`), so that each is compiled once and optional ones never
are. Kernels allocate nothing, and raise only what a `Callback` does. An `@inline` helper is
compiled into its callers, and a `@primitive` is an operation whose instructions `codegen` writes.

Importing and starting Numba takes half a second, so that happens only to compile. Cached machine
code is loaded by LLVM alone.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cached_property, partial, wraps
from typing import Any

from llvmlite import binding

from quickset.runtime.jit.cache import cached
from quickset.runtime.jit.identity import described
from quickset.runtime.jit.memory import checked_address, span_of
from quickset.runtime.jit.signatures import Routine, Signature, item_type
from quickset.runtime.jit.target import toolchain

# In Numba's convention a function first takes the places for its result and for an exception,
# and returns a status. A kernel that gets FAILED from a call returns it at once.
FAILED = -1
LEADING_ARGUMENTS = ctypes.c_void_p, ctypes.c_void_p
_C_TYPES: dict[Any, Any] = {int: ctypes.c_int64, float: ctypes.c_double}
_UNREAD = (ctypes.c_int64 * 2)()
_new_helpers: list[Callable[..., Any]] = []
_compiling = threading.Lock()
_failure = threading.local()


def primitive(declaration: Callable[..., Any]) -> Any:
    @wraps(declaration)
    def outside_a_kernel(*_: Any) -> None:
        raise TypeError(f"Only a kernel can use {declaration.__name__}.")

    return outside_a_kernel


def inline(function: Callable[..., Any]) -> Any:
    """The function also stays plain Python."""
    _new_helpers.append(function)
    return function


class Kernel(Routine):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.signature = function, Signature.of(function)

    @cached_property
    def address(self) -> int:  # type: ignore[override]
        identity = repr((described(self._function), toolchain()))
        with _compiling:
            return _loaded(cached(self._function.__name__, identity, self._compile))

    @cached_property
    def raw(self) -> Callable[..., None]:
        """Unchecked: a struct is its address or its bytes, and an array its address and size."""
        return self.bound(self._c_function)

    def bound(self, function: Any) -> Callable[..., None]:
        return partial(function, ctypes.addressof(_UNREAD), ctypes.addressof(_UNREAD) + 8)

    def __call__(self, *args: Any) -> Any:
        words: list[Any] = []
        for value, kind in zip(args, self.signature.parameters, strict=True):
            if kind is int or kind is float:
                words.append(kind(value))
            elif item_type(kind):
                words.extend(span_of(value, kind))
            else:
                words.append(checked_address(value, kind))
        returns = self.signature.returns
        result = _C_TYPES[returns or int]()
        if self._c_function(ctypes.addressof(result), ctypes.addressof(_UNREAD), *words) == FAILED:
            raise vars(_failure).pop("error")
        return returns and result.value

    @cached_property
    def _c_function(self) -> Any:
        return _c_type(self.signature)(self.address)

    def _compile(self) -> bytes:
        from quickset.runtime.jit.codegen.compiler import machine_code

        return machine_code(self._function, self.signature, _new_helpers)


class Callback(Routine):
    """A Python function that kernels can call, though not as a team's task.

    A struct reaches it as an address. An exception ends every kernel on the way back to Python,
    and is raised there. The kernels' work is then half done, so every later call fails too.
    """

    def __init__(self, function: Callable[..., None], signature: Signature) -> None:
        errors: list[BaseException] = []

        def run(_result: int, _exception: int, *args: Any) -> int:
            try:
                if not errors:
                    function(*args)
                    return 0
            except BaseException as error:
                errors.append(error)
            _failure.error = errors[0]
            return FAILED

        self._thunk = _c_type(signature)(run)
        super().__init__(ctypes.cast(self._thunk, ctypes.c_void_p).value or 0, signature)


def _c_type(signature: Signature) -> Any:
    words: list[Any] = []
    for kind in signature.parameters:
        words += [ctypes.c_int64] * 2 if item_type(kind) else [_C_TYPES.get(kind, ctypes.c_void_p)]
    return ctypes.CFUNCTYPE(ctypes.c_int32, *LEADING_ARGUMENTS, *words)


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
