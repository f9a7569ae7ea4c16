"""One run of boosting that can be advanced a few rounds at a time."""

import ctypes
import weakref
from typing import Any

import numpy as np

from quickset.engine import rounds
from quickset.engine.allocate import MOST_TREES, build_engine
from quickset.engine.state import HISTOGRAMS, MAX, QUANTILES, TRAIN, UNDERSAMPLED, VALIDATE
from quickset.engine.to_forest import ForestMaker, in_rounds, ranges
from quickset.model.forest import Forest, join_forests
from quickset.objectives.quantiles import group_quantiles, whole_weights
from quickset.runtime.jit.kernels import LEADING_ARGUMENTS
from quickset.runtime.lazy import lazy
from quickset.runtime.team import Team
from quickset.training.plan import Plan

_EXCHANGE = ctypes.CFUNCTYPE(None, *LEADING_ARGUMENTS, ctypes.c_int64, ctypes.c_int64)
# A kernel cannot see Ctrl-C, so it returns after about this many rows times features.
CELLS_PER_CALL = 10**8
SEARCH_ROWS = 4000  # the search of a tree costs about as much as this many rows


class Booster:
    def __init__(self, plan: Plan, start: np.ndarray, team: Team) -> None:
        """`start` holds the rows' scores so far, and broadcasts to (outputs, rows)."""
        self.plan, self._team = plan, team
        self._engine = engine = build_engine(plan, self._team.board)
        self.scores = engine.rows.scores[:, : len(plan.data)]
        self.scores[:] = start
        self.trees_per_round = plan.loss.n_outputs // engine.tree.leaf_width
        self._forest_maker = ForestMaker(plan.table, plan.data.schema)
        self._forests: dict[int, Forest] = {}
        self._measures = [np.zeros((0, rounds.N_MEASURES))]
        self._error: BaseException | None = None
        cells = (plan.data.total_rows + SEARCH_ROWS) * (len(plan.table.features) + 8)
        self.trees_per_call = int(np.clip(CELLS_PER_CALL // cells, 1, MOST_TREES))
        if plan.data.communicator.size > 1:
            booster = weakref.proxy(self)  # a cycle would keep the rows until a full collection
            self._callback = _EXCHANGE(lambda *args: booster._exchange(*args[-2:]))
            engine.steps.exchange = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        if plan.options["measures"]:
            self.measure()

    @property
    def n_trees(self) -> int:
        engine = self._engine
        whole_rounds = engine.round - self.plan.first_round
        return int(
            whole_rounds * self.trees_per_round + engine.tree.output // engine.tree.leaf_width
        )

    def advance_to(self, n_rounds: int) -> None:
        with self._team:
            self.grow_to(n_rounds)

    def grow_to(self, n_rounds: int) -> None:
        """`advance_to`, for a caller who has already called up the team."""
        while (missing := n_rounds * self.trees_per_round - self.n_trees) > 0:
            if self.plan.loss.function is not None:
                missing = self._ask_for_derivatives()
            wanted = min(missing, self.trees_per_call)
            expected = self.n_trees + wanted
            self._run(rounds.boost, wanted)
            if self.n_trees < expected:
                self._collect_trees()

    def measure(self) -> None:
        self._run(rounds.measure)

    def forest(self, n_rounds: int) -> Forest:
        self._collect_trees()
        joined = join_forests(list(self._forests.values()))
        return in_rounds(joined, self.trees_per_round, n_rounds)

    def loss_sums(self) -> np.ndarray:
        """From the start and after each round: weighted sums, as in `Engine.history`."""
        self._measures = [np.concatenate(self._measures)]
        return self._measures[0]

    def measured_weights(self) -> np.ndarray:
        """What to divide each column of `loss_sums` by."""
        data, roles = self.plan.data, self.plan.balance.roles
        parts = (roles == TRAIN) | (roles == UNDERSAMPLED), roles == VALIDATE
        if data.weight is None:
            return np.repeat([float(data.communicator.count(part.sum())) for part in parts], 2)
        return np.repeat([data.communicator.total(data.weight[part]) for part in parts], 2)

    def _run(self, step: Any, *args: int) -> None:
        engine = self._engine
        step(engine, *args)
        if self._error is not None:
            raise self._error
        self._measures.append(engine.history[: engine.n_measured].copy())
        engine.n_measured = 0

    def _collect_trees(self) -> None:
        """Keyed by first tree, so that Ctrl-C between any two lines loses and repeats nothing."""
        engine = self._engine
        if engine.n_trees or not self._forests:
            first = self.n_trees - engine.n_trees
            self._forests[first] = self._forest_maker.forest(engine, first)
        engine.n_trees = engine.n_nodes = engine.tree.n_levels = 0

    @lazy
    def _learning_rows(self) -> Any:
        """By role, so that a loss which closes over per-row arrays sees the training rows."""
        rows = np.flatnonzero(np.isin(self.plan.balance.roles, (TRAIN, UNDERSAMPLED)))
        return slice(len(rows)) if len(rows) and rows[-1] == len(rows) - 1 else rows

    def _ask_for_derivatives(self) -> int:
        """Call the user's loss at the start of a round; return the trees left in the round."""
        rows, done = self._engine.rows, self.n_trees % self.trees_per_round
        if not done:
            chosen = self._learning_rows
            derivatives = self.plan.loss.derivatives_at(
                self.plan.data.target[chosen], self.scores[:, chosen]
            )
            rows.gradients[:], rows.hessians[:] = 0, 0
            outputs = slice(rows.n_outputs)
            rows.gradients[outputs, chosen], rows.hessians[outputs, chosen] = derivatives
        return self.trees_per_round - done

    def _exchange(self, what: int, count: int) -> None:
        """Called by the kernels wherever workers must agree. An error stops them."""
        engine, communicator = self._engine, self.plan.data.communicator
        if engine.failed:
            return
        try:
            if what == HISTOGRAMS:
                built = engine.search.jobs["built"][: engine.search.n_jobs]
                slots = engine.node_buffer["slot"][engine.n_nodes + built]
                communicator.sum_rows(engine.search.slots, slots)
            elif what == QUANTILES:
                self._exchange_quantiles()
            else:
                operation = np.maximum if what == MAX else np.add
                engine.totals[:count] = communicator.reduce(engine.totals[:count], operation)
        except BaseException as error:
            self._error, engine.failed = error, 1

    def _exchange_quantiles(self) -> None:
        engine = self._engine
        rows, tree = engine.rows, engine.tree
        window = slice(engine.n_nodes, engine.n_nodes + tree.n_nodes)
        leaves = np.flatnonzero(engine.node_buffer["left"][window] == 0)
        spans = rows.ranges[::2, leaves].astype(np.int64)
        firsts = np.arange(rows.n_blocks)[:, None] * rows.block_size + np.zeros_like(leaves)
        sizes = (spans[..., 1] - spans[..., 0]).ravel()
        members = rows.order[ranges((firsts + spans[..., 0]).ravel(), sizes)]
        members = members + np.repeat(firsts.ravel(), sizes)
        weights = np.ones(len(members))
        if len(rows.weight):
            count_bits = engine.units.count_bits
            weights = whole_weights(rows.weight[members], engine.weight_peak, count_bits)
        engine.value_buffer[engine.n_nodes + leaves, 0] = group_quantiles(
            rows.target[members] - rows.scores[tree.output, members],
            weights,
            np.repeat(np.tile(np.arange(len(leaves)), rows.n_blocks), sizes),
            len(leaves),
            rows.loss_settings[tree.output],
            self.plan.data.communicator,
        )
