"""A booster: one run of boosting, as a plan and the back end that carries it out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quickset.data.binning.panels import BinnedRows
from quickset.engine.backend import (
    PLAIN,
    TRAIN,
    UNDERSAMPLED,
    VALIDATE,
    Backend,
    LossMeter,
    SplitRegularization,
    TrainingRows,
    TreeParams,
)
from quickset.engine.cpu import CpuBackend, CpuLossMeter
from quickset.model.model import Model
from quickset.objectives.objective import Objective, Sample
from quickset.runtime.lazy import lazy
from quickset.runtime.team import Team
from quickset.training.constraints import constraints_of
from quickset.training.coupled import CoupledMeter, DrawnQueries, MeasuredBackend, rows_in
from quickset.training.parameters import Settings
from quickset.training.rows.balancing import Balance
from quickset.training.rows.dataset import Dataset

_CATEGORY_SPLITS: dict[Any, Any] = {True: "by_mean", False: "by_code", "one_vs_rest": "one_vs_rest"}


@dataclass(frozen=True, eq=False)
class Plan:
    """All that defines a run of boosting."""

    data: Dataset
    objective: Objective
    start: Model  # before any new tree
    balance: Balance
    table: BinnedRows
    settings: Settings  # settled: nothing that shapes a tree is 'auto'
    regularization: SplitRegularization = PLAIN
    shared_trees: bool = False
    unused_columns: np.ndarray | None = None  # a mask of those that no new tree may split on
    # By derived feature: what the table holds for each row, where the model would give another.
    cross_fitted: Mapping[int, np.ndarray] = field(default_factory=dict)

    @property
    def learning_rows(self) -> np.ndarray:
        """A mask of the training rows, whether or not class balancing drew them."""
        return (self.balance.roles == TRAIN) | (self.balance.roles == UNDERSAMPLED)

    def measured_weights(self) -> np.ndarray:
        """What to divide each of the back end's loss sums by; 0 where one has no meaning."""
        data, parts = self.data, (self.learning_rows, self.balance.roles == VALIDATE)
        if data.targets.weight is None:
            totals = [float(data.communicator.count(part.sum())) for part in parts]
        else:
            totals = [data.communicator.total(data.targets.weight[part]) for part in parts]
        return np.outer(totals, [1, not self.objective.couples_rows]).ravel()

    def loss_meter(self, team: Team) -> LossMeter:
        data, objective = self.data, self.objective
        if objective.couples_rows:
            return CoupledMeter(
                objective, data.targets, self.balance.roles, data.communicator, team
            )
        return CpuLossMeter(self.training_rows(), objective, team)

    def training_rows(self) -> TrainingRows:
        data, sizes = (
            self.data,
            self.data.targets.sizes() if self.settings.min_weight_leaf else None,
        )
        return TrainingRows(
            self.table,
            data.schema,
            self.balance.roles,
            data.targets.target,
            weight=self.balance.weight,
            score_weight=data.targets.weight,
            size_weight=sizes,
            score_shift=self.balance.prior_shift,
            first_row=data.first_row,
            communicator=data.communicator,
        )

    def tree_params(self) -> TreeParams:
        settings: Any = self.settings
        unit = self.data.weight_unit
        return TreeParams(
            learning_rate=settings.learning_rate,
            max_depth=settings.max_depth,
            max_leaves=settings.max_leaves,
            min_samples_leaf=settings.min_samples_leaf,
            min_weight_leaf=settings.min_weight_leaf,
            min_hessian_leaf=settings.min_hessian_leaf,
            l1_regularization=settings.l1_regularization * unit,
            l2_regularization=settings.l2_regularization * unit,
            min_split_gain=settings.min_split_gain * unit,
            max_leaf_step=settings.max_leaf_step,
            subsample=settings.subsample,
            sampling=settings.sampling,
            max_features=settings.max_features,
            max_features_per_tree=settings.max_features_per_tree,
            category_splits=_CATEGORY_SPLITS[settings.group_split],
            category_smoothing=settings.category_smoothing,
            midway=settings.split_point == "middle",
            splits_by_squared_error=settings.split_criterion == "squared_error",
            exact=settings.max_bins is None,
            shared_trees=self.shared_trees,
            regularization=self.regularization,
            constraints=constraints_of(settings, self.start, self.objective, self.unused_columns),
            low_memory=settings.low_memory,
            seed=settings.seed,
        )

    def totals_to_match(self) -> np.ndarray | None:
        is_rebalanced, data = self.balance.prior_shift is not None, self.data
        if not (self.settings.match_totals and self.objective.matches_total(is_rebalanced)):
            return None
        rows = self.learning_rows
        weight = None if data.targets.weight is None else data.targets.weight[rows]
        return self.objective.totals_to_match(
            Sample(data.targets.target[rows], weight, data.communicator)
        )


@dataclass(frozen=True, eq=False)
class Booster:
    plan: Plan
    backend: Backend

    @lazy
    def validation_rows(self) -> np.ndarray:
        return np.flatnonzero(self.plan.balance.roles == VALIDATE)

    def validation_scores(self) -> np.ndarray:
        """(outputs, validation rows), with class balancing undone."""
        scores, shift = self.backend.scores[:, self.validation_rows], self.plan.balance.prior_shift
        return scores if shift is None else scores + shift[:, None]


def booster_for(
    plan: Plan, scores: np.ndarray, team: Team, measures: bool, rounds_done: int = 0
) -> Booster:
    """`scores`, of the plan's start and any `rounds_done`, broadcast to (outputs, rows)."""
    if plan.objective.couples_rows:
        return Booster(plan, _coupled_backend(plan, scores, team, measures, rounds_done))
    backend = CpuBackend(
        plan.training_rows(),
        plan.objective,
        plan.tree_params(),
        scores,
        team,
        first_round=plan.start.forest.n_iterations + rounds_done,
        measures=measures,
        totals_to_match=plan.totals_to_match(),
    )
    return Booster(plan, backend)


def _coupled_backend(
    plan: Plan, scores: np.ndarray, team: Team, measures: bool, rounds_done: int
) -> Backend:
    targets, params = plan.data.targets.take(rows_in(plan.learning_rows)), plan.tree_params()
    objective: Any = plan.objective.among(targets, plan.data.communicator)
    objective.coupling.team, first = team, plan.start.forest.n_iterations + rounds_done
    if targets.query is not None and params.subsample < 1:
        drawn = DrawnQueries(
            objective.coupling, targets.query, params.subsample, params.seed, first
        )
        objective, params = replace(objective, coupling=drawn), replace(params, subsample=1.0)
    backend = CpuBackend(plan.training_rows(), objective, params, scores, team, first_round=first)
    return MeasuredBackend(backend, plan.loss_meter(team), team) if measures else backend
