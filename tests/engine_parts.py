"""The engine's inputs and first stages, built without `training`."""

import numpy as np
import scipy.sparse

from quickset.data.binning.bins import BinRules, choose_bins
from quickset.data.binning.panels import Storage, bin_rows
from quickset.data.matrix import Matrix
from quickset.data.schema import Column, Schema
from quickset.engine.backend import TRAIN, TrainingRows
from quickset.engine.gradients.derivatives import make_gradients
from quickset.engine.gradients.drawing import drawing_step
from quickset.engine.gradients.quantizing import make_quantizer, quantize
from quickset.engine.partition import make_partition
from quickset.engine.rows import BlockedRows
from quickset.engine.table import table_of
from quickset.engine.tree import make_tree
from quickset.objectives.registry import objective_for
from quickset.runtime.jit.kernels import kernel
from quickset.runtime.jit.memory import Struct
from quickset.runtime.jit.steps import Steps, run_steps, steps
from quickset.runtime.team import Team

SQUARED = objective_for({"loss": "squared_error"}, None)
POISSON = objective_for({"loss": "poisson"}, None)


def softmax_of(n_classes):
    return objective_for({"loss": "log_loss", "multiclass_hessian": 1.0}, np.arange(n_classes))


def training_rows(X, y=None, max_bins=255, n_levels=0, sparse=False, low_memory=False, **fields):
    """With `n_levels`, every column is a category."""
    kind, levels = "category" if n_levels else "number", tuple(map(str, range(n_levels)))
    schema = Schema(tuple(Column(f"x{index}", kind, levels) for index in range(X.shape[1])))
    matrix = Matrix(scipy.sparse.csr_array(X) if sparse else X)
    bins, _ = choose_bins(schema, matrix, len(X), BinRules(max_bins), 1)
    table = bin_rows([matrix], bins, Storage(len(X), sparse, low_memory=low_memory), 1)
    roles = fields.pop("roles", np.full(len(X), TRAIN, np.uint8))
    return TrainingRows(table, schema, roles, np.zeros(len(X)) if y is None else y, **fields)


def codes_of(given, X):
    """(features, rows), by a plain search."""
    return np.array([each.bins.codes(X[:, each.bins.column]) for each in given.table.features])


class Listed(Struct):
    steps: Steps


@kernel
def _run(listed: Listed) -> None:
    run_steps(listed.steps)


class Root:
    """A tree whose gradients are quantized, and whose rows are all in its root."""

    def __init__(self, given, objective, params, g, h, key=5, n_threads=1):
        self.team = Team(n_threads)
        self.rows, self.table = BlockedRows(given, self.team, params), table_of(given.table)
        self.tree = make_tree(params, len(g), 1, int(self.table.level_counts.max()))
        self.tree.key = self.tree.dither_key = key
        self.partition = make_partition(self.rows, self.table, self.tree)
        gradients, _ = make_gradients(self.rows, 1)
        gradients.gradients[0, : len(g)], gradients.hessians[0, : len(g)] = g, h
        gradients.peaks[:2] = np.abs(g[given.roles == TRAIN]).max(), h[given.roles == TRAIN].max()
        quantizer = make_quantizer(self.rows, objective, params, gradients, self.partition)
        with self.team:
            drawing = drawing_step(self.rows, objective, params, self.tree, gradients)
            _run(Listed(steps=steps(drawing)))
            quantize(quantizer)
        self.units, self.gradients = quantizer.units, gradients

    def rows_in(self, node, segment):
        """Segment 0 has the rows that the tree learns from, and 1 the others."""
        order, size = self.partition.node_rows.order.astype(int), self.rows.blocks.size
        ranges = enumerate(self.partition.node_rows.ranges[segment::2, node].astype(int))
        return np.concatenate([k * size + order[k * size :][a:b] for k, (a, b) in ranges])

    def integers(self):
        """Each row's gradient, hessian, count and weight, read from its words."""
        units, words = self.units, self.units.words[:, : self.rows.blocks.n_rows]
        rest = words[0] % 2**units.g_shift if units.g_shift else words[1]
        h, count = np.divmod(rest, 2**13)
        weight = words[units.n_passes - 1] * (units.w_scale > 0)
        return words[0] >> units.g_shift, count if units.h_is_count else h, count, weight
