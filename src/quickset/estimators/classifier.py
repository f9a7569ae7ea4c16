"""The scikit-learn classifier."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from quickset.estimators.base import constructor, parameter_docs
from quickset.estimators.inspection import InspectableEstimator
from quickset.model.prediction import label_codes, predictions


class QuicksetClassifier(ClassifierMixin, InspectableEstimator):
    __doc__ = "Gradient-boosted trees for two or more classes." + parameter_docs("classification")
    _task = "classification"
    __init__ = constructor("classification")
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__decision_function: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of rows that are given the right label."""
        from sklearn.metrics import accuracy_score

        return accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)

    @property
    def classes_(self) -> np.ndarray:
        """Of several labels, their positions, as scikit-learn has it; see `target_names_`."""
        classes = self._model.classes
        return np.arange(self._model.n_outputs) if classes is None else classes

    @property
    def threshold_(self) -> float:
        """For two classes, the probability from which the second is predicted."""
        if len(self._model.objective.class_names) != 2:
            raise AttributeError("Only a model of two classes has a threshold.")
        return self._model.threshold

    def predict(self, X: Any, n_iterations: int | None = None, *, offset: Any = None) -> np.ndarray:
        """Labels, by the model's decision threshold or class weights if it has any."""
        return self._labels(self._predicted(X, n_iterations, offset, None))

    def predict_proba(
        self, X: Any, n_iterations: int | None = None, *, offset: Any = None
    ) -> np.ndarray:
        """(rows, classes), in the order of `classes_`; or (rows, labels)."""
        return self._typed(self._predicted(X, n_iterations, offset, None))

    def decision_function(
        self, X: Any, n_iterations: int | None = None, *, offset: Any = None
    ) -> np.ndarray:
        """Raw scores, before any calibration: the second class's log-odds, or one per class."""
        return self._flat(self._scores(X, n_iterations, offset, None))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        stages = self._staged_scores(X, offset, None)
        return (self._labels(predictions(self.model_, scores)) for scores in stages)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        return map(self._linked, self._staged_scores(X, offset, None))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        return map(self._flat, self._staged_scores(X, offset, None))

    def _labels(self, probabilities: np.ndarray) -> np.ndarray:
        codes = label_codes(self.model_, probabilities)
        return codes if self.model_.target_names else self.classes_[codes]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
