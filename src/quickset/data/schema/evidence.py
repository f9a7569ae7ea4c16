"""What a column's text shows about its type. It adds up, so batches and workers do not matter."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickset.data.arrow import from_numpy, text_ends, to_numpy
from quickset.data.frames.spelling import FEW_WORDS, MAY_HAVE_TYPE
from quickset.data.schema.cells import CLOCK, COMMA, POINT, PROBE, TRUTH, Cells, Floats, matches
from quickset.data.schema.dates import DATE_FORMATS

FEW_AMOUNTS = 10
GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
WITH_UNIT = " kg"  # after POINT or COMMA, the form of such a number with any unit
_CODE = r"^(0\d+|\d{20,})$"
Examples = dict[str, int]  # the first few texts, each with its row


@dataclass(frozen=True)
class Fit:
    """How one form fits: `hits` cells, which range from `low` to `high`."""

    hits: int = 0
    low: float = np.inf
    high: float = -np.inf
    has_fraction: bool = False
    short_years: frozenset[int] = frozenset()

    @classmethod
    def of(cls, values: np.ndarray, hits: int) -> "Fit":
        has_fraction = any(np.any(part > np.floor(part)) for part in (values[:PROBE], values))
        return cls(hits, np.fmin.reduce(values), np.fmax.reduce(values), has_fraction)

    def __add__(self, other: "Fit") -> "Fit":
        return Fit(
            self.hits + other.hits,
            min(self.low, other.low),
            max(self.high, other.high),
            self.has_fraction or other.has_fraction,
            self.short_years | other.short_years,
        )

    @property
    def is_whole(self) -> bool:
        return not self.has_fraction and max(-self.low, self.high) < 2.0**63


@dataclass
class Evidence:
    """`fits` has the forms that fit any of the `present` cells, and `misfits` what each does not.

    `doubts` has, for "number" and "datetime", a text that two forms read differently. `units`
    has the first few units, and `amounts` the first few texts that have one.
    """

    present: int = 0
    fits: dict[str, Fit] = field(default_factory=dict)
    misfits: dict[str, Examples] = field(default_factory=dict)
    first_texts: Examples = field(default_factory=dict)
    doubts: dict[str, tuple[str, int]] = field(default_factory=dict)
    units: Examples = field(default_factory=dict)
    amounts: Examples = field(default_factory=dict)
    has_codes: bool = False
    has_blanks: bool = False

    def joined(self, later: "Evidence") -> "Evidence":
        """The evidence of these rows and of later ones."""
        forms = self.fits | later.fits
        return Evidence(
            self.present + later.present,
            {form: self.fit(form) + later.fit(form) for form in forms},
            {form: _first(self.misfits_of(form), later.misfits_of(form)) for form in forms},
            _first(self.first_texts, later.first_texts),
            later.doubts | self.doubts,
            _first(self.units, later.units),
            _first(self.amounts, later.amounts, FEW_AMOUNTS),
            self.has_codes or later.has_codes,
            self.has_blanks or later.has_blanks,
        )

    def fit(self, form: str) -> Fit:
        """A form with a unit also fits numbers without one."""
        return self.fits.get(form) or self.fits.get(form.removesuffix(WITH_UNIT), _NO_FIT)

    def misfits_of(self, form: str) -> Examples:
        bare = self.misfits.get(form.removesuffix(WITH_UNIT), self.first_texts)
        return self.misfits.get(form, bare)

    def is_all(self, form: str) -> bool:
        return self.fit(form).hits == self.present

    def best(self, forms: list[str]) -> list[str]:
        """Those of `forms` that fit the most cells, if any fits one."""
        most = max([1, *(self.fit(form).hits for form in forms)])
        return [form for form in forms if self.fit(form).hits == most]

    @property
    def decimal(self) -> str:
        """The mark, if the column is mostly numbers and only one mark explains them."""
        best = self.best([POINT + WITH_UNIT, COMMA + WITH_UNIT])
        return best[0][0] if len(best) == 1 and 2 * self.fit(best[0]).hits > self.present else ""


_NO_FIT = Fit()


def evidence_of(cells: Cells | Floats, first_row: int = 0, wants_dates: bool = False) -> Evidence:
    if isinstance(cells, Floats):
        return _of_numbers(cells.values, None, (POINT,), first_row)
    quick = _of_plain(cells, first_row) if not wants_dates and cells.plain else None
    return quick or _of_distinct(cells, first_row, wants_dates)


def _of_numbers(
    values: np.ndarray, cells: Cells | None, forms: tuple[str, ...], first_row: int
) -> Evidence:
    is_missing = np.isnan(values)
    present = len(values) - int(np.count_nonzero(is_missing))
    if cells is not None and cells.weights is not None:
        present = int(cells.weights[~is_missing].sum())
    if not present:
        return Evidence()
    row, fit = int(is_missing.argmin()), Fit.of(values, present)
    text = str(values[row]) if cells is None else cells.text[row].as_py()
    misfits: dict[str, Examples] = {form: {} for form in forms}
    return Evidence(present, dict.fromkeys(forms, fit), misfits, {text: first_row + row})


def _of_plain(cells: Cells, first_row: int) -> Evidence | None:
    """The common case, without patterns. None if it needs a closer look."""
    assert cells.plain is not None
    text, values = cells.plain
    if text.null_count == len(text):
        return None
    data, ends = np.frombuffer(text.buffers()[2], np.uint8), text_ends(text)
    points = _first_points(data, ends)
    has_point = len(points) > 0
    if has_point and all(GROUPED.fullmatch(text[int(row)].as_py()) for row in points):
        return None  # 1.234 may be thousands
    found = _of_numbers(values, cells, (POINT,) if has_point else (POINT, COMMA), first_row)
    found.has_codes = not found.fit(POINT).has_fraction and _has_codes(text, data, ends, has_point)
    found.has_blanks = bool(cells.text.null_count)
    return found


def _of_distinct(cells: Cells, first_row: int, wants_dates: bool) -> Evidence:
    tally = _Tally(cells, first_row)
    if not tally.found.present:
        return tally.found
    if not cells.told.date_format and not matches(cells.distinct, MAY_HAVE_TYPE).any():
        return tally.found
    if not wants_dates:
        tally.try_numbers()
    if tally.found.is_all(POINT) or tally.found.is_all(COMMA):
        return tally.found
    tally.try_dates(is_guess=not (wants_dates and cells.told.date_format))
    for form in () if wants_dates else (CLOCK, TRUTH):
        tally.note(form, cells.numbers(form))
    return tally.found


class _Tally:
    """Gathers the evidence of one batch, from what each form makes of its distinct texts."""

    def __init__(self, cells: Cells, first_row: int) -> None:
        self._cells, self._first_row = cells, first_row
        self._counts = np.bincount(cells.codes + 1, cells.weights)[1:].astype(np.int64)
        self.found = Evidence(int(self._counts.sum()), has_blanks=cells.has_blanks)
        self.found.first_texts = self._examples(self._counts > 0)

    def try_numbers(self) -> None:
        cells, found = self._cells, self.found
        rivals, units = [cells.numbers(POINT), cells.numbers(COMMA)], cells.units[1]
        has_unit = np.zeros(len(self._counts), bool)
        if units is not None:
            has_unit = to_numpy(pc.is_valid(units)) & ~np.isnan(rivals).all(axis=0)
            for unit in pc.unique(units.filter(from_numpy(has_unit)))[: FEW_WORDS + 1]:
                (row,) = self._examples(to_numpy(pc.equal(units, unit)), 0).values()
                found.units[unit.as_py()] = row
            found.amounts = self._examples(has_unit, FEW_AMOUNTS)
        for mark, values in zip((POINT, COMMA), rivals, strict=True):
            self.note(mark, np.where(has_unit, np.nan, values))
            if found.units:
                self.note(mark + WITH_UNIT, values)
        self._note_doubt("number", rivals)
        found.has_codes = POINT in found.fits and bool(matches(cells.distinct, _CODE).any())

    def try_dates(self, is_guess: bool) -> None:
        dates, told, rivals = self._cells.dates, self._cells.told, []
        if not dates.has_any:
            return
        for form in [told.date_format] if told.date_format else DATE_FORMATS:
            moments, years = dates.read(replace(told, date_format=form), is_guess)
            rivals.append(np.where(np.isnat(moments), np.nan, moments.astype("M8[s]").view("i8")))
            self.note(form, rivals[-1], frozenset(years))
        self._note_doubt("datetime", rivals)

    def note(self, form: str, values: np.ndarray, years: frozenset[int] = frozenset()) -> None:
        if not (is_miss := np.isnan(values)).all():
            fit = Fit.of(values, int(self._counts[~is_miss].sum()))
            self.found.fits[form] = replace(fit, short_years=years)
            self.found.misfits[form] = self._examples(is_miss)

    def _note_doubt(self, kind: str, rivals: list[np.ndarray]) -> None:
        for example in self._examples(np.fmin.reduce(rivals) < np.fmax.reduce(rivals), 0).items():
            self.found.doubts[kind] = example

    def _examples(self, where: np.ndarray, few: int = FEW_WORDS) -> Examples:
        if not len(positions := np.flatnonzero(where)[: few + 1]):
            return {}
        rows = [self._first_row + int((self._cells.codes == each).argmax()) for each in positions]
        texts = self._cells.distinct.take(from_numpy(positions)).to_pylist()
        return dict(zip(texts, rows, strict=True))


def _first(examples: Examples, later: Examples, few: int = FEW_WORDS) -> Examples:
    both = dict(examples)
    for text, row in later.items():
        if len(both) <= few:
            both.setdefault(text, row)
    return both


def _first_points(data: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The rows of the first few cells that have a point."""
    for end in (ends[min(PROBE, len(ends) - 1)], ends[-1]):
        found = np.flatnonzero(data[ends[0] : end] == ord("."))[:PROBE] + ends[0]
        if len(found):
            break
    return np.searchsorted(ends, found.astype(ends.dtype), side="right") - 1


def _has_codes(text: pa.Array, data: np.ndarray, ends: np.ndarray, has_point: bool) -> bool:
    """Whether any cell is digits with a leading zero, or more digits than an integer holds."""
    lengths = np.diff(ends)
    starts = ends[:-1][lengths > 1]
    second = data[starts[data[starts] == ord("0")] + 1]
    is_suspect = np.any(second != ord(".")) or (not has_point and lengths.max() >= 20)
    return bool(is_suspect and matches(text, _CODE).any())
