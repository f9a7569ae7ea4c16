"""Every loss, with and without monotone constraints, against the peers that have it.

    python benchmarks/losses.py [--rows N] [NAME ...]

Beside each time is the test loss, so that a fast but poor fit shows.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import catboost
import lightgbm
import numpy as np
import xgboost
from scipy.special import expit, huber
from sklearn.metrics import log_loss, mean_pinball_loss, mean_tweedie_deviance
from timing import THREADS, race, report, sized, summarise

import quickset

N_COLUMNS, TREES, DEPTH, RATE = 20, sized(100, 2), 6, 0.1
DIRECTIONS = [1, 1, -1, -1] + [0] * (N_COLUMNS - 4)
LEVELS = [0.1, 0.5, 0.9]
RNG = np.random.default_rng(0)

Predict = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Loss:
    """How each library spells it; None where one lacks it."""

    draw: Callable[[np.ndarray], np.ndarray]
    score: Callable[[np.ndarray, np.ndarray], float]
    quickset: dict[str, Any]
    xgboost: dict[str, Any] | None
    lightgbm: dict[str, Any] | None
    catboost: str | None
    has_quantile_leaves: bool = False


def heavy_tailed(signal: np.ndarray) -> np.ndarray:
    return signal + 0.5 * RNG.standard_t(3, len(signal))


def counts(signal: np.ndarray) -> np.ndarray:
    return RNG.poisson(np.exp(signal / 2))


def own_gradients(y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return scores - y, np.ones(len(y))


def squared(y: np.ndarray, predicted: np.ndarray) -> float:
    return np.mean((y - predicted) ** 2)


def pinballs(y: np.ndarray, predicted: np.ndarray) -> float:
    pairs = zip(predicted.T, LEVELS, strict=True)
    return np.mean([mean_pinball_loss(y, column, alpha=level) for column, level in pairs])


# fmt: off
LOSSES = {
    "squared_error": Loss(heavy_tailed, squared, {}, {}, {}, "RMSE"),
    "log_loss": Loss(
        lambda signal: RNG.random(len(signal)) < expit(2 * signal), log_loss,
        {"loss": "log_loss"}, {"objective": "binary:logistic"}, {"objective": "binary"}, "Logloss"),
    "poisson": Loss(
        counts, partial(mean_tweedie_deviance, power=1),
        {"loss": "poisson"}, {"objective": "count:poisson"}, {"objective": "poisson"}, "Poisson"),
    "gamma": Loss(
        lambda signal: RNG.gamma(2, np.exp(signal / 2)), partial(mean_tweedie_deviance, power=2),
        {"loss": "gamma"}, {"objective": "reg:gamma"}, {"objective": "gamma"}, None),
    "tweedie": Loss(
        lambda signal: RNG.gamma(2 * counts(signal)), partial(mean_tweedie_deviance, power=1.5),
        {"loss": "tweedie"}, {"objective": "reg:tweedie"}, {"objective": "tweedie"},
        "Tweedie:variance_power=1.5"),
    "huber": Loss(
        heavy_tailed, lambda y, predicted: huber(1.0, y - predicted).mean(),
        {"loss": "huber", "huber_delta": 1.0}, {"objective": "reg:pseudohubererror"},
        {"objective": "huber", "alpha": 1.0}, "Huber:delta=1"),
    "absolute_error": Loss(
        heavy_tailed, lambda y, predicted: np.abs(y - predicted).mean(),
        {"loss": "absolute_error"}, {"objective": "reg:absoluteerror"}, {"objective": "l1"},
        "MAE", True),
    "quantile": Loss(
        heavy_tailed, partial(mean_pinball_loss, alpha=0.9), {"loss": "quantile", "quantile": 0.9},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
        {"objective": "quantile", "alpha": 0.9}, "Quantile:alpha=0.9", True),
    "quantiles": Loss(
        heavy_tailed, pinballs, {"loss": "quantile", "quantile": LEVELS},
        {"objective": "reg:quantileerror", "quantile_alpha": LEVELS}, None,
        "MultiQuantile:alpha=0.1,0.5,0.9", True),
    "custom": Loss(
        heavy_tailed, squared, {"loss": own_gradients}, {"objective": own_gradients},
        {"objective": own_gradients}, None),
}
# fmt: on


def fit_quickset(loss: Loss, X: np.ndarray, y: np.ndarray, directions: Any) -> Predict:
    is_binary = y.dtype == bool
    model = (quickset.QuicksetClassifier if is_binary else quickset.QuicksetRegressor)(
        n_estimators=TREES, max_depth=DEPTH, learning_rate=RATE, monotonic_cst=directions,
        n_jobs=THREADS, **loss.quickset,
    ).fit(X, y)  # fmt: skip
    return model.predict_proba if is_binary else model.predict


def fit_xgboost(loss: Loss, X: np.ndarray, y: np.ndarray, directions: Any) -> Predict:
    return xgboost.XGBRegressor(
        n_estimators=TREES, max_depth=DEPTH, learning_rate=RATE, n_jobs=THREADS,
        monotone_constraints=directions and tuple(directions), **loss.xgboost,
    ).fit(X, y).predict  # fmt: skip


def fit_lightgbm(loss: Loss, X: np.ndarray, y: np.ndarray, directions: Any, **more: Any) -> Predict:
    return lightgbm.LGBMRegressor(
        n_estimators=TREES, max_depth=DEPTH, num_leaves=2**DEPTH, learning_rate=RATE, verbose=-1,
        reg_lambda=1.0, monotone_constraints=directions, n_jobs=THREADS, **loss.lightgbm, **more,
    ).fit(X, y).predict  # fmt: skip


def fit_catboost(loss: Loss, X: np.ndarray, y: np.ndarray, directions: Any) -> Predict:
    model = catboost.CatBoost({
        "iterations": TREES, "depth": DEPTH, "learning_rate": RATE, "bootstrap_type": "No",
        "loss_function": loss.catboost, "monotone_constraints": directions or {}, "verbose": 0,
        "thread_count": THREADS, "allow_writing_files": False,
    }).fit(X, y * 1.0)  # fmt: skip
    links = {"Logloss": expit, "Poisson": np.exp, "Tweedie": np.exp}
    return lambda new: links.get(loss.catboost.split(":")[0], np.asarray)(model.predict(new))


def entrants(loss: Loss, is_constrained: bool) -> dict[str, Callable[..., Predict]]:
    """Under constraints, XGBoost alone accepts quantile losses."""
    able = {"quickset": fit_quickset, "xgboost": fit_xgboost}
    if is_constrained and loss.has_quantile_leaves:
        return able
    if loss.lightgbm is not None:
        able["lightgbm"] = fit_lightgbm
        able["quantized"] = partial(fit_lightgbm, use_quantized_grad=True)
    return able | ({"catboost": fit_catboost} if loss.catboost else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(LOSSES))
    parser.add_argument("--rows", type=int, default=sized(100_000, 500))
    parser.add_argument("--repeats", type=int, default=3)
    args, ratios = parser.parse_args(), []
    X = RNG.standard_normal((2 * args.rows, N_COLUMNS), np.float32)
    signal = np.tanh(X[:, :4]) @ DIRECTIONS[:4] / 2 + np.sin(X[:, 4:8]).sum(axis=1) / 3
    signal += X[:, 8] * X[:, 9] / 4
    for name in args.names:
        loss = LOSSES[name]
        y, truth = np.split(loss.draw(signal), 2)
        for directions in (None, DIRECTIONS):
            fits = entrants(loss, directions is not None)
            fit_quickset(loss, X[: len(y[:5000])], y[:5000], directions)  # loads the kernels
            runners = {
                k: partial(fit, loss, X[: args.rows], y, directions) for k, fit in fits.items()
            }
            seconds, models = race(runners, args.repeats)
            scores = [
                f"{loss.score(truth, predict(X[args.rows :])):.4f}" for predict in models.values()
            ]
            case = f"{name}, monotone" if directions else name
            ratios.append(report(case, seconds, f"test losses {', '.join(scores)}"))
    summarise("Losses", ratios)


if __name__ == "__main__":
    main()
