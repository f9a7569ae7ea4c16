"""Universal Binary JSON, as XGBoost writes it. Arrays of one number type become NumPy arrays."""

from typing import Any

import numpy as np

LENGTH_MARKERS = {b"i": 1, b"U": 1, b"I": 2, b"l": 4, b"L": 8}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
_NUMBERS = {
    b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8",
}  # fmt: skip


def loads(data: bytes) -> Any:
    """Raises ValueError or KeyError if the data are malformed."""
    return _Reader(data).value()


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker == b"{":
            members = {}
            while not self._skip(b"}"):
                key = self._text()
                members[key] = self.value()
            return members
        if marker == b"[":
            return self._array()
        if marker == b"S":
            return self._text()
        return _CONSTANTS[marker] if marker in _CONSTANTS else self._numbers(marker, 1).item()

    def _array(self) -> Any:
        marker = self._take(1) if self._skip(b"$") else None
        if self._skip(b"#"):
            count = self._length()
            return self._numbers(marker, count) if marker else [self.value() for _ in range(count)]
        items = []
        while not self._skip(b"]"):
            items.append(self.value())
        return items

    def _numbers(self, marker: bytes, count: int) -> np.ndarray:
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(self._take(count * dtype.itemsize), dtype)

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        return int.from_bytes(self._take(LENGTH_MARKERS[self._take(1)]))

    def _skip(self, marker: bytes) -> bool:
        found = self._data.startswith(marker, self._at)
        self._at += found
        return found

    def _take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise ValueError("the file ends too soon")
        return self._data[self._at - size : self._at]
