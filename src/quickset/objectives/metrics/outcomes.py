"""Predictions beside their targets, with the sums that several metrics share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from quickset.objectives.metrics.by_query import QueryScores
from quickset.objectives.metrics.censored import CensoredScores
from quickset.objectives.metrics.ranking import Ranking
from quickset.objectives.objective import Objective, Sample
from quickset.runtime.communicator import ALONE
from quickset.runtime.jit.array_math import logarithms

CACHED_ROWS = 2**14  # averaged at a time, so that intermediate results stay in the cache
SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The rows that count, each reduced to a few numbers.

    `expected` is set against `actual`. For two classes they are the probability of the second
    and whether it came true; for more, the same of the predicted class; for several quantiles,
    the one nearest the median and the target. Several targets have a column each, and are judged
    one by one, in `by_target`.
    """

    objective: Objective
    kept: slice | np.ndarray  # among the rows that were given
    target: np.ndarray
    weight: np.ndarray
    is_weighted: bool  # otherwise every weight is 1
    actual: np.ndarray
    expected: np.ndarray
    exposure: np.ndarray | None = None
    labels: np.ndarray | None = None  # the predicted classes
    truth: np.ndarray | None = None  # the probability given to the true class
    quantiles: np.ndarray | None = None  # (rows, levels)
    probabilities: np.ndarray | None = None  # of more than two classes; reports do without
    parameters: np.ndarray | None = None  # (rows, parameters) of distributions
    offset: np.ndarray | None = (
        None  # (1 or outputs, rows), log exposure included; not for it alone
    )
    group: np.ndarray | None = None  # codes of rows that are not independent
    targets: Any = None  # all that is known of the rows, such as their queries

    @cached_property
    def by_query(self) -> QueryScores:
        return QueryScores(self.objective, self.targets, self.expected, self.weight)

    @cached_property
    def censored(self) -> CensoredScores:
        return CensoredScores(self.objective, self.targets, self.expected, self.weight)

    def mean(self, formula: Callable[..., np.ndarray], *columns: np.ndarray) -> np.float64:
        """The weighted mean over the rows of `formula(*columns)`."""
        return self._mean_by_parts(lambda rows: formula(*(column[rows] for column in columns)))

    def _mean_by_parts(self, values_of: Callable[[slice], np.ndarray]) -> np.float64:
        total = 0.0
        for first in range(0, len(self.weight), CACHED_ROWS):
            rows = slice(first, first + CACHED_ROWS)
            values = values_of(rows)
            # Unlike `dot`, this adds alike on any processor and number of threads.
            total += (values * self.weight[rows] if self.is_weighted else values).sum()
        return total / self.total_weight

    @cached_property
    def by_target(self) -> dict[str, "Outcomes"]:
        """Of those of several targets that some row has. `kept` counts among these rows."""
        objective, found = self.objective.of_each, {}
        for place, name in enumerate(self.objective.target_names):
            assert objective is not None
            rows = np.flatnonzero(~np.isnan(self.target[:, place]))
            target, predicted = self.target[rows, place], self.expected[rows, place]
            if objective.class_names:
                predicted = np.column_stack([1 - predicted, predicted])
            if len(rows):
                target = target.astype(objective.target_dtype)
                own = objective.reduced(predicted, target, lambda p: (p[:, 1] >= 0.5) * 1)
                fields: dict[str, Any] = {"actual": target} | own
                weights = self.weight[rows], self.is_weighted
                found[name] = Outcomes(objective, rows, target, *weights, **fields)
        return found

    @cached_property
    def log_likelihoods(self) -> np.ndarray:
        """NaN for a target that the family cannot have."""
        assert self.parameters is not None
        return -self.objective.deviances(self.actual, self.parameters)

    @cached_property
    def crps(self) -> np.ndarray:
        return self._distribution.crps(self.actual, self.parameters)

    def shares_at_most(self, level: float) -> np.ndarray:
        """Whether each target is at most its quantile. One that straddles it counts in part."""
        below, at_most = self._shares_below
        with np.errstate(all="ignore"):
            return np.where(at_most <= level, 1.0, np.fmax((level - below) / (at_most - below), 0))

    @cached_property
    def _shares_below(self) -> tuple[np.ndarray, np.ndarray]:
        return self._distribution.shares_below(self.actual, self.parameters)

    @property
    def _distribution(self) -> Any:
        return self.objective

    @cached_property
    def total_weight(self) -> np.float64:
        return self.weight.sum() if self.is_weighted else np.float64(len(self.weight))

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return self.weight * values if self.is_weighted else values

    @property
    def has_lorenz_curve(self) -> bool:
        return bool(self.actual.min() >= 0 and self.actual.any())

    @cached_property
    def volume(self) -> np.ndarray:
        """What rates are per: weight times exposure."""
        return self.weight if self.exposure is None else self.weighted(self.exposure)

    @property
    def uneven_volume(self) -> np.ndarray | None:
        """None where each row's is 1, since counting is quicker than adding."""
        return self.volume if self.is_weighted or self.exposure is not None else None

    @cached_property
    def rates(self) -> np.ndarray:
        return self.expected if self.exposure is None else self.expected / self.exposure

    @cached_property
    def actual_rates(self) -> np.ndarray:
        return self.actual if self.exposure is None else self.actual / self.exposure

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.rates, self.uneven_volume, self.actual_rates)

    @cached_property
    def places(self) -> np.ndarray:
        return self.ranking.places(self.rates)

    @cached_property
    def perfect_ranking(self) -> Ranking:
        return Ranking.of(self.actual_rates, self.uneven_volume, self.actual_rates)

    @property
    def uneven_weight(self) -> np.ndarray | None:
        return self.weight if self.is_weighted else None

    @cached_property
    def mean_actual(self) -> np.float64:
        return self.mean(np.asarray, self.actual)

    @cached_property
    def mse(self) -> np.float64:
        if self.truth is not None:
            return self.mean(lambda p: np.square(1 - p), self.truth)
        return self.mean(lambda y, fitted: np.square(y - fitted), self.actual, self.expected)

    def deviances(self, rows: slice = slice(None)) -> np.ndarray:
        if self.truth is not None:
            return -2 * logarithms(np.maximum(self.truth[rows], SMALLEST_PROBABILITY))
        fitted = self.expected if self.quantiles is None else self.quantiles
        return self.objective.deviances(self.actual[rows], fitted[rows])

    @cached_property
    def deviance(self) -> np.float64:
        return self._mean_by_parts(self.deviances)

    @cached_property
    def null(self) -> "Outcomes":
        """With the predictions of the best model that has no trees, but has any offset."""
        objective = self.objective
        sample = Sample(self.target, self.uneven_weight, ALONE, self.offset)
        if self.offset is not None:
            raw = self.offset.T + objective.intercept(sample)
            predicted = objective.link.apply(raw, 1, may_overwrite=True)
            found: dict[str, Any] = objective.reduced(predicted, self.target, lambda p: p.argmax(1))
            return replace(self, **found)
        if self.truth is not None:
            return replace(self, truth=(self.class_totals[0] / self.total_weight)[self.target])
        name = "expected" if self.quantiles is None else "quantiles"
        constant = objective.null_predictions(sample, self.exposure)
        found = {name: np.broadcast_to(constant, getattr(self, name).shape)}
        return replace(self, **found)

    @cached_property
    def class_totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weight of each class's actual rows, its predicted rows, and those that are both."""
        assert self.labels is not None
        count, weight = self.objective.n_predictions, self.uneven_weight
        right = np.bincount(self.target, self.weighted(self.target == self.labels), count)
        return (
            np.bincount(self.target, weight, count),
            np.bincount(self.labels, weight, count),
            right,
        )

    def against_rest(self, label: int) -> "Outcomes":
        """As if there were two classes: this one, and all the others."""
        assert self.probabilities is not None
        actual, expected = (self.target == label) * 1.0, self.probabilities[:, label].copy()
        return replace(self, actual=actual, expected=expected, probabilities=None)

    @cached_property
    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates, which are NaN unless both classes occur."""
        false_rate, true_rate = self.ranking.roc_points()
        return false_rate, true_rate if varies(self.actual) else true_rate * np.nan


def varies(values: np.ndarray) -> bool:
    """Otherwise a constant is perfect, and a comparison with it would divide by rounding error."""
    return bool((values != values[0]).any())
