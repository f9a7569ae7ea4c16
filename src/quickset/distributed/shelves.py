"""Tables that stay in their files, read by this process or by a cluster's workers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from quickset.data.frames.table import Deferred, Table
from quickset.data.frames.vector import Vector, of_array
from quickset.data.schema import Schema
from quickset.data.schema.encoding import Summary, schema_from, summarise
from quickset.data.targets import labels_of
from quickset.distributed.cluster import Cluster
from quickset.distributed.files import Files, Reader
from quickset.distributed.sources import Parcel, Parcels, Threads, runs
from quickset.runtime.communicator import ALONE
from quickset.runtime.errors import DataError, listing
from quickset.runtime.lazy import lazy
from quickset.runtime.threads import thread_count
from quickset.training.outcomes import Labels
from quickset.training.streaming import Survey

Visit = Callable[[Iterator[Table]], Any]


class Shelf:
    """The files of one table. `n_parts` is how many workers may share them."""

    def __init__(
        self, files: Files, n_jobs: int | None, cluster: Cluster | None, n_parts: int | None = None
    ) -> None:
        self.files, self.cluster, self._n_jobs = files, cluster, n_jobs
        self.source = Parcels(partial(_runs_of, files), n_parts or len(files.paths))
        if cluster is None:
            found = [_description(self.reader)]
        else:
            found = cluster.run(_describe, [cluster.keeping(self.source)])
        self.names, self.named = found[0][:2]
        self._starts = np.cumsum([0, *chain(*(sizes for *_, sizes in found))])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @lazy
    def reader(self) -> Reader:
        """Of all the files, in this process."""
        return self.files.open(slice(None), ALONE, thread_count(self._n_jobs))

    def spans(self, threads: Threads) -> list[slice]:
        """Each worker's rows."""
        own = runs(self.files.cells, threads)
        return [slice(int(self._starts[run.start]), int(self._starts[run.stop])) for run in own]

    def visit(self, function: Visit, names: Sequence[str], mask: np.ndarray | None) -> list[Any]:
        """What `function` makes of each worker's batches of these columns and rows."""
        if self.cluster is None:
            return [function(self.reader.tables(names, mask))]
        masks = Parcels(lambda threads: [mask_in(mask, span) for span in self.spans(threads)])
        return self.cluster.run(partial(_visit, function, names), [self.source, masks])


def mask_in(mask: np.ndarray | None, span: slice) -> np.ndarray:
    return np.ones(span.stop - span.start, bool) if mask is None else mask[span]


def _runs_of(files: Files, threads: Threads) -> list[tuple[Files, slice]]:
    return [(files, run) for run in runs(files.cells, threads)]


def reader_of(parcel: Parcel, communicator: Any) -> Reader:
    return parcel.made(
        communicator, lambda sent: sent[0].open(sent[1], communicator, communicator.n_threads)
    )


def _description(reader: Reader) -> tuple[list[str], bool, list[int]]:
    return reader.names, reader.named, list(reader.n_rows.values())


def _describe(shift: Any) -> Any:
    return _description(reader_of(shift.rows[0], shift.communicator))


def _visit(function: Visit, names: Sequence[str], shift: Any) -> Any:
    parcel, mask = shift.rows
    return function(reader_of(parcel, shift.communicator).tables(names, mask.contents))


class ShelvedTable(Table):
    """Some columns and rows of a shelf. Using a column reads it; `select` and `take` do not."""

    def __init__(
        self, shelf: Shelf, names: Sequence[str] | None = None, mask: np.ndarray | None = None
    ) -> None:
        self.shelf, self.mask = shelf, mask
        names = shelf.names if names is None else names
        n_rows = len(shelf) if mask is None else int(np.count_nonzero(mask))
        columns = [Deferred(partial(_one_column, shelf, name, mask)) for name in names]
        super().__init__(names, columns, n_rows, named=shelf.named)

    def _subset(self, positions: list[int]) -> "ShelvedTable":
        table = ShelvedTable(
            self.shelf, [self.names[position] for position in positions], self.mask
        )
        table.named = super()._subset(positions).named
        return table

    def take(self, rows: slice | np.ndarray) -> "ShelvedTable":
        """The rows come in the files' order, and once each."""
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        mask = chosen
        if self.mask is not None:
            mask = self.mask.copy()
            mask[self.mask] = chosen
        table = ShelvedTable(self.shelf, self.names, mask)
        table.named = self.named
        return table

    def visit(self, function: Visit) -> list[Any]:
        return self.shelf.visit(function, self.names, self.mask)

    def batches(self) -> Iterator[Table]:
        """Read by this process."""
        return self.shelf.reader.tables(self.names, self.mask)

    def loaded(self) -> Table:
        return Table(self.names, _columns(self.shelf, self.names, self.mask), named=self.named)

    def hold(self, names: Sequence[str]) -> None:
        """Read several columns in one pass, ahead of their use."""
        names = list(dict.fromkeys(names))
        for name, column in zip(names, _columns(self.shelf, names, self.mask), strict=True):
            self.natives[self.names.index(name)] = column


def schema_of(table: Table, categorical_features: Any) -> Schema:
    if not isinstance(table, ShelvedTable):
        return schema_from([summarise(table, categorical_features)])
    return schema_from(chain(*table.visit(partial(_summaries, categorical_features))))


def _summaries(categorical_features: Any, tables: Iterator[Table]) -> list[Summary]:
    survey = Survey(categorical_features)
    for table in tables:
        survey.add(table)
    return survey.summaries


def _one_column(shelf: Shelf, name: str, mask: np.ndarray | None) -> Vector:
    return _columns(shelf, [name], mask)[0]


def _columns(shelf: Shelf, names: Sequence[str], mask: np.ndarray | None) -> list[Vector]:
    found = shelf.visit(_batches_by_column, names, mask)
    return [_joined([part for own in found for part in own.pop(name, [])], name) for name in names]


def _batches_by_column(tables: Iterator[Table]) -> dict[str, list[Vector]]:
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
        labels = Labels.joined([Labels(*labels_of(part, name)) for part in parts], name, ALONE)
        return Vector("category", labels.codes, None, labels.classes, filled[0].typing)
    missing = np.concatenate([part.is_missing() for part in parts])
    blank = filled[0].data[:1].repeat
    data = [blank(len(part)) if part.is_missing().all() else part.data for part in parts]
    return of_array(np.concatenate(data), name, missing)
