"""Sources whose columns have types already: Parquet files and frames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from quickset.data.arrow import from_strings
from quickset.data.files.batching import rebatched
from quickset.data.frames.spelling import PLAIN
from quickset.data.frames.table import Deferred, Table
from quickset.data.frames.vector import Vector
from quickset.data.names import column_order
from quickset.data.read_options import ReadOptions
from quickset.data.schema.frame_text import typed
from quickset.runtime.errors import DataError


def parquet_tables(
    paths: list[Path], root: Path | None, size: Callable[[int], int | None]
) -> Iterator[Table]:
    """Folders below `root` that are called name=value add a column, as Spark and Hive intend."""
    import pyarrow.parquet as pq

    schemas = []
    for path in paths:
        with _explaining(path), pa.OSFile(str(path)) as file:
            schemas.append(pq.read_schema(file))
            column_order(schemas[0].names, schemas[-1].names, path)
    with _explaining(paths[-1]):
        schema = (
            pa.unify_schemas(schemas, promote_options="permissive") if paths[1:] else schemas[0]
        )
    stored = [each for each in schema if not each.name.startswith("__index_level_")]
    keys = [key for key in _partition(paths[0], root) if key not in schema.names]
    schema = pa.schema([*stored, *((key, pa.string()) for key in keys)])
    n_rows = size(len(schema))

    def pieces() -> Iterator[pa.RecordBatch]:
        for path in paths:
            with _explaining(path), pa.OSFile(str(path)) as file:
                reader = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
                values = from_strings([_partition(path, root).get(key) for key in keys])
                for batch in reader.iter_batches(n_rows or max(reader.metadata.num_rows, 1)):
                    columns = [batch[each.name].cast(each.type) for each in stored]
                    columns += [pa.repeat(value, batch.num_rows) for value in values]
                    yield pa.RecordBatch.from_arrays(columns, schema=schema)

    for columns in rebatched(pieces(), schema, n_rows):
        yield Table(schema.names, columns, len(columns[0]) if columns else 0)


def _partition(path: Path, root: Path | None) -> dict[str, str | None]:
    from urllib.parse import unquote

    folders = path.relative_to(root).parts[:-1] if root else ()
    pairs = [unquote(folder).split("=", 1) for folder in folders if "=" in folder]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
        raise DataError(f"Cannot read {path} as Parquet: {error}") from None


def corrected(table: Table, options: ReadOptions, is_whole: bool = False) -> Table:
    """With the options applied to each column as it is first used.

    Unless the table `is_whole`, a column whose type is set stays text until the schema, which
    sees every batch, has decided how to read it.
    """
    kinds: dict[int, Any] = dict(options.types_among(table.names))
    told = options.spelling

    def column(position: int) -> Vector:
        given, kind = table.column(position), kinds.get(position)
        vector = replace(given.without(told), spelling=given.spelling.updated(told))
        if kind == "category":
            return replace(vector.coded(), told_kind=kind)
        if kind in (None, vector.kind):
            return vector
        vector = replace(vector.coded(), typing="", told_kind=kind)
        return typed(vector, table.names[position]) if is_whole else vector

    changed = kinds if told == PLAIN else range(len(table.names))
    return table.replacing({i: Deferred(partial(column, i)) for i in changed})
