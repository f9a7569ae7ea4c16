"""From what a user gave to `Settings`, refusing what is unknown, out of range or unused."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from quickset.objectives.registry import LOSSES, Task
from quickset.runtime.errors import ParameterError, suggestion
from quickset.training.parameters import AUTO, PARAMETERS, Settings

if TYPE_CHECKING:
    from quickset.objectives.objective import Objective


def reject_unknown(names: Any, task: Task | None = None) -> None:
    """Raise for the first name that is not a parameter of this task."""
    for name in names:
        if name == "members":
            message = "'members' describes a default fit. Pass best_params_, not chosen_params_."
            raise ParameterError(message, name)
        if name not in PARAMETERS:
            from quickset.training.foreign import our_name_for

            ours = our_name_for(name)
            hint = f" Quickset calls it {ours!r}." if ours else suggestion(name, PARAMETERS)
            raise ParameterError(f"Unknown parameter {name!r}.{hint}", name)
        if task is not None and PARAMETERS[name].task not in (None, task):
            raise ParameterError(f"{name} applies to {PARAMETERS[name].task} only.", name)


def checked_settings(given: Mapping[str, Any], task: Task) -> Settings:
    reject_unknown(given, task)
    _reject_foreign_metrics(given.get("eval_metric"))
    return Settings(task, **{name: PARAMETERS[name].check(value) for name, value in given.items()})


def _reject_foreign_metrics(given: Any) -> None:
    for name in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(name, str) or name in PARAMETERS["eval_metric"].choices:
            continue
        from quickset.training.foreign import our_metric_for

        if ours := our_metric_for(name):
            message = f"Unknown eval_metric {name!r}. Quickset calls it {ours!r}."
            raise ParameterError(message, "eval_metric")


def reject_unused(settings: Settings, objective: "Objective", validates: bool) -> None:
    """Whoever sets an option expects it to act. `validates`: there are validation rows or folds."""
    n_classes = len(objective.class_names)
    chosen_loss = objective.name if settings.loss == AUTO else settings.loss
    is_judged = validates or settings.is_automatic
    with_rows = "validation rows or folds, or n_estimators='auto'"
    two_classes = f"two classes, not {n_classes}"
    needs = {
        name: (chosen_loss == loss, f"loss={loss!r}")
        for loss, registered in LOSSES.items()
        for name in registered.parameters
    } | {
        "effort": (settings.is_automatic, "n_estimators='auto'"),
        "eval_metric": (is_judged, with_rows),
        "early_stopping_rounds": (is_judged or settings.patience is None, with_rows),
        "threshold": (n_classes == 2, f"{two_classes}; class_weight moves the labels of more"),
        "false_negative_cost": (settings.threshold == "cost", "threshold='cost'"),
        "calibration": (
            n_classes == 2 or settings.calibration != "isotonic",
            f"{two_classes}; 'sigmoid' gives more classes one temperature",
        ),
    }
    for name, (can_act, needed) in needs.items():
        if not can_act and (value := getattr(settings, name)) != PARAMETERS[name].default:
            shown = name if callable(value) else f"{name}={value!r}"
            raise ParameterError(f"{shown} needs {needed}.", name)


def reject_unsupported(settings: Settings, objective: "Objective") -> None:
    """Parameters that have no meaning for the objective, or that it cannot honour."""
    subject = "several targets" if objective.target_names else f"the {objective.name} loss"
    for name in objective.unsupported:
        if getattr(settings, name) != PARAMETERS[name].default:
            raise ParameterError(f"{name} cannot be used with {subject}.", name)
    if settings.shared_trees is True:
        if not (objective.target_names or objective.outputs_compete):
            message = "shared_trees needs several targets, or three or more unordered classes."
            raise ParameterError(message, "shared_trees")
        if settings.monotonic_cst is not None:
            message = "shared_trees cannot be used with monotonic_cst."
            raise ParameterError(message, "shared_trees")
