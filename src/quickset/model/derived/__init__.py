"""Derived features: numbers that a model works out from a row before its trees look at it.

A model's features are its columns, then its derived features. Each of those is ordered, and reads
only earlier features, so kinds combine: a number less its group's mean is an `Arithmetic` of the
number and a `Lookup`. They use only operations that every machine rounds alike.

`formulas` computes them, `text` reads text, and `sources` traces them back to columns.
"""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np

Operator = Literal["-", "*", "/"]
CalendarPart = Literal["hour", "weekday", "day", "month", "day of year"]
FIRST_SECOND, END_SECOND = -62_135_596_800, 253_402_300_800  # of the years 1 to 9999
MOST_KEYS = 2**53
WEIGHT, CENTRE, LOW, HIGH = range(4)  # the columns of Projection.terms


@dataclass(frozen=True, eq=False)
class Derived:
    inputs: tuple[int, ...]  # features

    def settings(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def is_same(self, other: "Derived") -> bool:
        pairs = zip(self.settings().values(), other.settings().values(), strict=False)
        return type(self) is type(other) and all(np.array_equal(*pair) for pair in pairs)


@dataclass(frozen=True, eq=False)
class Lookup(Derived):
    """A number for each level of a category, or for each combination of several inputs' levels.

    An input's code is x - low if that is a whole number below its size, and otherwise its size.
    The codes are the digits of a key, the first the most significant, each in base size + 1.
    The last of `values` serves every key that has no value of its own.
    """

    lows: tuple[int, ...]
    sizes: tuple[int, ...]
    values: np.ndarray  # float64: by key, or else for each of `keys`
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0))  # float64, ascending

    @classmethod
    def of_levels(cls, column: int, values: np.ndarray) -> "Lookup":
        """A value for each level, then one for missing and unseen levels."""
        return cls((column,), (0,), (len(values) - 1,), values)


@dataclass(frozen=True, eq=False)
class Arithmetic(Derived):
    """Of two inputs. A ratio is missing where the second is zero."""

    operator: Operator


@dataclass(frozen=True, eq=False)
class Projection(Derived):
    """The sum, in order, of weight * (x clipped to low..high - centre). A missing x adds nothing.

    Each input stands for one column.
    """

    terms: np.ndarray  # float64 (inputs, 4)


@dataclass(frozen=True, eq=False)
class Calendar(Derived):
    """A part of a date, in UTC. The hour has a fraction, Monday is 0, and the rest count from 1."""

    origin: int  # that of the date's column
    part: CalendarPart


@dataclass(frozen=True, eq=False)
class TextScore(Derived):
    """The sum of a text's n-grams' weights, over the square root of their number.

    An n-gram's weight is found by the low bits of its hash, so no word is stored.
    """

    weights: np.ndarray  # int16, a power of two of them


KINDS: dict[str, type[Derived]] = {
    "lookup": Lookup,
    "arithmetic": Arithmetic,
    "projection": Projection,
    "calendar": Calendar,
    "text": TextScore,
}
