"""Derived features as flat tables, and the kernel that computes them. Java and C read the same.

A formula is a row of `steps`: its operation, where its `inputs` start and their count, and where
its `numbers` start and their count. By operation, the numbers are:

    TABLE, SEARCH  low and size for each input; for SEARCH the keys; then the values
    PROJECTION     weight, centre, low and high for each input
    HOUR and on    the date's origin
"""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from quickset.data.binning.search import read_value
from quickset.data.matrix import Matrix
from quickset.model.derived import (
    END_SECOND,
    FIRST_SECOND,
    Arithmetic,
    Calendar,
    CalendarPart,
    Derived,
    Lookup,
    Operator,
    Projection,
    TextScore,
)
from quickset.model.derived.sources import renumbered
from quickset.model.derived.text import Grams
from quickset.model.forest import starts_of
from quickset.model.predict.request import (
    ScoreRequest,
    column_source,
    extra_layout,
    packed_request,
)
from quickset.runtime.jit.intrinsics import (
    array_at,
    one_if,
    optimization_barrier,
    stack_array,
    start_of,
)
from quickset.runtime.jit.kernels import inline, kernel
from quickset.runtime.jit.memory import Float64s, Int64s, Struct, data_address
from quickset.runtime.jit.vectors import load, splat, store, where

OPERATIONS = (
    "TABLE", "SEARCH", "PROJECTION", "DIFFERENCE", "PRODUCT", "RATIO",
    "HOUR", "WEEKDAY", "DAY", "MONTH", "DAY_OF_YEAR", "TEXT",
)  # fmt: skip
TABLE, SEARCH, PROJECTION, DIFFERENCE, PRODUCT, RATIO, HOUR, WEEKDAY, DAY, MONTH = range(10)
TEXT = OPERATIONS.index("TEXT")
STEP_WORDS = 5
DAY_SECONDS = 86_400
ROWS_AT_ONCE = 1024  # so that the inputs stay in the cache from one formula to the next
TERM_ROWS = 64


class Formulas(Struct):
    n_columns: int
    steps: Int64s
    inputs: Int64s
    numbers: Float64s


def formula_tables(derived: Sequence[Derived]) -> dict[str, np.ndarray]:
    described = [_formula(each) for each in derived]
    n_inputs, n_numbers = [len(each.inputs) for each in derived], [len(n) for _, n in described]
    steps = [operation for operation, _ in described], starts_of(n_inputs)[:-1], n_inputs
    return {
        "steps": np.column_stack([*steps, starts_of(n_numbers)[:-1], n_numbers]).astype(np.int64),
        "inputs": np.array([index for each in derived for index in each.inputs], np.int64),
        "numbers": np.concatenate([np.zeros(0), *(numbers for _, numbers in described)]),
    }


def _formula(feature: Derived) -> tuple[int, Any]:
    match feature:
        case Lookup():
            ranges = np.column_stack([feature.lows, feature.sizes]).ravel()
            numbers = np.concatenate([ranges, feature.keys, feature.values])
            return SEARCH if len(feature.keys) else TABLE, numbers
        case Projection():
            return PROJECTION, feature.terms.ravel()
        case Arithmetic():
            return DIFFERENCE + get_args(Operator).index(feature.operator), []
        case Calendar():
            return HOUR + get_args(CalendarPart).index(feature.part), [float(feature.origin)]
    return TEXT, []


class Deriver:
    """Computes a model's derived features for any rows."""

    def __init__(self, derived: Sequence[Derived], n_columns: int) -> None:
        self._count = len(derived)
        self._texts = {k: each for k, each in enumerate(derived) if isinstance(each, TextScore)}
        # Only the columns that are read, so that a wide table costs no more than a narrow one.
        self._read = sorted({i for each in derived for i in each.inputs if i < n_columns})
        is_kept = np.arange(n_columns + len(derived)) >= n_columns
        is_kept[self._read] = True
        tables = formula_tables(renumbered(derived, is_kept))
        self.formulas = Formulas(n_columns=len(self._read), **tables)

    def __call__(self, columns: Matrix) -> np.ndarray:
        """(derived features, rows)."""
        values, grams = np.empty((self._count, len(columns))), dict[int, Grams]()
        for place, score in self._texts.items():
            if (column := score.inputs[0]) not in grams:
                grams[column] = Grams.of(columns.texts.get(column, np.full(len(columns), None)))
            values[place] = grams[column].scores(score.weights)
        if len(self._texts) == self._count:
            return values
        columns = Matrix.of_columns(columns.columns(self._read))
        extra, nothing = extra_layout(columns), np.zeros(0, np.int64)
        request = packed_request(columns.block, extra, nothing, True, range(0), False, values)
        for first in range(0, len(columns), ROWS_AT_ONCE):
            count, out = min(ROWS_AT_ONCE, len(columns) - first), values.ravel()[first:]
            address = self.formulas.address
            derive.raw(address, request, first, count, data_address(out), len(out), len(columns))
        return values


