"""Deciding from the evidence how a column of text is read, and reading it."""

import re
import reprlib
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from quickset.data.arrow import from_strings
from quickset.data.frames.values import NUMBER, level_text, moment_in
from quickset.data.frames.vector import Vector
from quickset.data.schema import Column
from quickset.data.schema.cells import CLOCK, COMMA, POINT, TRUTH, Cells, tidy
from quickset.data.schema.dates import ISO, NOT_A_TIME, YEAR_FIRST
from quickset.data.schema.evidence import FEW_WORDS, Evidence, Fit
from quickset.runtime.errors import DataError

# A range of whole numbers wider than this is a measurement, not a few grades such as 1, 2, 3+.
FEW_GRADES = 20


class AmbiguityError(DataError):
    """A value with two readings, which more of the file or an option may settle."""


@dataclass(frozen=True)
class Context:
    """What the rest of the file says: its decimal mark, if it shows one, and where a row is."""

    decimal: str | None
    trusts_points: bool
    place: Callable[[int], str]


@dataclass(frozen=True)
class Reading:
    kind: str
    spelling: str = POINT
    is_whole: bool = False


def decimal_of(option: str | None, columns: Iterable[Evidence]) -> str | None:
    """The decimal mark that was set, or else the only one that the columns leave possible."""
    if option is not None:
        return POINT if option == "." else COMMA
    shown = set()
    for evidence in columns:
        best = evidence.best([POINT, COMMA])
        if len(best) == 1 and 2 * evidence.fits[best[0]].hits > evidence.present:
            shown.add(best[0])
    return shown.pop() if len(shown) == 1 else None


def decide(name: str, evidence: Evidence, kind: str | None, context: Context) -> Reading:
    """`kind` is the type that the schema or the user has set, if any."""
    if kind == "category" or not evidence.present:
        return Reading(kind or "number", ISO if kind == "datetime" else POINT)
    dates = [spelling for spelling in evidence.fits if "%" in spelling]
    allowed = {None: list(evidence.fits), "datetime": dates}.get(kind, [POINT, COMMA, CLOCK, TRUTH])
    best = evidence.best(allowed)
    spelling = best[0] if best else ISO if kind == "datetime" else POINT
    fit = evidence.fits.get(spelling, Fit())
    found = "datetime" if "%" in spelling else "boolean" if spelling == TRUTH else "number"
    if kind is None and found == "number" and evidence.has_codes and not fit.has_fraction:
        return Reading("category")
    if fit.hits < evidence.present:
        misfits = evidence.misfits.get(spelling, evidence.first_texts)
        if kind is None and not _are_strays(fit, evidence.present, len(misfits), found):
            return Reading("category")
        raise _misfit_error(name, misfits, found, kind is None, context)
    if len(best) > 1 and evidence.doubt:
        settle = _settle_date if found == "datetime" else _settle_decimal
        spelling = settle(name, evidence, best, context)
    is_whole = spelling in (POINT, COMMA) and evidence.fits[spelling].is_whole
    return Reading("boolean" if kind == "boolean" else found, spelling, is_whole)


def _are_strays(fit: Fit, present: int, n_words: int, kind: str) -> bool:
    """Whether the cells that do not fit are mistakes, rather than levels of a category."""
    misses = present - fit.hits
    if kind == "boolean" or fit.hits < 3:
        return False
    is_common = fit.hits >= (misses if not fit.has_fraction else min(misses, FEW_GRADES))
    if fit.has_fraction or fit.high - fit.low > FEW_GRADES:
        return misses <= 0.02 * present or (n_words <= FEW_WORDS and is_common)
    return misses == 1 or misses <= 0.002 * present


def _misfit_error(
    name: str, misfits: dict[str, int], kind: str, is_inferred: bool, context: Context
) -> DataError:
    text, row = next(iter(misfits.items()))
    noun = "date" if kind == "datetime" else "number"
    remedies = "Correct it, or list it under missing"
    if is_inferred:
        remedies += f", or set types to '{name}=category'"
    if kind == "datetime":
        remedies += ", or set date_format"
    return DataError(
        f"Column {name!r} holds {noun}s, but {context.place(row)} has {reprlib.repr(text)}, "
        f"which is not a {noun}{' spelt like the others' * text[:1].isdigit()}. {remedies}."
    )


