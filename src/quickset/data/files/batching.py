"""Cutting a stream of Arrow batches to one size."""

from collections.abc import Iterable, Iterator

import pyarrow as pa


def rebatched(
    pieces: Iterable[pa.RecordBatch], schema: pa.Schema, n_rows: int | None
) -> Iterator[list[pa.ChunkedArray]]:
    """The columns of batches of `n_rows`, or one of all the rows. No rows make one empty batch."""
    waiting: list[pa.RecordBatch] = []
    count, is_first = 0, True
    for piece in pieces:
        waiting.append(piece)
        count += piece.num_rows
        while n_rows is not None and count >= n_rows:
            last = waiting.pop()
            cut = last.num_rows - (count - n_rows)
            yield pa.Table.from_batches([*waiting, last[:cut]], schema).columns
            count, is_first = count - n_rows, False
            waiting = [last[cut:]] if count else []
    if count or is_first:
        columns = pa.Table.from_batches(waiting, schema).columns
        waiting, piece = [], None
        yield columns
