"""The cells of a CSV file or a spreadsheet, as Arrow batches of text and floats."""

import codecs
import csv
import io
import json
import reprlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, AnyStr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from quickset.data.arrow import from_numpy, is_filled, one_chunk, to_numpy
from quickset.data.files.dialect import Dialect, find_layout, first_lines
from quickset.data.files.paths import COMPRESSIONS, SPREADSHEETS
from quickset.data.files.sheets import sheet_rows
from quickset.data.frames.values import MISSING_TOKENS
from quickset.data.names import positional_names
from quickset.data.read_options import ReadOptions
from quickset.runtime.errors import DataError
from quickset.runtime.threads import map_threads

BLOCK_BYTES = 1 << 21
BLOCKS_PER_THREAD = 2
MAX_LINE_CHARACTERS = 1 << 26
TOTALS = ("total", "totals", "grand total", "sum")


class NotFloatsError(Exception):
    """A column that was to be parsed as floats holds something else."""


class TextFile:
    """Arrow parses blocks of whole rows, one to a thread. `known` is as for `find_layout`."""

    def __init__(self, path: Path, options: ReadOptions, known: list[str]) -> None:
        self.path = path
        self._encoding = options.encoding or "utf-8"
        self._tokens = [*MISSING_TOKENS, *options.missing]
        self._sheet: bytes | None = None
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        with self._explaining():
            if path.suffix.lower() in SPREADSHEETS:
                self._sheet = _plain_csv(sheet_rows(path, options.sheet))
                self._encoding, options = "utf-8", replace(options, separator=",")
            elif options.encoding is None:
                with self._stored() as stream:
                    self._encoding = json.detect_encoding(stream.read(4))  # byte-order marks
            lines = first_lines(self._lines(), options.skip_rows or 0)
            self.layout = layout = find_layout(lines, options, known)
        has_line_feeds = all(line.endswith("\n") for line in lines[:-1])
        self._is_plain = has_line_feeds and not layout.is_padded and not layout.dialect.escape
        header = layout.header or [""] * layout.width
        taken = set(header)
        self.names = [
            name or (default + "_" if default in taken else default)
            for name, default in zip(header, positional_names(layout.width), strict=True)
        ]

    def batches(self, floats: Collection[int], n_threads: int) -> Iterator[pa.RecordBatch]:
        """The columns at `floats` as float64, and the others as text. Empty rows are left out."""
        blocks = self._blocks() if self._is_plain else self._rewritten_blocks()
        last = None
        with self._explaining():
            while group := list(islice(blocks, BLOCKS_PER_THREAD * n_threads)):
                for batch in map_threads(partial(self._filled_rows, floats), group, n_threads):
                    if batch.num_rows:
                        yield (last := batch)
            if last is not None:
                _refuse_totals(last)

    def _stored(self) -> Any:
        if self._sheet is not None:
            return pa.BufferReader(self._sheet)
        compression = COMPRESSIONS.get(self.path.suffix.lower())
        return pa.input_stream(pa.OSFile(str(self.path)), compression)

    def _utf8(self) -> io.BufferedReader:
        stream = self._stored()
        if self._encoding not in ("utf-8", "utf-8-sig"):
            stream = pa.transcoding_input_stream(stream, self._encoding, "utf-8")
        reader = io.BufferedReader(stream)
        if reader.peek().startswith(codecs.BOM_UTF8):
            reader.read(len(codecs.BOM_UTF8))
        return reader

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self._utf8(), "utf-8", newline="") as text:
            while line := _line(text):
                yield line

    def _blocks(self) -> Iterator[bytes]:
        """Each ends at the end of a line that is outside quotes."""
        layout = self.layout
        size = max(BLOCK_BYTES, min(layout.width << 12, MAX_LINE_CHARACTERS))
        with self._utf8() as stream:
            stream.read(sum(len(line.encode()) for line in islice(self._lines(), layout.skip)))
            while block := stream.read(size) + _line(stream):
                rest = bytearray()
                is_quoted = _ends_in_quotes(block, layout.dialect, False)
                while is_quoted:
                    line = _line(stream)
                    if not line or len(rest) > MAX_LINE_CHARACTERS:
                        raise self._unclosed_quote()
                    rest += line
                    is_quoted = _ends_in_quotes(line, layout.dialect, True)
                yield block + rest if rest else block

    def _unclosed_quote(self) -> DataError:
        reader = self.layout.dialect.split(islice(self._lines(), self.layout.skip, None))
        start = end = 0
        with suppress(csv.Error):  # a field over the limit
            for _ in reader:
                start, end = end, reader.line_num
        if reader.line_num > end:
            start = end
        return DataError(f"a quote in line {self.layout.skip + start + 1:,} is never closed.")

    def _rewritten_blocks(self) -> Iterator[bytes]:
        """For the layouts that Arrow cannot parse, or that `_blocks` cannot cut."""
        rows = self._checked_rows()
        while block := _plain_csv(islice(rows, BLOCK_BYTES // (8 * self.layout.width) + 64)):
            yield block

    def _checked_rows(self) -> Iterator[list[str]]:
        layout = self.layout
        reader = layout.dialect.split(islice(self._lines(), layout.skip, None))
        for row in reader:
            if len(row) == layout.width:
                yield row
            elif any(map(str.strip, row)):
                raise DataError(
                    f"line {layout.skip + reader.line_num:,} has {len(row):,} "
                    f"field{'s' * (len(row) > 1)} where the table has {layout.width:,}: "
                    f"{reprlib.repr(layout.dialect.separator.join(row))}. Correct or delete it, "
                    "or set separator or skip_rows if the table was misread."
                )
            elif layout.width == 1:
                yield [""]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            try:
                yield
            except pa.ArrowInvalid:
                for _ in self._checked_rows():  # Arrow does not say which line
                    pass
                raise
        except UnicodeError:
            raise DataError(
                f"Cannot read {self.path}: it is not {self._encoding} text. Set encoding (cp1252 "
                "is usual on Windows), or save it as UTF-8 CSV, xlsx or Parquet."
            ) from None
        except (DataError, pa.ArrowException, csv.Error, OSError) as error:
            raise DataError(f"Cannot read {self.path}: {error}") from None

    def _filled_rows(self, floats: Collection[int], block: bytes) -> pa.RecordBatch:
        """A lone column's empty lines stay, as its missing values."""
        batch = self._parsed(block, floats)
        if batch.num_columns == 1 or (filled := _has_cells(batch)).all():
            return batch
        if floats:  # which do not tell an empty cell from NA
            filled = _has_cells(self._parsed(block, ()))
        return batch.filter(from_numpy(filled))

    def _parsed(self, block: bytes, floats: Collection[int]) -> pa.RecordBatch:
        dialect = self.layout.dialect if self._is_plain else Dialect()
        names = positional_names(self.layout.width)
        types = dict.fromkeys(names, pa.string()) | {names[i]: pa.float64() for i in floats}
        blanks = f"{dialect.separator}{dialect.quote} \t\xa0\x1a"
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(block),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(block) + 1, column_names=names
                ),
                arrow_csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=dialect.quote,
                    newlines_in_values=True,
                    ignore_empty_lines=len(names) > 1,
                    invalid_row_handler=lambda row: "error" if row.text.strip(blanks) else "skip",
                ),
                arrow_csv.ConvertOptions(column_types=types, null_values=self._tokens),
            )
        except pa.ArrowInvalid:
            if floats:
                raise NotFloatsError from None
            raise
        return pa.RecordBatch.from_arrays(list(map(one_chunk, table.columns)), names)


