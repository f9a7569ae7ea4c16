"""Cross-entropy for targets that are fractions from 0 to 1, such as rates and shares.

It is reported as the binomial deviance, which is 0 for a perfect prediction.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quickset.objectives.links import LOGIT
from quickset.objectives.objective import Objective
from quickset.objectives.pointwise import Pair, derivative_kernel, error_kernel
from quickset.runtime.jit.kernels import inline
from quickset.runtime.jit.vector_math import exp, log
from quickset.runtime.jit.vectors import Vector


@inline
def _derivatives(y: Vector, score: Vector, _: float) -> Pair:
    odds_against = exp(-score)
    share = 1.0 / (1.0 + odds_against)
    rest = odds_against * share  # 1 - share would round to zero
    return (1.0 - y) * share - y * rest, share * rest


@inline
def _errors(y: Vector, score: Vector, _: float) -> Pair:
    cross_entropy = max(score, 0.0) - y * score + log(1.0 + exp(-abs(score)))
    entropy = -y * log(y) - (1.0 - y) * log(1.0 - y)
    excess = 1.0 / (1.0 + exp(-score)) - y
    return 2.0 * (cross_entropy - entropy), excess * excess


class CrossEntropy(Objective):
    valid_targets = "from 0 to 1"

    def is_invalid(self, target: np.ndarray) -> np.ndarray:
        return (target < 0) | (target > 1)


def cross_entropy(params: Mapping[str, Any], classes: None) -> Objective:
    kernels = derivative_kernel(_derivatives), error_kernel(_errors)
    return CrossEntropy("cross_entropy", *kernels, LOGIT)
