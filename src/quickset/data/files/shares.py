"""A worker's share of a table's files, typed as if one process had read them all."""

from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path

from quickset.data.files.paths import is_parquet
from quickset.data.files.reading import rows_per_batch
from quickset.data.files.text_file import text_files
from quickset.data.files.text_table import TextTable
from quickset.data.files.typed_table import corrected
from quickset.data.frames.table import Table
from quickset.data.read_options import ReadOptions
from quickset.data.schema import Schema
from quickset.data.schema.evidence import Evidence
from quickset.runtime.communicator import Communicator

FILE_STRIDE = 2**40  # between files' first rows, since no worker knows the others' lengths


def open_files(
    paths: list[Path],
    root: Path | None,
    options: ReadOptions,
    schema: Schema | None,
    own: range,
    communicator: Communicator,
    n_threads: int,
) -> Callable[[int], Iterator[Table]]:
    """What reads the batches of one of the `own` files, at least one. Every worker calls this."""
    if all(map(is_parquet, paths)):
        from quickset.data.files.parquet import ParquetFiles

        with communicator.together():
            files = ParquetFiles(paths, root)
        return lambda index: (corrected(x, options) for x in files.tables([index], rows_per_batch))
    places = {index: place for place, index in enumerate(dict.fromkeys([0, *own]))}
    with communicator.together():  # the first file names the columns
        opened = text_files([paths[i] for i in places], options, schema)
        text = TextTable(opened, options, schema, n_threads)
        n_rows = rows_per_batch(len(text.names))
        for index in own:
            text.survey_file(places[index], n_rows, index * FILE_STRIDE)
    by_column = zip(*communicator.gather(text.evidence), strict=True)
    starts = {index * FILE_STRIDE: path.name for index, path in enumerate(paths)}
    text.adopt([reduce(Evidence.joined, column) for column in by_column], starts)
    return lambda index: text.file_tables(places[index], n_rows, index * FILE_STRIDE)
