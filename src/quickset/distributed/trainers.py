"""Fitting a Dataset that this process has prepared on a cluster's workers."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema.encoding import encode
from quickset.distributed.cluster import Cluster
from quickset.distributed.errors import ClusterError
from quickset.distributed.fitting import fit_or_resume, resumes
from quickset.distributed.shelved_data import ShelvedChunks
from quickset.distributed.shelves import ShelvedTable, mask_in, reader_of
from quickset.distributed.sources import Parcels, Source, Threads
from quickset.distributed.tasks import Shift
from quickset.engine.state import TRAIN, UNDERSAMPLED, VALIDATE
from quickset.model.model import Model
from quickset.runtime.threads import map_threads
from quickset.training.dataset import Dataset
from quickset.training.fitting import CrossValidation, cross_validate
from quickset.training.loop import Callback, Progress, wishes_to_stop
from quickset.training.parameters import AUTO, storable

Spans = tuple[slice, slice]  # one worker's training and validation rows, among the Dataset's


class ClusterTrainer:
    """Unless it `is_exact`, callbacks hear of rounds in batches, and stop a fit a little late."""

    is_parallel: bool  # whether several fits can run at once

    def __init__(self, cluster: Cluster, data: Dataset, is_exact: bool) -> None:
        self._cluster, self._data, self._is_exact = cluster, data, is_exact
        self._parcels = cluster.keeping(Parcels(self._pack))

    def thread_count(self, n_jobs: int | None) -> int:
        """A count of threads limits each worker's."""
        return self._cluster.thread_count(n_jobs)

    def fit(
        self, params: Mapping[str, Any], checkpoint: Model | None, callbacks: Sequence[Callback]
    ) -> Model:
        job = partial(_fit, params, checkpoint)
        model = self._run(job, [], callbacks, resumes=resumes(params))
        return replace(model, params=storable(params))

    def cross_validate(
        self, params: Mapping[str, Any], folds: Sequence[np.ndarray], callbacks: Sequence[Callback]
    ) -> CrossValidation:
        def pack(threads: Threads) -> list[Any]:
            return [[_rows(roles, own) for roles in folds] for own in self._spans(threads)]

        try:
            return self._run(partial(_cross_validate, params), [Parcels(pack)], callbacks)
        except ClusterError as error:
            raise ClusterError(error.reason) from None  # its checkpoint is only a fold's

    def _run(self, job: Any, more: list[Source], callbacks: Any, **options: Any) -> Any:
        with self._sources() as (chooser, *shelves):
            sources = [chooser, self._parcels, *shelves, *more]
            options |= {"callbacks": callbacks, "is_exact": self._is_exact}
            return self._cluster.run(job, sources, **options)[0]

    def _pack(self, threads: Threads) -> list[Any]:
        pairs = zip(self._spans(threads), self._features(threads), strict=True)
        return [(_fields_in(self._data, own), features) for own, features in pairs]

    def _sources(self) -> Any:
        """A context that gives the source that chooses workers, and then the shelves'."""
        raise NotImplementedError

    def _spans(self, threads: Threads) -> list[Spans]:
        raise NotImplementedError

    def _features(self, threads: Threads) -> list[list[Any]]:
        """For each worker and part: encoded rows, or a shelf's number, columns and mask."""
        raise NotImplementedError


class SharedRows(ClusterTrainer):
    """Every fit runs on all the workers, each of which reads its own run of the files."""

    is_parallel = False

    def __init__(self, cluster: Cluster, data: Dataset, is_exact: bool) -> None:
        super().__init__(cluster, data, is_exact)
        assert isinstance(data.chunks, ShelvedChunks)
        self._tables = data.chunks.tables
        self._shelves = [*{t.shelf: 0 for t in self._tables if isinstance(t, ShelvedTable)}]
        self._turn = threading.Lock()

    @contextmanager
    def _sources(self) -> Iterator[list[Source]]:
        with self._turn:  # two fits could bin in different orders, and wait for each other
            yield [self._shelves[0].source, *(shelf.source for shelf in self._shelves)]

    def _spans(self, threads: Threads) -> list[Spans]:
        sizes = np.zeros((2, len(threads)), np.int64)
        for rank, parts in enumerate(self._features(threads)):
            for index, part in enumerate(parts):
                sizes[index, rank] = len(part) if isinstance(part, Matrix) else part[2].sum()
        ends = sizes.cumsum().reshape(sizes.shape)
        return [tuple(map(slice, a, b)) for a, b in zip((ends - sizes).T, ends.T, strict=True)]  # type: ignore[misc]

    def _features(self, threads: Threads) -> list[list[Any]]:
        result: list[list[Any]] = [[] for _ in threads]
        for table in self._tables:
            if not isinstance(table, ShelvedTable):
                result[-1].append(encode(self._data.schema, table))
                continue
            for own, span in zip(result, table.shelf.spans(threads), strict=True):
                own.append(
                    (self._shelves.index(table.shelf), table.names, mask_in(table.mask, span))
                )
        return result


