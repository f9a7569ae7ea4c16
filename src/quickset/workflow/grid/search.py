"""Fitting and scoring a grid's candidates, several at a time."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quickset.distributed.errors import ClusterError
from quickset.model.model import Model
from quickset.objectives.metrics.registry import Metrics
from quickset.reports.evaluation import metrics_of
from quickset.runtime.errors import QuicksetError
from quickset.runtime.threads import map_threads
from quickset.training.loop import Progress
from quickset.training.parameters import AUTO, Settings
from quickset.training.results import CrossValidation
from quickset.training.session import CELLS_PER_THREAD, FitControl
from quickset.workflow.grid.journal import Journal
from quickset.workflow.grid.space import Space
from quickset.workflow.leaderboard import Candidate
from quickset.workflow.rows.run_rows import RunRows
from quickset.workflow.train.stages import relevant_settings
from quickset.workflow.watcher import Watcher

FITS_PER_THREAD = 4


class _Abandoned(Exception):
    """A fit was cut short, so its score would not be the candidate's."""


@dataclass(eq=False)
class Search:
    """After `run`, `done` holds the candidates by their index in the space."""

    rows: RunRows
    space: Space
    folds: Sequence[np.ndarray]
    checkpoint: Model | None
    watcher: Watcher
    sort_by: str
    journal: Journal | None = None
    deadline: float | None = None  # on time.monotonic()
    done: dict[int, Candidate] = field(default_factory=dict)
    leader: tuple[Candidate, CrossValidation] | None = None  # saves fitting its folds again
    first_error: Exception | None = None
    was_interrupted: bool = False
    _has_score: bool = False
    _recording: threading.Lock = field(default_factory=threading.Lock)

    def run(self, indexes: list[int], parallelism: Any) -> None:
        records = {} if self.journal is None else self.journal.records
        for index in filter(records.__contains__, indexes):
            recorded = Candidate(**records[index])
            self._keep(index, replace(recorded, params=self.space.combination(index)))
        fits = self.space.fits([index for index in indexes if index not in self.done])
        n_threads = self.rows.thread_count(self.space.fixed.get("n_jobs"))
        wanted = self._at_once(parallelism, n_threads, len(fits))
        at_once = max(1, min(wanted, n_threads, len(fits)))

        def attempt(group: list[int]) -> None:
            try:
                self._attempt(group, n_threads // at_once)
            except BaseException:
                self.was_interrupted = True  # so that the other threads stop at their next round
                raise

        try:
            map_threads(attempt, fits, at_once)
        except KeyboardInterrupt:
            self.was_interrupted = True
        with self._recording:
            self.journal, self.done = None, dict(self.done)

    def _at_once(self, parallelism: Any, n_threads: int, n_fits: int) -> int:
        """Small fits use threads poorly, but some stand idle at the end if the fits are few."""
        if parallelism != AUTO:
            return n_threads if parallelism is True else int(parallelism)
        if self.rows.remote is not None:
            return n_threads if self.rows.spreads_fits else 1
        if self.rows.data.total_rows * len(self.rows.data.schema) >= CELLS_PER_THREAD:
            return 1
        is_long = n_fits >= FITS_PER_THREAD * n_threads
        return n_threads if is_long else n_threads // max(1, len(self.folds))

    def _is_over(self) -> bool:
        self.was_interrupted |= self.watcher.should_stop()
        is_late = self.deadline is not None and time.monotonic() > self.deadline
        return self.was_interrupted or (is_late and self._has_score)

    def _attempt(self, group: list[int], n_jobs: int) -> None:
        if self._is_over():
            return
        candidates = [Candidate(self.space.combination(index)) for index in group]
        started = time.perf_counter()
        try:
            self._score(candidates, n_jobs)
        except _Abandoned:
            return
        except ClusterError:
            raise
        except Exception as error:  # a user's own loss can raise anything
            self.first_error = self.first_error or error
            kind = "" if isinstance(error, QuicksetError) else f"{type(error).__name__}: "
            candidates = [Candidate(each.params, error=f"{kind}{error}") for each in candidates]
        for index, candidate in zip(group, candidates, strict=True):
            candidate.seconds = round(time.perf_counter() - started, 3)
            with self._recording:
                self._keep(index, candidate)
                if self.journal is not None and candidate.error is None:
                    self.journal.add(index, candidate)

    def _keep(self, index: int, candidate: Candidate) -> None:
        self.done[index] = candidate
        self._has_score |= candidate.error is None
        self.watcher.scored(candidate)

    def _score(self, candidates: list[Candidate], n_jobs: int) -> None:
        given = self.space.fixed | candidates[0].params | {"n_jobs": n_jobs}
        sizes = [each.params.get("n_estimators", 0) for each in candidates]
        given |= {"n_estimators": max(sizes)} if len(candidates) > 1 else {}
        varied = {name: given[name] for name in candidates[0].params}
        fitted = self._fit(relevant_settings(given, self.rows.data.task), varied)
        before = 0 if self.checkpoint is None else self.checkpoint.forest.n_iterations
        for candidate, size in zip(candidates, sizes, strict=True):
            own = _head(fitted, before, size) if len(sizes) > 1 else fitted
            candidate.metrics, candidate.fold_metrics = self._metrics(own.models, n_jobs)
            candidate.n_rounds = round(np.mean([model.forest.n_iterations for model in own.models]))
            with self._recording:
                rank = candidate.rank(self.sort_by)
                if self.leader is None or rank < self.leader[0].rank(self.sort_by):
                    self.leader = candidate, own

    def _fit(self, settings: Settings, varied: dict[str, Any]) -> CrossValidation:
        def stop_if_over(progress: Progress) -> None:
            self.watcher.tried(varied, progress)
            if self._is_over():
                raise _Abandoned

        if self.folds:
            return self.rows.cross_validate(settings, self.folds, FitControl(None, [stop_if_over]))
        result = self.rows.fit(settings, FitControl(self.checkpoint, [stop_if_over]))
        return CrossValidation([result.model], {}, None)

    def _metrics(self, models: list[Model], n_jobs: int) -> tuple[Metrics, list[Metrics]]:
        if not self.folds:
            return metrics_of(models[0], self.rows.held_out(models[0], n_jobs)), []
        pooled, parts = self.rows.out_of_fold(models, self.folds, n_jobs)
        by_fold = [metrics_of(*pair) for pair in zip(models, parts, strict=True)]
        return by_fold[0] if len(models) == 1 else metrics_of(models[0], pooled), by_fold


def _head(fitted: CrossValidation, before: int, size: int) -> CrossValidation:
    """What a fit of `size` rounds would have given."""
    models = [
        replace(
            model.head(before + size),
            params=model.params | {"n_estimators": size},
            chosen=model.chosen | {"n_estimators": before + size},
        )
        for model in fitted.models
    ]
    return CrossValidation(models, {k: v[: size + 1] for k, v in fitted.history.items()}, size)
