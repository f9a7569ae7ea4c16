"""Times to an event that not every row has had yet: Cox's model and accelerated failure time.

In both, the score is a risk: the higher it is, the sooner the event.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from quickset.objectives.coupled import CoupledObjective, Coupling
from quickset.objectives.coupled.failure_times import FailureTimes
from quickset.objectives.coupled.risk_sets import PartialLikelihood
from quickset.objectives.links import IDENTITY, LOG
from quickset.objectives.objective import FitRows, Sample
from quickset.runtime.communicator import Communicator
from quickset.runtime.errors import DataError, ModelError
from quickset.runtime.jit.array_math import logarithms

if TYPE_CHECKING:
    from quickset.data.targets import Targets

# The earliest events have almost no hazard behind them, so their Newton step is enormous.
LOG_HAZARD = replace(IDENTITY, scale="log hazard", step_bounds=LOG.step_bounds)
MOST_INTERCEPT_STEPS, INTERCEPT_TOLERANCE = 40, 1e-3
MEDIAN_HAZARD = np.log(np.log(2))  # the log of the cumulative hazard at which half are left


class Survival(CoupledObjective):
    task = "survival"
    main_metric = "concordance"
    metric_names = ("concordance", "brier")

    def fitted_to(self, rows: FitRows) -> Any:
        has_come, count = rows.targets.upper_bounds < np.inf, rows.communicator.count
        if not count(has_come[: rows.n_train].sum()):
            raise DataError("No training row has had its event, so there is nothing to learn.")
        if count(len(held := has_come[rows.n_train :])) and not count(held.sum()):
            raise DataError("No validation row has had its event, so they cannot judge a model.")
        return self

    def survival(self, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(rows, times): the chance that the event comes later."""
        raise NotImplementedError

    def median_times(self, scores: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def known(self, name: str) -> np.ndarray:
        if name not in self.learnt:
            raise ModelError(
                "This model gives only risks. It was imported or cut short at a round, so it lacks "
                "the baseline hazard or scale that curves and median times need."
            )
        return self.learnt[name]


@dataclass(frozen=True, eq=False)
class Cox(Survival):
    fallback: Survival | None = None  # for other censoring than on the right, if no loss was named

    learnt_names = ("times", "log_hazard")
    curve = "cox"

    def fitted_to(self, rows: FitRows) -> Any:
        upper = rows.targets.upper_bounds
        is_interval = (upper > rows.targets.target) & (upper < np.inf)
        if self.fallback is not None and rows.communicator.count(is_interval.sum()):
            return self.fallback.fitted_to(rows)
        rows.reject(
            is_interval, "The cox loss cannot learn from intervals, as 'aft' can; there are some"
        )
        return super().fitted_to(rows)

    def couple(self, targets: "Targets", communicator: Communicator) -> Coupling:
        return PartialLikelihood(targets, targets.upper_bounds < np.inf, communicator)

    def survival(self, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        baseline = np.append(-np.inf, self.known("log_hazard"))
        steps = np.searchsorted(self.known("times"), times, "right")
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(scores[:, None] + baseline[steps]))

    def median_times(self, scores: np.ndarray) -> np.ndarray:
        steps = np.searchsorted(self.known("log_hazard"), MEDIAN_HAZARD - scores)
        return np.append(self.known("times"), np.inf)[steps]


@dataclass(frozen=True, eq=False)
class AcceleratedFailure(Survival):
    noise: str = "normal"
    scale: float | None = None  # None is fitted

    learnt_names = ("scale",)

    @property
    def curve(self) -> str:
        return self.noise

    def fitted_to(self, rows: FitRows) -> Any:
        problem = "The aft loss needs events after time 0, which 'cox' does not; they are at 0"
        rows.reject(rows.targets.upper_bounds == 0, problem)
        return super().fitted_to(rows)

    def couple(self, targets: "Targets", communicator: Communicator) -> Coupling:
        return FailureTimes(self.noise, self.scale, targets, communicator)

    @property
    def learns_from_held_out(self) -> bool:
        """Trees fit their own rows too well, which would make every curve too steep."""
        return True

    def intercept(self, sample: Sample) -> np.ndarray:
        offset = np.zeros(len(sample.target)) if sample.offset is None else sample.offset[0]
        is_timed = sample.target > 0
        logs = logarithms(np.where(is_timed, sample.target, 1.0)) + offset * is_timed
        intercept = -sample.total(logs) / (sample.total(is_timed * 1.0) or 1.0)
        for _ in range(MOST_INTERCEPT_STEPS):
            slope, curve = map(sample.total, self._coupling.derivatives(offset + intercept))
            intercept -= (step := slope / (curve or 1.0))
            if abs(step) < INTERCEPT_TOLERANCE:
                break
        return np.array([intercept])

    def survival(self, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        from scipy.special import expit, ndtr

        with np.errstate(divide="ignore", over="ignore"):
            z = (scores[:, None] + np.log(times)) / self.known("scale")
            if self.noise == "extreme":
                return np.exp(-np.exp(z))
        return ndtr(-z) if self.noise == "normal" else expit(-z)

    def median_times(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(self.known("scale") * MEDIAN_HAZARD * (self.noise == "extreme") - scores)


def cox(params: Mapping[str, Any], classes: None) -> Survival:
    return Cox(
        "cox", link=LOG_HAZARD, fallback=None if params["loss"] == "cox" else aft(params, classes)
    )


def aft(params: Mapping[str, Any], classes: None) -> Survival:
    scale = params.get("aft_scale", "auto")
    noise = params.get("aft_distribution", "normal")
    return AcceleratedFailure("aft", noise=noise, scale=None if scale == "auto" else float(scale))
