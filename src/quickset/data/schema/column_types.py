"""The type rules: deciding from the evidence how a column of text is read, and reading it.

They are the same for the cells of a file and for the text in a frame.
"""

import re
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from quickset.data.frames.spelling import FEW_WORDS, STRAY_SHARE, Spelling
from quickset.data.frames.vector import Vector
from quickset.data.schema.cells import CLOCK, COMMA, POINT, TRUTH, Cells
from quickset.data.schema.dates import DATE_FORMATS, NOT_A_TIME, YEAR_FIRST, first_year_of
from quickset.data.schema.evidence import FEW_AMOUNTS, WITH_UNIT, Evidence, Examples, Fit
from quickset.runtime.errors import DataError, listing, warn

# A range of whole numbers wider than this is a measurement, not a few grades such as 1, 2, 3+.
FEW_GRADES = 20
# With these, a number that lacks the suffix is on another scale.
_MULTIPLIERS = re.compile(r"k|m|b|bn|mn|thousands?|millions?|billions?|lakhs?|crores?", re.I)
_NOUNS = {"number": "number", "datetime": "date", "boolean": "boolean"}


class AmbiguityError(DataError):
    """A value with two readings, which more of the file or an option may settle."""

    text: str  # the value
    option: str
    choices: list[str]  # of that option


@dataclass(frozen=True)
class Context:
    """What the rest of the table says.

    `decimal` is the mark that it shows, if any. With `trusts_points`, 1.234 is a fraction unless
    something shows otherwise. `place` puts a file's row in words; a frame has none.
    In scoring, a column keeps its mark from training if that is among `trusted_marks`.
    """

    decimal: str = ""
    trusts_points: bool = True
    place: Callable[[int], str] | None = None
    trusted_marks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reading:
    """How to read a column's cells. With `keeps_na`, NA is a level."""

    kind: str
    spelling: Spelling
    form: str = POINT
    is_whole: bool = False
    keeps_na: bool = False


def decimal_of(columns: Iterable[Evidence]) -> str:
    """The only decimal mark that the columns show, or ""."""
    shown = {evidence.decimal for evidence in columns} - {""}
    return shown.pop() if len(shown) == 1 else ""


def decide(
    name: str,
    evidence: Evidence,
    kind: str | None,
    told: Spelling,
    context: Context,
    trained: Spelling | None = None,
) -> Reading:
    """`kind` is the type that the user or the model has set, and `trained` the model's spelling."""
    told = replace(told, decimal=told.decimal or ("" if trained else context.decimal))
    if not evidence.present:
        return Reading(kind or "number", told)
    if kind != "datetime" and _are_truths(evidence):
        return Reading("category" if kind == "category" else "boolean", told, TRUTH, is_whole=True)
    best = evidence.best(_forms(evidence, kind, told, trained))
    form = best[0] if best else POINT
    fit, found = evidence.fit(form), "datetime" if "%" in form else "number"
    is_code = found == "number" and evidence.has_codes and not fit.has_fraction
    misfits = evidence.misfits_of(form) if best else evidence.first_texts
    fits_all = bool(best) and fit.hits == evidence.present
    if kind is None and not fits_all and not is_code:
        _point_out_units(name, evidence)
    is_typed = fits_all or (bool(best) and _are_strays(fit, evidence.present, misfits))
    if kind == "category" or (kind is None and (is_code or not is_typed)):
        keeps_na = not fits_all and (evidence.has_blanks or kind is not None)
        return Reading("category", told, keeps_na=keeps_na and "NA" not in told.missing)
    if not fits_all:
        origin = "inferred" if kind is None else "set" if trained is None else "trained"
        raise _misfit_error(name, misfits, kind or found, origin, told, context)
    if found == "datetime":
        return _date_reading(name, evidence, best, told, context, trained)
    if kind == "boolean" and (form == CLOCK or not _are_bits(fit)):
        raise DataError(
            f"Column {name!r} cannot be boolean: it holds numbers other than 0 and 1, from "
            f"{fit.low:g} to {fit.high:g}."
        )
    if form == CLOCK:
        return Reading("number", replace(told, is_clock=True), CLOCK)
    marks = list(dict.fromkeys(each[0] for each in best if each[0] in (POINT, COMMA)))
    mark = marks[0] if len(marks) == 1 else told.decimal
    if len(marks) > 1 and "number" in evidence.doubts:
        mark = mark or _settle_decimal(name, evidence, context, trained)
    is_whole = evidence.fit((mark or POINT) + form[1:]).is_whole
    unit = next(iter(evidence.units)) if form.endswith(WITH_UNIT) else ""
    return Reading(kind or found, replace(told, decimal=mark, unit=unit), mark or POINT, is_whole)


