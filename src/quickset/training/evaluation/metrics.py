"""From `eval_metric` to the scores that a loop records, and the one that it follows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from quickset.data.targets import Targets
from quickset.model.model import Model
from quickset.model.outputs import predictions
from quickset.objectives.metrics.registry import FOLLOWABLE, METRICS, value_of
from quickset.objectives.objective import Objective
from quickset.runtime.errors import ParameterError, warn
from quickset.training.booster import Booster
from quickset.training.evaluation.functions import NOT_A_NUMBER, yardstick_of
from quickset.training.evaluation.histories import METRIC, RECORDED, recorded_as
from quickset.training.evaluation.judged import Judged, Yardstick
from quickset.training.loop import Stopping
from quickset.training.parameters import Settings

Measure = Callable[[], dict[str, float]]


def following(
    stopping: Stopping, boosters: Sequence[Booster], settings: Settings, warned: set[str]
) -> Stopping:
    """With the metrics of these boosters' validation rows. The first decides when to stop."""
    plan, first = boosters[0].plan, settings.metrics[0]
    model = judging_model(replace(plan.start, chosen=plan.objective.chosen), settings)
    measures: list[Measure] = []
    follows = f"validation_{recorded_as(first)}"
    if first == "loss" and plan.objective.function and stopping.patience:
        follows, change = METRIC, _change_in_custom_loss()
        measures.append(lambda: {METRIC: float(np.mean(list(map(change, boosters))))})
    check_metric_names(settings, plan.objective)
    if any(_is_worked_out(each) for each in settings.metrics):
        views = [_view(model, booster) for booster in boosters]
        samples = [view() for view in views]
        for place, yardstick in enumerate(yardsticks(settings, samples)):
            with np.errstate(all="ignore"):
                own = [v for v, s in zip(views, samples, strict=True) if yardstick.is_defined_on(s)]
            leads = place == 0 and _is_worked_out(first)
            if not own:
                _say_undefined(yardstick.name, settings, leads, warned)
            elif leads:
                follows = METRIC
            measures.append(partial(_measured, yardstick, own, leads and bool(own)))

    def measure() -> dict[str, float]:
        return {name: value for each in measures for name, value in each().items()}

    also = tuple(each for each in settings.metrics if not _is_worked_out(each))
    return replace(stopping, follows=follows, measure=measure if measures else None, also=also)


def judging_model(model: Model, settings: Settings) -> Model:
    """Labels follow a threshold that was given, but nothing that is learnt after boosting."""
    is_given = isinstance(settings.threshold, int | float)
    return replace(model, threshold=float(settings.threshold)) if is_given else model  # type: ignore[arg-type]


def yardsticks(settings: Settings, samples: Sequence[Judged]) -> list[Yardstick]:
    """For those of the metrics that do not come from the engine's own sums."""
    found: list[Yardstick] = []
    taken = {"metric", *RECORDED, *(each for each in settings.metrics if isinstance(each, str))}
    for each in filter(_is_worked_out, settings.metrics):
        if callable(each):
            yardstick = yardstick_of(each, samples)
            name, number = yardstick.name, 1
            while name in taken:
                name = f"{yardstick.name}_{(number := number + 1)}"
            taken.add(name)
            found.append(replace(yardstick, name=name))
        else:
            rises, bounds = bool(METRICS[each].higher_is_better), METRICS[each].bounds
            found.append(Yardstick(each, partial(_named, each), rises, bounds[not rises]))
    return found


def _is_worked_out(metric: object) -> bool:
    return callable(metric) or metric not in RECORDED


def _named(name: str, rows: Judged) -> float:
    value = value_of(name, rows.outcomes)
    return math.nan if value is None else value


def check_metric_names(settings: Settings, objective: Objective) -> None:
    names = {*objective.metric_names} - {"brier"}  # which needs curves, made only after boosting
    names |= {"mape"} if "mae" in names else {"auc"} if objective.outputs_compete else set()
    usable = ["loss", *(name for name in FOLLOWABLE if name in names)]
    for each in settings.metrics:
        if isinstance(each, str) and each not in usable:
            shown = ", ".join(map(repr, usable))
            message = f"eval_metric for this target is one of {shown}; got {each!r}."
            raise ParameterError(message, "eval_metric")


def _say_undefined(name: str, settings: Settings, leads: bool, warned: set[str]) -> None:
    if name not in settings.metrics:
        message = f"{NOT_A_NUMBER}, but {name} gives none on the validation rows."
        raise ParameterError(message, "eval_metric")
    if name not in warned:
        warned.add(name)
        cause = "a target is 0" if name == "mape" else "they have only one class or value"
        warn(
            f"eval_metric {name!r} is undefined on the validation rows, as when {cause}."
            + " The loss is followed instead." * leads
        )


def _view(model: Model, booster: Booster) -> Callable[[], Judged]:
    """Gives all workers' validation rows, as the booster now predicts them."""
    data = booster.plan.data
    gather = data.communicator.gather
    targets = Targets.concat(gather(data.targets.take(booster.validation_rows)))
    latest: list[tuple[np.ndarray, Judged]] = []

    def view() -> Judged:
        raw = np.ascontiguousarray(np.concatenate(gather(booster.validation_scores().T)))
        if not (latest and np.array_equal(latest[0][0], raw)):  # metrics share their sorting
            latest[:] = [(raw, Judged(model, targets, predictions(model, raw)))]
        return latest[0][1]

    return view


def _measured(
    yardstick: Yardstick, views: Sequence[Callable[[], Judged]], leads: bool
) -> dict[str, float]:
    """A fold on which it is undefined has no opinion on any round, and is not among `views`."""
    value = float(np.mean([yardstick.value(view()) for view in views] or [math.nan]))
    counted = value if math.isfinite(value) else yardstick.worst
    scores = {f"validation_{yardstick.name}": value}
    return scores | ({METRIC: -counted if yardstick.higher_is_better else counted} if leads else {})


def _change_in_custom_loss() -> Callable[[Booster], float]:
    """A user's loss gives only derivatives, so its change is their integral, round by round."""
    last: dict[Booster, tuple[float, np.ndarray, np.ndarray]] = {}

    def score(booster: Booster) -> float:
        data, rows, scores = booster.plan.data, booster.validation_rows, booster.validation_scores()
        weight = np.ones(len(rows)) if data.targets.weight is None else data.targets.weight[rows]
        gradients = booster.plan.objective.derivatives_at(data.targets.target[rows], scores)[0]
        change, old_scores, old_gradients = last.get(booster, (0.0, scores, gradients))
        areas = (0.5 * (gradients + old_gradients) * (scores - old_scores)).sum(axis=0)
        change += data.communicator.total(weight * areas) / data.communicator.total(weight)
        last[booster] = change, scores, gradients
        return change

    return score
