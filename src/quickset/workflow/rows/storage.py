"""Where a run's rows are held, in memory or in their files, and where its fits run."""

from dataclasses import replace

from quickset.data.files import read_table
from quickset.data.rows.file_reader import FileReader, FileSet
from quickset.data.rows.file_rows import FileRows, TableRows
from quickset.data.rows.source import InMemory
from quickset.data.rows.target_checks import check_row_limit
from quickset.data.schema import Schema
from quickset.distributed import is_lazy
from quickset.distributed.cluster import Cluster
from quickset.distributed.files import ClusterReader
from quickset.runtime.errors import DataError
from quickset.runtime.threads import thread_count
from quickset.training.parameters import PARAMETERS
from quickset.workflow.references import Source
from quickset.workflow.request import Request
from quickset.workflow.rows.run_rows import RunRows
from quickset.workflow.rows.streamed_rows import StreamedRows

# Files of more cells than these are streamed into bins: by this process, and by a cluster.
CELLS_IN_MEMORY = 2**26
CELLS_TO_COPY = 2**23


class Place:
    """`is_exact` is for a user's callbacks, which must stop a cluster's fit at their very round."""

    def __init__(self, request: Request, is_exact: bool = False) -> None:
        scheduler = request.options.scheduler
        self.cluster = None if scheduler is None else Cluster(scheduler)
        self._request, self._is_exact = request, is_exact
        self._n_streamed = 0  # training files, if they are streamed

    def __enter__(self) -> "Place":
        return self

    def __exit__(self, *_: object) -> None:
        if self.cluster is not None:
            self.cluster.release()

    def table(self, source: Source, schema: Schema | None, is_training: bool) -> TableRows:
        """Validation files are held as the training files are."""
        if is_lazy(source.data):
            raise DataError(
                "train and grid read files, not Dask collections. Give the files and a scheduler, "
                "or give the collection to an estimator's fit."
            )
        n_jobs = PARAMETERS["n_jobs"].check(self._request.params.get("n_jobs"))
        if source.is_on_disk:
            files = FileSet.of(source.data, source.options, schema)
            check_row_limit(sum(n_rows for n_rows, _ in files.shapes))
            if is_training and self._streams(files):
                self._n_streamed = len(files.paths)
            if self._n_streamed:
                reader = (
                    FileReader(files, thread_count(n_jobs))
                    if self.cluster is None
                    else ClusterReader(files, self.cluster, self._n_streamed)
                )
                return FileRows(reader, reader.header)
        return InMemory(read_table(source.data, source.options, schema, n_jobs=n_jobs))

    def _streams(self, files: FileSet) -> bool:
        if self._request.options.keep_splits:
            return False
        most = CELLS_IN_MEMORY if self.cluster is None else CELLS_TO_COPY
        return self._request.params.get("low_memory") is True or sum(files.cells) > most

    def placed(self, rows: RunRows) -> RunRows:
        if self._n_streamed:
            rows = StreamedRows.of(rows)
        if self.cluster is None:
            return rows
        from quickset.distributed.trainers import CopiedRows, SharedRows

        kind = SharedRows if self._n_streamed else CopiedRows
        return replace(rows, remote=kind(self.cluster, rows.data, self._is_exact))
