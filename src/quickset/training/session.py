"""What all boosters of one fit share, and the model that their trees go into."""

import math
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quickset.data.binning.bins import BinRules
from quickset.data.binning.panels import BinnedRows
from quickset.engine.backend import TRAIN, VALIDATE
from quickset.model.forest import Forest, empty_forest, join_forests, widened
from quickset.model.model import Model
from quickset.model.new_levels import with_schema
from quickset.model.prediction import add_trees
from quickset.objectives.objective import Sample
from quickset.objectives.registry import objective_for
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.lazy import lazy
from quickset.runtime.team import Team
from quickset.runtime.threads import thread_count
from quickset.training.booster import Booster, Plan, booster_for
from quickset.training.checks import reject_unsupported
from quickset.training.constraints import check_checkpoint_obeys
from quickset.training.evaluation.histories import RECORDED
from quickset.training.evaluation.metrics import following
from quickset.training.loop import Callback, Loop, Outlook, Stopping
from quickset.training.parameters import AUTO, Settings, storable
from quickset.training.results import History
from quickset.training.rows.balancing import balance
from quickset.training.rows.dataset import Dataset

MOST_SET_LEVELS = 255  # beyond this, the default fit uses a category's target statistics alone
# Below this many rows times features for each thread, threads do better on a booster each.
CELLS_PER_THREAD = 1_500_000
CELLS_TO_SHARE = 20_000


@dataclass(frozen=True, eq=False)
class FitControl:
    """How to run a fit. Unlike `Settings`, a model records none of it."""

    checkpoint: Model | None = None
    callbacks: Sequence[Callback] = ()
    records_training: bool = False  # as score_each_iteration does
    validation_only_judges: bool = False  # so it sizes no model unless given a patience
    rounds_done: int = 0  # of `n_estimators`, by the checkpoint
    time_share: float = 1.0  # of `time_limit`
    seconds_spent: float = 0.0  # of that share, on preparing the rows
    # For random_state=None. It is drawn once, so that a second attempt grows the same trees.
    fresh_seed: int = field(default_factory=lambda: secrets.randbits(63))

    @property
    def first_round(self) -> int:
        return 0 if self.checkpoint is None else self.checkpoint.forest.n_iterations

    def resumed_from(self, model: Model) -> "FitControl":
        """`model` is this fit's, as it stood after some round."""
        done = self.rounds_done + model.forest.n_iterations - self.first_round
        return replace(self, checkpoint=model, rounds_done=done)


