"""The cells of an xlsx file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from quickset.runtime.errors import DataError, listing, suggestion


def sheet_rows(path: Path, sheet: str | None) -> Iterator[Sequence[Any]]:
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
