"""The tree shapes that the default fit tries, and how much work it may spend on them.

The numbers come from ablations with benchmarks/accuracy.py; docs/defaults.md has the results.
They use only arithmetic that every machine rounds alike.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

from quickset.engine.backend import SplitRegularization
from quickset.objectives.objective import Objective


@dataclass(frozen=True)
class Recipe:
    name: str
    max_depth: int
    min_samples_leaf: int
    l2_regularization: float
    subsample: float
    max_features: float
    regularization: SplitRegularization
    sampling: str = "uniform"
    least_effort: float = 0.5
    is_joint: bool = False  # whether it also gets features derived from several columns

    def settings(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("name", "regularization", "least_effort", "is_joint")
        }


# The first is tried at any effort, and guides the others.
ONE_OUTPUT = (
    Recipe("medium", 6, 1, 2.0, 1.0, 0.6, SplitRegularization(2, 3, 10), least_effort=0),
    Recipe("shallow", 3, 1, 3.0, 1.0, 0.5, SplitRegularization(1, 0.2, 5)),
    Recipe("deep", 8, 1, 2.0, 0.9, 0.4, SplitRegularization(1, 0.4, 20)),
    Recipe("sampled", 5, 1, 2.0, 0.5, 0.25, SplitRegularization(1, 1, 5), "gradient", 2),
    Recipe("random", 10, 1, 1.0, 0.6, 0.25, SplitRegularization(10, 30, 10), "uniform", 3),
)
MANY_CLASSES = (
    Recipe("medium", 6, 5, 1.0, 1.0, 1.0, SplitRegularization(0, 0.3, 2), least_effort=0),
    Recipe("deep", 9, 1, 1.0, 1.0, 0.5, SplitRegularization(1, 1, 10)),
    Recipe("shallow", 4, 1, 3.0, 1.0, 0.6, SplitRegularization(2, 0.5, 10)),
    Recipe("sampled", 6, 2, 1.0, 0.5, 0.4, SplitRegularization(1, 1, 5), "gradient", 2),
)
# For one pass over many rows, where sampling columns saves little time and loses accuracy.
MANY_ROWS: dict[str, Any] = {"max_features": 1.0, "regularization": SplitRegularization(2, 1, 50)}
MOST_STAGED_DEPTH = 13
MOST_TREE_VALUES = 2**16  # leaves times outputs
MOST_ROUND_OUTPUTS = 2**18  # rounds times outputs, which the time and the model's size follow
LARGEST_RATE = 0.5
FAR_ROWS, FAR_DISTANCE = 5000, 0.25  # with fewer rows, a member goes less far past its trial
# On fewer rows, long steps end a trial in so few trees that noise columns pass the screening.
TINY_ROWS, TINY_STEP = 1500, 0.61
USUAL_ROWS = 40_000  # beyond this, trees get deeper and steps longer


@dataclass(frozen=True)
class Budget:
    recipes: tuple[Recipe, ...]
    trial_rate: float
    trial_rounds: int
    validation_rows: float  # trials use as many folds as it takes to validate on these
    distance: float  # how much further than its trial a member goes: short, averaged steps bear it
    slowdown: float  # how many times more, shorter steps the final model takes than its trial
    scoring_cost: float  # of the final model, in trees of depth 6
    staged_recipe: Recipe  # these four are of the fit in one pass
    staged_rate: float
    staged_rounds: int
    staged_depth: int


def budget_for(objective: Objective, n_rows: int, effort: float) -> Budget:
    growth = math.sqrt(math.sqrt(max(1.0, n_rows / USUAL_ROWS)))
    extra_depth = min(4, (n_rows // USUAL_ROWS).bit_length() // 2)
    fewest, is_multiclass = objective.fewest_rows_in_leaf(n_rows), objective.outputs_compete
    recipes = tuple(
        replace(
            r, max_depth=r.max_depth + extra_depth, min_samples_leaf=max(fewest, r.min_samples_leaf)
        )
        for r in (MANY_CLASSES if is_multiclass else ONE_OUTPUT)
        if effort >= r.least_effort
    )
    root = math.sqrt(math.sqrt(effort))
    # Spreads shrink to fit the training rows, so they bear neither long steps nor going further.
    has_shapes = objective.link.has_shape_outputs
    step = TINY_STEP if n_rows < TINY_ROWS or has_shapes else 1.0
    rate = (0.35 if is_multiclass else 0.18) * step * math.sqrt(growth) / max(1.0, root)
    rounds = min(
        600 if is_multiclass else 1000, max(200, MOST_ROUND_OUTPUTS // objective.n_outputs)
    )
    is_long = n_rows > USUAL_ROWS and not is_multiclass
    return Budget(
        recipes,
        trial_rate=round(min(LARGEST_RATE, rate), 3),
        trial_rounds=max(20, int((220 if is_multiclass else 300) * effort / root / step)),
        validation_rows=7000 * effort,
        distance=1.0 if has_shapes else 1 + FAR_DISTANCE * min(1.0, n_rows / FAR_ROWS),
        slowdown=max(1.0, 2.4 * step * effort / root / growth),
        scoring_cost=1800 * effort,
        staged_recipe=replace(recipes[0], **MANY_ROWS) if is_long else recipes[0],
        staged_rate=min(LARGEST_RATE, (0.5 if is_multiclass else 0.15) / math.sqrt(effort)),
        staged_rounds=max(20, int(rounds * effort)),
        staged_depth=min(
            MOST_STAGED_DEPTH, (MOST_TREE_VALUES // objective.n_outputs).bit_length() - 1
        ),
    )


def with_joint_recipes(recipes: tuple[Recipe, ...]) -> tuple[Recipe, ...]:
    return tuple(replace(r, is_joint=is_joint) for r in recipes for is_joint in (False, True))


def tree_cost(n_leaves: float, leaf_width: int) -> float:
    """The time to score a tree, relative to one of depth 6, as benchmarks/accuracy.py finds it."""
    return 0.4 + 0.6 * math.sqrt(n_leaves / 64) + n_leaves * (leaf_width - 1) / 4000
