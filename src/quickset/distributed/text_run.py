"""Some of a table's text files, whose columns get their types from the evidence of all."""

from collections.abc import Iterator, Sequence
from functools import reduce

from quickset.data.files import rows_per_batch
from quickset.data.files.text_file import text_files
from quickset.data.files.text_table import TextTable
from quickset.data.frames.table import Table
from quickset.data.schema.evidence import Evidence
from quickset.distributed.files import Files

FILE_STRIDE = 2**40  # between files' first rows, since no worker knows the others' lengths


class TextRun:
    def __init__(self, files: Files, own: range, n_threads: int) -> None:
        indices = list(dict.fromkeys([0, *own]))  # the first file names the columns
        known = files.schema.names if files.schema else []
        opened = text_files([files.paths[index] for index in indices], files.options, known)
        self._text = TextTable(opened, files.options, files.schema, n_threads)
        self._places = {index: place for place, index in enumerate(indices) if index in own}
        self._starts = {index * FILE_STRIDE: path.name for index, path in enumerate(files.paths)}
        self._n_rows = rows_per_batch(len(self._text.names))

    def survey(self) -> list[Evidence]:
        for index, place in self._places.items():
            self._text.survey_file(place, self._n_rows, index * FILE_STRIDE)
        return self._text.evidence

    def adopt(self, surveys: Sequence[list[Evidence]]) -> None:
        """Every worker's evidence, in the order of their files."""
        evidence = [reduce(Evidence.joined, column) for column in zip(*surveys, strict=True)]
        self._text.adopt(evidence, self._starts)

    def typed_tables(self) -> Iterator[tuple[int, Table]]:
        """Each batch, with the number of its file."""
        for index, place in self._places.items():
            for table in self._text.file_tables(place, self._n_rows, index * FILE_STRIDE):
                yield index, table
