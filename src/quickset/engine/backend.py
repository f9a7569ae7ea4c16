"""What training asks of an engine, and what it gets back.

Nothing here speaks of threads, kernels or memory layout, so an engine for another device needs
only to offer the same two protocols.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from quickset.data.binning.panels import BinnedRows
from quickset.data.schema import Schema
from quickset.model.forest import Forest
from quickset.runtime.communicator import ALONE, Communicator

# A row's role. Undersampled rows are training rows that class balancing left out: no tree learns
# from them, but they count in the training loss.
UNUSED, TRAIN, VALIDATE, UNDERSAMPLED = 0, 1, 2, 3
N_LOSS_SUMS = 4  # the loss and the squared error of training rows, then of validation rows


@dataclass(frozen=True)
class SplitRegularization:
    """What the default fit adds to the plain algorithm."""

    noise: float = 0.0  # added to the scores of cuts, in gains of a split of pure noise
    jitter: float = 0.0  # likewise, as a share of the score
    smoothing: float = 0.0  # rows' worth of belief that a child's value is its parent's


PLAIN = SplitRegularization()


@dataclass(frozen=True, eq=False)
class Constraints:
    """Each array is indexed by the model's features, as `Bins.column` is."""

    directions: np.ndarray | None = None  # monotone: 1, -1 or 0
    groups: np.ndarray | None = None  # (groups, features) of bool; a branch keeps to one group
    lone_columns: np.ndarray | None = None  # a tree keeps to the features of one such column


@dataclass(frozen=True, eq=False)
class TreeParams:
    """How to grow each tree. Penalties and gains are in the units of the rows' weights."""

    learning_rate: float = 0.1
    max_depth: int | None = 6
    max_leaves: int | None = None
    min_samples_leaf: int = 1
    min_weight_leaf: float = 0.0
    min_hessian_leaf: float = 0.0  # of the hessians that splits are chosen by
    l1_regularization: float = 0.0
    l2_regularization: float = 0.0
    min_split_gain: float = 0.0
    max_leaf_step: float | None = None
    subsample: float = 1.0
    sampling: Literal["uniform", "gradient"] = "uniform"
    max_features: int | float = 1.0  # for each node: a count, or a share
    max_features_per_tree: int | float = 1.0
    category_splits: Literal["by_mean", "by_code", "one_vs_rest"] = "by_mean"
    category_smoothing: float = 0.0
    midway: bool = True  # cut in the middle of the bins that a node leaves empty
    splits_by_squared_error: bool = False  # as if every hessian were 1
    exact: bool = False  # never round gradients coarsely
    shared_trees: bool = False  # one tree for all outputs, with a vector in each leaf
    regularization: SplitRegularization = PLAIN
    constraints: Constraints = Constraints()
    low_memory: bool = False
    seed: int = 0


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """This worker's rows. A weight of None is 1 for every row."""

    table: BinnedRows
    schema: Schema
    roles: np.ndarray
    target: np.ndarray  # numbers, or positions among the classes
    weight: np.ndarray | None = None  # what trees learn by, class balancing included
    score_weight: np.ndarray | None = None  # what losses are summed by
    size_weight: np.ndarray | None = None  # what `min_weight_leaf` counts
    score_shift: np.ndarray | None = None  # for each output, added to scores to measure them
    first_row: int = 0  # the place of the first row among all workers' training rows
    communicator: Communicator = ALONE


class Backend(Protocol):
    """One run of boosting that can be advanced a few rounds at a time."""

    @property
    def scores(self) -> np.ndarray:
        """(outputs, rows), with every finished tree added."""

    def grow_to(self, n_rounds: int, deadline: float | None = None) -> int:
        """Return the whole rounds done: fewer than asked once `time.monotonic()` passes `deadline`.

        A later call carries on from where this one stopped. All workers get the same answer.
        """

    def forest(self, n_rounds: int) -> Forest:
        """The first `n_rounds` rounds."""

    def loss_sums(self) -> np.ndarray:
        """(1 + rounds, N_LOSS_SUMS), from the start; no rows unless it was asked to measure."""


class LossMeter(Protocol):
    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """The N_LOSS_SUMS weighted sums for scores that broadcast to (outputs, rows)."""
