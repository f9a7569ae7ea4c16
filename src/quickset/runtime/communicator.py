"""The other workers of a fit, and sums that come out the same however rows are divided.

Every worker runs the same code on its own run of rows and meets the others in the same calls.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from quickset.runtime.errors import QuicksetError

LIMB_BITS = 31


class Communicator:
    """A fit in one process. `quickset.distributed` overrides how workers meet."""

    rank = 0
    size = 1

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value, in the order of their rows."""
        return [value]

    def reduce(self, values: np.ndarray, operation: np.ufunc) -> np.ndarray:
        """Every worker's array, combined item by item with `np.add` or `np.maximum`."""
        return values

    def decide(self, value: Any, function: Callable[[list[Any]], Any]) -> Any:
        """`function` of what `gather` would return, for values too large to send to everyone."""
        return function(self.gather(value))

    @contextmanager
    def together(self) -> Iterator[None]:
        """If one worker's rows are refused in this block, which must not meet others, all are."""
        refusal = None
        try:
            yield
        except QuicksetError as error:
            refusal = error
        for each in self.gather(refusal):
            if each is not None:
                raise each

    def sum(self, integers: np.ndarray) -> np.ndarray:
        return self.reduce(integers, np.add)

    def sum_rows(self, table: np.ndarray, rows: np.ndarray) -> None:
        """`sum` of some rows of a table, in place."""
        table[rows] = self.sum(table[rows])

    def count(self, number: Any) -> int:
        return int(self.sum(np.array([number], np.int64))[0])

    def peak(self, values: Any) -> float:
        """The largest value, or 0 if that is larger."""
        return float(self.reduce(np.array([np.max(values, initial=0.0)]), np.maximum)[0])

    def before(self, counts: np.ndarray) -> np.ndarray:
        """The sum of `counts` over the workers that hold earlier rows."""
        return sum(self.gather(counts)[: self.rank], np.zeros_like(counts))

    def group_sums(self, values: np.ndarray, groups: np.ndarray | None, size: int) -> np.ndarray:
        """Sums of floats for groups 0 to size - 1, to 62 bits below the largest value."""
        exponent = math.frexp(self.peak(np.abs(values)))[1]
        rest, sums = np.ldexp(values, -exponent), np.zeros(size)
        for limb in (1, 2):
            rest *= 2.0**LIMB_BITS
            digits = rest.astype(np.int64)
            rest -= digits
            totals = np.zeros(size, np.int64)
            if groups is None:
                totals[0] = digits.sum()
            else:
                np.add.at(totals, groups, digits)
            sums += np.ldexp(self.sum(totals), exponent - limb * LIMB_BITS)
        return sums

    def total(self, values: np.ndarray) -> float:
        return float(self.group_sums(values, None, 1)[0])


ALONE = Communicator()
