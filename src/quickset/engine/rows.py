"""Rows as kernels see them: cut into blocks, each of which is one thread's task at a time.

An array with an item for each row is padded to `stride` items, and one with a value for each
output repeats that for each.
"""

import math
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from quickset.engine.backend import TRAIN, TrainingRows, TreeParams
from quickset.engine.sums import Reducer, make_reducer
from quickset.objectives.objective import Objective
from quickset.objectives.pointwise import LossRows
from quickset.runtime.jit.intrinsics import prefetch, prefetch_to_write, view
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.memory import Bytes, Struct, aligned_zeros, owning
from quickset.runtime.lazy import lazy
from quickset.runtime.team import Board, Team

BLOCK_ROWS = 2**15  # a block's codes and gradients fit the L2 cache, and its rows a uint16
ROWS_PER_THREAD = 1500
ROWS_AT_ONCE = 512  # a loss's results are used while still in the L1 cache
FETCH_BYTES = 2048
MOST_IMPORTANCE = 16  # by which drawing may multiply a row's weight
_padded_copies: WeakValueDictionary[Any, np.ndarray] = WeakValueDictionary()


class Blocks(Struct):
    board: Board
    n_rows: int
    size: int
    count: int
    stride: int  # size * count
    roles: Bytes  # UNUSED in the padding


class BlockedRows:
    """One fit's rows, cut up for a team. Stages allocate their arrays from it."""

    def __init__(self, given: TrainingRows, team: Team, params: TreeParams | None = None) -> None:
        self.given, self.team, self.communicator = given, team, given.communicator
        self.n_threads, n_rows = team.board.n_threads, len(given.roles)
        sharers = max(1, min(self.n_threads, n_rows // ROWS_PER_THREAD))
        count = sharers * max(1, math.ceil(n_rows / BLOCK_ROWS / sharers))
        size = 64 * max(1, math.ceil(n_rows / count / 64))
        self.stride = size * count
        roles = aligned_zeros(self.stride, np.uint8)
        roles[:n_rows] = given.roles
        self.blocks = Blocks(
            board=team.board, n_rows=n_rows, size=size, count=count, stride=self.stride, roles=roles
        )
        counts = np.array([n_rows, np.count_nonzero(given.roles == TRAIN)], np.int64)
        self.total_rows, self.n_training = self.communicator.sum(counts).tolist()  # of all workers
        self.count_bits = max(1, self.n_training.bit_length())
        samples = params is not None and params.subsample < 1
        self.drawn = np.zeros_like(roles) if samples else roles  # TRAIN where a tree learns
        self.is_reweighted = samples and params is not None and params.sampling == "gradient"
        self.has_weights = self.is_reweighted or given.weight is not None

    def padded(self, values: np.ndarray | None, dtype: Any = np.float64) -> np.ndarray:
        """Column after column; empty for None. Boosters share it, so neither array may change."""
        if values is None:
            return np.zeros(0, dtype)
        key = id(values), self.stride, dtype
        if (copy := _padded_copies.get(key)) is None:
            width = math.prod(values.shape[1:])
            copy = owning(aligned_zeros(width * self.stride, dtype), [values])
            copy.reshape(width, self.stride)[:, : len(values)] = values.T
            _padded_copies[key] = copy
        return copy

    def planes(self, n_planes: int, dtype: Any = np.float64) -> np.ndarray:
        """Zeros for each row. A plane that is never written takes no memory."""
        return aligned_zeros(n_planes * self.stride, dtype).reshape(n_planes, self.stride)

    def per_thread(self, size: int, dtype: Any = np.int64) -> np.ndarray:
        """Scratch for `part_of`, in which no two threads share a cache line."""
        step = 128 // np.dtype(dtype).itemsize
        return aligned_zeros(self.n_threads * (size // step + 1) * step, dtype)

    def reducer(self, operation: int, size: int) -> Reducer:
        return make_reducer(operation, size, self.n_threads, self.communicator)

    def training_peak(self, values: np.ndarray | None) -> float:
        return 1.0 if values is None else self.communicator.peak(values[self.given.roles == TRAIN])

    @lazy
    def tree_weight(self) -> np.ndarray:
        """What a tree learns by: the rows' own weights, times any that drawing gives them."""
        return self.planes(1)[0] if self.is_reweighted else self.padded(self.given.weight)

    @lazy
    def weight_peak(self) -> float:
        """No `tree_weight` is larger."""
        most = MOST_IMPORTANCE if self.is_reweighted else 1
        return most * self.training_peak(self.given.weight)

    def loss_rows(self, objective: Objective, scores: np.ndarray) -> LossRows:
        target, shift = self.given.target, self.given.score_shift
        has_labels = target.dtype.kind in "iu"
        return LossRows(
            stride=self.stride,
            n_outputs=objective.n_outputs,
            settings=objective.settings,
            target=self.padded(None if has_labels else target),
            labels=self.padded(target if has_labels else None, np.uint16),
            scores=scores,
            score_shift=np.zeros(objective.n_outputs) if shift is None else shift,
        )


@inline
def fetch_ahead(array: Any, index: int) -> None:
    """For a loop that reads in order, but too briefly for the processor to notice."""
    prefetch(view(array[index:], np.uint8), FETCH_BYTES)


@inline
def claim_ahead(array: Any, index: int) -> None:
    """For a loop that overwrites what another thread has read. Stores wait for lines one by one."""
    prefetch_to_write(view(array[index:], np.uint8), FETCH_BYTES)


@inline
def part_of(array: Any, index: int, count: int) -> Any:
    """One of `count` equal parts, such as a thread's share of a scratch array."""
    size = len(array) // count
    return array[index * size : (index + 1) * size]
