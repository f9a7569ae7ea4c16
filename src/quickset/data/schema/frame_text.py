"""The text in a frame's column, put through the type rules by way of its distinct values.

Most such columns are plainly words, and for those Arrow is never imported.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.data.frames.spelling import FEW_WORDS, MAY_HAVE_TYPE, PLAIN, STRAY_SHARE, Spelling
from quickset.data.frames.values import cell_texts, tidied
from quickset.data.frames.vector import Vector
from quickset.runtime.lazy import lazy

_MAY_HAVE_TYPE = re.compile(MAY_HAVE_TYPE)
_WHOLE_NUMBER = re.compile("-?[0-9]+")


def are_words(texts: Iterable[str], counts: Iterable[int], n_rows: int, told: Spelling) -> bool:
    """Whether no cell could have a type, or too many could not for them to be strays."""
    n_words = n_misses = 0
    has_other = False
    for text, count in zip(texts, counts, strict=True):
        if (text := tidied(text)) in told.tokens:
            continue
        if _MAY_HAVE_TYPE.match(text) or (told.date_format and re.search("[0-9]", text)):
            has_other = True
            continue
        n_words, n_misses = n_words + 1, n_misses + count
        if n_words > FEW_WORDS and n_misses > STRAY_SHARE * n_rows:
            return True
    return not has_other


class FrameText:
    """Distinct `texts`, each in `counts` rows. `typings` and `kind` are as in a Vector."""

    def __init__(
        self,
        name: str,
        texts: Sequence[str],
        counts: Sequence[int],
        has_blanks: bool,
        typings: Collection[str],
        kind: str | None,
        told: Spelling,
    ) -> None:
        self._name, self._texts, self._counts = name, texts, counts
        self._has_blanks, self._kind, self._told = has_blanks, kind, told
        self._are_words = kind in (None, "category") and are_words(texts, counts, sum(counts), told)
        # No library reads these from a file as text, so whoever holds them so means codes.
        self._are_codes = (
            kind in (None, "category")
            and set(typings) != {"strings"}
            and all(map(_WHOLE_NUMBER.fullmatch, texts))
        )

    @lazy
    def _cells(self) -> Any:
        from quickset.data.arrow import from_strings
        from quickset.data.schema.cells import Cells

        return Cells(from_strings(self._texts), self._told, np.array(self._counts, np.int64))

    @lazy
    def _evidence(self) -> Any:
        from quickset.data.schema.evidence import evidence_of

        evidence = evidence_of(self._cells, wants_dates=self._kind == "datetime")
        evidence.has_blanks |= self._has_blanks
        return evidence

    @property
    def decimal(self) -> str:
        """The mark that this column shows, if any."""
        is_category = self._are_words or self._are_codes or self._kind == "category"
        return "" if is_category else self._evidence.decimal

    def read(self, decimal: str = "", beside_fractions: bool = False) -> Vector | frozenset[str]:
        """The value of each text, or if they are levels, the texts that are missing.

        `decimal` is the mark that other text shows. A library that parsed the floats beside this
        column would have parsed 1,234 too, if that were a fraction.
        """
        tokens, keeps_na = self._told.tokens, False
        if self._are_words:
            keeps_na = self._has_blanks or self._kind is not None
            keeps_na &= any(tidied(text) not in tokens for text in self._texts)
        elif not self._are_codes:
            from quickset.data.schema.column_types import Context, convert, decide

            doubt, _ = self._evidence.doubts.get("number", ("", 0))
            context = Context(decimal or "." * (beside_fractions and "," in doubt))
            reading = decide(self._name, self._evidence, self._kind, self._told, context)
            if reading.kind != "category":
                return convert(self._cells, reading)
            keeps_na = reading.keeps_na
        return tokens - {"NA"} if keeps_na and "NA" not in self._told.missing else tokens


def typed(vector: Vector, name: str, told: Spelling = PLAIN) -> Vector:
    """A whole column as a file would give it, except that labels stay as they are."""
    vector = replace(vector.without(told), spelling=told.updated(vector.spelling))
    if not vector.is_text:
        return vector
    counts = vector.level_counts()
    used = np.flatnonzero(counts)
    texts = [text or "" for text in cell_texts(vector.levels[used])]
    has_blanks = bool(vector.is_missing().any())
    arguments = has_blanks, [vector.typing], vector.told_kind, vector.spelling
    values = FrameText(name, texts, counts[used].tolist(), *arguments).read()
    if isinstance(values, Vector) and values.kind == "boolean" and not vector.told_kind:
        values = vector.spelling.tokens
    places = np.full(len(counts) + 1, -1, np.int32)
    if isinstance(values, Vector):
        places[used] = np.arange(len(used))
        return values.picked(places[vector.data])
    places[used] = np.where([tidied(text) in values for text in texts], -1, used)
    return replace(vector, data=places[vector.data], typing="declared", told_kind="category")
