"""One column's text within one batch, and what each form of writing makes of it.

A form is POINT, COMMA, CLOCK, TRUTH or a date format. The rules are those of `Spelling`.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickset.data.arrow import blanked, from_numpy, from_strings, is_filled, one_chunk, to_numpy
from quickset.data.frames.spelling import GROUP_MARKS, ORNAMENTS, Spelling, number_pattern
from quickset.data.frames.values import tidied
from quickset.data.frames.vector import EXACT_INTEGERS, Vector, object_array
from quickset.data.schema.dates import Dates, clock_seconds
from quickset.runtime.lazy import lazy

POINT, COMMA, CLOCK, TRUTH = ".", ",", "18:30", "true"
PROBE = 64
MANY_ROWS = 1 << 19
_AMOUNT = rf"[-+(0-9.,{ORNAMENTS}]*\d(?:[eE][-+]?\d+)?"
# Ranges, since Arrow takes milliseconds to compile the class of all letters, at every call.
_LETTER = r"A-Za-z°µ\x{c0}-\x{1fff}\x{2100}-\x{214f}\x{3040}-\x{d7af}"
_UNIT = rf"[{_LETTER}](?:[{_LETTER}²³.]|/\d*)*(?: [{_LETTER}]+)?|[a-z/]*m[23]"


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def _tidied(texts: pa.Array) -> pa.Array:
    """Python takes the texts that may change: some releases of Arrow cannot compose accents."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        is_odd = from_numpy(matches(texts, r"[\x{a0}\x{300}-\x{10ffff}]"))
        changed = from_strings(list(map(tidied, texts.filter(is_odd).to_pylist())))
        texts = pc.replace_with_mask(texts, is_odd, changed.cast(texts.type))
    return pc.utf8_trim_whitespace(texts)


def _without(texts: pa.Array, tokens: Collection[str]) -> pa.Array:
    return blanked(texts, to_numpy(pc.is_in(texts, from_strings(list(tokens)))))


def _positions(coded: pa.Array) -> np.ndarray:
    positions = to_numpy(coded.indices)
    return np.where(to_numpy(pc.is_valid(coded)), positions, -1) if coded.null_count else positions


def _without_sentinels(numbers: np.ndarray, told: Spelling, mark: str) -> np.ndarray:
    for sentinel in replace(told, decimal=mark).sentinels if told.missing else ():
        numbers = np.where(numbers == sentinel, np.nan, numbers)
    return numbers


class Floats:
    """A column that Arrow parsed as it read the file, so there is no text to look at."""

    def __init__(self, numbers: pa.ChunkedArray, told: Spelling) -> None:
        self._numbers, self._told, self._n_rows = numbers, told, len(numbers)

    def __len__(self) -> int:
        return self._n_rows

    @lazy
    def values(self) -> np.ndarray:
        numbers, self._numbers = one_chunk(self._numbers), None
        return _without_sentinels(to_numpy(numbers), self._told, POINT)


