"""The cells of a CSV file or a sheet, as Arrow batches of text and floats."""

import csv
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickset.data.arrow import from_numpy, from_strings, is_filled, to_numpy
from quickset.data.files.delimited import Block, Parser
from quickset.data.files.header import Expected, find_top, is_word
from quickset.data.files.lines import (
    MAX_LINE_BYTES,
    SAMPLE_BYTES,
    Lines,
    after_lines,
    count_lines,
    first_lines,
)
from quickset.data.files.paths import SPREADSHEETS
from quickset.data.files.sample import (
    SEPARATORS,
    commonest_width,
    detected,
    opens_cells,
    sample_rows,
)
from quickset.data.files.sheets import Sheet
from quickset.data.frames.adapters import stored_indexes
from quickset.data.frames.values import MISSING_TOKENS
from quickset.data.layout import Layout
from quickset.data.names import positional_names
from quickset.data.read_options import ReadOptions
from quickset.data.schema import Schema
from quickset.runtime.errors import DataError, warn

BLOCK_BYTES = 1 << 21
TOTALS = ("total", "totals", "grand total", "sum")


class EncodingError(DataError):
    """The bytes are not text in the encoding that was tried."""


class TextFile:
    """`header` is None for columns without names, and has "" for any one that lacks its name.

    `sample` holds the first rows of data, in which only `used_width` columns hold anything.
    `index_names` are the columns of row labels, which pandas and R write without a name.
    """

    def __init__(
        self, path: Path, options: ReadOptions, expected: Expected, keeps_empty_rows: bool = False
    ) -> None:
        self.path, self._options, self._expected = path, options, expected
        self._keeps_empty_rows = keeps_empty_rows
        self._tokens = [*MISSING_TOKENS, *options.missing]
        self._told: set[str] = set()
        before = expected.layout or Layout()
        self._encoding = options.encoding or "utf-8"
        with self._explaining():
            self._source: Lines | Sheet
            if path.suffix.lower() in SPREADSHEETS:
                self._source = Sheet(path, options.sheet, before.sheet)
            else:
                self._source = Lines(path, options.encoding, before.encoding)
            self._encoding = self._source.encoding
            self._find_table(before)
        header = self.header or [""] * self.width
        taken = set(header)
        self.names = [
            name or (default + "_" if default in taken else default)
            for name, default in zip(header, positional_names(self.width), strict=True)
        ]
        indexes = set(stored_indexes(header))  # of those without a name, only the first few
        self.index_names: list[str] = []
        for position, name in enumerate(header):
            if name in indexes and (name or position == len(self.index_names)):
                self.index_names.append(self.names[position])

    def _find_table(self, before: Layout) -> None:
        options, skip = self._options, self._options.skip_rows
        if skip is None and before.skip_rows and self._crc(before.skip_rows) == before.skipped_crc:
            skip = before.skip_rows
        lines = first_lines(self._source.blocks(SAMPLE_BYTES), skip or 0)
        layout = self._dialect(lines)
        if not (rows := sample_rows(lines, layout)):
            raise DataError("it is empty.")
        top = find_top(rows, options.header, skip is None, set(self._tokens), self._expected)
        self.header, self.width, self.sample = top.header, top.width, top.rows
        self._data_line = top.data_line
        if top.header is None and before.header and top.width == len(before.names):
            self.header = list(before.names)  # rows cut from below that header
        self.used_width = max(
            len(row) - next(i for i, cell in enumerate(reversed(row)) if cell)
            for row in rows
            if row.start >= top.first_line
        )
        self.layout = replace(
            layout,
            encoding=self._encoding,
            skip_rows=top.first_line,
            skipped_crc=self._crc(top.first_line),
            header=top.header is not None,
            names=tuple(top.header or ()),
            n_columns=top.width,
        )
        for doubt in top.doubts:
            self._tell(doubt)

    def _crc(self, n_lines: int) -> int:
        """Of the first lines, whatever their ends."""
        crc = 0
        for block in self._source.blocks(SAMPLE_BYTES) if n_lines else ():
            lines = block.splitlines()[:n_lines]
            crc, n_lines = zlib.crc32(b"\n".join([*lines, b""]), crc), n_lines - len(lines)
            if not n_lines:
                break
        return crc

    def _dialect(self, lines: dict[int, bytes]) -> Layout:
        """The separator and quotes: as told, or as before if that fits, or else as detected."""
        if isinstance(self._source, Sheet):
            return Layout(trusts_quotes=True, sheet=self._source.name or "")
        separator, quote = self._options.separator, self._options.quote
        layout = self._as_before(lines) or detected(lines, separator)
        if quote is None:
            return layout
        return replace(layout, quote="" if quote == "none" else quote, trusts_quotes=True)

    def _as_before(self, lines: dict[int, bytes]) -> Layout | None:
        before = self._expected.layout
        if before is None or not before.separator:
            return None
        if self._options.separator not in (None, before.separator):
            return None
        layout, text = replace(before, sheet=None), b"".join(lines.values()).decode()
        if layout.quote == "'" and not opens_cells("'", layout.separator, text):
            layout = replace(layout, quote='"', escape=None)
        if layout.quote == '"' and opens_cells("'", layout.separator, text):
            return None
        if not layout.escape and '\\"' in text:
            return None
        rows = sample_rows(lines, layout)
        if self._expected.header_among(rows) is not None:
            return layout
        others = [x for x in SEPARATORS if x in text and x != layout.separator]
        for other in [] if self._options.separator else others:
            if self._expected.header_among(sample_rows(lines, Layout(separator=other))) is not None:
                return None
        width = commonest_width(rows)[0]
        if not rows or len(rows[-1]) != width or (width == 1 and "," in text):
            return None
        # Decimal commas may part the rows of another separator into as many cells.
        has_rival = layout.separator == "," and re.search("[\t;|]", text)
        if width != before.n_columns and (has_rival or not self._expected.columns):
            return None
        fits = not self._expected.columns or self._expected.fits(rows[-1], self._tokens)
        return layout if fits else None

    def batches(self, floats: Collection[int], n_threads: int) -> Iterator[pa.RecordBatch]:
        """The columns at `floats` as float64, and the others as text."""
        size = max(BLOCK_BYTES, min(self.width << 12, MAX_LINE_BYTES))
        texts = after_lines(self._source.blocks(size), self._data_line)
        parser = Parser(self.layout, floats, self._tokens)
        last, n_blank_lines, n_final_blanks, n_headers = None, 0, 0, 0
        with self._explaining():
            for block in parser.blocks(texts, self._data_line + 1, n_threads):
                filled = self._filled_rows(block, bool(floats))
                batch = self._without_headers(filled)
                n_headers += filled.num_rows - batch.num_rows
                n_blank_lines += block.n_blank_lines
                if block.batch.num_rows:
                    end = block.text[len(block.text.rstrip(b"\r\n\x1a ")) :]
                    n_final_blanks = count_lines(end) - 1 if block.n_blank_lines else 0
                else:
                    n_final_blanks += block.n_blank_lines
                if batch.num_rows:
                    yield (last := batch)
            if last is not None:
                _refuse_totals(last)
        if n_headers:
            self._tell(f"rows that repeat the header were left out ({n_headers:,}).")
        if self._keeps_empty_rows and (count := n_blank_lines - n_final_blanks) > 0:
            self._tell(f"blank lines are not rows, and have no line in the output ({count:,}).")

    def _filled_rows(self, block: Block, has_floats: bool) -> pa.RecordBatch:
        batch = block.batch
        if self._keeps_empty_rows or self.width == 1 or (filled := _has_cells(batch)).all():
            return batch
        if has_floats:  # which do not tell an empty cell from NA
            filled = _has_cells(Parser(self.layout).parse(block.text).batch)
        return batch.filter(from_numpy(filled))

    def _without_headers(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Exports that were joined end to end repeat their header."""
        named = [(i, name) for i, name in enumerate(self.header or ()) if name]
        if len(named) < 2 or not any(is_word(name) for _, name in named):
            return batch
        is_header = np.ones(batch.num_rows, bool)
        for position, name in named:
            cells = batch.column(position)
            if cells.type == pa.string():
                is_header &= to_numpy(
                    pc.equal(pc.ascii_trim_whitespace(cells), from_strings([name])[0])
                )
            elif is_word(name):
                return batch
            if not is_header.any():
                return batch
        return batch.filter(from_numpy(~is_header))

    def _tell(self, finding: str) -> None:
        """Once, however many passes are made."""
        if finding not in self._told:
            self._told.add(finding)
            warn(f"In {self.path}, {finding}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:  # Arrow's is also an ArrowException
            raise
        except UnicodeError:
            raise EncodingError(
                f"Cannot read {self.path}: it is not {self._encoding} text. Set encoding (cp1252 "
                "is usual on Windows), or save it as UTF-8 CSV, xlsx or Parquet."
            ) from None
        except (DataError, pa.ArrowException, csv.Error, OSError) as error:
            raise DataError(f"Cannot read {self.path}: {error}") from None


def text_files(
    paths: Sequence[Path],
    options: ReadOptions,
    schema: Schema | None,
    keeps_empty_rows: bool = False,
) -> list[TextFile]:
    """The model's training file shows how to read the first, and the first the others."""
    expected = Expected()
    if schema is not None:
        expected = Expected(schema.names, schema.layout, schema.columns)
    first = TextFile(paths[0], options, expected, keeps_empty_rows)
    names = [name for name in dict.fromkeys(first.header or expected.names) if name]
    layout = first.layout if first.layout.header else expected.layout or first.layout
    expected = Expected(names, layout, expected.columns)
    return [first, *(TextFile(path, options, expected, keeps_empty_rows) for path in paths[1:])]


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
