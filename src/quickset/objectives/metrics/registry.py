"""The metrics by name. All honour weights; one that has no meaning for the rows is None."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # `quickset --help` lists the names, and must not load NumPy
    from quickset.objectives.metrics.outcomes import Outcomes

Metrics = dict[str, float | None]


class Metric(NamedTuple):
    label: str
    higher_is_better: bool | None  # None where neither is
    help: str
    bounds: tuple[float, float] = (0.0, math.inf)


SHARE, AT_MOST_ONE, UNBOUNDED = (0.0, 1.0), (-math.inf, 1.0), (-math.inf, math.inf)


# Each is worked out by the function of its name in `formulas`, and its interval from that
# in `influence`.
# fmt: off
METRICS = {
    "log_loss": Metric("Log loss", False, "Mean of -log(probability of the true class)."),
    "auc": Metric("AUC", True, "Area under the ROC curve.", SHARE),
    "average_precision": Metric("Average precision", True, "Precision averaged over recall.",
                                SHARE),
    "error": Metric("Error rate", False, "Share of rows given the wrong class.", SHARE),
    "accuracy": Metric("Accuracy", True, "Share of rows given the right class.", SHARE),
    "balanced_accuracy": Metric("Balanced accuracy", True, "Recall averaged over the classes.",
                                SHARE),
    "precision": Metric("Precision", True, "Share of predicted positives that are positive.",
                        SHARE),
    "recall": Metric("Recall", True, "Share of positives that are predicted positive.", SHARE),
    "f1": Metric("F1", True, "Of the positive class; with more than two, the classes' mean.",
                 SHARE),
    "ks": Metric("KS", True, "Largest gap between the true and false positive rates.", SHARE),
    "rmse": Metric("RMSE", False, "Root mean squared error."),
    "mae": Metric("MAE", False, "Mean absolute error."),
    "mape": Metric("MAPE", False, "Mean absolute error as a share of the target."),
    "r2": Metric("R²", True, "Share of the target's variance that is explained.", AT_MOST_ONE),
    "mse": Metric("MSE", False,
                  "Mean squared error; for classes, of 1 - probability of the true class."),
    "deviance": Metric("Deviance", False, "Mean deviance under the model's loss."),
    "deviance_explained": Metric("Deviance explained", True,
                                 "Share of the best constant's deviance that is removed.",
                                 AT_MOST_ONE),
    "gini": Metric("Gini", True,
                   "Twice the area between the Lorenz curve and the diagonal; for two classes, "
                   "2 AUC - 1.", AT_MOST_ONE),
    "normalised_gini": Metric("Normalised Gini", True, "Gini over that of a perfect ranking.",
                              AT_MOST_ONE),
    "log_likelihood": Metric("Log likelihood", True,
                             "Mean log density, or probability, of the target.", UNBOUNDED),
    "crps": Metric("CRPS", False,
                   "Continuous ranked probability score: absolute error, for a distribution."),
    "coverage_90": Metric("90% coverage", None, "Share of rows in their central 90% interval.",
                          SHARE),
    "actual_over_expected": Metric("Actual / expected", None, "Total target over total predicted."),
    "coverage": Metric("Coverage", None,
                       "Share of rows at or below the quantile, or between the outer two.", SHARE),
    "ndcg": Metric("NDCG", True,
                   "Discounted gain of a query's first ndcg_at rows, over the best.", SHARE),
    "mean_average_precision": Metric("MAP", True,
                                     "Average precision of a query's first ndcg_at rows.", SHARE),
    "mrr": Metric("MRR", True,
                  "Mean of 1 / the rank of a query's first relevant row, up to ndcg_at.", SHARE),
    "concordance": Metric("Concordance", True,
                          "Share of pairs in which the higher risk had the event first.", SHARE),
    "brier": Metric("Brier score", False,
                    "Squared error of the survival curves, averaged over time."),
}
# fmt: on
FOLLOWABLE = tuple(name for name, metric in METRICS.items() if metric.higher_is_better is not None)


def value_of(name: str, outcomes: "Outcomes") -> float | None:
    """Not finite where the rows give it no meaning, and None where it does not apply to them."""
    import numpy as np

    from quickset.objectives.metrics import formulas

    with np.errstate(all="ignore"):
        value = formulas.value_of(name, outcomes)
    return None if value is None else float(value)


def metrics_from(outcomes: "Outcomes", names: Iterable[str] = METRICS) -> Metrics:
    """Those of `names` that apply to the objective and its targets."""
    usable = outcomes.objective.metric_names
    found = {name: value_of(name, outcomes) for name in names if name in usable}
    return {k: v if math.isfinite(v) else None for k, v in found.items() if v is not None}
