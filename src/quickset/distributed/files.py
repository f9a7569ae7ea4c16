"""A table's files, of which each worker reads a run, typed as if one process read them all."""

import os
import pickle
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from quickset.data.files.paths import COMPRESSIONS, is_parquet, list_files
from quickset.data.frames.table import Table
from quickset.data.read_options import ReadOptions
from quickset.data.schema import Schema
from quickset.runtime.communicator import Communicator
from quickset.runtime.errors import DataError
from quickset.runtime.lazy import lazy

TEXT_BYTES_PER_CELL = 8
COMPRESSED_BYTES_PER_CELL = 2


@dataclass(frozen=True, eq=False)
class Files:
    """Paths are absolute, so that they mean the same to workers that share the file system."""

    paths: list[Path]
    root: Path | None  # the folder whose name=value subfolders are columns
    options: ReadOptions
    schema: Schema | None

    @classmethod
    def of(cls, source: Any, options: ReadOptions, schema: Schema | None = None) -> "Files":
        given = source if isinstance(source, list | tuple) else [source]
        paths = [path.absolute() for each in given for path in list_files(each)]
        is_folder = len(given) == 1 and Path(given[0]).is_dir()
        return cls(paths, Path(given[0]).absolute() if is_folder else None, options, schema)

    @lazy
    def cells(self) -> list[int]:
        """Of each file; for text, a guess from its size."""
        return [max(1, _cells(path)) for path in self.paths]

    def open(self, own: slice, communicator: Communicator, n_threads: int) -> "Reader":
        """Every worker calls this, with its own run of the files."""
        kind = _ParquetReader if all(map(is_parquet, self.paths)) else _TextReader
        return kind(self, range(len(self.paths))[own], communicator, n_threads)


def _cells(path: Path) -> int:
    if is_parquet(path):
        return int(np.prod(_parquet_shape(path)))
    is_compressed = path.suffix.lower() in COMPRESSIONS
    return path.stat().st_size // (
        COMPRESSED_BYTES_PER_CELL if is_compressed else TEXT_BYTES_PER_CELL
    )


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
    """`names` and `named` are the whole table's; `n_rows` has those of each of its own files."""

    names: list[str]
    named: bool = True
    n_rows: dict[int, int]

    def tables(self, names: Sequence[str], mask: np.ndarray | None) -> Iterator[Table]:
        """Batches of these columns, of the rows where `mask` holds. None is empty."""
        start = 0
        for index, n_rows in self.n_rows.items():
            end = start + n_rows
            if mask is None or mask[start:end].any():
                for table in self._tables(index):
                    first, start = start, start + len(table)
                    if start > end:
                        break
                    wanted = np.ones(len(table), bool) if mask is None else mask[first:start]
                    if wanted.any():
                        table = table.select(names)
                        yield table if wanted.all() else table.take(wanted)
                if start != end:
                    raise DataError("A file changed while it was being read.")
            start = end

    def _tables(self, index: int) -> Iterator[Table]:
        raise NotImplementedError


class _ParquetReader(Reader):
    def __init__(
        self, files: Files, own: range, communicator: Communicator, n_threads: int
    ) -> None:
        self._read = _opened(files, own, communicator, n_threads)
        with communicator.together():
            self.names = next(self._read(0)).names
            self.n_rows = {index: _parquet_shape(files.paths[index])[0] for index in own}

    def tables(self, names: Sequence[str], mask: np.ndarray | None) -> Iterator[Table]:
        import pyarrow as pa

        yield from super().tables(names, mask)
        pa.default_memory_pool().release_unused()  # the fit that follows needs it

    def _tables(self, index: int) -> Iterator[Table]:
        return self._read(index)


def _opened(files: Files, *worker: Any) -> Any:
    from quickset.data.files.shares import open_files

    return open_files(files.paths, files.root, files.options, files.schema, *worker)


class _TextReader(Reader):
    """Text is slow to parse, so its typed batches go to a temporary file for the later passes."""

    def __init__(
        self, files: Files, own: range, communicator: Communicator, n_threads: int
    ) -> None:
        self._spool, self._lock = TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._places: dict[int, list[int]] = {index: [] for index in own}
        self.n_rows, found = dict.fromkeys(own, 0), []
        read = _opened(files, own, communicator, n_threads)
        with communicator.together():
            for index, table in ((index, table) for index in own for table in read(index)):
                found = [(table.names, table.named)]
                self.n_rows[index] += len(table)
                self._keep(index, table)
        self.names, self.named = next(chain(*communicator.gather(found)))

    def _keep(self, index: int, table: Table) -> None:
        self._places[index].append(self._spool.seek(0, os.SEEK_END))
        bare = Table(table.names, table.natives, len(table), named=table.named)
        pickle.dump(bare, self._spool, pickle.HIGHEST_PROTOCOL)

    def _tables(self, index: int) -> Iterator[Table]:
        for place in self._places[index]:
            with self._lock:
                self._spool.seek(place)
                table = pickle.load(self._spool)
            yield table
