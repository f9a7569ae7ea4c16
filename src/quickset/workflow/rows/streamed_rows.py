"""Rows whose features stay in their files. Reports come from a sample that fits in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from quickset.data.frames.table import Table
from quickset.data.schema.encoding import encode
from quickset.distributed.shelved_data import ShelvedChunks, raw_scores_of
from quickset.distributed.shelves import ShelvedTable
from quickset.engine.state import VALIDATE
from quickset.model.model import Model
from quickset.model.prediction import predictions
from quickset.reports.evaluation import Evaluation
from quickset.runtime.hashing import Purpose, uniform
from quickset.training.dataset import Dataset
from quickset.workflow.rows.run_rows import Rows

PER_ROW = ("target", "weight", "offset", "exposure")
SAMPLE_CELLS = 2**25
SAMPLE_ROWS = 50_000, 2_000_000  # the least and the most, whatever the columns


class ShelvedRows(Rows):
    @classmethod
    def of(cls, rows: Rows) -> "ShelvedRows":
        result = cls(**{each.name: getattr(rows, each.name) for each in fields(rows)})
        sizes = {"training": rows.data.n_train, rows.held_name: len(rows.data) - rows.data.n_train}
        if names := [str(name) for name, size in sizes.items() if size > result._limit]:
            result.notes.append(
                f"The {' and '.join(names)} rows are too many to hold, so their metrics are "
                f"estimated from about {result._limit:,} of them, weighted to stand for all. The "
                "model and its error by round come from every row."
            )
        return result

    def training(self, model: Model, n_jobs: int | None) -> Evaluation:
        return self._sample[0].training(model, n_jobs)

    def held_out(self, model: Model, n_jobs: int | None) -> Evaluation:
        return self._sample[0].held_out(model, n_jobs)

    def out_of_fold(
        self, models: Sequence[Model], folds: Sequence[np.ndarray], n_jobs: int | None
    ) -> tuple[Evaluation, list[Evaluation]]:
        sample, rows = self._sample
        return sample.out_of_fold(models, [fold[rows] for fold in folds], n_jobs)

    def scored_by_trials(self, model: Model, rows: np.ndarray, raw: np.ndarray) -> Evaluation:
        sample, sampled = self._sample
        _, in_sample, in_rows = np.intersect1d(sampled, rows, True, return_indices=True)
        return sample.scored_by_trials(model, in_sample, raw[in_rows])

    def every_prediction(
        self, pooled: np.ndarray, models: Sequence[Model], folds: Sequence[np.ndarray]
    ) -> np.ndarray:
        data = self.data
        if len(pooled) == data.n_train:
            return self.aligned(pooled)
        pooled = np.full((data.n_train, *pooled.shape[1:]), np.nan)
        for model, fold in zip(models, folds, strict=True):
            rows = np.flatnonzero(fold == VALIDATE)
            raw = np.concatenate(self._tables[0].take(rows).visit(partial(raw_scores_of, model)))
            offset = 0.0 if data.offset is None else data.offset[0, rows, None]
            pooled[rows] = predictions(model, raw + offset)
        return self.aligned(pooled)

    def _add_features(self, digest: "hashlib._Hash") -> None:
        """Files count as unchanged while their sizes and times are."""
        for table in self._tables:
            if isinstance(table, ShelvedTable):
                files = table.shelf.files
                stamps = [(str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in files.paths]
                digest.update(ascii((stamps, files.options)).encode())
                digest.update(b"" if table.mask is None else table.mask.data)
            else:
                digest.update(encode(self.data.schema, table).dense().data)

    @property
    def _tables(self) -> list[Any]:
        assert isinstance(self.data.chunks, ShelvedChunks)
        return self.data.chunks.tables

    @property
    def _limit(self) -> int:
        return int(np.clip(SAMPLE_CELLS // len(self.data.schema), *SAMPLE_ROWS))

    @cached_property
    def _sample(self) -> tuple[Rows, np.ndarray]:
        """The sample, and the places of its rows."""
        data = self.data
        drawn = [_drawn(data, self._span(part), self._limit) for part in range(len(self._tables))]
        places = [own + data.n_train * part for part, (own, _) in enumerate(drawn)]
        rows, factors = np.concatenate(places), np.concatenate([each for _, each in drawn])
        pairs = zip(self.tables or self._tables, drawn, strict=True)
        tables = tuple(_loaded(table.take(own)) for table, (own, _) in pairs)
        chunks = [encode(data.schema, table.select(data.schema.names)) for table in tables]
        found = {name: getattr(data, name) for name in PER_ROW}
        found = {name: None if v is None else v[..., rows] for name, v in found.items()}
        if (factors != 1).any():
            found["weight"] = factors * (1.0 if data.weight is None else found["weight"])
        sample = Dataset(data.schema, data.classes, lambda: chunks, len(places[0]), **found)
        reported = tables if self.tables else ()
        return Rows(sample, self.roles, len(rows), self.held_name, tables=reported), rows


def _loaded(table: Table) -> Table:
    return table.loaded() if isinstance(table, ShelvedTable) else table


def _drawn(data: Dataset, span: slice, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """About `limit` rows, and how many each stands for. Rare classes are kept whole."""
    target = data.target[span]
    strata = np.zeros(len(target), np.int8) if data.classes is None else target
    if len(target) <= limit:
        return np.arange(len(target)), np.ones(len(target))
    counts = np.bincount(strata)
    rates = np.clip(limit / 2 / np.count_nonzero(counts) / np.maximum(counts, 1), 0, 1)
    rates += (1 - rates) * (limit - rates @ counts) / ((1 - rates) @ counts)
    chosen = []
    for start in range(0, len(target), limit):
        own = strata[start : start + limit]
        draws = uniform(0, Purpose.BIN_SAMPLE, np.arange(start, start + len(own)))
        chosen.append(start + np.flatnonzero(draws < rates[own]))
    rows = np.concatenate(chosen)
    factors = counts / np.maximum(np.bincount(strata[rows], minlength=len(counts)), 1)
    return rows, factors[strata[rows]]
