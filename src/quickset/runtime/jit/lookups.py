"""Table look-ups on whole vectors, and other shuffles.

A look-up reads one *page* of a table: as many items as the processor can permute in a single
instruction. Results are the same on every processor; only the sizes below differ.
"""

from typing import Any

from quickset.runtime.jit.kernels import primitive
from quickset.runtime.jit.target import has_feature
from quickset.runtime.jit.vectors import Vector

REGISTER_BYTES = 64 if has_feature("avx512bw") else 32 if has_feature("avx2") else 16
BYTE_PAGE = 64 if has_feature("avx512vbmi") else 16
FLOAT_PAGE = {64: 32, 32: 8, 16: 128}[REGISTER_BYTES]  # the last by one load for each lane
PLANE_LANES = REGISTER_BYTES if BYTE_PAGE == 64 or REGISTER_BYTES == 32 else 0
CAN_COMPACT = has_feature("avx512vbmi2") and BYTE_PAGE == 64


@primitive
def lookup(table: Any, start: int, index: Vector) -> Vector:
    """table[start + index % page] for bytes by byte indices, or float32 by int32 indices.

    The whole page must exist. A lane whose index is negative gets an arbitrary value.
    """


@primitive
def lookup_planes(planes: Any, start: int, n_pages: int, index: Vector) -> Vector:
    """PLANE_LANES float64s by as many byte indices, where that is not 0.

    Each page is stored as eight planes: the first bytes of its BYTE_PAGE numbers, then their second
    bytes, and so on. Eight byte permutes and a transposition cost less than a load for each lane.
    """


@primitive
def gather(table: Any, indices: Any, start: int, lanes: int) -> Vector:
    """table[indices[start : start + lanes]] for unsigned indices, by one plain load a lane."""


@primitive
def read_four_columns(address: int, stride: int, dtype: Any) -> Any:
    """Four neighbouring floats from each of 16 rows, as four vectors of float32."""


@primitive
def join(first: Vector, second: Vector) -> Vector:
    """The lanes of one vector, then those of another like it."""


@primitive
def interleave(even: Vector, odd: Vector) -> Vector:
    """even[0], odd[0], even[1], odd[1], ..."""


@primitive
def compacted(vector: Vector, bits: int) -> Vector:
    """Of 32 uint16s, those whose bit is set and then arbitrary ones. Needs CAN_COMPACT."""


@primitive
def shuffled(vector: Vector, places: Vector) -> Vector:
    """Of 16 bytes, those at 16 places from 0 to 15."""


@primitive
def picked(low: Vector, index: Vector, high: Vector) -> Vector:
    """Lane `index % 64` of the 32 uint16s of `low` followed by `high`. Needs CAN_COMPACT."""


@primitive
def count_ones(bits: int) -> Any:
    """How many bits are set."""
