"""What kernels see of memory: flat arrays and plain structs, without reference counts.

Inside a kernel an array is a pointer and a length. It offers `a[i]`, `a[start:stop]` and
`len(a)`, with no negative indices. That compiles several times faster than Numba's
own arrays and lets one kernel call another by address. With NUMBA_BOUNDSCHECK=1 an access out
of range stops the process.
"""

import ctypes
from inspect import get_annotations
from typing import Annotated, Any, ClassVar

import numpy as np

from quickset.runtime.jit.signatures import Signature, item_type, resolved

Bytes = Annotated[np.ndarray, np.uint8]
UInt16s = Annotated[np.ndarray, np.uint16]
UInt32s = Annotated[np.ndarray, np.uint32]
Int32s = Annotated[np.ndarray, np.int32]
Int64s = Annotated[np.ndarray, np.int64]
Float32s = Annotated[np.ndarray, np.float32]
Float64s = Annotated[np.ndarray, np.float64]

CACHE_LINE = 64
# An array's data pointer directly follows the header that every Python object has.
_DATA_POINTERS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))


def data_address(array: np.ndarray) -> int:
    """`array.ctypes.data` in a tenth of the time, read where NumPy's C interface keeps it."""
    return _DATA_POINTERS[id(array) >> 3]


def check_array_layout() -> None:
    """`data_address` and `array_of_object` would corrupt memory if the pointer were elsewhere."""
    probe = np.zeros(2)[1:]
    if data_address(probe) != probe.__array_interface__["data"][0]:
        raise ImportError(f"Quickset cannot read the arrays of NumPy {np.__version__}.")


check_array_layout()


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector access straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -data_address(raw) % CACHE_LINE
    return raw[start : start + n_bytes].view(dtype)


class Struct:
    """Annotated fields that Python and kernels share: int, float, arrays, structs and kernels.

    A struct keeps alive whatever is assigned to it. `Annotated[np.ndarray, Node]` is an array of
    structs, made by `Node.zeros(n)` or `Node.gather(nodes)`. For kernels, see `signatures`.
    """

    annotations: ClassVar[dict[str, Any]]
    dtype: ClassVar[np.dtype]
    address: int
    _fields: ClassVar[dict[str, tuple[int, Any, Any]]]  # each one's word, kind and items' dtype

    def __init_subclass__(cls) -> None:
        cls.annotations = {name: resolved(kind, cls) for name, kind in get_annotations(cls).items()}
        formats = {
            name: ("i8", 2) if item_type(kind) else "f8" if kind is float else "i8"
            for name, kind in cls.annotations.items()
        }
        cls.dtype = np.dtype(list(formats.items()))
        places: Any = cls.dtype.fields
        cls._fields = {
            name: (places[name][1] // 8, kind, _items_dtype(kind))
            for name, kind in cls.annotations.items()
        }

    def __init__(self, **fields: Any) -> None:
        words = np.zeros(self.dtype.itemsize // 8, np.int64)
        self.__dict__.update(_words=words, address=data_address(words))
        for name, value in fields.items():
            self.__setattr__(name, value)

    @classmethod
    def zeros(cls, count: int) -> np.ndarray:
        return np.zeros(count, cls.dtype)

    @classmethod
    def gather(cls, structs: list[Any]) -> np.ndarray:
        """Copies of the structs as one array, which keeps the originals and their arrays alive."""
        copies = np.frombuffer(bytearray(b"".join(s._words.data for s in structs)), cls.dtype)
        return owning(copies, structs)

    def keep(self, *objects: Any) -> None:
        """Keep alive what the fields hold only the addresses of."""
        self.__dict__["_kept"] = objects

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(name)
        word, kind, _ = self._fields[name]
        return (self._words.view(np.float64) if kind is float else self._words).item(word)

    def __setattr__(self, name: str, value: Any) -> None:
        (word, kind, items), words = self._fields[name], self._words
        if kind is int or kind is float:
            (words if kind is int else words.view(np.float64))[word] = value
            return
        if items is None:
            words[word] = checked_address(value, kind)
        else:
            words[word], words[word + 1] = _span(value, items, kind)
        self.__dict__[name] = value


class _Owner(np.ndarray):
    owned: list[Any]


def owning(array: np.ndarray, owned: list[Any]) -> np.ndarray:
    """A view of an array of addresses, which keeps alive what they point to."""
    owner = array.view(_Owner)
    owner.owned = owned
    return owner


def checked_address(value: Any, kind: Any) -> int:
    """A struct's or a kernel's address, once it is known to be of the right kind; 0 for None."""
    if value is None:
        return 0
    if isinstance(kind, Signature):
        return value.address_as(kind)
    if type(value) is not kind:
        raise TypeError(f"A kernel needs a {kind.__name__}, not a {type(value).__name__}.")
    return value.address


def _items_dtype(annotation: Any) -> np.dtype | None:
    item = item_type(annotation)
    return item and (item.dtype if issubclass(item, Struct) else np.dtype(item))


def span_of(array: np.ndarray, annotation: Any) -> tuple[int, int]:
    """An array's address and size, once it is known to be what the kernel expects."""
    return _span(array, _items_dtype(annotation), annotation)


def _span(array: np.ndarray, items: np.dtype | None, annotation: Any) -> tuple[int, int]:
    if array.dtype != items or not array.flags.c_contiguous:
        wanted = item_type(annotation).__name__
        raise TypeError(f"A kernel needs a contiguous array of {wanted}, not {array.dtype}.")
    return data_address(array), array.size
