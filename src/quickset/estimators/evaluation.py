"""What an estimator says of its fit: the best round, its score, and the settings that gave it."""

from typing import Any

import numpy as np

from quickset.estimators.base import QuicksetEstimator
from quickset.training.evaluation.histories import best_round, followed_in
from quickset.training.parameters import AUTO, CUSTOM, PARAMETERS, parameters_for

# They choose the number of rounds, so they have no place beside that number.
SIZING = ("effort", "time_limit", "early_stopping_rounds", "eval_metric")
NEGATED_IN_FORMAT_1 = ("auc", "average_precision")


class EvaluatedEstimator(QuicksetEstimator):
    @property
    def best_iteration_(self) -> int:
        """The number of rounds that scored best on held-out rows, as `n_iterations` takes it."""
        model, key = self._model, self._followed()
        patience = model.params.get("early_stopping_rounds")
        is_sized = isinstance(patience, int) or (
            patience == AUTO and model.params.get("n_estimators") == AUTO
        )
        if is_sized or key.startswith("held_out"):
            return self.n_estimators_
        return min(self.n_estimators_, max(1, best_round(model.history, key)))

    @property
    def best_score_(self) -> float:
        """The first `eval_metric` at `best_iteration_`, with its natural sign."""
        history, key, best = self._model.history, self._followed(), self.best_iteration_
        value, name = float(history[key][best]), self._first_metric()
        if not key.endswith("_metric"):
            own = history.get(f"{key.rpartition('_')[0]}_{name}", history[key])[best]
            return value if np.isnan(own) else float(own)
        is_negated = any(values[best] == -value for values in history.values())
        return -value if is_negated or name in NEGATED_IN_FORMAT_1 else value

    @property
    def best_params_(self) -> dict[str, Any]:
        """Constructor arguments with nothing left to choose. Of a blend, its heaviest member's."""
        chosen = dict(self._model.chosen)
        if members := chosen.get("members"):
            longest = max(member["rounds"] for member in members)
            chosen["n_estimators"] = -(-self.n_estimators_ * members[0]["rounds"] // longest)
        given = {name: getattr(self, name) for name in parameters_for(self._task)}
        changed = {
            name: value
            for name, value in given.items()
            if name not in SIZING and not _is_default(name, value)
        }
        return changed | {k: v for k, v in chosen.items() if k in given and v != CUSTOM}

    def _first_metric(self) -> str:
        metrics = self._model.params.get("eval_metric", "loss")
        return metrics[0] if isinstance(metrics, list) else metrics

    def _followed(self) -> str:
        history = self._model.history
        if key := followed_in(history, self._first_metric()):
            return key
        if np.isnan(history.get("held_out_loss", [np.nan])[-1]):
            raise AttributeError("Only a default fit, or one with an eval_set, has a best round.")
        return "held_out_metric" if "held_out_metric" in history else "held_out_loss"


def _is_default(name: str, value: Any) -> bool:
    default = PARAMETERS[name].default
    return type(value) is type(default) and value == default
