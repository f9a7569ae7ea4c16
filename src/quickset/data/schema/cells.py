"""One column's cells within one batch, and what each spelling makes of it."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickset.data.arrow import blanked, from_numpy, from_strings, is_filled, one_chunk, to_numpy
from quickset.data.frames.vector import EXACT_INTEGERS, Vector, object_array
from quickset.data.schema.dates import clock_seconds, read_dates
from quickset.runtime.lazy import lazy

POINT, COMMA, CLOCK, TRUTH = "1234.5", "1234,5", "18:30", "true"
PROBE = 64
MANY_ROWS = 1 << 19


def _number_pattern(mark: str, grouping: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouping} '\x{{2019}}]\d{{3}})+"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    amount = rf"(?:[$€£¥] ?)?{digits}(?: ?[%$€£¥])?"
    # Accountants write a negative amount as (1.5) or 1.5-.
    return rf"(?i)^(?:[-+]?(?:{amount}|inf|infinity)|[$€£¥] ?-{digits}|\({amount}\)|{amount}-)$"


_PATTERNS = {POINT: _number_pattern(".", ","), COMMA: _number_pattern(",", ".")}
_ORNAMENTS = {POINT: r"[, '\x{2019}%$€£¥]", COMMA: r"[. '\x{2019}%$€£¥]"}


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def tidy(texts: pa.Array) -> pa.Array:
    """Without outer blanks, and with one way to write a space, a minus or an accent."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        texts = pc.replace_substring_regex(texts, r"[\x{a0}\x{202f}]", " ")
        texts = pc.utf8_normalize(pc.replace_substring(texts, "\u2212", "-"), "NFC")
    return pc.utf8_trim_whitespace(texts)


def _positions(coded: pa.Array) -> np.ndarray:
    positions = to_numpy(coded.indices)
    return np.where(to_numpy(pc.is_valid(coded)), positions, -1) if coded.null_count else positions


def _without_sentinels(numbers: np.ndarray, tokens: Collection[str]) -> np.ndarray:
    """A token such as -200 also stands for -200.0."""
    for token in tokens:
        if token[-1:].isdigit():
            with suppress(ValueError):
                numbers = np.where(numbers == float(token), np.nan, numbers)
    return numbers


class Floats:
    """A column that Arrow parsed as it read the file, so there is no text to look at."""

    def __init__(self, numbers: pa.ChunkedArray, tokens: Collection[str]) -> None:
        self._numbers, self._tokens, self._n_rows = numbers, tokens, len(numbers)

    def __len__(self) -> int:
        return self._n_rows

    @lazy
    def values(self) -> np.ndarray:
        numbers, self._numbers = one_chunk(self._numbers), None
        return _without_sentinels(to_numpy(numbers), self._tokens)


class Cells:
    """A column of plain numbers is converted at once; any other, one distinct text at a time."""

    def __init__(self, text: Any, tokens: Collection[str], date_format: str | None) -> None:
        self._text, self._n_rows = text, len(text)
        self._tokens = tokens
        self._date_format = date_format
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
                return text, _without_sentinels(to_numpy(text.cast(pa.float64())), self._tokens)
        return None

    def _cleaned(self, text: pa.Array, cleaning: bool) -> pa.Array:
        return self._without_tokens(pc.ascii_trim_whitespace(text)) if cleaning else text

    def _without_tokens(self, text: pa.Array) -> pa.Array:
        return blanked(text, to_numpy(pc.is_in(text, from_strings(list(self._tokens)))))

    @lazy
    def _coded(self) -> tuple[pa.Array, np.ndarray]:
        coded = self.text.dictionary_encode()
        tidied = self._without_tokens(tidy(coded.dictionary))
        if tidied.equals(coded.dictionary):
            return tidied, _positions(coded)
        recoded = tidied.dictionary_encode()
        return recoded.dictionary, np.append(_positions(recoded), np.int32(-1))[_positions(coded)]

    @property
    def distinct(self) -> pa.Array:
        """The tidied texts that are not missing, in order of first appearance."""
        return self._coded[0]

    @property
    def codes(self) -> np.ndarray:
        """Each row's position in `distinct`, or -1."""
        return self._coded[1]

    def category(self) -> Vector:
        levels = object_array(self.distinct.to_pylist())
        return Vector("category", self.codes, levels=levels, typing="declared")

    @lazy
    def dates(self) -> dict[str, np.ndarray]:
        return read_dates(self.distinct, self._date_format)

    def numbers(self, spelling: str) -> np.ndarray:
        """The value of each of `distinct`, or NaN where it is not so spelt."""
        if spelling not in self._numbers:
            if spelling == CLOCK:
                values = clock_seconds(self.distinct)
            elif spelling == TRUTH:
                is_truth = matches(self.distinct, "(?i)^(true|false)$")
                is_true = to_numpy(pc.starts_with(self.distinct, "t", ignore_case=True))
                values = np.where(is_truth, is_true, np.nan)
            else:
                values = to_numpy(self._digits(spelling).cast(pa.float64()))
            self._numbers[spelling] = values
        return self._numbers[spelling]

    def _digits(self, spelling: str) -> pa.Array:
        text = blanked(self.distinct, ~matches(self.distinct, _PATTERNS[spelling]))
        text = pc.replace_substring_regex(text, _ORNAMENTS[spelling], "")
        text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
        return pc.replace_substring(text, ",", ".")

    def number_vector(self, spelling: str, is_whole: bool) -> Vector:
        """Cells that are not so spelt become missing. Whole numbers become exact integers."""
        if spelling == POINT and self.plain:
            text, values = self.plain
        else:
            text = None
            distinct = _without_sentinels(self.numbers(spelling), self._tokens)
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
                text = self._digits(spelling).take(from_numpy(self.codes, missing))
            try:
                digits = pc.replace_substring_regex(blanked(text, missing), r"^\+|\.0*$", "")
                integers = to_numpy(digits.cast(pa.int64()))
            except pa.ArrowInvalid:  # written with an exponent, so already rounded
                integers = values.astype(np.int64)
        return Vector("number", integers, missing if missing.any() else None)