class Session:
    def __init__(self, data: Dataset, settings: Settings, control: FitControl) -> None:
        if control.checkpoint is not None:
            control = replace(control, checkpoint=with_schema(control.checkpoint, data.schema))
        self.data, self.control, self.params = data, control, storable(settings.given())
        self.deadline = None
        self._undefined_metrics: set[str] = set()  # which have been warned of
        if settings.time_limit is not None:
            seconds = settings.time_limit * control.time_share - control.seconds_spent
            self.deadline = time.monotonic() + seconds
        self.outlook = Outlook(self.deadline)
        if settings.random_state is None:
            seed = data.communicator.gather(control.fresh_seed)[0]
            settings = replace(settings, random_state=seed)
        self.settings, self.n_threads = settings, thread_count(settings.n_jobs)
        self.objective = objective_for(
            settings.given(), data.targets.classes, settings.task, data.targets.names
        )
        reject_unsupported(settings, self.objective)
        self.objective = self.objective.fitted_to(data)
        self._check_data()
        if self.objective.link.has_shape_outputs and data.targets.has_offset:
            targets = data.targets.offsetting_first_of(self.objective.n_outputs)
            self.data = replace(data, targets=targets)
        if control.checkpoint is not None:
            self._check_checkpoint(control.checkpoint)

    def _check_data(self) -> None:
        settings, data, objective = self.settings, self.data, self.objective
        for name in ("max_features", "max_features_per_tree"):
            given = getattr(settings, name)
            if given != AUTO and given > (len(data.schema) if isinstance(given, int) else 1):
                message = f"{name} must be a share up to 1.0 or a count up to {len(data.schema)}"
                raise ParameterError(f"{message}; got {given!r}.", name)
        if settings.max_bins is None and data.communicator.size > 1:
            raise ParameterError("Exact splits need all rows in one process.", "max_bins")
        if data.targets.score_offset is not None and len(data.targets.score_offset) not in (
            1,
            objective.n_outputs,
        ):
            raise DataError(f"The offset must have 1 or {objective.n_outputs} columns.")
        if data.targets.exposure is not None and not objective.link.is_multiplicative:
            message = (
                "Exposure needs the poisson, gamma or tweedie loss, or a distribution of amounts "
                "or counts; otherwise give an offset."
            )
            raise ParameterError(message, "loss")

    def _check_checkpoint(self, checkpoint: Model) -> None:
        objective, before = self.objective, checkpoint.objective
        if (objective.couples_rows or before.couples_rows) and type(objective) is not type(before):
            message = f"The checkpoint has the {before.name} loss, so {objective.name} cannot go on"
            raise ParameterError(f"{message} from its scores.", "loss")
        if (checkpoint.link, checkpoint.n_outputs) != (objective.link.name, objective.n_outputs):
            message = f"The checkpoint's scores do not suit the {objective.name} loss"
            raise ParameterError(f"{message}; it has the {checkpoint.link} link.", "loss")
        if checkpoint.target_names != objective.target_names:
            raise DataError("The checkpoint was not fitted on several targets, but y has them.")
        if (family := checkpoint.params.get("distribution")) != self.settings.distribution:
            raise ParameterError(f"The checkpoint has distribution={family!r}.", "distribution")
        if checkpoint.needs_offset != self.data.targets.has_offset:
            had = "with" if checkpoint.needs_offset else "without"
            raise DataError(f"The checkpoint was trained {had} an offset or exposure; keep it so.")
        check_checkpoint_obeys(self.settings.monotonic_cst, checkpoint)

    @property
    def is_blended(self) -> bool:
        """Whether this is the default fit, or more rounds of a model that it made."""
        checkpoint = self.control.checkpoint
        return self.settings.is_automatic or bool(checkpoint and checkpoint.members)

    @property
    def encodes_levels(self) -> bool:
        """Whether many-level categories become target statistics."""
        return self.is_blended and self.settings.group_split is True

    @property
    def derives_features(self) -> bool:
        given = self.settings.derive_features
        if given == AUTO and (checkpoint := self.control.checkpoint) is not None:
            given = checkpoint.params.get("derive_features", AUTO)
        return self.is_blended if given == AUTO else bool(given)

    @lazy
    def table(self) -> BinnedRows:
        settings = self.settings
        rules = BinRules(
            settings.max_bins,
            settings.min_bin_size,
            midway=settings.split_point == "middle",
            bins_levels=settings.group_split is False,
            most_levels=MOST_SET_LEVELS if self.encodes_levels else None,
        )
        return self.data.binned(rules, settings.low_memory, self.n_threads)

    def narrowed(self, table: BinnedRows, is_kept: np.ndarray) -> BinnedRows:
        return self.data.narrowed(table, is_kept, self.settings.low_memory, self.n_threads)

    def count(self, roles: np.ndarray, role: int) -> int:
        """Of all workers' rows."""
        return self.data.communicator.count(np.count_nonzero(roles == role))

    def is_past(self, deadline: float | None) -> bool:
        """For any worker."""
        return (
            deadline is not None and self.data.communicator.count(time.monotonic() > deadline) > 0
        )

    def seconds_left(self) -> float:
        """For the worker that has fewest."""
        if self.deadline is None:
            return math.inf
        return max(0.0, min(self.data.communicator.gather(self.deadline - time.monotonic())))

    def measures(self, roles: np.ndarray) -> bool:
        """Whether a model of these rows has a history."""
        asked = self.settings.score_each_iteration or self.control.records_training
        return self.count(roles, VALIDATE) > 0 or asked

    def plan(self, roles: np.ndarray, settings: Settings) -> Plan:
        """Boosting from the best constant or the checkpoint, on the rows that train."""
        data, objective = self.data, self.objective
        balanced = balance(data, roles, self.settings)
        weights = balanced.label_weights
        corrections: dict[str, Any] = {
            "prior_shift": balanced.prior_shift,
            "label_weights": weights if objective.outputs_compete else None,
            "threshold": 0.5 if weights is None else float(weights[0] / weights[:2].sum()),
            "calibration": None,
            "residual_quantiles": None,
            "profile": None,
            "learnt": {},
            "held_out_value": None,
            "params": self.params,
        }
        if (start := self.control.checkpoint) is None:
            is_training = balanced.roles == TRAIN
            rows: Any = slice(None) if is_training.all() else is_training
            weight = None if balanced.weight is None else balanced.weight[rows]
            offset = (
                None if data.targets.score_offset is None else data.targets.score_offset[:, rows]
            )
            sample = Sample(data.targets.target[rows], weight, data.communicator, offset)
            if objective.couples_rows:
                objective = objective.among(data.targets.take(rows), data.communicator)
            is_optimal = settings.initial_score == "optimal"
            intercept = (objective.intercept if is_optimal else objective.neutral_intercept)(sample)
            start = Model(
                data.schema, empty_forest(), intercept, objective.link.name, data.targets.classes
            )
            corrections["needs_offset"] = data.targets.has_offset
            if objective.couples_rows:  # which the link and the classes do not tell
                corrections["chosen"] = objective.chosen
            corrections["target_names"] = data.targets.names
        start, shares = replace(start, **corrections), settings.shared_trees is True
        return Plan(
            data, self.objective, start, balanced, self.table, settings, shared_trees=shares
        )

    def threads_for(self, n_boosters: int) -> tuple[int, int]:
        """How many boosters to advance at once, and the threads of each."""
        cells = self.data.total_rows * (len(self.table.features) + 8)
        useful = max(1, min(self.n_threads, cells // CELLS_TO_SHARE))
        n_at_once = 1
        if self.data.communicator.size == 1 and cells < CELLS_PER_THREAD * self.n_threads:
            n_at_once = min(n_boosters, self.n_threads)
        return n_at_once, min(useful, self.n_threads // n_at_once)

    def loop(self, plans: Sequence[Plan], stopping: Stopping) -> Loop:
        """Boosters for these plans, sharing the threads."""
        n_at_once, n_threads = self.threads_for(len(plans))
        measures = self.measures(plans[0].balance.roles)
        boosters = [
            booster_for(plan, self.scores(plan.start, plan.cross_fitted), Team(n_threads), measures)
            for plan in plans
        ]
        return self.watching(boosters, stopping, n_at_once)

    def watching(self, boosters: Sequence[Booster], stopping: Stopping, n_at_once: int = 1) -> Loop:
        """A loop that follows the score which the settings ask for."""
        if self.count(boosters[0].plan.balance.roles, VALIDATE):
            stopping = following(stopping, boosters, self.settings, self._undefined_metrics)
        else:
            stopping = replace(
                stopping, also=tuple(m for m in RECORDED if m in self.settings.metrics)
            )
        stopping = replace(stopping, deadline=stopping.deadline or self.deadline)
        return Loop(boosters, stopping, n_at_once, self.outlook)

    def scores(
        self, start: Model, cross_fitted: Mapping[int, np.ndarray] | None = None
    ) -> np.ndarray:
        """A model's scores before any prior shift; they broadcast to (outputs, rows)."""
        scores = start.intercept[:, None] + (
            0.0 if self.data.targets.score_offset is None else self.data.targets.score_offset
        )
        if not start.forest.n_trees:
            return scores
        cross_fitted = cross_fitted or {}
        by_row, first = np.broadcast_to(scores.T, (len(self.data), len(scores))).copy(), 0
        for chunk in self.data.chunks():
            rows = slice(first, first + len(chunk))
            features = start.with_derived(chunk)
            own = enumerate(features.extra, features.block.shape[1])
            extra = [cross_fitted[i][rows] if i in cross_fitted else x for i, x in own]
            add_trees(start, replace(features, extra=tuple(extra)), by_row[rows], self.n_threads)
            first = rows.stop
        return by_row.T

    def extended(
        self, start: Model, forest: Forest, history: History, chosen: Mapping[str, Any]
    ) -> Model:
        """`start` with new trees and their history."""
        if n_before := start.forest.n_iterations:
            width = max(start.forest.leaf_width, forest.leaf_width)
            lost = np.full(forest.n_iterations + 1, np.nan)
            unknown = np.full(n_before + 1, np.nan)
            history = {
                name: np.append(start.history.get(name, unknown)[:-1], history.get(name, lost))
                for name in {**start.history, **history}
            }
            forest = join_forests([widened(start.forest, width), widened(forest, width)])
        chosen = {**chosen, **self.objective.chosen, "n_estimators": forest.n_iterations}
        return replace(start, forest=forest, history=history, chosen=chosen)
