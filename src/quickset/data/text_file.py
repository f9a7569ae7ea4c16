"""The cells of a CSV file or a spreadsheet, as batches of Arrow strings."""

import csv
import io
import json
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from quickset.data.arrow import from_numpy, to_numpy
from quickset.data.dialect import Dialect, Layout, find_layout, first_lines
from quickset.data.names import positional_names
from quickset.data.paths import COMPRESSIONS, SPREADSHEETS
from quickset.data.read_options import ReadOptions
from quickset.runtime.errors import DataError, listing, suggestion

BLOCK_BYTES = 1 << 21
MAX_LINE_CHARACTERS = 1 << 26
TOTALS = ("total", "totals", "grand total", "sum")


class TextFile:
    """Arrow parses the file. What it cannot is first rewritten as plain CSV into `scratch`."""

    def __init__(self, path: Path, options: ReadOptions, known: list[str], scratch: Path) -> None:
        self.path = self._source = path
        self._encoding = options.encoding
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        with self._explaining():
            if path.suffix.lower() in SPREADSHEETS:
                self._rewrite(_sheet_rows(path, options.sheet), scratch.with_suffix(".sheet"))
                options = replace(options, separator=",")
            if self._encoding is None:
                with self._bytes() as stream:
                    self._encoding = json.detect_encoding(stream.read(4))  # byte-order marks
            lines = first_lines(self._lines(), options.skip_rows or 0)
            self.layout = self._parsed = find_layout(lines, options, known, scratch)
            if self.layout.is_padded or self._encoding not in ("utf-8", "utf-8-sig"):
                self._rewrite_data(scratch.with_suffix(".plain"))
        defaults = positional_names(self.layout.width)
        header = self.layout.header or [""] * self.layout.width
        taken = set(header)
        self.names = [
            name or (default + "_" if default in taken else default)
            for name, default in zip(header, defaults, strict=True)
        ]

    def _bytes(self) -> Any:
        return pa.input_stream(
            pa.OSFile(str(self._source)), COMPRESSIONS.get(self._source.suffix.lower())
        )

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(io.BufferedReader(self._bytes()), self._encoding) as text:
            while line := text.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise DataError(f"a line is over the limit of {len(line):,} characters.")
                yield line

    def _rewrite(self, rows: Iterable[Sequence[Any]], target: Path) -> None:
        with target.open("w", encoding="utf-8", newline="") as text:
            csv.writer(text).writerows(rows)
        self._source, self._encoding = target, "utf-8"

    def _rewrite_data(self, target: Path) -> None:
        layout = self.layout
        self._rewrite(self._checked_rows(layout), target)
        self._parsed = replace(layout, dialect=Dialect(), skip=0)

    def _checked_rows(self, layout: Layout) -> Iterator[list[str]]:
        reader = layout.dialect.split(islice(self._lines(), layout.skip, None))
        for row in reader:
            if len(row) == layout.width:
                yield row
            elif any(map(str.strip, row)):
                raise DataError(
                    f"line {layout.skip + reader.line_num:,} has {len(row):,} fields where the "
                    f"table has {layout.width:,}: "
                    f"{reprlib.repr(layout.dialect.separator.join(row))}. Correct or delete it, "
                    "or set separator or skip_rows if the table was misread."
                )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            try:
                yield
            except pa.ArrowInvalid:
                for _ in self._checked_rows(self._parsed):  # Arrow does not say which line
                    pass
                raise
        except UnicodeError:
            raise DataError(
                f"Cannot read {self.path}: it is not {self._encoding} text. Set encoding (cp1252 "
                "is usual on Windows), or save it as UTF-8 CSV, xlsx or Parquet."
            ) from None
        except (DataError, pa.ArrowException, csv.Error, OSError) as error:
            raise DataError(f"Cannot read {self.path}: {error}") from None

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Empty cells are null, and rows with nothing in them are left out."""
        last = None
        with self._explaining():
            for batch in self._parse():
                batch = _without_empty_rows(batch)
                if batch.num_rows:
                    if last is not None:
                        yield last
                    last = batch
            if last is not None:
                _check_last_row(last)
                yield last

    def _parse(self) -> Iterator[pa.RecordBatch]:
        layout, dialect = self._parsed, self._parsed.dialect
        if not any(map(str.strip, islice(self._lines(), layout.skip, None))):
            return
        names = positional_names(layout.width)
        blanks = f"{dialect.separator}{dialect.quote} \t\xa0\x1a"
        block_size = max(BLOCK_BYTES, min(layout.width << 12, MAX_LINE_CHARACTERS))
        with self._bytes() as stream:
            yield from arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=block_size,
                    skip_rows=layout.skip,
                    column_names=names,
                ),
                arrow_csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=dialect.quote,
                    escape_char=dialect.escape or False,
                    newlines_in_values=True,
                    # A lone column's empty lines are its missing values.
                    ignore_empty_lines=layout.width > 1,
                    invalid_row_handler=lambda row: "error" if row.text.strip(blanks) else "skip",
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    if batch.num_columns == 1 or not all(column.null_count for column in batch.columns):
        return batch
    is_filled = np.zeros(batch.num_rows, bool)
    for column in batch.columns:
        is_filled |= to_numpy(pc.is_valid(column))
    return batch if is_filled.all() else batch.filter(from_numpy(is_filled))


def _check_last_row(batch: pa.RecordBatch) -> None:
    if (batch.columns[-1][-1].as_py() or "").count("\n") > 1 and (
        batch.columns[-1][-1].as_py().endswith("\n")
    ):
        start = reprlib.repr(batch.columns[-1][-1].as_py())
        raise DataError(f"the quote before {start} is never closed.")
    label = batch.column(0)[-1]
    if (label.as_py() or "").strip(" :").lower() in TOTALS and batch.num_rows > 2:
        is_alone = to_numpy(pc.equal(batch.column(0), label)).sum() == 1
        if is_alone:
            raise DataError(f"its last row, {label.as_py()!r}, holds totals. Delete that row.")


def _sheet_rows(path: Path, sheet: str | None) -> Iterator[Sequence[Any]]:
    import openpyxl

    try:
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            if sheet is not None and sheet not in book.sheetnames:
                raise DataError(
                    f"it has no sheet {sheet!r}.{suggestion(sheet, book.sheetnames)} "
                    f"Its sheets are {listing(book.sheetnames)}."
                )
            page = book.worksheets[0] if sheet is None else book[sheet]
            page.reset_dimensions()  # some programs record a wrong size
            rows = [_trimmed(row) for row in page.iter_rows(values_only=True)]
    except DataError:
        raise
    except Exception as error:  # zip, XML and openpyxl's own errors share no base class
        raise DataError(f"it is damaged or not an xlsx file ({error}).") from None
    width = max(map(len, rows), default=0)
    return (row and [*row, *[None] * (width - len(row))] for row in rows)


def _trimmed(row: Sequence[Any]) -> Sequence[Any]:
    """Without the empty cells at its end, which formatting alone can make thousands of."""
    return row[: next((i + 1 for i in reversed(range(len(row))) if row[i] is not None), 0)]
