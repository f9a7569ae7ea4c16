"""Delimited text to cells. Arrow parses it, in blocks that threads share.

A block may end inside a quoted cell. Arrow says so if asked: each block gets a last row that is
too wide to be valid, and what Arrow hands back with that row is the start of the unfinished one.
"""

import re
import reprlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from quickset.data.arrow import one_chunk, text_ends
from quickset.data.files.lines import MAX_LINE_BYTES, count_lines
from quickset.data.layout import Layout
from quickset.data.names import positional_names
from quickset.runtime.errors import DataError
from quickset.runtime.threads import map_threads

BLOCKS_PER_THREAD = 2
_QUOTE_REMEDY = "Close it, or set quote to none if quotes are ordinary characters in this file"


class NotFloatsError(Exception):
    """A column that was to be parsed as floats holds something else."""


@dataclass
class Block:
    """Some lines and their rows. There is no `batch` if Arrow refused them."""

    text: bytes
    batch: pa.RecordBatch = None
    unfinished: bytes = b""  # a last row whose quote is still open
    ragged: Any = None  # the first row of another width
    error: Exception | None = None
    n_lines: int = 0
    n_blank_lines: int = 0
    broken_cells: dict[int, pa.Array] = field(default_factory=dict)  # of several lines, by column


class Parser:
    """Gives the columns at `floats` as float64, with nulls for `tokens`, and the others as text."""

    def __init__(
        self, layout: Layout, floats: Collection[int] = (), tokens: Sequence[str] = ()
    ) -> None:
        self._layout, self._has_floats = layout, bool(floats)
        self._names = positional_names(layout.n_columns)
        types = dict.fromkeys(self._names, pa.string())
        types |= {self._names[position]: pa.float64() for position in floats}
        self._conversion = arrow_csv.ConvertOptions(column_types=types, null_values=tokens)
        # It starts with what is never a separator, so that its quote can only close a cell.
        self._too_wide = f"§{layout.quote}{layout.separator * layout.n_columns}"

    def blocks(self, texts: Iterator[bytes], first_line: int, n_threads: int) -> Iterator[Block]:
        """In order, and checked. Errors number the lines from `first_line`."""
        line, unfinished, trusts_quotes = first_line, b"", self._layout.trusts_quotes
        while group := list(islice(texts, BLOCKS_PER_THREAD * n_threads)):
            for text, block in zip(group, map_threads(self.parse, group, n_threads), strict=True):
                if unfinished:
                    block = self.parse(unfinished + text)
                if block.error:
                    raise self._explained(block, line)
                if block.broken_cells and not trusts_quotes:
                    self._refuse_quoted_rows(block, line)
                    trusts_quotes = True  # its writer quotes line breaks on purpose
                yield block
                line, unfinished = line + block.n_lines, block.unfinished
                if len(unfinished) > MAX_LINE_BYTES:
                    raise _never_closed(line)
        if unfinished:
            raise _never_closed(line)

    def parse(self, text: bytes) -> Block:
        layout = self._layout
        block = Block(without_padding(text, layout))
        has_quotes = bool(layout.quote) and layout.quote.encode() in text
        blanks = f"{layout.separator}{layout.quote} \t\xa0\x1a"

        def on_invalid(row: Any) -> str:
            if has_quotes and row.text.endswith(self._too_wide):
                block.unfinished = row.text.removesuffix(self._too_wide).encode()
            elif row.text.strip(blanks):
                block.ragged = row
                return "error"
            return "skip"

        text = block.text + self._too_wide.encode() if has_quotes else block.text
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(text),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=self._names
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.separator,
                    quote_char=layout.quote or False,
                    escape_char=layout.escape or False,
                    newlines_in_values=True,
                    ignore_empty_lines=layout.n_columns > 1,  # a lone column's are missing values
                    invalid_row_handler=on_invalid,
                ),
                self._conversion,
            )
        except pa.ArrowInvalid as error:
            block.error = error
            return block
        columns = list(map(one_chunk, table.columns))
        block.batch = pa.RecordBatch.from_arrays(columns, self._names)
        block.n_lines = count_lines(block.text) - count_lines(block.unfinished)
        block.n_blank_lines = block.n_lines - table.num_rows
        if has_quotes and block.n_blank_lines:
            for position, column in enumerate(columns):
                if column.type == pa.string() and (count := _count_breaks(column)):
                    block.n_blank_lines -= count
                    is_broken = pc.match_substring_regex(column, r"[\r\n]")
                    block.broken_cells[position] = column.filter(is_broken)
        return block

    def _explained(self, block: Block, first_line: int) -> Exception:
        if (row := block.ragged) is None:
            return NotFloatsError() if self._has_floats else DataError(str(block.error))
        text = row.text.encode()
        line = first_line + _lines_before(block.text, text)
        remedy = "Correct or delete it, or set separator or skip_rows if the table was misread"
        if count_lines(text):
            remedy = f"A quote in it runs on to line {line + count_lines(text):,}. {_QUOTE_REMEDY}"
        return DataError(
            f"line {line:,} has {row.actual_columns:,} field{'s' * (row.actual_columns > 1)} where "
            f"the table has {row.expected_columns:,}: {reprlib.repr(row.text)}. {remedy}."
        )

    def _refuse_quoted_rows(self, block: Block, first_line: int) -> None:
        """Two stray quotes make valid CSV of which one cell holds all the rows between them."""
        cells = block.broken_cells
        if all(
            self._holds_rows(x.as_py(), position) for position in cells for x in cells[position]
        ):
            cell, quote = next(iter(cells.values()))[0].as_py().encode(), self._layout.quote
            start = quote.encode() + cell.splitlines(True)[0].split(quote.encode())[0]
            line = first_line + count_lines(block.text[: max(block.text.find(start), 0)])
            raise DataError(
                f"a quote in line {line:,} is not closed in that line, and would make one cell of "
                f"{count_lines(cell) + 1:,} rows. {_QUOTE_REMEDY}. If it is one cell, set quote "
                f"to {quote}."
            )

    def _holds_rows(self, cell: str, position: int) -> bool:
        """Whether its lines have the separators to end this row, fill others, and start a last."""
        separator, per_row = self._layout.separator, self._layout.n_columns - 1
        if separator in ",;":  # in prose, a space follows them
            cell = cell.replace(f"{separator} ", " ")
        first, *between, last = (line.count(separator) for line in re.split("[\r\n]+", cell))
        is_full = all(count >= per_row for count in between)
        return is_full and first >= per_row - position and last >= position


