"""The losses: each one's kernels, link, valid targets and best constant."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickset.engine.leaves.quantiles import quantile_of
from quickset.engine.state import Rows
from quickset.model.model import Link
from quickset.runtime import portable_math
from quickset.runtime.communicator import Communicator
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.jit.kernels import Kernel
from quickset.runtime.portable_math import log, rising_root
from quickset.training import loss_kernels as formulas
from quickset.training.dataset import Dataset
from quickset.training.parameters import AUTO, CLASS_LOSSES

NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal
HUBER_DEVIATIONS = 1.345
MOST_SCALING_STEPS = 100
LARGEST_LOG_INTERCEPT = 40.0
_FORMULAS = {
    "log_loss": (formulas.binary_derivatives, formulas.binary_errors),
    "squared_error": (formulas.squared_derivatives, formulas.squared_errors),
    "absolute_error": (formulas.quantile_derivatives, formulas.absolute_errors),
    "quantile": (formulas.quantile_derivatives, formulas.quantile_errors),
    "huber": (formulas.huber_derivatives, formulas.huber_errors),
    "poisson": (formulas.poisson_derivatives, formulas.poisson_errors),
    "gamma": (formulas.gamma_derivatives, formulas.gamma_errors),
    "tweedie": (formulas.tweedie_derivatives, formulas.tweedie_errors),
}


@dataclass(frozen=True, eq=False)
class Loss:
    name: str
    link: Link
    derivatives: Kernel
    errors: Kernel
    settings: np.ndarray  # one number for each output, which the formulas receive
    flat_hessian: bool = False  # splits are chosen as if every hessian were 1
    quantile_leaves: bool = False
    function: Callable[..., Any] | None = None  # a user's own derivatives
    hessian_unit: float = 1.0  # one row's, or one claim's where hessians have the target's scale

    @property
    def n_outputs(self) -> int:
        return len(self.settings)

    @property
    def has_unit_hessian(self) -> bool:
        return self.name == "squared_error" or self.quantile_leaves

    def derivatives_at(self, target: np.ndarray, scores: np.ndarray) -> tuple[Any, Any]:
        """Gradients and hessians, shaped like `scores`: (outputs, rows)."""
        if self.function is not None:
            return _users_derivatives(self.function, target, scores)
        count, padding = len(target), -len(target) % formulas.LANES
        padded = np.pad(np.ascontiguousarray(scores), ((0, 0), (0, padding)))
        rows = Rows(
            stride=count + padding,
            n_outputs=self.n_outputs,
            target=np.pad(target.astype(np.float64), (0, padding)),
            scores=padded,
            gradients=np.empty_like(padded),
            hessians=np.empty_like(padded),
            loss_settings=self.settings,
        )
        self.derivatives(rows, 0, rows.stride)
        return rows.gradients[:, :count], rows.hessians[:, :count]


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


def _pointwise(name: str, link: Link, settings: Any, **traits: Any) -> Loss:
    derivatives, errors = _FORMULAS[name]
    kernels = formulas.derivative_kernel(derivatives), formulas.error_kernel(errors)
    return Loss(name, link, *kernels, np.array(settings, np.float64, ndmin=1), **traits)


def choose_loss(options: Mapping[str, Any], data: Dataset) -> Loss:
    """The loss that the options ask for, once the targets are known to suit it."""
    wanted = options["loss"]
    name = AUTO if callable(wanted) else wanted
    if name != AUTO and (name in CLASS_LOSSES) != (data.classes is not None):
        task = "regression" if data.classes is None else "classification"
        raise ParameterError(f"loss={name!r} does not apply to {task}.", "loss")
    if data.classes is None:
        loss = _regression_loss(name, options, data)
    elif len(data.classes) == 2:
        loss = _pointwise("log_loss", "logit", 0)
    elif name == "binary_log_loss":
        message = f"The binary (bernoulli) log loss needs two classes, not {len(data.classes)}."
        raise ParameterError(message, "loss")
    else:
        count, factor = len(data.classes), options["multiclass_hessian"]
        factors = np.full(count, count / (count - 1) if factor == AUTO else float(factor))
        kernels = formulas.softmax_derivatives, formulas.softmax_errors
        loss = Loss("log_loss", "softmax", *kernels, factors)
    if data.exposure is not None and loss.link != "log":
        message = "Exposure needs the poisson, gamma or tweedie loss; otherwise give an offset."
        raise ParameterError(message, "loss")
    if callable(wanted):
        return replace(loss, name="custom", function=wanted, flat_hessian=False)
    return loss


def _regression_loss(name: str, options: Mapping[str, Any], data: Dataset) -> Loss:
    if name in (AUTO, "squared_error"):
        return _pointwise("squared_error", "identity", 0, flat_hessian=True)
    if name == "huber":
        return _pointwise(name, "identity", _huber_delta(options, data), flat_hessian=True)
    if name in ("quantile", "absolute_error"):
        levels = _quantile_levels(options["quantile"] if name == "quantile" else 0.5)
        link: Link = "sorted" if len(levels) > 1 else "identity"
        return _pointwise(name, link, levels, flat_hessian=True, quantile_leaves=True)
    power = {"poisson": 1, "gamma": 2}.get(name, options["tweedie_power"])
    name = {1: "poisson", 2: "gamma"}.get(power, name)
    is_outside = data.target <= 0 if power == 2 else data.target < 0
    needed = "above 0" if power == 2 else "of at least 0"
    data.reject(is_outside, f"The {name} loss needs targets {needed}; they are not")
    target = data.target[: data.n_train]
    if not data.communicator.peak(target):
        raise DataError(f"The {name} loss needs at least one target above 0.")
    weight = 1.0 if data.weight is None else data.weight[: data.n_train]
    claim = data.communicator.total(weight * target) / data.communicator.total(
        weight * (target > 0)
    )
    return replace(
        _pointwise(name, "log", power), hessian_unit=portable_math.power(claim, 2 - power)
    )


def _quantile_levels(given: Any) -> list[float]:
    levels = list(given) if isinstance(given, list | tuple) else [given]
    are_shares = all(isinstance(level, float) and 0 < level < 1 for level in levels)
    if not (levels and are_shares and levels == sorted(set(levels))):
        message = f"quantile must be between 0 and 1, or an ascending list of such; got {given!r}."
        raise ParameterError(message, "quantile")
    return levels


def _huber_delta(options: Mapping[str, Any], data: Dataset) -> float:
    if options["huber_delta"] != AUTO:
        return float(options["huber_delta"])
    rows = slice(data.n_train)
    target = data.target[rows] - (0 if data.offset is None else data.offset[0, rows])
    weight = None if data.weight is None else data.weight[rows]
    deviations = np.abs(target - quantile_of(target, weight, 0.5, data.communicator))
    spread = quantile_of(deviations, weight, 0.5, data.communicator) / NORMAL_MAD
    return HUBER_DEVIATIONS * (
        spread or data.communicator.total(deviations) / data.total_train or 1.0
    )


def best_constant(
    loss: Loss, target: np.ndarray, weight: Any, offset: Any, communicator: Communicator
) -> np.ndarray:
    """The intercept that minimises the loss. `weight` and `offset` (outputs, rows) may be None."""

    def total(values: np.ndarray) -> float:
        return communicator.total(values if weight is None else values * weight)

    def derivatives(intercept: Any) -> tuple[Any, Any]:
        start = np.zeros((loss.n_outputs, len(target))) if offset is None else offset
        return loss.derivatives_at(target, start + np.reshape(intercept, (-1, 1)))

    if loss.quantile_leaves:
        rests = np.broadcast_to(
            target - (0 if offset is None else offset), (loss.n_outputs, len(target))
        )
        pairs = zip(rests, loss.settings, strict=True)
        return np.array([quantile_of(rest, weight, level, communicator) for rest, level in pairs])
    if loss.link in ("logit", "softmax"):
        sizes = class_sizes(target, weight, max(2, loss.n_outputs), communicator)
        # A class with no rows gets a share far below any that has some.
        logs = np.array([log(size or sizes[sizes > 0].min() / 1000) for size in sizes])
        guess = logs[1:] - logs[0] if loss.link == "logit" else logs - math.fsum(logs) / len(logs)
    else:
        rest = target if offset is None or loss.link == "log" else target - offset[0]
        mean = total(rest) / (
            communicator.count(len(rest)) if weight is None else communicator.total(weight)
        )
        guess = np.array([mean])
        if loss.link == "log":
            guess[0] = log(mean) if mean else -LARGEST_LOG_INTERCEPT
    has_formula = loss.name == "squared_error" or (offset is None and loss.link != "identity")
    if has_formula and loss.function is None:
        return guess
    if loss.n_outputs == 1:
        start = 0.0 if loss.function else float(guess[0])
        return np.array([rising_root(lambda value: total(derivatives(value)[0][0]), start)])
    for _ in range(MOST_SCALING_STEPS if loss.function is None else 0):
        expected = sizes + np.array([total(gradients) for gradients in derivatives(guess)[0]])
        steps = [log(a / b) if a and b > 0 else 0 for a, b in zip(sizes, expected, strict=True)]
        guess = guess + steps
        if np.abs(steps).max() < 1e-10:
            break
    return guess


def class_sizes(
    codes: np.ndarray, weight: Any, n_classes: int, communicator: Communicator
) -> np.ndarray:
    if weight is None:
        return communicator.sum(np.bincount(codes, minlength=n_classes)).astype(np.float64)
    return communicator.group_sums(weight, codes, n_classes)
