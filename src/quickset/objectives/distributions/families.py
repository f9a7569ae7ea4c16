"""The families as objectives, and as SciPy's distributions.

A prediction is the family's parameters, the mean first. SciPy only judges and presents them:
nothing that it works out reaches a model.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from quickset.objectives.distributions import likelihoods
from quickset.objectives.links import LOG_MEAN_AND_SHAPE, MEAN_AND_SHAPE, Link
from quickset.objectives.objective import FitRows, Objective, Sample
from quickset.objectives.quantiles import quantile_of
from quickset.runtime.errors import DataError, ParameterError
from quickset.runtime.jit.array_math import logarithms
from quickset.runtime.portable_math import log

# How far the log spread may fall below that of all the rows. Where trees can tell a target exactly,
# the likelihood would rise without end.
NARROWING = 9.0
LARGEST_COUNT = 1e15
SLOPE_STEP = 1e-5


class Distribution(Objective):
    """The second setting is the floor of the log spread."""

    shape_names: ClassVar[tuple[str, ...]]  # of the parameters after the mean
    family_link: ClassVar[Link] = LOG_MEAN_AND_SHAPE
    main_metric = "log_likelihood"
    metric_names = ("log_likelihood", "crps", "coverage_90", "rmse", "mae", "r2", "mse")
    unsupported = ("prediction_intervals",)

    def guess(self, sample: Sample) -> np.ndarray:
        """Raw scores from the moments. It is the best constant unless `intercept` refines it."""
        raise NotImplementedError

    def crps(self, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Each row's continuous ranked probability score."""
        raise NotImplementedError

    def fitted_to(self, rows: FitRows) -> Self:
        super().fitted_to(rows)
        own = rows.targets.take(slice(rows.n_train))
        first = np.concatenate(rows.communicator.gather(own.target[:1]))[0]
        if not rows.communicator.count((own.target != first).any()):
            raise DataError(f"A distribution needs a target that varies; it is always {first:g}.")
        spread = self.guess(Sample(own.target, own.weight, rows.communicator, own.score_offset))[1]
        return replace(self, settings=np.full(self.n_outputs, spread - NARROWING))

    @property
    def chosen(self) -> dict[str, Any]:
        return {}  # `distribution` says it all

    def intercept(self, sample: Sample) -> np.ndarray:
        return self.guess(sample)

    def loss_unit(self, loss: float) -> float:
        """Raising a normal's squared error by a small share costs half that in log likelihood."""
        return 0.5

    def loss_slopes(self, target: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The steps are not the true gradients, so these come from differences."""
        slopes = np.empty(scores.shape)
        for output in range(self.n_outputs):
            nudge = np.zeros(scores.shape)
            nudge[output] = SLOPE_STEP
            if not (output or self.link.is_multiplicative):  # it is in the target's units
                nudge[0] *= self.link.apply(scores.T, 1, may_overwrite=False)[:, 1]
            rise = self.losses_at(target, scores + nudge) - self.losses_at(target, scores - nudge)
            slopes[output] = rise / (2 * nudge[output])
        return slopes

    @property
    def prediction_labels(self) -> list[str]:
        return ["mean", *self.shape_names]

    @property
    def prediction_names(self) -> list[str]:
        return ["prediction", *self.shape_names]

    def point(self, predicted: np.ndarray) -> np.ndarray:
        return predicted[:, 0].copy()

    def reduced(
        self, predicted: np.ndarray, target: np.ndarray, labels_of: Callable[..., np.ndarray]
    ) -> dict[str, np.ndarray]:
        return {"expected": predicted[:, 0], "parameters": predicted}

    def squared_errors(self, predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
        return np.square(predicted[:, 0] - target)

    def deviances(self, target: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        scores = np.array([logarithms(np.abs(each)) for each in predicted.T])
        if not self.link.is_multiplicative:
            scores[0] = predicted[:, 0]
        return np.where(self.is_invalid(target), np.nan, self.losses_at(target, scores))

    def shares_below(self, y: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability of less than each target, and of at most it."""
        at_most = self.frozen(parameters).cdf(y)
        return at_most, at_most


def _mean_and_log_sd(values: np.ndarray, sample: Sample) -> tuple[float, float]:
    rest = values if sample.offset is None else values - sample.offset[0]
    mean = sample.mean(rest)
    return mean, 0.5 * log(sample.mean(np.square(rest - mean)) or 1e-30)


class Normal(Distribution):
    shape_names, family_link = ("sd",), MEAN_AND_SHAPE

    def guess(self, sample: Sample) -> np.ndarray:
        return np.array(_mean_and_log_sd(sample.target, sample))

    def frozen(self, parameters: np.ndarray) -> Any:
        from scipy import stats

        return stats.norm(loc=parameters[:, 0], scale=parameters[:, 1])

    def crps(self, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        from scipy.stats import norm

        mean, sd = parameters.T
        z = (y - mean) / sd
        return sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / math.sqrt(math.pi))


class StudentT(Distribution):
    shape_names, family_link = ("scale", "df"), MEAN_AND_SHAPE
    first_constant_output = 2  # a few outliers are all the evidence of the tails

    def guess(self, sample: Sample) -> np.ndarray:
        """From medians, which the outliers that call for this family cannot move."""
        rest = sample.target if sample.offset is None else sample.target - sample.offset[0]
        middle = quantile_of(rest, sample.weight, 0.5, sample.communicator)
        deviations = np.abs(rest - middle)
        spread = quantile_of(deviations, sample.weight, 0.5, sample.communicator)
        return np.array([middle, log(1.4 * (spread or sample.mean(deviations) or 1.0)), log(5.0)])

    def intercept(self, sample: Sample) -> np.ndarray:
        """The degrees of freedom of all rows together say little about those of each."""
        return self._refined(self.guess(sample), sample, [0, 1])

    def frozen(self, parameters: np.ndarray) -> Any:
        from scipy import stats

        return stats.t(parameters[:, 2], loc=parameters[:, 0], scale=parameters[:, 1])

    def crps(self, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        from scipy.special import beta
        from scipy.stats import t

        mean, scale, df = parameters.T
        z = (y - mean) / scale
        apart = np.sqrt(df) * beta(0.5, df - 0.5) / np.square(beta(0.5, df / 2))
        tails = 2 * (t.pdf(z, df) * (df + z * z) - apart) / (df - 1)
        return scale * (z * (2 * t.cdf(z, df) - 1) + tails)


class _Positive(Distribution):
    valid_targets = "above 0"

    def is_invalid(self, target: np.ndarray) -> np.ndarray:
        return target <= 0


class LogNormal(_Positive):
    shape_names = ("sigma",)

    def guess(self, sample: Sample) -> np.ndarray:
        logs = logarithms(sample.target)
        middle, log_sigma = _mean_and_log_sd(logs, sample)
        rest = logs - middle - (0.0 if sample.offset is None else sample.offset[0])
        return np.array([middle + 0.5 * sample.mean(np.square(rest)), log_sigma])

    def frozen(self, parameters: np.ndarray) -> Any:
        from scipy import stats

        mean, sigma = parameters.T
        return stats.lognorm(sigma, scale=mean * np.exp(-0.5 * sigma * sigma))

    def crps(self, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        mean, sigma = parameters.T
        z = np.log(y / mean) / sigma + sigma / 2
        return y * (2 * ndtr(z) - 1) - 2 * mean * (ndtr(z - sigma) - ndtr(-sigma / math.sqrt(2)))


class _ByMean(Distribution):
    """Without an offset, the best mean is the targets' own."""

    def guess(self, sample: Sample) -> np.ndarray:
        return np.array([log(sample.mean(sample.target) or 1e-9), 0.0])

    def intercept(self, sample: Sample) -> np.ndarray:
        return self._refined(self.guess(sample), sample, [1] if sample.offset is None else [0, 1])


class Gamma(_Positive, _ByMean):
    shape_names = ("cv",)

    def frozen(self, parameters: np.ndarray) -> Any:
        from scipy import stats

        mean, cv = parameters.T
        return stats.gamma(1 / (cv * cv), scale=mean * cv * cv)

    def crps(self, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        from scipy.special import beta, gammainc

        mean, shape = parameters[:, 0], parameters[:, 1] ** -2.0
        scale = mean / shape
        below, mean_below = gammainc(shape, y / scale), gammainc(shape + 1, y / scale)
        return y * (2 * below - 1) - mean * (2 * mean_below - 1) - scale / beta(0.5, shape)


class NegativeBinomial(_ByMean):
    shape_names = ("dispersion",)
    valid_targets = "that are whole numbers of at least 0"

    def is_invalid(self, target: np.ndarray) -> np.ndarray:
        return (target < 0) | (target != np.floor(target)) | (target > LARGEST_COUNT)

    def frozen(self, parameters: np.ndarray) -> Any:
        from scipy import stats

        mean, dispersion = parameters.T
        return stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion))

    def shares_below(self, y: np.ndarray, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        frozen = self.frozen(parameters)
        return frozen.cdf(y - 1), frozen.cdf(y)

    def crps(self, y: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """E|X - y| - E|X - X'| / 2. The second is an integral, summed over the log of a tangent,
        because SciPy's hypergeometric function fails on nearly Poisson rows."""
        from scipy.stats import nbinom

        mean, dispersion = parameters.T
        size, share = 1 / dispersion, 1 / (1 + mean * dispersion)
        below, mean_below = nbinom.cdf(y, size, share), nbinom.cdf(y - 1, size + 1, share)
        stretch, apart, step = 4 * (1 - share) / (share * share), np.zeros(len(y)), 0.3
        for tangent in np.exp(np.arange(-36, 6, step)):
            cos2 = 1 / (1 + tangent * tangent)
            decay = np.exp(-(size + 1) * np.log1p(stretch * tangent * tangent * cos2))
            apart += tangent * cos2 * cos2 * decay
        apart *= mean / share * 4 / math.pi * step
        return y * (2 * below - 1) - mean * (2 * mean_below - 1) - apart


FAMILIES: dict[str, type[Distribution]] = {
    "normal": Normal,
    "student_t": StudentT,
    "log_normal": LogNormal,
    "gamma": Gamma,
    "negative_binomial": NegativeBinomial,
}


def distribution(params: Mapping[str, Any]) -> Objective:
    family = params["distribution"]
    if params["loss"] != "auto":
        message = f"distribution={family!r} is fitted by its likelihood, so leave loss at 'auto'."
        raise ParameterError(message, "loss")
    if (kind := FAMILIES.get(family)) is None:
        raise ParameterError(f"The distribution {family!r} is unknown.", "distribution")
    formulas = (getattr(likelihoods, f"{family}_{part}") for part in ("steps", "loss"))
    floors = np.full(1 + len(kind.shape_names), -np.inf)
    return kind(f"{family}_likelihood", *likelihoods.kernels(*formulas), kind.family_link, floors)
