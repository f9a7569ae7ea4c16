"""A table's files, of which each of a cluster's workers reads a run."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from quickset.data.frames.table import Table
from quickset.data.rows.file_reader import FileReader, FileSet, Reader
from quickset.data.rows.source import Visit
from quickset.distributed.cluster import Cluster
from quickset.distributed.placement import Payloads, Threads, WorkerPayload, runs

if TYPE_CHECKING:
    from quickset.distributed.tasks import WorkerContext


class ClusterReader(Reader):
    """`n_parts` is how many workers may share the files."""

    def __init__(self, files: FileSet, cluster: Cluster, n_parts: int) -> None:
        self.files, self._cluster = files, cluster
        self.placement = cluster.keeping(Payloads(partial(_runs_of, files), n_parts))
        headers, sizes = zip(*cluster.run(_describe, [self.placement]), strict=True)
        self.header, self.sizes = headers[0], list(chain(*sizes))

    def tables(self, names: Sequence[str], mask: np.ndarray | None) -> Iterator[Table]:
        """This brings all those rows to the client."""
        return chain(*self.visit(list, names, mask))

    def visit(self, function: Visit, names: Sequence[str], mask: np.ndarray | None) -> list[Any]:
        masks = Payloads(partial(self.masks, mask))
        return self._cluster.run(partial(_visit, function, names), [self.placement, masks])

    def masks(self, mask: np.ndarray | None, threads: Threads) -> list[np.ndarray]:
        """Each worker's part of a mask of the rows, where None stands for all."""
        starts = np.cumsum([0, *self.sizes])
        whole = np.ones(starts[-1], bool) if mask is None else mask
        return [
            whole[starts[own.start] : starts[own.stop]] for own in runs(self.files.cells, threads)
        ]


def _runs_of(files: FileSet, threads: Threads) -> list[tuple[FileSet, slice]]:
    return [(files, run) for run in runs(files.cells, threads)]


def worker_reader(payload: WorkerPayload, context: "WorkerContext") -> FileReader:
    """On a worker, from its share of a ClusterReader's placement."""
    communicator, (files, run) = context.communicator, payload.contents
    make = partial(FileReader, files, communicator.n_threads, run, communicator)
    return payload.made(communicator, make)


def _describe(context: "WorkerContext") -> tuple[Table, list[int]]:
    reader = worker_reader(context.shares[0], context)
    return reader.header, reader.sizes


def _visit(function: Visit, names: Sequence[str], context: "WorkerContext") -> Any:
    payload, mask = context.shares
    return function(worker_reader(payload, context).tables(names, mask.contents))
