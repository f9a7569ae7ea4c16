"""The scikit-learn regressor."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from quickset.distributed import is_lazy
from quickset.estimators.base import constructor, parameter_docs
from quickset.estimators.inspection import InspectableEstimator
from quickset.model.intervals import prediction_interval
from quickset.runtime.errors import DataError, ParameterError


class QuicksetRegressor(RegressorMixin, InspectableEstimator):
    __doc__ = "Gradient-boosted trees for a number." + parameter_docs("regression")
    _task = "regression"
    __init__ = constructor("regression")
    __metadata_request__predict: ClassVar = {"offset": True, "exposure": True}
    __metadata_request__score: ClassVar = {"offset": True, "exposure": True}

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> float:
        """R², the share of y's variance that the predictions explain."""
        from sklearn.metrics import r2_score

        predicted = self.predict(X, offset=offset, exposure=exposure)
        return r2_score(y, predicted, sample_weight=sample_weight)

    def predict(
        self, X: Any, n_iterations: int | None = None, *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """One value for each row (of a distribution, the mean), or (rows, quantiles or targets)."""
        predicted = self._predicted(X, n_iterations, offset, exposure)
        return self._typed(self.model_.objective.point(predicted))

    def predict_parameters(
        self, X: Any, n_iterations: int | None = None, *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """(rows, parameters) of a fit with `distribution`: the mean, the spread and any shape."""
        if self._model.params.get("distribution") is None:
            message = "This model has no distribution. Fit one with distribution='normal', say."
            raise ParameterError(message, "distribution")
        return self._predicted(X, n_iterations, offset, exposure)

    def predict_distribution(
        self, X: Any, n_iterations: int | None = None, *, offset: Any = None, exposure: Any = None
    ) -> Any:
        """A frozen SciPy distribution, whose parameters are arrays with an item for each row."""
        if is_lazy(X):
            raise DataError("A SciPy distribution cannot be lazy. Use predict_parameters on Dask.")
        parameters = self.predict_parameters(X, n_iterations, offset=offset, exposure=exposure)
        return self.model_.objective.frozen(parameters)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """(rows, 2): lower and upper bounds. It needs `prediction_intervals` or `distribution`."""
        bounds = prediction_interval(self._model, self._scores(X, None, offset, exposure), coverage)
        return bounds.astype(self.result_dtype, copy=False)

    def raw_predict(
        self, X: Any, n_iterations: int | None = None, *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """Scores before the link, which is what `explain` sums to."""
        return self._flat(self._scores(X, n_iterations, offset, exposure))

    def staged_predict(
        self, X: Any, *, offset: Any = None, exposure: Any = None
    ) -> Iterator[np.ndarray]:
        stages = map(self._linked, self._staged_scores(X, offset, exposure))
        return map(self.model_.objective.point, stages)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