def _settle_decimal(name: str, evidence: Evidence, best: list[str], context: Context) -> str:
    assert evidence.doubt is not None
    text, row = evidence.doubt
    if context.decimal:
        return context.decimal
    if context.trusts_points and "," not in text:
        return POINT
    raise AmbiguityError(
        f"Column {name!r} has {text!r} in {context.place(row)}, and nothing shows whether that "
        "mark starts the decimals or groups thousands. Set decimal to '.' or ','."
    )


def _settle_date(name: str, evidence: Evidence, best: list[str], context: Context) -> str:
    assert evidence.doubt is not None
    text, row = evidence.doubt
    if len(best) == 2 and YEAR_FIRST in best and evidence.present > FEW_GRADES:
        # Days mistaken for years scatter a short period over three decades.
        spans = {each: evidence.fits[each].high - evidence.fits[each].low for each in best}
        short, long = sorted(spans, key=lambda each: spans[each])
        if spans[long] > max(4 * spans[short], 20 * 365 * 86400):
            return short
    mark = re.findall(r"[-/.]", text)[0]
    choices = " or ".join(re.sub("[-/]", mark, each) for each in best)
    raise AmbiguityError(
        f"Column {name!r} has {text!r} in {context.place(row)}, and nothing shows the order of "
        f"day, month and year. Set date_format to {choices}."
    )


def convert(cells: Cells, reading: Reading) -> Vector:
    if reading.kind == "category":
        return cells.category()
    if reading.kind == "datetime":
        moments = cells.dates.get(reading.spelling, np.full(len(cells.distinct), NOT_A_TIME))
        return Vector("datetime", np.append(moments, NOT_A_TIME)[cells.codes])
    vector = cells.number_vector(reading.spelling, reading.is_whole or reading.kind == "boolean")
    if reading.kind == "boolean" and np.all(vector.data >> 1 == 0):
        return Vector("boolean", vector.data != 0, vector.missing)
    return vector


def known_levels(column: Column, cells: Cells, decimal: str | None) -> Vector:
    """A category whose texts are respelt as the column's levels: 2,50 may be its level "2.5"."""
    vector = cells.category()
    new = [i for i, text in enumerate(vector.levels) if level_text(text) not in column.codes]
    if not new or not column.levels:
        return vector
    values: np.ndarray | None = None
    if all(map(NUMBER.fullmatch, column.levels)):
        values = cells.numbers(decimal or POINT)
        values = np.where(np.isnan(values), cells.numbers(COMMA), values)
        # 007 is a code of its own, and a long one would be rounded onto its neighbour.
        new = [i for i in new if not vector.levels[i].isdigit()]
    elif all(moment_in(text) is not None for text in column.levels):
        values = next(iter(cells.dates.values())) if len(cells.dates) == 1 else None
    tidied = tidy(from_strings(column.levels)).to_pylist()
    originals = dict(zip(tidied, column.levels, strict=True))
    for position in new:
        text = None if values is None else level_text(values[position])
        if text is None or text not in column.codes:
            text = originals.get(vector.levels[position], vector.levels[position])
        vector.levels[position] = text
    return vector


def warn_of_lookalikes(name: str, vector: Vector) -> None:
    """Point out a rare level that differs from a common one only in case or a full stop."""
    if len(vector.levels) > 255:
        return
    counts = vector.level_counts()
    commonest: dict[str, int] = {}
    for position in np.argsort(-counts, kind="stable"):
        text = vector.levels[position]
        key = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        usual = commonest.setdefault(key, position)
        if len(key) > 1 and counts[usual] >= 20 * counts[position]:
            warnings.warn(
                f"Column {name!r} has both {vector.levels[usual]!r} and {text!r}. They are "
                "different levels; correct the file if they mean the same.",
                stacklevel=2,
            )
            return
