"""Machine operations that Numba lacks: raw memory, atomics and hints."""

from typing import Any

from quickset.runtime.jit.kernels import primitive


@primitive
def taking_address(kernel: Any, struct: Any) -> Any:
    """A kernel whose first parameter is this kind of struct, as one that takes its address."""


@primitive
def address_of(struct: Any) -> Any:
    """A struct's address."""


@primitive
def start_of(array: Any) -> Any:
    """The address of an array's first item."""


@primitive
def array_at(address: int, size: int, dtype: Any) -> Any:
    """`size` items of memory that the caller keeps alive."""


@primitive
def array_of_object(identity: int, size: int) -> Any:
    """The data of the NumPy array with this `id`, as float64s."""


@primitive
def view(array: Any, dtype: Any) -> Any:
    """The same memory, as items of another type."""


@primitive
def stack_array(size: int, dtype: Any) -> Any:
    """A constant number of uninitialised items that last until the kernel returns."""


@primitive
def stack_struct(like: Any) -> Any:
    """An uninitialised struct of the same type as `like`."""


@primitive
def copy_struct(target: Any, source: Any) -> None:
    """Copy every field."""


@primitive
def copy_items(target: Any, source: Any) -> None:
    """Copy all of `source` to the start of `target`; the two may overlap."""


@primitive
def clear(array: Any) -> None:
    """Set a whole array to zero."""


@primitive
def atomic_read(counters: Any, index: int) -> Any:
    """An int64 that other threads change."""


@primitive
def atomic_add(counters: Any, index: int, amount: int) -> Any:
    """Add to an int64 and return its new value."""


@primitive
def atomic_replace(counters: Any, index: int, expected: int, new: int) -> Any:
    """Set an int64 to `new` if it holds `expected`, and say whether it did."""


@primitive
def prefetch(array: Any, index: int) -> None:
    """Start loading `array[index]`, which need not exist."""


@primitive
def prefetch_to_write(array: Any, index: int) -> None:
    """`prefetch`, and take the line from any other core that has it."""


@primitive
def prefetch_far(address: int) -> None:
    """`prefetch` only as far as the second cache, which can wait for more lines at once."""


@primitive
def pause() -> None:
    """Tell the processor that this is a spin loop."""


@primitive
def optimization_barrier() -> None:
    """Keep LLVM from unrolling or vectorising the enclosing loop, or moving code across this line.

    On strided or short loops its guesses give slow gathers and spilled registers.
    """


@primitive
def one_if(condition: bool) -> Any:
    """1 or 0, hidden from LLVM so that arithmetic on it never becomes an unpredictable branch."""
