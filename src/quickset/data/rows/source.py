"""A row source can be read again and again, in batches. Memory is the case of one batch.

Training reads a source for its targets, for its schema, for the sample that chooses bins, and to
bin it. The model is the same however the rows are cut.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np

from quickset.data.frames.table import Table
from quickset.data.schema import Schema
from quickset.data.schema.encoding import (
    Summary,
    encode,
    learn_schema,
    row_count,
    schema_from,
    summarise,
    take_rows,
)
from quickset.data.schema.findings import warn_if_nameless
from quickset.data.schema.summary import added
from quickset.data.targets import NO_TARGETS, Targets
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import DataError

Visit = Callable[[Iterable[Any]], Any]  # a function of batches of features


class Part(NamedTuple):
    """Consecutive rows, as they were given. Where they are on disk, X has only their header."""

    n_rows: int
    X: Any
    targets: Targets


class RowSource:
    """The rows of this process. With several workers, each has a source of its own."""

    is_in_memory: ClassVar[bool] = False

    @property
    def n_rows(self) -> int:
        raise NotImplementedError

    def parts(self) -> Iterable[Part]:
        """All that can be had without reading a file."""
        raise NotImplementedError

    def batches(self) -> Iterable[Any]:
        """The features, in order, in any form that `encode` takes."""
        raise NotImplementedError

    def take(self, rows: np.ndarray) -> RowSource:
        """The features of some rows, given by a mask or by increasing positions."""
        raise NotImplementedError

    def visit(self, function: Visit) -> list[Any]:
        """What `function` makes of the batches, in each place that holds a run of them."""
        return [function(self.batches())]

    def learn_schema(
        self,
        categorical_features: Any,
        communicator: Communicator = ALONE,
        before: Schema | None = None,
    ) -> tuple[Schema, RowSource]:
        """The schema of every worker's rows, and this source `ready` for it.

        With a checkpoint's schema from `before`, it is that one with any new levels.
        """
        with communicator.together():
            own = list(chain(*self.visit(partial(_summaries, categorical_features, before))))
        schema = communicator.decide(own, lambda lists: schema_from(chain(*lists), before))
        return schema, self.ready(schema)

    def ready(self, schema: Schema) -> RowSource:
        """The features alone, in the form that is quickest to read many times."""
        return self


@dataclass(frozen=True, eq=False)
class InMemory(RowSource):
    """An array, a frame or a Table, which is encoded only once."""

    X: Any
    targets: Targets = NO_TARGETS
    is_in_memory = True

    def parts(self) -> list[Part]:
        return [Part(self.n_rows, self.X, self.targets)]

    def batches(self) -> list[Any]:
        return [self.X]

    def take(self, rows: np.ndarray) -> InMemory:
        return InMemory(take_rows(self.X, rows))

    def learn_schema(
        self,
        categorical_features: Any,
        communicator: Communicator = ALONE,
        before: Schema | None = None,
    ) -> tuple[Schema, RowSource]:
        if communicator.size > 1 or before is not None:
            return super().learn_schema(categorical_features, communicator, before)
        schema, matrix = learn_schema(self.X, categorical_features)
        return schema, InMemory(matrix)

    def ready(self, schema: Schema) -> InMemory:
        warn_if_nameless(schema, self.X)
        return InMemory(encode(schema, self.X))

    @property
    def n_rows(self) -> int:
        return row_count(self.X)

    # With these, a Table in memory stands in for `FileRows`.

    @property
    def header(self) -> Table:
        return self.X

    def select(self, names: Sequence[str]) -> InMemory:
        return InMemory(self.X.select(names))

    def loaded(self) -> Any:
        return self.X

    def fingerprint(self) -> Iterator[Any]:
        """Buffers that differ if the rows do, once they are `ready`."""
        yield from (np.ascontiguousarray(self.X.column(i)).data for i in range(self.X.n_columns))
        yield from (ascii(texts.tolist()).encode() for texts in self.X.texts.values())


class Batches(RowSource):
    """`read` gives pairs of features and Targets, afresh at each call."""

    def __init__(self, read: Callable[[], Iterable[tuple[Any, Targets]]]) -> None:
        self._read = read
        self._n_rows: int | None = None  # as the first pass found
        self._kept: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        if self._kept is not None:
            return len(self._kept)
        return sum(part.n_rows for part in self.parts()) if self._n_rows is None else self._n_rows

    def parts(self) -> Iterator[Part]:
        count = 0
        for X, targets in self._read():
            part = Part(row_count(X), X, targets)
            count += part.n_rows
            if self._n_rows is not None and count > self._n_rows:
                break
            yield part
        if self._n_rows not in (None, count):
            message = f"The data changed while it was being read: it had {self._n_rows:,} rows."
            raise DataError(message)
        self._n_rows = count

    def batches(self) -> Iterator[Any]:
        end, kept = 0, self._kept
        for n_rows, X, _ in self.parts():
            start, end = end, end + n_rows
            rows = None if kept is None else kept[slice(*np.searchsorted(kept, [start, end]))]
            if n_rows and (rows is None or len(rows) == n_rows):
                yield X
            elif rows is not None and len(rows):
                yield take_rows(X, rows - start)

    def take(self, rows: np.ndarray) -> Batches:
        taken, rows = copy(self), np.flatnonzero(rows) if rows.dtype == bool else rows
        taken._kept = rows if self._kept is None else self._kept[rows]
        return taken


def _summaries(
    categorical_features: Any, before: Schema | None, batches: Iterable[Any]
) -> list[Summary]:
    """One for all the batches, if there are any, so that memory does not grow by batch."""
    summaries = (summarise(X, categorical_features, before) for X in batches)
    total = reduce(added, summaries, None)
    return [] if total is None else [total]
