"""A user's function or scikit-learn scorer as a metric: how to call it, and which way is better."""

import inspect
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from quickset.runtime.errors import ParameterError, warn
from quickset.training.evaluation.judged import Judged, Yardstick

FORMS = (
    "eval_metric takes a function of (y, predictions) or (y, predictions, weights), or a "
    "scikit-learn scorer."
)
NOT_A_NUMBER = "eval_metric must return one finite number, or (name, number, higher_is_better)"
Answer = Callable[[Judged], Any]


def yardstick_of(function: Any, samples: Sequence[Judged]) -> Yardstick:
    """It is tried on `samples`, the rows that it will judge, before any tree is grown."""
    is_scorer = hasattr(function, "_score_func")
    name = _name_of(function._score_func if is_scorer else function)
    with np.errstate(all="ignore"):  # about predictions that the model never made
        answer, first = _first_that_works(name, _ways_to_call(function, is_scorer), samples)

        def value(rows: Judged) -> float:
            return _number_in(answer(rows))

        _number_in(first)
        if isinstance(first, tuple):
            name, rises = str(first[0]), bool(first[2])
        else:
            rises = function._sign > 0 if is_scorer else any(_rises(value, s) for s in samples)
    if not is_scorer and not _weight_argument(function) and any(s.is_weighted for s in samples):
        warn(f"eval_metric {name} takes no weights, so it counts every validation row alike.")
    return Yardstick(name, value, rises, -math.inf if rises else math.inf)


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__)
    return name if re.fullmatch(r"\w+", name) else "custom"


def _ways_to_call(function: Any, is_scorer: bool) -> list[Answer]:
    """With probabilities first; a metric of labels, such as accuracy, refuses those."""
    if is_scorer:
        return [partial(_by_scorer, function)]
    how = _weight_argument(function)

    def call(uses_labels: bool, rows: Judged) -> Any:
        said = rows.labels if uses_labels else rows.model.objective.point(rows.predicted)
        if not uses_labels and rows.model.objective.link.values_per_output == 2:
            said = said[:, 1]
        given = [rows.targets.target.copy(), said.copy()]
        if how == "sample_weight":
            return function(*given, sample_weight=rows.weight.copy())
        return function(*given, rows.weight.copy()) if how else function(*given)

    return [partial(call, False), partial(call, True)]


def _weight_argument(function: Any) -> str | None:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # compiled functions have none
        return "third"
    with suppress(TypeError):
        if "sample_weight" in signature.parameters and signature.bind(0, 0, sample_weight=0):
            return "sample_weight"
    with suppress(TypeError):
        signature.bind(0, 0, 0)
        return "third"
    return None


def _first_that_works(
    name: str, ways: Sequence[Answer], samples: Sequence[Judged]
) -> tuple[Answer, Any]:
    errors = []
    for way in ways if samples[0].model.objective.task == "classification" else ways[:1]:
        for rows in samples:
            try:
                return way, way(rows)
            except (TypeError, ValueError, AttributeError) as error:
                errors.append(error)
    message = f"eval_metric {name} failed on the validation rows: {str(errors[0]).rstrip('.')}."
    raise ParameterError(f"{message} {FORMS}", "eval_metric") from errors[0]


def _number_in(answer: Any) -> float:
    value = answer[1] if isinstance(answer, tuple) and len(answer) == 3 else answer
    if not isinstance(value, Real):
        raise ParameterError(f"{NOT_A_NUMBER}; got {answer!r}.", "eval_metric")
    return float(value)


def _rises(value: Callable[[Judged], float], rows: Judged) -> bool:
    """Whether the metric clearly grows as predictions get better. In doubt, lower is better."""
    try:
        wrong, half, right = (value(rows.spoilt(step)) for step in (1, 2, None))
        constant = value(rows.constant())
    except Exception:  # it need only work on a model's real predictions
        return False
    clearly_less = right - 1e-9 * abs(right)
    return wrong < clearly_less and wrong <= half <= right and not constant >= clearly_less


def _by_scorer(scorer: Any, rows: Judged) -> float:
    """With the metric's own sign, which a scorer reverses if lower is better."""
    weights = {"sample_weight": rows.weight} if rows.is_weighted else {}
    y, classes = rows.targets.target, rows.model.classes
    found = scorer(_Answers(rows), y, y if classes is None else classes[y], **weights)
    return found * scorer._sign


class _Answers:
    """Stands for the model before a scorer, and gives the predictions that are already made."""

    def __init__(self, rows: Judged) -> None:
        self._rows, self.classes_ = rows, rows.model.classes
        if rows.model.target_names and rows.model.objective.task == "classification":
            self.classes_ = np.arange(rows.model.n_outputs)

    def predict(self, X: Any) -> np.ndarray:
        if self.classes_ is None:
            return self._rows.model.objective.point(self._rows.predicted)
        return self.classes_[self._rows.labels]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._rows.predicted

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("regressor" if self.classes_ is None else "classifier", TargetTags(True))
