"""Choosing a category's levels from the counts of its texts."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from operator import countOf
from typing import Any

import numpy as np

from quickset.data.frames.spelling import Spelling
from quickset.data.frames.values import (
    NUMBER,
    TRUTH_NUMBERS,
    level_text,
    may_be_respelt,
    moment_in,
    other_spellings,
    sorted_levels,
    tidied,
)
from quickset.data.frames.vector import Vector
from quickset.data.schema import Column, level_hashes
from quickset.runtime.errors import DataError, warn
from quickset.runtime.limits import MAX_LEVELS

# A column with more levels than this loses those seen once, which can teach nothing.
MANY_LEVELS = 255
# Among names or identifiers, only a level with this many rows is kept, such as "unknown".
ROWS_BEYOND_ONE_PERSON = 5
# About one new level in 4,096 passes for a rare one. More bits would tell more about the texts.
SPARE_HASH_BITS = 12
MOST_RARE_HASHES = 200_000
# Text has at least so many distinct values, with so many words in the mean. A name has fewer.
FEWEST_TEXTS, WORDS_IN_PHRASE, WORDS_IN_PROSE = 33, 2.5, 8
EXTRA_BYTES_IN_WORD = 12  # in UTF-8, of a script that is written without spaces


def merged_counts(counts: Counter[str], missing: frozenset[str] | None) -> Counter[str]:
    """With one entry for each level. Text that is not declared loses its padding and `missing`.

    "2.0" is the level "2", unless the column also spells that number another way.
    """
    counts = counts.copy()

    def move(text: str, level: str | None) -> None:
        if level != text:
            count = counts.pop(text)
            if level:
                counts[level] += count

    odd = may_be_respelt(counts)
    if missing is not None:
        for place, text in enumerate(odd):
            odd[place] = tidied(text) if tidied(text) in counts else text.strip()
            move(text, odd[place])
        for token in missing:
            counts.pop(token, None)
    spellings: dict[str | None, list[str]] = {}
    for text in dict.fromkeys(odd):
        if text in counts and (level := level_text(text)) != text:
            spellings.setdefault(level, []).append(text)
    for level, texts in spellings.items():
        if level in TRUTH_NUMBERS or (len(texts) == 1 and level not in counts):
            for text in texts:
                move(text, level)
    for word, number in TRUTH_NUMBERS.items():
        if word in counts and number in counts:
            move(word, number)
    return counts


def are_phrases(texts: Collection[Any], n_words: float = WORDS_IN_PHRASE) -> bool:
    """Whether distinct texts have enough words to be read as text, and not only as levels."""
    if len(texts) < FEWEST_TEXTS:
        return False
    joined = " ".join(map(str.strip, filter(None, texts)))
    extra = 0 if joined.isascii() else len(joined.encode(errors="replace")) - len(joined)
    found = max(joined.count(" ") + 1, extra / EXTRA_BYTES_IN_WORD)
    return found >= n_words * len(texts)


def with_levels(column: Column, counts: Counter[str]) -> Column:
    """The column with the levels that it lacks, after its own, which keep their codes."""
    fewest = max(_fewest_rows(counts), 1 + column.forgot_levels)
    is_prose = column.is_text and are_phrases(counts, WORDS_IN_PROSE)
    fewest = max(fewest, ROWS_BEYOND_ONE_PERSON * is_prose)
    new = [text for text in counts if column.code(text) is None] if column.levels else list(counts)
    kept = new if fewest == 1 else [text for text in new if counts[text] >= fewest]
    check_level_count(column.name, len(column.levels) + len(kept))
    column = replace(column, levels=column.levels + sorted_levels(kept))
    if len(kept) == len(new):
        return column
    column = replace(column, forgot_levels=True)
    if column.is_blank:
        return column
    if column.is_text and 2 * len(kept) < len(new):  # new texts are to be expected
        return replace(column, rare_hashes=bytes(4), rare_mask=0)
    return _with_rare(column, [text for text in new if counts[text] < fewest])


def check_level_count(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise DataError(f"Column {name!r} has {count:,} levels; the limit is {MAX_LEVELS:,}.")


def _fewest_rows(counts: Counter[str]) -> int:
    """That a level needs. Near-unique text is names or identifiers, however small the table."""
    n_single = countOf(counts.values(), 1)
    are_many = n_single > 20 or (n_single > 3 and 2 * n_single >= counts.total())
    if are_many and n_single >= 0.9 * len(counts):
        return ROWS_BEYOND_ONE_PERSON
    return 2 if len(counts) > MANY_LEVELS or (are_many and n_single >= 0.75 * len(counts)) else 1


def _with_rare(column: Column, texts: list[str]) -> Column:
    """Short hashes tell a rare level from a new one, without the text of either."""
    before = np.frombuffer(column.rare_hashes, "<u4")
    if len(before) + len(texts) > MOST_RARE_HASHES:  # every text then passes for rare
        return replace(column, rare_hashes=bytes(4), rare_mask=0)
    mask = column.rare_mask if len(before) else (1 << len(texts).bit_length() + SPARE_HASH_BITS) - 1
    others = (other_spellings(text, column.spelling.decimal) for text in may_be_respelt(texts))
    hashes = np.union1d(before, level_hashes([*texts, *set().union(*others)], mask))
    return replace(column, rare_hashes=hashes.astype("<u4").tobytes(), rare_mask=mask)


def respelt(column: Column, vector: Vector, spelling: Spelling) -> Vector:
    """A file's texts as the column's levels, if those are numbers or dates: 2,50 may be "2.5"."""
    new = [i for i, text in enumerate(vector.levels) if column.code(text) is None]
    if not new or not column.levels:
        return vector
    readers: list[Callable[[str], Any]] = []
    if all(map(NUMBER.fullmatch, column.levels)):
        readers = [Spelling(decimal=mark).number for mark in (spelling.decimal or ".", ",")]
        new = [i for i in new if not vector.levels[i].isdigit()]  # 007 is a code of its own
    elif all(moment_in(text) is not None for text in column.levels):
        readers = [spelling.moment]
    for position in new if readers else ():
        values = (read(vector.levels[position]) for read in readers)
        level = level_text(next((value for value in values if value is not None), None))
        if level and level in column.codes:
            vector.levels[position] = level
    return vector


def warn_of_lookalikes(name: str, vector: Vector) -> None:
    """Point out a rare level that differs from a common one only in case or a full stop."""
    if len(vector.levels) > MANY_LEVELS:
        return
    counts = vector.level_counts()
    commonest: dict[str, int] = {}
    for position in np.argsort(-counts, kind="stable"):
        text = vector.levels[position]
        key = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        usual = commonest.setdefault(key, position)
        if len(key) > 1 and counts[usual] >= 20 * counts[position]:
            warn(
                f"Column {name!r} has both {vector.levels[usual]!r} and {text!r}. They are "
                "different levels; correct the file if they mean the same."
            )
            return
