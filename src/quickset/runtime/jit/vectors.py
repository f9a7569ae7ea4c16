"""Fixed-width vectors for kernels.

They are generic LLVM vectors, so one source serves AVX-512, AVX2 and NEON, and each lane
rounds exactly as scalar IEEE arithmetic does on any of them. Arithmetic, bitwise and comparison
operators, `min`, `max` and `abs` work lane by lane, a scalar operand taking the vector's item
type; `v[i]` reads a lane. A count of lanes must be a constant.
"""

from typing import Any

from quickset.runtime.jit.kernels import primitive

Vector = Any


@primitive
def load(array: Any, index: int, lanes: int | Vector) -> Vector:
    """The items from `index` on: a count of them, or as many as a vector has lanes."""


@primitive
def store(array: Any, index: int, vector: Vector) -> None:
    """Write the lanes from `index` on."""


@primitive
def splat(value: Any, lanes: int) -> Vector:
    """One scalar in every lane."""


@primitive
def lane_numbers(lanes: int) -> Vector:
    """0, 1, 2, ... as int64."""


@primitive
def where(mask: Vector, if_true: Any, if_false: Any) -> Vector:
    """Either side may be a scalar."""


@primitive
def convert(vector: Vector, dtype: Any) -> Vector:
    """Each lane's value as another type, as a C cast gives it."""


@primitive
def reinterpret(value: Any, dtype: Any) -> Any:
    """The same bits of a vector or a scalar, as items of another type."""


@primitive
def lane_bits(mask: Vector) -> Any:
    """A mask of up to 64 lanes as an integer, lane 0 lowest."""


@primitive
def total(vector: Vector) -> Any:
    """The sum of integer lanes. Floats have none, since their sum depends on the order."""


@primitive
def largest(vector: Vector) -> Any:
    """The largest lane."""
