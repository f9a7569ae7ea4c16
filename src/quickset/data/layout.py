"""A file's layout: where its table lies among its bytes. A model keeps its training file's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """The defaults describe a clean CSV file. `dataclasses.asdict` gives JSON, and back."""

    encoding: str = "utf-8"
    separator: str = ","  # one space stands for any run of blanks
    quote: str = '"'
    escape: str | None = None  # None where a quote inside quotes is doubled
    skip_rows: int = 0  # the lines above the header, or above the rows if there is none
    header: bool = True
    n_columns: int = 0  # of the whole file, predictors or not; 0 if unknown
    sheet: str | None = None
