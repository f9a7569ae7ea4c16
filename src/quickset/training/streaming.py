"""A Dataset from pieces of rows that are read when needed, so that the table is never held.

The pieces are read three times: for the schema and outcomes, for the bins' sample, and to be
binned. The model is that of the same rows in memory, however they are cut.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema import Schema
from quickset.data.schema.encoding import (
    Summary,
    encode,
    row_count,
    schema_from,
    summarise,
    take_rows,
)
from quickset.model.model import Model
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import DataError
from quickset.training.dataset import Dataset, assemble, check_same_columns
from quickset.training.outcomes import Observations, read_outcomes
from quickset.training.parameters import Task

Pieces = Callable[[], Iterable[Observations]]  # one worker's rows in order, afresh at each call


def prepare_pieces(
    training: Pieces,
    task: Task,
    options: Mapping[str, Any],
    validation: Pieces | None = None,
    checkpoint: Model | None = None,
    communicator: Communicator = ALONE,
) -> Dataset:
    """`prepare` for rows in pieces. Every worker calls it, with or without rows of its own."""
    survey = Survey(options["categorical_features"], checkpoint)
    parts = [read_outcomes(training(), task, survey.add, communicator)]
    if checkpoint is None:
        schema = communicator.decide(survey.summaries, lambda lists: schema_from(chain(*lists)))
    else:
        schema = checkpoint.schema
    sources = [(training, parts[0].kept, parts[0].n_input)]
    if validation is not None:
        held = read_outcomes(validation(), task, lambda X: None, communicator, "validation ")
        parts.append(held)
        sources.append((validation, held.kept, held.n_input))

    def chunks() -> Iterator[Matrix]:
        for source in sources:
            yield from _encoded(schema, *source)

    is_sparse = any(communicator.gather(survey.is_sparse))
    return assemble((schema, chunks, is_sparse), parts, options, checkpoint, communicator)


class Survey:
    """The pieces' summaries, in which each column's levels are counted once, not once a piece."""

    def __init__(self, categorical_features: Any, checkpoint: Model | None = None) -> None:
        self._declared, self._checkpoint = categorical_features, checkpoint
        self._counts: dict[int, Counter[str]] = {}
        self.summaries: list[Summary] = []
        self.is_sparse = False

    def add(self, X: Any) -> None:
        self.is_sparse |= hasattr(X, "tocsr")
        if not row_count(X):
            return
        if self._checkpoint is not None:
            check_same_columns(self._checkpoint.schema, X)
            return
        self.summaries.append(summarise(X, self._declared))
        for position, column in enumerate(self.summaries[-1].columns):
            if column is not None and column.counts:
                total = self._counts.setdefault(position, column.counts)
                if total is not column.counts:
                    total.update(column.counts)
                    column.counts = Counter()


def _encoded(
    schema: Schema, pieces: Pieces, kept: np.ndarray | None, n_input: int
) -> Iterator[Matrix]:
    start = 0
    for piece in pieces():
        X, first = piece.X, start
        start += row_count(X)
        if start > n_input:
            break
        if kept is not None:
            rows = kept[slice(*np.searchsorted(kept, [first, start]))] - first
            X = X if len(rows) == start - first else take_rows(X, rows)
        if row_count(X):
            yield encode(schema, X)
    if start != n_input:
        raise DataError(f"The data changed while it was being read: it had {n_input:,} rows.")
