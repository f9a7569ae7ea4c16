"""Linear algebra in which every sum has one order, as BLAS's have not."""

import math

import numpy as np

from quickset.runtime.jit.intrinsics import optimization_barrier
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Float64s
from quickset.runtime.jit.vectors import load, splat, store

LANES = 16


@kernel
def _multiply(left: Float64s, right: Float64s, inner: int, width: int, out: Float64s) -> None:
    for row in range(len(out) // width):
        for first in range(0, width, LANES):
            total = splat(0.0, LANES)
            for k in range(inner):
                optimization_barrier()
                total = total + load(right, k * width + first, LANES) * left[row * inner + k]
            store(out, row * width + first, total)


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right."""
    inner, width = right.shape
    padded = np.zeros((inner, width + -width % LANES))
    padded[:, :width] = right
    out = np.empty((len(left), padded.shape[1]))
    _multiply(np.ascontiguousarray(left), padded, inner, padded.shape[1], out)
    return out[:, :width]


def column_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return product(weights[None], values)[0] / math.fsum(weights)


def ridge(X: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    """(inputs, outputs), for centred rows, by Gauss-Jordan elimination."""
    size = X.shape[1]
    system = product(X.T * weights, np.hstack([X, targets]))
    system[range(size), range(size)] += penalty
    for pivot in range(size):
        row = system[pivot, pivot:] / system[pivot, pivot]
        system[:, pivot:] -= system[:, pivot, None] * row
        system[pivot, pivot:] = row
    return system[:, size:]
