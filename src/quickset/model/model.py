"""A model: a forest and everything else that turns raw columns into an answer."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from quickset.data.matrix import Matrix
from quickset.data.schema import Schema
from quickset.model.derived import Derived
from quickset.model.derived.formulas import Deriver
from quickset.model.derived.sources import Sources, renumbered, with_inputs
from quickset.model.forest import LEAF, Forest
from quickset.model.profile import Profile
from quickset.objectives.links import LinkName
from quickset.objectives.objective import Objective
from quickset.objectives.recorded import recorded_objective
from quickset.runtime.errors import ParameterError


@dataclass(frozen=True, eq=False)
class Calibration:
    """A non-decreasing map applied to each raw score before the link.

    It is linear between knots and flat outside them, as numpy.interp is.
    """

    scores: np.ndarray  # float64, strictly ascending
    calibrated: np.ndarray  # float64


@dataclass(frozen=True)
class Roles:
    """The columns of the training table that had a role."""

    response: str | None = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None
    query: str | None = None
    position: str | None = None
    event: str | None = None
    upper: str | None = None
    ignored: tuple[str, ...] = ()  # left out on request, or for numbering the folds


class ResumeMark(NamedTuple):
    """What makes a model file the resume file of one piece of work."""

    identity: str
    is_complete: bool


@dataclass(frozen=True, eq=False)
class Model:
    """raw score = bias + offset + log(exposure) + the trees in order, summed in float64.

    The prediction is link(calibration(raw score)). Two classes have one output, the log-odds
    of the second, which is the label when its probability is at least `threshold`. More classes
    have one output each, and the label maximises probability * `label_weights`, the first
    winning ties. A model without `classes` is a regression, whatever its link, unless it has
    `target_names` and the logit link: then each output is a label of 0 or 1.
    """

    schema: Schema
    forest: Forest
    intercept: np.ndarray  # float64 (outputs)
    link: LinkName = "identity"
    classes: np.ndarray | None = None
    derived: tuple[Derived, ...] = ()  # the features that follow the columns
    prior_shift: np.ndarray | None = None  # float64 (outputs): undoes class rebalancing
    calibration: Calibration | None = None
    threshold: float = 0.5
    label_weights: np.ndarray | None = None  # float64 (classes)
    residual_quantiles: np.ndarray | None = None  # float64: held-out errors, for intervals
    profile: Profile | None = None  # of the training rows, to measure drift against
    needs_offset: bool = False  # trained with an offset or exposure, so scoring must give one
    roles: Roles = Roles()
    params: dict[str, Any] = field(default_factory=dict)  # as the user gave them; JSON values
    chosen: dict[str, Any] = field(default_factory=dict)  # what each "auto" became
    history: dict[str, np.ndarray] = field(default_factory=dict)  # each (iterations + 1)
    # float64 (columns): how much the default fit's held-out loss rose with each column shuffled
    held_out_value: np.ndarray | None = None
    # float64: what the loss fitted beside the trees, such as a baseline hazard
    learnt: dict[str, np.ndarray] = field(default_factory=dict)
    target_names: tuple[str, ...] = ()  # of several targets, which have an output each
    resume: ResumeMark | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @cached_property
    def objective(self) -> Objective:
        """Ask it, rather than the link or the classes, what the scores mean."""
        record = self.params | self.chosen
        objective = recorded_objective(
            record, self.link, self.classes, self.n_outputs, self.target_names
        )
        return objective.knowing(self.learnt) if self.learnt else objective

    @property
    def members(self) -> list[dict[str, Any]]:
        """The tree shapes that the default fit blended; empty for any other model."""
        return list(self.chosen.get("members", ()))

    @cached_property
    def bias(self) -> np.ndarray:
        return self.intercept if self.prior_shift is None else self.intercept + self.prior_shift

    @cached_property
    def sources(self) -> Sources:
        """The input columns behind each feature that a split can name."""
        return Sources.of(self.derived, len(self.schema))

    @cached_property
    def is_category(self) -> np.ndarray:
        """Per feature, whether its splits are sets of levels."""
        columns = [column.kind == "category" for column in self.schema.columns]
        return np.array(columns + [False] * len(self.derived), bool)

    def with_derived(self, columns: Matrix) -> Matrix:
        """Encoded columns, followed by the derived features."""
        if not self.derived:
            return columns
        if self not in _DERIVERS:
            _DERIVERS[self] = Deriver(self.derived, len(self.schema))
        return columns.with_columns(list(_DERIVERS[self](columns)))

    def needed_features(self) -> np.ndarray:
        """A mask of those that the trees test, and those from which they are derived."""
        is_tested = np.zeros(len(self.is_category) + 1, bool)
        is_tested[self.forest.feature] = True
        return with_inputs(is_tested[:LEAF], self.derived)

    def pruned(self) -> "Model":
        """Without the derived features that it does not need."""
        is_kept = self.needed_features()
        is_kept[: len(self.schema)] = True
        if is_kept.all():
            return self
        forest = self.forest.renumbered(np.cumsum(is_kept) - 1)
        return replace(self, forest=forest, derived=renumbered(self.derived, is_kept))

    def by_column(self, amounts: np.ndarray) -> np.ndarray:
        """From an amount for each node to the total of each column's splits, or share of them."""
        sources, features = self.sources, self.forest.feature + 1
        totals = np.bincount(features, amounts, len(self.is_category) + 1)[1:]
        return np.bincount(sources.column, totals[sources.feature] * sources.share)

    def iteration_count(self, n_iterations: int | None) -> int:
        """Check a requested number of iterations, where 0 and None mean all."""
        total = self.forest.n_iterations
        if n_iterations is None:
            return total
        if not isinstance(n_iterations, int | np.integer) or not 0 <= n_iterations <= total:
            raise ParameterError(
                f"n_iterations must be a whole number from 0 (all) to {total}, "
                f"not {n_iterations!r}.",
                "n_iterations",
            )
        return int(n_iterations) or total

    def head(self, n_iterations: int | None) -> "Model":
        """The model as it was after this many iterations."""
        count = self.iteration_count(n_iterations)
        if count == self.forest.n_iterations:
            return self
        history = {name: values[: count + 1] for name, values in self.history.items()}
        return replace(
            self, forest=self.forest.head(count), history=history, profile=None, learnt={}
        )


# Kept apart from the models, which must pickle.
_DERIVERS: WeakKeyDictionary[Model, Deriver] = WeakKeyDictionary()
