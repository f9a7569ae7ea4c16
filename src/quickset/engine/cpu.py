"""The engine for ordinary processors: its stages put together behind `Backend`."""

import time
from typing import Any

import numpy as np

from quickset.engine.backend import N_LOSS_SUMS, TRAIN, UNDERSAMPLED, TrainingRows, TreeParams
from quickset.engine.gradients.derivatives import (
    Derivatives,
    compute_gradients,
    derive_while_measuring,
    make_derivatives,
)
from quickset.engine.gradients.drawing import drawing_step
from quickset.engine.gradients.projection import make_projection, project
from quickset.engine.gradients.quantizing import make_quantizer, quantize
from quickset.engine.growing import grow, make_grower
from quickset.engine.leaves.descent import descent_pays, descent_step
from quickset.engine.leaves.match_totals import total_step
from quickset.engine.leaves.monotone import monotone_step
from quickset.engine.leaves.quantiles import quantile_step
from quickset.engine.leaves.scores import update_step
from quickset.engine.leaves.values import fit_leaves, make_leaf_sums, smooth_leaves
from quickset.engine.measuring import Meter, make_meter, measure, take_history
from quickset.engine.partition import make_partition
from quickset.engine.rounds import Rounds, boost
from quickset.engine.rows import BlockedRows
from quickset.engine.shape_outputs import shape_step
from quickset.engine.table import table_of
from quickset.engine.to_forest import in_rounds, make_store, store_tree, stored_forest
from quickset.engine.tree import make_tree
from quickset.model.forest import Forest, join_forests
from quickset.objectives.objective import Objective
from quickset.runtime.jit.steps import step, steps
from quickset.runtime.lazy import lazy
from quickset.runtime.team import Team

MOST_TREES = 2**12  # between two returns to Python
WORK_PER_GRADIENT = 32  # in the units of `Grower.work`


class CpuBackend:
    def __init__(
        self,
        rows: TrainingRows,
        objective: Objective,
        params: TreeParams,
        start: np.ndarray,
        team: Team,
        first_round: int = 0,
        measures: bool = False,
        totals_to_match: np.ndarray | None = None,
    ) -> None:
        """`start` holds the rows' scores so far, and broadcasts to (outputs, rows).

        `totals_to_match` is as `Objective.totals_to_match` gives it.
        """
        self._rows, self._objective, self._first_round = (
            BlockedRows(rows, team, params),
            objective,
            first_round,
        )
        self._start: np.ndarray | None = start
        self._scores = scores = self._rows.planes(objective.n_outputs)
        self._derivatives = make_derivatives(self._rows, objective, scores)
        self._meter = make_meter(self._rows, objective, scores, MOST_TREES) if measures else None
        if self._meter and objective.errors_give_derivatives and rows.score_shift is None:
            derive_while_measuring(self._derivatives, self._meter.loss)
        self._rounds = _assembled(
            self._rows, objective, params, self._derivatives, self._meter, totals_to_match
        )
        self._rounds.tree.round = first_round
        self._trees_per_round = objective.n_outputs // self._rounds.tree.leaf_width
        self._forests: dict[int, Forest] = {}
        self._loss_sums = [np.zeros((0, N_LOSS_SUMS))]

    @property
    def scores(self) -> np.ndarray:
        self._begin()
        return self._scores[:, : len(self._rows.given.roles)]

    def grow_to(self, n_rounds: int, deadline: float | None = None) -> int:
        rounds, communicator = self._rounds, self._rows.communicator
        with self._rows.team:
            self._begin()
            while (missing := n_rounds * self._trees_per_round - self._n_trees) > 0:
                if rounds.store.is_full:
                    self._collect_trees()
                if self._objective.function is not None or self._objective.couples_rows:
                    missing = self._ask_for_derivatives()
                boost(rounds, min(missing, MOST_TREES))
                if self._meter is not None:
                    self._loss_sums.append(take_history(self._meter))
                if deadline is not None and communicator.count(time.monotonic() > deadline):
                    break
        return self._n_trees // self._trees_per_round

    def forest(self, n_rounds: int) -> Forest:
        self._collect_trees()
        joined = join_forests(list(self._forests.values()))
        return in_rounds(joined, self._trees_per_round, n_rounds)

    def loss_sums(self) -> np.ndarray:
        self._begin()
        self._loss_sums = [np.concatenate(self._loss_sums)]
        return self._loss_sums[0]

    def _begin(self) -> None:
        """Put off until needed, since it takes a pass over every row and output."""
        if self._start is not None:
            self._scores[:, : len(self._rows.given.roles)] = self._start
            if self._meter is not None:
                measure(self._meter)
                self._loss_sums[0] = take_history(self._meter)[-1:]
            self._start = None

    @property
    def _n_trees(self) -> int:
        tree = self._rounds.tree
        whole_rounds = tree.round - self._first_round
        return whole_rounds * self._trees_per_round + tree.output // tree.leaf_width

    def _collect_trees(self) -> None:
        """Keyed by first tree, so that Ctrl-C between any two lines loses and repeats nothing."""
        store, given = self._rounds.store, self._rows.given
        if store.n_trees or not self._forests:
            first = self._n_trees - store.n_trees
            self._forests[first] = stored_forest(store, given.table, given.schema)
        store.n_trees = store.n_nodes = store.n_levels = store.is_full = 0

    @lazy
    def _learning_rows(self) -> Any:
        """By role, so that a loss which closes over per-row arrays sees the training rows."""
        rows = np.flatnonzero(np.isin(self._rows.given.roles, (TRAIN, UNDERSAMPLED)))
        return slice(len(rows)) if len(rows) and rows[-1] == len(rows) - 1 else rows

    def _ask_for_derivatives(self) -> int:
        """Call the user's loss at the start of a round; return the trees left in the round.

        As a step it would be a callback, in which Python loses a Ctrl-C that is already waiting.
        """
        done, out = self._n_trees % self._trees_per_round, self._derivatives.out
        if not done and not self._rounds.tree.n_nodes:
            chosen = self._learning_rows
            derivatives = self._objective.derivatives_at(
                self._rows.given.target[chosen], self._scores[:, chosen]
            )
            out.gradients[:], out.hessians[:] = 0, 0
            out.gradients[:, chosen], out.hessians[:, chosen] = derivatives
        return self._trees_per_round - done