@inline
def _source(
    formulas: Formulas, request: ScoreRequest, place: int, first: int, out: Float64s, stride: int
) -> tuple[int, int, int]:
    """The address of an input's first value, its stride and its item size."""
    feature = formulas.inputs[place]
    if feature >= formulas.n_columns:
        return start_of(out) + 8 * stride * (feature - formulas.n_columns), 8, 8
    address, step, size = column_source(request, feature)
    return address + first * step, step, size


@inline
def _calendar_part(operation: int, seconds: float) -> float:
    if not FIRST_SECOND <= seconds < END_SECOND:
        return np.nan
    whole = np.int64(seconds)
    days, second = divmod(whole - (whole > seconds) - FIRST_SECOND, DAY_SECONDS)
    if operation == HOUR:
        return second / 3600
    if operation == WEEKDAY:
        return np.float64(days % 7)
    # Years that begin in March end in the leap day. The remainders count quarters of a day.
    century, quarters = divmod(4 * (days + 306) + 3, 146_097)
    year, quarters = divmod(quarters | 3, 1461)
    month, fifths = divmod(5 * (quarters >> 2) + 2, 153)
    if operation == DAY:
        return np.float64(fifths // 5 + 1)
    if operation == MONTH:
        return np.float64((month + 2) % 12 + 1)
    is_leap = (year if year else century) & 3 == 0
    return np.float64((quarters >> 2) + (60 + is_leap if month < 10 else -305))


@inline
def _looked_up(numbers: Float64s, n_keys: int, key: float) -> float:
    last = len(numbers) - 1
    if not n_keys:
        return numbers[min(int(key), last)]
    start, count = 0, n_keys
    while count > 1:
        optimization_barrier()
        start += (count >> 1) * one_if(numbers[start + (count >> 1)] <= key)
        count -= count >> 1
    return numbers[n_keys + start if numbers[start] == key else last]


@inline
def _add_terms(
    term: Float64s, address: int, gap: int, size: int, sums: Float64s, adds: int, copied: Float64s
) -> int:
    """One input of a projection, in vectors. Returns the rows done, which leaves the last few."""
    weight, centre, low, high = term[0], term[1], splat(term[2], 8), splat(term[3], 8)
    done = len(sums) - len(sums) % TERM_ROWS
    for first in range(0, done, TERM_ROWS):
        values = array_at(address + first * gap, TERM_ROWS, np.float64)
        if gap != 8 or size != 8:
            values = copied
            for row in range(TERM_ROWS):
                optimization_barrier()
                copied[row] = read_value(address + (first + row) * gap, size)
        for row in range(0, TERM_ROWS, 8):
            x = load(values, row, 8)
            before = load(sums, first + row, 8) if adds else splat(0.0, 8)
            own = (min(max(x, low), high) - centre) * weight
            store(sums, first + row, before + where(x == x, own, 0.0))
    return done


@kernel
def derive(
    formulas: Formulas, request: ScoreRequest, first: int, count: int, out: Float64s, stride: int
) -> None:
    """Write each formula's values for `count` rows from `first`, `stride` apart; but for TEXT."""
    copied = stack_array(TERM_ROWS, np.float64)
    for index in range(len(formulas.steps) // STEP_WORDS):
        step = formulas.steps[index * STEP_WORDS :]
        operation, n_inputs, values = step[0], step[2], out[index * stride :][:count]
        numbers = formulas.numbers[step[3] :][: step[4]]
        for k in range(n_inputs if operation != TEXT else 0):
            address, gap, size = _source(formulas, request, step[1] + k, first, out, stride)
            done = 0
            if operation == PROJECTION:
                done = _add_terms(numbers[4 * k :], address, gap, size, values, k, copied)
            for row in range(done, count):
                optimization_barrier()
                x, value = read_value(address + row * gap, size), values[row] if k else 0.0
                if operation == PROJECTION:
                    clipped = min(max(x, numbers[4 * k + 2]), numbers[4 * k + 3])
                    value += numbers[4 * k] * (clipped - numbers[4 * k + 1]) if x == x else 0.0
                elif operation < PROJECTION:
                    code, n_codes = x - numbers[2 * k], numbers[2 * k + 1]
                    is_known = 0 <= code < n_codes and np.int64(code) == code
                    value = value * (n_codes + 1) + (code if is_known else n_codes)
                elif operation >= HOUR:
                    value = _calendar_part(operation, x + numbers[0])
                elif not k:
                    value = x
                elif operation == RATIO:
                    value = value / x if x != 0 else np.nan
                else:
                    value = value - x if operation == DIFFERENCE else value * x
                values[row] = value
        if operation < PROJECTION:
            table = numbers[2 * n_inputs :]
            n_keys = len(table) >> 1 if operation == SEARCH else 0
            for row in range(count):
                optimization_barrier()
                values[row] = _looked_up(table, n_keys, values[row])
