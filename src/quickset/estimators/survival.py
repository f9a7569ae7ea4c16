"""The scikit-learn estimator for the time to an event, which some rows have not had yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from quickset.data.targets import Targets
from quickset.estimators.base import constructor, parameter_docs
from quickset.estimators.inspection import InspectableEstimator
from quickset.runtime.errors import DataError, ParameterError, listing

FORMS = (
    "y must have the columns time and event, or lower and upper, or be a structured array of a "
    "boolean event and a time"
)


class QuicksetSurvival(InspectableEstimator):
    __doc__ = "Gradient-boosted trees for the time to an event." + parameter_docs("survival")
    _task = "survival"
    __init__ = constructor("survival")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        groups: Any = None,
        times: Any = None,
        eval_set: Any = None,
        checkpoint: Any = None,
        callbacks: Sequence[Callable[..., Any]] = (),
        **foreign: Any,
    ) -> Self:
        """Learn from X and y, which has the columns time and event, or lower and upper.

        y may also be scikit-survival's structured array. The other arguments are as for
        QuicksetRegressor.
        """
        targets = Targets(y, sample_weight, offset, group=groups, time=times)
        return self._fit(X, targets, eval_set, checkpoint, callbacks, foreign)

    def _unpacked(self, targets: Targets) -> Targets:
        y = targets.target
        dtype = getattr(y, "dtype", None) if hasattr(y, "shape") else None
        given = getattr(dtype, "names", None) or getattr(y, "column_names", None)
        given = given or list(y if isinstance(y, dict) else getattr(y, "columns", ()))
        names = {str(name).lower(): name for name in given}
        if {"lower", "upper"} <= set(names):
            return replace(targets, target=y[names["lower"]], upper=y[names["upper"]])
        if {"time", "event"} <= set(names):
            return replace(targets, target=y[names["time"]], event=y[names["event"]])
        if len(given) == 2 and dtype is not None and dtype.names and dtype[0].kind == "b":
            return replace(targets, target=y[given[1]], event=y[given[0]])
        raise DataError(f"{FORMS}; it has {listing(given) if given else 'no named columns'}.")

    def predict(self, X: Any, n_iterations: int | None = None, *, offset: Any = None) -> np.ndarray:
        """Risks: higher is sooner. For Cox the log hazard ratio, and for AFT minus the log time."""
        return self._typed(self._predicted(X, n_iterations, offset, None))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        return map(self._linked, self._staged_scores(X, offset, None))

    def predict_survival(self, X: Any, times: Any, *, offset: Any = None) -> np.ndarray:
        """(rows, times): the chance that a row's event comes after each time."""
        wanted = np.atleast_1d(times)
        if wanted.ndim != 1 or wanted.dtype.kind not in "iuf" or not (wanted >= 0).all():
            raise ParameterError("times must be a list of numbers that are at least 0.", "times")
        scores = self._scores(X, None, offset, None)[:, 0]
        return self._typed(self._survival.survival(scores, wanted.astype(np.float64)))

    def predict_median_time(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """When each row's curve falls to a half; infinite if Cox's has not by the last event."""
        return self._typed(self._survival.median_times(self._scores(X, None, offset, None)[:, 0]))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Harrell's concordance."""
        return self._main_metric(X, Targets(y, sample_weight, offset))

    @property
    def baseline_hazard_(self) -> tuple[np.ndarray, np.ndarray]:
        """Of a Cox model: event times, and the cumulative hazard by then of a row of risk 0."""
        if "times" not in (learnt := self._model.learnt):
            raise AttributeError("Only a model that was fitted with the cox loss has a baseline.")
        return learnt["times"], np.exp(learnt["log_hazard"])

    @property
    def scale_(self) -> float:
        """Of an AFT model: the scale of the noise in the log times."""
        if "scale" not in self._model.learnt:
            raise AttributeError("Only a model that was fitted with the aft loss has a scale.")
        return float(self._model.learnt["scale"][0])

    @property
    def _survival(self) -> Any:
        return self._model.objective

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
