"""Cutting a stream of Arrow batches to one size, or gathering all of it while memory lasts."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from quickset.runtime.errors import DataError

BATCH_BYTES = 1 << 26  # cuts short a batch of long texts
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def rebatched(
    pieces: Iterable[pa.RecordBatch], schema: pa.Schema, n_rows: int | None, skip: int = 0
) -> Iterator[list[pa.ChunkedArray]]:
    """The columns of batches of up to `n_rows`, or one of all the rows, after the first `skip`.

    No rows make one empty batch, unless some were skipped.
    """
    waiting: list[pa.RecordBatch] = []
    count, size, checked, is_first = 0, 0, 0, not skip
    for piece in pieces:
        if skip:
            piece, skip = piece[skip:], max(skip - piece.num_rows, 0)
            if not piece.num_rows:
                continue
        waiting.append(piece)
        count, size = count + piece.num_rows, size + piece.get_total_buffer_size()
        if n_rows is None and size > checked + BATCH_BYTES:
            check_memory(checked := size, count, is_held=True)
        while n_rows is not None and count and (count >= n_rows or size > BATCH_BYTES):
            last = waiting.pop()
            count = max(count - n_rows, 0)
            cut = last.num_rows - count
            yield pa.Table.from_batches([*waiting, last[:cut]], schema).columns
            waiting, size, is_first = [last[cut:]] if count else [], 0, False
    if count or is_first:
        columns = pa.Table.from_batches(waiting, schema).columns
        waiting, piece = [], None
        yield columns


def check_memory(size: int, n_rows: int, is_held: bool) -> None:
    """Refuse while there is room to: Arrow and the system end a process that has none."""
    with suppress(MemoryError):
        wanted = size * (not is_held) + size // 4 + 8 * BATCH_BYTES
        np.empty(wanted, np.uint8)  # never touched, so it only asks
        if size < 0.75 * _machine_memory():
            return
    raise DataError(
        f"The table does not fit in memory: {n_rows:,} of its rows take {size / 1e9:.1f} GB. "
        "Set low_memory to train on it in batches, or use fewer rows or columns."
    )


def _machine_memory() -> float:
    limits = [float("inf")]
    with suppress(AttributeError, ValueError):  # Windows refuses what it cannot give
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
