"""The options for reading a file. The command line and the web form derive from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from quickset.data.names import find_columns
from quickset.runtime.errors import DataError, ParameterError, suggestion

COLUMN_TYPES = ("number", "category", "boolean", "datetime")
SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _option(default: Any, kind: type, text: str) -> Any:
    return field(default=default, metadata={"type": kind, "help": text})


@dataclass(frozen=True)
class ReadOptions:
    """None means "as the file shows". Each field's metadata has its `type` and `help`.

    `missing` may be one token. `types` may be a mapping, or texts such as "zip=category"; it is
    kept as pairs.
    """

    separator: str | None = _option(
        None, str, "The character between columns, or 'tab', or 'space' for any run of blanks."
    )
    header: bool | None = _option(
        None, bool, "Whether the first row holds column names. If not, they are x0, x1, ..."
    )
    decimal: str | None = _option(None, str, "The decimal mark: '.' or ','.")
    skip_rows: int | None = _option(None, int, "Lines to skip above the table.")
    encoding: str | None = _option(
        None, str, "The text encoding, such as cp1252, if it is not Unicode."
    )
    missing: Iterable[Any] = _option(
        (), list, "Values that mean missing, besides an empty cell, NA, N/A, NaN, NULL and '?'."
    )
    date_format: str | None = _option(None, str, "How dates are written, such as %d/%m/%Y.")
    types: Iterable[Any] = _option(
        (), list, "Column types to set, as name=number, category, boolean or datetime."
    )
    sheet: str | None = _option(None, str, "The sheet of an xlsx file. The default is the first.")
    quote: str | None = _option(
        None,
        str,
        "The character around text, \" or ', or 'none' if quotes are ordinary characters.",
    )

    def __post_init__(self) -> None:
        separator = SEPARATOR_NAMES.get(self.separator or "", self.separator)
        object.__setattr__(self, "separator", separator)
        object.__setattr__(self, "missing", tuple(str(x).strip() for x in _several(self.missing)))
        object.__setattr__(self, "types", _pairs(self.types))
        if separator is not None and (
            len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'
        ):
            _refuse("separator", separator, "one ASCII character, 'tab' or 'space'")
        if self.quote not in (None, '"', "'", "none") or self.quote == (separator or ""):
            _refuse("quote", self.quote, "\" or ' or 'none', and not the separator")
        if self.header not in (None, True, False):
            _refuse("header", self.header, "true or false")
        if self.decimal not in (None, ".", ","):
            _refuse("decimal", self.decimal, "'.' or ','")
        if self.skip_rows is not None and not (type(self.skip_rows) is int and self.skip_rows >= 0):
            _refuse("skip_rows", self.skip_rows, "a whole number, 0 or more")
        if self.date_format is not None and "%" not in self.date_format:
            _refuse("date_format", self.date_format, "a pattern such as %d/%m/%Y")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            _refuse("encoding", self.encoding, "the name of an encoding, such as cp1252")

    def types_among(self, names: Sequence[str]) -> list[tuple[int, str]]:
        """The position and kind of each column in `types`."""
        try:
            return [(find_columns(names, [name])[0], kind) for name, kind in self.types]
        except DataError as error:
            raise ParameterError(f"types: {error}", "types") from None


def _several(values: Any) -> list[Any]:
    if values is None:
        return []
    return [values] if isinstance(values, str | int | float) else list(values)


def _pairs(types: Any) -> tuple[tuple[str, str], ...]:
    pairs = []
    for entry in _several(types.items() if isinstance(types, Mapping) else types):
        name, kind = entry.rpartition("=")[::2] if isinstance(entry, str) else entry
        if not name or kind not in COLUMN_TYPES:
            raise ParameterError(
                f"types holds {entry!r}. Write a column's name, '=' and one of "
                f"{', '.join(COLUMN_TYPES)}.{suggestion(kind, COLUMN_TYPES)}",
                "types",
            )
        pairs.append((name, kind))
    return tuple(pairs)


def _refuse(name: str, value: Any, expected: str) -> NoReturn:
    raise ParameterError(f"{name} must be {expected}, not {value!r}.", name)
