"""The files of one table, and a reader that goes over a run of them any number of times."""

import os
import pickle
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from quickset.data.files.paths import COMPRESSIONS, is_parquet, list_files
from quickset.data.frames.table import Table
from quickset.data.frames.vector import Vector
from quickset.data.read_options import ReadOptions
from quickset.data.rows.source import Visit
from quickset.data.schema import Schema
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import DataError
from quickset.runtime.lazy import lazy

TEXT_BYTES_PER_CELL = 8
COMPRESSED_BYTES_PER_CELL = 2


@dataclass(frozen=True, eq=False)
class FileSet:
    """Paths are absolute, so that they mean the same to workers that share the file system."""

    paths: list[Path]
    root: Path | None  # the folder whose name=value subfolders are columns
    options: ReadOptions
    schema: Schema | None

    @classmethod
    def of(cls, source: Any, options: ReadOptions, schema: Schema | None = None) -> "FileSet":
        given = source if isinstance(source, list | tuple) else [source]
        paths = [path.absolute() for each in given for path in list_files(each)]
        is_folder = len(given) == 1 and Path(given[0]).is_dir()
        return cls(paths, Path(given[0]).absolute() if is_folder else None, options, schema)

    @lazy
    def shapes(self) -> list[tuple[int, int]]:
        """Each file's rows and columns if all state them, as Parquet does; otherwise empty."""
        return list(map(_parquet_shape, self.paths)) if all(map(is_parquet, self.paths)) else []

    @lazy
    def cells(self) -> list[int]:
        """Of each file; for text, a guess from its size."""
        counts = map(prod, self.shapes) if self.shapes else map(_text_cells, self.paths)
        return [max(1, count) for count in counts]


def _text_cells(path: Path) -> int:
    is_compressed = path.suffix.lower() in COMPRESSIONS
    cell_bytes = COMPRESSED_BYTES_PER_CELL if is_compressed else TEXT_BYTES_PER_CELL
    return path.stat().st_size // cell_bytes


def _parquet_shape(path: Path) -> tuple[int, int]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pa.OSFile(str(path)) as file:
            metadata = pq.read_metadata(file)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path} as Parquet: {error}") from None
    return metadata.num_rows, metadata.num_columns


class Reader:
    """Reads files in this process or, as `distributed` does, on a cluster's workers."""

    files: FileSet
    header: Table  # the table's columns, without rows
    sizes: list[int]  # the rows of each file that it reads

    def tables(self, names: Sequence[str], mask: np.ndarray | None) -> Iterator[Table]:
        """Batches of these columns, of the rows where `mask` holds. None is empty."""
        raise NotImplementedError

    def visit(self, function: Visit, names: Sequence[str], mask: np.ndarray | None) -> list[Any]:
        """What `function` makes of those batches, in each process that reads some."""
        return [function(self.tables(names, mask))]


class FileReader(Reader):
    """Of this worker's `run` of the files. Every worker makes one at the same time."""

    def __init__(
        self,
        files: FileSet,
        n_threads: int,
        run: slice = slice(None),
        communicator: Communicator = ALONE,
    ) -> None:
        from quickset.data.files.shares import open_files

        self.files, self._own = files, range(len(files.paths))[run]
        self._read = open_files(
            files.paths, files.root, files.options, files.schema, self._own, communicator, n_threads
        )
        with communicator.together():
            if files.shapes:
                self.sizes = [n_rows for n_rows, _ in files.shapes[run]]
            else:
                self._read = spool = _Spool(self._read, self._own)
                self.sizes = spool.sizes
            first = [_header_of(next(self._read(index))) for index in self._own[:1]]
        self.header = next(chain(*communicator.gather(first)))

    def tables(self, names: Sequence[str], mask: np.ndarray | None) -> Iterator[Table]:
        import pyarrow as pa

        end = 0
        for index, n_rows in zip(self._own, self.sizes, strict=True):
            start, end = end, end + n_rows
            wanted = np.broadcast_to(True, n_rows) if mask is None else mask[start:end]
            if wanted.any():
                yield from _chosen(self._read(index), names, wanted)
        pa.default_memory_pool().release_unused()  # the fit that follows needs it


def _chosen(tables: Iterable[Table], names: Sequence[str], mask: np.ndarray) -> Iterator[Table]:
    end, last = 0, len(mask) - int(mask[::-1].argmax())
    for table in tables:
        start, end = end, end + len(table)
        if end > len(mask):
            break
        if (wanted := mask[start:end]).any():
            table = table.select(names)
            yield table if wanted.all() else table.take(wanted)
        if last <= end < len(mask):
            return
    if end != len(mask):
        raise DataError("A file changed while it was being read.")


def _without_texts(table: Table) -> Table:
    bare = copy(table)
    bare.texts = {}
    return bare


def _header_of(table: Table) -> Table:
    empty = dict.fromkeys(range(len(table.names)), Vector("number", np.zeros(0)))
    return _without_texts(table).replacing(empty).take(slice(0))


class _Spool:
    """Text is slow to parse, so its typed batches go to a temporary file for the later passes."""

    def __init__(self, read: Callable[[int], Iterator[Table]], own: range) -> None:
        self._file, self._lock = TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[int, list[int]] = {index: [] for index in own}
        self.sizes = [sum(self._keep(index, table) for table in read(index)) for index in own]

    def _keep(self, index: int, table: Table) -> int:
        self._places[index].append(self._file.seek(0, os.SEEK_END))
        pickle.dump(_without_texts(table), self._file, pickle.HIGHEST_PROTOCOL)
        return len(table)

    def __call__(self, index: int) -> Iterator[Table]:
        for place in self._places[index]:
            with self._lock:
                self._file.seek(place)
                table = pickle.load(self._file)
            yield table
