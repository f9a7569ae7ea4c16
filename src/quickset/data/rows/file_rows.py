"""Rows whose features stay in their files, and whose targets, if any, are in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickset.data.frames.table import Table
from quickset.data.frames.vector import Vector, of_array
from quickset.data.rows.file_reader import Reader
from quickset.data.rows.labels import Labels
from quickset.data.rows.source import InMemory, Part, RowSource, Visit
from quickset.data.schema import Schema
from quickset.data.targets import NO_TARGETS, Targets, labels_of
from quickset.runtime.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class FileRows(RowSource):
    """The columns of `header`, in the rows where `mask` holds. `select` and `take` read nothing."""

    reader: Reader
    header: Table
    mask: np.ndarray | None = None
    targets: Targets = NO_TARGETS

    @property
    def n_rows(self) -> int:
        return sum(self.reader.sizes) if self.mask is None else int(np.count_nonzero(self.mask))

    def parts(self) -> list[Part]:
        return [Part(self.n_rows, self.header, self.targets)]

    def batches(self) -> Iterator[Table]:
        return self.reader.tables(self.header.names, self.mask)

    def visit(self, function: Visit) -> list[Any]:
        return self.reader.visit(function, self.header.names, self.mask)

    def take(self, rows: np.ndarray) -> FileRows:
        mask = chosen = np.zeros(self.n_rows, bool)
        chosen[rows] = True
        if self.mask is not None:
            mask = self.mask.copy()
            mask[self.mask] = chosen
        return FileRows(self.reader, self.header, mask)

    def ready(self, schema: Schema) -> FileRows:
        return replace(self, targets=NO_TARGETS)

    def select(self, names: Sequence[str]) -> FileRows:
        return FileRows(self.reader, self.header.select(names), self.mask)

    def loaded(self) -> Table:
        """In memory, after one pass over the files."""
        found, names = self.visit(_by_column), self.header.names
        columns = [_joined([part for own in found for part in own.pop(x, [])], x) for x in names]
        return Table(names, columns, named=self.header.named)

    def fingerprint(self) -> Iterator[Any]:
        """Files count as unchanged while their sizes and times are."""
        files = self.reader.files
        stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files.paths]
        yield ascii((stamps, files.options)).encode()
        yield b"" if self.mask is None else self.mask.data


TableRows = InMemory | FileRows  # named columns, of which some can be selected and loaded


def _by_column(tables: Iterable[Table]) -> dict[str, list[Vector]]:
    parts: dict[str, list[Vector]] = {}
    for table in tables:
        for name, column in zip(table.names, table.columns(), strict=True):
            parts.setdefault(name, []).append(column)
    return parts


def _joined(parts: list[Vector], name: str) -> Vector:
    """A batch in which the column is blank may have given it any type."""
    filled = [part for part in parts if not part.is_missing().all()] or parts[:1]
    if len(kinds := {part.kind for part in filled}) > 1:
        raise DataError(
            f"Column {name!r} has different types in different files: {listing([*kinds])}."
        )
    if kinds == {"category"}:
        labels = Labels.joined([Labels(*labels_of(part, name)) for part in parts], name)
        return replace(filled[0], data=labels.codes, levels=labels.classes)
    missing = np.concatenate([part.is_missing() for part in parts])
    blank = filled[0].data[:1].repeat
    data = [blank(len(part)) if part.is_missing().all() else part.data for part in parts]
    return of_array(np.concatenate(data), name, missing)
