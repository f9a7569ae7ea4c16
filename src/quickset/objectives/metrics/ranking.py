"""Rows in falling order of score, from which ROC, gain and Lorenz curves are read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

ALL_BUT_SIGN = 2**63 - 1


@dataclass(frozen=True, eq=False)
class Ranking:
    """Totals down the list, at each distinct score."""

    scores: np.ndarray
    rows: np.ndarray  # the weight of the rows with at least this score
    outcomes: np.ndarray  # their weighted outcomes

    @classmethod
    def of(cls, scores: np.ndarray, weight: np.ndarray | None, rates: np.ndarray) -> "Ranking":
        """`rates` are the outcomes per unit of weight. Ranking them by themselves is quicker."""
        if weight is None and rates is scores:
            scores = rates = np.sort(scores)[::-1]
        else:
            order, ordered = _falling(scores)
            scores, rates = ordered, ordered if rates is scores else rates.take(order)
            weight = None if weight is None else weight.take(order)
        outcomes = rates if weight is None else weight * rates
        ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        kept = slice(None) if len(ends) == len(scores) else ends
        rows = ends + 1.0 if weight is None else weight.cumsum()[kept]
        return cls(scores[kept], rows, outcomes.cumsum()[kept])

    def places(self, scores: np.ndarray) -> np.ndarray:
        """Where each of the rows that were ranked stands among the distinct scores."""
        order, ordered = _falling(scores)
        places = np.zeros(len(scores), np.intp)
        places[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1])
        return places

    def roc_points(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates, from (0, 0)."""
        return _shares(self.rows - self.outcomes), _shares(self.outcomes)

    def gain_points(self) -> tuple[np.ndarray, np.ndarray]:
        """The share of rows taken and the share of outcomes caught, from (0, 0)."""
        return _shares(self.rows), _shares(self.outcomes)

    def gini(self) -> Any:
        """Twice the area between the gain curve and the diagonal, by the shoelace formula."""
        x, y = self.rows / self.rows[-1], self.outcomes
        return (x[1:] * y[:-1] - x[:-1] * y[1:]).sum() / y[-1]


def _falling(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of float64s from the highest, and the values in it.

    Sorting is several times as quick as argsort, so each row's number replaces its last bits.
    That misplaces only values that nearly tie, and a merge sort of almost sorted values is cheap.
    """
    numbers, bits = (1 << len(scores).bit_length()) - 1, scores.view(np.int64)
    order = bits >> 63
    order &= ALL_BUT_SIGN
    order ^= bits  # as integers, these rise with the scores
    order |= numbers
    order ^= np.arange(len(scores))
    np.invert(order, out=order)
    order.sort()
    order &= numbers
    ordered = scores.take(order)
    if (ordered[1:] <= ordered[:-1]).all():
        return order, ordered
    mended = np.argsort(-ordered, kind="stable")
    return order.take(mended), ordered.take(mended)


def _shares(totals: np.ndarray) -> np.ndarray:
    return np.append(0.0, totals / totals[-1])
