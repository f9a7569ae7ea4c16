"""A sheet of an xlsx file, as blocks of CSV lines. Only cells that hold something cost anything."""

import csv
import io
import pickle
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from quickset.data.files.header import MOST_TITLE_ROWS
from quickset.runtime.errors import DataError, listing, suggestion, warn

# Empty rows and columns that part a table from a note in a far corner.
ROW_GAP = 1_000
COLUMN_GAP = 50
MOST_NOTES = 5
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_COMMA_DECIMAL = re.compile(r"\s*[-+]?[0-9][0-9.]*,([0-9]{1,2}|[0-9]{4,})\s*")


class Sheet:
    """`usual` is the sheet that a model was trained on, which is read if the file has it."""

    encoding = "utf-8"

    def __init__(self, path: Path, name: str | None, usual: str | None) -> None:
        self.name = name
        self._rows: dict[int, bytes] = {}  # pickled, at a fifth of the size
        self._comma_columns: set[int] = set()
        row_counts, column_counts = Counter[int](), Counter[int]()
        for number, cells in self._read(path, usual):
            self._rows[number], row_counts[number] = pickle.dumps(cells), len(cells)
            column_counts.update(cells.keys())
            for column, cell in cells.items():
                if type(cell) is str and _COMMA_DECIMAL.fullmatch(cell):
                    self._comma_columns.add(column)
        far_rows, far_columns = _far(row_counts, ROW_GAP), _far(column_counts, COLUMN_GAP)
        if far_rows or far_columns:
            self._drop_notes(path, far_rows, far_columns)
        self._columns = _without_gaps(sorted(set(column_counts) - far_columns))

    def blocks(self, size: int) -> Iterator[bytes]:
        """One row for each of the sheet's, so that lines have the numbers of its rows."""
        writer = csv.writer(text := io.StringIO())
        for number in range(max(self._rows, default=-1) + 1):
            cells = pickle.loads(self._rows[number]) if number in self._rows else {}
            writer.writerow([self._spelt(cells.get(column), column) for column in self._columns])
            if text.tell() >= size:
                yield text.getvalue().encode()
                writer = csv.writer(text := io.StringIO())
        if text.tell():
            yield text.getvalue().encode()

    def _spelt(self, cell: Any, column: int) -> Any:
        """A number has one reading under either decimal mark, and the mark of its column's text."""
        if type(cell) is not float:
            return cell
        text = repr(cell)
        text += "0" * bool(_LIKE_THOUSANDS.fullmatch(text))
        return text.replace(".", ",") if column in self._comma_columns else text

    def _read(self, path: Path, usual: str | None) -> Iterator[tuple[int, dict[int, Any]]]:
        with _workbook(path) as book:
            if self.name is None and usual in book.sheetnames:
                self.name = usual
            if self.name is not None and self.name not in book.sheetnames:
                raise DataError(
                    f"it has no sheet {self.name!r}.{suggestion(self.name, book.sheetnames)} "
                    f"Its sheets are {listing(book.sheetnames)}."
                )
            page = book.worksheets[0] if self.name is None else book[self.name]
            page.reset_dimensions()  # or every row is as wide as the widest
            for number, row in enumerate(page.iter_rows(values_only=True)):
                if row and (count := len(row) - row.count(None)):
                    filled = ((i, cell) for i, cell in enumerate(row) if cell is not None)
                    yield number, dict(islice(filled, count))

    def _drop_notes(self, path: Path, rows: set[int], columns: set[int]) -> None:
        from openpyxl.utils import get_column_letter

        places = []
        for number in list(self._rows) if columns else sorted(rows):
            cells = pickle.loads(self._rows[number])
            notes = [column for column in cells if number in rows or column in columns]
            places += [f"{get_column_letter(column + 1)}{number + 1}" for column in notes]
            if len(notes) == len(cells):
                del self._rows[number]
        message = f"In {path}, cells far from the table were left out: {listing(places)}."
        warn(message)


def first_rows_by_sheet(path: Path) -> dict[str, list[str]]:
    """What each sheet starts with, to tell them apart."""
    with _workbook(path) as book:
        starts = {}
        for page in book.worksheets:
            page.reset_dimensions()
            rows = page.iter_rows(max_row=MOST_TITLE_ROWS, values_only=True)
            filled = ([str(cell) for cell in row if cell is not None] for row in rows)
            starts[page.title] = next(filter(None, filled), [])
        return starts


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import openpyxl

    try:
        with path.open("rb") as file:
            yield openpyxl.load_workbook(file, read_only=True, data_only=True)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # zip, XML and openpyxl's own errors share no base class
        raise DataError(f"it is damaged or not an xlsx file ({error}).") from None


def _far(counts: Counter[int], gap: int) -> set[int]:
    """The rows or columns of a few lone cells, beyond a gap and after more than they hold."""
    used = sorted(counts)
    for before, after in pairwise(used[-MOST_NOTES - 1 :]):
        beyond = [each for each in used[-MOST_NOTES:] if each >= after]
        is_lone = all(counts[each] == 1 for each in beyond) and counts.total() > 2 * len(beyond)
        if after - before > gap and is_lone:
            return set(beyond)
    return set()


def _without_gaps(used: list[int]) -> list[int]:
    """Narrow gaps stay, so that a column without a name is called by its place in the sheet."""
    columns: list[int] = []
    for before, after in pairwise([-1, *used]):
        columns += range(before + 1, after + 1) if after - before <= COLUMN_GAP else [after]
    return columns
