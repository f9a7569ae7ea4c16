"""Each family's log likelihood, and the steps that raise it, on vectors of rows.

A formula takes the target and three raw scores, of which the last is only Student's t's. A loss
gives minus the log likelihood, and the mean. A step gives a gradient and a hessian for each score.

The mean's gradient is not divided by the row's variance, as the true one is: rows that are already
fitted well would take all the weight, and the others be explained away as noise. The hessian of a
logarithm is its Fisher information plus the gradient's size, so that no leaf's value exceeds 1.
"""

from collections.abc import Callable
from functools import cache

from quickset.objectives.pointwise import LOSS_LANES, LossRows, Pair
from quickset.runtime.jit.kernels import Kernel, inline, kernel
from quickset.runtime.jit.memory import Float64s
from quickset.runtime.jit.vector_math import exp, log
from quickset.runtime.jit.vectors import Vector, load, splat, store, where

Steps = tuple[Vector, Vector, Vector, Vector, Vector, Vector]
HALF_LOG_TWO_PI, HALF_LOG_PI = 0.9189385332046728, 0.5723649429247001
LOG_FEWEST_DF, LOG_MOST_DF = 0.4, 5.0  # 1.5, so that there is a mean, and 150
LARGEST_Z = 1e50  # its square, weighted and summed, stays finite
SHIFT = 10  # the series below are accurate from here on
STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
DIGAMMA = (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


@cache
def kernels(steps: Callable[..., Steps], loss: Callable[..., Pair]) -> tuple[Kernel, Kernel]:
    """The second setting is a floor, below which a spring pushes the log spread back up."""

    @kernel
    def fill_derivatives(rows: LossRows, start: int, stop: int) -> None:
        second, last = rows.stride, (rows.n_outputs - 1) * rows.stride
        for i in range(start, stop, LOSS_LANES):
            y, first = load(rows.target, i, LOSS_LANES), load(rows.scores, i, LOSS_LANES)
            spread = load(rows.scores, second + i, LOSS_LANES)
            g0, h0, g1, h1, g2, h2 = steps(
                y, first, spread, load(rows.scores, last + i, LOSS_LANES)
            )
            store(rows.gradients, i, g0)
            store(rows.hessians, i, h0)
            store(rows.gradients, last + i, g2)
            store(rows.hessians, last + i, h2 + abs(g2))
            g1 += min(spread - rows.settings[1], 0.0)
            store(rows.gradients, second + i, g1)
            store(rows.hessians, second + i, h1 + abs(g1))

    @kernel
    def fill_errors(
        rows: LossRows, start: int, stop: int, losses: Float64s, squares: Float64s
    ) -> None:
        second, last = rows.stride, (rows.n_outputs - 1) * rows.stride
        for i in range(start, stop, LOSS_LANES):
            y, first = load(rows.target, i, LOSS_LANES), load(rows.scores, i, LOSS_LANES)
            spread = load(rows.scores, second + i, LOSS_LANES)
            value, mean = loss(y, first, spread, load(rows.scores, last + i, LOSS_LANES))
            store(losses, i - start, value)
            store(squares, i - start, (mean - y) * (mean - y))

    return fill_derivatives, fill_errors


@inline
def _log_gamma(x: Vector) -> Vector:
    small, product = min(x, float(SHIFT)), splat(1.0, LOSS_LANES)
    for step in range(SHIFT):
        product *= small + float(step)
    z = where(x < SHIFT, x + SHIFT, x)
    inverse, series = 1.0 / z, splat(0.0, LOSS_LANES)
    for coefficient in STIRLING:
        series = series * (inverse * inverse) + coefficient
    shifted = (z - 0.5) * log(z) - z + HALF_LOG_TWO_PI + series * inverse
    return shifted - where(x < SHIFT, log(product), 0.0)


@inline
def _digamma(x: Vector) -> Vector:
    small, above, below = min(x, float(SHIFT)), splat(0.0, LOSS_LANES), splat(1.0, LOSS_LANES)
    for step in range(SHIFT):  # the sum of 1 / (x + step), as one fraction
        above, below = above * (small + float(step)) + below, below * (small + float(step))
    z = where(x < SHIFT, x + SHIFT, x)
    inverse, series = 1.0 / z, splat(0.0, LOSS_LANES)
    for coefficient in DIGAMMA:
        series = (series + coefficient) * (inverse * inverse)
    return log(z) - 0.5 * inverse - series - where(x < SHIFT, above / below, 0.0)


@inline
def _standardised(error: Vector, log_scale: Vector) -> Vector:
    return min(max(error * exp(-log_scale), -LARGEST_Z), LARGEST_Z)


@inline
def normal_loss(y: Vector, mean: Vector, log_sd: Vector, _: Vector) -> Pair:
    z = _standardised(y - mean, log_sd)
    return 0.5 * z * z + log_sd + HALF_LOG_TWO_PI, mean


@inline
def normal_steps(y: Vector, mean: Vector, log_sd: Vector, _: Vector) -> Steps:
    z, one = _standardised(y - mean, log_sd), splat(1.0, LOSS_LANES)
    return mean - y, one, 1.0 - z * z, 2.0 * one, one, one


@inline
def student_t_loss(y: Vector, mean: Vector, log_scale: Vector, log_df: Vector) -> Pair:
    z, df = _standardised(y - mean, log_scale), exp(log_df)
    constant = _log_gamma(0.5 * df) - _log_gamma(0.5 * df + 0.5) + 0.5 * log_df + HALF_LOG_PI
    return constant + log_scale + 0.5 * (df + 1.0) * log(1.0 + z * z / df), mean


@inline
def student_t_steps(y: Vector, mean: Vector, log_scale: Vector, log_df: Vector) -> Steps:
    z, df = _standardised(y - mean, log_scale), exp(log_df)
    weight = (df + 1.0) / (df + z * z)
    by_scale = 1.0 - weight * z * z
    by_df = df * (_digamma(0.5 * df) - _digamma(0.5 * df + 0.5) + log(1.0 + z * z / df))
    spring = min(log_df - LOG_FEWEST_DF, 0.0) + max(log_df - LOG_MOST_DF, 0.0)
    of_scale, of_df = 2.0 * df / (df + 3.0), 3.5 / ((df + 2.0) * (df + 2.0))  # nearly Fisher's
    return weight * (mean - y), weight, by_scale, of_scale, 0.5 * (by_df + by_scale) + spring, of_df


@inline
def log_normal_loss(y: Vector, log_mean: Vector, log_sigma: Vector, _: Vector) -> Pair:
    z = _standardised(log(y) - log_mean + 0.5 * exp(2.0 * log_sigma), log_sigma)
    return 0.5 * z * z + log_sigma + log(y) + HALF_LOG_TWO_PI, exp(log_mean)


@inline
def log_normal_steps(y: Vector, log_mean: Vector, log_sigma: Vector, _: Vector) -> Steps:
    sigma, one = exp(log_sigma), splat(1.0, LOSS_LANES)
    error = log(y) - log_mean + 0.5 * sigma * sigma
    z = _standardised(error, log_sigma)
    return -error, one, 1.0 - z * z + error, 2.0 + sigma * sigma, one, one


@inline
def gamma_loss(y: Vector, log_mean: Vector, log_cv: Vector, _: Vector) -> Pair:
    shape, log_ratio = exp(-2.0 * log_cv), log(y) - log_mean
    misfit = y * exp(-log_mean) - log_ratio + 2.0 * log_cv
    return shape * misfit + _log_gamma(shape) + log(y), exp(log_mean)


@inline
def gamma_steps(y: Vector, log_mean: Vector, log_cv: Vector, _: Vector) -> Steps:
    shape, ratio = exp(-2.0 * log_cv), y * exp(-log_mean)
    misfit = ratio - 1.0 - (log(y) - log_mean) + 2.0 * log_cv + _digamma(shape)
    information = 2.0 + 2.0 / (1.0 + 3.0 * shape)  # nearly Fisher's
    return 1.0 - ratio, 0.5 + 0.5 * ratio, -2.0 * shape * misfit, information, ratio, ratio


@inline
def negative_binomial_loss(y: Vector, log_mean: Vector, log_dispersion: Vector, _: Vector) -> Pair:
    size, log_odds = exp(-log_dispersion), log_mean + log_dispersion
    ways = _log_gamma(y + size) - _log_gamma(size) - _log_gamma(y + 1.0)
    return (y + size) * log(1.0 + exp(log_odds)) - y * log_odds - ways, exp(log_mean)


@inline
def negative_binomial_steps(
    y: Vector, log_mean: Vector, log_dispersion: Vector, _: Vector
) -> Steps:
    size, mean = exp(-log_dispersion), exp(log_mean)
    share = size / (size + mean)  # of the variance, that a Poisson would have
    by_mean = share * (mean - y)
    by_dispersion = size * (_digamma(y + size) - _digamma(size) + log(share)) + by_mean
    information = 0.5 * (1.0 - share) * (1.0 - share)  # nearly Fisher's
    return by_mean, 0.5 * share * (mean + y), by_dispersion, information, share, share
