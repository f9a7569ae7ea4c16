"""A Dataset whose outcomes are in memory and whose features stay in their files."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickset.data.encoding import encode
from quickset.data.matrix import Matrix
from quickset.data.schema import Schema
from quickset.distributed.shelves import ShelvedTable, schema_of
from quickset.model.model import Model
from quickset.model.prediction import raw_scores
from quickset.training.dataset import Dataset, Observations, assemble, check_same_columns
from quickset.training.outcomes import read_outcomes
from quickset.training.parameters import Task


@dataclass(frozen=True, eq=False)
class ShelvedChunks:
    """`Dataset.chunks`. The second table, of validation rows, may be in memory."""

    schema: Schema
    tables: list[Any]

    def __call__(self) -> Iterator[Matrix]:
        for table in self.tables:
            batches = [table]
            if isinstance(table, ShelvedTable):
                batches = table.shelf.reader.tables(table.names, table.mask)  # type: ignore[assignment]
            yield from (encode(self.schema, batch) for batch in batches)


def prepare_shelved(
    training: Observations,
    task: Task,
    options: Mapping[str, Any],
    validation: Observations | None = None,
    checkpoint: Model | None = None,
) -> Dataset:
    """`prepare`, where `training.X` is a ShelvedTable."""
    tables: list[Any] = []
    parts = [read_outcomes([training], task, tables.append)]
    if validation is not None:
        parts.append(read_outcomes([validation], task, tables.append, which="validation "))
    if checkpoint is None:
        schema = schema_of(tables[0], options["categorical_features"])
    else:
        schema = checkpoint.schema
        check_same_columns(schema, tables[0].take(np.arange(1)).loaded())
    return assemble(schema, ShelvedChunks(schema, tables), parts, options, checkpoint, False)


def raw_scores_of(model: Model, tables: Iterable[Any]) -> np.ndarray:
    """Without any offset."""
    offset = 0.0 if model.needs_offset else None
    scores = [raw_scores(model, table, offset=offset) for table in tables]
    return np.concatenate([np.zeros((0, model.n_outputs)), *scores])