def without_padding(text: bytes, layout: Layout) -> bytes:
    """Without the blanks that align columns, or that come before a quote: Arrow keeps both."""
    separator, quote = layout.separator.encode(), layout.quote.encode()
    is_aligned = separator == b" "
    pads = (separator + b" " + quote, b"  " + quote) if quote and quote in text else ()
    if not is_aligned and not any(pad in text for pad in pads):
        return text
    parts = text.split(quote) if quote else [text]
    outside = quote.join(parts[::2])
    if is_aligned:
        outside = outside.replace(b"\t", b" ")
        while b"  " in outside:
            outside = outside.replace(b"  ", b" ")
        for end in (b"\n", b"\r"):
            outside = outside.replace(b" " + end, end).replace(end + b" ", end)
        outside = outside.removeprefix(b" ")
    else:
        padded = re.escape(separator) + b" +" + quote
        outside = re.sub(padded, (separator + quote).replace(b"\\", rb"\\"), outside)
    parts[::2] = outside.split(quote) if quote else [outside]
    return quote.join(parts)


def _count_breaks(texts: pa.Array) -> int:
    data = texts.buffers()[2]
    return count_lines(data[: int(text_ends(texts)[-1])]) if data else 0


def _lines_before(text: bytes, row: bytes) -> int:
    found = re.search(
        rb"(?<![^\r\n])" + re.escape(row[:1000]) + b"[\r\n]" * (len(row) < 1000), text
    )
    return count_lines(text[: found.start()]) if found else 0


def _never_closed(line: int) -> DataError:
    return DataError(f"a quote in line {line:,} is never closed. {_QUOTE_REMEDY}.")
