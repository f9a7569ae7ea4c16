"""A Dataset whose outcomes are in memory and whose features stay in their files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema import Schema
from quickset.data.schema.encoding import encode
from quickset.distributed.shelves import ShelvedTable, schema_of
from quickset.model.model import Model
from quickset.model.prediction import raw_scores
from quickset.training.dataset import Features, prepare


@dataclass(frozen=True, eq=False)
class ShelvedChunks:
    """`Dataset.chunks`. The second table, of validation rows, may be in memory."""

    schema: Schema
    tables: list[Any]

    def __call__(self) -> Iterator[Matrix]:
        for table in self.tables:
            batches = table.batches() if isinstance(table, ShelvedTable) else [table]
            yield from (encode(self.schema, batch) for batch in batches)


def _shelved(tables: list[Any], schema: Schema | None, categorical_features: Any) -> Features:
    schema = schema or schema_of(tables[0], categorical_features)
    return schema, ShelvedChunks(schema, tables), False


prepare_shelved = partial(prepare, features_of=_shelved)  # where `training.X` is a ShelvedTable


def raw_scores_of(model: Model, tables: Iterable[Any]) -> np.ndarray:
    """Without any offset."""
    offset = 0.0 if model.needs_offset else None
    scores = [raw_scores(model, table, offset=offset) for table in tables]
    return np.concatenate([np.zeros((0, model.n_outputs)), *scores])
