"""How a text file is laid out: DuckDB's sniffer is shown its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickset.data.levels import MISSING_TOKENS
from quickset.data.names import match_columns
from quickset.data.read_options import ReadOptions
from quickset.runtime.errors import DataError
from quickset.runtime.limits import MAX_COLUMNS

SAMPLE_LINES = 300
SAMPLE_CHARACTERS = 1 << 17
MOST_TITLE_ROWS = 30
# Beyond this, the sniffer would take seconds; the first columns tell it as much.
SNIFFED_CHARACTERS = 4096
_NUMERIC = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*(e[-+]?[0-9]+)?", re.I)


@dataclass(frozen=True)
class Dialect:
    """A `separator` of one space stands for any run of blanks."""

    separator: str = ","
    quote: str = '"'
    escape: str | None = None

    def split(self, lines: Iterable[str]) -> Any:
        """A `csv.reader` of the lines, which ignores blanks that follow a separator."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
        )


@dataclass(frozen=True)
class Layout:
    """The data starts after `skip` lines. `header` is None if there is none."""

    dialect: Dialect
    skip: int
    width: int
    header: list[str] | None
    used_width: int
    is_padded: bool


def first_lines(lines: Iterator[str], skip: int) -> list[str]:
    """The lines to sniff, with those to skip made blank so that the others keep their numbers."""
    sample, size, filled = [], 0, 0
    for number, line in enumerate(lines):
        sample.append(line if number >= skip and line.strip() else "\n")
        size, filled = size + len(sample[-1]), filled + (sample[-1] != "\n")
        if filled >= SAMPLE_LINES or (size > SAMPLE_CHARACTERS and filled > 5):
            break
    return sample


def find_layout(lines: list[str], options: ReadOptions, known: list[str], scratch: Path) -> Layout:
    """`known` holds column names, any of which marks a header. `scratch` is a file to use."""
    dialect = _dialect(lines, options, scratch)
    reader = dialect.split(lines)
    records = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    starts = [0, *(end for _, end in records)]
    filled = [index for index, (row, _) in enumerate(records) if any(row)]
    if not filled:
        raise DataError("it is empty.")
    rows = [records[index][0] for index in filled]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise DataError(f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    titles = 0 if options.skip_rows is not None else _title_rows(rows, width)
    rows, first = rows[titles:], filled[titles]
    has_header = options.header
    if has_header is None:
        is_known = max(match_columns(list(set(filter(_is_word, rows[0]))), known), default=-1) >= 0
        has_header = is_known or _has_header(rows, width, options, scratch)
    padded_quote = f"{dialect.separator} +{dialect.quote}".replace("|", r"\|")
    is_padded = dialect.separator == " " or (
        dialect.separator in ",;|\t" and any(re.search(padded_quote, line) for line in lines)
    )
    used = max(len(row) - next(i for i, cell in enumerate(row[::-1]) if cell) for row in rows)
    header = _header(rows, width) if has_header else None
    width = len(header) if header else width
    return Layout(dialect, starts[first + has_header], width, header, used, is_padded)


def _sniff(text: str, scratch: Path, settings: str, values: list[Any]) -> tuple[Any, ...] | None:
    import duckdb

    scratch.write_text(text, encoding="utf-8", newline="\n")
    query = (
        "SELECT Delimiter, Quote, Escape, HasHeader, len(Columns) "
        f"FROM sniff_csv(?, comment = '', {settings})"
    )
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config={**offline, "threads": 1}) as connection:
        try:
            return connection.execute(query, [str(scratch), *values]).fetchone()
        except duckdb.Error:
            return None


def _dialect(lines: list[str], options: ReadOptions, scratch: Path) -> Dialect:
    filled = [line for line in lines if line != "\n"]
    blanks = Dialect(" ")
    if options.separator == " " or not filled:
        return blanks
    sniffed = _sniffed_dialect(filled, options.separator, scratch)
    if options.separator is not None:
        return sniffed or Dialect(options.separator)
    # The sniffer does not know of columns that are aligned with spaces and tabs.
    if sniffed is None or sniffed.separator == "\t":
        has_numbers = any(map(_NUMERIC.fullmatch, next(blanks.split(filled[-1:]), [])))
        to_beat = _regularity(sniffed, filled) if sniffed else 0.5
        if has_numbers and _regularity(blanks, filled) > to_beat:
            return blanks
    return sniffed or Dialect()


