"""Some of a table's text files, whose columns get their types from the evidence of all."""

from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa

from quickset.data.evidence import FEW_WORDS, Evidence, Fit
from quickset.data.table import Table
from quickset.data.text_file import TextFile
from quickset.data.text_table import TextTable
from quickset.distributed.files import Files, batch_rows

FILE_STRIDE = 2**40  # between files' first rows, since no worker knows the others' lengths


class TextRun(TextTable):
    def __init__(self, files: Files, own: range, scratch: Path, n_threads: int) -> None:
        opened: dict[int, TextFile] = {}
        known = files.schema.names if files.schema else []
        for index in dict.fromkeys([0, *own]):  # the first file names the columns
            draft = scratch / f"{index}.csv"
            opened[index] = TextFile(files.paths[index], files.options, known, draft)
            known = opened[0].layout.header or known
        super().__init__(list(opened.values()), files.options, files.schema, n_threads)
        self._own = {index: place for place, index in enumerate(opened) if index in own}
        self._starts = {index * FILE_STRIDE: path.name for index, path in enumerate(files.paths)}

    def survey(self) -> list[Evidence]:
        for index, self._place in self._own.items():  # noqa: B020
            for first_row, cells in self._batches(batch_rows(len(self.names))):
                self._survey(index * FILE_STRIDE + first_row, cells, range(len(cells)))
        return self._evidence

    def adopt(self, surveys: Sequence[list[Evidence]]) -> None:
        """Every worker's evidence, in the order of their files."""
        self._evidence = [reduce(_joined, column) for column in zip(*surveys, strict=True)]
        self._is_complete = True
        self._context = self._new_context()

    def typed_tables(self) -> Iterator[tuple[int, Table]]:
        """Each batch, with the number of its file."""
        for index, self._place in self._own.items():  # noqa: B020
            for _, cells in self._batches(batch_rows(len(self.names))):
                yield index, self._table(cells)

    def _pieces(self) -> Iterator[pa.RecordBatch]:
        for batch in self._files[self._place].batches():
            columns = batch.select(self._orders[self._place]).columns
            yield pa.RecordBatch.from_arrays(columns, self.names)


def _joined(first: Evidence, second: Evidence) -> Evidence:
    both = Evidence(
        present=first.present + second.present,
        first_texts=_examples(first.first_texts, second.first_texts),
        doubt=first.doubt or second.doubt,
        has_codes=first.has_codes or second.has_codes,
    )
    for spelling in first.fits | second.fits:
        a, b = first.fits.get(spelling, Fit()), second.fits.get(spelling, Fit())
        ends = min(a.low, b.low), max(a.high, b.high)
        both.fits[spelling] = Fit(a.hits + b.hits, *ends, a.has_fraction or b.has_fraction)
        misfits = (each.misfits.get(spelling, each.first_texts) for each in (first, second))
        both.misfits[spelling] = _examples(*misfits)
    return both


def _examples(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return dict(list((first | second | first).items())[: FEW_WORDS + 1])
