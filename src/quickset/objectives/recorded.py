"""The objective of a finished model, from what the model records."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.objectives.links import LINKS, LinkName
from quickset.objectives.objective import CUSTOM, Objective
from quickset.objectives.registry import LOSSES, Task, losses_of, objective_for, task_of


def recorded_objective(
    params: Mapping[str, Any],
    link: LinkName,
    classes: np.ndarray | None,
    n_outputs: int,
    target_names: tuple[str, ...] = (),
) -> Objective:
    """An imported or hand-built model names no loss, so it gets the first with its link."""
    if target_names or params.get("distribution") is not None:
        has_labels = target_names and link == "logit"
        task: Task = "classification" if has_labels else "regression"
        objective = objective_for({**params, "loss": "auto"}, None, task, target_names)
        if (objective.link.name, objective.n_outputs) != (link, n_outputs):
            raise ValueError(f"it does not have the {link} link and {n_outputs} outputs")
        return objective
    recorded = "ordinal" if link == "ordinal" else params.get("loss")
    task = params.get("task") or task_of(classes)
    if classes is None and recorded in LOSSES and LOSSES[recorded].task in ("ranking", "survival"):
        task = LOSSES[recorded].task
    if not (usable := losses_of(task)):
        raise ValueError(f"no loss is for {task!r}")
    for name in [recorded] if recorded in usable else usable:
        objective = objective_for({**params, "loss": name}, classes, task)
        if (objective.link.name, objective.n_outputs) == (link, n_outputs):
            return replace(objective, name=CUSTOM) if recorded == CUSTOM else objective
    default = objective_for({"loss": usable[0]}, classes, task)
    return replace(default, link=LINKS[link], settings=np.zeros(n_outputs))