def _sniffed_dialect(lines: list[str], separator: str | None, scratch: Path) -> Dialect | None:
    shown = lines
    if max(map(len, lines)) > SNIFFED_CHARACTERS:
        shown = [line[:SNIFFED_CHARACTERS].rstrip() + "\n" for line in lines[:MOST_TITLE_ROWS]]
    given = [separator] if separator else []
    # Each later attempt tolerates more: ragged rows, which are reported when they are read.
    attempts = [(lines, "ignore_errors = false")] if shown is lines else []
    for sample, tolerance in (
        *attempts,
        (shown, "ignore_errors = true"),
        (shown, "null_padding = true"),
    ):
        settings = f"all_varchar = true, {tolerance}" + ", delim = ?" * len(given)
        found = _sniff("".join(sample), scratch, settings, given)
        if found and found[4] > 1:
            quote = "'" if found[1] == "'" else '"'
            dialect = Dialect(found[0], quote, "\\" if found[2] == "\\" else None)
            if _regularity(dialect, lines) >= 0.3:
                return dialect
    return None


def _regularity(dialect: Dialect, lines: list[str]) -> float:
    """The share of rows that have the commonest number of fields above one."""
    widths = [len(row) for row in dialect.split(lines)]
    return max(Counter(width for width in widths if width > 1).values(), default=0) / len(widths)


def _is_word(cell: str) -> bool:
    return cell not in MISSING_TOKENS and not _NUMERIC.fullmatch(cell)


def _title_rows(rows: list[list[str]], width: int) -> int:
    """Rows above the first full one, if they start with a word, are sparse, and it has names."""
    counts = [sum(map(bool, row)) for row in rows]
    full = max(counts)
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        is_note = row[0].startswith("#") and any(len(each) != len(row) for each in rows[index:])
        is_stub = len(row) < width and counts[index] <= max(full // 2, 1)
        if is_note or (is_stub and any(map(_is_word, row))):
            continue
        if counts[index] > max(full // 2, 2) or counts[index] == full:
            is_header = all(_is_word(cell) for cell in row if cell)
            is_short = all(len(each) != width for each in rows[:index])
            if not is_header and index and counts[index - 1] == width - 1 > 1:
                return index - 1  # a header without a name for the row names
            return index if is_header or is_short else 0
        if not _is_word(next(filter(None, row))):
            break
    return 0


def _has_header(rows: list[list[str]], width: int, options: ReadOptions, scratch: Path) -> bool:
    first, body = rows[0], [row for row in rows[1:] if len(row) == width]
    if len(first) != width or _is_numbering(first, body):
        return True
    # The sniffer takes any first row of text for a header, even one that is like the rest.
    gaps = {*MISSING_TOKENS, *options.missing}
    is_new = [
        _is_word(cell) and cell not in gaps and all(row[i] != cell for row in body)
        for i, cell in enumerate(first)
    ]
    if not any(is_new):
        return False
    if all(new and not cell[0].isdigit() for new, cell in zip(is_new, first, strict=True) if cell):
        return True

    def shown(cell: str) -> str:
        """All numbers look alike, or 2.5 above whole numbers would pass for a name."""
        return "" if cell in gaps else "0" if _NUMERIC.fullmatch(cell) else " ".join(cell.split())

    columns = sorted(range(width), key=lambda i: not is_new[i])
    columns = columns if width <= 200 else columns[:100] + columns[-100:]
    text = "".join("\t".join(shown(row[i]) for i in columns) + "\n" for row in [first, *body])
    found = _sniff(text, scratch, "delim = ?, quote = '', skip = 0", ["\t"])
    return not found or bool(found[3])


def _is_numbering(first: list[str], body: list[list[str]]) -> bool:
    """Whether a row's numbers count from 0, as pandas names columns, or are successive years."""
    numbers = list(filter(_NUMERIC.fullmatch, first))
    if len(numbers) < 3 or not re.fullmatch(r"0|(19|20)[0-9]{2}", numbers[0]):
        return False
    start = int(numbers[0])
    is_unlike_data = start or len(numbers) > 4 or any("." in "".join(row) for row in body)
    return bool(is_unlike_data) and numbers == [str(start + i) for i in range(len(numbers))]


def _header(rows: list[list[str]], width: int) -> list[str]:
    header, body = rows[0], [row for row in rows[1:] if len(row) == width]
    if len(header) == width - 1 and body:
        if not any(row[-1] for row in body):
            return [*header, ""]
        if len({row[0] for row in body}) == len(body):  # R writes no name for its row names
            return ["", *header]
    return header[:width] if body and not any(header[width:]) else header