def text_files(paths: Sequence[Path], options: ReadOptions, known: list[str]) -> list[TextFile]:
    """The first file's names mark the headers of the others."""
    first = TextFile(paths[0], options, known)
    return [first, *(TextFile(path, options, first.layout.header or known) for path in paths[1:])]


def _line(stream: IO[AnyStr]) -> AnyStr:
    line = stream.readline(MAX_LINE_CHARACTERS)
    if len(line) == MAX_LINE_CHARACTERS:
        raise DataError(f"a line is over the limit of {len(line):,} characters.")
    return line


def _plain_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def _ends_in_quotes(lines: bytes, dialect: Dialect, starts_in_quotes: bool) -> bool:
    """Looks back from the end. A quote that follows a separator opens or closes a field; after
    any other, such as that of 12", no field is open. Doubled quotes change nothing.
    """
    quote, field_starts = ord(dialect.quote), dialect.separator.encode() + b"\r\n"
    at, is_flipped = len(lines), False
    while (last := lines.rfind(quote, 0, at)) >= 0:
        at = last
        while at and lines[at - 1] == quote:
            at -= 1
        if (last - at) % 2 == 0:
            if at and lines[at - 1] not in field_starts:
                return is_flipped
            is_flipped = not is_flipped
    return is_flipped != starts_in_quotes


def _has_cells(batch: pa.RecordBatch) -> np.ndarray:
    filled = np.zeros(batch.num_rows, bool)
    for column in batch.itercolumns():
        filled |= is_filled(column)
        if filled.all():
            break
    return filled


def _refuse_totals(last: pa.RecordBatch) -> None:
    label = last.column(0)[-1]
    if str(label.as_py()).strip(" :").lower() in TOTALS and last.num_rows > 2:
        is_alone = to_numpy(pc.equal(last.column(0), label)).sum() == 1
        if is_alone:
            raise DataError(f"its last row, {label.as_py()!r}, holds totals. Delete that row.")
