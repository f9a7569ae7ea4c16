"""Letting Optuna end a fit whose validation scores lag behind those of its other trials."""

from dataclasses import dataclass
from typing import Any

from quickset.runtime.errors import ParameterError, listing
from quickset.training.evaluation.histories import METRIC
from quickset.training.loop import Progress


@dataclass(frozen=True)
class OptunaPruning:
    """A callback that reports each round to `trial`, and raises `TrialPruned` when told to.

    It reports the `score` of that name in the history. By default that is the first metric, or the
    loss if the metric is one of the engine's own, with the sign that suits the study's direction.
    """

    trial: Any
    score: str | None = None

    def __call__(self, progress: Progress) -> None:
        from optuna import TrialPruned

        if progress.stage:  # a default fit's own trials count their rounds afresh
            return
        key = self.score or (METRIC if METRIC in progress.scores else "validation_loss")
        if key not in progress.scores:
            known = listing(list(progress.scores)) or "none; give an eval_set"
            message = f"Pruning needs the score {key!r}, but this fit has {known}."
            raise ParameterError(message, "callbacks")
        flips = self.score is None and self.trial.study.direction.name == "MAXIMIZE"
        self.trial.report(progress.scores[key] * (-1 if flips else 1), progress.iteration)
        if self.trial.should_prune():
            raise TrialPruned(f"Pruned after round {progress.iteration}.")
