"""The rules for outputs that only shape a prediction, such as a spread or the gap between cuts.

Monotone constraints are about the first output, so the others' trees are free of them. Where the
shape is the same for every row, those trees may not split at all.
"""

import numpy as np

from quickset.engine.growing import Grower
from quickset.objectives.objective import Objective
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Int64s, Struct
from quickset.runtime.jit.steps import Step, step


class ShapeOutputs(Struct):
    grower: Grower
    directions: Int64s  # the first output's, like the next
    min_gain: float
    first_constant: int


def shape_step(objective: Objective, grower: Grower) -> Step | None:
    if not objective.link.has_shape_outputs:
        return None
    stage = ShapeOutputs(
        grower=grower,
        directions=grower.rules.directions.copy(),
        min_gain=grower.min_gain,
        first_constant=objective.first_constant_output or objective.n_outputs,
    )
    return step(_set_rules, stage)


@kernel
def _set_rules(stage: ShapeOutputs) -> None:
    rules, is_shape = stage.grower.rules, stage.grower.tree.output > 0
    for feature in range(len(stage.directions)):
        rules.directions[feature] = 0 if is_shape else stage.directions[feature]
    stage.grower.min_gain = np.inf if rules.tree.output >= stage.first_constant else stage.min_gain