def _forms(
    evidence: Evidence, kind: str | None, told: Spelling, trained: Spelling | None
) -> list[str]:
    dates = [told.date_format] if told.date_format else list(DATE_FORMATS)
    if kind == "datetime":
        return dates
    forms = [POINT, COMMA]
    if _has_one_unit(evidence, kind, trained):
        forms = [POINT + WITH_UNIT, COMMA + WITH_UNIT]
    forms += [CLOCK] * (trained is None or trained.is_clock)
    return forms + dates * (kind in (None, "category"))


def _has_one_unit(evidence: Evidence, kind: str | None, trained: Spelling | None) -> bool:
    """A few whole amounts, such as 36 months and 60 months, are as well left a category."""
    if len(evidence.units) != 1:
        return False
    (unit,) = evidence.units
    if trained is not None:
        return unit == trained.unit
    fit, bare = (evidence.fit((evidence.decimal or POINT) + ending) for ending in (WITH_UNIT, ""))
    if bare.hits and _MULTIPLIERS.fullmatch(unit):
        return False
    is_measured = fit.has_fraction or len(evidence.amounts) > FEW_AMOUNTS
    return kind == "number" or (is_measured and 2 * bare.hits < fit.hits)


def _point_out_units(name: str, evidence: Evidence) -> None:
    is_measured = any(evidence.is_all(mark + WITH_UNIT) for mark in (POINT, COMMA))
    units = [unit for unit in evidence.units if unit not in ("st", "nd", "rd", "th")]
    is_spaced = all(" " in text for text in evidence.amounts)
    if is_measured and is_spaced and 1 < len(units) <= FEW_WORDS < len(evidence.amounts) // 2 + 1:
        warn(
            f"Column {name!r} holds numbers in several units ({listing(units)}), so they are not "
            "read as numbers. Convert them to one unit."
        )


def _are_bits(fit: Fit) -> bool:
    return not fit.has_fraction and fit.low >= 0 and fit.high <= 1


def _are_truths(evidence: Evidence) -> bool:
    """Whether the cells are true and false, some of which may be written as 1 and 0."""
    words, numbers = evidence.fit(TRUTH), evidence.fit(POINT)
    return words.hits > 0 and words.hits + numbers.hits == evidence.present and _are_bits(numbers)


def _are_strays(fit: Fit, present: int, misfits: Examples) -> bool:
    """Whether the cells that do not fit are mistakes, rather than levels of a category."""
    misses = present - fit.hits
    if fit.hits < 3:
        return False
    is_common = fit.hits >= (misses if not fit.has_fraction else min(misses, FEW_GRADES))
    if fit.has_fraction or fit.high - fit.low > FEW_GRADES:
        return misses <= STRAY_SHARE * present or (len(misfits) <= FEW_WORDS and is_common)
    return misses == 1 or misses <= STRAY_SHARE / 10 * present


def _misfit_error(
    name: str, misfits: Examples, kind: str, origin: str, told: Spelling, context: Context
) -> DataError:
    """`origin` tells whether the kind was "inferred", "set" by the user, or "trained"."""
    text, row = next(iter(misfits.items()))
    noun, is_inferred = _NOUNS[kind], origin == "inferred"
    claim = f"is set to {kind}" if origin == "set" else f"holds {noun}s"
    manner = f" written as {told.date_format}" if kind == "datetime" and told.date_format else ""
    manner = (manner or " spelt like the others") * text[:1].isdigit()
    if kind == "boolean":
        manner = " (true, false, 1 or 0)"
    if context.place is None:
        remedies = "Correct it, or make it missing"
        remedies += ", or list the column in categorical_features" * is_inferred
    else:
        remedies = "Correct it, or list it under missing"
        remedies += f", or set types to '{name}=category'" * is_inferred
        remedies += ", or set date_format" * (kind == "datetime")
    remedies += ", or make the column a category" * (origin == "set")
    return DataError(
        f"Column {name!r} {claim}, but {context.place(row) if context.place else 'a row'} "
        f"has {reprlib.repr(text)}, which is not a {noun}{manner}. {remedies}."
    )


