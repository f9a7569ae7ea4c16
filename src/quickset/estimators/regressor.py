"""The scikit-learn regressor."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from quickset.estimators.base import constructor, parameter_docs
from quickset.estimators.inspection import InspectableEstimator
from quickset.model.intervals import prediction_interval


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
        """One value for each row or, with several quantiles, (rows, quantiles)."""
        return self._typed(self._predicted(X, n_iterations, offset, exposure))

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, offset: Any = None, exposure: Any = None
    ) -> np.ndarray:
        """(rows, 2): lower and upper bounds. The fit needs `prediction_intervals=True`."""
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
        return map(self._linked, self._staged_scores(X, offset, exposure))
