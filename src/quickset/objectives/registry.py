"""The losses by name. Each is imported when first used, so that `quickset --help` stays instant."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from quickset.objectives.tasks import Task
from quickset.runtime.errors import DataError, ParameterError

if TYPE_CHECKING:
    import numpy as np

    from quickset.objectives.objective import Objective


class Loss(NamedTuple):
    task: Task
    maker: str  # a function in `objectives.losses`, from (params, classes) to an Objective
    parameters: tuple[str, ...] = ()  # that no other loss reads


# The first of each task is its default.
LOSSES = {
    "log_loss": Loss("classification", "log_loss.log_loss"),
    "binary_log_loss": Loss("classification", "log_loss.binary_log_loss"),
    "ordinal": Loss("classification", "ordinal.ordinal"),
    "squared_error": Loss("regression", "squared_error.squared_error"),
    "absolute_error": Loss("regression", "quantile.absolute_error"),
    "huber": Loss("regression", "huber.huber", ("huber_delta",)),
    "quantile": Loss("regression", "quantile.quantile", ("quantile",)),
    "poisson": Loss("regression", "tweedie.poisson"),
    "gamma": Loss("regression", "tweedie.gamma"),
    "tweedie": Loss("regression", "tweedie.tweedie", ("tweedie_power",)),
    "cross_entropy": Loss("regression", "cross_entropy.cross_entropy"),
    "ranking_blend": Loss("ranking", "ranking.ranking_blend"),
    "lambdamart": Loss("ranking", "ranking.lambdamart"),
    "query_squared_error": Loss("ranking", "ranking.query_squared_error"),
    "cox": Loss("survival", "survival.cox"),
    "aft": Loss("survival", "survival.aft", ("aft_distribution", "aft_scale")),
}
DISTRIBUTIONS = ("normal", "student_t", "log_normal", "gamma", "negative_binomial")


def task_of(classes: "np.ndarray | None") -> Task:
    return "regression" if classes is None else "classification"


def losses_of(task: Task) -> list[str]:
    return [name for name, loss in LOSSES.items() if loss.task == task]


def objective_for(
    params: Mapping[str, Any],
    classes: "np.ndarray | None",
    task: Task | None = None,
    target_names: tuple[str, ...] = (),
) -> "Objective":
    """What `params["loss"]` asks for: a name, 'auto', or a function that gives derivatives."""
    wanted, task = params["loss"], task or task_of(classes)
    if target_names:
        if task not in ("classification", "regression"):
            raise DataError(f"For {task}, y must be one target, not {len(target_names):,} columns.")
        several = import_module("quickset.objectives.losses.several_targets")
        return several.several_targets(params, target_names, task)
    if task == "regression" and params.get("distribution") is not None:
        return import_module("quickset.objectives.distributions.families").distribution(params)
    loss = LOSSES[wanted if isinstance(wanted, str) and wanted in LOSSES else losses_of(task)[0]]
    if loss.task != task:
        raise ParameterError(f"loss={wanted!r} does not apply to {task}.", "loss")
    module, function = loss.maker.split(".")
    make = getattr(import_module(f"quickset.objectives.losses.{module}"), function)
    objective: Objective = make(params, classes)
    return objective.with_function(wanted) if callable(wanted) else objective
