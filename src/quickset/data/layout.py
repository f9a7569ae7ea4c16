"""A file's layout: where its table lies among its bytes. A model keeps its training file's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """The defaults describe a clean CSV file. `dataclasses.asdict` gives JSON, and back."""

    encoding: str = "utf-8"
    separator: str = ","  # one space stands for any run of blanks
    quote: str = '"'  # empty where quotes are ordinary characters
    escape: str | None = None  # None where a quote inside quotes is doubled
    trusts_quotes: bool = False  # even those around lines that look like rows
    skip_rows: int = 0  # the lines above the header, or above the rows if there is none
    skipped_crc: int = 0  # knows those lines again, without keeping their text
    header: bool = True
    names: tuple[str, ...] = ()  # of all the file's columns, and empty where one has none
    n_columns: int = 0  # 0 if unknown
    sheet: str | None = None  # empty for a workbook's first, and None for text

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(self.names))
