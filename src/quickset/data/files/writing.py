"""Writing batches of rows as CSV or Parquet."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from quickset.data.arrow import from_numpy, from_strings, one_chunk, to_numpy
from quickset.data.files.formulas import guarded
from quickset.data.files.paths import COMPRESSIONS, PARQUET, SPREADSHEETS, format_suffix
from quickset.data.frames.adapters import library_of
from quickset.data.frames.table import Table, as_table
from quickset.data.frames.values import level_text
from quickset.data.frames.vector import Vector
from quickset.runtime.atomic import replacing
from quickset.runtime.errors import DataError, warn
from quickset.runtime.threads import map_threads

TASK_ROWS = 1 << 15


def write_tables(
    path: str | os.PathLike[str], batches: Iterable[Any], n_threads: int
) -> tuple[int, int]:
    """Returns the number of rows, and that of the cells that the formula guard changed."""
    suffix = format_suffix(Path(path))
    if suffix in SPREADSHEETS:
        raise DataError(f"Cannot write {path}: the formats are CSV, TSV and Parquet.")
    counts: list[int] = []
    n_guarded = 0

    def tables() -> Iterator[Table]:
        names = None
        for table in map(as_table, batches):
            if table.names != (names := names or table.names):
                raise DataError("Every batch must have the same columns.")
            counts.append(len(table))
            yield table
        if names is None:
            raise DataError(f"There is nothing to write to {path}.")

    with replacing(path) as draft, pa.OSFile(str(draft), "wb") as file:
        if suffix in PARQUET:
            _write_parquet(file, tables())
        else:
            with pa.output_stream(file, COMPRESSIONS.get(Path(path).suffix.lower())) as stream:
                n_guarded = _write_csv(
                    stream, tables(), "\t" if suffix == ".tsv" else ",", n_threads
                )
    if n_guarded:
        warn(
            f"Cells that a spreadsheet would run as formulas got an apostrophe ({n_guarded:,}). "
            "Write Parquet to keep them as they are."
        )
    return sum(counts), n_guarded


def _arrays(table: Table) -> list[pa.Array]:
    """Arrow's own columns are written as they are."""
    return [
        one_chunk(native) if library_of(native) == "pyarrow" else _array(table.column(position))
        for position, native in enumerate(table.natives)
    ]


def _array(vector: Vector) -> pa.Array:
    missing = vector.is_missing()
    if vector.kind == "category":
        texts = [str(x) if isinstance(x, str) else level_text(x) for x in vector.levels]
        array = from_strings(texts).take(from_numpy(vector.data, missing))
        return array.dictionary_encode() if vector.typing == "declared" else array
    if vector.kind == "datetime" and np.datetime_data(vector.data.dtype)[0] != "ns":
        return from_numpy(vector.data.astype("datetime64[us]"), missing)
    return from_numpy(vector.data, missing)


def _write_parquet(file: Any, tables: Iterator[Table]) -> None:
    import pyarrow.parquet as pq

    from quickset.data.files.parquet import metadata_of

    batches = (
        pa.RecordBatch.from_arrays(_arrays(table), table.names, metadata=metadata_of(table) or None)
        for table in tables
    )
    first = next(batches)
    repetitive = [each.name for each in first.schema if not pa.types.is_floating(each.type)]
    with pq.ParquetWriter(file, first.schema, use_dictionary=repetitive) as writer:
        for batch in chain([first], batches):
            try:
                writer.write_batch(batch.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise DataError(f"A column changes type between batches: {error}") from None


def _write_csv(stream: Any, tables: Iterator[Table], separator: str, n_threads: int) -> int:
    """Returns the number of cells that the formula guard changed."""
    counts = []

    def lines(arrays: list[pa.Array]) -> pa.Buffer:
        arrays, needs_quotes = list(map(_printable, arrays)), False
        for position, array in enumerate(arrays):
            if array.type == pa.string():
                arrays[position], count = guarded(array)
                counts.append(count)
                is_special = to_numpy(pc.match_substring_regex(array, r'[",;\t\r\n]'))
                needs_quotes = needs_quotes or bool(is_special.any())
        options = arrow_csv.WriteOptions(
            include_header=False,
            delimiter=separator,
            quoting_style="needed" if needs_quotes else "none",
        )
        sink = pa.BufferOutputStream()
        arrow_csv.write_csv(pa.RecordBatch.from_arrays(arrays, [""] * len(arrays)), sink, options)
        return sink.getvalue()

    for index, table in enumerate(tables):
        if not index:
            stream.write(lines([from_strings([name]) for name in table.names]))
        arrays = _arrays(table)
        starts = range(0, len(table), TASK_ROWS)
        tasks = [[array[start : start + TASK_ROWS] for array in arrays] for start in starts]
        for text in map_threads(lines, tasks, n_threads):
            stream.write(text)
    return sum(counts)


def _printable(array: pa.Array) -> pa.Array:
    """Numbers as they are, and anything else as text."""
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        return array
    try:
        text = array.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        text = from_strings([None if x is None else str(x) for x in array.to_pylist()])
    if pa.types.is_timestamp(array.type):
        return pc.replace_substring_regex(text, r"\.0+(Z?)$", r"\1")
    return text