class Cells:
    """A column of plain numbers is converted at once; any other, one distinct text at a time.

    `told` is what is known of the spelling. With `weights`, each cell stands for that many rows.
    """

    def __init__(self, text: Any, told: Spelling, weights: np.ndarray | None = None) -> None:
        self._text, self._n_rows = text, len(text)
        self.told, self.weights = told, weights
        self._numbers: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return self._n_rows

    @lazy
    def text(self) -> pa.Array:
        """With null for an empty cell. Joined on first use, so no file is in memory twice."""
        text, self._text = one_chunk(self._text), None
        if len(text) > MANY_ROWS:
            pa.default_memory_pool().release_unused()
        return blanked(text, ~is_filled(text))

    @lazy
    def plain(self) -> tuple[pa.Array, np.ndarray] | None:
        """The text without its missing tokens, and as floats, if Arrow can read it all."""
        for cleaning in (False, True):
            with suppress(pa.ArrowInvalid):
                self._cleaned(self.text[:PROBE], cleaning).cast(pa.float64())
                text = self._cleaned(self.text, cleaning)
                return text, _without_sentinels(to_numpy(text.cast(pa.float64())), self.told, POINT)
        return None

    def _cleaned(self, text: pa.Array, cleaning: bool) -> pa.Array:
        return _without(pc.ascii_trim_whitespace(text), self.told.tokens) if cleaning else text

    def _coded_without(self, tokens: Collection[str]) -> tuple[pa.Array, np.ndarray, bool]:
        coded = self.text.dictionary_encode()
        texts = _tidied(coded.dictionary)
        has_blanks = bool(coded.null_count) or not is_filled(texts).all()
        if (texts := _without(texts, tokens)).equals(coded.dictionary):
            return texts, _positions(coded), has_blanks
        recoded = texts.dictionary_encode()
        codes = np.append(_positions(recoded), np.int32(-1))[_positions(coded)]
        return recoded.dictionary, codes, has_blanks

    @lazy
    def _coded(self) -> tuple[pa.Array, np.ndarray, bool]:
        return self._coded_without(self.told.tokens)

    @property
    def distinct(self) -> pa.Array:
        """The tidied texts that are not missing, in order of first appearance."""
        return self._coded[0]

    @property
    def codes(self) -> np.ndarray:
        """Each row's position in `distinct`, or -1."""
        return self._coded[1]

    @property
    def has_blanks(self) -> bool:
        return self._coded[2]

    def category(self, tokens_kept: Collection[str] = ()) -> Vector:
        """`tokens_kept` are levels, although they usually mean missing."""
        distinct, codes, _ = (
            self._coded_without(self.told.tokens.difference(tokens_kept))
            if tokens_kept
            else self._coded
        )
        levels = object_array(distinct.to_pylist())
        return Vector("category", codes, None, levels, "declared").without(self.told)

    @lazy
    def dates(self) -> Dates:
        return Dates(self.distinct, self.told)

    @lazy
    def units(self) -> tuple[pa.Array, pa.Array | None]:
        """`distinct` without any unit that ends it, and those units, if there are any."""
        if not matches(self.distinct, rf"^[^A-Za-z]*\d ?[{_LETTER}]").any():
            return self.distinct, None
        parts = pc.extract_regex(self.distinct, f"^(?P<amount>{_AMOUNT}) ?(?P<unit>{_UNIT})$")
        amounts = pc.coalesce(pc.struct_field(parts, "amount"), self.distinct)
        return amounts, pc.struct_field(parts, "unit")

    def numbers(self, form: str) -> np.ndarray:
        """The value of each of `distinct`, less any unit, or NaN where it has another form."""
        if form not in self._numbers:
            if form == CLOCK:
                values = clock_seconds(self.distinct)
            elif form == TRUTH:
                is_truth = matches(self.distinct, "(?i)^(true|false)$")
                is_true = to_numpy(pc.starts_with(self.distinct, "t", ignore_case=True))
                values = np.where(is_truth, is_true, np.nan)
            else:
                values = to_numpy(self._digits(form).cast(pa.float64()))
            self._numbers[form] = values
        return self._numbers[form]

    def _digits(self, mark: str) -> pa.Array:
        text = blanked(self.units[0], ~matches(self.units[0], number_pattern(mark)))
        text = pc.replace_substring_regex(text, f"[{GROUP_MARKS[mark]}{ORNAMENTS}]", "")
        text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
        return pc.replace_substring(text, ",", ".")

    def number_vector(self, form: str, is_whole: bool) -> Vector:
        """Cells of another form become missing. Whole numbers become exact integers."""
        if form == POINT and self.plain:
            text, values = self.plain
        else:
            text, distinct = None, self.numbers(form)
            if form == TRUTH:
                distinct = np.where(np.isnan(distinct), self.numbers(POINT), distinct)
            elif form != CLOCK:
                distinct = _without_sentinels(distinct, self.told, form)
            values = np.append(distinct, np.nan)[self.codes]
        if not is_whole:
            return Vector("number", values)
        missing = np.isnan(values)
        if missing.any():
            values = np.where(missing, 0, values)
        if np.abs(values).max(initial=0) < EXACT_INTEGERS:
            integers = values.astype(np.int64)
        else:
            if text is None:
                text = self._digits(form).take(from_numpy(self.codes, missing))
            try:
                digits = pc.replace_substring_regex(blanked(text, missing), r"^\+|\.0*$", "")
                integers = to_numpy(digits.cast(pa.int64()))
            except pa.ArrowInvalid:  # written with an exponent, so already rounded
                integers = values.astype(np.int64)
        return Vector("number", integers, missing if missing.any() else None)
