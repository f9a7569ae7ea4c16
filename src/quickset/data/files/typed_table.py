"""Sources whose columns have types already: Parquet files and frames."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from quickset.data.arrow import from_numpy, from_strings
from quickset.data.files.batching import rebatched
from quickset.data.frames.table import Deferred, Table
from quickset.data.frames.values import MISSING_TOKENS, level_text, number_in
from quickset.data.frames.vector import Vector, of_array, row_in_words
from quickset.data.names import column_order
from quickset.data.read_options import ReadOptions
from quickset.data.schema.cells import Cells
from quickset.data.schema.column_types import Context, convert, decide, decimal_of
from quickset.data.schema.evidence import Evidence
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


def corrected(table: Table, options: ReadOptions) -> Table:
    """With the options `missing` and `types` applied to each column as it is first used."""
    kinds = dict(options.types_among(table.names))

    def column(position: int) -> Vector:
        vector = table.column(position)
        vector = _blanked(vector, options.missing) if options.missing else vector
        kind = kinds.get(position)
        return _retyped(table.names[position], vector, kind, options) if kind else vector

    changed = range(len(table.names)) if options.missing else kinds
    return table.replacing({i: Deferred(partial(column, i)) for i in changed})


def _blanked(vector: Vector, tokens: Iterable[str]) -> Vector:
    if vector.kind == "category":
        texts = set(map(level_text, tokens))
        is_token = np.array([*(level_text(level) in texts for level in vector.levels), True])
        codes = np.where(is_token[vector.data], -1, vector.data)
        return Vector("category", codes, None, vector.levels, vector.typing)
    if vector.kind != "number":
        return vector
    numbers = [number for number in map(number_in, tokens) if number is not None]
    return of_array(vector.data, "", vector.is_missing() | np.isin(vector.data, numbers))


def _retyped(name: str, vector: Vector, kind: str, options: ReadOptions) -> Vector:
    coded = vector if vector.kind == kind else vector.coded()
    if kind == "category":
        return Vector("category", coded.data, levels=coded.levels, typing="declared")
    if vector.kind == kind:
        return vector
    levels = from_strings([level_text(level) for level in coded.levels])
    text = levels.take(from_numpy(coded.data, coded.data < 0))
    cells, evidence = Cells(text, MISSING_TOKENS, options.date_format), Evidence()
    evidence.add(cells, 0, wants_dates=kind == "datetime")
    context = Context(decimal_of(options.decimal, ()), True, row_in_words)
    return convert(cells, decide(name, evidence, kind, context))
