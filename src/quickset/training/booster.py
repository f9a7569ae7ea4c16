"""One run of boosting that can be advanced a few rounds at a time."""

import numpy as np

from quickset.engine.backend import (
    TRAIN,
    UNDERSAMPLED,
    VALIDATE,
    Constraints,
    SplitRegularization,
    TrainingRows,
    TreeParams,
)
from quickset.engine.cpu import CpuBackend
from quickset.objectives.objective import Sample
from quickset.runtime.team import Team
from quickset.training.constraints import NO_INTERACTIONS, interaction_groups, monotone_directions
from quickset.training.plan import Plan


class Booster(CpuBackend):
    def __init__(self, plan: Plan, start: np.ndarray, team: Team) -> None:
        self.plan, self.team, data, total = plan, team, plan.data, (0.0, 0.0)
        is_rebalanced = plan.balance.prior_shift is not None
        if plan.options["match_totals"] and plan.loss.matches_total(is_rebalanced):
            chosen = np.isin(plan.balance.roles, (TRAIN, UNDERSAMPLED))
            weight = None if data.weight is None else data.weight[chosen]
            total = plan.loss.total_to_match(Sample(data.target[chosen], weight, data.communicator))
        rows, params, measures = training_rows(plan), _params(plan), plan.options["measures"]
        super().__init__(rows, plan.loss, params, start, team, plan.first_round, measures, total)

    def measured_weights(self) -> np.ndarray:
        """What to divide each column of `loss_sums` by."""
        data, roles = self.plan.data, self.plan.balance.roles
        parts = (roles == TRAIN) | (roles == UNDERSAMPLED), roles == VALIDATE
        if data.weight is None:
            return np.repeat([float(data.communicator.count(part.sum())) for part in parts], 2)
        return np.repeat([data.communicator.total(data.weight[part]) for part in parts], 2)


def training_rows(plan: Plan) -> TrainingRows:
    data, balance = plan.data, plan.balance
    factors = [values for values in (data.weight, data.exposure) if values is not None]
    return TrainingRows(
        plan.table,
        data.schema,
        balance.roles,
        data.target,
        balance.weight,
        data.weight,
        np.prod(factors, axis=0) if factors and plan.options["min_weight_leaf"] else None,
        balance.prior_shift,
        data.first_row,
        data.communicator,
    )


def _params(plan: Plan) -> TreeParams:
    options, schema, columns = plan.options, plan.data.schema, plan.source_columns
    unit, extras = options["weight_unit"], plan.extras
    constraints = Constraints(
        monotone_directions(options["monotonic_cst"], schema, plan.loss.outputs_compete)[columns],
        interaction_groups(options["interaction_cst"], schema)[:, columns],
        columns if options["interaction_cst"] == NO_INTERACTIONS else None,
    )
    same = "learning_rate max_depth max_leaves min_samples_leaf min_weight_leaf max_leaf_step"
    same += " subsample max_features max_features_per_tree category_smoothing low_memory"
    modes = {True: "by_mean", False: "by_code"}
    return TreeParams(
        **{name: options[name] for name in same.split()},
        l1_regularization=options["l1_regularization"] * unit,
        l2_regularization=options["l2_regularization"] * unit,
        min_split_gain=options["min_split_gain"] * unit,
        category_splits=modes.get(options["group_split"], "one_vs_rest"),  # type: ignore[arg-type]
        midway=options["split_point"] == "middle",
        splits_by_squared_error=options["split_criterion"] == "squared_error",
        exact=options["max_bins"] is None,
        shared_trees=plan.shares_trees,
        regularization=SplitRegularization(extras.noise, extras.jitter, extras.smoothing),
        constraints=constraints,
        seed=options["random_state"],
    )
