"""The schema: what a model knows about its input columns, and how each becomes one float64.

`evidence`, `column_types` and `summary` infer it, by one set of rules for files and frames.
`conversion` and `encoding` apply it.
"""

from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Any
from zlib import crc32

import numpy as np

from quickset.data.frames.spelling import PLAIN, Spelling
from quickset.data.frames.values import (
    MISSING_TOKENS,
    level_text,
    may_be_respelt,
    other_spellings,
    tidied,
)
from quickset.data.frames.vector import Kind
from quickset.data.layout import Layout
from quickset.data.names import label_position
from quickset.runtime.errors import ParameterError, suggestion


@dataclass(frozen=True)
class Column:
    """One input column. Missing values become NaN under every kind. `spelling` reads text.

    number    value - origin, or missing if the value is one of `sentinels`. The origin is 0
              unless the column holds integers beyond 2**53, and is subtracted before rounding.
    boolean   as a number, which must be 0 or 1.
    datetime  float(whole seconds since 1970 UTC - origin) + nanoseconds / 1e9. With a
              `date_format`, a number such as 20240131 is read as its `level_text`.
    category  the code of the value's level, which is its position in `levels`. A string is looked
              up in `codes` as it is, and any other value by its `level_text`; failing that,
              `level_text(tidied(text))` is looked up. A value that is still not found is missing,
              unless `codes_unseen` (imported models) gives it the code len(levels). It is
              reported as unseen, by that second text, unless it `is_rare`.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    origin: int = 0
    codes_unseen: bool = False
    forgot_levels: bool = False  # whether training saw levels that were too rare to keep
    spelling: Spelling = PLAIN
    rare_hashes: bytes = b""  # of those levels: ascending little-endian uint32
    rare_mask: int = 0
    is_text: bool = False  # a category of phrases or prose, whose words can also be scored

    @cached_property
    def is_blank(self) -> bool:
        """Whether every value is missing: in training it was empty, or held only identifiers."""
        return self.kind == "category" and not self.levels and not self.codes_unseen

    @property
    def is_unused(self) -> bool:
        """Whether a model can learn nothing from it, so that it need not be read."""
        return self.is_blank and not self.is_text

    @cached_property
    def is_plain(self) -> bool:
        """Whether a float is its own feature."""
        return self.kind == "number" and not self.origin and not self.spelling.missing

    @cached_property
    def sentinels(self) -> tuple[float, ...]:
        """The numbers that mean missing."""
        truths = (0, 1) if self.kind == "boolean" else ()
        return tuple(each for each in self.spelling.sentinels if each not in truths)

    @cached_property
    def codes(self) -> dict[str | None, float]:
        """The code of every text that stands for a level, and NaN for None and for missing texts.

        Besides its own text, a level is found by its `other_spellings`, such as 1100 for "01100",
        except by one that it shares with another level.
        """
        exact = dict(zip(self.levels, range(len(self.levels)), strict=True))
        others: dict[str, set[int]] = {}
        for level in may_be_respelt(self.levels):
            for text in other_spellings(level, self.spelling.decimal):
                others.setdefault(text, set()).add(exact[level])
        table: dict[str | None, float] = dict.fromkeys((None, *MISSING_TOKENS), nan)
        table.update((text, *codes) for text, codes in others.items() if len(codes) == 1)  # type: ignore[misc]
        table.update(exact.items())
        table.update(dict.fromkeys(self.spelling.missing_levels, nan))
        return table

    def code(self, text: str | None) -> float | None:
        """Of a string or a level text, or None if it stands for no level and is not missing."""
        code = self.codes.get(text)
        return self.codes.get(level_text(tidied(text or ""))) if code is None else code

    def is_rare(self, text: str) -> bool:
        """Whether crc32(the text in UTF-8) & `rare_mask` is among `rare_hashes`."""
        return not self.never_seen([text])

    def never_seen(self, texts: list[str]) -> list[str]:
        """Those of these unknown texts that are not rare."""
        if not self.rare_hashes:
            return texts
        if not self.rare_mask:  # every text has the same hash
            return [] if 0 in self._rare else texts
        hashes, rare = level_hashes(texts, self.rare_mask), self._rare
        if rare.issuperset(hashes):
            return []
        return [text for text, found in zip(texts, hashes, strict=True) if found not in rare]

    @cached_property
    def _rare(self) -> frozenset[int]:
        return frozenset(np.frombuffer(self.rare_hashes, "<u4").tolist())


def level_hashes(texts: list[str], mask: int) -> list[int]:
    return [crc32(text.encode("utf-8", "surrogatepass")) & mask for text in texts]


@dataclass(frozen=True)
class Schema:
    """The columns in order. Those of an array are called x0, x1, ... and are not `named`.

    Nor are those of a frame with the labels 0, 1, ..., but they are `numbered`: another frame
    with integer labels is matched by them. `layout` is that of the training file, if any.
    """

    columns: tuple[Column, ...]
    named: bool = True
    refuses_sparse: bool = False  # imported from a library that takes absent entries as missing
    numbered: bool = False
    layout: Layout | None = None
    rounds_integers: bool = False  # imported from a library that casts such an array to float32

    @classmethod
    def of_numbers(cls, n_columns: int) -> "Schema":
        return cls(tuple(Column(f"x{i}") for i in range(n_columns)), named=False)

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def spelling(self) -> Spelling:
        """What the columns agree on, for those that are not predictors, such as an offset."""
        spellings = {column.spelling for column in self.columns}
        decimals = {each.decimal for each in spellings} - {""}
        formats = {each.date_format for each in spellings} - {""}
        return Spelling(
            self.columns[0].spelling.missing,
            decimal=decimals.pop() if len(decimals) == 1 else "",
            date_format=formats.pop() if len(formats) == 1 else "",
        )

    @cached_property
    def text_columns(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.is_text]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def position(self, column: Any, option: str) -> int:
        """Of a column that `option` gives by label or position."""
        position = label_position(self._positions, column)
        if position is None:
            hint = suggestion(column, self.names)
            message = f"{option} names {column!r}, which is not a predictor.{hint}"
            raise ParameterError(message, option)
        return position

    @cached_property
    def ready_kinds(self) -> list[str]:
        """For each column, the NumPy kinds of dtype that, but for sentinels, only need a cast."""
        kinds = {"number": "biuf", "boolean": "b"}
        return ["" if column.origin else kinds.get(column.kind, "") for column in self.columns]

    @cached_property
    def takes_floats(self) -> bool:
        """Whether a float array is in encoded form once its sentinels are missing."""
        return all("f" in kinds for kinds in self.ready_kinds)

    @cached_property
    def sentinel_rows(self) -> list[np.ndarray]:
        """Each column's first sentinel, each one's second, and so on; NaN where it has none."""
        every = [column.spelling.missing and column.sentinels for column in self.columns]
        places = range(max(map(len, every)))
        return [np.array([(*each[at:], nan)[0] for each in every]) for at in places]

    @cached_property
    def is_plain(self) -> bool:
        """Whether a float array is already in encoded form."""
        return self.takes_floats and not self.sentinel_rows
