"""What each 'auto' becomes when the number of rounds is given.

None of them depends on that number, so a short fit is the start of a long one.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from quickset.objectives.objective import Objective
from quickset.training.parameters import AUTO, Settings

CHOSEN = (
    "learning_rate", "max_depth", "min_samples_leaf", "l2_regularization", "subsample",
    "sampling", "max_features", "max_leaf_step",
)  # fmt: skip


def plain_settings(settings: Settings, objective: Objective, n_rows: int) -> Settings:
    proposed = {
        "learning_rate": 0.1,
        "max_depth": 6,
        "min_samples_leaf": min(20, max(1, n_rows // 50)),
        "l2_regularization": 1.0,
        "subsample": 1.0,
        "max_features": 1.0,
    }
    return settled(proposed, settings, objective)


def settled(proposed: Mapping[str, Any], settings: Settings, objective: Objective) -> Settings:
    """With the proposals wherever the user left the choice to us, so that no 'auto' is left."""
    proposed = {"sampling": "uniform", **proposed}
    if settings.max_leaves is not None:
        proposed["max_depth"] = None
    # Hessians may have the target's scale, and a penalty must not drown tiny ones.
    proposed["l2_regularization"] *= min(1.0, float(f"{objective.hessian_unit:.2g}"))
    rate = proposed["learning_rate"] if settings.learning_rate == AUTO else settings.learning_rate
    proposed["max_leaf_step"] = objective.link.largest_leaf(rate)
    return replace(settings, **{k: v for k, v in proposed.items() if getattr(settings, k) == AUTO})


def chosen_in(settings: Settings) -> dict[str, Any]:
    """What a model records of settled settings."""
    return {name: getattr(settings, name) for name in CHOSEN}
