"""Cutting a stream of Arrow batches to one size."""

from collections.abc import Iterable, Iterator

import pyarrow as pa


def rebatched(
    pieces: Iterable[pa.RecordBatch], schema: pa.Schema, n_rows: int | None
) -> Iterator[pa.RecordBatch]:
    """Batches of `n_rows`, or one of all the rows. No rows make one empty batch."""
    waiting: list[pa.RecordBatch] = []
    count, is_first = 0, True
    for piece in pieces:
        waiting.append(piece)
        count += piece.num_rows
        while n_rows is not None and count >= n_rows:
            last = waiting.pop()
            cut = last.num_rows - (count - n_rows)
            yield _joined([*waiting, last[:cut]], schema)
            waiting, count, is_first = [last[cut:]], count - n_rows, False
    if count or is_first:
        yield _joined(waiting, schema)


def _joined(batches: list[pa.RecordBatch], schema: pa.Schema) -> pa.RecordBatch:
    if not batches:
        return pa.RecordBatch.from_arrays(
            [pa.nulls(0, each.type) for each in schema], schema=schema
        )
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
