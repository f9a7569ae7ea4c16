"""A report's metrics against scikit-learn's, and the time to build and render a report."""

from collections.abc import Callable
from typing import Any

import numpy as np
from cases import synthetic
from sklearn import metrics as sk
from timing import THREADS, duration, race, report, sized, summarise

import quickset
from quickset.data.targets import Targets
from quickset.reports.evaluation import metrics_of
from quickset.reports.report import Evaluation, build_report

SIZES = sized([10_000, 1_000_000], [500])
TRAINING_ROWS = 5000
Metrics = dict[str, float]


def _classes(y: np.ndarray, p: np.ndarray, weight: Any) -> Metrics:
    """All that follows from one confusion matrix is taken from it, as a hurried user would."""
    matrix = sk.confusion_matrix(y, p.argmax(axis=1), sample_weight=weight)
    right, actual, predicted = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    f1 = 2 * right / (actual + predicted)
    return {
        "log_loss": sk.log_loss(y, p, sample_weight=weight),
        "accuracy": right.sum() / matrix.sum(),
        "balanced_accuracy": (right / actual).mean(),
        "f1": f1[1] if len(f1) == 2 else f1.mean(),
        "mse": np.average((1 - p[np.arange(len(y)), y]) ** 2, weights=weight),
    }


def _binary(y: np.ndarray, p: np.ndarray, weight: Any) -> Metrics:
    false_rate, true_rate, _ = sk.roc_curve(y, p[:, 1], sample_weight=weight)
    return _classes(y, p, weight) | {
        "auc": sk.auc(false_rate, true_rate),
        "ks": np.abs(true_rate - false_rate).max(),
        "average_precision": sk.average_precision_score(y, p[:, 1], sample_weight=weight),
    }


def _numbers(y: np.ndarray, p: np.ndarray, weight: Any) -> Metrics:
    return {
        "mse": sk.mean_squared_error(y, p, sample_weight=weight),
        "mae": sk.mean_absolute_error(y, p, sample_weight=weight),
        "r2": sk.r2_score(y, p, sample_weight=weight),
    }


def _gini(y: np.ndarray, scores: np.ndarray, weight: Any) -> float:
    """scikit-learn has none, so this is the recipe of its insurance examples. It ignores ties."""
    order = np.argsort(scores)
    weight = np.ones(len(y)) if weight is None else weight[order]
    taken, caught = np.cumsum(weight), np.cumsum(weight * y[order])
    return 1 - 2 * sk.auc(taken / taken[-1], caught / caught[-1])


def _counts(y: np.ndarray, p: np.ndarray, weight: Any) -> Metrics:
    gini = _gini(y, p, weight)
    return _numbers(y, p, weight) | {
        "deviance": sk.mean_poisson_deviance(y, p, sample_weight=weight),
        "deviance_explained": sk.d2_tweedie_score(y, p, sample_weight=weight, power=1),
        "gini": gini,
        "normalised_gini": gini / _gini(y, y, weight),
    }


# By name: the target made from a signal, the loss, and scikit-learn's metrics.
TASKS: dict[str, tuple[Callable[..., np.ndarray], str, Callable[..., Metrics]]] = {
    "two classes": (lambda signal: (signal > 0).astype(int), "log_loss", _binary),
    "five classes": (lambda signal: np.digitize(signal, [-1, -0.3, 0.3, 1]), "log_loss", _classes),
    "numbers": (lambda signal: signal, "squared_error", _numbers),
    "counts": (lambda signal: np.floor(np.exp(signal / 2)), "poisson", _counts),
}


def compare(case: str, model: Any, rows: Evaluation, peer: Callable[..., Metrics]) -> float:
    runners = {
        "quickset": lambda: metrics_of(model, rows),
        "scikit-learn": lambda: peer(rows.targets.target, rows.predictions, rows.targets.weight),
    }
    seconds, results = race(runners, calls=max(1, 100_000 // len(rows.targets)))
    ours, theirs = results.values()
    error = max(abs(ours[name] - value) for name, value in theirs.items())
    return report(case, seconds, f"differ by {error:.0e}")


def time_report(model: Any, rows: Evaluation) -> None:
    built = build_report(model, [rows])
    steps = {"build": lambda: build_report(model, [rows]), "text": built.__repr__}
    seconds, _ = race(steps | {"HTML": built.to_html})
    print("  whole report:", ", ".join(f"{k} {duration(time)}" for k, time in seconds.items()))


def main() -> None:
    job, _, _ = synthetic(max(SIZES), 10, 0, weighted=True)
    ratios = []
    for task, (target_of, loss, peer) in TASKS.items():
        y, is_classifier = target_of(job.y), loss == "log_loss"
        kind = quickset.QuicksetClassifier if is_classifier else quickset.QuicksetRegressor
        estimator = kind(loss=loss, n_estimators=sized(100, 3), n_jobs=THREADS)
        estimator.fit(job.X[:TRAINING_ROWS], y[:TRAINING_ROWS])
        predict = estimator.predict_proba if is_classifier else estimator.predict
        for n_rows in SIZES:
            X = job.X[-n_rows:]
            given = {"predictions": predict(X), "table": X}
            for label, weight in (("", None), (", weights", job.weight[-n_rows:])):
                rows = Evaluation("new", Targets(y[-n_rows:], weight), **given)
                ratios.append(compare(f"{task}, {n_rows:,}{label}", estimator.model_, rows, peer))
            time_report(estimator.model_, Evaluation("new", Targets(y[-n_rows:]), **given))
    summarise("Metrics", ratios)


if __name__ == "__main__":
    main()
