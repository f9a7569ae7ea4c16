"""An objective is all that depends on the loss, from valid targets to a prediction's columns.

The base class suits one number for each row, fitted by Newton steps. A new pointwise loss gives
its two formulas and its link, and overrides only what differs; `losses/cross_entropy.py` is the
shortest example.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from quickset.objectives.links import IDENTITY, Link
from quickset.objectives.pointwise import LOSS_LANES, LossRows
from quickset.objectives.tasks import Task
from quickset.runtime.communicator import ALONE, Communicator
from quickset.runtime.errors import ParameterError
from quickset.runtime.jit.kernels import Kernel
from quickset.runtime.portable_math import rising_root

if TYPE_CHECKING:
    from quickset.data.targets import Targets

CUSTOM = "custom"  # the name of a user's own function
REFINING_ROWS, MOST_REFINEMENTS = 20_000, 40  # for an intercept of several outputs


class FitRows(Protocol):
    """This worker's training rows, then its validation rows."""

    @property
    def targets(self) -> "Targets": ...
    @property
    def n_train(self) -> int: ...
    @property
    def communicator(self) -> Communicator: ...
    def reject(self, is_bad: np.ndarray, problem: str) -> None: ...


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a fit's rows, over which sums are taken together with the other workers'."""

    target: np.ndarray
    weight: np.ndarray | None
    communicator: Communicator
    offset: np.ndarray | None = None  # (1 or outputs, rows)

    def total(self, values: np.ndarray) -> float:
        return self.communicator.total(values if self.weight is None else values * self.weight)

    def mean(self, values: np.ndarray) -> float:
        if self.weight is None:
            return self.total(values) / self.communicator.count(len(values))
        return self.total(values) / self.communicator.total(self.weight)

    def thinned(self, most_rows: int) -> "Sample":
        """Evenly spaced among all workers' rows. Each gets them all, so sums need no meeting."""
        step = max(1, -(-self.communicator.count(len(self.target)) // most_rows))
        rows = slice(-int(self.communicator.before(np.array(len(self.target)))) % step, None, step)
        target, weight, offset = (
            None if own is None else np.hstack(self.communicator.gather(own[..., rows]))
            for own in (self.target, self.weight, self.offset)
        )
        return Sample(np.asarray(target), weight, ALONE, offset)

    def class_sizes(self, n_classes: int) -> np.ndarray:
        if self.weight is not None:
            return self.communicator.group_sums(self.weight, self.target, n_classes)
        counts = self.communicator.sum(np.bincount(self.target, minlength=n_classes))
        return counts.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Objective:
    name: str
    derivatives: Kernel  # both kernels are described in `pointwise`
    errors: Kernel
    link: Link = IDENTITY
    settings: np.ndarray = field(default_factory=lambda: np.zeros(1))  # a number for each output
    classes: np.ndarray | None = None
    function: Callable[..., Any] | None = None  # a user's own, called instead of `derivatives`
    flat_hessian: bool = False  # splits are chosen as if every hessian were 1
    has_unit_hessian: bool = False  # every one is 1
    has_bounded_gradients: bool = False  # so that a few can never dwarf the rest
    loss_per_gradient: float = 2.0  # `errors` gives this multiple of what `derivatives` follows
    hessian_unit: float = 1.0  # one row's, or one claim's where hessians have the target's scale
    target_names: tuple[str, ...] = ()  # of several targets, which have an output each
    of_each: "Objective | None" = None  # that of any one of them

    task: ClassVar[Task] = "regression"
    target_dtype: ClassVar[type] = np.float64
    valid_targets: ClassVar[str] = ""  # completes "The loss needs targets ..."
    quantile_leaves: ClassVar[bool] = False  # a leaf is its residuals' quantile `settings[output]`
    outputs_compete: ClassVar[bool] = False  # one gains only as others lose, so none is monotone
    errors_give_derivatives: ClassVar[bool] = False  # where `LossRows` has room for them
    couples_rows: ClassVar[bool] = False  # a row's derivatives depend on other rows; see `among`
    first_constant_output: ClassVar[int | None] = None  # shape outputs from here on get no splits
    unsupported: ClassVar[tuple[str, ...]] = ()  # parameters that must keep their defaults
    main_metric: ClassVar[str] = "deviance"  # by which models are ranked unless told
    metric_names: ClassVar[tuple[str, ...]] = (
        "rmse", "mae", "r2", "mse", "deviance", "deviance_explained", "gini", "normalised_gini",
        "actual_over_expected",
    )  # fmt: skip

    @property
    def n_outputs(self) -> int:
        return len(self.settings)

    def with_function(self, function: Callable[..., Any]) -> Self:
        """A user's derivatives, of which nothing can be assumed, under this link and metrics."""
        plain = dict.fromkeys(("flat_hessian", "has_unit_hessian", "has_bounded_gradients"), False)
        return replace(self, name=CUSTOM, function=function, **plain)  # type: ignore[arg-type]

    # Training

    def is_invalid(self, target: np.ndarray) -> np.ndarray:
        """Where finite targets are not as `valid_targets` says."""
        return np.zeros(len(target), bool)

    def fitted_to(self, rows: FitRows) -> Self:
        """With any settings that depend on the targets, once they are known to suit the loss."""
        if self.valid_targets:
            problem = f"The {self.name} loss needs targets {self.valid_targets}; they are not"
            rows.reject(self.is_invalid(rows.targets.target), problem)
        return self

    def among(self, targets: "Targets", communicator: Communicator) -> Self:
        """Ready to give derivatives and losses for exactly these rows, and the other workers'."""
        return self

    @property
    def chosen(self) -> dict[str, Any]:
        """The parameters that a model must remember to make this objective again."""
        return {"loss": self.name}

    def intercept(self, sample: Sample) -> np.ndarray:
        """The raw scores that minimise the loss before any tree."""
        return self._root_from(0.0, sample)

    def _root_from(self, guess: float, sample: Sample) -> np.ndarray:
        def slope(intercept: float) -> float:
            return sample.total(self._gradients_with(np.array([intercept]), sample)[0])

        return np.array([rising_root(slope, guess)])

    def _refined(
        self, guess: np.ndarray, sample: Sample, outputs: Sequence[int] | None = None
    ) -> np.ndarray:
        """With the best value of each of `outputs` in turn, until none moves."""
        sample, found = sample.thinned(REFINING_ROWS), guess.copy()
        outputs = range(self.n_outputs) if outputs is None else outputs
        for _ in range(MOST_REFINEMENTS if len(outputs) > 1 else 1):
            before = found.copy()
            for output in outputs:

                def slope(value: float, output: int = output) -> float:
                    found[output] = value
                    return sample.total(self._gradients_with(found, sample)[output])

                found[output] = rising_root(slope, float(found[output]))
            if np.abs(found - before)[1:].max() < 1e-6:
                break
        return found

    def _gradients_with(self, intercept: np.ndarray, sample: Sample) -> np.ndarray:
        shape = self.n_outputs, len(sample.target)
        start = np.zeros(shape) if sample.offset is None else sample.offset
        return self.derivatives_at(sample.target, start + intercept[:, None])[0]

    def neutral_intercept(self, sample: Sample) -> np.ndarray:
        """For initial_score='even', which only classes heed."""
        return self.intercept(sample)

    def matches_total(self, is_rebalanced: bool) -> bool:
        """Whether trees are shifted so that predictions add up to `totals_to_match`."""
        return False

    def totals_to_match(self, sample: Sample) -> np.ndarray | None:
        """One for each of a prediction's numbers."""
        return None

    def fewest_rows_in_leaf(self, n_rows: int) -> int:
        """That the default fit asks for."""
        return 1

    def outputs_by_worth(self, sample: Sample) -> list[int]:
        """Those that deserve target statistics, the most deserving first."""
        return [self.main_output]

    @property
    def main_output(self) -> int:
        return 0 if self.link.has_shape_outputs else self.n_outputs // 2

    @property
    def output_scales(self) -> np.ndarray:
        """What makes the outputs' gradients comparable, in a tree that they share."""
        return np.ones(self.n_outputs)

    def loss_unit(self, loss: float) -> float:
        """What a change in the mean loss is a share of."""
        return abs(loss)

    def loss_slopes(self, target: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The derivatives of `losses_at`."""
        return np.asarray(self.loss_per_gradient * self.derivatives_at(target, scores)[0])

    def derivatives_at(self, target: np.ndarray, scores: np.ndarray) -> tuple[Any, Any]:
        """Gradients and hessians, shaped like `scores`: (outputs, rows)."""
        if self.function is not None:
            return _users_derivatives(self.function, target, scores)
        rows = self._padded(target, scores)
        rows.gradients, rows.hessians = np.empty_like(rows.scores), np.empty_like(rows.scores)
        self.derivatives(rows, 0, rows.stride)
        return rows.gradients[:, : len(target)], rows.hessians[:, : len(target)]

    def losses_at(self, target: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Each row's loss, from scores of shape (outputs, rows)."""
        rows = self._padded(target, scores)
        losses, squares = np.empty((2, rows.stride))
        rows.score_shift = np.zeros(self.n_outputs)
        self.errors(rows, 0, rows.stride, losses, squares)
        return losses[: len(target)]

    def _padded(self, target: np.ndarray, scores: np.ndarray) -> LossRows:
        width = len(self.target_names) or 1
        padded = np.zeros((width + self.n_outputs, len(target) + -len(target) % LOSS_LANES))
        padded[:width, : len(target)], padded[width:, : len(target)] = target.T, scores
        return LossRows(
            stride=padded.shape[1],
            n_outputs=self.n_outputs,
            settings=self.settings,
            target=padded[:width],
            scores=padded[width:],
        )

    # Predictions

    def knowing(self, learnt: dict[str, np.ndarray]) -> Self:
        """With what a fit learnt beside its trees."""
        raise ValueError(f"the {self.name} loss learns nothing beside its trees")

    @property
    def n_predictions(self) -> int:
        """Numbers in a row's prediction."""
        return self.n_outputs * self.link.values_per_output + self.link.extra_values

    @property
    def class_names(self) -> list[str]:
        return []

    @property
    def prediction_labels(self) -> list[str]:
        """What each of those numbers is of, such as a class or a quantile; empty if unnamed."""
        return []

    @property
    def output_labels(self) -> list[str]:
        """Likewise of each raw score."""
        return self.prediction_labels[-self.n_outputs :]

    @property
    def prediction_names(self) -> list[str]:
        """Their columns in a table of scores."""
        count = self.n_predictions
        return ["prediction"] if count == 1 else [f"prediction_{i}" for i in range(count)]

    @property
    def quantile_levels(self) -> list[float]:
        """Empty unless the predictions are quantiles."""
        return []

    def point(self, predicted: np.ndarray) -> np.ndarray:
        """What a regressor's `predict` gives, out of the predictions."""
        return predicted

    def frozen(self, parameters: np.ndarray) -> Any:
        """A SciPy distribution from the predictions, or None unless they are its parameters."""
        return None

    # Judging predictions

    def is_known(self, target: np.ndarray) -> np.ndarray:
        return ~np.isnan(target)

    def reduced(
        self, predicted: np.ndarray, target: np.ndarray, labels_of: Callable[..., np.ndarray]
    ) -> dict[str, np.ndarray]:
        """The per-row fields of `metrics.Outcomes` that come from predictions."""
        columns = predicted.reshape(len(target), -1)
        return {"expected": columns[:, columns.shape[1] // 2]}

    def squared_errors(self, predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each row's, as the `errors` kernel has them."""
        return np.square(predicted.reshape(len(target), -1).T - target).mean(axis=0)

    def deviances(self, target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each row's loss from predictions, (rows,) or (rows, outputs); NaN for a bad target."""
        losses = self.losses_at(target, self.link.inverse(predicted.T))
        return np.where(self.is_invalid(target), np.nan, losses) if self.valid_targets else losses

    def null_predictions(self, sample: Sample, exposure: np.ndarray | None) -> Any:
        """Of the best model without trees, for deviance explained."""
        return np.average(sample.target, weights=sample.weight)


def _users_derivatives(function: Any, target: np.ndarray, scores: np.ndarray) -> tuple[Any, Any]:
    given = scores[0].copy() if len(scores) == 1 else scores.T.copy()
    answer = function(target.copy(), given)
    try:
        gradients, hessians = (np.broadcast_to(np.asarray(a, float), given.shape) for a in answer)
    except (TypeError, ValueError) as error:
        message = f"loss must return (gradients, hessians), each of shape {given.shape}."
        raise ParameterError(message, "loss") from error
    if not (np.isfinite(gradients).all() and np.isfinite(hessians).all() and (hessians >= 0).all()):
        message = "loss must return finite gradients, and finite hessians of at least 0."
        raise ParameterError(message, "loss")
    return gradients.T.reshape(scores.shape), hessians.T.reshape(scores.shape)
