"""Rows whose features stay in their files. Reports come from a sample that fits in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from quickset.data.rows.source import InMemory
from quickset.engine.backend import VALIDATE
from quickset.model.model import Model
from quickset.model.prediction import predictions, raw_scores, row_offsets
from quickset.reports.evaluation import Evaluation
from quickset.runtime.hashing import Purpose, uniform
from quickset.training.rows.dataset import Dataset
from quickset.workflow.rows.run_rows import RunRows

SAMPLE_CELLS = 2**25
SAMPLE_ROWS = 50_000, 2_000_000  # the least and the most, whatever the columns


class StreamedRows(RunRows):
    @classmethod
    def of(cls, rows: RunRows) -> "StreamedRows":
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
            raw = np.concatenate(self._sources[0].take(rows).visit(partial(_raw_scores, model)))
            if (offset := row_offsets(model, len(rows), self._offset(rows), None)) is not None:
                raw += offset.reshape(len(rows), -1)
            pooled[rows] = predictions(model, raw)
        return self.aligned(pooled)

    @property
    def _limit(self) -> int:
        return int(np.clip(SAMPLE_CELLS // len(self.data.schema), *SAMPLE_ROWS))

    @cached_property
    def _sample(self) -> tuple[RunRows, np.ndarray]:
        """The sample, and the places of its rows."""
        data = self.data
        drawn = [_drawn(data, self._span(part), self._limit) for part in range(len(self._sources))]
        places = [own + data.n_train * part for part, (own, _) in enumerate(drawn)]
        rows, factors = np.concatenate(places), np.concatenate([each for _, each in drawn])
        pairs = zip(self.tables or self._sources, drawn, strict=True)
        tables = tuple(InMemory(table.take(own).loaded()) for table, (own, _) in pairs)
        features = [table.select(data.schema.names) for table in tables] if self.tables else tables
        targets = data.targets.take(rows)
        if (factors != 1).any():
            weight = 1.0 if targets.weight is None else targets.weight
            targets = replace(targets, weight=factors * weight)
        sources = tuple(each.ready(data.schema) for each in features)
        sample = Dataset(
            data.schema, sources, targets, len(places[0]), self._places(0, drawn[0][0])
        )
        reported = tables if self.tables else ()
        held = self._places(1, drawn[1][0]) if drawn[1:] else None
        sampled = RunRows(sample, self.roles, len(rows), self.held_name, tables=reported)
        return replace(sampled, held_kept=held), rows


def _raw_scores(model: Model, tables: Iterable[Any]) -> np.ndarray:
    """Without any offset."""
    offset = 0.0 if model.needs_offset else None
    scores = [raw_scores(model, table, offset=offset) for table in tables]
    return np.concatenate([np.zeros((0, model.n_outputs)), *scores])


def _drawn(data: Dataset, span: slice, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """About `limit` rows, and how many each stands for. Rare classes are kept whole."""
    target = data.targets.target[span]
    strata = np.zeros(len(target), np.int8) if data.targets.classes is None else target
    if len(target) <= limit:
        return np.arange(len(target)), np.ones(len(target))
    counts = np.bincount(strata)
    rates = np.clip(limit / 2 / np.count_nonzero(counts) / np.maximum(counts, 1), 0, 1)
    rates += (1 - rates) * (limit - rates @ counts) / ((1 - rates) @ counts)
    chosen = []
    for start in range(0, len(target), limit):
        own = strata[start : start + limit]
        units = np.arange(start, start + len(own))
        if data.targets.query is not None:
            units = data.targets.query[span][units]
        draws = uniform(0, Purpose.BIN_SAMPLE, units)
        chosen.append(start + np.flatnonzero(draws < rates[own]))
    rows = np.concatenate(chosen)
    factors = counts / np.maximum(np.bincount(strata[rows], minlength=len(counts)), 1)
    return rows, factors[strata[rows]]
