"""Sharing a kernel's tasks between threads in well under a microsecond.

The calling thread posts tasks on a board, on which helpers spin. Tasks are dealt round the threads,
so that a block of rows stays in one core's cache from stage to stage. A thread that has done its
own takes the others'. Nothing waits for a helper to arrive, so a busy machine slows a team but
cannot stall it. A task is a kernel `(context, task, thread)`.
"""

import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from quickset.runtime.jit.intrinsics import (
    address_of,
    atomic_add,
    atomic_read,
    atomic_replace,
    pause,
    taking_address,
)
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.memory import Int64s, Struct, aligned_zeros
from quickset.runtime.jit.signatures import Routine, Signature
from quickset.runtime.threads import Helpers

# Places in Board.counters, which different threads write. Processors fetch cache lines in pairs.
APART = 16
POSTED, CLOSED, FINISHED, TAKEN = 0, 1, APART, 2 * APART
# POSTED, and each thread's TAKEN, hold the number of a posting above a count of tasks.
COUNT_BITS = 28
COUNT_MASK = 2**COUNT_BITS - 1
SPINS_PER_YIELD = 128
SPINS_BEFORE_NAP = 50_000
NAP_SECONDS = 1e-4

if sys.platform == "win32":
    _yield_core = ctypes.windll.kernel32.SwitchToThread
else:
    _yield_core = ctypes.CDLL(None).sched_yield
_YIELD_CORE = Routine(ctypes.cast(_yield_core, ctypes.c_void_p).value or 0, Signature(()))

Context = TypeVar("Context")
Task = Callable[[Context, int, int], None]


class Posting(Struct):
    """Apart from the board, which every task reads, since this changes all the time."""

    function: Task[int]  # of the address of any struct
    context: int


class Board(Struct):
    counters: Int64s
    posting: Posting
    n_threads: int
    post: Callable[[Self, Task[int], int, int], None]
    yield_core: Callable[[], None]


@inline
def _run_tasks(board: Board, posted: int, thread: int) -> int:
    """Until none is left to take. Returns how many this thread ran."""
    counters, first, n_run = board.counters, posted & ~COUNT_MASK, 0
    for turn in range(board.n_threads):
        owner = (thread + turn) % board.n_threads
        while True:
            taken = atomic_read(counters, TAKEN + owner * APART)
            turns = max(taken, first) - first  # past every task if the posting is an old one
            task = owner + min(turns, COUNT_MASK) * board.n_threads
            if task >= posted & COUNT_MASK:
                break
            if atomic_replace(counters, TAKEN + owner * APART, taken, first + turns + 1):
                board.posting.function(board.posting.context, task, thread)
                n_run += 1
    return n_run


@inline
def wait_a_moment(board: Board, spins: int) -> int:
    """One turn of a spin loop; returns the new count of turns."""
    pause()
    if spins % SPINS_PER_YIELD == SPINS_PER_YIELD - 1:
        board.yield_core()
    return spins + 1


@kernel
def _post(board: Board, function: Task[int], context: int, n_tasks: int) -> None:
    if board.n_threads == 1 or n_tasks == 1:
        for task in range(n_tasks):
            function(context, task, 0)
        return
    counters, spins = board.counters, 0
    board.posting.function, board.posting.context = function, context
    last = counters[FINISHED] + n_tasks
    posted = atomic_add(counters, POSTED, (~counters[POSTED] & COUNT_MASK) + 1 + n_tasks)
    last -= _run_tasks(board, posted, 0)
    while atomic_read(counters, FINISHED) < last:
        spins = wait_a_moment(board, spins)


@kernel
def _assist(board: Board, thread: int) -> None:
    counters, seen, spins = board.counters, 0, 0
    while spins < SPINS_BEFORE_NAP and not atomic_read(counters, CLOSED):
        posted = atomic_read(counters, POSTED)
        if posted == seen:
            spins = wait_a_moment(board, spins)
            continue
        n_run, seen, spins = _run_tasks(board, posted, thread), posted, 0
        if n_run:
            atomic_add(counters, FINISHED, n_run)


@inline
def share(board: Board, function: Task[Any], context: Any, n_tasks: int) -> None:
    """From a kernel: run tasks 0 to n_tasks - 1 and return when all are done."""
    board.post(board, taking_address(function, context), address_of(context), n_tasks)


class Team:
    """Helpers that assist the calling thread inside a `with` block, which may be nested."""

    def __init__(self, n_threads: int) -> None:
        self._depth = 0
        self.board = Board(
            counters=aligned_zeros(TAKEN + n_threads * APART, np.int64),
            posting=Posting(),
            n_threads=n_threads,
            post=_post,
            yield_core=_YIELD_CORE,
        )

    def __enter__(self) -> "Team":
        if not self._depth and self.board.n_threads > 1:
            _assist.raw  # noqa: B018 - compiled here, so that no helper holds a lock at a fork
            self.board.counters[CLOSED] = 0
            self._helpers = Helpers(self._help, self.board.n_threads - 1)
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth and self.board.n_threads > 1:
            self.board.counters[CLOSED] = 1
            self._helpers.dismiss()

    def run(self, task: Kernel, context: Struct, n_tasks: int) -> None:
        address = task.address_as(Signature((type(context), int, int)))
        _post.raw(self.board.address, address, context.address, n_tasks)

    def _help(self, thread: int) -> None:
        _assist(self.board, thread)
        while not self.board.counters[CLOSED]:
            time.sleep(NAP_SECONDS)
            _assist(self.board, thread)