class CopiedRows(ClusterTrainer):
    """Each fit runs on one worker, which gets all the rows. Fits and folds go side by side."""

    is_parallel = True

    def __init__(self, cluster: Cluster, data: Dataset, is_exact: bool) -> None:
        super().__init__(cluster, data, is_exact)
        self._loads: Counter[str] = Counter()
        self._choosing = threading.Lock()

    def cross_validate(
        self, params: Mapping[str, Any], folds: Sequence[np.ndarray], callbacks: Sequence[Callback]
    ) -> CrossValidation:
        """Callbacks hear of the first fold's rounds, and stop all folds."""
        n_lanes = min(len(folds), self.thread_count(params["n_jobs"]))
        one_fit = super().cross_validate
        if n_lanes == 1 or self._is_exact or not _are_independent(params):
            return one_fit(params, folds, callbacks)
        stopped = threading.Event()

        def fit(number: int) -> CrossValidation:
            def after_round(progress: Progress) -> bool:
                if not number and wishes_to_stop(callbacks, progress):
                    stopped.set()
                return stopped.is_set()

            try:
                return one_fit(params, folds[number : number + 1], [after_round])
            except BaseException:
                stopped.set()
                raise

        return self._pooled(map_threads(fit, range(len(folds)), n_lanes), folds)

    def _pooled(self, parts: list[CrossValidation], folds: Sequence[np.ndarray]) -> CrossValidation:
        models = [part.models[0] for part in parts]
        if any(part.was_stopped for part in parts) or not parts[0].history:
            return CrossValidation(models, {}, None, any(part.was_stopped for part in parts))
        weight = np.ones(len(self._data)) if self._data.weight is None else self._data.weight
        history = {}
        for name in parts[0].history:
            counted = (TRAIN, UNDERSAMPLED) if name.startswith("training") else (VALIDATE,)
            sizes = [weight[np.isin(roles, counted)].sum() for roles in folds]
            history[name] = np.average([part.history[name] for part in parts], 0, sizes)
        return CrossValidation(models, history, parts[0].n_rounds)

    @contextmanager
    def _sources(self) -> Iterator[list[Source]]:
        chooser = _LeastBusy(self._loads, self._choosing)
        try:
            yield [chooser]
        finally:
            chooser.forget()

    def _spans(self, threads: Threads) -> list[Spans]:
        return [(slice(0, self._data.n_train), slice(self._data.n_train, len(self._data)))]

    def _features(self, threads: Threads) -> list[list[Any]]:
        return [list(self._data.chunks())]


def _are_independent(params: Mapping[str, Any]) -> bool:
    """Folds of a given size stop together, on their pooled score or a shared clock."""
    stops = isinstance(params["early_stopping_rounds"], int)
    is_plain = not stops and params["eval_metric"] in ("loss", "mse")
    return params["time_limit"] is None and (params["n_estimators"] == AUTO or is_plain)


class _LeastBusy(Source):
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


def _rows(values: np.ndarray, own: Spans) -> np.ndarray:
    return np.concatenate([values[..., span] for span in own], axis=-1)


def _fields_in(data: Dataset, own: Spans) -> dict[str, Any]:
    training, validation = own
    names = {each.name for each in fields(data) if each.name[0] != "_"} - {"chunks", "communicator"}
    found = {name: getattr(data, name) for name in names}
    for name in ("target", "weight", "offset", "exposure"):
        found[name] = None if found[name] is None else _rows(found[name], own)
    for name in ("groups", "times", "kept"):
        found[name] = None if found[name] is None else found[name][training]
    first_input = int(training.start) * (data.kept is None), int(validation.start) - data.n_train
    return found | {"n_train": int(training.stop - training.start), "first_input": first_input}


def _dataset(shift: Shift) -> Dataset:
    """On a worker. Its bins last from one job to the next."""
    communicator, (_, parcel, *shelves) = shift.communicator, shift.rows
    kept = parcel.made(communicator, lambda sent: Dataset(**sent[0], chunks=list))
    parts = parcel.contents[1]
    n_shelves = len({part[0] for part in parts if not isinstance(part, Matrix)})
    readers = [reader_of(each, communicator) for each in shelves[:n_shelves]]

    def chunks() -> Iterator[Matrix]:
        for part in parts:
            batches = [part] if isinstance(part, Matrix) else readers[part[0]].tables(*part[1:])
            yield from (encode(kept.schema, batch) for batch in batches)

    return replace(kept, chunks=chunks, communicator=communicator)


def _fit(params: Mapping[str, Any], checkpoint: Model | None, shift: Shift) -> Model | None:
    return fit_or_resume(_dataset(shift), params, checkpoint, shift)


def _cross_validate(params: Mapping[str, Any], shift: Shift) -> CrossValidation | None:
    folds, options = shift.rows[-1].contents, shift.with_threads(params)
    result = cross_validate(_dataset(shift), options, folds, None, shift.callbacks)
    return None if shift.communicator.rank else result
