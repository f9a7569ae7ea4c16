"""Fitting a Dataset that this process has prepared on a cluster's workers."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from quickset.data.frames.table import Table
from quickset.data.rows.file_rows import FileRows
from quickset.data.rows.source import RowSource
from quickset.distributed.cluster import Cluster
from quickset.distributed.errors import ClusterError
from quickset.distributed.files import ClusterReader, worker_reader
from quickset.distributed.fitting import DatasetMaker, fit_on_workers
from quickset.distributed.placement import Payloads, Placement, Threads
from quickset.distributed.tasks import WorkerContext
from quickset.engine.backend import TRAIN, UNDERSAMPLED, VALIDATE
from quickset.runtime.threads import map_threads
from quickset.training.evaluation.histories import RECORDED
from quickset.training.fitting import cross_validate
from quickset.training.loop import Progress, wishes_to_stop
from quickset.training.parameters import Settings
from quickset.training.results import CrossValidation, FitResult
from quickset.training.rows.dataset import Dataset
from quickset.training.session import FitControl


@dataclass(frozen=True, eq=False)
class _FileShare:
    """What a worker needs to make FileRows of its own files."""

    reader: int  # which of the job's readers
    header: Table
    mask: np.ndarray

    @property
    def n_rows(self) -> int:
        return int(np.count_nonzero(self.mask))


class ClusterTrainer:
    """Unless it `is_exact`, callbacks hear of rounds in batches, and stop a fit a little late.

    A job's placements are the one that chooses workers, the Dataset's, the readers', and its own.
    """

    is_parallel: bool  # whether several fits can run at once

    def __init__(self, cluster: Cluster, data: Dataset, is_exact: bool) -> None:
        self._cluster, self._data, self._is_exact = cluster, data, is_exact
        self._payloads = cluster.keeping(Payloads(self._pack))
        on_disk: list[Any] = [source for source in data.sources if not source.is_in_memory]
        self._readers: list[ClusterReader] = [*dict.fromkeys(each.reader for each in on_disk)]
        self._dataset_of = partial(_dataset, len(self._readers))

    def thread_count(self, n_jobs: int | None) -> int:
        """A count of threads limits each worker's."""
        return self._cluster.thread_count(n_jobs)

    def fit(self, settings: Settings, control: FitControl) -> FitResult:
        return fit_on_workers(self._run, self._dataset_of, settings, control)

    def cross_validate(
        self, settings: Settings, folds: Sequence[np.ndarray], control: FitControl
    ) -> CrossValidation:
        def pack(threads: Threads) -> list[Any]:
            return [[roles[rows] for roles in folds] for rows, _ in self._shares(threads)]

        job = partial(_cross_validate, self._dataset_of, settings, replace(control, callbacks=()))
        try:
            return self._run(job, Payloads(pack), callbacks=control.callbacks)[0]
        except ClusterError as error:
            raise ClusterError(error.reason) from None  # its checkpoint is only a fold's

    def _run(self, job: Any, *own: Placement, **options: Any) -> list[Any]:
        with self._chooser() as chooser:
            placements = [chooser, self._payloads, *(r.placement for r in self._readers), *own]
            return self._cluster.run(job, placements, is_exact=self._is_exact, **options)

    def _chooser(self) -> AbstractContextManager[Placement]:
        """For the length of one job."""
        raise NotImplementedError

    def _shares(self, threads: Threads) -> Iterator[tuple[np.ndarray, list[Any]]]:
        """For each worker: a mask of its rows among the Dataset's, and their features."""
        by_source = [self._divided(source, threads) for source in self._data.sources]
        sizes = np.array([[each.n_rows if each else 0 for each in own] for own in by_source])
        for rank, shares in enumerate(zip(*by_source, strict=True)):
            is_own = np.tile(np.arange(len(threads)) == rank, len(sizes))
            yield np.repeat(is_own, sizes.ravel()), [each for each in shares if each]

    def _divided(self, source: Any, threads: Threads) -> list[Any]:
        """Rows in memory all go to the last worker."""
        if source.is_in_memory:
            return [*[None] * (len(threads) - 1), source]
        number, masks = (
            self._readers.index(source.reader),
            source.reader.masks(source.mask, threads),
        )
        return [_FileShare(number, source.header, mask) for mask in masks]

    def _pack(self, threads: Threads) -> list[Any]:
        return [(_fields_in(self._data, rows), own) for rows, own in self._shares(threads)]


class SharedRows(ClusterTrainer):
    """Every fit runs on all the workers, each of which reads its own run of the files."""

    is_parallel = False

    def __init__(self, cluster: Cluster, data: Dataset, is_exact: bool) -> None:
        super().__init__(cluster, data, is_exact)
        self._turn = threading.Lock()

    @contextmanager
    def _chooser(self) -> Iterator[Placement]:
        with self._turn:  # two fits could bin in different orders, and wait for each other
            yield self._readers[0].placement


