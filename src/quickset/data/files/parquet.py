"""Parquet files as Tables, with one set of types for all of them."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from quickset.data.arrow import from_numpy, from_strings
from quickset.data.files.batching import BATCH_BYTES, check_memory, rebatched
from quickset.data.frames.adapters import stored_indexes
from quickset.data.frames.table import Table
from quickset.data.layout import Layout
from quickset.data.names import column_order
from quickset.runtime.errors import DataError

PROBE_ROWS = 64
_OUR_KEY = b"quickset"


class ParquetFiles:
    """Folders below `root` that are called name=value add a column, as Spark and Hive intend."""

    def __init__(self, paths: list[Path], root: Path | None) -> None:
        self._paths, self._root = paths, root
        schemas, indexes, self._layout = [], set[str](), None
        for path in paths:
            with _explaining(path), pa.OSFile(str(path)) as file:
                schema = pq.read_schema(file)
                ours = json.loads((schema.metadata or {}).get(_OUR_KEY, "{}"))
                indexes.update(stored_indexes(schema.names, schema), ours.get("index_names", ()))
                for name in _named_ranges(schema):
                    schema = schema.append(pa.field(name, pa.int64()))
                    indexes.add(name)
                if ours.get("layout"):
                    self._layout = Layout(**ours["layout"])
            schemas.append(schema)
        # pandas stores an index in some files of a folder and not in others.
        columns = [[name for name in each.names if name not in indexes] for each in schemas]
        self._respelt: dict[Path, dict[str, str]] = {}  # names that differ in case or spaces
        for place, (path, names) in enumerate(zip(paths, columns, strict=True)):
            order = zip(column_order(columns[0], names, path), columns[0], strict=True)
            respelt = self._respelt[path] = {names[i]: x for i, x in order if names[i] != x}
            if respelt:
                fields = schemas[place]
                schemas[place] = pa.schema(x.with_name(respelt.get(x.name, x.name)) for x in fields)
        with _explaining(paths[-1]):
            self._stored = (
                pa.unify_schemas(schemas, promote_options="permissive") if paths[1:] else schemas[0]
            )
        self._index_names = [name for name in self._stored.names if name in indexes]
        self._keys = [key for key in self._partition(paths[0]) if key not in self._stored.names]
        self._schema = pa.schema([*self._stored, *((key, pa.string()) for key in self._keys)])

    def tables(self, files: Iterable[int], size: Callable[[int], int | None]) -> Iterator[Table]:
        """Of the files at these positions. `size` gives a batch's rows, or None for all."""
        n_rows = size(len(self._schema))
        pieces = (piece for index in files for piece in self._pieces(self._paths[index], n_rows))
        for columns in rebatched(pieces, self._schema, n_rows):
            yield Table(
                self._schema.names,
                columns,
                len(columns[0]) if columns else 0,
                layout=self._layout,
                index_names=self._index_names,
            )

    def _pieces(self, path: Path, n_rows: int | None) -> Iterator[pa.RecordBatch]:
        with _explaining(path), pa.OSFile(str(path)) as file:
            reader = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            total, row_bytes = reader.metadata.num_rows, _row_bytes(reader)
            if n_rows is None and total * row_bytes > BATCH_BYTES:
                check_memory(total * row_bytes, total, is_held=False)
            step = total if n_rows is None else min(n_rows, BATCH_BYTES // row_bytes)
            values = from_strings([self._partition(path).get(key) for key in self._keys])
            ranges, start = _named_ranges(reader.schema_arrow), 0
            names = [self._respelt[path].get(name, name) for name in reader.schema_arrow.names]
            for batch in reader.iter_batches(max(step, 1)):
                count, found = (
                    batch.num_rows,
                    dict(zip(names, batch.columns, strict=True)),
                )
                for name, each in ranges.items():
                    rows = np.arange(start, start + count, dtype=np.int64)
                    found[name] = from_numpy(each["start"] + each["step"] * rows)
                columns = [
                    found[each.name].cast(each.type)
                    if each.name in found or each.name not in self._index_names
                    else pa.nulls(count, each.type)
                    for each in self._stored
                ]
                columns += [pa.repeat(value, count) for value in values]
                yield pa.RecordBatch.from_arrays(columns, schema=self._schema)
                start += count

    def _partition(self, path: Path) -> dict[str, str | None]:
        folders = path.relative_to(self._root).parts[:-1] if self._root else ()
        pairs = [unquote(folder).split("=", 1) for folder in folders if "=" in folder]
        return {key: None if text == "__HIVE_DEFAULT_PARTITION__" else text for key, text in pairs}


def metadata_of(table: Table) -> dict[bytes, str]:
    """What a table's Parquet copy must record to train the same model."""
    if not table.index_names and not table.layout:
        return {}
    ours = {"index_names": table.index_names, "layout": table.layout and asdict(table.layout)}
    return {_OUR_KEY: json.dumps(ours)}


def _named_ranges(schema: pa.Schema) -> dict[str, Any]:
    """pandas stores an index of evenly spaced integers, such as an id, as its start and step."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    named = [each for each in indexes if isinstance(each, dict) and each.get("name") is not None]
    return {str(each["name"]): each for each in named if str(each["name"]) not in schema.names}


def _row_bytes(reader: pq.ParquetFile) -> int:
    """In memory, judged by the first rows: a file's own size says little of repeated text."""
    schema = reader.schema_arrow
    numbers = [
        x.type for x in schema if pa.types.is_integer(x.type) or pa.types.is_floating(x.type)
    ]
    texts = [x.name for x in schema if any(kind in str(x.type) for kind in ("string", "binary"))]
    size = sum(kind.bit_width // 8 for kind in numbers) + len(schema) - len(numbers) + 1
    if texts and (probe := next(reader.iter_batches(PROBE_ROWS, columns=texts), None)):
        plain = [x for x in probe.columns if not pa.types.is_dictionary(x.type)]
        size += sum(x.nbytes for x in plain) // probe.num_rows
    return size


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, DataError):
        raise
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"Cannot read {path} as Parquet: {error}") from None
