"""What each 'auto' becomes when the number of rounds is given.

None of them depends on that number, so a short fit is the start of a long one.
"""

from collections.abc import Mapping
from typing import Any

from quickset.model.model import Model
from quickset.objectives.objective import Objective
from quickset.training.parameters import AUTO


def plain_settings(
    options: Mapping[str, Any], loss: Objective, n_rows: int, start: Model
) -> dict[str, Any]:
    proposed = {
        "learning_rate": 0.1,
        "max_depth": 6 if options["max_leaves"] is None else None,
        "min_samples_leaf": min(20, max(1, n_rows // 50)),
        "l2_regularization": 1.0,
        "subsample": 1.0,
        "max_features": 1.0,
    }
    return settled(proposed, options, loss, start)


def settled(
    proposed: Mapping[str, Any], options: Mapping[str, Any], loss: Objective, start: Model
) -> dict[str, Any]:
    """The proposals, wherever the user left the choice to us."""
    proposed = dict(proposed)
    # Hessians may have the target's scale, and a penalty must not drown tiny ones.
    proposed["l2_regularization"] *= min(1.0, float(f"{loss.hessian_unit:.2g}"))
    settings = {
        name: value if options.get(name, AUTO) == AUTO else options[name]
        for name, value in proposed.items()
    }
    step = options["max_leaf_step"]
    if step == AUTO:
        step = loss.link.largest_leaf(settings["learning_rate"])
    return settings | {"max_leaf_step": step}
