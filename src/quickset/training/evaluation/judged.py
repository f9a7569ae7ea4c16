"""Predictions beside their targets, in the form that every metric of a fit receives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from quickset.data.targets import Targets
from quickset.model.model import Model
from quickset.model.outputs import label_codes
from quickset.objectives.metrics.outcomes import Outcomes

DOUBT = 2**-10  # keeps made-up predictions off 0 and 1, where logarithms fail


@dataclass(frozen=True, eq=False)
class Judged:
    model: Model  # says what the predictions mean; its trees are not used
    targets: Targets
    predicted: np.ndarray

    @cached_property
    def weight(self) -> np.ndarray:
        return np.ones(len(self.targets)) if self.targets.weight is None else self.targets.weight

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weight != 1).any())

    @cached_property
    def labels(self) -> np.ndarray:
        """The predicted classes' positions."""
        return label_codes(self.model, self.predicted)

    @cached_property
    def outcomes(self) -> Outcomes:
        objective, targets, y = self.model.objective, self.targets, self.targets.target
        found = objective.reduced(self.predicted, y, partial(label_codes, self.model))
        return Outcomes(
            objective,
            slice(None),
            y,
            self.weight,
            self.is_weighted,
            exposure=targets.exposure,
            offset=None if targets.offset is None else targets.score_offset,
            probabilities=self.predicted if objective.outputs_compete else None,
            targets=targets,
            **{"actual": y} | found,
        )

    def constant(self) -> "Judged":
        """With the mean prediction for every row."""
        mean = self.predicted.mean(axis=0)
        return replace(self, predicted=np.broadcast_to(mean, self.predicted.shape).copy())

    def spoilt(self, step: int | None) -> "Judged":
        """With all but perfect predictions, except that one row in `step` is as wrong as can be."""
        y, shape = self.targets.target, self.predicted.shape
        order = np.argsort(y.reshape(len(y), -1)[:, 0], kind="stable")
        said, picked = y.copy(), slice(0) if step is None else slice(None, None, step)
        if self.model.classes is None:
            said[order[picked]] = y[order[::-1][picked]]
            exact = np.nan_to_num(said).reshape(len(y), -1) if len(shape) > 1 else said
        else:
            said[order[picked]] = (y[order[picked]] + 1) % shape[1]
            exact = np.arange(shape[1]) == said[:, None]
        return replace(self, predicted=exact + DOUBT * (self.constant().predicted - exact))


@dataclass(frozen=True, eq=False)
class Yardstick:
    """A metric, made ready for one fit."""

    name: str
    value: Callable[[Judged], float]  # not finite where it has no meaning
    higher_is_better: bool
    worst: float  # what counts for such a round

    def is_defined_on(self, rows: Judged) -> bool:
        """Whether these targets let any predictions have a value."""
        return any(np.isfinite(self.value(each)) for each in (rows, rows.spoilt(None)))
