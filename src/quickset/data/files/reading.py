"""A source as Tables, whole or in batches. Arrow is imported only once a file is involved."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

from quickset.data.files.paths import is_parquet, list_files
from quickset.data.frames.table import Table, as_table
from quickset.data.layout import Layout
from quickset.data.read_options import ReadOptions
from quickset.data.schema import Schema
from quickset.runtime.errors import ParameterError, listing
from quickset.runtime.threads import thread_count

DEFAULT_OPTIONS = ReadOptions()
BATCH_CELLS = 1 << 21
BatchSize = Callable[[int], int | None]  # rows, given the number of columns; None is all


class Written(NamedTuple):
    n_rows: int
    n_guarded: int  # cells that the formula guard changed


def read_table(
    source: Any,
    options: ReadOptions = DEFAULT_OPTIONS,
    schema: Schema | None = None,
    *,
    optional: Collection[str] = (),
    n_jobs: int | None = None,
) -> Table:
    """All of a file, a folder, a glob, a list of paths or a frame.

    The columns of `schema` are read as it says, and all but the `optional` must be there. A column
    of text whose type is in doubt raises its error when it is used, so that one which is dropped
    does no harm.
    """
    (table,) = _tables(source, options, schema, lambda n_columns: None, n_jobs, optional)
    return table


def read_batches(
    source: Any,
    options: ReadOptions = DEFAULT_OPTIONS,
    schema: Schema | None = None,
    *,
    batch_rows: int | None = None,
    verbatim: Sequence[str] = (),
    keeps_empty_rows: bool = False,
    optional: Collection[str] = (),
    n_jobs: int | None = None,
) -> Iterator[Table]:
    """`read_table` in batches, by default of two million cells. There is always at least one.

    `verbatim` names any of the schema's columns whose `Table.original` must be the file's text.
    `keeps_empty_rows` keeps rows of empty cells, so that scores line up with their input.
    """
    if batch_rows is not None and batch_rows < 1:
        raise ParameterError(f"batch_rows must be 1 or more, not {batch_rows}.", "batch_rows")

    size = (lambda n_columns: batch_rows) if batch_rows else rows_per_batch
    return _tables(source, options, schema, size, n_jobs, optional, verbatim, keeps_empty_rows)


def file_names(source: Any) -> str | None:
    """What to call a path or a list of them, without folders. A frame has no name."""
    sources = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        return None
    others = f" and {len(sources) - 1:,} more" * (len(sources) > 1)
    return (Path(sources[0]).name or os.fspath(sources[0])) + others


def no_rows_in_words(source: Any, names: Sequence[str], role: str = "The data") -> str:
    subject = f"{role} in {name}" if (name := file_names(source)) else role
    return f"{subject} is empty: it has a header ({listing(names)}) but no rows."


def rows_per_batch(n_columns: int) -> int:
    return max(BATCH_CELLS // max(n_columns, 8), 256)


def write_batches(
    path: str | os.PathLike[str], batches: Iterable[Any], *, n_jobs: int | None = None
) -> Written:
    """Write Tables, frames or dicts of columns, in the format of the suffix.

    The file is replaced only once it is complete. In CSV, text that a spreadsheet would run as
    a formula gets a leading apostrophe, and a warning counts such cells.
    """
    from quickset.data.files.writing import write_tables

    return Written(*write_tables(path, batches, thread_count(n_jobs)))


def _tables(
    source: Any,
    options: ReadOptions,
    schema: Schema | None,
    size: BatchSize,
    n_jobs: int | None,
    optional: Collection[str],
    verbatim: Sequence[str] = (),
    keeps_empty_rows: bool = False,
) -> Iterator[Table]:
    sources = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(each, str | os.PathLike) for each in sources):
        table = as_table(source)
        if not table.named and table.layout is None:
            table = copy(table)
            table.layout = Layout(separator="", header=False, n_columns=len(table.names))
        yield from _slices(_corrected(table, options, schema is None), size)
        return
    paths = [path for each in sources for path in list_files(each)]
    if all(map(is_parquet, paths)):
        from quickset.data.files.parquet import ParquetFiles

        root = Path(sources[0]) if len(sources) == 1 and Path(sources[0]).is_dir() else None
        for table in ParquetFiles(paths, root).tables(range(len(paths)), size):
            yield _corrected(table, options, schema is None and size(1) is None)
        return
    from quickset.data.files.text_file import text_files
    from quickset.data.files.text_table import TextTable

    files = text_files(paths, options, schema, keeps_empty_rows)
    text = TextTable(files, options, schema, thread_count(n_jobs), verbatim, optional)
    yield from text.tables(size(len(text.names)))


def _corrected(table: Table, options: ReadOptions, is_whole: bool) -> Table:
    if options == DEFAULT_OPTIONS:
        return table
    from quickset.data.files.typed_table import corrected

    return corrected(table, options, is_whole)


def _slices(table: Table, size: BatchSize) -> Iterator[Table]:
    n_rows = size(len(table.names))
    if n_rows is None or len(table) <= n_rows:
        yield table
    else:
        yield from (table.take(slice(at, at + n_rows)) for at in range(0, len(table), n_rows))
