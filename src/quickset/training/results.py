"""What a fit returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quickset.model.model import Model

History = dict[str, np.ndarray]
# Gives rows that the trials did not learn from, and their raw scores: (rows, outputs).
HeldOut = Callable[[], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class FitResult:
    model: Model
    held_out: HeldOut | None = None  # if trials sized the model
    was_stopped: bool = False  # by a callback or the time limit
    held_out_history: Callable[[], History] | None = None  # of the rows of `held_out`

    def with_curves(self, curves: History) -> "FitResult":
        """In the model's history, unless it began as a checkpoint that had seen the held rows."""
        if any(len(each) != self.model.forest.n_iterations + 1 for each in curves.values()):
            return self
        return replace(self, model=replace(self.model, history=self.model.history | curves))


@dataclass(frozen=True, eq=False)
class CrossValidation:
    models: list[Model]
    history: History  # pooled over the folds; empty when each fold chose its own size
    n_rounds: int | None  # that every fold's model has, early stopping included
    was_stopped: bool = False