class CpuLossMeter:
    def __init__(self, rows: TrainingRows, objective: Objective, team: Team) -> None:
        cut = BlockedRows(rows, team)
        scores = cut.planes(objective.n_outputs)
        self._scores = scores[:, : len(rows.roles)]
        self._meter = make_meter(cut, objective, scores, MOST_TREES)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        self._scores[:] = scores
        measure(self._meter)
        return take_history(self._meter)[-1]


def _assembled(
    rows: BlockedRows,
    objective: Objective,
    params: TreeParams,
    derivatives: Derivatives,
    meter: Meter | None,
    totals_to_match: np.ndarray | None,
) -> Rounds:
    table, gradients, scores = table_of(rows.given.table), derivatives.out, derivatives.loss.scores
    width = objective.n_outputs if params.shared_trees else 1
    tree = make_tree(params, rows.n_training, width, int(table.level_counts.max(initial=0)))
    descends = totals_to_match is None and descent_pays(rows, table, params)
    partition = make_partition(rows, table, tree, n_segments=1 if descends else 2)
    projection = make_projection(rows, objective, tree, gradients) if width > 1 else None
    followed = projection.out if projection else gradients
    quantizer = make_quantizer(rows, objective, params, followed, partition)
    node_rows, store = partition.node_rows, make_store(tree)
    sums = make_leaf_sums(rows, params, tree, node_rows, gradients)
    smooths = params.regularization.smoothing and not objective.quantile_leaves
    grower = make_grower(rows, table, params, partition, quantizer.units)
    return Rounds(
        seed=params.seed,
        n_outputs=objective.n_outputs,
        tree=tree,
        store=store,
        begin_round=steps(step(compute_gradients, derivatives)),
        begin_tree=steps(
            drawing_step(rows, objective, params, tree, gradients),
            step(project, projection) if projection else None,
            step(quantize, quantizer),
            shape_step(objective, grower),
        ),
        grower=grower,
        grow=grow,
        finish_tree=steps(
            step(fit_leaves, sums),
            step(smooth_leaves, sums) if smooths else None,
            quantile_step(rows, objective, tree, node_rows, scores),
            monotone_step(table, params, tree, objective.link.has_shape_outputs),
            total_step(rows, params, tree, node_rows, scores, totals_to_match),
            update_step(rows, params, tree, None if descends else node_rows, scores),
            descent_step(rows, table, tree, scores) if descends else None,
            step(store_tree, store),
        ),
        finish_round=steps(step(measure, meter) if meter else None),
        work_per_tree=rows.total_rows * (WORK_PER_GRADIENT * width + len(table.features)),
    )
