"""The objective of a finished model, from what the model records."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.objectives.links import LINKS, LinkName
from quickset.objectives.objective import CUSTOM, Objective
from quickset.objectives.registry import losses_of, objective_for, task_of


def recorded_objective(
    params: Mapping[str, Any], link: LinkName, classes: np.ndarray | None, n_outputs: int
) -> Objective:
    """An imported or hand-built model names no loss, so it gets the first with its link."""
    usable = losses_of(task_of(classes))
    recorded = params.get("loss")
    for name in [recorded] if recorded in usable else usable:
        objective = objective_for({**params, "loss": name}, classes)
        if (objective.link.name, objective.n_outputs) == (link, n_outputs):
            return replace(objective, name=CUSTOM) if recorded == CUSTOM else objective
    default = objective_for({"loss": usable[0]}, classes)
    return replace(default, link=LINKS[link], settings=np.zeros(n_outputs))
