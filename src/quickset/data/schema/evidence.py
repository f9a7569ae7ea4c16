"""What a column's text shows about its type, gathered batch by batch."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from quickset.data.arrow import from_numpy, text_ends
from quickset.data.schema.cells import CLOCK, COMMA, POINT, PROBE, TRUTH, Cells, Floats, matches

FEW_WORDS = 5
GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
_CODE = r"^(0\d+|\d{20,})$"


@dataclass
class Fit:
    """How one spelling fits: `hits` cells, which range from `low` to `high`."""

    hits: int = 0
    low: float = np.inf
    high: float = -np.inf
    has_fraction: bool = False

    def add(self, values: np.ndarray, hits: int) -> None:
        self.hits += hits
        self.low = np.fmin.reduce(values, initial=self.low)
        self.high = np.fmax.reduce(values, initial=self.high)
        self.has_fraction = self.has_fraction or any(
            np.any(part > np.floor(part)) for part in (values[:PROBE], values)
        )

    @property
    def is_whole(self) -> bool:
        return not self.has_fraction and max(-self.low, self.high) < 2.0**63


@dataclass
class Evidence:
    """`fits` has the spellings that fit any cell, and `misfits` the first texts that each does
    not fit, with their rows. `doubt` is a text that two spellings read differently.
    """

    present: int = 0
    fits: dict[str, Fit] = field(default_factory=dict)
    misfits: dict[str, dict[str, int]] = field(default_factory=dict)
    first_texts: dict[str, int] = field(default_factory=dict)
    doubt: tuple[str, int] | None = None
    has_codes: bool = False

    def add(self, cells: Cells | Floats, first_row: int, wants_dates: bool = False) -> None:
        if isinstance(cells, Floats):
            self._add_floats(cells.values, first_row)
        elif wants_dates or not cells.plain or not self._add_plain(cells, first_row):
            self._add_distinct(cells, first_row, wants_dates)

    def joined(self, later: "Evidence") -> "Evidence":
        """The evidence of these rows and of later ones."""
        both = Evidence(
            present=self.present + later.present,
            first_texts=_extend(dict(self.first_texts), later.first_texts),
            doubt=self.doubt or later.doubt,
            has_codes=self.has_codes or later.has_codes,
        )
        for spelling in self.fits | later.fits:
            a, b = self.fits.get(spelling, Fit()), later.fits.get(spelling, Fit())
            ends = min(a.low, b.low), max(a.high, b.high)
            both.fits[spelling] = Fit(a.hits + b.hits, *ends, a.has_fraction or b.has_fraction)
            ours, theirs = (each.misfits.get(spelling, each.first_texts) for each in (self, later))
            both.misfits[spelling] = _extend(dict(ours), theirs)
        return both

    def _add_floats(self, values: np.ndarray, first_row: int) -> None:
        is_missing = np.isnan(values)
        if present := len(values) - int(np.count_nonzero(is_missing)):
            self._fit(POINT).add(values, present)
            row = int(is_missing.argmin())
            self._finish(present, {str(values[row]): first_row + row}, {POINT})

    def _add_plain(self, cells: Cells, first_row: int) -> bool:
        """The common case, without patterns. False if it needs a closer look."""
        assert cells.plain is not None
        text, values = cells.plain
        present = len(values) - int(np.count_nonzero(np.isnan(values)))
        if not present:
            return True
        data, ends = np.frombuffer(text.buffers()[2], np.uint8), text_ends(text)
        points = _first_points(data, ends)
        has_point = len(points) > 0
        if has_point and all(GROUPED.fullmatch(text[int(row)].as_py()) for row in points):
            return False  # 1.234 may be thousands
        fitted = (POINT,) if has_point else (POINT, COMMA)
        for spelling in fitted:
            self._fit(spelling).add(values, present)
        if not self.has_codes and not self.fits[POINT].has_fraction:
            self.has_codes = _has_codes(text, data, ends, has_point)
        row = int(np.isnan(values).argmin())
        self._finish(present, {text[row].as_py(): first_row + row}, set(fitted))
        return True

    def _fit(self, spelling: str) -> Fit:
        if spelling not in self.fits:
            self.fits[spelling] = Fit()
            self.misfits[spelling] = dict(self.first_texts)
        return self.fits[spelling]

    def _finish(self, present: int, texts: dict[str, int], fitted: set[str]) -> None:
        """Note the batch's first `texts` against every spelling that fitted none of it."""
        self.present += present
        others = [each for name, each in self.misfits.items() if name not in fitted]
        for examples in (self.first_texts, *others):
            _extend(examples, texts)

    def _add_distinct(self, cells: Cells, first_row: int, wants_dates: bool) -> None:
        if not len(cells.distinct):
            return
        counts = np.bincount(cells.codes + 1)[1:]

        def examples(where: np.ndarray) -> dict[str, int]:
            positions = np.flatnonzero(where)[: FEW_WORDS + 1]
            rows = [first_row + int((cells.codes == each).argmax()) for each in positions]
            texts = cells.distinct.take(from_numpy(positions)).to_pylist()
            return dict(zip(texts, rows, strict=True))

        readings = _readings(cells, wants_dates)
        for spelling, values in readings.items():
            is_miss = np.isnan(values)
            self._fit(spelling).add(values, int(counts[~is_miss].sum()))
            _extend(self.misfits[spelling], examples(is_miss))
        for group in ([POINT, COMMA], [name for name in readings if "%" in name]):
            rivals = np.array([readings[name] for name in group if name in readings])
            if self.doubt is None and len(rivals) > 1:
                differs = np.fmin.reduce(rivals) < np.fmax.reduce(rivals)
                self.doubt = next(iter(examples(differs).items()), None)
        if POINT in readings:
            self.has_codes = self.has_codes or bool(matches(cells.distinct, _CODE).any())
        self._finish(int(counts.sum()), examples(counts > 0), set(readings))

    def is_all(self, spelling: str) -> bool:
        return self.fits.get(spelling, Fit()).hits == self.present

    def best(self, spellings: list[str]) -> list[str]:
        """Those of `spellings` that fit the most cells."""
        hits = Counter({name: self.fits[name].hits for name in spellings if name in self.fits})
        return [name for name, count in hits.items() if count == max(hits.values())]


def _readings(cells: Cells, wants_dates: bool) -> dict[str, np.ndarray]:
    """The floats that each spelling makes of the distinct texts, if it fits any."""
    readings = {
        name: np.where(np.isnat(moments), np.nan, moments.astype("M8[s]").view(np.int64))
        for name, moments in cells.dates.items()
    }
    if not wants_dates:
        readings |= {name: cells.numbers(name) for name in (POINT, COMMA, CLOCK, TRUTH)}
    return {name: values for name, values in readings.items() if not np.isnan(values).all()}


def _extend(examples: dict[str, int], more: dict[str, int]) -> dict[str, int]:
    for text, row in more.items():
        if len(examples) <= FEW_WORDS:
            examples.setdefault(text, row)
    return examples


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