def _doubt_error(
    name: str,
    doubt: tuple[str, int],
    context: Context,
    question: str,
    option: str,
    choices: list[str],
) -> AmbiguityError:
    text, row = doubt
    setting = f"{option} to {' or '.join(x if '%' in x else repr(x) for x in choices)}"
    place, remedy = "", f"Convert the column, or use quickset.train and set {setting}"
    if context.place is not None:
        place, remedy = f" in {context.place(row)}", f"Set {setting}"
    error = AmbiguityError(
        f"Column {name!r} has {text!r}{place}, and nothing shows {question}. {remedy}."
    )
    error.text, error.option, error.choices = text, option, choices
    return error


def _settle_decimal(
    name: str, evidence: Evidence, context: Context, trained: Spelling | None
) -> str:
    before = trained.decimal if trained else ""
    if before in context.trusted_marks:
        return before
    if context.decimal and (context.trusted_marks or before in ("", context.decimal)):
        return context.decimal
    if context.trusts_points and before != COMMA and "," not in evidence.doubts["number"][0]:
        return POINT
    question = "whether that mark starts the decimals or groups thousands"
    raise _doubt_error(
        name, evidence.doubts["number"], context, question, "decimal", [POINT, COMMA]
    )


def _date_reading(
    name: str,
    evidence: Evidence,
    best: list[str],
    told: Spelling,
    context: Context,
    trained: Spelling | None,
) -> Reading:
    form = best[0]
    if len(best) > 1 and "datetime" in evidence.doubts:
        form = _settle_order(name, evidence, best, context)
    is_shown = len(best) == 1 or "datetime" in evidence.doubts
    spelling = replace(told, date_format=form if is_shown else "")
    if trained is None and (years := evidence.fit(form).short_years):
        spelling = replace(spelling, first_year=first_year_of(years))
        if len(years) > 95:
            warn(
                f"The two-digit years in column {name!r} fill a century, and were taken to start "
                f"in {spelling.first_year}. Write them with four digits to be sure."
            )
    return Reading("datetime", spelling, form)


def _settle_order(name: str, evidence: Evidence, best: list[str], context: Context) -> str:
    if len(best) == 2 and YEAR_FIRST in best and evidence.present > FEW_GRADES:
        # Days mistaken for years scatter a short period over three decades.
        spans = {each: evidence.fit(each).high - evidence.fit(each).low for each in best}
        short, long = sorted(spans, key=lambda each: spans[each])
        if spans[long] > max(4 * spans[short], 20 * 365 * 86400):
            return short
    doubt = evidence.doubts["datetime"]
    mark, year = (
        re.findall(r"[-/.]", doubt[0])[0],
        "%y" if evidence.fit(best[0]).short_years else "%Y",
    )
    choices = [re.sub("[-/]", mark, each).replace("%Y", year) for each in best]
    question = "the order of day, month and year"
    raise _doubt_error(name, doubt, context, question, "date_format", choices)


def convert(cells: Cells, reading: Reading) -> Vector:
    if reading.kind == "category":
        vector = cells.category(["NA"] * reading.keeps_na)
        vector.told_kind = "category"
    elif reading.kind == "datetime":
        moments = cells.dates.read(replace(reading.spelling, date_format=reading.form))[0]
        vector = Vector("datetime", np.append(moments, NOT_A_TIME)[cells.codes])
    else:
        vector = cells.number_vector(reading.form, reading.is_whole or reading.kind == "boolean")
        if reading.kind == "boolean":
            vector = Vector("boolean", vector.data != 0, vector.missing)
    vector.spelling = reading.spelling
    return vector
