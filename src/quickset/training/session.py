"""What all boosters of one fit share, and the model that their trees go into."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.data.binning.bins import BinRules
from quickset.data.binning.panels import BinnedRows
from quickset.engine.backend import TRAIN
from quickset.engine.to_forest import widened
from quickset.model.forest import Forest, empty_forest, join_forests
from quickset.model.model import Model
from quickset.model.prediction import add_trees
from quickset.objectives.objective import Sample
from quickset.objectives.registry import objective_for
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.lazy import lazy
from quickset.runtime.team import Team
from quickset.runtime.threads import thread_count
from quickset.training.balancing import Balance, balance
from quickset.training.booster import Booster
from quickset.training.constraints import check_checkpoint_obeys
from quickset.training.dataset import Dataset
from quickset.training.loop import METRIC, Callback, History, Loop, Stopping
from quickset.training.metrics import change_in_custom_loss, validation_metric
from quickset.training.parameters import AUTO, PARAMETERS, check_parameters, storable
from quickset.training.plan import Plan

LARGEST_FREQUENCY = 2**24
MOST_SET_LEVELS = 255  # beyond this, the default fit uses a category's target statistics alone
# Below this many rows times features for each thread, threads do better on a booster each.
CELLS_PER_THREAD = 1_500_000
CELLS_TO_SHARE = 20_000


class Session:
    def __init__(
        self,
        data: Dataset,
        params: Mapping[str, Any],
        checkpoint: Model | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.data, self.checkpoint, self.callbacks = data, checkpoint, callbacks
        self.options = options = check_parameters(params, data.task)
        self.params = storable(options)
        limit = options["time_limit"]
        self.deadline = None if limit is None else time.monotonic() + limit
        if options["random_state"] is None:
            options["random_state"] = data.communicator.gather(secrets.randbits(63))[0]
        options["weight_unit"] = _weight_unit(data)
        self.n_threads = thread_count(options["n_jobs"])
        self.loss = objective_for(options, data.classes).fitted_to(data)
        self._check_options()

    def _check_options(self) -> None:
        options, data, checkpoint = self.options, self.data, self.checkpoint
        for name in ("max_features", "max_features_per_tree"):
            given = options[name]
            if given != AUTO and given > (len(data.schema) if isinstance(given, int) else 1):
                message = f"{name} must be a share up to 1.0 or a count up to {len(data.schema)}"
                raise ParameterError(f"{message}; got {given!r}.", name)
        if options["max_bins"] is None and data.communicator.size > 1:
            raise ParameterError("Exact splits need all rows in one process.", "max_bins")
        if data.offset is not None and len(data.offset) not in (1, self.loss.n_outputs):
            raise DataError(f"The offset must have 1 or {self.loss.n_outputs} columns.")
        if data.exposure is not None and not self.loss.link.is_multiplicative:
            message = "Exposure needs the poisson, gamma or tweedie loss; otherwise give an offset."
            raise ParameterError(message, "loss")
        if checkpoint is None:
            return
        if (checkpoint.link, checkpoint.n_outputs) != (self.loss.link.name, self.loss.n_outputs):
            message = f"The checkpoint's scores do not suit the {self.loss.name} loss"
            raise ParameterError(f"{message}; it has the {checkpoint.link} link.", "loss")
        if checkpoint.needs_offset != (data.offset is not None):
            had = "with" if checkpoint.needs_offset else "without"
            raise DataError(f"The checkpoint was trained {had} an offset or exposure; keep it so.")
        check_checkpoint_obeys(options["monotonic_cst"], checkpoint)

    @property
    def encodes_levels(self) -> bool:
        """Whether many-level categories become target statistics."""
        return self.options["n_estimators"] == AUTO and self.options["group_split"] is True

    @lazy
    def table(self) -> BinnedRows:
        options = self.options
        rules = BinRules(
            options["max_bins"],
            options["min_bin_size"],
            midway=options["split_point"] == "middle",
            bins_levels=options["group_split"] is False,
            most_levels=MOST_SET_LEVELS if self.encodes_levels else None,
        )
        return self.data.binned(rules, options["low_memory"], self.n_threads)

    def start(self, roles: np.ndarray) -> tuple[Model, Balance]:
        """The model before any new tree, for the rows that train under `roles`."""
        data, balanced = self.data, balance(self.data, roles, self.options)
        weights = balanced.label_weights
        corrections: dict[str, Any] = {
            "prior_shift": balanced.prior_shift,
            "label_weights": weights if self.loss.outputs_compete else None,
            "threshold": 0.5 if weights is None else float(weights[0] / weights[:2].sum()),
            "calibration": None,
            "residual_quantiles": None,
            "params": self.params,
        }
        if self.checkpoint is not None:
            return replace(self.checkpoint, **corrections), balanced
        is_training = balanced.roles == TRAIN
        rows: Any = slice(None) if is_training.all() else is_training
        weight = None if balanced.weight is None else balanced.weight[rows]
        offset = None if data.offset is None else data.offset[:, rows]
        sample = Sample(data.target[rows], weight, data.communicator, offset)
        is_optimal = self.options["initial_score"] == "optimal"
        intercept = (self.loss.intercept if is_optimal else self.loss.neutral_intercept)(sample)
        model = Model(data.schema, empty_forest(), intercept, self.loss.link.name, data.classes)
        return replace(model, needs_offset=data.offset is not None, **corrections), balanced

    def plan(self, start: Model, balanced: Balance, settings: Mapping[str, Any]) -> Plan:
        options = {**self.options, **settings}
        columns, first_round = start.column_of_feature, start.forest.n_iterations
        return Plan(self.data, self.table, self.loss, balanced, options, columns, first_round)

    def threads_for(self, n_boosters: int) -> tuple[int, int]:
        """How many boosters to advance at once, and the threads of each."""
        cells = self.data.total_rows * (len(self.table.features) + 8)
        useful = max(1, min(self.n_threads, cells // CELLS_TO_SHARE))
        n_at_once = 1
        if self.data.communicator.size == 1 and cells < CELLS_PER_THREAD * self.n_threads:
            n_at_once = min(n_boosters, self.n_threads)
        return n_at_once, min(useful, self.n_threads // n_at_once)

    def loop(self, runs: Sequence[tuple[Model, Plan]], stopping: Stopping) -> Loop:
        """Boosters for these starts and plans, sharing the threads."""
        n_at_once, n_threads = self.threads_for(len(runs))
        boosters = [Booster(plan, self.scores(start), Team(n_threads)) for start, plan in runs]
        return self.watching(boosters, runs[0][0], stopping, n_at_once)

    def watching(
        self, boosters: Sequence[Booster], start: Model, stopping: Stopping, n_at_once: int = 1
    ) -> Loop:
        """A loop that follows the score which the options ask for."""
        wanted = self.options["eval_metric"]
        if wanted == "loss" and self.loss.function and stopping.patience:
            stopping = replace(stopping, follows=METRIC, metric=change_in_custom_loss())
        elif wanted in ("loss", "mse"):
            stopping = replace(stopping, follows=f"validation_{wanted}")
        elif boosters[0].measured_weights()[-1]:
            metric = validation_metric(wanted, start)
            stopping = replace(stopping, follows=METRIC, metric=metric)
        return Loop(
            boosters, replace(stopping, deadline=stopping.deadline or self.deadline), n_at_once
        )

    def scores(self, start: Model) -> np.ndarray:
        """A model's scores before any prior shift; they broadcast to (outputs, rows)."""
        scores = start.intercept[:, None] + (0.0 if self.data.offset is None else self.data.offset)
        if not start.forest.n_trees:
            return scores
        by_row, first = np.broadcast_to(scores.T, (len(self.data), len(scores))).copy(), 0
        for chunk in self.data.chunks():
            rows = slice(first, first + len(chunk))
            add_trees(start, start.with_encodings(chunk), by_row[rows], self.n_threads)
            first = rows.stop
        return by_row.T

    def extended(
        self, start: Model, forest: Forest, history: History, chosen: Mapping[str, Any]
    ) -> Model:
        """`start` with new trees and their history."""
        n_before = start.forest.n_iterations
        if n_before:
            width = max(start.forest.leaf_width, forest.leaf_width)
            lost = np.full(forest.n_iterations + 1, np.nan)
            unknown = np.full(n_before + 1, np.nan)
            history = {
                name: np.append(start.history.get(name, unknown)[:-1], history.get(name, lost))
                for name in {**start.history, **history}
            }
            forest = join_forests([widened(start.forest, width), widened(forest, width)])
        shown = {name: value for name, value in chosen.items() if name in PARAMETERS}
        shown |= self.loss.chosen | {"n_estimators": forest.n_iterations}
        shown |= chosen.get("notes", {})
        return replace(start, forest=forest, history=history, chosen=shown)


def _weight_unit(data: Dataset) -> float:
    """The weight that penalties treat as one row's: whole numbers count rows, others average 1."""
    weight = np.ones(0) if data.weight is None else data.weight[: data.n_train]
    are_counts = (weight == np.floor(weight)).all() and weight.max(initial=0) < LARGEST_FREQUENCY
    if all(data.communicator.gather(bool(are_counts))):
        return 1.0
    return data.communicator.total(weight) / data.total_train
