"""The scikit-learn estimator that ranks the rows of each query."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from quickset.data.targets import Targets
from quickset.estimators.base import constructor, parameter_docs
from quickset.estimators.inspection import InspectableEstimator


class QuicksetRanker(InspectableEstimator):
    __doc__ = "Gradient-boosted trees that rank the rows of each query." + parameter_docs("ranking")
    _task = "ranking"
    __init__ = constructor("ranking")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        query: Any = None,
        position: Any = None,
        offset: Any = None,
        groups: Any = None,
        times: Any = None,
        eval_set: Any = None,
        checkpoint: Any = None,
        callbacks: Sequence[Callable[..., Any]] = (),
        **foreign: Any,
    ) -> Self:
        """Learn to give higher scores to the rows of a query that have a higher relevance y.

        `query` is each row's query id, in any order. `position` is where each row was shown, if
        that sways y, as it does clicks. `eval_set` is a dict with X, y, query and any of
        sample_weight, position and offset. The other arguments are as for QuicksetRegressor.
        """
        targets = Targets(
            y, sample_weight, offset, group=groups, time=times, query=query, position=position
        )
        return self._fit(X, targets, eval_set, checkpoint, callbacks, foreign)

    def predict(self, X: Any, n_iterations: int | None = None, *, offset: Any = None) -> np.ndarray:
        """Scores, by which to sort the rows of a query from the highest down."""
        return self._typed(self._predicted(X, n_iterations, offset, None))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        return map(self._linked, self._staged_scores(X, offset, None))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, query: Any = None, offset: Any = None
    ) -> float:
        """The mean NDCG at `ndcg_at`, over the queries that have a relevant row."""
        return self._main_metric(X, Targets(y, sample_weight, offset, query=query))

    @property
    def position_bias_(self) -> dict[int, float]:
        """What being shown at each position added to a score, against the first."""
        if "positions" not in (learnt := self._model.learnt):
            raise AttributeError("The model was fitted without positions.")
        pairs = zip(learnt["positions"], learnt["position_offsets"], strict=True)
        return {int(position): float(offset) for position, offset in pairs}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