class CopiedRows(ClusterTrainer):
    """Each fit runs on one worker, which gets all the rows. Fits and folds go side by side."""

    is_parallel = True

    def __init__(self, cluster: Cluster, data: Dataset, is_exact: bool) -> None:
        super().__init__(cluster, data, is_exact)
        self._loads: Counter[str] = Counter()
        self._choosing = threading.Lock()

    def cross_validate(
        self, settings: Settings, folds: Sequence[np.ndarray], control: FitControl
    ) -> CrossValidation:
        """Callbacks hear of the first fold's rounds, and stop all folds."""
        n_lanes = min(len(folds), self.thread_count(settings.n_jobs))
        one_fit = super().cross_validate
        if n_lanes == 1 or self._is_exact or not _are_independent(settings):
            return one_fit(settings, folds, control)
        stopped = threading.Event()

        def fit(number: int) -> CrossValidation:
            def after_round(progress: Progress) -> bool:
                if not number and wishes_to_stop(control.callbacks, progress):
                    stopped.set()
                return stopped.is_set()

            try:
                return one_fit(
                    settings, folds[number : number + 1], replace(control, callbacks=[after_round])
                )
            except BaseException:
                stopped.set()
                raise

        return self._pooled(map_threads(fit, range(len(folds)), n_lanes), folds)

    def _pooled(self, parts: list[CrossValidation], folds: Sequence[np.ndarray]) -> CrossValidation:
        models = [part.models[0] for part in parts]
        if any(part.was_stopped for part in parts) or not parts[0].history:
            return CrossValidation(models, {}, None, any(part.was_stopped for part in parts))
        weight = self._data.targets.weight
        weight = np.ones(len(self._data)) if weight is None else weight
        history = {}
        for name in parts[0].history:
            counted = (TRAIN, UNDERSAMPLED) if name.startswith("training") else (VALIDATE,)
            sizes = [weight[np.isin(roles, counted)].sum() for roles in folds]
            history[name] = np.average([part.history[name] for part in parts], 0, sizes)
        return CrossValidation(models, history, parts[0].n_rounds)

    @contextmanager
    def _chooser(self) -> Iterator[Placement]:
        chooser = _LeastBusy(self._loads, self._choosing)
        try:
            yield chooser
        finally:
            chooser.forget()


def _are_independent(settings: Settings) -> bool:
    """Folds of a given size stop together, on their pooled score or a shared clock."""
    is_plain = not settings.patience and all(m in tuple(RECORDED) for m in settings.metrics)
    return settings.time_limit is None and (settings.is_automatic or is_plain)


class _LeastBusy(Placement):
    def __init__(self, loads: Counter[str], lock: threading.Lock) -> None:
        self._loads, self._lock = loads, lock
        self._chosen: list[str] = []

    def choose(self, client: Any, threads: Threads) -> dict[str, int]:
        with self._lock:
            address = min(threads, key=lambda each: self._loads[each] / threads[each])
            self._loads[address] += 1
            self._chosen.append(address)
        return {address: threads[address]}

    def place(self, client: Any, threads: Threads) -> tuple[list[Any], list[Any]]:
        return [id], []

    def forget(self) -> None:
        with self._lock:
            self._loads.subtract(self._chosen)
            self._chosen.clear()


def _fields_in(data: Dataset, rows: np.ndarray) -> dict[str, Any]:
    """Of a worker's Dataset, which has a run of the training rows and one of the others."""
    training, validation = rows[: data.n_train], rows[data.n_train :]
    first = [int(mask.argmax()) if len(mask) else 0 for mask in (training, validation)]
    names = {each.name for each in fields(data) if each.name[0] != "_"}
    return {name: getattr(data, name) for name in names} | {
        "sources": (),
        "targets": data.targets.take(rows),
        "n_train": int(np.count_nonzero(training)),
        "kept": None if data.kept is None else data.kept[training],
        "first_input": (first[0] if data.kept is None else 0, first[1]),
    }


def _dataset(n_readers: int, context: WorkerContext) -> Dataset:
    """On a worker. Its bins last from one job to the next."""
    _, payload, *others = context.shares
    sent, shares = payload.contents
    lasting = payload.made(context.communicator, lambda: Dataset(**sent))
    readers = [worker_reader(each, context) for each in others[:n_readers]]
    sources = tuple(
        each
        if isinstance(each, RowSource)
        else FileRows(readers[each.reader], each.header, each.mask)
        for each in shares
    )
    return replace(lasting, sources=sources, communicator=context.communicator)


def _cross_validate(
    dataset_of: DatasetMaker, settings: Settings, control: FitControl, context: WorkerContext
) -> CrossValidation | None:
    folds, control = context.shares[-1].contents, replace(control, callbacks=context.callbacks)
    result = cross_validate(dataset_of(context), context.with_threads(settings), folds, control)
    return None if context.communicator.rank else result
