"""What a fit returns."""

from collections.abc import Callable
from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class CrossValidation:
    models: list[Model]
    history: History  # pooled over the folds; empty when each fold chose its own size
    n_rounds: int | None  # that every fold's model has, early stopping included
    was_stopped: bool = False
