"""What a model knows about its input columns, and how each becomes one float64."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from quickset.data.frames.vector import Kind
from quickset.runtime.errors import ParameterError, suggestion


@dataclass(frozen=True)
class Column:
    """One input column. Missing values become NaN under every kind.

    number    value - origin. The origin is 0 unless the column holds integers beyond 2**53,
              and is subtracted before rounding.
    boolean   0 or 1.
    datetime  float(whole seconds since 1970 UTC - origin) + nanoseconds / 1e9.
    category  the position in `levels` of the value's text, where 2 and 2.0 are both "2" and
              booleans are "true" and "false". An unseen level is missing, unless
              `codes_unseen` (imported models) gives it the code len(levels).
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    origin: int = 0
    codes_unseen: bool = False
    forgot_levels: bool = False  # those that training saw once

    @cached_property
    def is_blank(self) -> bool:
        """Whether every value is missing: in training it was empty, or held only identifiers."""
        return self.kind == "category" and not self.levels and not self.codes_unseen

    @cached_property
    def codes(self) -> dict[str | None, float]:
        """The code of each level's text, and NaN for None."""
        return {None: float("nan"), **{text: code for code, text in enumerate(self.levels)}}


@dataclass(frozen=True)
class Schema:
    """The columns in order. Those of an array are called x0, x1, ... and are not `named`."""

    columns: tuple[Column, ...]
    named: bool = True
    refuses_sparse: bool = False  # imported from a library that takes absent entries as missing

    @classmethod
    def of_numbers(cls, n_columns: int) -> "Schema":
        return cls(tuple(Column(f"x{i}") for i in range(n_columns)), named=False)

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _positions(self) -> dict[str, int]:
        """JSON and the command line spell positions as text, but a name comes first."""
        return {str(i): i for i in range(len(self))} | {n: i for i, n in enumerate(self.names)}

    def position(self, column: Any, option: str) -> int:
        """Of a column that `option` gives by name or position."""
        if isinstance(column, str) and column in self._positions:
            return self._positions[column]
        is_number = isinstance(column, Integral) and not isinstance(column, bool)
        if is_number and 0 <= column < len(self):
            return int(column)
        hint = suggestion(column, self.names)
        raise ParameterError(f"{option} names {column!r}, which is not a predictor.{hint}", option)

    @cached_property
    def ready_kinds(self) -> list[str]:
        """For each column, the NumPy kinds of dtype whose values only need casting to floats."""
        kinds = {"number": "biuf", "boolean": "b"}
        return ["" if column.origin else kinds.get(column.kind, "") for column in self.columns]

    @cached_property
    def is_plain(self) -> bool:
        """Whether a float array is already in encoded form."""
        return all("f" in kinds for kinds in self.ready_kinds)
